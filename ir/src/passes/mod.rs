//! The passes, in one table.
//!
//! They do what LLVM cannot, because it needs to know about parallel loops, blocks or array layouts. Each pass opens
//! with why it exists, an example, and why it is right. Its tests are the files in `ir/tests/passes/` under its name.

mod align_countdowns;
mod check_barriers;
mod check_races;
pub(crate) mod check_reductions;
mod check_spin_waits;
mod clear_shared;
mod conditional;
mod contract;
mod count_loops;
pub(crate) mod dead_code;
pub(crate) mod eliminate_bounds_checks;
mod expand;
mod flatten;
mod fuse_loops;
mod gather_neighbours;
mod hoist_invariants;
mod hoist_to_host;
pub(crate) mod hoist_vector_checks;
pub(crate) mod linearize;
mod mark_fusable;
mod mem2reg;
mod merge_exits;
mod narrow;
mod nest_sums;
mod order_sums;
mod own_rows;
mod pack_shared;
mod prefetch;
mod recognize_reductions;
mod recognize_updates;
mod reroll;
mod reuse_loads;
mod select_accesses;
mod select_atomics;
mod share_locals;
mod split_index_sets;
pub(crate) mod split_tasks;
mod unroll;
mod widen_accesses;
mod widen_counters;
mod widen_indices;

pub use self::check_races::{Class, Classified, classify, modes_of_accesses};
use crate::{CompileError, Form, KernelIr, Region};

/// Every pass, in the order in which they run. A pass can stand in several rows.
#[rustfmt::skip]
pub const PASSES: &[Pass] = {
    use Form::*;
    use Phase::*;
    &[
        row(Kernel,       "expand",                  Lowered,  Expanded, expand::run),
        row(Kernel,       "flatten",                 Expanded, Flat,     flatten::run),
        row(Kernel,       "unroll",                  Flat,     Flat,     unroll::run),
        row(Kernel,       "mem2reg",                 Flat,     Flat,     mem2reg::run),
        row(Kernel,       "check-barriers",          Flat,     Flat,     check_barriers::run),
        // The first run has made constants of the indices that went through a `let mut`.
        row(Kernel,       "mem2reg",                 Flat,     Flat,     mem2reg::run),
        row(Kernel,       "reuse-loads",             Flat,     Flat,     reuse_loads::run),
        row(Kernel,       "check-spin-waits",        Flat,     Flat,     check_spin_waits::run),
        row(Kernel,       "count-loops",             Flat,     Flat,     count_loops::run),
        row(Kernel,       "clear-shared",            Flat,     Flat,     clear_shared::run),
        // These five learn from the promises and checks that bounds-check elimination removes.
        row(Kernel,       "recognize-updates",       Flat,     Flat,     recognize_updates::run),
        row(Kernel,       "check-reductions",        Flat,     Flat,     check_reductions::run),
        row(Kernel,       "check-races",             Flat,     Flat,     check_races::run),
        row(Kernel,       "nest-sums",               Flat,     Flat,     nest_sums::run),
        row(Kernel,       "select-atomics",          Flat,     Flat,     select_atomics::run),
        row(Kernel,       "eliminate-bounds-checks", Flat,     Flat,     eliminate_bounds_checks::run),
        row(Kernel,       "recognize-reductions",    Flat,     Flat,     recognize_reductions::run),
        row(Kernel,       "order-sums",              Flat,     Flat,     order_sums::run),
        row(Kernel,       "pack-shared",             Flat,     Flat,     pack_shared::run),
        row(Kernel,       "mark-fusable",            Flat,     Flat,     mark_fusable::run),
        row(Kernel,       "fuse-loops",              Flat,     Flat,     fuse_loops::run),
        row(Kernel,       "linearize",               Flat,     Linear,   linearize::run),
        row(Kernel,       "reroll",                  Linear,   Linear,   reroll::run),
        row(Kernel,       "hoist-to-host",           Linear,   Linear,   hoist_to_host::run),
        row(Kernel,       "split-tasks",             Linear,   Tasks,    split_tasks::run),

        row(CpuTask,      "widen-counters",          Linear,   Linear,   widen_counters::run),
        row(CpuTask,      "contract",                Linear,   Linear,   contract::run),
        row(CpuCandidate, "hoist-invariants",        Cpu,      Cpu,      hoist_invariants::run),
        row(CpuCandidate, "align-countdowns",        Cpu,      Cpu,      align_countdowns::run),
        row(CpuCandidate, "widen-indices",           Cpu,      Cpu,      widen_indices::run),
        row(CpuCandidate, "split-index-sets",        Cpu,      Cpu,      split_index_sets::run),
        row(CpuCandidate, "hoist-vector-checks",     Cpu,      Cpu,      hoist_vector_checks::run),
        row(CpuCandidate, "dce",                     Cpu,      Cpu,      dead_code::run),
        row(CpuCandidate, "select-accesses",         Cpu,      Cpu,      select_accesses::run),
        row(CpuStage,     "prefetch",                Cpu,      Cpu,      prefetch::run),
        row(CpuStage,     "narrow",                  Cpu,      Cpu,      narrow::run),

        row(GpuTask,      "widen-counters",          Linear,   Linear,   widen_counters::run),
        row(GpuTask,      "hoist-vector-checks",     Linear,   Linear,   hoist_vector_checks::run),
        row(GpuTask,      "gather-neighbours",       Linear,   Linear,   gather_neighbours::run),
        row(GpuStage,     "mem2reg",                 Gpu,      Gpu,      mem2reg::run),
        row(GpuStage,     "merge-exits",             Gpu,      Gpu,      merge_exits::run),
        row(GpuStage,     "share-locals",            Gpu,      Gpu,      share_locals::run),
        row(GpuStage,     "widen-accesses",          Gpu,      Gpu,      widen_accesses::run),
        row(GpuStage,     "narrow",                  Gpu,      Gpu,      narrow::run),
    ]
};

/// The code that a pass is run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The whole kernel, before it is tied to a device.
    Kernel,
    /// Each task, before it is scheduled for the CPU.
    CpuTask,
    /// Each candidate for a CPU stage, before its cost is estimated.
    CpuCandidate,
    /// The candidate that has been chosen.
    CpuStage,
    /// Each task, before it is scheduled for a GPU.
    GpuTask,
    /// Each GPU stage.
    GpuStage,
}

/// What a pass returns: a new body, or `None` if it has changed the kernel in place or not at all.
///
/// Dead code is removed from a new body, so a pass need not tidy up after itself.
type Outcome = Result<Option<Region>, CompileError>;

/// One row of [`PASSES`].
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    /// The code that it is run on.
    pub phase: Phase,
    /// Its name in dumps and in tests.
    pub name: &'static str,
    /// The form that it takes.
    pub takes: Form,
    /// The form that it leaves.
    pub leaves: Form,
    transform: fn(&mut KernelIr) -> Outcome,
}

const fn row(
    phase: Phase,
    name: &'static str,
    takes: Form,
    leaves: Form,
    transform: fn(&mut KernelIr) -> Outcome,
) -> Pass {
    Pass { phase, name, takes, leaves, transform }
}

impl Pass {
    /// Runs the pass. A debug build verifies the result.
    ///
    /// # Errors
    /// If the pass refuses the kernel, or the kernel has another form than the pass takes.
    pub fn run(&self, kernel: &mut KernelIr) -> Result<(), CompileError> {
        if kernel.form != self.takes {
            let Self { name, takes, .. } = self;
            return Err(CompileError::Internal(format!("`{name}` takes the form {takes:?}, not {:?}", kernel.form)));
        }
        let body = (self.transform)(kernel)?;
        let is_new = body.is_some();
        kernel.form = self.leaves;
        kernel.body = body.unwrap_or_else(|| std::mem::take(&mut kernel.body));
        if cfg!(debug_assertions) {
            kernel.verify(self.name)?;
        }
        if is_new {
            dead_code::remove(&kernel.module, &mut kernel.body);
        }
        Ok(())
    }
}

/// Runs one pass of the whole kernel, whatever form the code has, and leaves its dead code in place. Differentiation
/// needs some passes early, while the code still has calls and markers.
pub(crate) fn run_early(name: &str, kernel: &mut KernelIr) -> Result<(), CompileError> {
    let pass = PASSES.iter().find(|pass| pass.name == name).expect("the pass is in the table");
    if let Some(body) = (pass.transform)(kernel)? {
        kernel.body = body;
    }
    Ok(())
}

/// Something that is shown the code after each step of the compiler, with the name of that step.
pub type Observer<'a> = &'a mut dyn FnMut(&'static str, &KernelIr);

/// Runs the passes of one phase in order.
pub(crate) fn run_phase(phase: Phase, kernel: &mut KernelIr, observer: Observer) -> Result<(), CompileError> {
    for pass in PASSES.iter().filter(|pass| pass.phase == phase) {
        pass.run(kernel)?;
        observer(pass.name, kernel);
    }
    Ok(())
}
