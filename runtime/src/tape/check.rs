//! Compares the adjoint of each call with finite differences, on copies of the call's arrays.
//!
//! The outputs get random weights, which makes one number of them. Each input in turn is moved a little in a random
//! direction. The gradient predicts how that number changes, and running the piece on both sides measures it. A step that
//! is too long sees curvature, and one that is too short sees rounding, so the check tries several.

use std::hash::BuildHasher;

use quadrille_ir::autodiff::Extra;
use quadrille_ir::{Const, Scalar};
use rustc_hash::FxBuildHasher;

use super::call::{Arrays, Call, Operands};
use super::scalars::read_bits;
use super::target::{Contents, Target};
use crate::base::{Error, Result};

/// How often each call is checked, with other weights and directions.
const ROUNDS: u64 = 2;

/// What the check can expect of one type of float.
struct Precision {
    epsilon: f64,
    /// The steps to try, relative to the size of the input.
    steps: [f64; 3],
    /// The difference that counts as agreement, relative to the size of the terms.
    tolerance: f64,
}

fn precision(ty: Scalar) -> Precision {
    match ty {
        Scalar::F64 => Precision { epsilon: f64::EPSILON, steps: [1e-6, 1e-4, 1e-8], tolerance: 1e-4 },
        Scalar::F32 => Precision { epsilon: f32::EPSILON.into(), steps: [1e-3, 1e-2, 1e-4], tolerance: 2e-2 },
        _ => Precision { epsilon: 1e-3, steps: [1e-1, 3e-2, 3e-1], tolerance: 2e-1 },
    }
}

/// An array's bytes on the host, with the type and the offset of each float among them.
#[derive(Clone)]
struct Floats {
    bytes: Vec<u8>,
    places: Vec<(Scalar, usize)>,
}

impl Floats {
    fn values(&self) -> Vec<f64> {
        self.places.iter().map(|&(ty, at)| Const::from_bits(ty, read_bits(&self.bytes[at..], ty)).as_float()).collect()
    }

    /// Returns a copy whose floats are `values`, rounded.
    fn with_values(&self, values: impl Iterator<Item = f64>) -> Self {
        let mut copy = self.clone();
        for (&(ty, at), value) in self.places.iter().zip(values) {
            let size = ty.bytes() as usize;
            copy.bytes[at..at + size].copy_from_slice(&Const::float(ty, value).bits().to_le_bytes()[..size]);
        }
        copy
    }
}

/// A sum of terms, and the sum of their squares. Terms that are not finite make it NaN.
#[derive(Clone, Copy, Default)]
struct Sum {
    total: f64,
    squares: f64,
}

impl Sum {
    fn add(&mut self, term: f64) {
        self.total += term;
        self.squares += term * term;
    }
}

/// The state of checking the calls of one tape.
#[derive(Default)]
pub(super) struct Checker {
    /// How many comparisons have agreed.
    pub agreed: usize,
    draws: u64,
}

/// One call that is being checked.
struct Trial<'a> {
    on: &'a Target,
    call: &'a Call,
    arrays: &'a Arrays,
    /// Each active array that the call uses, with what it holds.
    inputs: Vec<(usize, Floats)>,
    /// The weights of each active array that it writes.
    weights: Vec<(usize, Floats)>,
    precision: Precision,
}

fn download(on: &Target, call: &Call, array: usize, contents: &Contents) -> Result<Floats> {
    let outline = &call.launch.outline;
    let len: u64 = call.shape(array).iter().product();
    let mut places = Vec::new();
    let Some(form) = outline.arrays.get(array) else {
        places.extend(outline.split.frame_floats().into_iter().map(|(ty, at)| (ty, at as usize)));
        return Ok(Floats { bytes: on.download(contents, Some("`check_gradients`"), call.launch.caller)?, places });
    };
    for (ty, offset) in form.ty.scalars().into_iter().filter(|scalar| scalar.0.is_float()) {
        let (start, step) =
            if form.layout.planar { (offset * form.layout.room(len), ty.bytes()) } else { (offset, form.ty.size()) };
        places.extend((0..len).map(|k| (ty, (start + k * step) as usize)));
    }
    Ok(Floats { bytes: on.download(contents, Some("`check_gradients`"), call.launch.caller)?, places })
}

impl Checker {
    /// Returns numbers whose sizes are from a half to 1, with random signs.
    fn random(&mut self, len: usize) -> Vec<f64> {
        let mut draw = || {
            self.draws += 1;
            let bits = FxBuildHasher.hash_one(FxBuildHasher.hash_one(self.draws).swap_bytes());
            (0.5 + (bits >> 40) as f64 / (1u64 << 25) as f64) * if bits & 1 << 20 == 0 { 1.0 } else { -1.0 }
        };
        (0..len).map(|_| draw()).collect()
    }

    /// Checks a call that is about to run on `arrays`. `scalars` is the number of positions of scalars.
    pub fn check(&mut self, on: &Target, call: &Call, arrays: &Arrays, scalars: usize) -> Result<()> {
        let Some(derivative) = &call.kernels().derivative else { return Ok(()) };
        let caller = call.launch.caller;
        let mut inputs = Vec::new();
        for extra in &derivative.extras {
            let &Extra::Twin(array) = extra else { continue };
            inputs.push((array, download(on, call, array, arrays[array].as_ref().expect("the call uses the array"))?));
        }
        let types = inputs.iter().flat_map(|input| input.1.places.iter().map(|place| place.0));
        let Some(narrowest) = types.min_by_key(|ty| ty.bytes()) else { return Ok(()) };
        let mut trial = Trial { on, call, arrays, inputs, weights: Vec::new(), precision: precision(narrowest) };
        for _ in 0..ROUNDS {
            let mut twins = call.no_arrays();
            trial.weights.clear();
            for (array, floats) in &trial.inputs {
                let zeros = Floats { bytes: vec![0; floats.bytes.len()], places: floats.places.clone() };
                let weights = if call.writes(*array) {
                    zeros.with_values(self.random(zeros.places.len()).into_iter())
                } else {
                    zeros
                };
                twins[*array] = Some(on.upload(&weights.bytes, caller)?);
                trial.weights.extend(call.writes(*array).then_some((*array, weights)));
            }
            let sums = on.zeros(scalars * size_of::<f64>(), caller)?;
            call.differentiate(
                on,
                derivative,
                &Operands { primal: arrays, is_writable: &|_| false, twins: &twins, scalars: Some(&sums) },
            )?;

            for (array, floats) in &trial.inputs {
                let gradient =
                    download(on, call, *array, twins[*array].as_ref().expect("an input has a twin"))?.values();
                let name = call.launch.outline.arrays.get(*array).map_or("its variables", |form| &form.path);
                self.compare(&trial, name, floats, &gradient, |moved| trial.outputs(call, Some((*array, moved))))?;
            }
            let sums = on.download(&sums, Some("`check_gradients`"), caller)?;
            for &(param, position) in &call.launch.positions {
                let value = call
                    .launch
                    .outline
                    .values
                    .iter()
                    .rfind(|value| value.first <= param)
                    .expect("a scalar is in a value");
                let ty = value.scalars[param.index() - value.first.index()];
                let float = Floats { bytes: call.params[param.index()].to_le_bytes().into(), places: vec![(ty, 0)] };
                let gradient = f64::from_le_bytes(sums.as_chunks().0[position as usize]);
                self.compare(&trial, &value.path, &float, &[gradient], |moved| {
                    let mut call = call.clone();
                    call.params[param.index()] = read_bits(&moved.bytes, ty);
                    trial.outputs(&call, None)
                })?;
            }
        }
        Ok(())
    }

    /// Compares the `gradient` of one input with what `run` gives when that input is moved.
    fn compare(
        &mut self,
        trial: &Trial,
        name: &str,
        input: &Floats,
        gradient: &[f64],
        run: impl Fn(&Floats) -> Result<Vec<f64>>,
    ) -> Result<()> {
        let Precision { epsilon, steps, tolerance } = trial.precision;
        let values = input.values();
        let finite = || values.iter().filter(|value| value.is_finite());
        let size = finite().map(|value| value.abs()).sum::<f64>() / finite().count() as f64;
        let direction = self.random(values.len());
        let weights: Vec<f64> = trial.weights.iter().flat_map(|own| own.1.values()).collect();
        let mut disagreement = None;
        for step in steps.map(|step| if size > 0.0 { step * size } else { step }) {
            let sides =
                [step, -step].map(|step| input.with_values(values.iter().zip(&direction).map(|(x, d)| x + step * d)));
            let (above, below) = match (run(&sides[0]), run(&sides[1])) {
                (Ok(above), Ok(below)) => (above, below),
                // A moved input can make an index that is out of bounds.
                (Err(Error::Fault { .. }), _) | (_, Err(Error::Fault { .. })) => continue,
                (Err(error), _) | (_, Err(error)) => return Err(error),
            };
            let [mut predicted, mut measured, mut rounding] = [Sum::default(); 3];
            for ((high, low), slope) in sides[0].values().into_iter().zip(sides[1].values()).zip(gradient) {
                predicted.add(if high.is_finite() { slope * (high - low) } else { 0.0 });
            }
            for ((high, low), weight) in
                above.iter().zip(&below).zip(&weights).filter(|own| own.0.0.to_bits() != own.0.1.to_bits())
            {
                measured.add(weight * (high - low));
                rounding.add(weight * high);
            }
            let scale = predicted.squares.sqrt() + measured.squares.sqrt();
            let noise = 4.0 * epsilon * rounding.squares.sqrt();
            // If nothing has changed, rounding may have hidden the whole step.
            let is_hidden = measured.squares == 0.0
                && predicted.total.abs() < 4.0 * epsilon * above.iter().fold(0.0, |most: f64, own| most.max(own.abs()));
            if (predicted.total - measured.total).abs() <= tolerance * scale + noise && noise <= 0.1 * scale {
                self.agreed += 1;
                return Ok(());
            } else if measured.total.is_finite() && !is_hidden && (scale.is_nan() || noise <= 0.1 * scale) {
                disagreement.get_or_insert((predicted.total, measured.total));
            }
        }
        let Some((predicted, measured)) = disagreement else { return Ok(()) };
        let location = &trial.call.piece().location;
        Err(Error::WrongGradient {
            kernel: trial.call.launch.outline.request.kernel.name.to_owned(),
            input: name.to_owned(),
            predicted,
            measured,
            file: location.file.to_string(),
            line: location.line,
        })
    }
}

impl Trial<'_> {
    /// Runs `call` on copies of the arrays, of which one may be `moved`. Returns the floats that have weights.
    fn outputs(&self, call: &Call, moved: Option<(usize, &Floats)>) -> Result<Vec<f64>> {
        let caller = call.launch.caller;
        let mut arrays = self.arrays.clone();
        for (array, contents) in arrays.iter_mut().enumerate() {
            *contents = match (moved, contents.take()) {
                (Some((own, floats)), _) if own == array => Some(self.on.upload(&floats.bytes, caller)?),
                (_, Some(contents)) if call.writes(array) => Some(self.on.copy(&contents, caller)?),
                (_, contents) => contents,
            };
        }
        call.run(self.on, &arrays)?;
        let mut outputs = Vec::new();
        for &(array, _) in &self.weights {
            outputs.extend(
                download(self.on, call, array, arrays[array].as_ref().expect("the call uses the array"))?.values(),
            );
        }
        Ok(outputs)
    }
}
