//! Gathers the activities that one profiler sees, and turns them into a [`Profile`]. The sums cover the whole
//! recording. The trace covers only its start, so that a long recording does not fill the memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{
    Activity, Counters, KernelProfile, LoopProfile, Profile, Track, TransferKind, TransferProfile, WaitProfile,
};
use crate::compile::KernelInfo;

/// The most spans that a trace holds. Each takes 80 bytes in memory, and about twice that in the file.
const MAX_SPANS: usize = 500_000;

/// One activity in a trace.
#[derive(Clone)]
pub(super) struct Span {
    pub activity: Activity,
    pub track: Track,
    /// The time from the start of the recording.
    pub start: Duration,
    pub duration: Duration,
}

/// The totals of one stage, kernel, kind of copy or wait.
#[derive(Clone, Copy, Default)]
struct Sum {
    calls: u64,
    time: Duration,
    /// The total bytes of copies, or the most groups of a stage.
    size: u64,
}

impl Sum {
    /// Counts one call, and returns `size` for the caller to update.
    fn add(&mut self, time: Duration) -> &mut u64 {
        self.calls += 1;
        self.time += time;
        &mut self.size
    }
}

struct KernelSums {
    info: Arc<KernelInfo>,
    whole: Sum,
    stages: Vec<Sum>,
}

/// What one profiler has gathered so far.
pub(super) struct Recording {
    start: Instant,
    /// The sums of each kernel, by the address of its `KernelInfo`.
    kernels: BTreeMap<usize, KernelSums>,
    transfers: BTreeMap<TransferKind, Sum>,
    /// The sums of waits, by file, line and the name of the call.
    waits: BTreeMap<(&'static str, u32, &'static str), Sum>,
    spans: Vec<Span>,
    /// How many spans the trace had no room for.
    dropped: u64,
}

impl Recording {
    pub fn new() -> Self {
        Self {
            start: Instant::now(),
            kernels: BTreeMap::new(),
            transfers: BTreeMap::new(),
            waits: BTreeMap::new(),
            spans: Vec::new(),
            dropped: 0,
        }
    }

    fn kernel(&mut self, info: &Arc<KernelInfo>) -> &mut KernelSums {
        let sums = || KernelSums {
            info: info.clone(),
            whole: Sum::default(),
            stages: vec![Sum::default(); info.stages.len()],
        };
        self.kernels.entry(Arc::as_ptr(info).addr()).or_insert_with(sums)
    }

    /// Counts a launch.
    pub fn count_call(&mut self, kernel: &Arc<KernelInfo>) {
        self.kernel(kernel).whole.calls += 1;
    }

    /// Adds an activity to the sums, and to the trace if that has room.
    pub fn add(&mut self, activity: &Activity, track: Track, start: Instant, duration: Duration) {
        match *activity {
            Activity::Stage(ref kernel, stage, groups) => {
                let sums = self.kernel(kernel);
                sums.whole.time += duration;
                let most = sums.stages[stage].add(duration);
                *most = groups.max(*most);
            }
            Activity::Whole(ref kernel) => self.kernel(kernel).whole.time += duration,
            Activity::Transfer(kind, bytes) => *self.transfers.entry(kind).or_default().add(duration) += bytes as u64,
            // The wait that started this profiler is reported if another profiler is on. It is no part of this
            // recording.
            Activity::Wait(..) if start < self.start => return,
            Activity::Wait(what, caller) => {
                _ = self.waits.entry((caller.file(), caller.line(), what)).or_default().add(duration)
            }
            Activity::Compile(_) => {}
        }
        if self.spans.len() < MAX_SPANS {
            self.spans.push(Span {
                activity: activity.clone(),
                track,
                start: start.saturating_duration_since(self.start),
                duration,
            });
        } else {
            self.dropped += 1;
        }
    }

    pub fn into_profile(self, device: &str, counters: Counters) -> Profile {
        let mut sums: Vec<KernelSums> = self.kernels.into_values().collect();
        sums.sort_by_key(|sums| Reverse(sums.whole.time));
        let kernels: Vec<KernelProfile> = sums.iter().map(KernelSums::profile).collect();
        let mut warnings: Vec<String> =
            kernels.iter().zip(&sums).flat_map(|(kernel, sums)| too_small(kernel, sums.info.capacity)).collect();
        if self.dropped > 0 {
            warnings.push(format!("the trace holds the first {MAX_SPANS} spans, and leaves out {}", self.dropped));
        }
        warnings.iter().for_each(|warning| tracing::warn!(device, "{warning}"));
        let wait = |((file, line, call), sum): ((&str, u32, &str), Sum)| WaitProfile {
            call: call.to_owned(),
            file: file.to_owned(),
            line,
            calls: sum.calls,
            time: sum.time,
        };
        let mut waits: Vec<WaitProfile> = self.waits.into_iter().map(wait).collect();
        waits.sort_by_key(|wait| Reverse(wait.time));
        let transfer = |(kind, Sum { calls, time, size })| TransferProfile { kind, calls, bytes: size, time };
        Profile {
            device: device.to_owned(),
            duration: self.start.elapsed(),
            kernels,
            transfers: self.transfers.into_iter().map(transfer).collect(),
            waits,
            warnings,
            counters,
            spans: self.spans,
        }
    }
}

impl KernelSums {
    fn profile(&self) -> KernelProfile {
        let KernelInfo { name, location, compile_time, is_cached, stages, .. } = &*self.info;
        let loops = stages.iter().zip(&self.stages).filter_map(|(stage, sum)| {
            stage.location.as_ref().map(|location| LoopProfile {
                file: location.file.to_string(),
                line: location.line,
                calls: sum.calls,
                device_time: sum.time,
                groups: sum.size,
                shared_bytes: stage.shared_bytes,
                registers: stage.resources.map(|resources| resources.0),
                occupancy: stage.resources.map(|resources| resources.1),
            })
        });
        KernelProfile {
            name: name.clone(),
            file: location.file.to_string(),
            line: location.line,
            calls: self.whole.calls,
            device_time: self.whole.time,
            serial_time: stages
                .iter()
                .zip(&self.stages)
                .filter(|(stage, _)| stage.is_serial)
                .map(|(_, sum)| sum.time)
                .sum(),
            compile_time: *compile_time,
            from_cache: *is_cached,
            loops: loops.collect(),
        }
    }
}

/// Returns a warning for each loop that always left more than a quarter of the device idle.
fn too_small(kernel: &KernelProfile, capacity: u64) -> impl Iterator<Item = String> {
    let enough = (3 * capacity).div_ceil(4);
    kernel.loops.iter().filter(move |each| (1..enough).contains(&each.groups)).map(move |each| {
        let units = if each.registers.is_some() { "multiprocessors" } else { "threads" };
        format!(
            "the loop of `{}` at {}:{} is too small to fill the device: it has work for {} of its {capacity} {units}",
            kernel.name, each.file, each.line, each.groups
        )
    })
}
