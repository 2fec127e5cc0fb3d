//! Rows and sub-ranges of arrays, and `LocalArray`.

use quadrille::Layout;
use quadrille::prelude::*;

use crate::harness::{array, assert_says, pairs};

#[func]
fn weigh(items: &[i32]) -> i32 {
    let mut sum = 0;
    for (k, item) in items.iter().enumerate() {
        sum += item * (k as i32 + 1);
    }
    sum
}

#[func]
fn trace(matrix: &Array<i32, 2>) -> i32 {
    (0..matrix.shape()[0]).map(|k| matrix[[k, k]]).sum()
}

#[func]
fn tail(items: &mut [i32], short: bool) -> &mut [i32] {
    if short { &mut items[2..] } else { &mut items[1..] }
}

#[func]
fn paths(n: usize, first: i32) -> LocalArray<i32, 2> {
    let mut table = LocalArray::full([n, n + 1], first);
    for [i, j] in ndrange([n - 1, n]) {
        table[[i + 1, j + 1]] = table[[i, j + 1]] + table[[i + 1, j]];
    }
    table
}

same_as_host!(ranges_of_rust_arrays, pairs(&[0, 1, 3], &[3, 4]), |(i, j): (usize, usize)| -> ([i32; 5], [i32; 6]) {
    const PRIMES: [i32; 6] = [2, 3, 5, 7, 11, 13];
    let mut items = PRIMES;
    items[i..j].fill(-1);
    items[j..].swap(0, 1);
    items[..2].copy_from_slice(&PRIMES[i..][..2]);
    tail(&mut items[i..], j == 3)[0] += 100;
    let (range, open) = (i..=j, i..j);
    items[open.end] -= open.start as i32;
    ([weigh(&items[..]), weigh(&PRIMES[range]), weigh(&items[..=i]), items[i..j].len() as i32, weigh(&items)], items)
});

same_as_host!(local_arrays, pairs(&[1, -2], &[0, 3]), |(first, i): (i32, usize)| -> [i32; 4] {
    let (mut table, mut marks) = (paths(4, first), LocalArray::<(u8, i32)>::full([100], (1, 2)));
    table.row_mut(i)[1] *= 10;
    marks[i * 33].1 += first;
    [table[[3, 4]], weigh(table.row(i)), marks[99].1, (table.len() + table.shape()[1]) as i32]
});

cases! {
    fn rows_and_ranges_are_passed_to_helpers_in_any_layout(device) {
        #[kernel]
        fn subject(cube: &mut Array<i32, 3>, sums: &mut Array<i32>) {
            #[block_dim(2)]
            for [env, t] in ndrange([cube.shape()[0], 2]) {
                let mut tile = SharedArray::<i32, 2>::new([2, 3]);
                tile.row_mut(t)[..].copy_from_slice(&cube.row(env).slice(1..3).row(t)[..]);
                sums[env] += trace(cube.row(env).slice(t..3));
                block::sync();
                cube.row_mut(env).row_mut(t).slice_mut(1..3)[1] = weigh(&tile.row(1 - t)[t..]);
            }
        }

        let given: Vec<i32> = (0..18).collect();
        for layout in [Layout::row_major(), Layout::axis_order([2, 0, 1])] {
            let (mut cube, mut sums) = (Array::zeros_with_layout(device, [2, 3, 3], layout)?, Array::zeros(device, [2])?);
            cube.copy_from_slice(&given)?;
            run!(device, subject(&mut cube, &mut sums))?;
            assert_eq!(sums.to_vec()?, [22, 67]);
            assert_eq!(cube.to_vec()?, [0, 1, 44, 3, 4, 14, 6, 7, 8, 9, 10, 98, 12, 13, 41, 15, 16, 17]);
        }
    }

    fn a_view_has_its_own_bounds(device) {
        #[kernel]
        fn subject(grid: &Array<i32, 2>, out: &mut Array<i32>, [row, start, end, at]: [usize; 4]) {
            #[block_dim(4)]
            for t in 0..4 {
                let line = grid.row(row); // row
                let part = &line[start..end + t / 4]; // range
                if part[at] == 0 { // item
                    out[t] = 1;
                }
                block::sync();
            }
        }

        let (grid, mut out) = (Array::zeros(device, [2, 5])?, array(device, &[0; 4]));
        assert_says(run!(device, subject(&grid, &mut out, [2, 0, 1, 0])), &["row 2", "`grid`", "[2, 5]", "@row"]);
        let mut fails = |bounds| subject(device, &grid, &mut out, bounds).and_then(|()| device.sync());
        assert_says(fails([1, 2, 6, 0]), &["range 2..6 is out of bounds", "`grid.row(..)`", "@range"]);
        assert_says(fails([1, 3, 2, 0]), &["range 3..2 is reversed", "@range"]);
        assert_says(fails([1, 1, 3, 2]), &["index [2]", "shape is [2]", "@item"]);
        assert!(fails([1, 1 << 40, 3, 0]).is_err());
        fails([1, 1, 3, 1])?;
    }

    fn a_local_array_takes_its_shape_at_jit_time(device) {
        #[kernel]
        fn count(keys: &Array<usize>, out: &mut Array<u32>, #[comptime] bins: usize) {
            let mut counts = LocalArray::<u32>::full([bins], 0);
            for i in 0..keys.len() {
                counts[keys[i]] += 1; // count
            }
            for k in 0..bins {
                out[k] = counts[k];
            }
        }

        let (keys, mut out) = (array(device, &[2, 0, 2, 2]), Array::zeros(device, [3])?);
        run!(device, count(&keys, &mut out, 3))?;
        assert_eq!(out.to_vec()?, [1, 0, 3]);
        assert_says(count(device, &keys, &mut out, 2).and_then(|()| device.sync()), &["`counts`", "@count"]);
        assert_says(count(device, &keys, &mut out, usize::MAX), &["limit of a local variable"]);
    }
}
