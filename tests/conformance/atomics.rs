//! Atomics, written out or implied by `+=`.

use quadrille::AccessKind;
use quadrille::prelude::*;

use crate::harness::array;

#[func]
fn deposit(cell: &mut (u32, [f32; 2]), amount: f32) {
    cell.0 += 1;
    cell.1[1] -= amount;
}

#[kernel]
fn scatter(n: usize, cells: &mut Array<(u32, [f32; 2])>, bits: &mut Array<u8>, seen: &mut Array<bool>) {
    for i in 0..n {
        deposit(&mut cells[i % 3], 0.5);
        bits[0] |= 1 << (i % 7);
        bits[1] &= !(1 << (i % 3));
        bits[2] ^= 5;
        bits[3] += (i % 200 == 0) as u8;
        seen[i % 2] |= i == 7;
    }
}

#[kernel]
fn overlapping(out: &mut Array<u32>, grid: &mut Array<u32, 2>) {
    for i in 0..out.len() - 1 {
        out[i] += 1;
        out[i + 1] += 10;
    }
    for [i, j] in ndrange([out.len() - 3, 4]) {
        grid[[0, i + j]] += 1;
        grid[[1, i]] += 1;
    }
}

#[kernel]
fn add_then_store(out: &mut Array<i32>) {
    for i in 0..out.len() {
        atomic::add(&mut out[i], 2);
        out[i] = 9;
    }
}

/// Looking at the old values keeps the atomics from becoming a reduction. If each takes effect at once, every old
/// value but the first is another's new value, and so the changes add up to the result.
#[kernel]
fn xor_all(last: u32, out: &mut Array<u32>, changes: &mut Array<i64>) {
    let mut change = 0;
    for i in 1..=last {
        let old = atomic::xor(&mut out[0], i);
        change += i64::from(old ^ i) - i64::from(old);
    }
    changes[0] = change;
}

#[test]
fn xor_of_a_million_reaches_an_atomic_instruction() -> quadrille::Result<()> {
    let device = Device::open("cpu")?;
    let on_host = if cfg!(target_arch = "x86_64") { "cmpxchg" } else { "" };
    for (target, instruction) in [("cpu", on_host), ("sm_86", "atom."), ("gfx942", "atomic_xor")] {
        let plan = Plan::new(target)?;
        xor_all(&plan, 1, &mut Array::zeros(&device, [1])?, &mut Array::zeros(&device, [1])?)?;
        let report = &plan.loops()[0];
        let kinds: Vec<AccessKind> = report.accesses.iter().map(|access| access.kind).collect();
        assert_eq!(kinds, [AccessKind::Atomic], "on {target}");
        assert!(report.assembly.contains(instruction), "{}", report.assembly);
    }
    Ok(())
}

#[kernel]
fn each_operation<T: Int>(values: &Array<T>, cells: &mut Array<T>, olds: &mut Array<[T; 2]>) {
    for i in 0..values.len() {
        let value = values[i];
        atomic::sub(&mut cells[0], value);
        atomic::min(&mut cells[1], value);
        atomic::max(&mut cells[2], value);
        atomic::and(&mut cells[3], value);
        atomic::or(&mut cells[4], value);
        olds[i] = [atomic::swap(&mut cells[5], value), atomic::compare_exchange(&mut cells[6], T::ONE, T::MAX)];
    }
}

#[kernel]
fn float_operations<T: Float>(values: &Array<T>, cells: &mut Array<T>) {
    #[block_dim(32)]
    for i in 0..values.len() {
        let mut local = SharedArray::<T>::new([2]);
        if block::thread_idx() < 2 {
            local[block::thread_idx()] = T::NAN;
        }
        block::sync();
        atomic::min(&mut local[0], values[i]);
        atomic::max(&mut local[1], values[i]);
        block::sync();
        atomic::min(&mut cells[0], local[0]);
        atomic::max(&mut cells[1], local[1]);
        atomic::add(&mut cells[2], T::ONE);
        let mut seen = T::ZERO;
        loop {
            let found = atomic::compare_exchange(&mut cells[3], seen, seen + T::ONE);
            if found == seen {
                break;
            }
            seen = found;
        }
    }
}

fn check_integers<T: Int>(device: &Device) -> quadrille::Result<()> {
    let values: Vec<T> = (0..100).map(|k| T::from_i64((k * 37 - 1000) | 0x41)).collect();
    let start = [T::ZERO, T::MAX, T::MIN, !T::ZERO, T::ZERO, T::ONE, T::ONE];
    let (mut cells, mut olds) = (array(device, &start), Array::zeros(device, [100])?);
    run!(device, each_operation(&array(device, &values), &mut cells, &mut olds))?;
    let (cells, olds) = (cells.to_vec()?, olds.to_vec()?);
    let steps: [fn(T, T) -> T; 5] = [T::wrapping_sub, Ord::min, Ord::max, |a, b| a & b, |a, b| a | b];
    assert_eq!(cells[..5], [0, 1, 2, 3, 4].map(|k| values.iter().copied().fold(start[k], steps[k])));
    let (mut taken, mut given) =
        (olds.iter().map(|old| old[0]).chain([cells[5]]).collect::<Vec<_>>(), [values, vec![T::ONE]].concat());
    taken.sort();
    given.sort();
    assert_eq!(taken, given);
    assert_eq!((olds.iter().filter(|old| old[1] == T::ONE).count(), cells[6]), (1, T::MAX));
    Ok(())
}

fn check_floats<T: Float>(device: &Device) -> quadrille::Result<()> {
    let values = Array::from_fn(device, [70], |[i]| T::from_f64([0.0, f64::NAN, -0.0][i % 3]))?;
    let mut cells = array(device, &[T::ONE, -T::ONE, T::ZERO, T::ZERO]);
    run!(device, float_operations(&values, &mut cells))?;
    assert_eq!(format!("{:?}", cells.to_vec()?), "[-0.0, 0.0, 70.0, 70.0]");
    Ok(())
}

cases! {
    fn compound_assignments_lose_no_update(device) {
        let (mut cells, mut bits, mut seen) =
            (Array::zeros(device, [3])?, array(device, &[0, 0xFF, 0, 0]), Array::zeros(device, [2])?);
        run!(device, scatter(30_003, &mut cells, &mut bits, &mut seen))?;
        assert_eq!(cells.to_vec()?, [(10_001, [0.0, -5000.5]); 3]);
        assert_eq!((bits.to_vec()?, seen.to_vec()?), (vec![0x7F, 0xF8, 5, 151], vec![false, true]));
    }

    fn updates_that_overlap_stay_atomic(device) {
        let (mut out, mut grid) = (Array::zeros(device, [40])?, Array::zeros(device, [2, 40])?);
        run!(device, overlapping(&mut out, &mut grid))?;
        assert_eq!(out.to_vec()?, [vec![1], vec![11; 38], vec![10]].concat());
        assert_eq!(grid.to_vec()?, [vec![1, 2, 3], vec![4; 34], vec![3, 2, 1], vec![4; 37], vec![0; 3]].concat());
    }

    fn a_store_after_an_atomic_wins(device) {
        let mut out = Array::zeros(device, [20])?;
        run!(device, add_then_store(&mut out))?;
        assert_eq!(out.to_vec()?, [9; 20]);
    }

    fn xor_of_a_million(device) {
        let mut out = Array::zeros(device, [1])?;
        let mut changes = Array::zeros(device, [1])?;
        run!(device, xor_all(1_000_000, &mut out, &mut changes))?;
        assert_eq!((out.to_vec()?, changes.to_vec()?), (vec![1_000_000], vec![1_000_000]));
    }

    fn integer_atomics_return_the_old_value(device) {
        check_integers::<i8>(device)?;
        check_integers::<u16>(device)?;
        check_integers::<i32>(device)?;
        check_integers::<u64>(device)?;
    }

    fn float_atomics_ignore_nan_and_order_zeros(device) {
        check_floats::<f32>(device)?;
        check_floats::<f64>(device)?;
    }
}

cases! {
    fn an_atomic_addition_keeps_denormals(device) {
        #[kernel]
        fn add_at(targets: &Array<u32>, values: &Array<f32>, sums: &mut Array<f32>) {
            for i in 0..values.len() {
                sums[targets[i] as usize] += values[i];
            }
        }

        let tiny = f32::from_bits(3);
        let pairs = [(tiny, tiny), (tiny, 0.0), (0.0, -tiny), (1.5e-38, -1.4e-38), (tiny, 1e-30), (tiny, 1e-36), (1.0, 2.0)];
        let mut sums = array(device, &pairs.map(|pair| pair.0));
        add_at(device, &array(device, &[0, 1, 2, 3, 4, 5, 6]), &array(device, &pairs.map(|pair| pair.1)), &mut sums)?;
        crate::harness::assert_each_on(device, &pairs, sums.to_vec()?, |(old, value)| old + value);
    }

    fn sums_into_vectors_lose_no_term_and_no_denormal(device) {
        #[kernel]
        fn add_at<const N: usize>(targets: &Array<usize>, values: &Array<Vector<f32, N>>, sums: &mut Array<Vector<f32, N>>) {
            for i in 0..values.len() {
                sums[targets[i]] += values[i];
            }
        }

        fn check<const N: usize>(device: &Device) -> quadrille::Result<()> {
            let tiny = if device.limits().keeps_denormals { f32::from_bits(3) } else { 1.0 };
            // The first sum has denormal terms, the second has zeros beside a denormal, and the others have neither.
            let term = |target: usize| Vector::<f32, N>::from_fn(|k| if k == 1 && target < 2 { [tiny, 0.0][target] } else { (k + target + 1) as f32 });
            let start = |target: usize| Vector::<f32, N>::from_fn(|k| if k == 1 && target < 2 { tiny } else { 1.0 });
            let targets: Vec<usize> = (0..500).map(|i| i % 5).collect();
            let mut sums = Array::from_fn(device, [5], |[target]| start(target))?;
            add_at(device, &array(device, &targets), &Array::from_fn(device, [500], |[i]| term(i % 5))?, &mut sums)?;
            assert_eq!(sums.to_vec()?, (0..5).map(|target| start(target) + term(target) * 100.0).collect::<Vec<_>>());
            Ok(())
        }
        check::<2>(device).and(check::<3>(device)).and(check::<4>(device))?;

        for (target, is_wide) in [("sm_89", false), ("sm_90", true)] {
            let plan = Plan::new(target)?;
            add_at::<4>(&plan, &array(device, &[0]), &Array::zeros(device, [1])?, &mut Array::zeros(device, [1])?)?;
            assert_eq!(plan.loops()[0].assembly.contains("add.v4.f32"), is_wide);
        }
    }
}
