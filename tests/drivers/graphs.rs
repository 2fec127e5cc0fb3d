//! The driver calls of graphs.

use quadrille::prelude::*;
use quadrille::{Graph, Result, Stream, forbid_waits};

use crate::failures::add;
use crate::stand_in::{CUDA, HIP};

#[kernel]
fn step(now: &Array<u32>, next: &mut Array<u32>) {
    for i in 0..4 {
        next[i] = now[i] + 1;
    }
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn a_warm_run_with_a_swap_a_copy_and_a_fill_is_one_launch_on_cuda() -> Result<()> {
    let device = Device::open("cuda")?;
    for mut graph in [Graph::new(&device)?, Graph::new(&Stream::new(&device)?)?] {
        let [mut a, mut b, mut saved] = [0; 3].map(|_| Array::zeros(&device, [4]).unwrap());
        let mut run = |number: u32| {
            graph.run(|on| {
                step(on, &a, &mut b)?;
                saved.copy_from(&a)?;
                a.copy_from_slice(&[number; 4])?;
                std::mem::swap(&mut a, &mut b);
                Ok(())
            })
        };
        (0..10).try_for_each(&mut run)?;
        let calls = || {
            [
                c"cuGraphLaunch",
                c"cuLaunchKernel",
                c"cuMemcpyDtoDAsync",
                c"cuMemcpyHtoDAsync",
                c"cuGraphExecKernelNodeSetParams",
                c"cuGraphCreate",
            ]
            .map(|name| CUDA.calls(name))
        };
        let mut expected = calls();
        let guard = forbid_waits();
        let heap = allocation_counter::measure(|| (10..110).try_for_each(&mut run).unwrap());
        drop(guard);
        // Only the node that carries the values of the fill is updated.
        expected[0] += 100;
        expected[4] += 100;
        assert_eq!((calls(), heap.count_total), (expected, 0));
        assert_eq!([a.to_vec()?, b.to_vec()?, saved.to_vec()?], [[110; 4], [109; 4], [109; 4]]);
    }
    Ok(())
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn ever_new_sequences_and_arrays_keep_a_bounded_set_of_graphs() -> Result<()> {
    let device = Device::open("cuda")?;
    let mut arrays: Vec<_> = (0..50).map(|_| Array::zeros(&device, [4])).collect::<Result<_>>()?;
    let mut graph = Graph::new(&device)?;
    let instantiated = || CUDA.calls(c"cuGraphInstantiateWithFlags");
    let live = || instantiated() - CUDA.calls(c"cuGraphExecDestroy");
    let before = [instantiated(), live()];
    arrays.iter_mut().try_for_each(|x| graph.run(|on| add(on, x, 1)))?;
    assert_eq!(instantiated(), before[0] + 4);
    (1..=40).try_for_each(|count| graph.run(|on| (0..count).try_for_each(|_| add(on, &mut arrays[0], 1))))?;
    assert_eq!(live(), before[1] + 16);
    drop(graph);
    assert_eq!((live(), arrays[0].to_vec()?, arrays[49].to_vec()?), (before[1], vec![821; 4], vec![1; 4]));
    Ok(())
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn a_long_graph_that_keeps_changing_does_not_crash_hip() -> Result<()> {
    let device = Device::open("hip")?;
    let mut x = Array::zeros(&device, [4])?;
    let mut graph = Graph::new(&device)?;
    (1..=2).try_for_each(|amount| graph.run(|on| (0..2500).try_for_each(|_| add(on, &mut x, amount))))?;
    assert_eq!((x.to_vec()?, HIP.calls(c"hipGraphLaunch")), (vec![7500; 4], 0));
    Ok(())
}
