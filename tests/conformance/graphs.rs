//! A graph's closure means what it would mean on the device itself.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use quadrille::algorithms::RadixSort;
use quadrille::prelude::*;
use quadrille::{Error, Graph, Result, Stream, forbid_waits};

use crate::harness::{array, assert_says, loaded, on_devices_with};
use crate::streams::fold_into;
use crate::waits::add;

#[kernel]
fn step(now: &Array<u32>, next: &mut Array<u32>) {
    for i in 0..now.len() {
        next[i] = now[i] + 1;
    }
}

#[kernel]
fn advance(x: &mut Array<f32>, total: &mut Array<f32>, count: usize, dt: f32) {
    let mut sum = 0.0;
    for i in 0..count {
        x[i] += dt;
        sum += x[i];
    }
    total[0] = sum;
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
fn look_up(table: [u64; 600], x: &mut Array<u64>) {
    x[0] = table[x[0] as usize % 600];
}

/// Four arrays, and the value that each should have.
struct Model {
    arrays: [Array<u32>; 4],
    expected: [u32; 4],
    rng: fastrand::Rng,
}

impl Model {
    /// Does one thing at random, in a closure whose launcher is `on`.
    fn act(&mut self, on: &impl Launcher, stream: &Stream, inner: &mut Graph, other: &Device) -> Result<()> {
        let device = stream.device();
        let from = self.rng.usize(..4);
        let to = (from + self.rng.usize(1..4)) % 4;
        let [source, target] = self.arrays.get_disjoint_mut([from, to]).unwrap();
        let given = self.expected[from];
        let fold = |value: u32| value.wrapping_mul(3).wrapping_add(given);
        let before = self.expected[to];
        let value = self.rng.u32(..100);
        self.expected[to] = match self.rng.usize(..20) {
            0 | 1 => target.copy_from(source).map(|()| given)?,
            2 | 3 => target.copy_from_slice(&[value]).map(|()| value)?,
            4 => Array::full(device, [1], value).map(|fresh| *target = fresh).map(|()| value)?,
            5 => fold_into(on, &source.to_device(device)?, target).map(|()| fold(before))?,
            6 => fold_into(device, source, target).map(|()| fold(before))?,
            7 => fold_into(stream, source, target).map(|()| fold(before))?,
            8 => target.copy_from(&source.to_device(other)?).map(|()| given)?,
            9 => {
                let both =
                    |nested: &quadrille::Recorder| fold_into(nested, source, target).and(fold_into(on, source, target));
                inner.run(both).map(|()| fold(fold(before)))?
            }
            10 => {
                assert_eq!(source.start_read()?.wait()?, [given]);
                target.to_vec().inspect(|seen| assert_eq!(seen, &[before]))?[0]
            }
            11 => {
                let elsewhere = || inner.run(|nested| fold_into(nested, source, target));
                std::thread::scope(|scope| scope.spawn(elsewhere).join().unwrap()).map(|()| fold(before))?
            }
            12 => {
                std::mem::swap(source, target);
                self.expected[from] = before;
                given
            }
            _ => fold_into(on, source, target).map(|()| fold(before))?,
        };
        Ok(())
    }
}

cases! {
    fn a_double_buffer_can_copy_or_swap(device) {
        for mut graph in [Graph::new(device)?, Graph::new(&Stream::new(device)?)?] {
            let [mut a, mut b] = [100, 0].map(|first| array(device, &[first; 5]));
            let guard = forbid_waits();
            for _ in 0..10 {
                graph.run(|on| step(on, &a, &mut b).and_then(|()| a.copy_from(&b)))?;
            }
            for _ in 0..10 {
                graph.run(|on| step(on, &a, &mut b).map(|()| std::mem::swap(&mut a, &mut b)))?;
            }
            for _ in 0..10 {
                graph.run(|on| step(on, &a, &mut b))?;
                std::mem::swap(&mut a, &mut b);
            }
            drop(guard);
            assert_eq!([a.to_vec()?, b.to_vec()?], [[130; 5], [129; 5]]);
        }
        assert_eq!(device.counters().launches, 60);
    }

    fn each_run_sees_new_values(device) {
        let mut x = Array::zeros(device, [300])?;
        let mut total = array(device, &[9.0]);
        let mut graph = Graph::new(device)?;
        // A loop that is empty in one run has several blocks in another.
        for (counts, dt, expected) in [([0, 2], 1.0, 2.0), ([0, 2], 0.5, 3.0), ([300, 0], 0.5, 0.0), ([300, 200], 2.0, 903.0)] {
            graph.run(|on| counts.into_iter().try_for_each(|count| advance(on, &mut x, &mut total, count, dt)))?;
            assert_eq!(total.to_vec()?, [expected]);
        }
        assert_eq!(loaded(device), 1);
    }

    fn runs_that_are_enqueued_keep_their_values(device) {
        let mut x = array(device, &[0]);
        let mut y = array(device, &[0]);
        let mut graph = Graph::new(device)?;
        for round in 0..4 {
            let table = std::array::from_fn(|k| k as u64 + 140 + u64::from(round));
            graph.run(|on| add(on, &mut x, 10u32.pow(round)).and_then(|()| look_up(on, table, &mut y)))?;
        }
        assert_eq!((x.to_vec()?, y.to_vec()?), (vec![1111], vec![566]));
    }

    fn an_algorithm_and_copies_of_any_size_keep_their_places(device) {
        let mut keys = array(device, &[0u32; 3]);
        let mut order = array(device, &[0u8; 3]);
        let mut sort = RadixSort::new(device, 3)?;
        let mut graph = Graph::new(device)?;
        graph.run(|on| {
            keys.copy_from_slice(&[3, 1, 2]).and(order.copy_from_slice(&[0, 1, 2]))?;
            sort.sort_by_low_bits(on, &mut keys, &mut order, 4)
        })?;
        assert_eq!((keys.to_vec()?, order.to_vec()?), (vec![1, 2, 3], vec![1, 2, 0]));
        for len in [0, 1, 15, 16, 17, 600, 2100] {
            let values: Vec<u8> = (0..len).map(|k| (k % 251 + 1) as u8).collect();
            let [mut from, mut to] = [0; 2].map(|_| Array::zeros(device, [len]).unwrap());
            graph.run(|_| from.copy_from_slice(&values).and(to.copy_from(&from)).and(from.copy_from_slice(&vec![0; len])))?;
            assert_eq!((to.to_vec()?, from.to_vec()?), (values, vec![0; len]));
        }
    }

    fn whatever_else_the_closure_does_keeps_its_order(device) {
        let stream = Stream::new(device)?;
        let other = Device::open("cpu,threads=1")?;
        let expected = [1, 2, 3, 4];
        let arrays = expected.map(|value| array(device, &[value]));
        let mut model = Model { arrays, expected, rng: fastrand::Rng::with_seed(13) };
        let mut graphs = [Graph::new(device)?, Graph::new(&stream)?];
        for run in 0..60 {
            graphs.swap(0, 1);
            let [outer, inner] = &mut graphs;
            outer.run(|on| (0..run % 11).try_for_each(|_| model.act(on, &stream, inner, &other)))?;
        }
        assert_eq!(model.arrays.map(|array| array.to_vec().unwrap()[0]), model.expected);
    }

    fn the_work_before_an_error_or_a_panic_runs(device) {
        let mut x = array(device, &[0; 4]);
        let mut graph = Graph::new(device)?;
        let limit = device.limits().shared_bytes;
        let refused = graph.run(|on| through_shared(on, &mut x, limit).and(through_shared(on, &mut x, limit + 4))).unwrap_err();
        assert!(matches!(refused, Error::SharedMemoryExceeded { requested, .. } if requested == limit + 4), "{refused}");
        let panics = || graph.run(|on| add(on, &mut x, 10).map(|()| std::panic::resume_unwind(Box::new(()))));
        assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
        graph.run(|on| add(on, &mut x, 100))?;
        assert_eq!(x.to_vec()?, [111; 4]);
        assert_says(Graph::new(&Device::open("cpu")?)?.run(|on| add(on, &mut x, 1)), &["on another device"]);
        assert_says(Graph::new(&Plan::new("cpu")?).map(drop), &["a `Device` or a `Stream`"]);
    }

    fn threads_can_hand_an_array_round_in_the_middle_of_their_runs(device) {
        let shared = Mutex::new(array(device, &[0]));
        let work = || {
            let mut graph = Graph::new(device)?;
            let mut next = array(device, &[0]);
            let mut turn = |on: &quadrille::Recorder| {
                let mut now = shared.lock().unwrap();
                step(on, &now, &mut next).map(|()| std::mem::swap(&mut *now, &mut next))
            };
            (0..10).try_for_each(|_| graph.run(|on| (0..5).try_for_each(|_| turn(on).map(|()| std::thread::yield_now()))))
        };
        std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(work)).into_iter().try_for_each(|it| it.join().unwrap()))?;
        assert_eq!(shared.into_inner().unwrap().to_vec()?, [150]);
    }
}

#[test]
fn temporaries_and_fills_need_no_more_memory_in_a_graph() {
    on_devices_with(",memory=128K", |device| {
        let mut sum = array(device, &[0]);
        let guard = forbid_waits();
        Graph::new(device)?.run(|on| {
            (0..20).try_for_each(|_| {
                let mut temporary = Array::zeros(device, [12_000])?;
                temporary.copy_from_slice(&[1; 12_000])?;
                fold_into(on, &temporary, &mut sum)
            })
        })?;
        drop(guard);
        assert_eq!(sum.to_vec()?, [3u32.pow(20) / 2]);
        Ok(())
    });
}
