//! Lowers the methods that run through an iterator, such as `sum`, `fold` and `any`. Each becomes a serial loop.

use quadrille_syntax::Operator;
use quadrille_syntax::builtin::IterConsumer;

use super::iter::Iter;
use super::memory::TAKEN_APART;
use super::value::Val;
use super::{Flow, Lowerer};
use crate::{Rmw, Scalar, Type, Value};

impl Lowerer<'_> {
    /// Lowers a method that runs through `iter`, and returns its result. `args` are the arguments after the receiver.
    /// `result` is the type of a sum or a product.
    pub(super) fn consume(&mut self, method: IterConsumer, iter: &Iter, args: &[Val], result: &Type) -> Flow<Val> {
        match method {
            IterConsumer::ForEach => self.fold(iter, Val::unit(), |this, _, item| this.apply(&args[0], vec![item])),
            IterConsumer::Fold => {
                self.fold(iter, args[0].clone(), |this, so_far, item| this.apply(&args[1], vec![so_far, item]))
            }
            IterConsumer::Any => self.search(iter, &args[0], true).map(Val::from),
            IterConsumer::All => self.search(iter, &args[0], false).map(|found| self.b.not(found).into()),
            IterConsumer::Sum => self.total(method, Operator::Add, iter, result),
            IterConsumer::Product => self.total(method, Operator::Mul, iter, result),
        }
    }

    /// Returns the sum of the items if `op` is `Add`, and otherwise their product.
    fn total(&mut self, method: IterConsumer, op: Operator, iter: &Iter, result: &Type) -> Flow<Val> {
        let &Type::Scalar(ty) = result else {
            let error = self.refuse(format!("`{}` in a kernel gives only a number", method.name()));
            return Err(error.help("use `fold`, or a loop").into());
        };
        // The crate `half` accumulates in `f32`, and rounds only the total.
        let wide = if ty == Scalar::F16 { Scalar::F32 } else { ty };
        let initial = if op == Operator::Add { self.b.constant(Rmw::Add.identity(wide)) } else { self.b.int(wide, 1) };
        let total = self.fold(iter, initial.into(), |this, so_far, item| {
            let so_far = this.scalar(so_far)?;
            let item = this.scalar(item)?;
            let item = this.b.cast(item, wide);
            this.arithmetic(op, so_far, item).map(Val::from)
        })?;
        self.scalar(total).map(|total| self.b.cast(total, ty).into())
    }

    /// Returns whether `test` gives `wanted` for any item. `test` is not applied to the items after the first that
    /// does.
    fn search(&mut self, iter: &Iter, test: &Val, wanted: bool) -> Flow<Value> {
        let no = self.b.constant(false);
        let found = self.mutable("found", no.into())?;
        // A short loop skips its remaining items instead of breaking out. With no exit it can be unrolled, and it keeps
        // the lanes of a vector together.
        let leaves = self.b.as_bits(iter.count).is_none_or(|count| count > TAKEN_APART);
        let block = self.b.begin_block();
        let label = block.label;
        self.counted_loop(iter.count, |this, k| {
            let so_far = if leaves { no } else { this.read(&found).and_then(|so_far| this.scalar(so_far))? };
            let hit = this.branch(so_far, |this, truth| match truth {
                true => Ok(so_far.into()),
                false => {
                    let item = this.nth(iter, k)?;
                    let passed = this.apply(test, vec![item]).and_then(|passed| this.scalar(passed))?;
                    Ok(if wanted { passed } else { this.b.not(passed) }.into())
                }
            })?;
            this.write(&found, &hit)?;
            if leaves {
                let hit = this.scalar(hit)?;
                this.branch(hit, |this, truth| {
                    if truth {
                        this.b.break_to(label, &[]);
                    }
                    this.reachable().map(|()| Val::unit())
                })?;
            }
            Ok(())
        })?;
        self.b.end_block(block, &[]);
        self.read(&found).and_then(|found| self.scalar(found))
    }

    /// Emits a loop in which `step` gets the value so far and the next item, and returns the last value.
    fn fold(&mut self, iter: &Iter, initial: Val, step: impl FnOnce(&mut Self, Val, Val) -> Flow<Val>) -> Flow<Val> {
        let so_far = self.mutable("accumulator", initial)?;
        self.counted_loop(iter.count, |this, k| {
            let old = this.read(&so_far)?;
            let item = this.nth(iter, k)?;
            let next = step(this, old, item)?;
            this.write(&so_far, &next)
        })?;
        self.read(&so_far)
    }
}
