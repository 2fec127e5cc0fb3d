//! Shared memory up to the device's limit, and past it.

use quadrille::Error;
use quadrille::prelude::*;

use crate::harness::{assert_says, on_devices_with, runs_if_it_fits};

const N: usize = 102;

#[func]
fn through_tile(out: &mut Array<f32, 2>, size: usize, base: f32) {
    let mut tile = SharedArray::<f32, 2>::new([size, size + 1]); // tile
    for row in (block::thread_idx()..size).step_by(64) {
        for col in 0..=row {
            tile[[row, col]] = base + (row + col) as f32;
        }
    }
    block::sync();
    for col in (block::thread_idx()..N).step_by(64) {
        for row in col..N {
            out[[row, col]] = tile[[size - N + row, size - N + col]];
        }
    }
}

#[kernel]
fn two_loops(first: &mut Array<f32, 2>, second: &mut Array<f32, 2>, #[comptime] size: usize) {
    first[[0, 1]] = -1.0;
    #[block_dim(64)]
    for _ in 0..64 {
        through_tile(first, size, 1.0);
    }
    #[block_dim(64)]
    for _ in 0..64 {
        through_tile(second, size, 1000.0);
    }
}

fn check_two_loops(device: &Device, size: usize) -> quadrille::Result<()> {
    let (mut first, mut second) = (Array::zeros(device, [N, N])?, Array::zeros(device, [N, N])?);
    if let Err(error) = run!(device, two_loops(&mut first, &mut second, size)) {
        assert!(first.to_vec()?.iter().all(|&entry| entry == 0.0), "a refused kernel ran");
        return Err(error);
    }
    let triangle = |base: f32| {
        ndrange([N, N]).map(move |[i, j]| if j <= i { base + (2 * (size - N) + i + j) as f32 } else { 0.0 })
    };
    assert!(first.to_vec()?.into_iter().skip(2).eq(triangle(1.0).skip(2)));
    assert!(second.to_vec()?.into_iter().eq(triangle(1000.0)));
    Ok(())
}

#[func]
fn fill_and_sum(len: usize, value: f32, sum: &mut f32) {
    let mut cells = SharedArray::<f32>::new([len]); // cells
    for k in (block::thread_idx()..len).step_by(128) {
        cells[k] = value;
    }
    block::sync();
    for k in (block::thread_idx()..len).step_by(128) {
        *sum += cells[len - 1 - k];
    }
}

#[kernel]
fn sum_cells(sums: &mut Array<f32>, #[comptime] lens: [usize; 2]) {
    #[block_dim(128)]
    for _ in 0..128 {
        fill_and_sum(lens[0], 1.0, &mut sums[0]);
        fill_and_sum(lens[1], 2.0, &mut sums[1]);
    }
}

fn sums(device: &Device, lens: [usize; 2]) -> quadrille::Result<Vec<f32>> {
    let mut sums = Array::zeros(device, [2])?;
    run!(device, sum_cells(&mut sums, lens))?;
    sums.to_vec()
}

#[kernel]
fn mixed(out: &mut Array<f64>) {
    #[block_dim(3)]
    for t in 0..3 {
        let (mut bytes, mut doubles, mut pairs) =
            (SharedArray::<u8>::new([3]), SharedArray::<f64>::new([3]), SharedArray::<(u16, f32)>::new([3]));
        (bytes[t], doubles[t], pairs[t]) = (t as u8, 0.5, (10, 100.0));
        let first = block::broadcast(t);
        out[t] = bytes[2 - t] as f64 + doubles[first] + pairs[1].0 as f64 + pairs[2].1 as f64;
    }
}

cases! {
    fn each_loop_has_its_own_arena_over_48_kib(device) {
        runs_if_it_fits(device, 49_728, check_two_loops(device, 111))?;
    }

    fn exactly_the_limit_runs_and_four_bytes_more_do_not(device) {
        let limit = device.limits().shared_bytes;
        assert_eq!(sums(device, [limit / 4, 0])?, [(limit / 4) as f32, 0.0]);
        let error = assert_says(
            sums(device, [limit / 4, 1]).map(drop),
            &["`sum_cells`", "@cells", "`cells`: [1] of f32, 4 bytes"],
        );
        assert!(
            matches!(error, Error::SharedMemoryExceeded { requested, limit: given, .. } if (requested, given) == (limit + 4, limit))
        );
    }

    fn two_large_arrays_do_not_overlap(device) {
        let len = 8192.min(device.limits().shared_bytes / 8);
        assert_eq!(sums(device, [len, len])?, [len as f32, 2.0 * len as f32]);
    }

    fn a_tile_of_66048_bytes_runs_where_it_fits(device) {
        let fits = device.limits().shared_bytes >= 66_048;
        assert_eq!(sums(device, [128 * 129, 0]).ok(), fits.then(|| vec![16_512.0, 0.0]));
    }

    fn a_size_that_overflows_is_refused(device) {
        assert_says(sums(device, [usize::MAX / 2, 1]).map(drop), &["more than 2^64"]);
    }
}

#[test]
fn at_48_kib_110_runs_and_111_is_refused() {
    let has_room = |spec: &&String| Device::open(spec).unwrap().limits().shared_bytes >= 48 << 10;
    for spec in crate::devices::SPECS.iter().filter(has_room) {
        let device = &Device::open(&format!("{spec},shared=48K")).unwrap();
        let parts = [
            "kernel `two_loops` needs 49728 bytes of shared memory per block",
            "allows 49152",
            "@tile",
            "`tile`: [111, 112] of f32, 49728 bytes",
        ];
        assert_says(check_two_loops(device, 111), &parts);
        check_two_loops(device, 110).unwrap();
    }
}

#[test]
fn arrays_pack_without_gaps_and_scratch_is_itemised() {
    on_devices_with(",shared=59", |device| {
        let mut out = Array::zeros(device, [3])?;
        run!(device, mixed(&mut out))?;
        assert_eq!(out.to_vec()?, [112.5, 111.5, 110.5]);
        Ok(())
    });
    on_devices_with(",shared=58", |device| {
        let parts = [
            "needs 59 bytes",
            "`pairs`: [3] of (u16, f32), 24 bytes",
            "`scratch for block::broadcast`: [1] of u64, 8 bytes",
        ];
        assert_says(mixed(device, &mut Array::zeros(device, [3])?), &parts);
        Ok(())
    });
}

#[test]
fn a_plan_refuses_what_its_target_would() {
    let mut sums = Array::zeros(&Device::open("cpu").unwrap(), [2]).unwrap();
    let (nvidia, amd) = (Plan::new("sm_86").unwrap(), Plan::new("gfx942").unwrap());
    sum_cells(&nvidia, &mut sums, [128 * 129, 0]).unwrap();
    assert_eq!(
        nvidia.loops().iter().map(|report| (report.shared_bytes, report.needs_opt_in)).collect::<Vec<_>>(),
        [(66_048, true)]
    );
    assert_says(sum_cells(&amd, &mut sums, [128 * 129, 0]), &["needs 66048 bytes", "gfx942 allows 65536"]);
    assert_says(
        sum_cells(&nvidia, &mut sums, [160 * 161, 0]),
        &["needs 103040 bytes", "sm_86 allows 101376 with opt-in"],
    );
    assert_eq!(sums.to_vec().unwrap(), [0.0, 0.0]);
}
