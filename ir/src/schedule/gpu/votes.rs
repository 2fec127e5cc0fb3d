//! How the threads of a block learn at a barrier that one of them has faulted, so that they all leave together.

use rustc_hash::FxHashSet;

use crate::backend::{Barrier, GpuCapabilities};
use crate::schedule::{LoopTask, has_checks};
use crate::{Buffer, Module, Op, Region, Scalar, Stmt, Storage};

/// The way in which a block hears of a fault.
#[derive(Clone, Copy)]
pub(super) enum Vote {
    /// The barrier itself takes a vote.
    AtBarrier,
    /// A thread that faults sets this word of shared memory, which every thread reads after the barrier.
    Flag(Buffer),
    /// The shared arrays leave no room for a flag, so every thread reads the fault record after the barrier.
    Record,
}

impl Vote {
    /// Chooses the way for a block whose own arrays take `shared_bytes`, and adds the flag to those if it needs one.
    pub fn new(module: &mut Module, gpu: GpuCapabilities, task: &LoopTask, shared_bytes: &mut u64) -> Self {
        let offset = shared_bytes.next_multiple_of(Scalar::U32.bytes());
        let end = offset + Scalar::U32.bytes();
        let has_barriers = !task.info.shared.items.is_empty() || task.body().any(&is_barrier);
        if gpu.barrier == Barrier::Votes || !has_barriers {
            Self::AtBarrier
        } else if end <= gpu.shared_bytes {
            *shared_bytes = end;
            Self::Flag(module.add_buffer("has faulted", Scalar::U32, &[], Storage::Shared(Some(offset))))
        } else if gpu.barrier == Barrier::NeedsAll {
            // Other blocks write the record at any time, so the threads of this one could disagree about it.
            Self::AtBarrier
        } else {
            Self::Record
        }
    }
}

/// The barriers at which a thread may have faulted since the last one. The other barriers need no vote.
#[derive(Default)]
pub(super) struct VotingBarriers(FxHashSet<*const Stmt>);

impl VotingBarriers {
    /// Finds them in the body of a block. `starts_in_doubt` says whether a fault could come before that body.
    pub fn new(body: &Region, starts_in_doubt: bool) -> Self {
        let mut found = Self::default();
        found.visit(body, starts_in_doubt);
        found
    }

    fn visit(&mut self, region: &Region, mut may_have_faulted: bool) {
        for stmt in &region.stmts {
            if is_barrier(stmt) {
                self.0.extend(std::mem::take(&mut may_have_faulted).then_some(std::ptr::from_ref(stmt)));
                continue;
            }
            let checks = matches!(stmt.op, Op::Check(_)) || stmt.regions.iter().any(has_checks);
            if !matches!(stmt.op, Op::Threads) {
                // The second round of a loop follows the checks of the first.
                let at_start = may_have_faulted || (checks && stmt.op.is_loop());
                stmt.regions.iter().for_each(|inner| self.visit(inner, at_start));
            }
            may_have_faulted |= checks;
        }
    }

    pub fn contains(&self, barrier: &Stmt) -> bool {
        self.0.contains(&std::ptr::from_ref(barrier))
    }
}

fn is_barrier(stmt: &Stmt) -> bool {
    matches!(stmt.op, Op::Barrier) || matches!(stmt.op, Op::Collective(own) if own.is_barrier())
}
