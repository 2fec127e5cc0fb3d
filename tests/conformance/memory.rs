//! What a device reserves, reuses and gives back.

use quadrille::prelude::*;
use quadrille::{Error, Graph};

use crate::harness::{array, assert_says, loaded, on_devices_with};
use crate::waits::add;

#[kernel]
fn add_constant(x: &mut Array<u32>, #[comptime] amount: u32) {
    for i in 0..x.len() {
        x[i] += amount;
    }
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
        let mut graph = Graph::record(device, |on| add_constant(on, &mut x, 1000))?;
        [1, 10, 1, 100, 1].into_iter().try_for_each(|amount| add_constant(device, &mut x, amount))?;
        assert_eq!((x.to_vec()?, loaded(device)), (vec![113], 4));
        add_constant(device, &mut x, 10)?;
        graph.replay()?;
        assert_eq!((x.to_vec()?, loaded(device)), (vec![1123], 5));
        Ok(())
    });
}
