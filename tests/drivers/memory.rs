//! The memory that a driver takes for itself: for code, for graphs and for locals.

use quadrille::prelude::*;
use quadrille::{Error, Graph, Result, Stream};

use crate::child;
use crate::failures::add;
use crate::stand_in::{CUDA, both};

/// What the stand-ins reserve for [`with_locals`]: 2 KiB for each of 2,048 threads on each of 16 multiprocessors.
const LOCALS: u64 = 64 << 20;

#[kernel]
fn with_locals(x: &mut Array<u32>) {
    for i in 0..x.len() {
        let mut table = [0; 512];
        table[x[i] as usize % 512] = 3;
        x[i] += table[i % 512];
    }
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn kept_memory_is_given_back_for_whatever_runs_out() -> Result<()> {
    for (spec, stand_in, functions) in both([
        [c"cuModuleLoadData", c"hipModuleLoadData"],
        [c"cuModuleGetFunction", c"hipModuleGetFunction"],
        [c"cuLaunchKernel", c"hipModuleLaunchKernel"],
        [c"cuStreamCreate", c"hipStreamCreateWithFlags"],
    ]) {
        let of_graphs = [c"cuGraphInstantiateWithFlags", c"cuGraphLaunch"].into_iter().filter(|_| spec == "cuda");
        for function in functions.into_iter().chain(of_graphs) {
            let device = Device::open(spec)?;
            let mut x = Array::zeros(&device, [4])?;
            drop(Array::<u8>::zeros(&device, [1 << 20])?);
            // Code 2 is "out of memory" in both drivers.
            stand_in.fail_next(function, 2);
            add(&Stream::new(&device)?, &mut x, 1)?;
            Graph::new(&device)?.run(|on| add(on, &mut x, 1))?;
            assert!(device.counters().bytes_reserved < 1 << 20, "{function:?}");
            assert_eq!(x.to_vec()?, [2; 4]);
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn locals_count_towards_the_cap_and_go_with_the_last_device() -> Result<()> {
    // Other tests keep the context alive.
    if child::part().is_none() {
        child::text(child::command("alone").output());
        return Ok(());
    }
    let before = CUDA.held()[0];
    for spec in ["cuda", "hip"] {
        let small = Device::open(&format!("{spec},memory=32M"))?;
        let mut x = Array::zeros(&small, [4])?;
        let error = with_locals(&small, &mut x).unwrap_err();
        assert!(matches!(error, Error::OutOfMemory { limit: Some(0x200_0000), .. }), "{error}");
        add(&small, &mut x, 1)?;
        assert_eq!(x.to_vec()?, [1; 4]);

        let large = Device::open(&format!("{spec},memory=80M"))?;
        let mut x = Array::zeros(&large, [2])?;
        drop(Array::<u8>::zeros(&large, [20 << 20])?);
        with_locals(&large, &mut x).and_then(|()| with_locals(&large, &mut x))?;
        assert_eq!(x.to_vec()?, [3, 0]);
        assert!((LOCALS..LOCALS + (2 << 20)).contains(&large.counters().bytes_reserved));
        assert!(Array::<u8>::zeros(&large, [20 << 20]).is_err());
    }
    assert_eq!(CUDA.held()[0], before);
    Ok(())
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn locals_that_do_not_fit_the_gpu_are_an_error() -> Result<()> {
    if child::part().is_none() {
        let memory = (LOCALS + (4 << 20)).to_string();
        child::text(
            child::command("small")
                .envs([("STAND_IN_CUDA_MEMORY", &memory), ("STAND_IN_HIP_MEMORY", &memory)])
                .output(),
        );
        return Ok(());
    }
    for spec in ["cuda", "hip"] {
        let device = Device::open(spec)?;
        let mut x = Array::zeros(&device, [2])?;
        let large = Array::<u8>::zeros(&device, [40 << 20])?;
        let error = with_locals(&device, &mut x).unwrap_err();
        assert!(matches!(error, Error::OutOfMemory { limit: None, .. }), "{error}");
        drop(large);
        with_locals(&device, &mut x)?;
        assert_eq!(x.to_vec()?, [3, 0]);
    }
    Ok(())
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn uploads_far_ahead_of_the_gpu_take_a_bounded_pool_unless_waits_are_forbidden() -> Result<()> {
    for (spec, stand_in, [pin]) in both([[c"cuMemHostAlloc", c"hipHostMalloc"]]) {
        let device = Device::open(spec)?;
        // That is three whole parts.
        let values: Vec<u32> = (0..3 << 20).collect();
        let mut x = Array::zeros(&device, [values.len()])?;
        let before = stand_in.calls(pin);
        (0..10).try_for_each(|_| x.copy_from_slice(&values))?;
        assert_eq!(stand_in.calls(pin) - before, 16);
        let guard = quadrille::forbid_waits();
        (0..10).try_for_each(|_| x.copy_from_slice(&values))?;
        drop(guard);
        assert!(x.to_vec()? == values);
    }
    Ok(())
}
