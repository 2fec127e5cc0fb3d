//! Copies code while keeping track of the [`Conditions`] that hold at each point, and uses them on the way.
//!
//! A comparison that the conditions decide becomes a constant, and a check that they prove is left out. The conditions
//! are about the new values, so one simplification can lead to the next. Two passes share this.

use crate::analysis::Conditions;
use crate::builder::{Builder, Rewrite};
use crate::fault::Lesson;
use crate::{Op, Region, Scalar, Stmt, Value};

/// A pass that knows the conditions around the statement at hand.
pub(super) trait Conditional: Rewrite {
    fn conditions(&mut self) -> &mut Conditions;

    /// Does what [`Builder::copy_stmt`] does, and learns from the statement.
    fn copy(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let loc = b.loc;
        match &stmt.op {
            Op::Pure(op) => {
                let value = b.pure(*op, args);
                let truth = (b.ty(value) == Scalar::Bool).then(|| self.conditions().decide(b, value)).flatten();
                return vec![truth.map_or(value, |truth| b.constant(truth))];
            }
            Op::Check(_) if self.conditions().truth(args[0]) == Some(true) => {}
            Op::Check(site) => {
                b.check(args[0], *site, &args[1..]);
                match b.sites[site.0 as usize].lesson(&args[1..]) {
                    Lesson::Nothing => {}
                    Lesson::Condition => drop(self.conditions().learn_only(args[0], true)),
                    Lesson::Consequences => self.conditions().learn(b, args[0], true),
                }
            }
            Op::Assume => self.conditions().learn(b, args[0], true),
            Op::If => {
                let types = b.types(&stmt.results);
                return self.branch(b, args[0], &types, |this, b, truth| {
                    b.inline(this, &stmt.regions[usize::from(!truth)], &[])
                });
            }
            Op::Block(label) => {
                let mark = self.conditions().mark();
                let block = b.begin_block();
                b.replace_label(*label, block.label);
                let values = b.inline(self, &stmt.regions[0], &[]);
                if b.is_broken(block.label) {
                    self.conditions().forget(mark);
                }
                b.loc = loc;
                return b.end_block(block, &values);
            }
            Op::For if b.as_bits(args[0]) != Some(1) => {
                return b.for_loop(args[0], &args[1..], |b, counter, carried| {
                    self.loop_body(b, &stmt.regions[0], &[&[counter], carried].concat(), &[(counter, args[0])])
                });
            }
            // A loop that runs once is no loop, so what its body learns still holds after it.
            Op::For => return b.copy_stmt(self, stmt, args),
            Op::Parallel(info) => {
                let params = b.open(&b.types(&stmt.regions[0].params));
                let mut bounds: Vec<_> = params.iter().copied().zip(args[1..].iter().copied()).collect();
                bounds.extend(info.block_dim.map(|dim| (params[params.len() - 1], b.constant(dim))));
                self.loop_body(b, &stmt.regions[0], &params, &bounds);
                let body = b.close(&[]);
                b.loc = loc;
                b.add_stmt(stmt.op.clone(), args, vec![body], &[]);
            }
            _ => {
                let mark = self.conditions().mark();
                let results = b.copy_stmt(self, stmt, args);
                self.conditions().forget(mark);
                return results;
            }
        }
        Vec::new()
    }

    /// Copies the body of a loop, in which the first value of each of `bounds` is below the second.
    fn loop_body(&mut self, b: &mut Builder, body: &Region, params: &[Value], bounds: &[(Value, Value)]) -> Vec<Value> {
        let mark = self.conditions().mark();
        bounds.iter().for_each(|&(counter, bound)| self.conditions().learn_order(b, counter, bound, true));
        let next = b.inline(self, body, params);
        self.conditions().forget(mark);
        next
    }

    /// Does what [`Builder::branch`] does. Each arm knows which way the condition went.
    fn branch(
        &mut self,
        b: &mut Builder,
        condition: Value,
        types: &[Scalar],
        mut arm: impl FnMut(&mut Self, &mut Builder, bool) -> Vec<Value>,
    ) -> Vec<Value> {
        if let Some(truth) = b.as_bits(condition) {
            return arm(self, b, truth != 0);
        }
        // If one arm breaks out, the code after the branch knows that the other arm was taken.
        let mut stays = None;
        let results = b.branch(condition, types, |b, truth| {
            let mark = self.conditions().mark();
            self.conditions().learn(b, condition, truth);
            let values = arm(self, b, truth);
            self.conditions().forget(mark);
            stays = stays.or(b.has_broken_out().then_some(!truth));
            values
        });
        stays.into_iter().for_each(|truth| self.conditions().learn(b, condition, truth));
        results
    }
}
