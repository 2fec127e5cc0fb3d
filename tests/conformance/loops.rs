//! What parallel loops run over, and the code between them.

use quadrille::prelude::*;

use crate::harness::array;

#[kernel]
fn saxpy(a: f32, x: &Array<f32>, y: &mut Array<f32>) {
    for i in 0..x.len() {
        y[i] += a * x[i];
    }
}

#[kernel]
fn mark_ranges(start: i32, end: i32, step: usize, marks: &mut Array<u32>) {
    for i in start..end {
        marks[(i + 50) as usize] += 1;
    }
    for i in (start..=end).step_by(step) {
        marks[(i + 50) as usize] += 10;
    }
    for i in (start..end).rev().step_by(3) {
        marks[(i + 50) as usize] += 100;
    }
}

#[kernel]
fn number(out: &mut Array<[usize; 3], 3>) {
    for index in ndrange(out.shape()) {
        out[index] = index;
    }
}

#[kernel]
fn compact(x: &Array<i32>, count: &mut Array<usize>, kept: &mut Array<i32>) {
    count[0] = 0;
    for i in 0..x.len() {
        if x[i] % 3 == 0 {
            kept[atomic::add(&mut count[0], 1)] = x[i];
        }
    }
    let factor = x[2];
    for i in 0..count[0] {
        kept[i] *= factor;
    }
}

#[kernel]
fn prefix_sums(x: &mut Array<u64>, #[comptime] in_order: bool) {
    #[serial(in_order)]
    for i in 1..x.len() {
        x[i] += if in_order { x[i - 1] } else { 1 };
    }
}

#[kernel]
fn substeps(x: &mut Array<u32>, y: &mut Array<u32>) {
    let n = x.len();
    #[unroll]
    for step in 1..=3 {
        for i in 0..n {
            y[i] = x[(i + 1) % n] + step;
        }
        for i in 0..n {
            x[i] = y[i] * 2;
        }
    }
}

#[kernel]
fn stencil(u: &Array<f32, 2>, out: &mut Array<f32, 2>) {
    let [n, m] = u.shape();
    for [i, j] in ndrange([n, m]) {
        let inside = i > 0 && j > 0 && i + 1 < n && j + 1 < m;
        out[[i, j]] = if inside {
            u[[i - 1, j]] + u[[i + 1, j]] + u[[i, j - 1]] + u[[i, j + 1]]
        } else {
            u[[n - 1 - i, m - 1 - j]]
        };
    }
}

#[kernel]
fn strided(x: &Array<u16>, out: &mut Array<u16>) {
    let n = out.len() / 2;
    for i in 0..n {
        out[2 * (n - 1 - i)] = x[2 * i] + x[3 * i + 1] + x[4 * i] + x[5 * i] + x[n - i] + x[i * i % n];
    }
}

#[kernel(unchecked)]
unsafe fn reverse(x: &Array<u32>, y: &mut Array<u32>) {
    for i in 0..x.len() {
        y[i] = x[x.len() - 1 - i];
    }
}

#[kernel]
fn switched_off(x: &mut Array<u32>, #[comptime] enabled: bool) {
    if enabled {
        x[0] = 1;
    }
}

cases! {
    fn a_kernel_may_have_nothing_to_do(device) {
        let mut x = Array::zeros(device, [1])?;
        run!(device, switched_off(&mut x, false))?;
        assert_eq!(x.to_vec()?, [0]);
    }

    fn every_length_has_its_tail(device) {
        for n in [0, 1, 7, 8, 9, 31, 130, 20_011] {
            let (x, mut y) = (Array::from_fn(device, [n], |[i]| i as f32)?, Array::full(device, [n + 2], 1.0)?);
            saxpy(device, 2.0, &x, &mut y)?;
            assert_eq!(
                y.to_vec()?,
                (0..n + 2).map(|i| if i < n { 1.0 + 2.0 * i as f32 } else { 1.0 }).collect::<Vec<_>>()
            );
        }
    }

    fn ranges_may_be_negative_stepped_empty_or_reversed(device) {
        for (start, end, step) in [(-20, 33, 4), (5, 5, 1), (9, -9, 2), (-50, 49, 99)] {
            let (mut marks, mut expected) = (Array::zeros(device, [100])?, vec![0; 100]);
            run!(device, mark_ranges(start, end, step, &mut marks))?;
            (start..end).for_each(|i| expected[(i + 50) as usize] += 1);
            (start..=end).step_by(step).for_each(|i| expected[(i + 50) as usize] += 10);
            (start..end).rev().step_by(3).for_each(|i| expected[(i + 50) as usize] += 100);
            assert_eq!(marks.to_vec()?, expected);
        }
    }

    fn ndrange_visits_each_index(device) {
        for shape in [[3, 5, 7], [1, 1, 40], [200, 30, 1], [4, 0, 2]] {
            let mut out = Array::zeros(device, shape)?;
            run!(device, number(&mut out))?;
            assert_eq!(out.to_vec()?, ndrange(shape).collect::<Vec<_>>());
        }
    }

    fn bounds_and_locals_can_come_from_the_device(device) {
        let (x, mut count, mut kept) =
            (Array::from_fn(device, [1000], |[i]| i as i32)?, array(device, &[77]), Array::zeros(device, [334])?);
        run!(device, compact(&x, &mut count, &mut kept))?;
        let mut kept = kept.to_vec()?;
        kept.sort_unstable();
        assert_eq!((count.to_vec()?, kept), (vec![334], (0..334).map(|k| 6 * k).collect()));
    }

    fn serial_loops_run_in_order(device) {
        let mut x = Array::full(device, [500], 1)?;
        run!(device, prefix_sums(&mut x, true))?;
        run!(device, prefix_sums(&mut x, false))?;
        assert_eq!(x.to_vec()?, [1].into_iter().chain(3..502).collect::<Vec<_>>());
    }

    fn unrolled_loops_hold_parallel_ones(device) {
        let (mut x, mut y) = (Array::from_fn(device, [300], |[i]| i as u32)?, Array::zeros(device, [300])?);
        run!(device, substeps(&mut x, &mut y))?;
        assert_eq!(x.to_vec()?, (0..300).map(|i| (i + 3) % 300 * 8 + 22).collect::<Vec<_>>());
    }

    fn a_branch_guards_the_border(device) {
        let cell = |[i, j]: [usize; 2]| (i * i + 3 * j) as f32;
        let mut out = Array::zeros(device, [9, 21])?;
        run!(device, stencil(&Array::from_fn(device, [9, 21], cell)?, &mut out))?;
        let expected = |[i, j]: [usize; 2]| {
            if (1..8).contains(&i) && (1..20).contains(&j) { 4.0 * cell([i, j]) + 2.0 } else { cell([8 - i, 20 - j]) }
        };
        assert_eq!(out.to_vec()?, ndrange([9, 21]).map(expected).collect::<Vec<_>>());
    }

    fn accesses_may_have_any_stride(device) {
        let (x, mut out) = (Array::from_fn(device, [5 * 36 + 1], |[i]| i as u16)?, Array::zeros(device, [74])?);
        run!(device, strided(&x, &mut out))?;
        let expected = (0..37).rev().flat_map(|i| [13 * i + 38 + i * i % 37, 0]);
        assert_eq!(out.to_vec()?, expected.collect::<Vec<_>>());
    }

    fn unchecked_kernels_run(device) {
        let (x, mut y) = (Array::from_fn(device, [21], |[i]| i as u32)?, Array::zeros(device, [21])?);
        // SAFETY: the arrays have the same length.
        unsafe { run!(device, reverse(&x, &mut y)) }?;
        assert_eq!(y.to_vec()?, (0..21).rev().collect::<Vec<_>>());
    }
}
