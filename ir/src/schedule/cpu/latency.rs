//! Finds the loops that would wait for their own results, and so gain from twice the lanes.

use rustc_hash::FxHashMap;

use crate::analysis::Divergence;
use crate::schedule::threads::COPIED;
use crate::{Module, Op, Pure, Region, Stmt, Value};

/// The most operations in a loop that can have two registers for each value without running out of registers.
const LIGHT: usize = 32;
/// With this many lanes in a register, a core has enough to do beside any chain but that of a light inner loop.
const WIDE: u32 = 16;

/// Returns whether the core would be left waiting in a parallel loop's `body`, with vectors of `width` lanes. That happens if
/// the body does little besides a chain of slow steps, or besides a chain that runs from each iteration to the next.
pub(super) fn waits(module: &Module, body: &Region, width: u32) -> bool {
    let sums = |stmt: &Stmt| matches!(stmt.op, Op::Update(total, _) if module.buffer(total).ty.is_float());
    let is_root = |stmt: &Stmt| matches!(stmt.op, Op::Pure(Pure::Sqrt | Pure::FastSqrt));
    let is_narrow = width < WIDE;
    let chained = |stmt: &Stmt| match (&stmt.op, &stmt.regions[..]) {
        // Two wide registers would double the work of the gathers, and of the lanes that idle beside them.
        (Op::Loop | Op::For, [body]) if body.size() <= LIGHT => {
            let is_chain = 2 * chain(module, body) > body.size();
            if is_narrow {
                is_chain || body.any(&is_root)
            } else {
                is_chain && !body.any(&|own| own.op.access().is_some())
            }
        }
        _ => false,
    };
    let size = body.size();
    let is_one_chain = || is_long_chain(module, body) || (size <= LIGHT / 2 && body.any(&sums));
    size <= COPIED && (body.any(&chained) || (is_narrow && is_one_chain())) && !has_divergent_nest(module, body)
}

/// Returns whether lanes can leave a loop at different times, and that loop holds another. With more lanes, more of them
/// would be idle there.
fn has_divergent_nest(module: &Module, body: &Region) -> bool {
    let lanes = Divergence::in_lanes(module, body);
    let is_nest = |stmt: &Stmt| stmt.op.is_loop() && stmt.regions[0].any(&|inner| inner.op.is_loop());
    body.any(&|stmt| is_nest(stmt) && (lanes.has_divergent_entry(stmt) || lanes.has_divergent_exit(stmt)))
}

/// Returns whether `body` has no loop, and is a chain of float arithmetic that is too long for the core to overlap with
/// the next iteration's. The maths library makes such chains.
fn is_long_chain(module: &Module, body: &Region) -> bool {
    let mut ready = FxHashMap::<Value, usize>::default();
    let mut longest = 0;
    for stmt in &body.stmts {
        let start = stmt.args.iter().filter_map(|arg| ready.get(arg).copied()).max().unwrap_or(0);
        let floats = matches!(stmt.op, Op::Pure(_)) && module.ty(stmt.results[0]).is_float();
        let end = start + if floats { 4 } else { 1 };
        ready.extend(stmt.results.iter().map(|&result| (result, end)));
        longest = longest.max(end);
    }
    longest >= 64 && 2 * longest >= body.stmts.len() && !body.any(&|stmt| matches!(stmt.op, Op::For | Op::Loop))
}

/// Returns the cycles of the longest chain of arithmetic from the floats that a loop carries to what it yields.
pub(super) fn chain(module: &Module, body: &Region) -> usize {
    let floats = body.params.iter().filter(|&&param| module.ty(param).is_float());
    let mut ready: FxHashMap<Value, usize> = floats.map(|&param| (param, 0)).collect();
    body.walk(&mut |stmt| {
        if let (Op::Pure(_), Some(&latest)) = (&stmt.op, stmt.args.iter().filter_map(|arg| ready.get(arg)).max()) {
            ready.insert(stmt.results[0], latest + 4);
        }
    });
    body.exit.values().iter().filter_map(|value| ready.get(value).copied()).max().unwrap_or(0)
}
