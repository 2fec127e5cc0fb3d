//! Bounds on integers.
//!
//! [`Interval`] has the arithmetic of bounds, which the two analyses here share:
//!
//! - [`Ranges`] gives each value of a stage one interval, which holds wherever the value is computed.
//! - [`Conditions`] knows the branches, loops and checks around one point of the code, and so can prove more there.

mod conditions;
mod interval;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(crate) use self::conditions::Conditions;
pub use self::interval::Interval;
use crate::host::{Operand, Step};
use crate::{Def, Exit, KernelIr, Label, LaunchParam, Module, Op, Region, Stmt, Value};

/// The intervals of one stage's values. Each holds wherever its value is computed, in a lane that is active.
pub struct Ranges<'m> {
    module: &'m Module,
    launch_params: FxHashMap<LaunchParam, Interval>,
    values: FxHashMap<Value, Interval>,
    /// The threads in a group, and the most groups.
    grid: [i64; 2],
    /// The results of each block.
    blocks: FxHashMap<Label, SmallVec<[Value; 2]>>,
}

impl<'m> Ranges<'m> {
    /// Finds the interval of each integer value in `stage`.
    pub fn new(stage: &'m KernelIr) -> Self {
        let mut this = Self::of_inputs(stage);
        this.region(&stage.body, &[]);
        this
    }

    /// Finds only the intervals of the stage's launch parameters.
    pub fn of_inputs(stage: &'m KernelIr) -> Self {
        let KernelIr { module, host, .. } = stage;
        let grid = [stage.grid.threads.into(), stage.grid.max_groups as i64];
        let mut launch_params: FxHashMap<_, _> =
            host.small().map(|launch_param| (launch_param, Interval::SMALL)).collect();
        launch_params.insert(LaunchParam::GROUPS, Interval::SMALL);
        for step in &host.steps {
            let Step::Compute(result, op, operands) = step else { continue };
            let typed = operands.iter().map(|operand| match *operand {
                Operand::Const(constant) => (constant.ty(), Interval::of_const(constant)),
                Operand::LaunchParam(ty, launch_param) => {
                    (ty, *launch_params.get(&launch_param).unwrap_or(&Interval::of_type(ty)))
                }
            });
            let (types, args): (Vec<_>, Vec<_>) = typed.unzip();
            launch_params.entry(*result).or_insert(Interval::of_pure(*op, types[types.len() - 1], &args));
        }
        Self { module, launch_params, grid, values: FxHashMap::default(), blocks: FxHashMap::default() }
    }

    /// Returns the interval of an integer or a `bool`. The interval of a float means nothing.
    pub fn of(&self, value: Value) -> Interval {
        let known = match self.module.def(value) {
            Def::Const(constant) => return Interval::of_const(*constant),
            Def::Input(launch_param) => self.launch_params.get(launch_param),
            _ => self.values.get(&value),
        };
        known.copied().unwrap_or(Interval::of_type(self.module.ty(value)))
    }

    /// Visits a region whose yielded values go to `receivers`.
    fn region(&mut self, region: &Region, receivers: &[Value]) {
        region.stmts.iter().for_each(|stmt| self.stmt(stmt));
        let receivers = match region.exit {
            Exit::Break(label, _) => self.blocks[&label].clone(),
            _ => receivers.into(),
        };
        for (&value, receiver) in region.exit.values().iter().zip(receivers) {
            let interval = self.of(value);
            self.values.entry(receiver).and_modify(|known| *known = known.union(interval)).or_insert(interval);
        }
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let found = match stmt.op {
            Op::Pure(op) => {
                Some((stmt.results[0], Interval::of_operation(self.module, op, &stmt.args, &mut |arg| self.of(arg))))
            }
            Op::Greatest => Some((stmt.results[0], self.of(stmt.args[0]))),
            Op::Thread => Some((stmt.results[0], Interval(0, self.grid[0] - 1))),
            Op::Group => Some((stmt.results[0], Interval(0, self.grid[1] - 1))),
            Op::For => Some((stmt.regions[0].params[0], self.of(stmt.args[0]).below())),
            Op::Lanes(_) => Some((stmt.regions[0].params[0], self.of(stmt.args[1]).below())),
            _ => None,
        };
        self.values.extend(found);
        if let Op::Block(label) = stmt.op {
            self.blocks.insert(label, stmt.results.clone());
        }
        let receivers = if matches!(stmt.op, Op::If | Op::Block(_)) { &stmt.results[..] } else { &[] };
        stmt.regions.iter().for_each(|region| self.region(region, receivers));
    }
}
