//! How the runtime uses the GPU drivers, seen from their stand-ins. `scripts/test` puts those on the
//! library path, and runs these one at a time.

mod common;

use std::ffi::{CStr, c_char};
use std::sync::LazyLock;

use libloading::Library;
use quadrille::Error;
use quadrille::algorithms::{self, RadixSort, Scan, Select};
use quadrille::prelude::*;

struct StandIn(Library);

static CUDA: LazyLock<StandIn> = LazyLock::new(|| StandIn::load("libcuda.so"));
static HIP: LazyLock<StandIn> = LazyLock::new(|| StandIn::load("libamdhip64.so.7"));

impl StandIn {
    fn load(name: &str) -> Self {
        // SAFETY: loading a driver runs only its own initialisers.
        Self(unsafe { Library::new(name) }.expect("the stand-in is on the path"))
    }

    fn calls(&self, function: &CStr) -> u64 {
        // SAFETY: that is the hook's signature.
        unsafe { self.0.get::<extern "C" fn(*const c_char) -> u64>("stand_in_calls").unwrap()(function.as_ptr()) }
    }

    fn fail_next(&self, function: &CStr, code: u32) {
        // SAFETY: that is the hook's signature.
        unsafe {
            self.0.get::<extern "C" fn(*const c_char, u32)>("stand_in_fail_next").unwrap()(function.as_ptr(), code)
        }
    }

    /// The bytes and the modules that it holds.
    fn held(&self) -> [u64; 2] {
        // SAFETY: that is the hooks' signature.
        let ask = |hook| unsafe { self.0.get::<extern "C" fn() -> u64>(hook).unwrap()() };
        ["stand_in_live_bytes", "stand_in_live_modules"].map(ask)
    }
}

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
    let (mut x, before) = (Array::zeros(&device, [4])?, CUDA.calls(c"cuFuncSetAttribute"));
    through_shared(&device, &mut x, 49_152)?;
    assert_eq!(CUDA.calls(c"cuFuncSetAttribute"), before);
    through_shared(&device, &mut x, 49_153)?;
    assert_eq!((CUDA.calls(c"cuFuncSetAttribute"), x.to_vec()?), (before + 1, vec![2; 4]));
    Ok(())
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn a_warm_launch_is_one_call_and_no_wait() -> quadrille::Result<()> {
    let device = Device::open("cuda")?;
    let mut x = Array::zeros(&device, [4])?;
    through_shared(&device, &mut x, 64)?;
    let count = || {
        [c"cuLaunchKernel", c"cuCtxSynchronize", c"cuMemAlloc", c"cuMemcpyHtoD", c"cuMemcpyDtoH", c"cuModuleLoadData"]
            .map(|name| CUDA.calls(name))
    };
    let mut expected = count();
    (0..100).try_for_each(|_| through_shared(&device, &mut x, 64))?;
    expected[0] += 100;
    assert_eq!((count(), x.to_vec()?), (expected, vec![101; 4]));
    Ok(())
}

/// The first of `functions` allocates. Code 2 is "out of memory" in both drivers.
fn fail_each(spec: &str, stand_in: &StandIn, functions: &[&CStr]) -> quadrille::Result<()> {
    let before = stand_in.held();
    for &function in functions {
        let device = Device::open(spec)?;
        let work = || {
            let mut x = Array::zeros(&device, [4])?;
            through_shared(&device, &mut x, 50_000).and_then(|()| x.to_vec())
        };
        stand_in.fail_next(function, 2);
        match work().unwrap_err() {
            Error::OutOfMemory { .. } => assert_eq!(function, functions[0]),
            error => assert!(error.to_string().starts_with(function.to_str().unwrap()), "{error}"),
        }
        assert_eq!(work()?, [1; 4]);
    }
    assert_eq!(stand_in.held(), before);
    Ok(())
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn a_failed_call_is_an_error_and_leaks_nothing() -> quadrille::Result<()> {
    let cuda = [
        c"cuMemAlloc",
        c"cuMemsetD8",
        c"cuModuleLoadData",
        c"cuModuleGetFunction",
        c"cuFuncSetAttribute",
        c"cuLaunchKernel",
        c"cuMemcpyDtoH",
    ];
    let hip = [
        c"hipMalloc",
        c"hipMemsetD8",
        c"hipModuleLoadData",
        c"hipModuleGetFunction",
        c"hipModuleLaunchKernel",
        c"hipMemcpyDtoH",
    ];
    fail_each("cuda", &CUDA, &cuda).and_then(|()| fail_each("hip", &HIP, &hip))
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn memory_stays_flat_as_arrays_come_and_go() -> quadrille::Result<()> {
    for (spec, stand_in) in [("cuda", &*CUDA), ("hip", &*HIP)] {
        let device = Device::open(spec)?;
        let cycle = || through_shared(&device, &mut Array::zeros(&device, [8])?, 64);
        let before = cycle().map(|()| stand_in.held())?;
        (0..1000).try_for_each(|_| cycle())?;
        assert_eq!(stand_in.held(), before);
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
        ("90", "11040", 1, "the driver is for CUDA 11.4, and PTX for sm_90 needs 11.8"),
    ] {
        let (found, text) = common::tiled_hessian(
            "--device cuda --envs 1 --constraints 2",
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
    let (flags, mut count, mut sum) = (Array::full(on, [3], true)?, Array::zeros(on, [1])?, Array::zeros(on, [1])?);
    let (mut scan, mut select, mut sort) = (Scan::new(on)?, Select::new(on)?, RadixSort::new(on, 3)?);
    let mut work = || {
        sort.sort_by_low_bits(on, &mut a, &mut b, 8)?;
        scan.inclusive(on, &a, &mut b)?;
        select.flagged(on, &b, &flags, &mut a, &mut count)?;
        algorithms::sum(on, &a, &mut sum)?;
        look_up(on, std::array::from_fn(|k| 10 * k as u64), &mut sum)
    };
    let calls = || {
        [c"cuCtxSynchronize", c"cuMemAlloc", c"cuMemFree", c"cuMemcpyHtoD", c"cuMemcpyDtoH"]
            .map(|name| CUDA.calls(name))
    };
    let before = work().map(|()| calls())?;
    assert_eq!((work().map(|()| calls())?, sum.to_vec()?), (before, vec![50]));
    Ok(())
}
