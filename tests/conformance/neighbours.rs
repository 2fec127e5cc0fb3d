//! Elements of several scalars, which a CPU lane loads and stores together.

use std::fmt::Debug;

use quadrille::prelude::*;
use quadrille::{Layout, Result};

use crate::harness::assert_each;

#[derive(Clone, Copy, Debug, KernelValue)]
struct Mixed {
    x: f32,
    y: f32,
    id: u32,
    z: Vec2,
    wide: [f64; 3],
    flag: bool,
}

#[kernel]
fn shuffle<T: KernelValue>(from: &Array<T>, order: &Array<u32>, copied: &mut Array<T>, moved: &mut Array<T>) {
    for i in 0..from.len() {
        copied[i] = from[i];
    }
    for i in 0..from.len() {
        if i < 32 || i % 5 != 0 {
            moved[order[i] as usize] = from[order[from.len() - 1 - i] as usize];
        }
    }
}

fn check_shuffle<T: KernelValue + Debug>(device: &Device, layout: Layout<1>, make: impl Fn(usize) -> T) -> Result<()> {
    let (len, order) = (61, |i| i * 17 % 61);
    let [mut from, mut copied, mut moved] = [(); 3].map(|()| Array::zeros_with_layout(device, [len], layout).unwrap());
    from.copy_from_slice(&(0..len).map(&make).collect::<Vec<_>>())?;
    moved.copy_from_slice(&vec![make(99); len])?;
    run!(device, shuffle(&from, &Array::from_fn(device, [len], |[i]| order(i) as u32)?, &mut copied, &mut moved))?;
    let (all, moved): (Vec<_>, _) = ((0..len).collect(), moved.to_vec()?);
    assert_each(&all, &copied.to_vec()?, &make);
    let found: Vec<T> = all.iter().map(|&i| moved[order(i)]).collect();
    assert_each(&all, &found, |i| make(if i < 32 || i % 5 != 0 { order(len - 1 - i) } else { 99 }));
    Ok(())
}

/// Each access depends on the one before it, by a name of its own or by another.
#[func]
fn in_order(m: &mut [f32], a: usize, b: usize) -> f32 {
    m[a] = m[a + 1] + m[a + 2];
    m[a + 1] = m[a] * 2.0;
    let early = m[b + 1];
    m[a + 2] = early;
    m[b] = m[a + 2] + 1.0;
    m[a + 2] += m[a + 1];
    m[a + 3] + m[a] + early
}

#[kernel]
fn each_in_order(m: &mut Array<f32, 2>, out: &mut Array<f32>) {
    for i in 0..out.len() {
        out[i] = in_order(&mut m.row_mut(i)[..], i % 2, i % 3);
    }
}

#[kernel]
fn read_often(points: &Array<Vec3>, out: &mut Array<f32>) {
    for i in 0..out.len() {
        let mut sum = 0.0;
        #[unroll]
        for _ in 0..128 {
            sum += points[i].x * points[i].y;
        }
        out[i] = sum;
    }
}

cases! {
    fn hundreds_of_loads_can_share_one_access(device) {
        let points = Array::from_fn(device, [19], |[i]| vec3(i as f32, 2.0, 7.0))?;
        let mut out = Array::zeros(device, [19])?;
        run!(device, read_often(&points, &mut out))?;
        assert_eq!(out.to_vec()?, (0..19).map(|i| 256.0 * i as f32).collect::<Vec<_>>());
    }

    fn elements_of_any_length_move_whole(device) {
        let (plain, number) = (Layout::row_major(), |i: usize, k: usize| (10 * i + k) as f32);
        check_shuffle(device, plain, |i| Vec2::from_fn(|k| number(i, k)))?;
        check_shuffle(device, plain, |i| Vec3::from_fn(|k| number(i, k)))?;
        check_shuffle(device, plain, |i| std::array::from_fn::<_, 7, _>(|k| number(i, k) as i32))?;
    }

    fn fields_of_several_types_move_whole(device) {
        for layout in [Layout::row_major(), Layout::row_major().planar()] {
            check_shuffle(device, layout, |i| {
                let (x, wide) = (i as f32, [0.5, 0.25, 0.125].map(|part| i as f64 + part));
                Mixed { x, y: -x, id: 3 * i as u32, z: vec2(x + 0.5, x * x), wide, flag: i % 3 == 0 }
            })?;
        }
    }

    fn neighbouring_accesses_keep_their_order(device) {
        let mut rows: Vec<f32> = (0..30 * 5).map(|k| (k * k % 23) as f32).collect();
        let (mut m, mut out) = (Array::from_slice(device, [30, 5], &rows)?, Array::zeros(device, [30])?);
        run!(device, each_in_order(&mut m, &mut out))?;
        let expected: Vec<f32> = rows.chunks_mut(5).enumerate().map(|(i, row)| in_order(row, i % 2, i % 3)).collect();
        assert_eq!((m.to_vec()?, out.to_vec()?), (rows, expected));
    }
}
