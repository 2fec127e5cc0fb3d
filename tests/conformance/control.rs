//! Control flow that differs between neighbouring iterations, against Rust's own results.

use quadrille::prelude::*;

use crate::harness::array;

const LIMIT: u32 = 12;

same_as_host!(loops_of_different_lengths, 1..200, |start: u32| -> (u32, u32) {
    let (mut n, mut steps, mut peak) = (start, 0, 0);
    while n != 1 {
        n = if n & 1 == 0 { n / 2 } else { 3 * n + 1 };
        peak = peak.max(n);
        steps += 1;
    }
    (steps, peak)
});

same_as_host!(labels_and_early_exits, 0..150, |x: u32| -> (u32, u32) {
    let mut trail = 0u32;
    let found = 'search: {
        'rows: for row in 0..x % 11 {
            for col in (row..9).rev().step_by(2) {
                trail = trail.wrapping_mul(31) ^ col;
                if (row + col + x) % 7 == 3 {
                    continue 'rows;
                } else if row * col == x % 13 + 8 {
                    break 'search row + 100;
                } else if trail % 23 == 1 {
                    return (trail, 0);
                } else if trail % 5 == 1 {
                    break;
                }
                trail += 1;
            }
            if trail % 9 == 4 {
                break;
            }
        }
        loop {
            trail /= 3;
            if trail < 10 {
                break trail;
            }
        }
    };
    (found, trail)
});

same_as_host!(patterns, -20..40, |x: i32| -> [i32; 5] {
    const SPECIAL: i32 = 17;
    let simple = match x {
        i32::MIN..-10 => 0,
        -3 | 5 | SPECIAL => 1,
        small @ 0..=9 if small % 2 == 0 => small * 10,
        30.. => 2,
        other => -other,
    };
    let nested = match (x % 3, [x % 2 == 0, x > 7]) {
        (0, [true, _]) => 1,
        (rest, [false, true]) | (rest, [true, false]) if rest > 0 => rest + 10,
        (.., [.., last]) => last as i32,
    };
    let (0 | 1, doubled) = (x.rem_euclid(4), 2 * x) else { return [simple, nested, 0, 0, 0] };
    let mut chained = 0;
    if let (1, y) = (x & 1, x + 1)
        && y > 4
        && let [z, 2] = [y * 2, y % 4]
    {
        chained = z;
    }
    [simple, nested, doubled, chained, matches!(x, 4 | 20..=28 if x != 24) as i32]
});

same_as_host!(variables, 0..40, |x: u32| -> ((u32, f32), [u32; 4]) {
    let late;
    let mut counter = LIMIT;
    let pair = if x < 20 { (1, 2.5) } else { (x, -0.5) };
    if x > counter {
        late = 5;
        counter += x;
    } else {
        late = x;
    }
    let x = x + late;
    let (mut a, mut b) = (x, counter);
    (a, b) = (b, a + 1);
    let order = a + {
        a = 1000;
        a
    };
    [b, _] = [b * 2, a];
    (pair, [x, b, order, counter])
});

same_as_host!(ranges, crate::harness::pairs(&[-128, -5, 0, 3, 126, 127], &[-128, -6, 0, 4, 127]), |(a, b): (
    i8,
    i8
)|
 -> [i32; 6] {
    let mut sums = [0i32; 6];
    let step = a.unsigned_abs() as usize % 5 + 1;
    for i in a..b {
        sums[0] = sums[0].wrapping_mul(3).wrapping_add(i as i32);
    }
    for i in (a..=b).rev() {
        sums[1] = sums[1].wrapping_mul(3).wrapping_add(i as i32);
    }
    for i in (a..=b).step_by(step).rev() {
        sums[2] = sums[2].wrapping_mul(3).wrapping_add(i as i32);
    }
    for (k, i) in (a..b).rev().step_by(step).enumerate() {
        sums[3] = sums[3].wrapping_add(k as i32 * i as i32);
    }
    for i in (0..=u64::MAX).rev().step_by(usize::MAX / 3) {
        sums[4] = sums[4].wrapping_mul(3) ^ (i >> step) as i32;
    }
    for [i, j] in ndrange([step, 3]) {
        sums[5] = sums[5].wrapping_mul(5).wrapping_add((i * 7 + j) as i32);
    }
    sums
});

#[kernel]
fn store_then_skip(out: &mut Array<i32>) {
    for i in 0..out.len() {
        out[i] = 7;
        if i % 2 == 0 {
            continue;
        }
        out[i] = 9;
    }
}

#[kernel]
fn run_starts(a: &Array<i32>, starts: &mut Array<u8>) {
    for i in 0..a.len() {
        starts[i] = (i == 0 || a[i] != a[i - 1]) as u8;
    }
}

#[kernel]
fn around_loops(flags: &Array<u32>, skip: bool, out: &mut Array<u32>) {
    let mut stage = 1;
    if skip {
        return;
    }
    if flags[0] == 1 {
        for i in 0..out.len() {
            out[i] += stage;
        }
        stage = 10;
    } else if flags[0] == 2 {
        stage = 100 / (flags[1] - 1);
    }
    #[serial]
    for i in 0..flags.len() {
        if flags[i] == 3 {
            return;
        }
        stage += 1;
    }
    for i in 1..out.len() {
        out[i] += stage;
    }
}

cases! {
    fn continue_ends_an_iteration(device) {
        let mut out = Array::zeros(device, [4])?;
        run!(device, store_then_skip(&mut out))?;
        assert_eq!(out.to_vec()?, [7, 9, 7, 9]);
    }

    fn short_circuit_guards_an_index(device) {
        let mut starts = Array::zeros(device, [3])?;
        run!(device, run_starts(&array(device, &[4, 4, 9]), &mut starts))?;
        assert_eq!(starts.to_vec()?, [1, 0, 1]);
    }

    fn branches_and_returns_around_parallel_loops(device) {
        for (flags, skip, expected) in [
            ([1, 1], true, [0, 0]),
            ([1, 1], false, [1, 13]),
            ([2, 5], false, [0, 27]),
            ([0, 1], false, [0, 3]),
            ([1, 3], false, [1, 1]),
        ] {
            let mut out = Array::zeros(device, [2])?;
            run!(device, around_loops(&array(device, &flags), skip, &mut out))?;
            assert_eq!(out.to_vec()?, expected);
        }
    }
}
