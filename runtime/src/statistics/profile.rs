//! The public types in which a profiler reports its results.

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
    /// Each line of the program that waited for the device, from the longest time to the shortest.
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
    /// The kernel's name.
    pub name: String,
    /// The file that defines the kernel.
    pub file: String,
    /// The line that defines the kernel.
    pub line: u32,
    /// How often it was launched.
    pub calls: u64,
    /// The time of its loops, and of the serial code between them.
    pub device_time: Duration,
    /// The time of that serial code alone. It is zero where loops are not timed apart from their kernel.
    pub serial_time: Duration,
    /// How long it took to compile, even if that was before the profiler started.
    pub compile_time: Duration,
    /// Whether the kernel came from the disk cache. If so, `compile_time` is the time that it took to find it.
    pub from_cache: bool,
    /// The kernel's parallel loops, in order.
    pub loops: Vec<LoopProfile>,
}

/// One parallel loop of a kernel. A loop is not timed apart from its kernel on `check`, or on a GPU that runs the
/// kernel's `while` itself.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoopProfile {
    /// The file that holds the loop.
    pub file: String,
    /// The line of the loop.
    pub line: u32,
    /// How often it was timed.
    pub calls: u64,
    /// The sum of those times.
    pub device_time: Duration,
    /// The most blocks that a GPU ran the loop with, or the most chunks on the CPU.
    pub groups: u64,
    /// The shared memory of a block.
    pub shared_bytes: usize,
    /// On a GPU, the registers of a thread.
    pub registers: Option<u32>,
    /// On a GPU, the share of a multiprocessor's threads that the loop's registers and shared memory let it use, up to
    /// 1.
    pub occupancy: Option<f64>,
}

/// A kind of copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum TransferKind {
    /// A copy from the host to the device.
    ToDevice,
    /// A copy from the device to the host.
    ToHost,
    /// A copy between two of the device's arrays.
    Within,
    /// A copy from another device of the same kind.
    FromPeer,
}

/// The copies of one kind.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TransferProfile {
    /// The kind of the copies.
    pub kind: TransferKind,
    /// How many there were.
    pub calls: u64,
    /// Their total size.
    pub bytes: u64,
    /// Their total time.
    pub time: Duration,
}

/// The waits of one call on one line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WaitProfile {
    /// The call that waited, in words for people to read.
    pub call: String,
    /// The file of the call.
    pub file: String,
    /// The line of the call.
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

/// Shows the table, since the spans of the trace are too many to show.
impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
