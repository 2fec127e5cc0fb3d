//! Arithmetic on indices, which the compiler does in 32 bits, or once for a stretch of a loop.

use quadrille::prelude::*;

use crate::harness::{array, assert_each, assert_says};

/// Neighbours in each way that a border can be handled, and an index that is taken apart.
#[func]
fn neighbours(i: usize, n: usize, width: usize) -> [usize; 10] {
    let signed = i as i32 - 3;
    [
        (i + 1) % n,
        (i + n - 1) % n,
        (i + 2).min(n - 1),
        i.saturating_sub(5),
        if i == 0 { n - 1 } else { i - 1 },
        if signed >= 0 && signed < n as i32 - 9 { signed as usize } else { 0 },
        signed.rem_euclid(n as i32) as usize,
        i / width,
        i % width,
        if i < n / 2 { i + n / 2 } else { i - n / 2 },
    ]
}

#[kernel]
fn look_around(x: &Array<u32>, out: &mut Array<u32, 2>, width: usize) {
    for i in 0..x.len() {
        let near = neighbours(i, x.len(), width);
        #[unroll]
        for k in 0..10 {
            out[[k, i]] = x[near[k]];
        }
    }
}

/// Narrow counts wrap in the middle of the loop.
#[func]
fn wrapped(i: usize) -> [i64; 4] {
    let (byte, small) = ((i as u8).wrapping_add(200), (i as i8).wrapping_sub(3));
    [byte.into(), small.into(), i64::from(small < 100 && byte != 7), i64::from(small.max(-20)) + i64::from(byte / 70)]
}

#[kernel]
fn wrap(out: &mut Array<i64, 2>, start: usize) {
    for i in start..start + out.shape()[1] {
        let values = wrapped(i);
        #[unroll]
        for k in 0..4 {
            out[[k, i - start]] = values[k];
        }
    }
}

#[kernel]
fn shifted(x: &Array<f32>, out: &mut Array<f32>, shift: usize) {
    for i in 0..out.len() {
        out[i] = x[i.wrapping_add(shift)]; // shifted
    }
}

#[kernel]
fn picked(x: &Array<f32>, signed: &Array<i32>, unsigned: &Array<u32>, real: &Array<f32>, out: &mut Array<f32>) {
    for i in 0..out.len() {
        out[i] = x[(signed[i] as usize).wrapping_sub(1)] + x[unsigned[i] as usize + 2] + x[real[i] as usize];
    }
}

/// The terms of each index are far outside 32 bits.
#[kernel]
fn far_apart(x: &Array<u32, 2>, at: &Array<usize>, out: &mut Array<u32>, origin: usize) {
    for i in 0..out.len() {
        if i % 3 != 0 {
            for k in 0..2 {
                out[i] += x[[at[i] - origin + k, (i + origin + 1) - origin]];
            }
        }
    }
}

#[kernel(fast_math)]
fn row_products(a: &Array<f32, 2>, x: &Array<f32>, scaled: &mut Array<f32, 2>, sums: &mut Array<f32>, columns: usize) {
    for i in 0..sums.len() {
        let mut sum = 0.0;
        for j in 0..columns {
            let term = a[[i, j]] * x[j + 1]; // term
            scaled[[i, j]] = term;
            sum += term;
        }
        sums[i] = sum;
    }
}

#[kernel]
fn last_row(empty: &Array<f32, 2>, out: &mut Array<usize>) {
    for i in 0..out.len() {
        let rows = empty.shape()[0];
        out[i] = (rows - 1 - i) / 3 + usize::from(i < rows);
        for _ in ndrange(empty.shape()) {
            out[i] = 0;
        }
    }
}

/// Each index seems to tell the iterations apart, but wraps to the same few elements.
#[kernel]
fn colliding(
    a: &mut Array<u32>,
    b: &mut Array<u32>,
    c: &mut Array<u32>,
    d: &mut Array<u32>,
    e: &mut Array<u32>,
    row: usize,
) {
    for i in 0..7usize {
        a[i.wrapping_mul(65536).wrapping_mul(65536).wrapping_mul(65536).wrapping_mul(65536)] += 1;
        if i % 2 == 0 {
            b[i.wrapping_mul(1 << 63).wrapping_add(1)] += 1;
            for k in 0..row {
                c[i.wrapping_mul(row).wrapping_add(k)] += 1;
                if k == 1 {
                    break;
                }
            }
        }
        // The factor is the inverse of 7.
        d[i.wrapping_neg().wrapping_mul(0x6DB6_DB6D_B6DB_6DB7).wrapping_mul(7).wrapping_add(i)] += 1;
        for k in 0..2 {
            e[i.wrapping_mul(usize::MAX).wrapping_add(k).wrapping_add(6)] += 1;
        }
    }
}

/// Each element has one writer, whatever the arguments are, unless they are too large for any array.
#[kernel]
fn exclusive(a: &mut Array<u32>, b: &mut Array<u32>, c: &mut Array<u32>, first: usize, rows: usize, columns: usize) {
    for i in first..rows {
        a[3 * i] += 1;
        a[3 * i + 2] += 1;
        b[(rows - 1 - i) * 4 + 1] += 1;
        for k in 0..columns {
            c[i * columns + k] += 1;
        }
    }
    for [i, j] in ndrange([rows, columns]) {
        c[i * columns + j] += 1;
    }
}

#[test]
fn indices_that_cannot_wrap_need_no_atomics() -> quadrille::Result<()> {
    let device = Device::open("cpu")?;
    let [mut a, mut b, mut c] = [0; 3].map(|_| array(&device, &[0]));
    for target in ["sm_86", "sm_86,indices=64"] {
        let plan = Plan::new(target)?;
        exclusive(&plan, &mut a, &mut b, &mut c, 0, 1, 1)?;
        assert_eq!(plan.loops().iter().map(|report| report.atomics).collect::<Vec<_>>(), [0, 0], "on {target}");
    }
    Ok(())
}

same_as_host!(
    a_serial_ndrange_can_be_left_and_skipped,
    [(0, 3), (4, 0), (3, 5), (9, 2)],
    |(n, m): (usize, usize)| -> usize {
        let mut trail = 0;
        for [i, j, k] in ndrange([n, 2, m]) {
            if k == 1 {
                continue;
            }
            if i + j + k == 7 {
                break;
            }
            trail = (trail * 31 + 100 * i + 10 * j + k) % 1_000_003;
        }
        trail
    }
);

same_as_host!(a_cold_path_gives_what_any_other_does, (0..40).map(|k| k * k - 90), |x: i32| -> (i32, f32) {
    if x % 7 == 1 {
        std::hint::cold_path();
        (x / 3 + 1, (x as f32).abs().sqrt())
    } else {
        (x, 0.5)
    }
});

cases! {
    fn updates_at_indices_that_wrap_all_arrive(device) {
        let [mut a, mut b, mut c, mut d] = [0; 4].map(|_| array(device, &[0; 2]));
        let mut e = array(device, &[0; 8]);
        run!(device, colliding(&mut a, &mut b, &mut c, &mut d, &mut e, 1 << 63))?;
        assert_eq!([a.to_vec()?, b.to_vec()?, c.to_vec()?, d.to_vec()?], [[7, 0], [0, 4], [4, 4], [7, 0]]);
        assert_eq!(e.to_vec()?, [1, 2, 2, 2, 2, 2, 2, 1]);
    }

    fn borders_and_periods_fall_anywhere(device) {
        for (n, width) in [(1, 1), (9, 4), (64, 32), (203, 50), (203, 3)] {
            let (x, mut out) = (Array::from_fn(device, [n], |[i]| 7 * i as u32)?, Array::zeros(device, [10, n])?);
            run!(device, look_around(&x, &mut out, width))?;
            let places: Vec<_> = ndrange([10, n]).collect();
            assert_each(&places, &out.to_vec()?, |[k, i]| 7 * neighbours(i, n, width)[k] as u32);
        }
    }

    fn narrow_counts_wrap(device) {
        for start in [0, (1 << 32) - 150] {
            let mut out = Array::zeros(device, [4, 300])?;
            run!(device, wrap(&mut out, start))?;
            let places: Vec<_> = ndrange([4, 300]).collect();
            assert_each(&places, &out.to_vec()?, |[k, i]| wrapped(start + i)[k]);
        }
    }

    fn the_first_and_the_last_iteration_are_checked(device) {
        let (x, mut out) = (Array::zeros(device, [100])?, Array::zeros(device, [96])?);
        run!(device, shifted(&x, &mut out, 4))?;
        assert_says(run!(device, shifted(&x, &mut out, 5)), &["@shifted", "index [100]"]);
        assert_says(run!(device, shifted(&x, &mut out, usize::MAX)), &[&format!("index [{}]", usize::MAX)]);
        assert_says(run!(device, shifted(&x, &mut out, 1 << 32)), &["index [42949"]);
    }

    fn an_index_whose_low_half_is_in_bounds_is_a_fault(device) {
        let (x, mut out) = (array(device, &[1.0, 2.0, 4.0]), Array::zeros(device, [20])?);
        let mut pick = |signed, unsigned, real| {
            let signed = Array::from_fn(device, [20], |[i]| if i == 11 { signed } else { 1 })?;
            let unsigned = Array::from_fn(device, [20], |[i]| if i == 11 { unsigned } else { 0 })?;
            let real = Array::from_fn(device, [20], |[i]| if i == 11 { real } else { 1.9 })?;
            run!(device, picked(&x, &signed, &unsigned, &real, &mut out))
        };
        assert_says(pick(i32::MIN, 0, 0.0), &[&format!("index [{}]", i32::MIN as usize - 1)]);
        assert_says(pick(1, u32::MAX, 0.0), &["index [4294967297]"]);
        assert_says(pick(1, 0, 4294967296.0), &["index [4294967296]"]);
        pick(3, 0, -3e9)?;
        assert_eq!(out.to_vec()?[10..12], [7.0, 9.0]);
    }

    fn only_a_whole_offset_need_be_small(device) {
        let (origin, x) = ((5 << 40) - 2, Array::from_fn(device, [6, 41], |[i, j]| (100 * i + j) as u32)?);
        let (at, mut out) = (Array::from_fn(device, [40], |[i]| origin + i % 5)?, Array::zeros(device, [40])?);
        run!(device, far_apart(&x, &at, &mut out, origin))?;
        let expected = |i: u32| if i.is_multiple_of(3) { 0 } else { 200 * (i % 5) + 100 + 2 * (i + 1) };
        assert_each(&(0..40).collect::<Vec<_>>(), &out.to_vec()?, expected);
    }

    fn an_inner_loop_reports_its_first_fault(device) {
        let (a, mut sums) = (Array::from_fn(device, [1, 50], |[_, j]| j as f32)?, Array::zeros(device, [1])?);
        let (x, mut scaled) = (Array::full(device, [46], 2.0)?, Array::zeros(device, [1, 47])?);
        run!(device, row_products(&a, &x, &mut scaled, &mut sums, 45))?;
        assert_eq!((sums.to_vec()?, &scaled.to_vec()?[43..]), (vec![1980.0], &[86.0, 88.0, 0.0, 0.0][..]));
        assert_says(run!(device, row_products(&a, &x, &mut scaled, &mut sums, 60)), &["@term", "`x`", "index [46]"]);
    }

    fn an_extent_past_32_bits_is_kept_whole(device) {
        let mut out = Array::zeros(device, [20])?;
        for rows in [1000, (1 << 45) + 1] {
            run!(device, last_row(&Array::zeros(device, [rows, 0])?, &mut out))?;
            assert_each(&(0..20).collect::<Vec<_>>(), &out.to_vec()?, |i| (rows - 1 - i) / 3 + 1);
        }
    }
}
