//! Variables from outside a parallel loop that it reduces into.

use quadrille::prelude::*;

use crate::harness::array;

#[kernel]
fn best_index(out: &mut Array<i32>) {
    let mut best = 0;
    for i in 0..100_000 {
        best = best.max(i);
    }
    out[0] = best;
}

/// The arrays need clearing, and the barrier of that must not come in the middle of the update before it.
#[kernel]
fn update_before_clearing(x: &Array<u32>, bins: &mut Array<u32>) -> u32 {
    let mut most = 0;
    #[block_dim(8)]
    for i in 0..x.len() {
        let t = block::thread_idx();
        most = most.max(if i % 3 == 0 { x[i] } else { 0 });
        let mut first = SharedArray::<u32>::new([8]);
        first[0] += 1;
        block::sync();
        bins[i % 2] = bins[i % 2].wrapping_add(first[0]);
        let second = SharedArray::<u32>::new([8]);
        most = most.max(second[t]);
    }
    most
}

#[func]
fn lower(least: &mut f64, x: f64) {
    *least = least.min(x);
}

type Summary = (i64, u8, u16, u32, bool, f64, [u32; 5], [i32; 2]);

#[kernel]
fn summarise(n: u32, out: &mut Array<Summary>) {
    let (mut sum, mut all, mut any, mut parity, mut found) = (5, 0xFF, 0, 0, false);
    let (mut least, mut histogram, mut ends) = (f64::INFINITY, [1; 5], [0, 0]);
    #[block_dim(48)]
    for i in 0..n {
        sum -= i as i64;
        all &= i as u8 | 0x90;
        any |= 1 << (i % 9);
        parity ^= i;
        found |= i == 77;
        if i % 2 == 1 {
            lower(&mut least, 1.0 / i as f64);
            histogram[i as usize % 5] += 2;
        }
        ends[0] += block::thread_idx() as i32;
        ends[1] = ends[1].max(i as i32);
    }
    out[0] = (sum, all, any, parity, found, least, histogram, ends);
}

#[kernel]
fn normalise(x: &mut Array<f32>, total: &mut Array<f32>) {
    let mut sum = 0.0;
    for i in 0..x.len() {
        sum += x[i];
    }
    total[0] = sum;
    for i in 0..x.len() {
        x[i] /= sum;
    }
}

#[kernel]
fn count_pairs(n: usize, count: &mut Array<u64>) {
    let mut total = 0;
    for [i, j] in ndrange([n, n]) {
        total += (i < n && j < n) as u64;
    }
    count[0] = total;
}

/// Sums `rows * columns` times `term`, in each way that becomes a reduction.
#[kernel]
fn sum_copies<T: Float>(rows: usize, columns: usize, term: T, out: &mut Array<T>, parts: &mut Array<[T; 2]>) {
    let mut sum = T::ZERO;
    let mut pair = [T::ZERO; 2];
    for i in 0..rows {
        for _ in 0..columns {
            sum += term;
            pair[i % 2] -= term;
            out[0] += term;
            atomic::max(&mut out[1], term);
            for k in 0..2 {
                parts[0][k] += term;
            }
        }
    }
    out[1] = sum;
    out[2] = -pair[0] - pair[1];
}

fn check_sums<T: Float>(device: &Device, rows: usize, columns: usize) -> quadrille::Result<()> {
    let term = T::from_f64(0.1);
    let mut out = Array::zeros(device, [3])?;
    let mut parts = Array::zeros(device, [1])?;
    run!(device, sum_copies(rows, columns, term, &mut out, &mut parts))?;
    let exact = term * T::from_f64((rows * columns) as f64);
    for found in [out.to_vec()?, parts.to_vec()?.concat()].concat() {
        assert!((found - exact).abs() <= exact * T::EPSILON * T::from_f64(2.0), "{found:?} against {exact:?}");
    }
    Ok(())
}

#[kernel]
fn sum_values(x: &Array<f32>, out: &mut Array<(f32, Vec2, f64, f16)>) {
    let mut single = -0.0;
    let mut vector = Vec2::splat(-0.0);
    let mut double = -0.0;
    let mut half = f16::NEG_ZERO;
    for i in 0..x.len() {
        single += x[i];
        vector += Vec2::splat(x[i]);
        double += x[i] as f64;
        half += f16::from_f32(x[i] / 4096.0);
    }
    out[0] = (single, vector, double, half);
}

fn uneven_sum(device: &Device) -> quadrille::Result<f32> {
    let (mut x, mut total) =
        (Array::from_fn(device, [200_003], |[i]| 1.0 / (1 + i % 1013) as f32)?, Array::zeros(device, [1])?);
    normalise(device, &mut x, &mut total)?;
    let total = total.to_vec()?[0];
    assert_eq!(x.to_vec()?[0], 1.0 / total);
    Ok(total)
}

cases! {
    fn max_loses_no_iteration(device) {
        let mut out = Array::zeros(device, [1])?;
        run!(device, best_index(&mut out))?;
        assert_eq!(out.to_vec()?, [99_999]);
    }

    fn a_shared_array_may_be_declared_after_an_update(device) {
        let (x, mut bins) = (Array::from_fn(device, [64], |[i]| 2 * i as u32)?, Array::zeros(device, [2])?);
        assert_eq!(update_before_clearing(device, &x, &mut bins)?, 126);
        assert_eq!(bins.to_vec()?, [256; 2]);
    }

    fn every_kind_of_reduction(device) {
        for n in [0, 1, 1000] {
            let mut out = Array::zeros(device, [1])?;
            run!(device, summarise(n, &mut out))?;
            let (each, odd) = (0..n, (1..n).step_by(2));
            let expected = (
                5 - each.clone().map(i64::from).sum::<i64>(),
                if n == 0 { 0xFF } else { 0x90 },
                (1 << n.min(9)) - 1,
                each.clone().fold(0, |a, b| a ^ b),
                n > 77,
                odd.clone().next_back().map_or(f64::INFINITY, |i| 1.0 / f64::from(i)),
                [0, 1, 2, 3, 4].map(|bin| 1 + 2 * odd.clone().filter(|i| i % 5 == bin).count() as u32),
                [each.map(|i| i as i32 % 48).sum(), n.saturating_sub(1) as i32],
            );
            assert_eq!(out.to_vec()?, [expected]);
        }
    }

    fn float_sums_are_accurate_however_the_terms_are_spread(device) {
        for (rows, columns) in [(10_000, 1), (2, 5_000)] {
            check_sums::<f32>(device, rows, columns)?;
            check_sums::<f64>(device, rows, columns)?;
        }
    }

    fn float_sums_keep_exact_results_infinities_and_signs(device) {
        // The interpreters take seconds over a million terms.
        let count = if device.to_string() == "cpu" { 1_000_000 } else { 20_000 };
        let long = vec![100.0; count];
        let inputs = [&long[..], &[1.0, f32::INFINITY, 1.0], &[f32::INFINITY, f32::NEG_INFINITY], &[-0.0; 3], &[]];
        for (x, sum) in inputs.into_iter().zip([100.0 * count as f32, f32::INFINITY, f32::NAN, -0.0, -0.0]) {
            let mut out = Array::zeros(device, [1])?;
            run!(device, sum_values(&array(device, x), &mut out))?;
            let expected = (sum, Vec2::splat(sum), f64::from(sum), f16::from_f32(sum / 4096.0));
            assert_eq!(format!("{:?}", out.to_vec()?), format!("{:?}", [expected]));
        }
    }

    fn a_float_sum_repeats_its_bits(device) {
        let (first, exact) = (uneven_sum(device)?, (0..200_003).map(|i| 1.0 / f64::from(1 + i % 1013)).sum::<f64>());
        assert!((f64::from(first) / exact - 1.0).abs() < 2e-7, "{first} against {exact}");
        assert_eq!(uneven_sum(device)?, first);
    }
}

#[test]
fn a_float_sum_does_not_depend_on_threads() {
    let sums = [1, 2, 7].map(|threads| uneven_sum(&Device::open(&format!("cpu,threads={threads}")).unwrap()).unwrap());
    assert_eq!(sums, [sums[0]; 3]);
}

#[test]
#[ignore = "slow"]
fn counts_are_64_bit() {
    crate::harness::on_devices_with("", |device| {
        if crate::harness::is_check(device) {
            // Interpreting that many would take hours.
            return Ok(());
        }
        let mut count = Array::zeros(device, [1])?;
        run!(device, count_pairs(70_000, &mut count))?;
        assert_eq!(count.to_vec()?, [4_900_000_000]);
        Ok(())
    });
}
