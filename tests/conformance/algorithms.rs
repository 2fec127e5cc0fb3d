//! Fill, copy, reduce, scan and select, against std's iterators.

use std::sync::LazyLock;

use quadrille::algorithms::{self, Scan, Select};
use quadrille::prelude::*;
use quadrille::random::Rng;
use quadrille::{Error, Layout};

use crate::harness::{array, assert_says};

/// What the other devices must agree with, bit for bit. It compiles each kernel once for them all.
pub static REFERENCE: LazyLock<Device> = LazyLock::new(|| Device::open("cpu,simd=off").unwrap());

/// Around the edges of a thread's items, a tile, and a block's stretch.
pub fn lengths(device: &Device) -> Vec<usize> {
    let long: &[usize] = if device.to_string() == "cpu" { &[8_192, 8_193, 70_001] } else { &[] };
    [&[0, 1, 5, 1_024, 2_307], long].concat()
}

pub fn words(len: usize) -> Vec<u32> {
    let mut rng = Rng::new(7, len as u64);
    (0..len).map(|_| rng.next_u32()).collect()
}

cases! {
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
fn the_other_scans_agree_and_a_plan_runs_none() -> quadrille::Result<()> {
    let device = Device::open("cpu")?;
    let (mut scan, mut values, mut sums) =
        (Scan::new(&device)?, array(&device, &[3i8, -1, 4]), array(&device, &[0; 3]));
    let gpu = Plan::new("gfx942")?;
    scan.inclusive_in_place(&gpu, &mut values)?;
    let cpu = Plan::new("cpu")?;
    scan.inclusive_in_place(&cpu, &mut values)?;
    for (plan, mapping) in [(gpu, "256 threads"), (cpu, "scalar")] {
        assert_eq!(plan.loops().iter().filter(|each| each.mapping.contains(mapping) && each.atomics == 0).count(), 2);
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
