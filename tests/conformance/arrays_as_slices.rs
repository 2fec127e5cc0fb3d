//! An `Array` has a slice's methods in a kernel, takes any integer as an index, and can be looped over in parallel.

use std::ops::Index;

use quadrille::prelude::*;
use quadrille::{AccessClass, Plan};

use crate::harness::{array, assert_says, marked_line};

#[func]
fn dot(a: &[i32], b: &[i32]) -> i32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[func]
fn negate(values: &mut [i32]) {
    values.iter_mut().for_each(|x| *x = -*x);
}

#[kernel]
fn products(m: &mut Array<i32, 2>, v: &Array<i32>, out: &mut Array<i32, 2>) {
    for i in 0..m.shape()[0] {
        let mut own = LocalArray::full([3], 1);
        own.copy_from(m.row(i));
        let mut other = own.clone();
        other.sort_unstable_by(|a, b| b.cmp(a));
        out[[i, 0]] = dot(m.row(i), v) + dot(&own, &other);
        out[[i, 1]] = dot(m.index_axis(1, i), v) + v.last().unwrap();
    }
    for j in 1..m.shape()[1] {
        negate(m.index_axis_mut(1, j));
    }
}

#[kernel]
fn planes(cube: &mut Array<i32, 3>, out: &mut Array<i32>) {
    cube.index_axis_mut(2, 1).slice_mut(1..2).fill(-1);
    out[0] = cube.index_axis(1, 2).index_axis(1, 3).iter().sum();
    out[1] = cube.index_axis(2, 3).index_axis(1, 2)[1];
    out[2] = cube.index_axis(1, 1).row(1)[2];
    out[3] = cube.index_axis(2, 1).iter().sum();
    out[4] = cube.get([1, 2, 4]).or(cube.get([-1, 0, 0])).or(cube.get(UVec3::ONE)).copied().unwrap_or(99);
}

#[derive(KernelArgs)]
struct Particles {
    x: Array<i32>,
    v: Array<i32>,
}

#[func]
impl Particles {
    fn stop(&mut self) {
        self.v.fill(0)
    }

    fn fastest(&self) -> i32 {
        self.v.iter().map(|v| v.abs()).max().unwrap_or(0)
    }
}

#[kernel]
fn sweeps(p: &mut Particles, grid: &mut Array<i32, 2>, weights: &Array<i32>) {
    for (x, v) in p.x.iter_mut().zip(&p.v) {
        *x += v;
    }
    for (k, cell) in grid.iter_mut().enumerate() {
        *cell = k as i32;
    }
    let mut total = 0;
    for weight in &weights {
        total += weight;
    }
    for x in p.x.iter_mut().filter(|x| **x % 2 == 0) {
        *x *= total;
    }
    for pair in p.v.chunks_exact_mut(2) {
        pair[0] -= pair[1];
    }
    for [i, j] in ndrange([1..grid.shape()[0], 1..grid.shape()[1] - 1]) {
        grid[[i, j]] *= 10;
    }
    grid.row_mut(0).copy_from(weights);
}

#[kernel]
fn in_turn(p: &mut Particles) {
    for parity in [0, 1] {
        for i in (1 + parity..p.x.len()).step_by(2) {
            p.x[i] += p.x[i - 1];
        }
    }
    for step in std::iter::successors(Some(p.fastest()), |step| (*step > 1).then_some(step / 2)) {
        for x in &mut p.x {
            *x = 2 * *x + step;
        }
    }
    p.stop();
}

#[kernel]
fn exchange(p: &mut Particles) {
    std::mem::swap(&mut p.x, &mut p.v);
}

#[kernel]
fn ping_pong(a: &mut Array<i32>, b: &mut Array<i32>, rounds: usize) {
    let mut from = a;
    let mut to = b;
    #[repeat]
    for _ in 0..rounds {
        for i in 1..from.len() {
            to[i] = from[i - 1] + from[i];
        }
        std::mem::swap(&mut from, &mut to);
    }
}

#[derive(Clone, Copy, KernelValue)]
struct Periodic([i32; 3]);

#[func]
impl Index<i32> for Periodic {
    type Output = i32;

    fn index(&self, at: i32) -> &i32 {
        &self.0[at.rem_euclid(3)]
    }
}

#[func]
fn blurred(values: &[i32]) -> i32 {
    let mut sum = 0;
    for k in 0..3 {
        sum += values[k] * values[k.saturating_sub(1)];
    }
    sum
}

#[kernel]
fn gather(grid: &Array<i32, 2>, at: &Array<u32>, shift: i32, out: &mut Array<i32>) {
    for i in 0..out.len() as u32 {
        let cell = IVec2::new(at[i] as i32, 1);
        let ring = Periodic([1, 2, 3]);
        let mut sum = blurred(grid.row(0));
        for k in -1..1 {
            sum += ring[k];
        }
        out[i] = sum + 100 * grid[cell] + 10_000 * grid[[cell.x + shift, 0]]; // shifted
    }
}

#[derive(KernelArgs)]
struct Line<'a> {
    rest: &'a [i32],
    scale: &'a i32,
    seen: usize,
}

#[func]
impl Iterator for Line<'_> {
    type Item = i32;

    fn next(&mut self) -> Option<i32> {
        let (first, rest) = self.rest.split_first()?;
        self.rest = rest;
        self.seen += 1;
        Some(first * self.scale + self.seen as i32)
    }
}

#[kernel]
fn lines(m: &Array<i32, 2>, out: &mut Array<i32>) -> i32 {
    for (i, out) in out.iter_mut().enumerate() {
        *out = Line { rest: m.row(i), scale: &m[[i, 0]], seen: 0 }.sum();
    }
    out.iter().sum() // long
}

#[kernel]
fn given_a_slice(line: &Line<'_>) -> usize {
    line.seen
}

fn counting<const N: usize>(device: &Device, shape: [usize; N]) -> Array<i32, N> {
    Array::from_slice(device, shape, &(0..shape.iter().product::<usize>() as i32).collect::<Vec<_>>()).unwrap()
}

fn particles(device: &Device) -> Particles {
    Particles { x: array(device, &[1, 2, 3, 4, 5]), v: array(device, &[1, -3, 2, 2, 0]) }
}

cases! {
    fn arrays_and_views_stand_for_slices(device) {
        let mut m = counting(device, [3, 3]);
        let mut out = Array::zeros(device, [3, 2])?;
        products(device, &mut m, &array(device, &[1, 10, 100]), &mut out)?;
        assert_eq!(out.to_vec()?, [211, 730, 589, 841, 1021, 952]);
        assert_eq!(m.to_vec()?, [0, -1, -2, 3, -4, -5, 6, -7, -8]);
    }

    fn a_view_can_fix_any_axis(device) {
        let mut out = Array::zeros(device, [5])?;
        planes(device, &mut counting(device, [2, 3, 4]), &mut out)?;
        assert_eq!(out.to_vec()?, [11 + 23, 23, 18, 1 + 5 + 9 - 3, -1]);
    }

    fn loops_over_arrays_are_parallel(device) {
        let mut p = particles(device);
        let mut grid = Array::zeros(device, [3, 3])?;
        let weights = array(device, &[2, 3, 5]);
        sweeps(device, &mut p, &mut grid, &weights)?;
        assert_eq!((p.x.to_vec()?, p.v.to_vec()?), (vec![20, -1, 5, 60, 5], vec![4, -3, 0, 2, 0]));
        assert_eq!(grid.to_vec()?, [2, 3, 5, 3, 40, 5, 6, 70, 8]);
        assert_says(run!(device, sweeps(&mut p, &mut grid, &array(device, &[1]))), &["`copy_from` differ in shape"]);
    }

    fn a_loop_over_a_rust_array_or_a_sequence_repeats_the_loops_inside_it(device) {
        let mut p = particles(device);
        in_turn(device, &mut p)?;
        assert_eq!(p.x.to_vec()?, [1, 3, 6, 7, 12].map(|x| 2 * (2 * x + 3) + 1));
        assert_eq!(p.v.to_vec()?, [0; 5]);
    }

    fn a_struct_that_a_kernel_makes_can_hold_slices(device) {
        let mut out = Array::zeros(device, [2])?;
        assert_eq!(lines(device, &counting(device, [2, 2]), &mut out)?, 16);
        assert_eq!(out.to_vec()?, [3, 13]);
        let from_host = given_a_slice(device, &Line { rest: &[1], scale: &2, seen: 0 });
        assert_says(from_host.map(drop), &["`line` holds a slice", "pass an `Array`"]);
    }

    fn two_arrays_can_be_swapped(device) {
        let mut a = array(device, &[0, 1, 1, 1]);
        let mut b = array(device, &[0; 4]);
        ping_pong(device, &mut a, &mut b, 3)?;
        assert_eq!((a.to_vec()?, b.to_vec()?), (vec![0, 1, 3, 4], vec![0, 1, 4, 7]));
        let mut p = Particles { x: a, v: b };
        exchange(device, &mut p)?;
        assert_eq!((p.v.to_vec()?, p.x.to_vec()?), (vec![0, 1, 3, 4], vec![0, 1, 4, 7]));
        p.v = array(device, &[1]);
        assert_says(run!(device, exchange(&mut p)), &["swaps differ in shape"]);
    }

    fn an_index_can_be_any_integer_or_a_vector(device) {
        let grid = counting(device, [3, 3]);
        let at = array(device, &[2, 0]);
        let mut out = Array::zeros(device, [2])?;
        gather(device, &grid, &at, 0, &mut out)?;
        assert_eq!(out.to_vec()?, [60_706, 106]);
        assert_says(run!(device, gather(&grid, &at, -1, &mut out)), &["index [-1, 0] is out of bounds for `grid`", "@shifted"]);
    }
}

#[test]
fn loops_over_arrays_need_no_checks() {
    let cpu = Device::open("cpu").unwrap();
    let plan = Plan::new("sm_86").unwrap();
    sweeps(&plan, &mut particles(&cpu), &mut counting(&cpu, [3, 3]), &counting(&cpu, [3])).unwrap();
    let loops = plan.loops();
    assert_eq!(loops.len(), 7, "{plan}");
    assert!(loops.iter().flat_map(|report| &report.classes).all(|own| own.class == AccessClass::Independent), "{plan}");
}

#[test]
fn a_plan_points_out_a_long_serial_loop() {
    let cpu = Device::open("cpu").unwrap();
    let plan = Plan::new("sm_86").unwrap();
    _ = lines(&plan, &counting(&cpu, [2, 2]), &mut counting(&cpu, [2]));
    let found: Vec<_> = plan.serial_code().iter().map(|code| (code.line as usize, code.has_long_loop)).collect();
    assert_eq!(found, [(marked_line(file!(), "long"), true)]);
    assert!(plan.to_string().lines().last().unwrap().contains("serial code, on one thread, with a loop"), "{plan}");
}
