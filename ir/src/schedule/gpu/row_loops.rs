//! Finds the *row loops* of a parallel loop whose iterations do little but work through rows of arrays.
//!
//! ```text
//! for env in 0..envs {
//!     let scale = scales[env];
//!     for k in 0..width {                           // a row loop
//!         out[[env, k]] = scale * x[[env, k]];
//!     }
//! }
//! ```
//!
//! The iterations of a row loop are independent, so a [team](super::teams) of lanes can share them out.

use rustc_hash::FxHashMap;

use crate::analysis::{Divergence, Variation, affine};
use crate::{Def, HostProgram, Module, Op, Region, Stmt, Storage, Value};

/// The most statements outside the row loops. Every lane repeats those.
const MOST_REPEATED: usize = 160;
/// The most scalars between the elements of a row.
const MOST_STRIDE: u64 = 16;
/// How many operations deep the count of a loop may be computed from the arguments.
const DEPTH: u32 = 6;

/// Returns the row loops in the body of a parallel loop. There are none if lanes cannot share the body.
pub(super) fn find<'r>(module: &Module, body: &'r Region) -> Vec<&'r Stmt> {
    let mut loops = Vec::new();
    let mut repeated = 0;
    if !survey(module, body, &mut loops, &mut repeated) || repeated > MOST_REPEATED {
        loops.clear();
    }
    loops
}

/// Returns whether `value` is computed from constants and launch parameters alone.
fn is_from_arguments(module: &Module, value: Value, depth: u32) -> bool {
    match module.def(value) {
        Def::Pure(_, args) => depth > 0 && args.iter().all(|&arg| is_from_arguments(module, arg, depth - 1)),
        _ => module.is_global(value),
    }
}

/// Has the host compute the count of a row loop, and returns the constant or the launch parameter that holds it.
pub(super) fn on_host(module: &mut Module, host: &mut HostProgram, count: Value) -> Value {
    let Def::Pure(op, args) = module.def(count).clone() else { return count };
    let args: Vec<Value> = args.iter().map(|&arg| on_host(module, host, arg)).collect();
    host.compute(module, op, &args, module.ty(count))
}

fn survey<'r>(module: &Module, region: &'r Region, loops: &mut Vec<&'r Stmt>, repeated: &mut usize) -> bool {
    *repeated += region.stmts.len();
    region.stmts.iter().all(|stmt| match stmt.op {
        Op::For => {
            loops.push(stmt);
            is_from_arguments(module, stmt.args[0], DEPTH) && is_row_loop(module, stmt)
        }
        Op::If | Op::Block(_) => stmt.regions.iter().all(|inner| survey(module, inner, loops, repeated)),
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
