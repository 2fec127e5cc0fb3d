//! How the runtime uses the GPU drivers, seen from their stand-ins. `scripts/test` puts those on the
//! library path, and runs these one at a time.

#[path = "../common/child.rs"]
mod child;
#[path = "../common/mod.rs"]
mod common;
mod counts;
mod failures;
mod graphs;
mod memory;
mod neighbours;
mod opening;
mod stand_in;
mod steps;

use quadrille::algorithms::{self, RadixSort, Scan, Select};
use quadrille::prelude::*;

use self::stand_in::{CUDA, both};

#[kernel]
fn through_shared(x: &mut Array<u32>, #[comptime] bytes: usize) {
    #[block_dim(32)]
    for i in 0..x.len() {
        let mut tile = SharedArray::<u8>::new([bytes]);
        tile[bytes - 1 - i] = 1;
        block::sync();
        x[i] += tile[bytes - 1] as u32;
    }
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn only_a_loop_over_48_kib_opts_in() -> quadrille::Result<()> {
    let device = Device::open("cuda")?;
    let mut x = Array::zeros(&device, [4])?;
    let before = CUDA.calls(c"cuFuncSetAttribute");
    through_shared(&device, &mut x, 49_152)?;
    assert_eq!(CUDA.calls(c"cuFuncSetAttribute"), before);
    through_shared(&device, &mut x, 49_153)?;
    assert_eq!((CUDA.calls(c"cuFuncSetAttribute"), x.to_vec()?), (before + 1, vec![2; 4]));
    Ok(())
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn memory_stays_flat_as_arrays_come_and_go() -> quadrille::Result<()> {
    for (spec, stand_in, []) in both([]) {
        let device = Device::open(spec)?;
        let cycle = || through_shared(&device, &mut Array::zeros(&device, [8])?, 64);
        let before = cycle().map(|()| stand_in.held())?;
        let waits = stand_in.count("waits");
        (0..1000).try_for_each(|_| cycle())?;
        assert_eq!((stand_in.held(), stand_in.count("waits")), (before, waits));
        device.release_memory()?;
        assert_eq!(stand_in.held()[0], before[0] - 32);
    }
    Ok(())
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn an_unknown_amd_gpu_is_refused() {
    let (code, text) = common::tiled_hessian("--device hip", &[("STAND_IN_HIP_ARCH", "gfx9999")]);
    assert!(code == Some(1) && text.contains("its architecture, gfx9999"), "{text}");
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn the_target_follows_the_gpu_and_the_driver() {
    for (sm, driver, code, part) in [
        ("999", "13000", 0, "cuda:0 (sm_120)"),
        ("86", "12030", 0, "49728 of 101376 bytes"),
        ("90", "11040", 1, "the driver is for CUDA 11.4, and PTX for sm_90 needs 12.1"),
    ] {
        let (found, text) = common::tiled_hessian(
            "--device cuda --method tiled --envs 1 --constraints 2",
            &[("STAND_IN_CUDA_SM", sm), ("STAND_IN_CUDA_DRIVER", driver)],
        );
        assert!(found == Some(code) && text.contains(part), "{text}");
    }
}

#[kernel]
fn look_up(table: [u64; 600], sum: &mut Array<u64>) {
    sum[0] = table[sum[0] as usize % 600];
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn warm_algorithms_and_large_arguments_neither_wait_nor_allocate() -> quadrille::Result<()> {
    let on = &Device::open("cuda")?;
    let [mut a, mut b] = [0; 2].map(|_| Array::from_slice(on, [3], &[2u64, 0, 1]).unwrap());
    let flags = Array::full(on, [3], true)?;
    let mut count = Array::zeros(on, [1])?;
    let mut sum = Array::zeros(on, [1])?;
    let mut scan = Scan::new(on)?;
    let mut select = Select::new(on)?;
    let mut sort = RadixSort::new(on, 3)?;
    let mut work = || {
        sort.sort_by_low_bits(on, &mut a, &mut b, 8)?;
        scan.inclusive(on, &a, &mut b)?;
        select.flagged(on, &b, &flags, &mut a, &mut count)?;
        algorithms::sum(on, &a, &mut sum)?;
        look_up(on, std::array::from_fn(|k| 10 * k as u64), &mut sum)
    };
    let calls = || [CUDA.count("waits"), CUDA.calls(c"cuMemAlloc"), CUDA.calls(c"cuMemcpyHtoDAsync")];
    let before = work().map(|()| calls())?;
    assert_eq!((work().map(|()| calls())?, sum.to_vec()?), (before, vec![50]));
    Ok(())
}
