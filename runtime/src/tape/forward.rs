//! Forward mode: runs the tangent of each call in its place. Nothing is recorded.

use quadrille_ir::autodiff::{Direction, Extra};

use super::call::{Arrays, Call, Operands};
use super::session::{Event, Mode, Slot, Whole};
use super::target::{Contents, Target};
use crate::base::{Caller, Error, Result};
use crate::launch::Rule;

/// The tangent of an array.
#[derive(Clone, Default)]
pub(super) enum Tangent {
    #[default]
    Zero,
    Known(Contents),
    /// It is unknown, and this is the error for asking for it.
    Unknown(Error),
}

/// The state of forward mode.
#[derive(Default)]
pub(super) struct Forward {
    /// The memory of each array, unless it has been dropped.
    arrays: Vec<Option<Contents>>,
    pub tangents: Vec<Tangent>,
    /// The tangent of the scalar at each position, and a copy on the device if that is up to date.
    seeds: Vec<f64>,
    uploaded: Option<Contents>,
}

impl Forward {
    /// Gives the scalars from the position `first` on these tangents.
    pub fn seed(&mut self, first: usize, tangents: impl Iterator<Item = f64>) {
        self.seeds.resize(first, 0.0);
        self.seeds.extend(tangents);
        self.uploaded = None;
    }

    fn primal(&self, call: &Call) -> Arrays {
        let mut arrays = call.no_arrays();
        call.piece().used.iter().for_each(|&array| arrays[array].clone_from(&self.arrays[call.launch.slots[array]]));
        arrays
    }

    /// If a call uses an unknown tangent, makes those of the active arrays that it writes unknown too, and returns true.
    fn spreads_unknown(&mut self, call: &Call) -> bool {
        let slots = &call.launch.slots;
        let used = call.piece().used.iter().map(|&array| &self.tangents[slots[array]]);
        let Some(unknown) = used.into_iter().find(|own| matches!(own, Tangent::Unknown(_))).cloned() else {
            return false;
        };
        for &(array, _) in call.piece().written.iter().filter(|written| call.launch.code.is_active[written.0]) {
            self.tangents[slots[array]] = unknown.clone();
        }
        true
    }
}

impl Mode for Forward {
    const DIRECTION: Direction = Direction::Forward;

    fn wants_all(&self) -> bool {
        false
    }

    fn meet(&mut self, contents: Contents) {
        self.arrays.push(Some(contents));
        self.tangents.push(Tangent::Zero);
    }

    fn contents(&self, slot: Slot) -> &Contents {
        self.arrays[slot].as_ref().expect("the array exists")
    }

    fn event(&mut self, on: &Target, slot: Slot, event: Event, caller: Caller) -> Result<()> {
        self.tangents[slot] = match (event, &self.tangents[slot]) {
            (Event::Constants(Some(spans)), Tangent::Known(tangent)) => return on.clear(tangent, spans, caller),
            (Event::Doubted(doubt), Tangent::Known(tangent)) => return doubt.check(on, tangent),
            (Event::Touched | Event::Constants(Some(_)) | Event::Doubted(_), _) => return Ok(()),
            (Event::Detached | Event::Zeros | Event::Constants(None), _) => Tangent::Zero,
            (Event::Copy(source, _), _) => match &self.tangents[source] {
                Tangent::Known(tangent) => Tangent::Known(on.copy(tangent, caller)?),
                other => other.clone(),
            },
            (Event::Unknown(error), _) => Tangent::Unknown(error),
        };
        Ok(())
    }

    fn call(&mut self, on: &Target, call: Call, _: usize, _: Option<Rule>, whole: Whole) -> Result<()> {
        let caller = call.launch.caller;
        let primal = self.primal(&call);
        if let Some(derivative) = call.kernels().derivative.as_ref().filter(|_| !self.spreads_unknown(&call)) {
            let mut twins = call.no_arrays();
            for extra in &derivative.extras {
                let &Extra::Twin(array) = extra else { continue };
                let tangent = &mut self.tangents[call.launch.slots[array]];
                if let Tangent::Zero = tangent {
                    *tangent = Tangent::Known(on.zeros(call.bytes(array), caller)?);
                }
                twins[array] = if let Tangent::Known(tangent) = tangent { Some(tangent.clone()) } else { None };
            }
            if self.uploaded.is_none() && !self.seeds.is_empty() {
                self.uploaded = Some(on.upload(bytemuck::cast_slice(&self.seeds), caller)?);
            }
            let operands = Operands {
                primal: &primal,
                is_writable: &|array| call.writes(array),
                twins: &twins,
                scalars: self.uploaded.as_ref(),
            };
            call.differentiate(on, derivative, &operands)?;
            if derivative.passes.iter().any(|pass| pass.is_primal) {
                return Ok(());
            }
        }
        whole.map_or_else(|| call.run(on, &primal), |whole| whole())
    }

    fn solve(&mut self, on: &Target, call: Call, ends: [usize; 2]) -> Result<()> {
        let [from, to] = ends.map(|array| call.launch.slots[array]);
        self.tangents[to] = match &self.tangents[from] {
            Tangent::Known(tangent) => Tangent::Known(call.solve(on, self.primal(&call), ends, tangent)?),
            other => other.clone(),
        };
        Ok(())
    }

    fn dropped(&mut self, slot: Slot, _: &dyn Fn() -> Result<Contents>) -> Result<()> {
        self.arrays[slot] = None;
        self.tangents[slot] = Tangent::Zero;
        Ok(())
    }
}
