//! Shares the chunks of a loop among threads.
//!
//! A thread usually takes whichever chunk is next, so which thread runs what differs from run to run. That would change
//! how updates of floats round. So a loop that accumulates floats is shared in one of two other ways, and the choice
//! depends on nothing but its size and the number of threads:
//!
//! - If copies of the arrays are cheap, the chunks are dealt into fixed [`Parts`]. Each part accumulates into its own
//!   copy, and the copies are merged in order.
//! - Otherwise the threads keep [`journals`](super::journals), and the result is that of one thread.

use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use quadrille_ir::schedule::{Launch, Scatter};

use super::claims::Claims;
use super::copies::PrivateCopy;
use super::fusion::Followers;
use super::journals::{self, Turns};
use super::parts::Parts;
use super::run::CpuKernel;
use crate::base::{Error, Result};
use crate::devices::host::memory::ALIGN;

/// A loop that takes longer than this is worth the cost of waking other threads.
const WORTH_SHARING: Duration = Duration::from_micros(20);
/// Taking turns is worth it only if a loop takes longer than this for each of its updates.
const WORTH_JOURNALS: Duration = Duration::from_nanos(3);
/// A loop of light iterations gets fixed parts only if it has this many chunks. Otherwise it is too quick to share.
const WORTH_PARTS: u64 = 32;
/// The most iterations in a chunk of heavy iterations, or of iterations whose length is unknown.
const HEAVY_CHUNK: u64 = 32;
/// The most parts for each thread. With several, a thread that is held up leaves more of them to the others.
const PARTS_PER_THREAD: u64 = 4;
/// Parts beyond one for each thread must each have this many updates for every scalar that they merge.
const UPDATES_PER_SCALAR: u64 = 128;

thread_local! {
    /// A thread's own launch parameters, which point at its private copies of arrays.
    static OWN_PARAMS: Cell<Vec<u64>> = const { Cell::new(Vec::new()) };
    /// An empty list for the private copies of a launch, kept so that the launch need not allocate.
    static COPIES: Cell<Vec<PrivateCopy>> = const { Cell::new(Vec::new()) };
}

/// One run of a parallel loop's stage.
#[derive(Clone, Copy)]
pub(super) struct Loop<'k> {
    pub kernel: &'k CpuKernel,
    pub stage: usize,
    pub iterations: u64,
    /// The stages that are fused with it. It then accumulates into no array.
    pub followers: Option<&'k Followers>,
}

/// What the threads that share a loop have in common.
struct Team<'a> {
    launch_params: &'a [u64],
    chunks: Range<u64>,
    /// The number of members besides the first. A member is a thread, or a part.
    others: usize,
    /// For each accumulated array whose target is not 0, a copy for each of those.
    copies: &'a [PrivateCopy],
    failure: OnceLock<Error>,
}

impl<'k> Loop<'k> {
    fn launch(self, stage: usize) -> Option<&'k Launch> {
        self.kernel.built.launch_plan.stages.get(stage).map(|stage| &stage.launch)
    }

    /// Returns the arrays that the loop accumulates into, each after the number of the stage that merges a copy of it.
    fn scatters(self) -> impl Iterator<Item = (usize, &'k Scatter)> {
        let is_loop = matches!(self.launch(self.stage), Some(Launch::Loop(_)));
        (self.stage + 1..).map_while(move |number| match self.launch(number) {
            Some(Launch::Merge(scatter)) if is_loop => Some((number, scatter)),
            _ => None,
        })
    }

    /// Returns the arrays of floats among those.
    fn rounding(self) -> impl Iterator<Item = &'k Scatter> {
        self.scatters().map(|(_, scatter)| scatter).filter(|scatter| scatter.rounds())
    }

    /// Estimates how many updates of floats the whole loop makes.
    fn rounding_updates(self) -> u64 {
        self.rounding().map(|scatter| scatter.updates).fold(0, u64::saturating_add).saturating_mul(self.iterations)
    }

    fn is_slow(self) -> bool {
        self.kernel.slow[self.stage].load(Relaxed)
    }

    /// Runs `chunks`. A loop that was quick the last time starts on this thread alone, and the workers join in only if
    /// it takes long. A loop that would need journals is timed on its first chunk instead, as they suit only heavy
    /// work.
    ///
    /// # Safety
    /// `launch_params` must suit the stage, as [`CpuKernel::run_chunks`] says.
    pub unsafe fn run(self, launch_params: &mut [u64], mut chunks: Range<u64>) -> Result<()> {
        let Self { kernel, stage, .. } = self;
        self.aim_at_arrays(launch_params);
        let is_on_one_thread =
            matches!(self.launch(stage), Some(Launch::Loop(partition)) if partition.is_on_one_thread);
        let workers_for = |chunks: &Range<u64>| {
            kernel.workers.pool.workers.min((chunks.end - chunks.start).saturating_sub(1) as usize)
        };
        if workers_for(&chunks) == 0 || is_on_one_thread {
            // SAFETY: as the caller promises.
            return unsafe { self.run_here(launch_params, chunks) };
        }
        let rounds = self.rounding().next().is_some();
        let is_heavy = self.iterations / chunks.end <= HEAVY_CHUNK;
        if rounds && (is_heavy || chunks.end >= WORTH_PARTS) && !kernel.workers.is_deterministic {
            let others = self.parts(launch_params, chunks.end) - 1;
            // SAFETY: as the caller promises.
            let in_parts = |team: &Team| unsafe { self.share_in_parts(team) };
            // SAFETY: as the caller promises.
            if let Some(outcome) = unsafe { self.with_copies(launch_params, chunks.clone(), others, true, in_parts) } {
                return outcome;
            }
            self.aim_at_arrays(launch_params);
        }
        if rounds && !is_heavy {
            let start = Instant::now();
            // SAFETY: as the caller promises.
            unsafe { self.run_here(launch_params, chunks.next().into_iter()) }?;
            let least = WORTH_SHARING.max(WORTH_JOURNALS * self.rounding_updates().try_into().unwrap_or(u32::MAX));
            if start.elapsed() * (chunks.end as u32) < least {
                // SAFETY: as the caller promises.
                return unsafe { self.run_here(launch_params, chunks) };
            }
        } else if !self.is_slow() {
            let start = Instant::now();
            let quick = std::iter::from_fn(|| (start.elapsed() < WORTH_SHARING).then(|| chunks.next())?);
            // SAFETY: as the caller promises.
            unsafe { self.run_here(launch_params, quick) }?;
            if chunks.is_empty() {
                return Ok(());
            }
        }
        // SAFETY: as the caller promises.
        let share = |team: &Team| unsafe { if rounds { self.share_in_turns(team) } else { self.share_freely(team) } };
        // SAFETY: as the caller promises.
        unsafe { self.with_copies(launch_params, chunks.clone(), workers_for(&chunks), false, share) }.unwrap_or(Ok(()))
    }

    /// Runs chunks on the launching thread.
    #[inline]
    unsafe fn run_here(self, launch_params: &[u64], chunks: impl Iterator<Item = u64>) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.run_in(self.kernel.launchers_scratch(launch_params), launch_params, chunks) }
    }

    /// Runs chunks of the stage and of its followers, on a thread that has `scratch` to itself.
    #[inline]
    unsafe fn run_in(
        self,
        scratch: *mut u8,
        launch_params: &[u64],
        mut chunks: impl Iterator<Item = u64>,
    ) -> Result<()> {
        let Self { kernel, stage, .. } = self;
        // SAFETY: as the caller promises.
        unsafe {
            let Some(followers) = self.followers else {
                return kernel.run_chunks_in(scratch, stage, launch_params, chunks);
            };
            chunks.try_for_each(|chunk| {
                kernel.run_chunks_in(scratch, stage, launch_params, std::iter::once(chunk))?;
                followers.run(kernel, scratch, launch_params, chunk);
                Ok(())
            })
        }
    }

    /// Returns how many fixed parts the loop has, if it has `chunks`.
    fn parts(self, launch_params: &[u64], chunks: u64) -> usize {
        let threads = self.kernel.workers.pool.workers as u64 + 1;
        let affordable = self.scatters().map(|(_, scatter)| {
            let updates = self.iterations.saturating_mul(scatter.updates);
            updates / UPDATES_PER_SCALAR / scatter.scalars(launch_params).max(1) / threads
        });
        let each = affordable.min().unwrap_or(1).clamp(1, PARTS_PER_THREAD);
        (threads * each).min(chunks) as usize
    }

    fn aim_at_arrays(self, launch_params: &mut [u64]) {
        for (_, scatter) in self.scatters() {
            launch_params[scatter.target.index()] = launch_params[scatter.array.index()];
        }
    }

    /// Lends copies of the accumulated arrays to `share`, and then merges them. An array that has none gets the target
    /// 0.
    ///
    /// Arrays of floats get copies only `for_floats`. If one of them then gets none, this runs nothing and returns
    /// `None`.
    unsafe fn with_copies(
        self,
        launch_params: &mut [u64],
        chunks: Range<u64>,
        others: usize,
        for_floats: bool,
        share: impl FnOnce(&Team),
    ) -> Option<Result<()>> {
        let run = |launch_params: &[u64], copies: &[PrivateCopy]| {
            let team = Team { launch_params, chunks, others, copies, failure: OnceLock::new() };
            share(&team);
            team.failure.into_inner().map_or(Ok(()), Err)
        };
        if self.scatters().next().is_none() {
            return Some(run(launch_params, &[]));
        }
        let lender = &self.kernel.workers.copies;
        let mut copies = COPIES.try_with(Cell::take).unwrap_or_default();
        let can_run = self.scatters().all(|(_, scatter)| {
            let is_wanted = others > 0 && (for_floats || !scatter.rounds());
            let has_copies = is_wanted && lender.take(scatter, launch_params, self.iterations, others, &mut copies);
            if !has_copies {
                launch_params[scatter.target.index()] = 0;
            }
            has_copies || !(for_floats && scatter.rounds())
        });
        // SAFETY: as the caller promises, and each copy is as long as its array.
        let outcome = can_run
            .then(|| run(launch_params, &copies).and_then(|()| unsafe { self.merge(launch_params, others, &copies) }));
        lender.keep(&mut copies);
        let _ = COPIES.try_with(|spare| spare.set(copies));
        outcome
    }

    /// Calls `work` with the launch parameters of one `member` of the team, which point at that member's copies. Member
    /// 0 updates the arrays themselves.
    fn as_member(self, team: &Team, member: usize, work: impl FnOnce(&mut [u64])) {
        let mut own = OWN_PARAMS.try_with(Cell::take).unwrap_or_default();
        team.launch_params.clone_into(&mut own);
        if member > 0 {
            let private = self.scatters().filter(|(_, scatter)| team.launch_params[scatter.target.index()] != 0);
            for ((_, scatter), each) in private.zip(team.copies.chunks(team.others)) {
                own[scatter.target.index()] = each[member - 1].lend();
            }
        }
        work(&mut own);
        let _ = OWN_PARAMS.try_with(|spare| spare.set(own));
    }

    /// Calls `work` on this thread and on up to `workers` others, with the thread's number and its scratch memory.
    fn on_threads(self, team: &Team, workers: usize, work: impl Fn(usize, *mut u8) + Sync) {
        let Self { kernel, stage, .. } = self;
        let stages = &kernel.built.interfaces[stage..self.followers.map_or(stage + 1, |own| own.stages.end)];
        let scratch_bytes = stages.iter().map(|stage| stage.scratch_bytes).max().unwrap_or(0);
        let start = Instant::now();
        kernel.workers.pool.share(workers, &|thread| {
            if thread == 0 {
                work(thread, kernel.launchers_scratch(team.launch_params));
                return kernel.slow[stage].store(start.elapsed() >= WORTH_SHARING / 2, Relaxed);
            }
            kernel.workers.workspaces.for_worker(scratch_bytes, |scratch| work(thread, scratch));
        });
    }

    /// Runs chunks until they end or some thread has faulted. The thread must have `scratch` to itself.
    unsafe fn run_chunks(
        self,
        team: &Team,
        scratch: *mut u8,
        launch_params: &[u64],
        chunks: impl Iterator<Item = u64>,
    ) {
        let chunks = chunks.take_while(|_| team.failure.get().is_none());
        // SAFETY: as the caller promises.
        if let Err(error) = unsafe { self.run_in(scratch, launch_params, chunks) } {
            let _ = team.failure.set(error);
        }
    }

    /// Lets each thread take chunks as it goes.
    unsafe fn share_freely(self, team: &Team) {
        let claims = Claims::new(team.chunks.clone(), team.others + 1);
        self.on_threads(team, team.others, |thread, scratch| {
            // SAFETY: as the caller promises.
            let run =
                |launch_params: &[u64]| unsafe { self.run_chunks(team, scratch, launch_params, claims.of(thread)) };
            if team.copies.is_empty() { run(team.launch_params) } else { self.as_member(team, thread, |own| run(own)) }
        });
    }

    /// Lets each thread take whole parts. A part whose thread is late falls to another.
    unsafe fn share_in_parts(self, team: &Team) {
        let parts = Parts::new(team.chunks.end, team.others + 1);
        let workers = if self.is_slow() { team.others.min(self.kernel.workers.pool.workers) } else { 0 };
        self.on_threads(team, workers, |_, scratch| {
            parts.take_all(|part, chunks| {
                // SAFETY: as the caller promises.
                self.as_member(team, part, |own| unsafe { self.run_chunks(team, scratch, own, chunks) })
            });
        });
    }

    /// Lets the threads take the chunks in order, and apply each chunk's updates of floats in its turn.
    unsafe fn share_in_turns(self, team: &Team) {
        let replay = self.stage + 1 + self.scatters().count();
        let bytes = journals::bytes_for(self.rounding_updates() / team.chunks.end);
        let turns = Turns::new(team.chunks.clone(), &team.failure);
        self.on_threads(team, team.others, |thread, scratch| {
            self.as_member(team, thread, |own| {
                let mut work = |journal: Option<&mut [u64]>| {
                    let aim = |own: &mut [u64], is_direct: bool| {
                        for Scatter { target, array, .. } in self.rounding() {
                            own[target.index()] = if is_direct { own[array.index()] } else { 0 };
                        }
                    };
                    // SAFETY: as the caller promises.
                    let run =
                        |own: &[u64], chunk| unsafe { self.run_chunks(team, scratch, own, std::iter::once(chunk)) };
                    // SAFETY: as the caller promises. A replay has no check, and needs no scratch memory.
                    let replay = |own: &[u64]| drop(unsafe { self.kernel.run_chunks_in(scratch, replay, own, 0..1) });
                    turns.take_all(own, journal, aim, run, replay);
                };
                self.kernel.workers.workspaces.for_worker(bytes.next_multiple_of(ALIGN), |memory| {
                    // SAFETY: the workspace is that long, aligned and initialised, and belongs to this thread.
                    work(Some(unsafe { std::slice::from_raw_parts_mut(memory.cast(), bytes / size_of::<u64>()) }));
                });
                // This finds chunks left only if there was no room for a journal.
                work(None);
            });
        });
    }

    /// Merges the copies that have been lent into their arrays, in order.
    unsafe fn merge(self, launch_params: &mut [u64], others: usize, copies: &[PrivateCopy]) -> Result<()> {
        let mut copies = copies.chunks(others.max(1));
        for (stage, scatter) in self.scatters() {
            let own = (launch_params[scatter.target.index()] != 0).then(|| copies.next()).flatten();
            let scalars = scatter.scalars(launch_params);
            for address in own.into_iter().flatten().filter_map(PrivateCopy::take_back) {
                launch_params[scatter.target.index()] = address;
                let merge = Self { stage, iterations: scalars, ..self };
                // SAFETY: as the caller promises. A merge has no check, so it cleans the whole copy.
                unsafe { merge.run(launch_params, 0..scalars.div_ceil(Scatter::MERGED)) }?;
            }
        }
        Ok(())
    }
}
