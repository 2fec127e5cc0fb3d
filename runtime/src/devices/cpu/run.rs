//! Runs a compiled kernel on the CPU, stage by stage. `sharing.rs` runs its loops.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use quadrille_ir::schedule::{Launch, Lent, Partition};
use quadrille_ir::{CompileError, Count, Fit, Flow, LaunchParam, record};
use quadrille_targets::HostCode;

use super::Workers;
use super::contest::Contest;
use super::fusion::Followers;
use super::sharing::Loop;
use crate::backend::{Call, Executable};
use crate::base::Result;
use crate::compile::{Built, KernelInfo};
use crate::devices::host::Engine;
use crate::devices::host::memory::{self, ALIGN};
use crate::devices::print_log;
use crate::statistics::Activity;

/// A kernel whose machine code is loaded into this process.
pub(super) struct CpuKernel {
    pub built: Built,
    info: Arc<KernelInfo>,
    code: HostCode,
    pub workers: Arc<Workers>,
    /// The length of a fault record for this kernel.
    record_words: usize,
    /// The launching thread's workspace holds the frame, and from this offset on its scratch memory.
    scratch_offset: usize,
    workspace_bytes: usize,
    /// Whether each stage was slow enough to share the last time that it ran. This never changes a result.
    pub slow: Vec<AtomicBool>,
    /// For each stage that has a rival, which of the two to run.
    contests: Vec<Option<Contest>>,
}

impl CpuKernel {
    pub fn new(mut built: Built, workers: Arc<Workers>) -> Result<Self, CompileError> {
        let code = HostCode::load(&std::mem::take(&mut built.code))?;
        let record_words = record::words_for(&built.source.sites);
        let scratch_offset = (built.launch_plan.frame_bytes as usize).next_multiple_of(ALIGN);
        let scratch_bytes = built.interfaces.iter().map(|stage| stage.scratch_bytes).max().unwrap_or(0);
        let mut contests = Vec::from_iter(code.stages().iter().map(|_| None));
        for (rival, stage) in built.launch_plan.stages.iter().enumerate() {
            let Launch::Rival(own) = stage.launch else { continue };
            contests[own] = Some(Contest::new(own, rival));
            let [own, rival] = built.interfaces.get_disjoint_mut([own, rival]).expect("a rival is another stage");
            own.scratch_bytes = own.scratch_bytes.max(rival.scratch_bytes);
        }
        Ok(Self {
            contests,
            record_words,
            scratch_offset,
            workspace_bytes: scratch_offset + scratch_bytes,
            info: built.info(workers.pool.workers as u64 + 1).into(),
            slow: code.stages().iter().map(|_| AtomicBool::new(true)).collect(),
            built,
            code,
            workers,
        })
    }

    /// Runs chunks of a stage on the launching thread. `launch_params` must be as [`CpuKernel::run_flow`] says.
    #[inline]
    pub unsafe fn run_chunks(
        &self,
        stage: usize,
        launch_params: &[u64],
        chunks: impl Iterator<Item = u64>,
    ) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.run_chunks_in(self.launchers_scratch(launch_params), stage, launch_params, chunks) }
    }

    /// Returns the start of the launching thread's scratch memory.
    pub fn launchers_scratch(&self, launch_params: &[u64]) -> *mut u8 {
        memory::pointer(launch_params[LaunchParam::FRAME.index()] + self.scratch_offset as u64)
    }

    /// Runs chunks of a stage on any thread, which must have the stage's `scratch` to itself.
    #[inline(always)]
    pub unsafe fn run_chunks_in(
        &self,
        scratch: *mut u8,
        stage: usize,
        launch_params: &[u64],
        mut chunks: impl Iterator<Item = u64>,
    ) -> Result<()> {
        let mut short = [0; record::DETAILS + record::FEW_DETAILS];
        let fault = if self.record_words <= short.len() { &mut short[..] } else { &mut vec![0; self.record_words] };
        let record = fault.as_mut_ptr();
        // SAFETY: the launch parameters suit the stage and its rival, and the scratch and the record are their own.
        let run =
            |stage: usize, chunk| unsafe { self.code.stages()[stage](launch_params.as_ptr(), scratch, record, chunk) };
        let has_ended = match &self.contests[stage] {
            Some(contest) => chunks.all(|chunk| contest.run_chunk(chunk, |stage| run(stage, chunk)) == 0),
            None => chunks.all(|chunk| run(stage, chunk) == 0),
        };
        if has_ended {
            return Ok(());
        }
        Err(self.built.source.fault(fault[record::SITE] as usize - 1, &fault[record::DETAILS..]))
    }

    /// Runs a sequence of stages and `while` loops.
    ///
    /// # Safety
    /// `launch_params` must be as [`Executable::run`] says, and must point at `frame`, which is the start of the
    /// workspace.
    unsafe fn run_flow(&self, mut flow: &[Flow], launch_params: &mut [u64], frame: *mut u8) -> Result<()> {
        while let Some(step) = flow.split_off_first() {
            match *step {
                // SAFETY: as the caller promises.
                Flow::Run(stage) => unsafe { self.run_stage(stage, &mut flow, launch_params, frame) }?,
                // SAFETY: as above, and the stage before each test has set the flag.
                Flow::Repeat(quadrille_ir::Repeat { flag, ref body, .. }) => unsafe {
                    while frame.add(flag as usize).read() != 0 {
                        self.run_flow(body, launch_params, frame)?;
                    }
                },
            }
        }
        Ok(())
    }

    /// Runs one stage, and takes from the `rest` of the flow the stages that are fused with it. A merge or a replay is
    /// skipped here, because the loop before it runs those.
    #[inline]
    unsafe fn run_stage(
        &self,
        stage: usize,
        rest: &mut &[Flow],
        launch_params: &mut [u64],
        frame: *mut u8,
    ) -> Result<()> {
        match &self.built.launch_plan.stages[stage].launch {
            Launch::Once => {
                let activity = || Activity::Stage(self.info.clone(), stage, 1);
                // SAFETY: as the caller promises.
                self.workers.statistics.timed(activity, || unsafe { self.run_chunks(stage, launch_params, 0..1) })
            }
            // SAFETY: as above.
            Launch::Loop(partition) => unsafe { self.run_loop(stage, partition, rest, launch_params, frame) },
            Launch::Merge(_) | Launch::Replay | Launch::Rival(_) => Ok(()),
        }
    }

    /// Does the work of [`CpuKernel::run_stage`] for a parallel loop.
    #[inline(never)]
    unsafe fn run_loop(
        &self,
        stage: usize,
        partition: &Partition,
        rest: &mut &[Flow],
        launch_params: &mut [u64],
        frame: *mut u8,
    ) -> Result<()> {
        let statistics = &self.workers.statistics;
        let count = match partition.count {
            Count::Const(count) => count,
            Count::LaunchParam(launch_param) => launch_params[launch_param.index()],
            // SAFETY: an earlier stage left an aligned `u64` there.
            Count::Frame(offset) => unsafe { frame.add(offset as usize).cast::<u64>().read() },
        };
        // A profile times each loop by itself.
        let fusable = if statistics.timeline.is_on() { &[] } else { *rest };
        let followers = Followers::find(&self.built.launch_plan, stage, partition, fusable, launch_params);
        let threads = self.workers.pool.workers as u64 + 1;
        let step = followers.as_ref().map_or(partition.step, |followers| followers.step(count, threads));
        let (chunks, size) = partition.groups(count, step);
        launch_params[LaunchParam::GROUPS.index()] = chunks;
        launch_params[LaunchParam::CHUNK.index()] = size;
        let run = Loop { kernel: self, stage, iterations: count, followers: followers.as_ref() };
        let activity = || Activity::Stage(self.info.clone(), stage, chunks);
        // SAFETY: as the caller promises, and the launch parameters of the loop are now set too.
        statistics.timed(activity, || unsafe { run.run(launch_params, 0..chunks) })?;
        let stages = stage..followers.as_ref().map_or(stage + 1, |followers| followers.stages.end);
        self.contests[stages].iter().flatten().for_each(Contest::end_launch);
        let Some(followers) = &followers else { return Ok(()) };
        *rest = &rest[followers.stages.len()..];
        followers.outcome()
    }
}

impl Executable for CpuKernel {
    fn info(&self) -> &Arc<KernelInfo> {
        &self.info
    }

    fn prepare(&self, launch_params: &mut Vec<u64>) -> Result<Fit> {
        print_log::describe(launch_params, 0);
        self.built.run_host(launch_params)
    }

    unsafe fn run(&self, launch_params: &mut [u64], _: &Call) -> Result<()> {
        print_log::on_host(&self.built.source.prints, launch_params, |launch_params| {
            let Workers { workspaces, copies, shadows, .. } = &*self.workers;
            let plan = &self.built.launch_plan;
            let borrow = |lent: Lent| -> Result<_> {
                let shadow = shadows.borrow(lent.bytes(launch_params), || self.workers.release_memory())?;
                launch_params[lent.address.index()] = shadow.address();
                Ok(shadow)
            };
            let _shadow = plan.shadow.map(borrow).transpose()?;
            let relieve = || {
                copies.clear();
                shadows.clear();
            };
            workspaces.for_launch(self.workspace_bytes, relieve, |frame| {
                launch_params[LaunchParam::FRAME.index()] = frame.expose_provenance() as u64;
                // SAFETY: as the caller promises.
                unsafe { self.run_flow(&plan.flow, launch_params, frame) }
            })
        })
    }
}
