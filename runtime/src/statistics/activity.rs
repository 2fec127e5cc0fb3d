//! The things that a device spends time on, as a back end reports them to a profiler.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::TransferKind;
use crate::base::Caller;
use crate::compile::KernelInfo;

/// What a device, or a thread that uses it, did for a span of time.
#[derive(Clone, Debug)]
pub(crate) enum Activity {
    /// A stage of a kernel ran. The numbers are the stage's index and its count of groups.
    Stage(Arc<KernelInfo>, usize, u64),
    /// A whole kernel ran, whose stages cannot be timed apart.
    Whole(Arc<KernelInfo>),
    /// So many bytes were copied.
    Transfer(TransferKind, usize),
    /// The named call waited for the device.
    Wait(&'static str, Caller),
    /// The named kernel was compiled, or taken from the disk cache.
    Compile(&'static str),
}

/// Where an activity took place. Each track is a row of a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Track {
    Thread(usize),
    Stream(usize),
}

impl Track {
    /// Returns the calling thread's track. Threads are numbered in the order in which they first ask.
    pub fn this_thread() -> Self {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local! {
            static NUMBER: usize = THREADS.fetch_add(1, Relaxed);
        }
        Self::Thread(NUMBER.with(|number| *number))
    }
}
