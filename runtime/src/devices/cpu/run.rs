//! Runs a compiled kernel on the CPU, stage by stage, and shares the chunks of each long loop among threads.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use quadrille_codegen::HostCode;
use quadrille_ir::schedule::{Launch, Scatter};
use quadrille_ir::{CompileError, Count, Flow, LaunchParam, record};
use smallvec::{SmallVec, smallvec};

use super::Workers;
use super::claims::Claims;
use super::copies::PrivateCopy;
use crate::backend::{Call, Executable};
use crate::base::Result;
use crate::compile::{Built, KernelInfo};
use crate::devices::host::memory::{self, ALIGN};
use crate::devices::print_log;
use crate::statistics::Activity;

/// A loop that takes longer than this is worth the cost of waking other threads.
const WORTH_SHARING: Duration = Duration::from_micros(20);

thread_local! {
    /// A worker's own launch parameters, which point at its private copies of arrays.
    static REGISTERS: Cell<Vec<u64>> = const { Cell::new(Vec::new()) };
    /// An empty list for the private copies of a launch, kept so that the launch need not allocate.
    static COPIES: Cell<Vec<PrivateCopy>> = const { Cell::new(Vec::new()) };
}

/// A kernel whose machine code is loaded into this process.
pub(super) struct CpuKernel {
    built: Built,
    info: Arc<KernelInfo>,
    code: HostCode,
    workers: Arc<Workers>,
    /// The length of a fault record for this kernel.
    record_words: usize,
    /// The launching thread's workspace holds the frame, and from this offset on its scratch memory.
    scratch_offset: usize,
    workspace_bytes: usize,
    /// Whether each stage was slow enough to share the last time that it ran. This never changes a result.
    slow: Vec<AtomicBool>,
}

impl CpuKernel {
    pub fn new(mut built: Built, workers: Arc<Workers>) -> Result<Self, CompileError> {
        let code = HostCode::load(&std::mem::take(&mut built.code), &built.interfaces)?;
        let record_words = record::words_for(&built.source.sites);
        let scratch_offset = (built.launch_plan.frame_bytes as usize).next_multiple_of(ALIGN);
        let scratch_bytes = built.interfaces.iter().map(|stage| stage.scratch_bytes).max().unwrap_or(0);
        Ok(Self {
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
    unsafe fn run_chunks(&self, stage: usize, launch_params: &[u64], chunks: impl Iterator<Item = u64>) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.run_chunks_in(self.launchers_scratch(launch_params), stage, launch_params, chunks) }
    }

    /// Returns the start of the launching thread's scratch memory.
    fn launchers_scratch(&self, launch_params: &[u64]) -> *mut u8 {
        memory::pointer(launch_params[LaunchParam::FRAME.index()] + self.scratch_offset as u64)
    }

    /// Runs chunks of a stage on any thread, which must have the stage's `scratch` to itself.
    unsafe fn run_chunks_in(
        &self,
        scratch: *mut u8,
        stage: usize,
        launch_params: &[u64],
        mut chunks: impl Iterator<Item = u64>,
    ) -> Result<()> {
        let function = self.code.stages()[stage];
        let mut fault: SmallVec<[u64; record::DETAILS + record::FEW_DETAILS]> = smallvec![0; self.record_words];
        // SAFETY: the launch parameters suit the code, and the scratch and the record are its own.
        if chunks.all(|chunk| unsafe { function(launch_params.as_ptr(), scratch, fault.as_mut_ptr(), chunk) } == 0) {
            return Ok(());
        }
        Err(self.built.source.fault(fault[record::SITE] as usize - 1, &fault[record::DETAILS..]))
    }

    /// Returns the arrays that a stage accumulates into, each after the number of the stage that merges a copy of it.
    fn scatters(&self, stage: usize) -> impl Iterator<Item = (usize, &Scatter)> {
        let later = self.built.launch_plan.stages.iter().enumerate().skip(stage + 1);
        let is_loop = matches!(self.built.launch_plan.stages[stage].0, Launch::Loop(_));
        later.map_while(move |(number, (launch, _))| match launch {
            Launch::Merge(scatter) if is_loop => Some((number, scatter)),
            _ => None,
        })
    }

    /// Runs the chunks of a loop. A loop that was quick the last time starts on this thread alone, and the workers join
    /// in only if it takes long.
    unsafe fn run_loop(
        &self,
        stage: usize,
        launch_params: &mut [u64],
        iterations: u64,
        mut chunks: Range<u64>,
    ) -> Result<()> {
        self.scatters(stage)
            .for_each(|(_, scatter)| launch_params[scatter.target.index()] = launch_params[scatter.array.index()]);
        if chunks.end <= 1 || self.workers.pool.workers == 0 {
            // SAFETY: as the caller promises.
            return unsafe { self.run_chunks(stage, launch_params, chunks) };
        }
        if !self.slow[stage].load(Relaxed) {
            let start = Instant::now();
            let quick = std::iter::from_fn(|| (start.elapsed() < WORTH_SHARING).then(|| chunks.next())?);
            // SAFETY: as the caller promises.
            unsafe { self.run_chunks(stage, launch_params, quick) }?;
            if chunks.is_empty() {
                return Ok(());
            }
        }
        let worker_count = self.workers.pool.workers.min((chunks.end - chunks.start - 1) as usize);
        if worker_count == 0 || self.scatters(stage).next().is_none() {
            // SAFETY: as the caller promises.
            return unsafe { self.share(stage, launch_params, chunks, worker_count, &[]) };
        }
        let mut copies = COPIES.try_with(Cell::take).unwrap_or_default();
        for (_, scatter) in self.scatters(stage) {
            let before = copies.len();
            self.workers.copies.take(scatter, launch_params, iterations, worker_count, &mut copies);
            if copies.len() == before {
                launch_params[scatter.target.index()] = 0;
            }
        }
        // SAFETY: as the caller promises, and each copy is as long as its array.
        let outcome = unsafe {
            self.share(stage, launch_params, chunks, worker_count, &copies)
                .and_then(|()| self.merge(stage, launch_params, worker_count, &copies))
        };
        self.workers.copies.keep(&mut copies);
        let _ = COPIES.try_with(|spare| spare.set(copies));
        outcome
    }

    /// Runs chunks on this thread and on up to `worker_count` workers. For each accumulated array that has private
    /// copies, `copies` holds one for each worker.
    unsafe fn share(
        &self,
        stage: usize,
        launch_params: &[u64],
        chunks: Range<u64>,
        worker_count: usize,
        copies: &[PrivateCopy],
    ) -> Result<()> {
        let start = Instant::now();
        let claims = Claims::new(chunks, worker_count + 1);
        let failure = OnceLock::new();
        let work = |worker, scratch, launch_params: &[u64]| {
            let claimed = claims.of(worker).take_while(|_| failure.get().is_none());
            // SAFETY: as the caller promises, and each thread brings its own scratch.
            if let Err(error) = unsafe { self.run_chunks_in(scratch, stage, launch_params, claimed) } {
                let _ = failure.set(error);
            }
        };
        let work_on_worker = |worker: usize, scratch| {
            if copies.is_empty() {
                return work(worker, scratch, launch_params);
            }
            REGISTERS.with(|spare| {
                let mut own = spare.take();
                launch_params.clone_into(&mut own);
                let private = self.scatters(stage).filter(|(_, scatter)| launch_params[scatter.target.index()] != 0);
                private
                    .zip(copies.chunks(worker_count))
                    .for_each(|((_, scatter), each)| own[scatter.target.index()] = each[worker - 1].lend());
                work(worker, scratch, &own);
                spare.set(own);
            });
        };
        self.workers.pool.share(worker_count, &|worker| {
            if worker == 0 {
                work(worker, self.launchers_scratch(launch_params), launch_params);
                return self.slow[stage].store(start.elapsed() >= WORTH_SHARING / 2, Relaxed);
            }
            let bytes = self.built.interfaces[stage].scratch_bytes;
            self.workers.workspaces.for_worker(bytes, |scratch| work_on_worker(worker, scratch));
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// Merges the copies that [`CpuKernel::share`] has lent into their arrays.
    unsafe fn merge(
        &self,
        stage: usize,
        launch_params: &mut [u64],
        worker_count: usize,
        copies: &[PrivateCopy],
    ) -> Result<()> {
        let mut copies = copies.chunks(worker_count);
        for (merge, scatter) in self.scatters(stage) {
            let own = (launch_params[scatter.target.index()] != 0).then(|| copies.next()).flatten();
            let scalars = scatter.scalars(launch_params);
            for address in own.into_iter().flatten().filter_map(PrivateCopy::take_back) {
                launch_params[scatter.target.index()] = address;
                // SAFETY: as the caller promises. A merge has no check, so it cleans the whole copy.
                unsafe { self.run_loop(merge, launch_params, scalars, 0..scalars.div_ceil(Scatter::MERGED)) }?;
            }
        }
        Ok(())
    }

    /// Runs a sequence of stages and `while` loops.
    ///
    /// # Safety
    /// `launch_params` must be as [`Executable::run`] says, and must point at `frame`, which is the start of the
    /// workspace.
    unsafe fn run_flow(&self, flow: &[Flow], launch_params: &mut [u64], frame: *mut u8) -> Result<()> {
        for step in flow {
            match *step {
                // SAFETY: as the caller promises.
                Flow::Run(stage) => unsafe { self.run_stage(stage, launch_params, frame) }?,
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

    /// Runs one stage. A merge stage is skipped here, because the loop before it runs its merges.
    #[inline]
    unsafe fn run_stage(&self, stage: usize, launch_params: &mut [u64], frame: *mut u8) -> Result<()> {
        let statistics = &self.workers.statistics;
        let activity = |groups| move || Activity::Stage(self.info.clone(), stage, groups);
        match &self.built.launch_plan.stages[stage].0 {
            // SAFETY: as the caller promises.
            Launch::Once => statistics.timed(activity(1), || unsafe { self.run_chunks(stage, launch_params, 0..1) }),
            Launch::Loop(partition) => {
                let count = match partition.count {
                    Count::Const(count) => count,
                    Count::LaunchParam(launch_param) => launch_params[launch_param.index()],
                    // SAFETY: an earlier stage left an aligned `u64` there.
                    Count::Frame(offset) => unsafe { frame.add(offset as usize).cast::<u64>().read() },
                };
                let (chunks, size) = partition.groups(count);
                launch_params[LaunchParam::GROUPS.index()] = chunks;
                launch_params[LaunchParam::CHUNK.index()] = size;
                // SAFETY: as above, and the launch parameters of the loop are now set too.
                statistics.timed(activity(chunks), || unsafe { self.run_loop(stage, launch_params, count, 0..chunks) })
            }
            Launch::Merge(_) => Ok(()),
        }
    }
}

impl Executable for CpuKernel {
    fn info(&self) -> &Arc<KernelInfo> {
        &self.info
    }

    fn prepare(&self, launch_params: &mut Vec<u64>) -> Result<bool> {
        print_log::describe(launch_params, 0);
        self.built.run_host(launch_params)
    }

    unsafe fn run(&self, launch_params: &mut [u64], _: &Call) -> Result<()> {
        print_log::on_host(&self.built.source.prints, launch_params, |launch_params| {
            let Workers { workspaces, copies, .. } = &*self.workers;
            let relieve = || copies.clear();
            workspaces.for_launch(self.workspace_bytes, relieve, |frame| {
                launch_params[LaunchParam::FRAME.index()] = frame.expose_provenance() as u64;
                // SAFETY: as the caller promises.
                unsafe { self.run_flow(&self.built.launch_plan.flow, launch_params, frame) }
            })
        })
    }
}
