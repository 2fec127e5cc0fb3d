//! Unrolls a short loop whose counter indexes a small local array, or steps through the neighbours of a stencil.
//!
//! ```text
//! for k in 0..3 { v[k] += w[k] }           →      v[0] += w[0]; v[1] += w[1]; v[2] += w[2];
//! for k in 0..2 { s += x[i + STEPS[k]] }   →      s += x[i - 1]; s += x[i + 1];
//! ```
//!
//! In the first loop every index is then a constant, so `mem2reg` can keep the array in registers. In the second, each
//! index is a constant away from the parallel loop's own, so its checks can go and its lanes need no gather. Other loops
//! are left for LLVM to judge. The copies run in the order of the iterations that they stand for, so nothing else changes.

use rustc_hash::FxHashSet;

use super::Outcome;
use crate::builder::{Builder, Rewrite};
use crate::limits::IN_REGISTERS;
use crate::{Buffer, KernelIr, Module, Op, Pure, Region, Stmt, Storage, Value};

/// The most iterations of a loop that is unrolled.
const MAX_TRIPS: u64 = 16;
/// The most statements that one loop may grow to.
const MAX_SIZE: u64 = 4_000;
/// The most statements that unrolling may add to a loop that also indexes a large array.
const MODEST: u64 = 300;
/// The most neighbours of a stencil, and the most statements that unrolling them may add.
const MAX_NEIGHBOURS: u64 = 27;
const STENCIL_SIZE: u64 = 3_000;
/// The most statements that unrolling may add to a kernel.
const BUDGET: u64 = 60_000;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    Ok(Some(kernel.rewritten(&mut Unroll { budget: BUDGET, indices: FxHashSet::default(), is_on_grid: false })))
}

struct Unroll {
    budget: u64,
    /// The old values that are the index of a parallel loop, but for sums, casts and limits.
    indices: FxHashSet<Value>,
    /// Whether that loop has several axes. Its locals may then hold a value for each neighbour, as lattice Boltzmann's do.
    is_on_grid: bool,
}

impl Rewrite for Unroll {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if let Op::Parallel(info) = &stmt.op
            && info.block_dim.is_none()
        {
            self.indices = stmt.regions[0].params.iter().copied().collect();
            self.is_on_grid = self.indices.len() > 1;
            let mut holders = FxHashSet::default();
            stmt.walk(&mut |inner| {
                spread_index(inner, &mut self.indices);
                spread_through_local(b, inner, &mut self.indices, &mut holders);
            });
        }
        if let Op::For = stmt.op
            && let Some(trips @ 2..=MAX_NEIGHBOURS) = b.as_bits(args[0])
            && let body = &stmt.regions[0]
            && let growth = (trips - 1) * body.size() as u64
            && growth <= MAX_SIZE.min(self.budget)
            && let most =
                if self.is_on_grid && !body.any(&|inner| inner.op.is_loop()) { MAX_NEIGHBOURS } else { MAX_TRIPS }
            && ((trips <= most && counter_indexes_local(b, body, growth > MODEST))
                || (growth <= STENCIL_SIZE && self.visits_neighbours(b, body)))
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
        let results = b.copy_stmt(self, stmt, args);
        self.is_on_grid &= !matches!(stmt.op, Op::Parallel(_));
        results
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

/// Adds the result of `stmt` to `indices`, if it stays near an operand that is among them.
fn spread_index(stmt: &Stmt, indices: &mut FxHashSet<Value>) {
    use Pure::*;
    if matches!(stmt.op, Op::Pure(Add | Sub | Cast(_) | Min | Max | Select | Rem | And))
        && stmt.args.iter().any(|arg| indices.contains(arg))
    {
        indices.extend(&stmt.results);
    }
}

/// Follows some `values` through the small locals that they are stored in, which are the `holders`.
fn spread_through_local(module: &Module, stmt: &Stmt, values: &mut FxHashSet<Value>, holders: &mut FxHashSet<Buffer>) {
    let is_small = |buffer| {
        module.buffer(buffer).storage == Storage::Local && module.buffer(buffer).scalar_count() <= IN_REGISTERS
    };
    match stmt.op {
        Op::Store(buffer) if values.contains(&stmt.args[0]) && is_small(buffer) => _ = holders.insert(buffer),
        Op::Load(buffer) if holders.contains(&buffer) => values.extend(&stmt.results),
        _ => {}
    }
}

impl Unroll {
    /// Returns whether a loop loads from or stores to an array at an index that combines its counter with the parallel loop's index,
    /// and whether all the loops inside it are short too.
    fn visits_neighbours(&self, module: &Module, body: &Region) -> bool {
        let mut derived = FxHashSet::from_iter([body.params[0]]);
        let mut found = false;
        let mut is_short = true;
        let mut holders = FxHashSet::default();
        body.walk(&mut |stmt| {
            spread_through_local(module, stmt, &mut derived, &mut holders);
            let storage = if let Op::Load(buffer) | Op::Store(buffer) = stmt.op {
                Some(&module.buffer(buffer).storage)
            } else {
                None
            };
            match (&stmt.op, storage) {
                (Op::Pure(_), _) | (_, Some(Storage::Table(_) | Storage::Local))
                    if stmt.args.iter().any(|arg| derived.contains(arg)) =>
                {
                    derived.extend(&stmt.results);
                }
                (_, Some(Storage::Array { .. })) => {
                    found |= stmt.index().iter().any(|at| derived.contains(at) && self.indices.contains(at));
                }
                (Op::For, _) => is_short &= module.as_bits(stmt.args[0]).is_some_and(|trips| trips <= MAX_TRIPS),
                (Op::Loop, _) => is_short = false,
                _ => {}
            }
        });
        found && is_short
    }
}
