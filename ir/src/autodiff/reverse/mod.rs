//! Reverse mode. It makes code that *replays* the primal, and then goes through its statements backwards.
//!
//! ```text
//! %x: f32 = load @x[%i]                %x: f32 = load @x[%i]              // the replay
//! %y: f32 = mul %x, %x         →       %dy: f32 = load @y_twin[%i]        // the adjoint of the store
//! store @y[%i], %y                     store @y_twin[%i], 0
//!                                      %dx: f32 = 2 * %x * %dy
//!                                      update.add @x_twin[%i], %dx        // the adjoint of the load
//! ```
//!
//! The values inside a branch or a loop are not kept. The adjoint of a branch replays its arm once more, and that of a
//! loop replays one round at a time. That needs the memory as it was then, so a replayed store can be *undone*.
//!
//! Most of the replay is not needed, and is removed as dead code. What is left shows which stores have to be replayed
//! or undone, and which loops have to save their carried values. So the code is built several times: first with none
//! of those, and then with what the last attempt has turned out to need.
//!
//! | File | Job |
//! |---|---|
//! | `needs` | Decides what is replayed and undone |
//! | `replay` | Replays and undoes statements |
//! | `log`, `log_size` | Keep what a loop overwrites, and bound how much that is |
//! | `sweep`, `loops`, `collectives` | Build the adjoint of each kind of statement |
//! | `bounds` | Checks the indices of the result |

mod bounds;
mod collectives;
mod log;
mod log_size;
mod loops;
mod needs;
mod replay;
mod sweep;

use rustc_hash::{FxHashMap, FxHashSet};

pub(super) use self::bounds::check_bounds;
pub(super) use self::log::Log;
pub(super) use self::log_size::most_entries;
pub(super) use self::needs::Plan;
use self::needs::{Level, Reason, Survey};
use super::context::Context;
use super::structure::{number_all_accesses, remove_breaks};
use crate::analysis::Divergence;
use crate::builder::Builder;
use crate::passes::{dead_code, run_early};
use crate::{Buffer, CompileError, KernelIr, Loc, Module, Op, Region, Stmt, Value};

/// The attempts after which every store is replayed, rather than finding the needed ones link by link.
const CAREFUL_ATTEMPTS: usize = 16;

/// Something that is done for each write and each barrier of a replay. It gets the statement, its new arguments, and
/// whether it is inside a loop.
pub(super) type Hook = Box<dyn Fn(&mut Builder, &Context, &Stmt, &[Value], bool)>;

/// Brings the body of `code` into the form that a [`Reverser`] takes. Only what affects the buffers `kept` stays.
pub(super) fn prepare(code: &mut KernelIr, kept: &[Buffer]) -> Result<(), CompileError> {
    code.body = remove_breaks(&mut code.module, &code.body);
    run_early("mem2reg", code)?;
    dead_code::slice(&code.module, &mut code.body, kept.iter().copied());
    number_all_accesses(&mut code.body);
    Ok(())
}

/// Builds code from `primal` until it has all that it needs. `build` makes one attempt, of which only what affects the
/// buffers `kept` stays.
pub(super) fn settle(
    module: &mut Module,
    context: &mut Context,
    primal: &Region,
    kept: &[Buffer],
    mut build: impl FnMut(&mut Builder, &mut Reverser) -> Result<(), CompileError>,
) -> Result<(Region, Plan), CompileError> {
    let survey = Survey::new(module, primal);
    let parallel =
        primal.stmts.last().and_then(|last| if let Op::Parallel(info) = &last.op { Some((last, info)) } else { None });
    let blocks = parallel.filter(|(_, info)| info.block_dim.is_some());
    let divergence = blocks.map(|(last, info)| Divergence::in_blocks_of(module, &last.regions[0], info));
    let mut needs = FxHashSet::default();
    for attempt in 0.. {
        let plan = survey.plan(module, &needs, attempt >= CAREFUL_ATTEMPTS);
        let mut b = Builder::new(module, primal.stmts.first().map_or(Loc::default(), |first| first.loc));
        let mut reverser = Reverser {
            context,
            plan: &plan,
            divergence: divergence.as_ref(),
            hook: None,
            log: None,
            level: Level::body(0),
            lasts: FxHashMap::default(),
            trips: FxHashMap::default(),
            reasons: FxHashMap::default(),
        };
        build(&mut b, &mut reverser)?;
        let reasons = reverser.reasons;
        let mut code = b.finish();
        dead_code::slice(module, &mut code, kept.iter().copied());
        code.walk(&mut |stmt| needs.extend(stmt.results.iter().filter_map(|result| reasons.get(result)).copied()));
        if survey.plan(module, &needs, attempt >= CAREFUL_ATTEMPTS) == plan {
            return Ok((code, plan));
        }
    }
    unreachable!("the needs only grow")
}

/// The state of one attempt.
pub(super) struct Reverser<'a> {
    pub context: &'a mut Context,
    pub plan: &'a Plan,
    /// What differs between the threads of a block, if the code has blocks.
    divergence: Option<&'a Divergence>,
    hook: Option<Hook>,
    /// The log, which must be given if the plan undoes stores in loops.
    pub log: Option<Log>,
    /// The replay that is being built.
    level: Level,
    /// For each declared buffer, whether it lasts until the way back.
    lasts: FxHashMap<Buffer, bool>,
    /// The number of rounds that the latest replay of each loop has run.
    trips: FxHashMap<*const Stmt, Value>,
    /// What follows if a new value turns out to be needed.
    reasons: FxHashMap<Value, Reason>,
}
