//! An update is atomic, or a reduction, however it is spelt.
#![allow(clippy::assign_op_pattern, clippy::needless_range_loop, reason = "the spellings are what is tested")]

use std::cmp;

use quadrille::prelude::*;

use crate::harness::{array, assert_says, on_devices_with};

/// Checks that a kernel which changes `a` by `x` and `keys` does what the same Rust does, in any order.
macro_rules! same_as_rust {
    ($($name:ident, $ty:ty, $start:expr, $values:expr, |$a:ident, $x:ident, $keys:ident| $body:block)*) => {$(
        #[test]
        #[allow(unused_variables, reason = "not every kernel has keys")]
        fn $name() {
            #[kernel]
            fn subject($a: &mut Array<$ty>, $x: &Array<$ty>, $keys: &Array<usize>) $body

            fn in_rust($a: &mut [$ty], $x: &[$ty], $keys: &[usize]) $body

            let values: Vec<$ty> = $values.into_iter().collect();
            let keys: Vec<usize> = (0..values.len()).map(|k| k * k % 7 % 4).collect();
            let mut expected = $start;
            in_rust(&mut expected, &values, &keys);
            on_devices_with("", |device| {
                let mut a = array(device, &$start);
                subject(device, &mut a, &array(device, &values), &array(device, &keys))?;
                assert_eq!(format!("{:?}", a.to_vec()?), format!("{expected:?}"));
                Ok(())
            });
        }
    )*};
}

#[func]
fn plus(a: i32, b: i32) -> i32 {
    a + b
}

same_as_rust! {
    sums_of_elements, i32, [1; 20], (0..700).map(|k| k * 37 % 101 - 50), |a, x, keys| {
        for i in 0..x.len() {
            a[keys[i]] = a[keys[i]] + 1;
            a[4 + keys[i]] = x[i] + a[4 + keys[i]] - 2;
            let k = 8 + keys[i];
            let old = a[k];
            let new = plus(old, x[i]);
            if x[i] > 0 {
                a[k] = new;
            } else {
                a[k] = old - 1;
            }
            a[12] = if x[i] % 2 == 0 { a[12] + x[i] } else { a[12] };
            a[13] = a[13].wrapping_add(x[i]);
        }
    }

    extremes_of_integers, i32, [7; 16], (0..700).map(|k| k * 37 % 101 - 50), |a, x, keys| {
        for i in 0..x.len() {
            a[0] = a[0].max(x[i]);
            a[1] = cmp::min(x[i], a[1]);
            if x[i] > a[2] {
                a[2] = x[i];
            }
            a[3] = if a[3] <= x[i] { a[3] } else { x[i] };
            if a[4 + keys[i]] >= x[i] && i % 3 == 0 {
                a[4 + keys[i]] = x[i];
            }
        }
    }

    extremes_keep_their_nans_and_zeros, f32, [f32::NAN, f32::NAN, 0.0, 0.0, 5.0, 5.0, 0.0], [3.0, f32::NAN, -0.0, 2.0], |a, x, keys| {
        for i in 0..x.len() {
            a[0] = a[0].min(x[i].abs());
            if x[i] < a[1] {
                a[1] = x[i];
            }
            if x[i] < a[2] {
                a[2] = x[i];
            }
            if x[i] <= a[3] {
                a[3] = x[i];
            }
            a[4] = if x[i] < a[4] { x[i] } else { a[4] };
        }
        let (mut nan, mut zero, mut tie) = (a[1], a[6], a[6]);
        for i in 0..x.len() {
            if x[i] < nan {
                nan = x[i];
            }
            if x[i] < zero {
                zero = x[i];
            }
            if tie >= x[i] {
                tie = x[i];
            }
        }
        (a[1], a[5], a[6]) = (nan, zero, tie);
    }

    products_and_quotients, f64, [3.0; 12], (0..60).map(|k| [2.0, 0.5, -4.0][k % 3]), |a, x, keys| {
        let mut product = 3.0;
        let mut quotient = 3.0;
        for i in 0..x.len() {
            a[keys[i]] *= x[i];
            a[4] /= x[i];
            a[5] = x[i] * a[5] / 2.0;
            product = product * x[i];
            quotient /= x[i];
        }
        (a[6], a[7]) = (product, quotient);
    }

    quotients_of_integers, i64, [-(1 << 60) - 5; 6], (0..24).map(|k| [2, -1, 3][k % 3]), |a, x, keys| {
        let mut quotient = a[5];
        for i in 0..x.len() {
            a[keys[i]] /= x[i];
            a[4] = a[4] / 3;
            quotient /= x[i];
        }
        a[5] = quotient;
    }

    variables, i32, [0; 9], (0..700).map(|k| k * 37 % 101 - 50), |a, x, keys| {
        let (mut sum, mut count, mut least, mut most, mut best) = (0, 0, 0, 0, 0);
        let (mut any, mut all, mut found) = (false, true, false);
        let mut each = [0; 4];
        for i in 0..x.len() {
            let next = x[i] + sum;
            sum = next;
            count = if x[i] > 3 { count + 1 } else { count };
            (least, most) = (cmp::min(least, x[i]), x[i].max(most));
            if x[i] > best {
                best = x[i];
            }
            any = any || x[i] == 50;
            all = all && x[i] > -50;
            if x[i] == 7 {
                found = true;
            }
            if x[i] < each[keys[i]] {
                each[keys[i]] = x[i];
            }
        }
        (a[0], a[1], a[2], a[3], a[4]) = (sum, count, least, most, best);
        (a[5], a[6], a[7], a[8]) = (any as i32, all as i32, found as i32, each[1] - each[2]);
    }

    vectors, Vec3, [Vec3::ONE; 7], (0..300).map(|k| vec3(k as f32, -2.0, (k % 9) as f32)), |a, x, keys| {
        let (mut sum, mut least) = (Vec3::ZERO, Vec3::ONE);
        for i in 0..x.len() {
            a[keys[i]] = a[keys[i]] + x[i] * 0.5;
            let mut moved = a[4];
            moved.y -= x[i].z;
            a[4] = moved;
            sum = x[i] + sum;
            least = least.min(x[i]);
        }
        (a[5], a[6]) = (sum, least);
    }
}

refused!(an_index_of_the_maximum_is_no_reduction, ["`best`", "reduction"], |x, n| {
    let (mut best, mut at) = (0, 0);
    for i in 0..n {
        if x[i] > best {
            (best, at) = (x[i], i);
        }
    }
    x[at] = best;
});

cases! {
    fn a_histogram_in_shared_memory(device) {
        #[kernel]
        fn count(keys: &Array<usize>, bins: &mut Array<u32>) {
            #[block_dim(32)]
            for i in 0..keys.len() {
                let mut own = SharedArray::<u32>::new([5]);
                own[keys[i]] = own[keys[i]] + 1;
                own[4] = own[4] + 2;
                block::sync();
                if block::thread_idx() < 5 {
                    bins[block::thread_idx()] = bins[block::thread_idx()] + own[block::thread_idx()];
                }
            }
        }

        let mut bins = array(device, &[0; 5]);
        count(device, &array(device, &Vec::from_iter((0..128).map(|k| k % 4))), &mut bins)?;
        assert_eq!(bins.to_vec()?, [32, 32, 32, 32, 256]);
    }

    fn a_load_that_is_also_used_is_no_update(device) {
        #[kernel]
        fn take_numbers(keys: &Array<usize>, next: &mut Array<u32>, numbers: &mut Array<u32>) {
            for i in 0..keys.len() {
                let number = next[keys[i]];
                next[keys[i]] = number + 1;
                numbers[i] = number;
            }
        }

        let [mut next, mut numbers] = [[4, 5], [0, 0]].map(|values| array(device, &values));
        take_numbers(device, &array(device, &[1, 0]), &mut next, &mut numbers)?;
        assert_eq!((next.to_vec()?, numbers.to_vec()?), (vec![5, 6], vec![5, 4]));
        assert_says(run!(device, take_numbers(&array(device, &[1, 1]), &mut next, &mut numbers)), &["data race"]);
    }

    fn a_read_races_with_a_maximum_that_may_not_be_taken(device) {
        #[kernel]
        fn raise(levels: &Array<(usize, u32)>, best: &mut Array<u32>, seen: &mut Array<u32>) {
            for i in 0..levels.len() {
                let (k, level) = levels[i];
                if i == 0 {
                    seen[0] = best[k];
                }
                if level > best[k] {
                    best[k] = level;
                }
            }
        }

        let [mut best, mut seen] = [(); 2].map(|()| array(device, &[0]));
        assert_says(run!(device, raise(&array(device, &[(0, 9), (0, 5)]), &mut best, &mut seen)), &["data race"]);
    }

    fn an_old_value_that_has_been_overwritten_is_no_update(device) {
        #[kernel]
        fn transfer(pairs: &Array<[usize; 2]>, x: &mut Array<i32>) {
            for i in 0..pairs.len() {
                let [from, to] = pairs[i];
                let (giver, taker) = (x[from], x[to]);
                x[from] = giver - 1;
                x[to] = taker + 1;
            }
        }

        let mut x = array(device, &[10; 3]);
        transfer(device, &array(device, &[[0, 1], [2, 2]]), &mut x)?;
        assert_eq!(x.to_vec()?, [9, 11, 11]);
    }
}

cases! {
    fn a_test_that_only_guards_a_mark_is_no_race(device) {
        #[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
        enum Cell {
            Air,
            Solid(f32),
            Fluid,
        }

        #[kernel]
        fn mark(keys: &Array<i32>, cells: &mut Array<Cell>, seen: &mut Array<bool>) {
            for i in 0..keys.len() {
                if let Some(cell @ Cell::Air) = cells.get_mut(keys[i]) {
                    *cell = Cell::Fluid;
                }
                if keys[i] > 0 && !seen[keys[i]] {
                    seen[keys[i]] = true;
                }
            }
        }

        #[kernel]
        fn count_firsts(keys: &Array<i32>, seen: &mut Array<bool>, count: &mut Array<u32>) {
            for i in 0..keys.len() {
                if !seen[keys[i].max(0)] {
                    seen[keys[i].max(0)] = true;
                    count[0] += 1;
                }
            }
        }

        let keys = Array::from_fn(device, [99], |[i]| i as i32 % 4 - 1)?;
        let mut cells = crate::harness::array(device, &[Cell::Air, Cell::Solid(2.0), Cell::Air, Cell::Air]);
        let mut seen = Array::zeros(device, [4])?;
        mark(device, &keys, &mut cells, &mut seen)?;
        assert_eq!(cells.to_vec()?, [Cell::Fluid, Cell::Solid(2.0), Cell::Fluid, Cell::Air]);
        assert_eq!(seen.to_vec()?, [false, true, true, false]);
        let mut count = Array::zeros(device, [1])?;
        crate::harness::assert_says(run!(device, count_firsts(&keys, &mut seen, &mut count)), &["data race on `seen`"]);
    }
}
