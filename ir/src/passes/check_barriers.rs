//! Refuses a barrier that some threads of a block could miss. On a GPU, the other threads would hang there.
//!
//! ```text
//! if thread < 16 { block::sync(); }     // refused: the condition differs between threads
//! if n < 16 { block::sync(); }          // accepted: `n` is an argument, so it is the same in all of them
//! ```
//!
//! A collective needs every thread too, so it is held to the same rule. The pass also refuses an [`Op::Uniform`] whose
//! values could differ between threads, and removes the rest. The [`Divergence`] analysis supplies the facts.

use super::Outcome;
use crate::analysis::Divergence;
use crate::{CompileError, KernelIr, Module, Op, Region};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    check_barriers(&kernel.module, &mut kernel.body).map(|()| None)
}

fn check_barriers(module: &Module, body: &mut Region) -> Result<(), CompileError> {
    for stmt in &mut body.stmts {
        if let Op::Repeat(_) = stmt.op {
            check_barriers(module, &mut stmt.regions[0])?;
        }
        let Op::Parallel(info) = &stmt.op else { continue };
        if info.block_dim.is_none() {
            continue;
        }
        let body = &mut stmt.regions[0];
        let mut divergence = Divergence::in_blocks_of(module, body, info);
        if let Some((barrier, condition)) = divergence.bad_barrier.take() {
            let (what, help) = match barrier.op {
                Op::Collective(collective) => (
                    format!("`{}`, which like a barrier needs them all", collective.name),
                    "move the call out of the condition, and have the other threads pass a value that changes nothing",
                ),
                _ => (
                    "barrier".to_owned(),
                    "move the barrier out of the condition, or pass the condition through `block::broadcast`",
                ),
            };
            let message = format!("some threads of a block could miss this {what}");
            let note = format!("it depends on the condition at {}, which is not uniform", module.location(condition));
            return Err(CompileError::refused(message, module.location(barrier.loc)).note(note).help(help));
        }
        check_uniform(module, body, &divergence)?;
    }
    Ok(())
}

/// Refuses an [`Op::Uniform`] in `region` whose values could differ between threads, and removes the others.
fn check_uniform(module: &Module, region: &mut Region, divergence: &Divergence) -> Result<(), CompileError> {
    for stmt in &mut region.stmts {
        if let Op::Uniform(what) = &stmt.op
            && !stmt.args.iter().all(|&value| divergence.is_uniform(value))
        {
            let message = format!("{what} could differ between the threads of a block, which make this call together");
            let help = "give each block one piece of work, as in `for [env, thread] in ndrange([envs, THREADS])`, \
                or pass a value through `block::broadcast`";
            return Err(CompileError::refused(message, module.location(stmt.loc)).help(help));
        }
        stmt.regions.iter_mut().try_for_each(|inner| check_uniform(module, inner, divergence))?;
    }
    region.stmts.retain(|stmt| !matches!(stmt.op, Op::Uniform(_)));
    Ok(())
}
