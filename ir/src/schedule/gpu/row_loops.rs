//! Lets a whole subgroup run one iteration of a parallel loop, if that iteration does little but work through rows of arrays.
//!
//! ```text
//! for env in 0..envs {                       every lane:   scale = scales[env]
//!     let scale = scales[env];
//!     for k in 0..width {              →     lane `l`:     k = l, l + 32, l + 64, ..
//!         out[[env, k]] = scale * x[[env, k]];
//!     }
//! }
//! ```
//!
//! With a thread for each `env`, neighbouring threads are whole rows apart, and each waits for one load after another. Here
//! the lanes share out each *row loop*, which is an inner loop whose iterations are independent. They all run the rest of the
//! iteration with the same values, so they take the same branches and fail the same checks.

use rustc_hash::FxHashMap;

use crate::analysis::{Divergence, Variation, affine};
use crate::builder::{Builder, Rewrite};
use crate::{Def, HostProgram, Module, Op, Pure, Region, Stmt, Storage, Value};

/// The fewest iterations of the longest row loop at which a subgroup is faster than a thread, as measured on an H100.
pub(in crate::schedule) const LONG_ROW: u64 = 16;
/// The most statements outside the row loops. Every lane repeats those.
const MOST_REPEATED: usize = 160;
/// The most scalars between the elements of a row.
const MOST_STRIDE: u64 = 16;
/// How many operations deep the count of a loop may be computed from the arguments.
const DEPTH: u32 = 6;

/// Returns the counts of the row loops in the body of a parallel loop. There are none if a subgroup cannot share the body.
pub(super) fn counts(module: &Module, body: &Region) -> Vec<Value> {
    let mut counts = Vec::new();
    let mut repeated = 0;
    if !survey(module, body, &mut counts, &mut repeated) || repeated > MOST_REPEATED {
        counts.clear();
    }
    counts
}

/// Returns whether `value` is computed from constants and launch parameters alone.
fn is_from_arguments(module: &Module, value: Value, depth: u32) -> bool {
    match module.def(value) {
        Def::Pure(_, args) => depth > 0 && args.iter().all(|&arg| is_from_arguments(module, arg, depth - 1)),
        _ => module.is_global(value),
    }
}

/// Has the host compute one of the [`counts`], and returns the constant or the launch parameter that holds it.
pub(super) fn on_host(module: &mut Module, host: &mut HostProgram, count: Value) -> Value {
    let Def::Pure(op, args) = module.def(count).clone() else { return count };
    let args: Vec<Value> = args.iter().map(|&arg| on_host(module, host, arg)).collect();
    host.compute(module, op, &args, module.ty(count))
}

fn survey(module: &Module, region: &Region, counts: &mut Vec<Value>, repeated: &mut usize) -> bool {
    *repeated += region.stmts.len();
    region.stmts.iter().all(|stmt| match stmt.op {
        Op::For => {
            counts.push(stmt.args[0]);
            is_from_arguments(module, stmt.args[0], DEPTH) && is_row_loop(module, stmt)
        }
        Op::If | Op::Block(_) => stmt.regions.iter().all(|inner| survey(module, inner, counts, repeated)),
        Op::Check(_) => true,
        _ => is_plain(module, stmt),
    })
}

/// Returns whether a statement touches nothing that is a thread's own, and can run in several lanes at once.
fn is_plain(module: &Module, stmt: &Stmt) -> bool {
    match stmt.op {
        Op::Load(buffer) => module.buffer(buffer).storage != Storage::Local,
        Op::Store(buffer) => matches!(module.buffer(buffer).storage, Storage::Array { .. }),
        Op::Pure(_) | Op::Assume | Op::Cold | Op::If | Op::Block(_) => true,
        _ => false,
    }
}

/// Returns whether a `for` stores neighbouring elements, and no iteration reaches a scalar that another one stores.
fn is_row_loop(module: &Module, stmt: &Stmt) -> bool {
    let body = &stmt.regions[0];
    if !stmt.results.is_empty() || !stmt.escapes().is_empty() || body.any(&|inner| !is_plain(module, inner)) {
        return false;
    }
    // For each buffer, whether it is stored to, and the root and the displacement of each access.
    let mut accesses: FxHashMap<_, (bool, Vec<(Value, i64)>)> = FxHashMap::default();
    body.walk(&mut |inner| {
        if let Op::Load(buffer) | Op::Store(buffer) = inner.op {
            let (is_stored, places) = accesses.entry(buffer).or_default();
            *is_stored |= inner.op.written().is_some();
            places.push(affine::displaced(module, inner.index()[0]));
        }
    });
    let divergence = Divergence::in_lanes(module, body);
    let suits = |&(is_stored, ref places): &(bool, Vec<(Value, i64)>)| {
        let least = places.iter().map(|place| place.1).min().unwrap_or(0);
        places.iter().all(|&(root, displacement)| match divergence.of(root) {
            Variation::Affine(Some(stride)) if stride.unsigned_abs() <= MOST_STRIDE => {
                !is_stored || (root == places[0].0 && displacement.abs_diff(least) < stride.unsigned_abs())
            }
            // The loop runs across rows, so the threads of the parallel loop probably run along them.
            Variation::Affine(_) => false,
            Variation::Uniform | Variation::Varying => !is_stored,
        })
    };
    accesses.values().any(|access| access.0) && accesses.values().all(suits)
}

/// Rewrites the body of a parallel loop for one lane of the subgroup that runs it.
pub(super) struct SharedRows<'a, R> {
    /// What rewrites a thread's own code.
    pub pass: &'a mut R,
    pub lane: Value,
    pub width: u64,
}

impl<R: Rewrite> Rewrite for SharedRows<'_, R> {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let Self { lane, width, .. } = *self;
        match stmt.op {
            Op::If | Op::Block(_) => return b.copy_stmt(self, stmt, args),
            Op::Store(_) => between_barriers(b, |b| {
                let leads = b.with(Pure::Eq, lane, 0);
                b.when(leads, |b| drop(self.pass.stmt(b, stmt, args)));
            }),
            Op::For => between_barriers(b, |b| {
                let padded = b.with(Pure::Add, args[0], width - 1);
                let own = b.sub(padded, lane);
                let rounds = b.with(Pure::Div, own, width);
                b.for_each(rounds, |b, round| {
                    let first = b.with(Pure::Mul, round, width);
                    let counter = b.add(first, lane);
                    b.inline(self.pass, &stmt.regions[0], &[counter]);
                });
            }),
            _ => return self.pass.stmt(b, stmt, args),
        }
        Vec::new()
    }
}

/// Builds stores that follow every lane's earlier accesses, and that come before every lane's later ones.
fn between_barriers(b: &mut Builder, stores: impl FnOnce(&mut Builder)) {
    b.effect(Op::SubgroupBarrier, &[]);
    stores(b);
    b.effect(Op::SubgroupBarrier, &[]);
}
