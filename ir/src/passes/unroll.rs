//! Unrolls a short loop whose counter indexes a small local array.
//!
//! ```text
//! for k in 0..3 { v[k] += w[k] }      →      v[0] += w[0]; v[1] += w[1]; v[2] += w[2];
//! ```
//!
//! Every index is then a constant, so `mem2reg` can keep the array in registers. Other loops are left for LLVM to
//! judge. The copies run in the order of the iterations that they stand for, so nothing else changes.

use rustc_hash::FxHashSet;

use super::Outcome;
use crate::builder::{Builder, Rewrite};
use crate::limits::IN_REGISTERS;
use crate::{KernelIr, Module, Op, Region, Stmt, Storage, Value};

/// The most iterations of a loop that is unrolled.
const MAX_TRIPS: u64 = 16;
/// The most statements that one loop may grow to.
const MAX_SIZE: u64 = 4_000;
/// The most statements that unrolling may add to a loop that also indexes a large array.
const MODEST: u64 = 300;
/// The most statements that unrolling may add to a kernel.
const BUDGET: u64 = 60_000;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    Ok(Some(kernel.rewritten(&mut Unroll { budget: BUDGET })))
}

struct Unroll {
    budget: u64,
}

impl Rewrite for Unroll {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if let Op::For = stmt.op
            && let Some(trips @ 2..=MAX_TRIPS) = b.as_bits(args[0])
            && let body = &stmt.regions[0]
            && let growth = (trips - 1) * body.size() as u64
            && growth <= MAX_SIZE.min(self.budget)
            && counter_indexes_local(b, body, growth > MODEST)
        {
            self.budget -= growth;
            let mut carried = args[1..].to_vec();
            for k in 0..trips {
                if b.is_reachable() {
                    carried.insert(0, b.constant(k));
                    carried = b.inline(self, body, &carried);
                }
            }
            return carried;
        }
        b.copy_stmt(self, stmt, args)
    }
}

/// Returns whether the counter of a loop indexes local arrays that are worth registers. If `only_small`, the loop must
/// index no large local array.
fn counter_indexes_local(module: &Module, body: &Region, only_small: bool) -> bool {
    let mut derived = FxHashSet::from_iter([body.params[0]]);
    let mut found = FxHashSet::default();
    body.walk(&mut |stmt| match stmt.op {
        Op::Pure(_) if stmt.args.iter().any(|arg| derived.contains(arg)) => derived.extend(&stmt.results),
        // A triangular inner loop gets a constant count, and can then be unrolled too.
        Op::For if derived.contains(&stmt.args[0]) => derived.extend(&stmt.regions[0].params[..1]),
        Op::Load(buffer) | Op::Store(buffer) => {
            let data = module.buffer(buffer);
            let counts = data.storage == Storage::Local && (only_small || data.scalar_count() <= IN_REGISTERS);
            found.extend((counts && stmt.index().iter().any(|at| derived.contains(at))).then_some(buffer));
        }
        _ => {}
    });
    (1..=IN_REGISTERS).contains(&found.into_iter().map(|buffer| module.buffer(buffer).scalar_count()).sum())
}
