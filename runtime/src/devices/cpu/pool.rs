//! The threads that help a launching thread. Waking one takes as long as a short kernel, so they
//! look out for the next loop for a moment before they sleep, as does a launch for its last helper.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// How long a thread stays awake with nothing to do.
const SPIN_TIME: Duration = Duration::from_micros(200);

/// The threads start on first need, and end once this is dropped.
pub(super) struct Pool {
    pub workers: usize,
    shared: Arc<Shared>,
    started: Once,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    wake: Condvar,
    /// Goes up with each offer.
    offered: AtomicU64,
}

#[derive(Default)]
struct State {
    offers: Vec<Offer>,
    sleepers: usize,
    closed: bool,
}

/// A job that has seats left. It is withdrawn, and its helpers have left, before the job ends.
struct Offer {
    job: &'static Job<'static>,
    taken: usize,
    worker_count: usize,
}

struct Job<'a> {
    work: &'a (dyn Fn(usize) + Sync),
    /// The helpers that are at it.
    active: AtomicUsize,
    owner: Thread,
}

/// Waits a little for `done`, leaving the core to any thread that needs it.
fn spin_until(done: impl Fn() -> bool) -> bool {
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

    fn help(&self) {
        let mut state = self.lock();
        while !state.closed {
            if let Some(offer) = state.offers.iter_mut().find(|offer| offer.taken < offer.worker_count) {
                offer.taken += 1;
                offer.job.active.fetch_add(1, Relaxed);
                let hold = JobGuard(offer.job);
                let work = offer.job.work;
                let worker = offer.taken;
                drop(state);
                work(worker);
                drop(hold);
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

/// A helper's hold on a job, which it lets go of even if it panics.
struct JobGuard(*const Job<'static>);

impl Drop for JobGuard {
    fn drop(&mut self) {
        // SAFETY: the job lasts until its count of helpers is 0, and is not touched after that.
        let owner = unsafe { (*self.0).owner.clone() };
        // SAFETY: as above.
        unsafe { (*self.0).active.fetch_sub(1, Release) };
        owner.unpark();
    }
}

/// Withdraws a job and waits for its helpers, even if its owner panics.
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

    /// Calls `work` with 0 on this thread, and with each of `1..=seats` on a helper if one comes in
    /// time. So any one call must be able to do all of it.
    pub fn share(&self, worker_count: usize, work: &(dyn Fn(usize) + Sync)) {
        self.started.call_once(|| {
            for number in 0..self.workers {
                let shared = self.shared.clone();
                // If the system gives no thread, the others do its share.
                let _ = thread::Builder::new().name(format!("quadrille {number}")).spawn(move || shared.help());
            }
        });
        let job = Job { work, active: AtomicUsize::new(0), owner: thread::current() };
        let _ending = Withdrawal(&self.shared, &job);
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
    fn every_seat_is_taken_once_and_left_before_the_end() {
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
    fn helpers_that_sleep_are_woken() {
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
