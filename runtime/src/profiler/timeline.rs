//! What a device tells the profilers that are on.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use quadrille_ir::Location;

use super::session::Session;
use super::{Profile, TransferKind};
use crate::backend::Backend;
use crate::books::Books;
use crate::waits::Caller;
use crate::{Result, lock};

/// What is known of a loaded kernel before it runs.
#[derive(Debug)]
pub(crate) struct KernelFacts {
    pub name: String,
    pub location: Location,
    pub compile_time: Duration,
    pub is_cached: bool,
    /// The groups that it takes to give each of the device's processors or threads one.
    pub capacity: u64,
    pub stages: Vec<StageFacts>,
}

#[derive(Debug, Default)]
pub(crate) struct StageFacts {
    /// Present for a parallel loop.
    pub location: Option<Location>,
    pub shared_bytes: usize,
    /// On a GPU, a thread's registers and the occupancy.
    pub resources: Option<(u32, f64)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Activity {
    /// One stage of a kernel, on so many groups.
    Stage(Arc<KernelFacts>, usize, u64),
    /// A kernel whose stages cannot be timed apart.
    Whole(Arc<KernelFacts>),
    Transfer(TransferKind, usize),
    Wait(&'static str, Caller),
    Compile(&'static str),
}

/// A row of a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Track {
    Thread(usize),
    Lane(usize),
}

impl Track {
    pub fn this_thread() -> Self {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local! {
            static NUMBER: usize = THREADS.fetch_add(1, Relaxed);
        }
        Self::Thread(NUMBER.with(|number| *number))
    }
}

#[derive(Default)]
pub(crate) struct Timeline {
    is_on: AtomicBool,
    /// Each after its number.
    sessions: Mutex<Vec<(usize, Session)>>,
}

impl Timeline {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    #[cold]
    pub fn count_call(&self, kernel: &Arc<KernelFacts>) {
        lock(&self.sessions).iter_mut().for_each(|(_, session)| session.count_call(kernel));
    }

    #[cold]
    pub fn add(&self, activity: Activity, track: Track, start: Instant, duration: Duration) {
        lock(&self.sessions).iter_mut().for_each(|(_, session)| session.add(&activity, track, start, duration));
    }
}

/// A session, which ends when this is dropped.
pub(super) struct Subscription {
    number: usize,
    books: Arc<Books>,
}

impl Subscription {
    /// It waits for the device.
    pub fn new(books: &Arc<Books>, backend: &dyn Backend) -> Result<Self> {
        static SESSIONS: AtomicUsize = AtomicUsize::new(0);
        backend.settle_profile()?;
        let number = SESSIONS.fetch_add(1, Relaxed);
        let mut sessions = lock(&books.timeline.sessions);
        sessions.push((number, Session::new()));
        books.timeline.is_on.store(true, Relaxed);
        Ok(Self { number, books: books.clone() })
    }

    fn take(&self) -> Option<Session> {
        let mut sessions = lock(&self.books.timeline.sessions);
        let own = sessions.extract_if(.., |session| session.0 == self.number).next();
        self.books.timeline.is_on.store(!sessions.is_empty(), Relaxed);
        own.map(|own| own.1)
    }

    /// It waits for the device.
    pub fn finish(self, backend: &dyn Backend) -> Result<Profile> {
        backend.settle_profile()?;
        Ok(self.take().unwrap_or_else(Session::new).into_profile(&self.books))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.take();
    }
}
