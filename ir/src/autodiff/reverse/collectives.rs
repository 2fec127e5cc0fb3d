//! Builds the adjoints of collectives.
//!
//! | Collective | The adjoint of a thread's value |
//! |---|---|
//! | A sum | The sum of the adjoints of the results |
//! | A minimum, a maximum or a broadcast | That sum, for the one thread whose value became the result |
//! | A scan | The same scan of the adjoints, from the last thread to the first |
//! | A shuffle | The sum of the adjoints of the lanes that read from it |

use super::Reverser;
use super::sweep::Adjoints;
use crate::autodiff::partials::only_if;
use crate::builder::Builder;
use crate::{Collective, CollectiveKind as Kind, Op, Pure, Rmw, Scalar, Stmt, Value};

impl Reverser<'_> {
    /// Adds the adjoint of a collective whose results have the `given` adjoints.
    pub(super) fn reverse_collective(
        &mut self,
        b: &mut Builder,
        collective: Collective,
        stmt: &Stmt,
        given: &[Option<Value>],
        adjoints: &mut Adjoints,
    ) {
        let Collective { kind, scope, .. } = collective;
        let args = b.new_values(&stmt.args);
        for (k, d) in given.iter().enumerate() {
            let Some(d) = *d else { continue };
            let share = match kind {
                Kind::Shuffle => self.reverse_shuffle(b, collective, d, args[given.len()]),
                Kind::Scan { .. } => {
                    let mirrored = self.mirror(b, d);
                    let sums = self.context.collective(b, kind, None, mirrored);
                    self.mirror(b, sums)
                }
                _ => {
                    let total = self.context.collective(b, Kind::Reduce(Rmw::Add), Some(scope), d);
                    let takes = match kind {
                        Kind::Reduce(Rmw::Add) => b.constant(true),
                        Kind::First => b.with(Pure::Eq, self.context.block().thread, 0),
                        _ => self.context.wins(b, scope, args[k], b.new_value(stmt.results[k])),
                    };
                    only_if(b, takes, true, total)
                }
            };
            self.add(b, adjoints, stmt.args[k], share);
        }
    }

    /// Returns the `value` of the thread that is as far from the block's end as this one is from its start.
    fn mirror(&mut self, b: &mut Builder, value: Value) -> Value {
        let block = self.context.block();
        let ty = b.ty(value);
        let values = self.context.scratch(b, "scratch for the derivative of a scan", ty, block.dim);
        b.store(values, &[block.thread], value);
        b.effect(Op::Barrier, &[]);
        let last = b.with(Pure::Sub, block.threads, 1);
        let other = b.sub(last, block.thread);
        let mirrored = b.load(values, &[other]);
        b.effect(Op::Barrier, &[]);
        mirrored
    }

    /// Returns the sum of `d` over the lanes whose `source` is this one. A missing lane has a `d` of zero.
    fn reverse_shuffle(&mut self, b: &mut Builder, shuffle: Collective, d: Value, source: Value) -> Value {
        let block = self.context.block();
        let width = b.constant(shuffle.span(block.dim));
        let own = b.rem(block.thread, width);
        let own = b.cast(own, Scalar::U32);
        let types = b.types(&[d, source]);
        let zero = b.int(types[0], 0);
        b.for_loop(width, &[zero], |b, lane, sum| {
            let lane = b.cast(lane, Scalar::U32);
            let theirs = b.add_stmt(Op::Collective(shuffle), &[d, source, lane], Vec::new(), &types);
            let is_own = b.eq(theirs[1], own);
            let share = only_if(b, is_own, true, theirs[0]);
            vec![b.add(sum[0], share)]
        })[0]
    }
}
