//! The driver calls of a training loop's warm steps.

use quadrille::prelude::*;
use quadrille::{DelayBuffer, Graph, Result, Stream, forbid_waits};

use crate::stand_in::{CUDA, both};

#[kernel]
fn advance(x: &mut Array<f32, 2>, total: &mut Array<f32>, dt: f32) {
    let mut sum = 0.0;
    #[block_dim(2)]
    for i in 0..2 {
        x[[i, 0]] += dt;
        sum += x[[i, 0]];
    }
    total[0] = sum;
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn ten_thousand_warm_steps_only_launch() -> Result<()> {
    for (spec, stand_in, names) in both([
        [c"cuLaunchKernel", c"hipModuleLaunchKernel"],
        [c"cuGraphLaunch", c"hipGraphLaunch"],
        [c"cuGraphExecKernelNodeSetParams", c"hipGraphExecKernelNodeSetParams"],
        [c"cuGraphInstantiateWithFlags", c"hipGraphInstantiateWithFlags"],
        [c"cuMemAlloc", c"hipMalloc"],
        [c"cuMemHostAlloc", c"hipHostMalloc"],
        [c"cuModuleLoadData", c"hipModuleLoadData"],
        [c"cuMemsetD8Async", c"hipMemsetD8Async"],
        [c"cuMemcpyHtoDAsync", c"hipMemcpyHtoDAsync"],
        [c"cuMemcpyDtoHAsync", c"hipMemcpyDtoHAsync"],
        [c"cuEventRecord", c"hipEventRecord"],
    ]) {
        let device = &Device::open(spec)?;
        let [mut x, mut delayed] = [0; 2].map(|_| Array::zeros(device, [2, 1]).unwrap());
        let mut total = Array::zeros(device, [1])?;
        let lags = Array::from_slice(device, [2], &[0, 2])?;
        let reset = Array::zeros(device, [2])?;
        let mut buffer = DelayBuffer::new(device, 2, [2, 1])?;
        let mut graph = Graph::new(device)?;
        let mut step = |number: u32| {
            graph.run(|on| advance(on, &mut x, &mut total, (number % 2) as f32))?;
            advance(device, &mut x, &mut total, 1.0)?;
            buffer.step(device, &x, &lags, &reset, &mut delayed)
        };
        step(0)?;
        let calls = || names.map(|name| stand_in.calls(name));
        let mut expected = calls();
        let waits = stand_in.count("waits");
        let before = device.counters();
        let guard = forbid_waits();
        let heap = allocation_counter::measure(|| (1..=10_000).try_for_each(&mut step).unwrap());
        drop(guard);
        // The initial value of a reduction needs no launch, and of the graph's nodes only one takes `dt`.
        // HIP is given no graphs.
        let each_step = if spec == "cuda" { [3, 1, 1] } else { [5, 0, 0] };
        expected.iter_mut().zip(each_step).for_each(|(count, each)| *count += 10_000 * each);
        assert_eq!((calls(), stand_in.count("waits"), heap.count_total), (expected, waits, 0));
        let mut after = device.counters();
        after.launches -= 30_000;
        assert_eq!((after, delayed.to_vec()?), (before, vec![15_001.0, 14_998.0]));
    }
    Ok(())
}

#[kernel]
fn halve_until_small(x: &mut Array<u32>) {
    while x[0] > 1 {
        for i in 0..x.len() {
            x[i] /= 2;
        }
    }
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn a_while_is_one_launch_of_a_graph_on_cuda() -> Result<()> {
    let device = Device::open("cuda")?;
    let [mut x, mut y] = [64, 8].map(|first| Array::from_slice(&device, [2], &[first, 640]).unwrap());
    halve_until_small(&device, &mut x)?;
    let calls = || [c"cuGraphLaunch", c"cuLaunchKernel", c"cuGraphAddNode"].map(|name| CUDA.calls(name));
    let mut expected = calls();
    let waits = CUDA.count("waits");
    halve_until_small(&device, &mut y)?;
    expected[0] += 1;
    assert_eq!((calls(), CUDA.count("waits")), (expected, waits));
    assert_eq!([x.to_vec()?, y.to_vec()?], [[1, 10], [1, 80]]);
    Ok(())
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn reading_one_simulation_does_not_wait_for_another() -> Result<()> {
    for (spec, stand_in, [follow]) in both([[c"cuStreamWaitEvent", c"hipStreamWaitEvent"]]) {
        let device = Device::open(spec)?;
        let new = || Ok((Stream::new(&device)?, Array::zeros(&device, [2, 1])?, Array::zeros(&device, [1])?));
        let mut simulations: Vec<_> = (0..3).map(|_| new()).collect::<Result<_>>()?;
        let mut step = || simulations.iter_mut().try_for_each(|(stream, x, total)| advance(stream, x, total, 1.0));
        let follows = step().map(|()| stand_in.calls(follow))?;
        (0..9).try_for_each(|_| step())?;
        assert_eq!((stand_in.count("queued"), stand_in.calls(follow)), (60, follows));
        assert_eq!((simulations[1].2.to_vec()?, stand_in.count("queued")), (vec![20.0], 40));
        simulations[2].0.sync()?;
        assert_eq!(stand_in.count("queued"), 20);
        device.sync()?;
        assert_eq!(stand_in.count("queued"), 0);
    }
    Ok(())
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn a_copy_between_two_gpus_is_direct_and_does_not_wait() -> Result<()> {
    for (spec, stand_in, [copy]) in both([[c"cuMemcpyPeerAsync", c"hipMemcpyPeerAsync"]]) {
        let [first, second] = [0, 1].map(|number| Device::open(&format!("{spec}:{number}")).unwrap());
        let before = [stand_in.count("waits"), stand_in.calls(copy)];
        let x = Array::from_slice(&first, [2], &[3, 4])?;
        let through_host = stand_in.count("copies_through_host");
        let there = x.to_device(&second)?;
        assert_eq!(stand_in.count("copies_through_host"), through_host);
        assert_eq!([stand_in.count("waits"), stand_in.calls(copy) - 1], before);
        assert_eq!(there.to_vec()?, [3, 4]);
    }
    Ok(())
}
