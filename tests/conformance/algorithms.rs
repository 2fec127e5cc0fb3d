//! Fill, copy, reduce, scan and select, against std's iterators.

use std::sync::LazyLock;

use quadrille::algorithms::{self, Scan, Select};
use quadrille::prelude::*;
use quadrille::random::Rng;
use quadrille::{Error, Layout, Result};

use crate::harness::{array, assert_says, is_gpu};

/// What the other devices must agree with, bit for bit. It compiles each kernel once for them all.
pub static REFERENCE: LazyLock<Device> = LazyLock::new(|| Device::open("cpu,simd=off").unwrap());

/// Around the edges of a thread's items, a tile, and a block's stretch.
pub fn lengths(device: &Device) -> Vec<usize> {
    let long: &[usize] = if device.to_string() == "cpu" { &[8_192, 8_193, 70_001] } else { &[] };
    let on_gpu: &[usize] = if is_gpu(device) { &[4_096, 4_097, 12_345] } else { &[] };
    [&[0, 1, 5, 1_024, 2_307], long, on_gpu].concat()
}

pub fn words(len: usize) -> Vec<u32> {
    let mut rng = Rng::new(7, len as u64);
    (0..len).map(|_| rng.next_u32()).collect()
}

/// A length at which a scan has more than one cluster of blocks. That takes the slower modes of the CPU too long.
fn long_length(device: &Device) -> usize {
    if device.to_string() == "cpu" || is_gpu(device) { 300_001 } else { 17_500 }
}

/// Returns the sums so far of `values`, by Kahan's method in `f64`.
fn running_sums<T: Number>(values: &[T]) -> Vec<f64> {
    let mut sum = 0.0;
    let mut excess = 0.0;
    let add = |value: &T| {
        let addend = value.to_f64() - excess;
        excess = (sum + addend - sum) - addend;
        sum += addend;
        sum
    };
    values.iter().map(add).collect()
}

/// Scans `weights`, and checks that the sums are within `error` of the true ones and can be searched as a distribution.
fn check_distribution<T: Number>(device: &Device, weights: &[T], error: f64) -> Result<Vec<T>> {
    let mut sums = array(device, weights);
    Scan::new(device)?.inclusive_in_place(device, &mut sums)?;
    let sums = sums.to_vec()?;
    for (i, exact) in running_sums(weights).into_iter().enumerate().skip(1) {
        assert!((sums[i].to_f64() - exact).abs() <= error * exact, "{} at {i}, for {exact}", sums[i]);
        assert!(if weights[i] == T::ZERO { sums[i] == sums[i - 1] } else { sums[i] >= sums[i - 1] }, "at {i}");
    }
    Ok(sums)
}

/// Random weights, of which many are zero or too small to change a sum.
fn weights<T: Number>(len: usize) -> Vec<T> {
    let weight = |word: u32| f64::from(word) / 4.3e9 * [1.0, 0.0, 1e-7, 1e-15][word as usize % 4];
    words(len).into_iter().map(|word| T::from_f64(weight(word))).collect()
}

fn sum_of<T: Number>(device: &Device, len: usize, value: T) -> Result<f64> {
    let mut sum = Array::zeros(device, [1])?;
    algorithms::sum(device, &array(device, &vec![value; len]), &mut sum)?;
    Ok(sum.to_vec()?[0].to_f64())
}

cases! {
    fn a_scan_of_weights_is_accurate_and_never_falls(device) {
        let singles = weights::<f32>(long_length(device));
        let inclusive = check_distribution(device, &singles, 4e-7)?;
        check_distribution(device, &weights::<f64>(long_length(device)), 1e-15)?;

        let len = singles.len() / 8;
        let inclusive = [&[0.0], &inclusive[..len - 1]].concat();
        let mut exclusive = Array::zeros(device, [len])?;
        Scan::new(device)?.exclusive(device, &array(device, &singles[..len]), &mut exclusive)?;
        assert_eq!(exclusive.to_vec()?, inclusive);
    }

    fn a_scan_reaches_every_level_of_its_board(device) {
        // That is more than 1,024 tiles of a GPU. The interpreter has a test of its own, with fewer.
        let len = if device.to_string().starts_with("cuda") || device.to_string() == "cpu" { 4_400_000 } else { 9_000 };
        let mut sums = Array::from_fn(device, [len], |[i]| i as u64)?;
        Scan::new(device)?.inclusive_in_place(device, &mut sums)?;
        assert!(sums.to_vec()?.into_iter().zip(0..).all(|(sum, i)| sum == i * (i + 1) / 2));
    }

    fn a_scan_passes_on_an_infinity_and_a_nan(device) {
        let mut values = vec![1.0; 2_200];
        values[40] = f32::INFINITY;
        values[2_100] = f32::NEG_INFINITY;
        let mut sums = array(device, &values);
        Scan::new(device)?.inclusive_in_place(device, &mut sums)?;
        let sums = sums.to_vec()?;
        assert_eq!(sums[39], 40.0);
        assert!(sums[40..2_100].iter().all(|&sum| sum == f32::INFINITY));
        assert!(sums[2_100..].iter().all(|sum| sum.is_nan()));
    }

    fn a_scan_of_halves_rounds_each_sum_once(device) {
        check_distribution(device, &[f16::from_f32(0.1); 1_100], 5e-4)?;
    }

    fn a_float_sum_is_as_accurate_as_a_pairwise_sum(device) {
        let len = if device.to_string() == "cpu" { 4_000_000 } else { 20_000 };
        assert!((sum_of(device, len, 0.1f32)? / (f64::from(0.1f32) * len as f64) - 1.0).abs() < 2e-6);
        assert!((sum_of(device, len, 0.1f64)? / (0.1 * len as f64) - 1.0).abs() < 4e-15);
        // In `f16`, 2,048 + 1 is 2,048.
        assert_eq!(sum_of(device, 3_000, f16::ONE)?, 3_000.0);
    }

    fn fill_and_copy_take_any_layout(device) {
        let layout = Layout::axis_order([1, 2, 0]).planar();
        for shape in [[2, 3, 5], [3, 0, 2]] {
            let from = Array::from_fn(device, shape, |[i, j, k]| (i as u8, (10 * j + k) as f64))?;
            let mut to = Array::zeros_with_layout(device, shape, layout)?;
            run!(device, algorithms::fill(&mut to, (7, 0.5)))?;
            assert_eq!(to.to_vec()?, vec![(7, 0.5); to.len()]);
            run!(device, algorithms::copy(&from, &mut to))?;
            assert_eq!(to.to_vec()?, from.to_vec()?);
        }
    }

    fn reductions_leave_their_result_on_the_device(device) {
        let (mut sum, mut least, mut most) = (array(device, &[9]), array(device, &[9.0]), array(device, &[9]));
        for len in lengths(device) {
            let ints: Vec<i64> = words(len).into_iter().map(|word| i64::from(word) - (1 << 33)).collect();
            let floats: Vec<f32> = ints.iter().map(|&int| if int % 3 == 0 { f32::NAN } else { -int as f32 }).collect();
            algorithms::sum(device, &Array::from_slice(device, [1, len], &ints)?, &mut sum)?;
            algorithms::min(device, &array(device, &floats), &mut least)?;
            algorithms::max(device, &array(device, &ints), &mut most)?;
            assert_eq!(sum.to_vec()?, [ints.iter().sum()]);
            assert_eq!(least.to_vec()?, [floats.into_iter().fold(f32::INFINITY, f32::min)]);
            assert_eq!(most.to_vec()?, [ints.into_iter().fold(i64::MIN, i64::max)]);
        }
    }

    fn scans_give_the_sums_so_far(device) {
        let (mut wrapping, mut exact) = (Scan::new(device)?, Scan::new(device)?);
        for len in lengths(device) {
            let words = words(len);
            let mut offsets = array(device, &words);
            wrapping.exclusive_in_place(device, &mut offsets)?;
            let expected = words.iter().scan(0u32, |sum, &word| Some(std::mem::replace(sum, sum.wrapping_add(word))));
            assert_eq!(offsets.to_vec()?, expected.collect::<Vec<_>>(), "of {len}");

            let (values, mut sums): (Vec<f64>, _) = (words.into_iter().map(f64::from).collect(), Array::zeros(device, [len])?);
            exact.inclusive(device, &array(device, &values), &mut sums)?;
            let expected = values.into_iter().scan(0.0, |sum, value| Some((*sum += value, *sum).1));
            assert_eq!(sums.to_vec()?, expected.collect::<Vec<_>>(), "of {len}");
        }
    }

    fn select_keeps_the_order_and_leaves_the_rest(device) {
        let (mut select, mut count) = (Select::new(device)?, array(device, &[99]));
        let cases = lengths(device).into_iter().map(|len| (len, u32::MAX / 3)).chain([(1_030, 0), (1_030, u32::MAX)]);
        for (len, below) in cases {
            let values: Vec<(u32, u8)> = words(len).into_iter().map(|word| (word, word as u8)).collect();
            let flags = Array::from_fn(device, [len], |[i]| values[i].0 < below)?;
            let mut selected = Array::full(device, [len + 1], (1, 2))?;
            select.flagged(device, &array(device, &values), &flags, &mut selected, &mut count)?;
            let mut expected: Vec<_> = values.into_iter().filter(|value| value.0 < below).collect();
            assert_eq!(count.to_vec()?, [expected.len()]);
            expected.resize(len + 1, (1, 2));
            assert_eq!(selected.to_vec()?, expected, "of {len}");
        }
    }

    fn arrays_of_the_wrong_size_are_named(device) {
        let ([two, mut three], flags) = ([2, 3].map(|len| array(device, &vec![1usize; len])), array(device, &[true; 2]));
        let (mut scan, mut select, mut one) = (Scan::new(device)?, Select::new(device)?, array(device, &[0]));
        let error = assert_says(algorithms::copy(device, &two, &mut three), &["`copy`", "`from` has [2]", "`to` has [3]"]);
        assert!(matches!(error, Error::InvalidInput { .. }));
        assert_says(algorithms::sum(device, &two, &mut three), &["`sum`", "`result` to have 1 element, but it has 3"]);
        assert_says(scan.inclusive(device, &two, &mut three), &["`Scan::inclusive`", "`sums` has [3]"]);
        assert_says(scan.exclusive(device, &two, &mut one), &["`Scan::exclusive`", "`sums` has [1]"]);
        assert_says(select.flagged(device, &three, &flags, &mut array(device, &[0; 3]), &mut one), &["`flags` has [2]"]);
        assert_says(select.flagged(device, &two, &flags, &mut one, &mut three), &["`selected` has room for 1"]);
        assert_says(select.flagged(device, &two, &flags, &mut three, &mut array(device, &[])), &["`count`"]);
        assert_eq!(three.to_vec()?, [1; 3]);
    }
}

#[test]
fn the_other_scans_agree_and_a_plan_runs_none() -> Result<()> {
    let device = Device::open("cpu")?;
    let (mut scan, mut values, mut sums) =
        (Scan::new(&device)?, array(&device, &[3i8, -1, 4]), array(&device, &[0; 3]));
    let gpu = Plan::new("gfx942")?;
    scan.inclusive_in_place(&gpu, &mut values)?;
    let cpu = Plan::new("cpu")?;
    scan.inclusive_in_place(&cpu, &mut values)?;
    for (plan, mapping) in [(gpu, "256 threads"), (cpu, "scalar")] {
        assert_eq!(plan.loops().iter().filter(|each| each.mapping.contains(mapping)).count(), 2);
    }
    scan.exclusive(&device, &values, &mut sums)?;
    scan.inclusive_in_place(&device, &mut values)?;
    assert_eq!((sums.to_vec()?, values.to_vec()?), (vec![0, 3, 2], vec![3, 2, 6]));

    let mut halves = array(&device, &[0.5, 2.0].map(f16::from_f32));
    Scan::new(&device)?.inclusive_in_place(&device, &mut halves)?;
    let mut most = Array::zeros(&device, [1])?;
    algorithms::max(&device, &halves, &mut most)?;
    assert_eq!(most.to_vec()?, [f16::from_f32(2.5)]);
    Ok(())
}

#[test]
fn a_scan_of_millions_of_equal_weights_does_not_drift() -> Result<()> {
    check_distribution(&REFERENCE, &vec![0.1f32; 3_000_000], 5e-7).map(drop)
}
