//! What the host does with arrays and structs between launches: fills, clones, shapes, rows and skipped fields.

use std::time::Instant;

use quadrille::prelude::*;
use quadrille::{Error, Graph, Layout, Profiler, Stream, TransferKind};

use crate::harness::{array, assert_says};

/// An element that has padding, and scalars of several sizes.
type Mixed = (u8, f64, [i16; 2]);

fn mixed(k: usize) -> Mixed {
    (k as u8, k as f64, [k as i16, -1])
}

fn layouts() -> impl Iterator<Item = Layout<3>> {
    [[0, 1, 2], [2, 1, 0], [1, 0, 2]].map(Layout::axis_order).into_iter().flat_map(|layout| [layout, layout.planar()])
}

#[kernel]
fn add_row_number(x: &mut Array<u32, 2>, extra_rows: usize) {
    for [i, j] in ndrange([x.shape()[0] + extra_rows, x.shape()[1]]) {
        x[[i, j]] += i as u32;
    }
}

#[derive(KernelArgs)]
struct Run {
    #[kernel_args(skip)]
    name: String,
    x: Array<f32>,
    /// Its type has no `Default`.
    #[kernel_args(skip)]
    started: Instant,
    step: f32,
}

#[derive(KernelArgs)]
struct Pair(#[kernel_args(skip)] f32, Array<f32>);

#[func]
trait Stepped {
    fn step_size(&self) -> f32;
}

#[func]
impl Stepped for Run {
    fn step_size(&self) -> f32 {
        let Self { step, name: _, .. } = self;
        *step
    }
}

#[func]
fn same<A: KernelArgs>(args: &mut A) -> &mut A {
    args
}

#[kernel]
fn advance(run: &mut Run) {
    for i in 0..run.x.len() {
        run.x[i] += Stepped::step_size(run);
    }
}

#[kernel]
fn step_by_a_dot(run: &Run) -> f32 {
    run.step_size()
}

#[kernel]
fn advance_twice(run: &mut Run, pair: &mut Pair, #[comptime] peeks: bool) {
    advance(run);
    advance(same(run));
    let Pair(_, last) = pair;
    last[0] = run.x[0];
    if peeks {
        pair.1[0] = pair.0;
    }
}

cases! {
    fn every_constructor_takes_a_layout(device) {
        let values = Vec::from_iter((0..24).map(mixed));
        for layout in layouts() {
            let given = Array::from_slice_with_layout(device, [2, 3, 4], layout, &values)?;
            let element = |[i, j, k]: [usize; 3]| mixed(12 * i + 4 * j + k);
            let computed = Array::from_fn_with_layout(device, [2, 3, 4], layout, element)?;
            let full = Array::full_with_layout(device, [2, 3, 4], layout, mixed(7))?;
            assert_eq!([given.layout(), computed.layout(), full.layout()], [layout; 3]);
            assert_eq!([given.to_vec()?, computed.to_vec()?], [&values[..]; 2]);
            assert_eq!(full.to_vec()?, [mixed(7); 24]);
        }
    }

    fn fills_clones_and_debug_do_not_wait(device) {
        // The second is longer than what a fill sends from the host.
        let plain = Layout::row_major();
        for (len, layout) in [(0, plain), (9_001, plain), (5, plain.planar())] {
            let mut a = Array::zeros_with_layout(device, [len], layout)?;
            let guard = quadrille::forbid_waits();
            a.fill(mixed(1))?;
            let (b, mut c) = (a.try_clone()?, a.clone());
            a.fill(mixed(2))?;
            let allocations = device.counters().allocations;
            c.clone_from(&a);
            assert_eq!(device.counters().allocations, allocations);
            assert_eq!(format!("{b:?}").contains("planar: true"), layout.is_planar());
            drop(guard);
            assert_eq!([a.to_vec()?, b.to_vec()?, c.to_vec()?], [2, 1, 2].map(|k| vec![mixed(k); len]));
        }
        let mut single = Array::zeros(device, [])?;
        single.fill(3u8)?;
        assert_eq!(single.to_vec()?, [3]);
        Array::zeros(device, [4])?.fill(())?;
    }

    fn a_reshape_keeps_the_row_major_order(device) {
        let values = Vec::from_iter((0..24).map(mixed));
        for layout in layouts() {
            let a = Array::from_slice_with_layout(device, [2, 3, 4], layout, &values)?;
            let before = device.counters();
            let flat = a.reshape([24])?;
            let is_row_major = layout.axes() == [0, 1, 2];
            assert_eq!(device.counters().syncs - before.syncs, u64::from(!is_row_major));
            let wide = a.into_shape([4, 6])?;
            assert_eq!(device.counters().allocations - before.allocations, 2 - u64::from(is_row_major));
            assert_eq!((flat.to_vec()?, wide.read_row(1)?), (values.clone(), values[6..12].to_vec()));
            assert_says(wide.reshape([5, 5]).map(drop), &["[4, 6] has 24 elements", "[5, 5]"]);
            assert_says(wide.reshape([usize::MAX, 2]).map(drop), &["has 24 elements"]);
        }
        let mut x = array(device, &[0; 6]).into_shape([3, 2])?;
        add_row_number(device, &mut x, 0)?;
        assert_eq!(x.to_vec()?, [0, 0, 1, 1, 2, 2]);
    }

    fn rows_and_ranges_leave_the_rest_alone(device) {
        for layout in layouts() {
            let mut expected = Vec::from_iter((0..30).map(mixed));
            let mut a = Array::from_slice_with_layout(device, [5, 2, 3], layout, &expected)?;
            let fresh = Vec::from_iter((100..112).map(mixed));
            let guard = quadrille::forbid_waits();
            a.write_range(2..=3, &fresh)?;
            a.write_row(0, &fresh[3..9])?;
            a.fill_row(3, mixed(9))?;
            a.fill_range(5.., mixed(8))?;
            assert!(matches!(a.read_row(0), Err(Error::ForbiddenWait { .. })));
            drop(guard);
            expected[12..24].copy_from_slice(&fresh);
            expected[..6].copy_from_slice(&fresh[3..9]);
            expected[18..24].fill(mixed(9));
            assert_eq!([a.to_vec()?, a.read_range(..)?], [&expected[..]; 2]);
            assert_eq!([a.read_row(4)?, a.read_range(1..3)?], [&expected[24..], &expected[6..18]]);
            assert!(a.read_range(2..2)?.is_empty());
        }
    }

    fn only_the_row_is_moved(device) {
        for layout in [Layout::row_major(), Layout::column_major()] {
            let mut a = Array::zeros_with_layout(device, [1000, 3], layout)?;
            let profiler = Profiler::start(device)?;
            a.write_row(7, &[1u32, 2, 3])?;
            assert_eq!(a.read_row(7)?, [1, 2, 3]);
            let profile = profiler.finish()?;
            let moved = |kind| profile.transfers.iter().filter(|it| it.kind == kind).map(|it| it.bytes).sum::<u64>();
            assert_eq!([moved(TransferKind::ToDevice), moved(TransferKind::ToHost)], [12; 2]);
        }
    }

    fn wrong_rows_are_errors(device) {
        let mut a = Array::<u8, 2>::zeros(device, [3, 2])?;
        assert_says(a.read_row(usize::MAX).map(drop), &["is out of bounds", "[3, 2]"]);
        assert_says(a.fill_range(1..=usize::MAX, 0), &["is out of bounds"]);
        assert_says(a.fill_range(a.len() / 3..1, 0), &["2..1 ends before it starts"]);
        assert_says(a.write_row(1, &[1, 2, 3]), &["has 2 elements", "the slice has 3"]);
        assert_says(Array::<u8, 0>::zeros(device, [])?.fill_range(.., 0), &["no axes"]);
        let empty = Array::<u8, 2>::zeros_with_layout(device, [3, 0], Layout::column_major().planar())?;
        assert!(empty.read_row(1)?.is_empty());
    }

    fn rows_keep_their_order_in_a_graph_and_are_skipped_behind_a_fault(device) {
        let stream = Stream::new(device)?;
        let mut graph = Graph::new(&stream)?;
        for layout in [Layout::row_major(), Layout::column_major()] {
            let mut x = Array::zeros_with_layout(device, [3, 2], layout)?;
            for round in 0..2 {
                graph.run(|on| {
                    x.fill(10)?;
                    add_row_number(on, &mut x, 0)?;
                    x.write_row(1, &[round, 7])?;
                    add_row_number(on, &mut x, 0)
                })?;
                assert_eq!(x.to_vec()?, [10, 10, round + 1, 8, 14, 14]);
            }
            let mut faulty = Array::zeros(device, [1, 1])?;
            let outcome = graph.run(|on| {
                add_row_number(on, &mut faulty, 1)?;
                x.fill_row(0, 99)?;
                x.write_row(2, &[99, 99])
            });
            assert!(matches!(outcome.and_then(|()| stream.sync()), Err(Error::Fault { .. })));
            assert_eq!(x.to_vec()?, [10, 10, 2, 8, 14, 14]);
        }
    }

    fn a_skipped_field_is_for_the_host_alone(device) {
        let mut run = Run { name: "first".into(), x: array(device, &[1.0]), started: Instant::now(), step: 0.5 };
        let mut pair = Pair(9.0, array(device, &[0.0]));
        advance_twice(device, &mut run, &mut pair, false)?;
        assert_eq!((pair.1.to_vec()?, &*run.name), (vec![2.0], "first"));
        assert!(run.started <= Instant::now());
        let outcome = advance_twice(device, &mut run, &mut pair, true);
        assert_says(outcome, &["the field `0` of `Pair` is for the host alone"]);
        assert_says(step_by_a_dot(device, &run).map(drop), &["has no `Default`", "`Trait::method(..)`"]);
    }
}
