//! Recording launches, and replaying them.

use quadrille::algorithms::RadixSort;
use quadrille::prelude::*;
use quadrille::{Error, Graph, Stream, forbid_waits};

use crate::harness::{array, assert_says, loaded};
use crate::waits::{add, poke};

#[derive(KernelArgs)]
struct State {
    x: Array<f32>,
    gain: (f32, f32),
    #[comptime]
    stride: usize,
    total: Array<f32>,
}

#[kernel]
fn advance(state: &mut State, count: usize, dt: f32) {
    let mut total = 0.0;
    for i in (0..count).step_by(state.stride) {
        state.x[i] += dt * state.gain.0 + state.gain.1;
        total += state.x[i];
    }
    state.total[0] = total;
}

#[kernel]
fn through_shared(x: &mut Array<u32>, #[comptime] bytes: usize) {
    #[block_dim(8)]
    for i in 0..x.len() {
        let mut tile = SharedArray::<u8>::new([bytes]);
        tile[bytes - 1 - i] = 1;
        block::sync();
        x[i] += tile[bytes - 1] as u32;
    }
}

#[kernel]
fn set_one(x: &mut Array<u32>, at: usize) {
    x[at] = 1; // set
}

#[kernel]
fn poke_then_fill(x: &mut Array<u32>, at: usize) {
    for i in 0..2 {
        x[i * at] = 1;
    }
    for i in 0..x.len() {
        x[i] = 5;
    }
}

#[kernel]
fn look_up(table: [u64; 600], x: &mut Array<u64>) {
    x[0] = table[x[0] as usize % 600];
}

#[kernel(unchecked)]
unsafe fn set_unchecked(x: &mut Array<u32>, at: usize) {
    x[at] = 1;
}

cases! {
    fn recording_runs_nothing_and_each_replay_runs_all(device) {
        let (mut x, mut keys, mut sort) = (array(device, &[1, 2]), array(device, &[3u32, 1, 2]), RadixSort::new(device, 3)?);
        let mut order = array(device, &[0u8, 1, 2]);
        let mut graph = Graph::record(device, |on| {
            add(on, &mut x, 10)?;
            poke(on, &mut x, 1)?;
            sort.sort_by_low_bits(on, &mut keys, &mut order, 4)
        })?;
        assert_eq!((device.counters().launches, x.to_vec()?), (0, vec![1, 2]));
        let (before, guard) = (device.counters(), forbid_waits());
        (0..3).try_for_each(|_| graph.replay())?;
        drop(guard);
        let after = device.counters();
        assert_eq!((after.launches, after.reservations), (3 * graph.launches() as u64, before.reservations));
        assert_eq!((x.to_vec()?, keys.to_vec()?, order.to_vec()?), (vec![34, 35], vec![1, 2, 3], vec![1, 2, 0]));
        x.copy_from_slice(&[0, 100])?;
        graph.replay()?;
        add(device, &mut x, 1)?;
        assert_eq!(x.to_vec()?, [12, 112]);
        Graph::record(device, |_| Ok(()))?.replay()?;
    }

    fn values_can_change_between_replays(device) {
        let mut state = State { x: Array::zeros(device, [300])?, gain: (1.0, 0.0), stride: 1, total: array(device, &[9.0]) };
        let mut graph = Graph::record(device, |on| advance(on, &mut state, 0, 1.0).and_then(|()| advance(on, &mut state, 2, 1.0)))?;
        let total = |graph: &mut Graph| graph.replay().and_then(|()| Ok(state.total.to_vec()?[0]));
        assert_eq!(total(&mut graph)?, 2.0);
        graph.set("advance", "dt", 0.5f32)?;
        assert_eq!(total(&mut graph)?, 3.0);
        // A loop that was empty now has several blocks, and the other has none.
        graph.set_at(0, "count", 300usize)?;
        graph.set_at(1, "count", 0usize)?;
        assert_eq!(total(&mut graph)?, 0.0);
        graph.set("advance", "state.gain", (2.0f32, 1.0f32))?;
        graph.set_at(1, "count", 200usize)?;
        assert_eq!((total(&mut graph)?, loaded(device)), (3.0 + 200.0 * 4.5, 1));

        assert_says(graph.set("advanse", "dt", 1f32), &["no launch of `advanse`", "`advance`"]);
        assert_says(graph.set("advance", "dx", 1f32), &["`dx`", "`count`, `dt`, `state.gain`"]);
        assert_says(graph.set("advance", "dt", 1f64), &["its type is `f32`, not `f64`"]);
        assert_says(graph.set("advance", "state.stride", 2usize), &["a constant"]);
        assert_says(graph.set_at(2, "dt", 1f32), &["has 2 launches"]);
    }

    fn replays_that_are_enqueued_keep_their_values(device) {
        let (mut x, mut y) = (array(device, &[0]), array(device, &[0]));
        let mut graph = Graph::record(device, |on| add(on, &mut x, 0).and_then(|()| look_up(on, [0; 600], &mut y)))?;
        for round in 0..4 {
            graph.set("add", "amount", 10u32.pow(round))?;
            graph.set("look_up", "table", std::array::from_fn::<_, 600, _>(|k| k as u64 + 140 + u64::from(round)))?;
            graph.replay()?;
        }
        assert_eq!((x.to_vec()?, y.to_vec()?), (vec![1111], vec![566]));
    }

    fn shared_memory_is_checked_and_opted_into_at_recording(device) {
        let (mut x, limit) = (array(device, &[0; 4]), device.limits().shared_bytes);
        let refused = Graph::record(device, |on| through_shared(on, &mut x, limit + 4)).unwrap_err();
        assert!(matches!(refused, Error::SharedMemoryExceeded { requested, .. } if requested == limit + 4), "{refused}");
        Graph::record(device, |on| through_shared(on, &mut x, limit))?.replay()?;
        assert_eq!(x.to_vec()?, [1; 4]);
    }

    fn a_graph_refuses_to_run_once_an_array_is_dropped(device) {
        let (mut x, mut y) = (array(device, &[1]), array(device, &[2]));
        let mut graph = Graph::record(device, |on| add(on, &mut y, 1).and_then(|()| set_one(on, &mut x, 0)))?;
        graph.replay()?;
        drop(x);
        let successor = array(device, &[7]);
        assert_says(graph.replay(), &["array `x`, of kernel `set_one`, has been dropped", "@replay"]); // replay
        assert_eq!((successor.to_vec()?, y.to_vec()?, device.counters().bytes_in_use), (vec![7], vec![3], 8));
        assert_says(Graph::record(device, |on| add(on, &mut array(device, &[1]), 1)).map(drop), &["has been dropped"]);
    }

    fn what_cannot_be_recorded_is_refused(device) {
        let (mut x, other) = (array(device, &[1]), Device::open("cpu")?);
        assert_says(Graph::record(device, |_| x.to_vec().map(drop)).map(drop), &["would wait", "@read"]); // read
        assert_says(Graph::record(&other, |on| add(on, &mut x, 1)).map(drop), &["on another device"]);
        // SAFETY: the index is in bounds, and stays so.
        let mut graph = Graph::record(device, |on| unsafe { set_unchecked(on, &mut x, 0) })?;
        assert_says(graph.set("set_unchecked", "at", 9usize), &["`unchecked`"]);
        assert_says(graph.replay_on(&Stream::new(&other)?), &["another device"]);
    }

    fn a_fault_in_a_replay_comes_back_once_and_ends_only_its_kernel(device) {
        let (mut x, mut y) = (array(device, &[0; 3]), array(device, &[0]));
        let mut graph = Graph::record(device, |on| poke_then_fill(on, &mut x, 8).and_then(|()| add(on, &mut y, 1)))?;
        let faulted = graph.replay();
        graph.set("poke_then_fill", "at", 1usize)?;
        graph.replay()?;
        assert_says(faulted.and_then(|()| device.sync()), &["`poke_then_fill`", "index [8]"]);
        assert_eq!((x.to_vec()?, y.to_vec()?), (vec![5; 3], vec![2]));

        let mut graph = Graph::record(device, |on| set_one(on, &mut x, 0))?;
        graph.set("set_one", "at", 3usize)?;
        assert_says(graph.replay().and_then(|()| device.sync()), &["index [3]", "@set"]);
        graph.set("set_one", "at", 2usize)?;
        graph.replay()?;
        assert_eq!(x.to_vec()?, [5, 5, 1]);
    }

    fn a_graph_moves_between_streams_and_threads(device) {
        let (mut x, streams) = (array(device, &[0; 500]), [Stream::new(device)?, Stream::new(device)?]);
        let mut graph = Graph::record(device, |on| add(on, &mut x, 1))?;
        std::thread::scope(|scope| {
            let replays = scope.spawn(|| (0..10).try_for_each(|_| streams.iter().try_for_each(|on| graph.replay_on(on)).and(graph.replay())));
            // No read sees half of a replay, and no launch loses an update to one.
            for _ in 0..10 {
                let seen = add(device, &mut x, 100).and_then(|()| x.to_vec()).unwrap();
                assert!(seen.iter().all(|&value| value == seen[0]));
            }
            replays.join().unwrap()
        })?;
        assert_eq!(x.to_vec()?, [1030; 500]);
    }
}
