//! What a profiler reports.

use std::fmt;
use std::time::Duration;

use super::Counters;
use super::recording::Span;

/// What a device did while a [`Profiler`](crate::Profiler) was on. It prints as a table.
#[derive(Clone)]
#[non_exhaustive]
pub struct Profile {
    /// The device's name.
    pub device: String,
    /// How long the profiler was on.
    pub duration: Duration,
    /// Each compilation of a kernel that was called, from the most device time to the least.
    pub kernels: Vec<KernelProfile>,
    /// The copies of each kind.
    pub transfers: Vec<TransferProfile>,
    /// Each line that waited, from the longest time to the shortest.
    pub waits: Vec<WaitProfile>,
    /// What is likely to cost speed, in words for people to read.
    pub warnings: Vec<String>,
    /// The device's counters at the end.
    pub counters: Counters,
    pub(super) spans: Vec<Span>,
}

/// A kernel, with one set of constants and layouts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelProfile {
    /// Its name.
    pub name: String,
    /// The file that it stands in.
    pub file: String,
    /// Its line.
    pub line: u32,
    /// How often it was launched.
    pub calls: u64,
    /// The time of its loops, and of the serial code between them.
    pub device_time: Duration,
    /// How long it took to compile, even if that was before the profiler started.
    pub compile_time: Duration,
    /// Whether it came from the disk cache, and so `compile_time` is that of finding it.
    pub from_cache: bool,
    /// Its parallel loops, in order.
    pub loops: Vec<LoopProfile>,
}

/// One parallel loop. It is not timed apart from its kernel on `check`, nor on a GPU that runs the kernel's `while`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoopProfile {
    /// The file that it stands in.
    pub file: String,
    /// Its line.
    pub line: u32,
    /// How often it was timed.
    pub calls: u64,
    /// The sum of those times.
    pub device_time: Duration,
    /// The most blocks that a GPU ran it with, or chunks on the CPU.
    pub groups: u64,
    /// The shared memory of a block.
    pub shared_bytes: usize,
    /// On a GPU, the registers of a thread.
    pub registers: Option<u32>,
    /// On a GPU, the share of a multiprocessor's threads that its registers and shared memory let it use, up to 1.
    pub occupancy: Option<f64>,
}

/// A kind of copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum TransferKind {
    /// From the host.
    ToDevice,
    /// To the host.
    ToHost,
    /// Between two of the device's arrays.
    Within,
    /// From another device of the same kind.
    FromPeer,
}

/// The copies of one kind.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TransferProfile {
    /// Their kind.
    pub kind: TransferKind,
    /// How many there were.
    pub calls: u64,
    /// Their sizes together.
    pub bytes: u64,
    /// Their times together.
    pub time: Duration,
}

/// The waits of one call on one line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WaitProfile {
    /// What waited, in words for people to read.
    pub call: String,
    /// The file that it stands in.
    pub file: String,
    /// Its line.
    pub line: u32,
    /// How often it waited.
    pub calls: u64,
    /// How long the host spent in it.
    pub time: Duration,
}

impl Profile {
    /// Returns whether nothing was timed.
    pub(crate) fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }
}

impl fmt::Display for TransferKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::ToDevice => "host to device",
            Self::ToHost => "device to host",
            Self::Within => "within the device",
            Self::FromPeer => "from another device",
        })
    }
}

/// The table, since the spans of its trace are too many to show.
impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
