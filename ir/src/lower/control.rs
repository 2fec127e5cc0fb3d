//! Lowers branches, labelled blocks and breaks.
//!
//! The macros have rewritten `return`, `continue` and `while` as breaks out of labelled expressions, so these three
//! forms are enough. Each emits code only if it has to. A branch on a constant lowers just its live arm, and a label
//! that only an unconditional break leaves needs no block, so a constant result stays a constant.
//!
//! Each path stores its value in a [`Cell`], which is read after the paths have joined. A later pass turns the cell's
//! buffers into SSA values.

use std::rc::Rc;

use quadrille_syntax as syntax;

use super::cell::Cell;
use super::value::Val;
use super::{Flow, Lowerer, Stop};
use crate::{Label, Op, Region, Value};

/// A labelled expression that is being lowered.
pub(super) struct Target {
    /// The depth of the call that holds the label, and the label's number in that function. A block that
    /// lowering has made for itself has no name.
    name: Option<(usize, syntax::Label)>,
    /// The label of its block in the IR.
    label: Label,
    /// The number of regions that were open at its start.
    regions: usize,
    /// The cell of its value.
    result: Rc<Cell>,
}

/// Returns the value of a nested region, or `None` if control does not reach the region's end. It passes an error on. A
/// [`Stop::Jump`] never leaves a nested region.
pub(super) fn completed<T>(outcome: Flow<T>) -> Flow<Option<T>> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(Stop::Diverged) => Ok(None),
        Err(stop) => Err(stop),
    }
}

impl Lowerer<'_> {
    /// Lowers `arm(true)` and `arm(false)` as the arms of an `if`, and returns its result. If `condition` is a
    /// constant, only the live arm is lowered.
    pub(super) fn branch(&mut self, condition: Value, mut arm: impl FnMut(&mut Self, bool) -> Flow<Val>) -> Flow<Val> {
        if let Some(truth) = self.b.as_bits(condition) {
            return arm(self, truth != 0);
        }
        let loc = self.b.loc;
        let result = self.result_cell();
        let mut region = |this: &mut Self, truth| -> Flow<Region> {
            this.b.open(&[]);
            if let Some(value) = completed(arm(this, truth))? {
                this.write_cell(&result, &value)?;
            }
            Ok(this.b.close(&[]))
        };
        let then = region(self, true)?;
        let otherwise = region(self, false)?;
        self.b.loc = loc;
        result.owner.buffers.take().into_iter().for_each(|buffer| self.b.effect(Op::Declare(buffer), &[]));
        self.b.add_if(condition, then, otherwise, &[]);
        self.reachable().and_then(|()| self.read_cell(&result))
    }

    /// Lowers `then` as the only arm of an `if`.
    pub(super) fn when(&mut self, condition: Value, mut then: impl FnMut(&mut Self) -> Flow<()>) -> Flow<()> {
        self.branch(condition, |this, truth| if truth { then(this) } else { Ok(()) }.map(|()| Val::unit())).map(drop)
    }

    /// Lowers `first && second()`.
    pub(super) fn and_then(&mut self, first: Value, mut second: impl FnMut(&mut Self) -> Flow<Value>) -> Flow<Value> {
        let both = self.branch(first, |this, truth| {
            if truth { second(this) } else { Ok(this.b.constant(false)) }.map(Val::from)
        })?;
        self.scalar(both)
    }

    /// Lowers an expression that `break name` can leave, and returns its result.
    pub(super) fn labelled(&mut self, name: syntax::Label, body: &syntax::Expr) -> Flow<Val> {
        self.block(Some((self.calls.len(), name)), |this, _| this.value(body))
    }

    /// Lowers `body` as a block, and returns its result. `body` gets the position by which it can [jump](Self::jump)
    /// out of the block.
    pub(super) fn block(
        &mut self,
        name: Option<(usize, syntax::Label)>,
        body: impl FnOnce(&mut Self, usize) -> Flow<Val>,
    ) -> Flow<Val> {
        let loc = self.b.loc;
        let position = self.targets.len();
        let mut block = self.b.begin_block();
        let result = self.result_cell();
        self.targets.push(Target { name, label: block.label, regions: self.b.depth(), result: result.clone() });
        let outcome = body(self, position);
        self.targets.truncate(position);
        let outcome = match outcome {
            Err(Stop::Jump(target, value)) if target == position => Ok(value),
            outcome => outcome,
        };
        if !self.b.is_broken(block.label) {
            return outcome;
        }
        if let Some(value) = completed(outcome)? {
            self.write_cell(&result, &value)?;
        }
        self.b.loc = loc;
        result.owner.buffers.take().into_iter().for_each(|buffer| self.b.declare_before(&mut block, buffer));
        self.b.end_block(block, &[]);
        self.reachable().and_then(|()| self.read_cell(&result))
    }

    /// Lowers `break name value`. It never returns `Ok`, since control does not get past a break.
    pub(super) fn leave(&mut self, name: syntax::Label, value: Val) -> Flow<Val> {
        let name = Some((self.calls.len(), name));
        let position = self.targets.iter().rposition(|target| target.name == name);
        self.jump(position.ok_or_else(|| self.unsupported("this `break`"))?, value)
    }

    /// Breaks out of the block at `position` in [`Lowerer::targets`].
    pub(super) fn jump(&mut self, position: usize, value: Val) -> Flow<Val> {
        if self.parallel.as_ref().is_some_and(|parallel| position < parallel.first_target) {
            let error = self.refuse("`break` and `return` cannot leave a parallel loop, whose iterations run at once");
            return Err(error.help("end this iteration with `continue`, or mark the loop `#[serial]`").into());
        }
        // If the break is not under a condition, and no earlier break has crossed these labels, it needs no code. Its
        // value can then stay a constant.
        let crossed = &self.targets[position..];
        if crossed[0].regions == self.b.depth() && !crossed.iter().any(|target| self.b.is_broken(target.label)) {
            return Err(Stop::Jump(position, value));
        }
        self.write_cell(&self.targets[position].result.clone(), &value)?;
        self.b.break_to(self.targets[position].label, &[]);
        Err(Stop::Diverged)
    }
}
