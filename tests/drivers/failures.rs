//! Driver calls that fail.

use std::ffi::CStr;

use quadrille::prelude::*;
use quadrille::{Error, Graph, Result, Stream};

use crate::stand_in::both;
use crate::through_shared;

#[kernel]
pub fn add(x: &mut Array<u32>, amount: u32) {
    for i in 0..4 {
        x[i] += amount;
    }
}

const ONLY_ON_CUDA: [&CStr; 6] = [
    c"cuFuncSetAttribute",
    c"cuGraphCreate",
    c"cuGraphAddKernelNode",
    c"cuGraphInstantiateWithFlags",
    c"cuGraphExecKernelNodeSetParams",
    c"cuGraphLaunch",
];

fn work(device: &Device) -> Result<Vec<u32>> {
    let mut x = Array::full(device, [4], 1)?;
    let stream = Stream::new(device)?;
    x.to_device(device)?.start_read()?.wait()?;
    through_shared(&stream, &mut x, 50_000)?;
    let mut graph = Graph::new(device)?;
    [2, 3].into_iter().try_for_each(|amount| graph.run(|on| add(on, &mut x, amount)))?;
    x.to_device(device)?.start_read()?.wait()?;
    stream.sync().and_then(|()| x.to_vec())
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn a_failed_call_is_an_error_and_leaks_nothing() -> Result<()> {
    for (spec, stand_in, functions) in both([
        [c"cuMemAlloc", c"hipMalloc"],
        [c"cuMemHostAlloc", c"hipHostMalloc"],
        [c"cuMemsetD8Async", c"hipMemsetD8Async"],
        [c"cuMemcpyHtoDAsync", c"hipMemcpyHtoDAsync"],
        [c"cuMemcpyDtoHAsync", c"hipMemcpyDtoHAsync"],
        [c"cuMemcpyDtoDAsync", c"hipMemcpyDtoDAsync"],
        [c"cuModuleLoadData", c"hipModuleLoadData"],
        [c"cuModuleGetFunction", c"hipModuleGetFunction"],
        [c"cuLaunchKernel", c"hipModuleLaunchKernel"],
        [c"cuStreamCreate", c"hipStreamCreateWithFlags"],
        [c"cuStreamWaitEvent", c"hipStreamWaitEvent"],
        [c"cuStreamSynchronize", c"hipStreamSynchronize"],
        [c"cuEventCreate", c"hipEventCreateWithFlags"],
        [c"cuEventRecord", c"hipEventRecord"],
        [c"cuEventSynchronize", c"hipEventSynchronize"],
    ]) {
        let before = stand_in.held();
        for function in functions.into_iter().chain(ONLY_ON_CUDA.into_iter().filter(|_| spec == "cuda")) {
            let device = Device::open(spec)?;
            stand_in.fail_next(function, 999);
            let error = work(&device).unwrap_err();
            assert!(error.to_string().starts_with(function.to_str().unwrap()), "{function:?}: {error}");
            assert_eq!(work(&device)?, [7; 4]);
        }
        assert_eq!(stand_in.held(), before);
    }
    Ok(())
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn a_full_gpu_gives_back_what_is_kept_before_it_refuses() -> Result<()> {
    for (spec, stand_in, [allocate]) in both([[c"cuMemAlloc", c"hipMalloc"]]) {
        let before = stand_in.held()[0];
        let device = Device::open(spec)?;
        assert_eq!(stand_in.held()[0], before);
        drop(Array::<u8>::zeros(&device, [4096])?);
        // Code 2 is "out of memory" in both drivers.
        stand_in.fail_next(allocate, 2);
        let kept = Array::<u8>::zeros(&device, [64])?;
        assert_eq!((stand_in.held()[0], device.counters().syncs), (before + 64, 1));
        let error = Array::<u8>::zeros(&device, [5 << 30]).unwrap_err();
        assert!(
            matches!(error, Error::OutOfMemory { requested: 0x1_4000_0000, in_use: 64, limit: None, .. }),
            "{error}"
        );
        assert_eq!(kept.to_vec()?, [0; 64]);
    }
    Ok(())
}
