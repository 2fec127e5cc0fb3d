//! The profiler.

use quadrille::prelude::*;
use quadrille::{Graph, Precompiler, Profiler, Stream, TransferKind, forbid_waits};

use crate::harness::{array, assert_says, is_check, marked_line};
use crate::waits::add;

#[kernel]
fn two_loops(x: &mut Array<u32>) {
    for i in 0..x.len() {
        x[i] += 1;
    }
    #[block_dim(4)]
    for i in 0..x.len() {
        let mut tile = SharedArray::<u32>::new([100]);
        tile[i] = x[i];
        block::sync();
        x[i] = tile[3 - i];
    }
}

cases! {
    fn a_profile_has_each_kernel_loop_transfer_and_wait(device) {
        let (mut x, stream) = (array(device, &[1, 2, 3, 4]), Stream::new(device)?);
        let mut graph = Graph::new(device)?;
        let ahead = Precompiler::new(device);
        two_loops(&ahead, &mut x).and_then(|()| ahead.compile(|_| {}))?;
        add(device, &mut x, 0)?;
        let (profiler, guard) = (Profiler::start(device)?, forbid_waits());
        x.copy_from_slice(&[4, 3, 2, 1])?;
        (0..200).try_for_each(|_| two_loops(&stream, &mut x))?;
        graph.run(|on| two_loops(on, &mut x))?;
        drop(guard);
        assert_eq!(x.to_vec()?, [202, 203, 204, 205]); // read
        let profile = profiler.finish()?;

        let [kernel] = &profile.kernels[..] else { panic!("{profile}") };
        assert_eq!((kernel.name.as_str(), kernel.calls, kernel.file.as_str()), ("two_loops", 201, file!()));
        let loops: Vec<_> = kernel.loops.iter().map(|it| (it.line - kernel.line, it.shared_bytes, it.calls)).collect();
        let timed = if is_check(device) { 0 } else { 201 };
        assert_eq!(loops, [(1, 0, timed), (5, 400, timed)]);
        assert!(!kernel.compile_time.is_zero() && !kernel.device_time.is_zero() && kernel.device_time < profile.duration);
        // Vulkan does not report registers.
        let on_gpu = crate::harness::is_gpu(device) && !crate::harness::is_vulkan(device);
        assert!(kernel.loops.iter().all(|it| it.registers.is_some_and(|count| count > 0) == on_gpu));
        assert!(kernel.loops.iter().all(|it| it.occupancy.is_some_and(|share| share > 0.0 && share <= 1.0) == on_gpu));
        let transfers: Vec<_> = profile.transfers.iter().map(|it| (it.kind, it.calls, it.bytes)).collect();
        assert_eq!(transfers, [(TransferKind::ToDevice, 1, 16), (TransferKind::ToHost, 1, 16)]);
        let (waits, line): (Vec<_>, _) = (profile.waits.iter().map(|it| (it.line as usize, it.calls)).collect(), marked_line(file!(), "read"));
        assert_eq!(waits, [(line, 1)]);
        let table = profile.to_string();
        assert!(table.contains("two_loops") && table.contains(&format!("`to_vec` at {}:{line}", file!())), "{table}");
        assert!(!on_gpu || table.contains("occupancy") && table.contains("too small to fill the device"), "{table}");
        assert_says(profile.write_trace("/nonexistent/trace.json"), &["writing the trace"]);
    }
}

#[test]
fn only_a_loop_that_leaves_threads_idle_is_warned_of() -> quadrille::Result<()> {
    let device = Device::open("cpu,threads=4")?;
    let warnings = |len| {
        let profiler = Profiler::start(&device)?;
        add(&device, &mut Array::zeros(&device, [len])?, 1)?;
        profiler.finish().map(|profile| profile.warnings)
    };
    assert!(matches!(&warnings(10)?[..], [only] if only.contains("`add`") && only.contains("1 of its 4 threads")));
    assert_eq!(warnings(1 << 22)?, [""; 0]);
    Ok(())
}
