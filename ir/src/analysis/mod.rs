//! Finds what differs between threads that run together: the lanes of a SIMD register, or the
//! threads of a block. It also bounds integers.

mod accesses;
mod divergence;
mod intervals;

pub use self::accesses::{BUNDLE, Bundle};
pub use self::divergence::{Divergence, Variation};
pub use self::intervals::{Interval, Intervals};
use crate::{CompileError, Module, Op, Region};

/// Refuses a barrier or a collective that some threads of a block could miss.
pub(crate) fn check_barriers(module: &Module, body: &Region) -> Result<(), CompileError> {
    for stmt in &body.stmts {
        if let Op::Repeat(_) = stmt.op {
            check_barriers(module, &stmt.regions[0])?;
        }
        let Op::Parallel(info) = &stmt.op else { continue };
        if info.block_dim.is_none() {
            continue;
        }
        let (body, rank) = (&stmt.regions[0], info.extents.len());
        let varying =
            [&body.params[info.uniform_axes().map_or(0, |axes| axes.0)..rank], &body.params[rank + 1..]].concat();
        if let Some((barrier, condition)) = Divergence::in_block(module, body, &varying).bad_barrier {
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
    }
    Ok(())
}
