//! Refuses a loop that waits for another thread, as a spin lock does.
//!
//! No device promises that the other thread runs meanwhile. It may be a SIMD lane or a lane of a wave that waits for
//! this thread, or it may not start until this thread has ended.
//!
//! A loop *waits* if it can repeat for ever while no other thread acts. Then some iteration changes nothing that
//! steers the loop. So each path through an iteration is tried on the assumption that it changes nothing:
//!
//! ```text
//! while atomic::compare_exchange(&mut lock[0], 0, 1) != 0 {}
//!
//! loop {
//!     let found = atomic::compare_exchange(&mut cell[0], seen, seen * x);
//!     if found == seen { break; }
//!     seen = found;
//! }
//! ```
//!
//! The first loop can repeat with the lock held, so it is refused. For an iteration of the second to change nothing,
//! `seen` must be `found`, and then the loop ends. It is lock-free. So is a loop that moves on in every iteration, as
//! through the slots of a hash table, or that takes a new number from a counter.

mod paths;
mod steering;

use rustc_hash::FxHashMap;

use self::steering::Steering;
use super::Outcome;
use crate::analysis::Dependence;
use crate::{Buffer, CompileError, KernelIr, Module, Op, Rmw, Stmt, Storage};

/// A counted loop with at least this many iterations is as good as endless.
const ENDLESS: u64 = i32::MAX as u64;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let KernelIr { module, body, .. } = kernel;
    let mut found = None;
    body.walk(&mut |stmt| {
        if matches!(stmt.op, Op::Parallel(_)) && found.is_none() {
            found = find_wait(module, stmt);
        }
    });
    let Some((wait, watch)) = found else { return Ok(None) };
    let name = watch.op.access().map_or("", |(buffer, _)| &module.buffer(buffer).name);
    let message = format!("this loop waits for another iteration to change `{name}`, and so could hang");
    let note =
        format!("it looks at {}, but the other iteration may not run until this one ends", module.location(watch.loc));
    let help = "instead of a lock, use `+=` or one function of `atomic`, or retry `atomic::compare_exchange` with the \
        value that it found. To wait for other iterations, use `block::sync()` or a second parallel loop";
    Err(CompileError::refused(message, module.location(wait.loc)).note(note).help(help))
}

/// The statements that write each buffer which the threads of a parallel loop have in common.
type Writers<'r> = FxHashMap<Buffer, Vec<&'r Stmt>>;

/// Returns the writers inside `stmt` of each buffer that is neither a local nor the log of prints.
fn writers<'r>(module: &'r Module, stmt: &'r Stmt) -> Writers<'r> {
    let accesses = Dependence::new(module, stmt);
    let is_common = |buffer: &Buffer| module.buffer(*buffer).storage != Storage::Local && module.log != Some(*buffer);
    accesses.written_buffers().filter(is_common).map(|buffer| (buffer, accesses.writes(buffer).collect())).collect()
}

/// Returns a loop in the body of a parallel loop that waits, and the access by which it watches memory.
fn find_wait<'r>(module: &'r Module, parallel: &'r Stmt) -> Option<(&'r Stmt, &'r Stmt)> {
    let all_writers = writers(module, parallel);
    let is_changing = |stmt: &Stmt| {
        !stmt.results.is_empty() && stmt.op.access().is_some_and(|(buffer, _)| all_writers.contains_key(&buffer))
    };
    let mut found = None;
    parallel.walk(&mut |stmt| {
        let is_endless = match stmt.op {
            Op::For => module.as_bits(stmt.args[0]).is_some_and(|count| count >= ENDLESS),
            _ => matches!(stmt.op, Op::Loop),
        };
        if found.is_some() || !is_endless || stmt.regions[0].exit.yielded().is_none() || !stmt.any(&is_changing) {
            return;
        }
        let steering = Steering::new(stmt);
        let watches: Vec<&Stmt> = steering.reads().filter(|read| is_changing(read)).collect();
        let watch = match watches.iter().find(|read| !matches!(read.op, Op::Load(_))) {
            Some(atomic) => {
                let waits =
                    paths::can_stall(module, &steering) || tries_locks(module, stmt, &steering, &watches, &all_writers);
                waits.then_some(atomic)
            }
            // Watching by a plain load is a race, and most such loops are not about other threads at all.
            None => watches.first().filter(|_| steering.is_constant()),
        };
        found = watch.map(|&watch| (stmt, watch));
    });
    found
}

/// Returns whether the loop `stmt` looks for a free lock among several, and the lock is released outside the loop. The
/// lanes that have found a lock would keep it until every other lane has found one too.
fn tries_locks(module: &Module, stmt: &Stmt, steering: &Steering, watches: &[&Stmt], all_writers: &Writers) -> bool {
    let inner_writers = writers(module, stmt);
    let is_inner = |buffer, writer: &Stmt| inner_writers[&buffer].iter().any(|&inner| std::ptr::eq(inner, writer));
    watches.iter().any(|take| {
        let (Op::CompareExchange(buffer), [free, ..]) = (&take.op, &take.args[..]) else { return false };
        let gives_back = |writer: &&Stmt| match writer.op {
            Op::Atomic(_, Rmw::Swap | Rmw::And) => writer.args[0] == *free,
            Op::CompareExchange(_) => writer.args[1] == *free,
            _ => false,
        };
        let mut outer = all_writers[buffer].iter().filter(|writer| !is_inner(*buffer, writer));
        let moves = take.index().iter().any(|&at| steering.is_carried_into(at));
        moves && module.as_const(*free).is_some() && outer.any(gives_back)
    })
}
