//! What a device reserves, reuses and gives back.

use quadrille::prelude::*;
use quadrille::{Error, Graph, Result};

use crate::harness::{array, assert_says, loaded, on_devices_with};
use crate::waits::add;

#[kernel]
fn add_constant(x: &mut Array<u32>, #[comptime] amount: u32) {
    for i in 0..x.len() {
        x[i] += amount;
    }
}

/// Each iteration has a local array of `len` floats.
#[kernel]
fn with_local(x: &mut Array<f32>, #[comptime] len: usize) {
    for i in 0..x.len() {
        let mut own = LocalArray::<f32>::full([len], 1.0);
        own[i * 7919 % len] += i as f32;
        x[i] = own[(x[i] as usize + i * 7919) % len];
    }
}

/// Each thread keeps a local array of `len` floats across a barrier.
#[kernel]
fn across_barrier(x: &mut Array<f32>, #[comptime] threads: usize, #[comptime] len: usize) {
    #[block_dim(threads)]
    for i in 0..x.len() {
        let mut own = LocalArray::<f32>::full([len], 1.0);
        own[i * 7919 % len] += i as f32;
        block::sync();
        x[i] = own[(x[i] as usize + i * 7919) % len];
    }
}

/// Reduces into an outer local array of `len` counts, so each lane has an accumulator of that size.
#[kernel]
fn count_in_local(x: &mut Array<f32>, #[comptime] len: usize) {
    let mut counts = LocalArray::<u32>::full([len], 0);
    for i in 0..x.len() {
        counts[i * 7919 % len] += i as u32 + 1;
    }
    for i in 0..x.len() {
        x[i] = counts[i * 7919 % len] as f32;
    }
}

/// Runs a kernel that leaves `i + 1` in each `x[i]`, and returns the device's peak of reserved bytes.
fn peak_of(device: &Device, kernel: impl Fn(&mut Array<f32>) -> Result<()>) -> Result<u64> {
    let mut x = Array::zeros(device, [24])?;
    kernel(&mut x)?;
    assert_eq!(x.to_vec()?, Vec::from_iter((1..=24).map(|count| count as f32)));
    Ok(device.counters().peak_bytes_reserved)
}

#[test]
fn large_locals_run_on_the_lanes_and_threads_that_fit() -> Result<()> {
    for simd in ["auto", "threads", "blocks"] {
        let open = |options: &str| Device::open(&format!("cpu,simd={simd},{options}"));
        let on = &open("threads=4,memory=40M")?;
        assert!((16_000_000..33_000_000).contains(&peak_of(on, |x| with_local(on, x, 4_000_000))?));
        let on = &open("threads=1")?;
        assert!(peak_of(on, |x| count_in_local(on, x, 300_000))? < 10_000_000);
        assert!(peak_of(on, |x| across_barrier(on, x, 8, 1 << 18))? < 9 << 20);
        let on = &open("threads=4,memory=1M")?;
        peak_of(on, |x| with_local(on, x, 25_000))?;
    }
    Ok(())
}

#[test]
fn locals_that_do_not_fit_are_an_error_before_anything_runs() -> Result<()> {
    for (spec, len) in [("cpu", 1 << 18), ("check", 20_000)] {
        let on = &Device::open(&format!("{spec},memory=64M"))?;
        let mut x = array(on, &[7.0]);
        let error = assert_says(across_barrier(on, &mut x, 1024, len), &["`memory=` allows 67108864"]);
        assert!(matches!(error, Error::OutOfMemory { .. }) && x.to_vec()? == [7.0]);
        assert!(peak_of(on, |x| across_barrier(on, x, 8, len))? > 32 * len as u64);
        on.release_memory()?;
        assert_eq!(on.counters().bytes_reserved, 8);
    }
    Ok(())
}

#[test]
fn locals_arrays_and_launching_threads_take_turns_under_the_cap() -> Result<()> {
    let on = &Device::open("cpu,threads=2,memory=3M")?;
    let launch = || peak_of(on, |x| with_local(on, x, 500_000));
    for _ in 0..2 {
        drop(Array::<u8>::zeros(on, [2_500_000])?);
        launch()?;
    }
    std::thread::scope(|scope| {
        let threads = [(); 3].map(|()| scope.spawn(launch));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap().map(drop))
    })
}

cases! {
    fn freed_memory_is_reused_as_zeros_and_can_be_given_back(device) {
        assert_eq!(device.counters(), Default::default());
        let cycle = |len: usize| {
            let mut x = Array::zeros(device, [len])?;
            add(device, &mut x, 1).map(|()| x)
        };
        drop(cycle(64)?);
        let before = device.counters();
        (0..1000).try_for_each(|round| cycle(64 - round % 4).map(drop))?;
        assert_eq!(cycle(63)?.to_vec()?, [1; 63]);
        let after = device.counters();
        assert_eq!((after.reservations, after.bytes_reserved), (before.reservations, before.bytes_reserved));
        assert_eq!((after.allocations, after.bytes_in_use, after.peak_bytes_in_use), (1002, 0, 256));
        device.release_memory()?;
        assert_eq!(device.counters().bytes_reserved, before.bytes_reserved - 256);
    }
}

#[test]
fn going_over_the_cap_is_an_error_after_which_the_device_works() {
    on_devices_with(",memory=1M", |device| {
        let (large, rest) = (Array::<u8>::zeros(device, [700_000])?, Array::<u8>::zeros(device, [348_576])?);
        let error = assert_says(
            Array::<u8>::zeros(device, [9]).map(drop),
            &["9 bytes", "1048576 are in use", "allows 1048576"],
        );
        assert!(matches!(error, Error::OutOfMemory { requested: 9, in_use: 1_048_576, limit: Some(1_048_576), .. }));
        drop((large, rest));
        // Neither piece that is kept fits this, so both have to go.
        let (larger, mut x) = (Array::<u8>::zeros(device, [900_000])?, array(device, &[1, 2]));
        add(device, &mut x, 1)?;
        assert_eq!((x.to_vec()?, larger.len(), device.counters().peak_bytes_reserved), (vec![2, 3], 900_000, 1 << 20));
        Ok(())
    });
    on_devices_with(",memory=0.001%", |device| {
        assert_says(Array::<u8>::zeros(device, [1 << 30]).map(drop), &["`memory=` allows"]);
        Array::<u8>::zeros(device, [1000]).map(drop)
    });
}

#[test]
fn the_longest_unused_kernels_are_unloaded() {
    on_devices_with(",kernels=2", |device| {
        let mut x = array(device, &[0]);
        let mut graph = Graph::new(device)?;
        graph.run(|on| [1, 10, 1, 100, 1].into_iter().try_for_each(|amount| add_constant(on, &mut x, amount)))?;
        assert_eq!((x.to_vec()?, loaded(device)), (vec![113], 3));
        add_constant(device, &mut x, 10)?;
        assert_eq!((x.to_vec()?, loaded(device)), (vec![123], 4));
        Ok(())
    });
}
