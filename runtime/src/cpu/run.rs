//! Runs a kernel's stages, sharing the chunks of each loop among threads.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use quadrille_codegen::HostCode;
use quadrille_ir::schedule::Launch;
use quadrille_ir::{Count, Register, record};
use smallvec::{SmallVec, smallvec};

use super::Helpers;
use super::memory::{Line, with_spare};
use crate::backend::{Executable, Memory};
use crate::build::{Built, Request};
use crate::limits::Profile;
use crate::{Error, Result, log};

/// A loop that takes longer than this repays the waking of other threads.
const WORTH_SHARING: Duration = Duration::from_micros(40);

thread_local! {
    static FRAME: Cell<Vec<Line>> = const { Cell::new(Vec::new()) };
    static SCRATCH: Cell<Vec<Line>> = const { Cell::new(Vec::new()) };
}

pub(super) struct CpuKernel {
    built: Built,
    code: HostCode,
    helpers: Arc<Helpers>,
    record_words: usize,
    /// Whether each stage was worth sharing the last time. It never changes a result.
    slow: Vec<AtomicBool>,
}

impl CpuKernel {
    pub fn new(request: &Request, profile: &Profile, helpers: Arc<Helpers>) -> Result<Self> {
        let mut built = request.build(profile, false)?;
        let code = HostCode::load(&built.compiled).map_err(|error| request.failed(error))?;
        built.compiled.code = Vec::new();
        let record_words = record::words_for(&built.schedule.module().sites);
        Ok(Self {
            record_words,
            slow: code.stages().iter().map(|_| AtomicBool::new(true)).collect(),
            built,
            code,
            helpers,
        })
    }

    /// Runs chunks of a stage on this thread. The registers must be as [`Executable::launch`] says.
    unsafe fn run(&self, stage: usize, registers: &[u64], mut chunks: impl Iterator<Item = u64>) -> Result<()> {
        with_spare(&SCRATCH, self.built.compiled.stages[stage].scratch_bytes, |scratch| {
            let function = self.code.stages()[stage];
            let mut fault: SmallVec<[u64; record::DETAILS + record::FEW_DETAILS]> = smallvec![0; self.record_words];
            // SAFETY: the registers suit the code, and the scratch and the record are its own.
            if chunks.all(|chunk| unsafe { function(registers.as_ptr(), scratch, fault.as_mut_ptr(), chunk) } == 0) {
                return Ok(());
            }
            let schedule = &self.built.schedule;
            Err(Error::fault(
                schedule.name(),
                &schedule.module().sites[fault[record::SITE] as usize - 1],
                &fault[record::DETAILS..],
            ))
        })
    }

    /// Runs a loop of several chunks: alone while it is quick, and otherwise with help.
    unsafe fn run_loop(&self, stage: usize, registers: &[u64], mut chunks: Range<u64>) -> Result<()> {
        let (start, slow) = (Instant::now(), &self.slow[stage]);
        if !slow.load(Relaxed) || self.helpers.count == 0 {
            let quick = std::iter::from_fn(|| {
                (self.helpers.count == 0 || start.elapsed() < WORTH_SHARING).then(|| chunks.next())?
            });
            // SAFETY: as the caller promises.
            unsafe { self.run(stage, registers, quick) }?;
            if chunks.is_empty() {
                return Ok(());
            }
        }
        let (next, failure, threads) = (AtomicU64::new(chunks.start), OnceLock::new(), self.helpers.count as u64 + 1);
        // Runs of chunks that shrink towards the end keep memory streaming, and still balance.
        let claim = || {
            let size = |first: u64| ((chunks.end - first) / (8 * threads)).max(1);
            let first =
                next.fetch_update(Relaxed, Relaxed, |first| (first < chunks.end).then(|| first + size(first))).ok()?;
            Some(first..first + size(first))
        };
        let work = || {
            let claimed = std::iter::from_fn(claim).flatten().take_while(|_| failure.get().is_none());
            // SAFETY: as the caller promises.
            if let Err(error) = unsafe { self.run(stage, registers, claimed) } {
                let _ = failure.set(error);
            }
        };
        let own_share = || {
            work();
            slow.store(start.elapsed() >= WORTH_SHARING / 2, Relaxed);
        };
        match self.helpers.pool() {
            Some(pool) => pool.in_place_scope(|scope| {
                (1..threads.min(chunks.end - chunks.start)).for_each(|_| scope.spawn(|_| work()));
                own_share();
            }),
            None => own_share(),
        }
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// The registers must be as [`Executable::launch`] says.
    unsafe fn run_stages(&self, registers: &mut [u64]) -> Result<()> {
        self.built.run_host(registers)?;
        with_spare(&FRAME, self.built.schedule.frame_bytes() as usize, |frame| {
            registers[Register::FRAME.index()] = frame.expose_provenance() as u64;
            for (number, stage) in self.built.schedule.stages().iter().enumerate() {
                let mut chunks = 1;
                if let Launch::Loop(partition) = &stage.launch {
                    let count = match partition.count {
                        Count::Const(count) => count,
                        Count::Register(register) => registers[register.index()],
                        // SAFETY: an earlier stage left an aligned `u64` there.
                        Count::Frame(offset) => unsafe { frame.add(offset as usize).cast::<u64>().read() },
                    };
                    (chunks, registers[Register::CHUNK.index()]) = partition.groups(count);
                    registers[Register::GROUPS.index()] = chunks;
                }
                // SAFETY: the caller vouches for the arguments, and the other registers are set above.
                unsafe {
                    if chunks > 1 {
                        self.run_loop(number, registers, 0..chunks)
                    } else {
                        self.run(number, registers, 0..chunks)
                    }
                }?;
            }
            Ok(())
        })
    }
}

impl Executable for CpuKernel {
    fn registers(&self) -> usize {
        self.built.schedule.host().registers()
    }

    unsafe fn launch(&self, registers: &mut [u64], _: &mut [&mut Memory]) -> Result<()> {
        // SAFETY: as the caller promises.
        log::on_host(&self.built.schedule.module().prints, registers, |registers| unsafe { self.run_stages(registers) })
    }
}
