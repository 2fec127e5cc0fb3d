//! What the runtime does to the whole process: its memory, its idle time, its log and its profile.
#![cfg(target_os = "linux")]

#[path = "common/child.rs"]
mod child;

use std::fs;
use std::time::Duration;

use quadrille::prelude::*;
use quadrille::{Graph, Precompiler, Result, Stream};

#[kernel]
fn add(x: &mut Array<u32>, #[comptime] amount: u32) {
    for i in 0..x.len() {
        x[i] += amount;
    }
}

/// Runs `body` in a child, and returns what it printed. In the child, it returns nothing.
fn alone(variables: &[(&str, &str)], body: impl FnOnce() -> Result<()>) -> Option<String> {
    match child::part() {
        Some(_) => body().map(|()| None).unwrap(),
        None => Some(child::text(child::command("body").envs(variables.iter().copied()).output())),
    }
}

/// A number that Linux reports of a process or a thread.
fn status(thread: &std::path::Path, field: &str) -> u64 {
    let text = fs::read_to_string(thread.join("status")).unwrap();
    text.lines().find_map(|line| line.strip_prefix(field)?.trim().trim_end_matches(" kB").parse().ok()).unwrap()
}

fn resident_kib() -> u64 {
    status("/proc/self".as_ref(), "VmRSS:")
}

#[test]
fn a_million_launches_take_no_more_memory_than_a_thousand() {
    alone(&[], || {
        let device = Device::open("cpu")?;
        let (stream, mut x) = (Stream::new(&device)?, Array::zeros(&device, [8])?);
        let mut graph = Graph::new(&device)?;
        let mut launch = |count: u32| {
            (0..count / 4).try_for_each(|_| {
                add(&device, &mut Array::zeros(&device, [8])?, 1)?;
                add(&device, &mut x, 1).and(add(&stream, &mut x, 1)).and(graph.run(|on| add(on, &mut x, 1)))
            })
        };
        let before = launch(1000).map(|()| resident_kib())?;
        launch(1_000_000)?;
        assert!(resident_kib() < before + 1024, "from {before} KiB to {}", resident_kib());
        assert_eq!((x.to_vec()?[0], device.counters().launches), (750_750, 1_001_000));
        Ok(())
    });
}

#[test]
fn a_thousand_specialisations_take_bounded_memory() {
    // With several arenas, glibc keeps megabytes more or less, depending on which of the compiler's threads happen to overlap.
    alone(&[("QUADRILLE_CACHE", "off"), ("MALLOC_ARENA_MAX", "1")], || {
        let device = Device::open("cpu,simd=off,kernels=500")?;
        let (mut x, mut resident) = (Array::zeros(&device, [8])?, Vec::new());
        for first in (0..1000).step_by(100) {
            let ahead = Precompiler::new(&device);
            (first..first + 100).try_for_each(|amount| add(&ahead, &mut x, amount))?;
            ahead.compile(|_| {})?;
            (first..first + 100).try_for_each(|amount| add(&device, &mut x, amount))?;
            resident.push(resident_kib());
        }
        // While there is room each takes under 64 KiB, and after that nothing more.
        assert!(resident[4] < resident[0] + 400 * 64 && resident[9] < resident[5] + 2048, "{resident:?} KiB");
        assert_eq!((x.to_vec()?[0], device.counters().compiles), (499_500, 1000));
        Ok(())
    });
}

#[kernel]
fn with_large_local(x: &mut Array<u32>) {
    for i in 0..x.len() {
        let mut own = LocalArray::<u32>::full([4_000_000], 1);
        own[i * 7919] += 1;
        x[i] = own[x[i] as usize + i * 7919];
    }
}

#[test]
fn large_locals_stay_within_the_cap_and_go_with_their_device() {
    alone(&[], || {
        let run = |len| {
            let device = Device::open("cpu,threads=4,memory=40M")?;
            with_large_local(&device, &mut Array::zeros(&device, [len])?)
        };
        let before = run(0).map(|()| resident_kib())?;
        run(32)?;
        let peak = status("/proc/self".as_ref(), "VmHWM:");
        assert!(peak < before + (44 << 10), "from {before} KiB to a peak of {peak}");
        assert!(resident_kib() < before + (8 << 10), "from {before} KiB to {}", resident_kib());
        Ok(())
    });
}

#[test]
fn the_threads_of_an_idle_device_are_never_scheduled() {
    alone(&[], || {
        let device = Device::open("cpu,threads=4")?;
        add(&device, &mut Array::zeros(&device, [1 << 22])?, 1)?;
        // A thread takes its name only once it runs.
        let is_helper = |thread: &std::path::PathBuf| {
            fs::read_to_string(thread.join("comm"))
                .is_ok_and(|name| name.starts_with("quadrille ") && !name.contains("comp"))
        };
        let is_asleep =
            |thread: &std::path::PathBuf| fs::read_to_string(thread.join("status")).unwrap().contains("S (sleeping)");
        let switches = || {
            std::thread::sleep(Duration::from_millis(200));
            let count =
                |thread| status(thread, "voluntary_ctxt_switches:") + status(thread, "nonvoluntary_ctxt_switches:");
            let threads = fs::read_dir("/proc/self/task").unwrap().map(|entry| entry.unwrap().path());
            let helpers: Vec<_> = threads.filter(is_helper).collect();
            (helpers.len() == 3 && helpers.iter().all(is_asleep))
                .then(|| helpers.iter().map(|thread| count(thread)).sum::<u64>())
        };
        let settled = std::iter::repeat_with(switches).take(50).flatten().next().expect("3 helpers go to sleep");
        assert_eq!(switches(), Some(settled));
        Ok(())
    });
}

#[test]
fn the_environment_turns_the_profiler_on_even_for_a_device_that_is_never_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let printed = alone(&[("QUADRILLE_PROFILE", folder.path().join("new").to_str().unwrap())], || {
        let [dropped, kept, _unused] = ["cpu", "check", "cpu"].map(|spec| Device::open(spec).unwrap());
        add(&dropped, &mut Array::zeros(&dropped, [8])?, 1)?;
        add(&kept, &mut Array::zeros(&kept, [8])?, 1).and_then(|()| kept.sync())?;
        std::mem::forget(kept);
        Ok(())
    });
    let Some(printed) = printed else { return };
    let parts = ["profile of cpu over", "profile of check:sm_86 over", "`Device::sync` at tests/process.rs", "trace: "];
    assert_eq!(parts.map(|part| printed.matches(part).count()), [1, 1, 1, 2], "{printed}");
    let traces = fs::read_dir(folder.path().join("new")).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
    let traces: Vec<serde_json::Value> = traces.map(|bytes| serde_json::from_slice(&bytes).unwrap()).collect();
    let events = traces.iter().flat_map(|trace| trace["traceEvents"].as_array().unwrap());
    let spans = events.filter(|it| it["ph"] == "X" && it["ts"].is_f64() && it["dur"].is_f64() && it["tid"].is_u64());
    let mut names: Vec<&str> = spans.map(|span| span["name"].as_str().unwrap()).collect();
    names.sort_unstable();
    assert_eq!(names, ["Device::sync", "add", "add", "compile add", "compile add"]);
}

#[test]
fn compilations_reservations_and_waits_are_logged() {
    let printed = alone(&[("QUADRILLE_CACHE", "off")], || {
        tracing_subscriber::fmt().with_max_level(tracing_subscriber::filter::LevelFilter::TRACE).init();
        let device = Device::open("cpu")?;
        add(&device, &mut Array::zeros(&device, [8])?, 1).and_then(|()| device.sync())
    });
    for part in
        ["compiled device=\"cpu\" kernel=\"add\"", "reserved memory", "`Device::sync` waits at tests/process.rs"]
    {
        assert!(printed.as_ref().is_none_or(|printed| printed.contains(part)), "{printed:?}");
    }
}
