//! The pool of worker threads that share a loop with the thread that launches it.
//!
//! Waking a thread takes as long as a short kernel. So an idle worker spins for a moment before it sleeps, in case
//! another loop follows, and the launching thread spins while it waits for the last worker. Rayon's pool is not used,
//! because it allocates for each loop and puts the launching thread to sleep.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// How long a thread with nothing to do spins before it sleeps.
const SPIN_TIME: Duration = Duration::from_micros(200);

/// A pool of threads. They start on first need, and end once the pool is dropped.
pub(super) struct Pool {
    /// The number of threads, without the one that launches.
    pub workers: usize,
    shared: Arc<Shared>,
    started: Once,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    wake: Condvar,
    /// The number of offers so far. Spinning workers watch it, so that they need not take the lock.
    offered: AtomicU64,
}

#[derive(Default)]
struct State {
    offers: Vec<Offer>,
    sleepers: usize,
    closed: bool,
}

/// A job that workers may join. The offer is withdrawn, and its workers have left, before the job ends.
struct Offer {
    job: &'static Job<'static>,
    /// How many workers have joined.
    taken: usize,
    /// How many workers may join.
    worker_count: usize,
}

/// The work of one loop.
struct Job<'a> {
    work: &'a (dyn Fn(usize) + Sync),
    /// How many workers are running the job.
    active: AtomicUsize,
    /// The launching thread, which the last worker wakes.
    owner: Thread,
}

/// Spins until `done` returns `true` or the time is up, and returns whether it is done. It yields the core to any
/// thread that needs it.
pub(super) fn spin_until(done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < SPIN_TIME {
        for _ in 0..32 {
            if done() {
                return true;
            }
            std::hint::spin_loop();
        }
        thread::yield_now();
    }
    false
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs jobs on a worker thread until the pool is closed.
    fn run_worker(&self) {
        let mut state = self.lock();
        while !state.closed {
            if let Some(offer) = state.offers.iter_mut().find(|offer| offer.taken < offer.worker_count) {
                offer.taken += 1;
                offer.job.active.fetch_add(1, Relaxed);
                let guard = JobGuard(offer.job);
                let work = offer.job.work;
                let worker = offer.taken;
                drop(state);
                work(worker);
                drop(guard);
                state = self.lock();
                continue;
            }
            let seen = self.offered.load(Relaxed);
            drop(state);
            spin_until(|| self.offered.load(Relaxed) != seen);
            state = self.lock();
            if self.offered.load(Relaxed) == seen && !state.closed {
                state.sleepers += 1;
                state = self.wake.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.sleepers -= 1;
            }
        }
    }
}

/// A guard that takes a worker off its job, even if the worker panics.
struct JobGuard(*const Job<'static>);

impl Drop for JobGuard {
    fn drop(&mut self) {
        // SAFETY: the job lasts until its count of workers is 0, and is not touched after that.
        let owner = unsafe { (*self.0).owner.clone() };
        // SAFETY: as above.
        unsafe { (*self.0).active.fetch_sub(1, Release) };
        owner.unpark();
    }
}

/// A guard that withdraws a job and waits for its workers, even if the launching thread panics.
struct Withdrawal<'a>(&'a Shared, &'a Job<'a>);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        self.0.lock().offers.retain(|offer| !std::ptr::addr_eq(offer.job, self.1));
        let done = || self.1.active.load(Acquire) == 0;
        if !spin_until(done) {
            while !done() {
                thread::park();
            }
        }
    }
}

impl Pool {
    pub fn new(workers: usize) -> Self {
        Self { workers, shared: Arc::default(), started: Once::new() }
    }

    /// Calls `work(0)` on this thread, and `work` with each of `1..=worker_count` on a worker, if one joins in time. No
    /// worker is sure to join, so any one call must be able to do all the work.
    pub fn share(&self, worker_count: usize, work: &(dyn Fn(usize) + Sync)) {
        self.started.call_once(|| {
            for number in 0..self.workers {
                let shared = self.shared.clone();
                // If the system gives no thread, the others do its share.
                let _ = thread::Builder::new().name(format!("quadrille {number}")).spawn(move || shared.run_worker());
            }
        });
        let job = Job { work, active: AtomicUsize::new(0), owner: thread::current() };
        let _withdrawal = Withdrawal(&self.shared, &job);
        // SAFETY: `Withdrawal` takes back every use of the reference before the job, or the work, is gone.
        let job = unsafe { std::mem::transmute::<&Job<'_>, &'static Job<'static>>(&job) };
        let mut state = self.shared.lock();
        state.offers.push(Offer { job, taken: 0, worker_count });
        self.shared.offered.fetch_add(1, Relaxed);
        let sleepers = state.sleepers;
        drop(state);
        (0..sleepers.min(worker_count)).for_each(|_| self.shared.wake.notify_one());
        work(0);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.lock().closed = true;
        self.shared.wake.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_worker_joins_once_and_leaves_before_the_end() {
        let pool = Pool::new(3);
        let launch = || {
            for round in 0..200 {
                let worker_count = round % 4;
                let left = AtomicUsize::new(0);
                let visits: [AtomicUsize; 4] = Default::default();
                pool.share(worker_count, &|worker| {
                    visits[worker].fetch_add(1, Relaxed);
                    thread::sleep(Duration::from_micros(150 * worker as u64 + 50));
                    left.fetch_add(1, Relaxed);
                });
                let visits = visits.map(AtomicUsize::into_inner);
                assert_eq!((visits[0], left.into_inner()), (1, visits.iter().sum()));
                assert!(visits.iter().enumerate().all(|(worker, &count)| count <= usize::from(worker <= worker_count)));
            }
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(launch))));
    }

    #[test]
    fn workers_that_sleep_are_woken() {
        let pool = Pool::new(2);
        let meeting = std::sync::Barrier::new(3);
        for _ in 0..3 {
            pool.share(2, &|_| _ = meeting.wait());
            while pool.shared.lock().sleepers < 2 {
                thread::yield_now();
            }
        }
        assert!(pool.shared.lock().offers.is_empty());
    }
}
