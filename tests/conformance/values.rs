//! Tuples, arrays, constants and references.

use quadrille::prelude::*;

use crate::harness::array;

const PRIMES: [u16; 8] = [2, 3, 5, 7, 11, 13, 17, 19];
const PAIRS: &[(u8, f32)] = &[(1, 0.5), (2, 1.5), (3, 2.5)];
static OFFSET: (i32, [f32; 2]) = (-4, [0.25, 8.0]);

same_as_host!(constants, 0..24, |i: usize| -> (u16, u8, f32, bool) {
    let (tag, weight) = PAIRS[i % PAIRS.len()];
    (
        PRIMES[i % 8] + const { 2 + 3 },
        tag,
        weight * OFFSET.1[i % 2] + OFFSET.0 as f32 + std::f32::consts::PI,
        cfg!(test),
    )
});

same_as_host!(local_arrays, 0..50, |seed: usize| -> ([u32; 7], u32, [[u8; 2]; 2]) {
    let mut sorted = [0u32; 7];
    for (k, item) in sorted.iter_mut().enumerate() {
        *item = ((seed + 3) * (k + 5) * (k + 1) % 17) as u32;
    }
    let before = sorted;
    for i in 1..sorted.len() {
        let mut j = i;
        while j > 0 && sorted[j - 1] > sorted[j] {
            sorted.swap(j - 1, j);
            j -= 1;
        }
    }
    let mut mixed = before[seed % 7];
    for (a, b) in before.iter().zip(sorted).rev() {
        mixed = mixed * 3 + *a * b;
    }
    let mut grid = [[1; 2]; 2];
    grid[seed % 2][seed / 2 % 2] += 5;
    grid[seed / 4 % 2] = grid[seed % 2];
    (sorted, mixed, grid)
});

same_as_host!(large_local_arrays, 0..20, |seed: usize| -> (u64, u8) {
    let mut table = [(1u64, 2u8); 700];
    for k in 0..seed * 30 {
        table[k * 13 % 700].0 += k as u64;
    }
    let copy = table;
    table.fill((5, 6));
    let chosen = if seed < 10 { copy } else { table };
    (copy[seed * 13].0 + chosen[39].0, chosen[seed].1)
});

#[func]
fn larger<'a>(a: &'a mut (i32, i32), b: &'a mut i32) -> &'a mut i32 {
    if a.1 > *b { &mut a.1 } else { b }
}

#[func]
fn total(items: &[i32]) -> i32 {
    let mut sum = 0;
    for item in items {
        sum += item;
    }
    sum
}

same_as_host!(references, 0..12, |x: i32| -> ((i32, i32), i32, [i32; 3]) {
    let (mut pair, mut single, mut items) = ((x, 2 * x), 9, [1, 2, 3]);
    *larger(&mut pair, &mut single) += 100;
    let (first, second) = &mut pair;
    std::mem::swap(first, second);
    let item = &mut items[x as usize % 3];
    let old = std::mem::replace(item, x);
    *item -= old;
    let &(copied, _) = &pair;
    items[0] += total(&items) + std::cmp::max(copied, 4);
    (pair, single, items)
});

#[func]
fn advance(p: &mut [f32; 2], by: [f32; 2]) {
    for k in 0..2 {
        p[k] += by[k];
    }
}

#[kernel]
fn index_heavy(next: &mut Array<usize>, pos: &mut Array<[f32; 2]>, dt: f32) {
    next[next[0]] = 1;
    next[next.len() - 1] += next[next[0]];
    pos[0][1] += pos[1][0] * dt;
    advance(&mut pos[2], pos[1]);
    atomic::add(&mut next[next[2]], next[0]);
}

#[kernel]
fn ping_pong(a: &mut Array<i32>, b: &mut Array<i32>, flip: bool) {
    let (from, to) = if flip { (&*b, a) } else { (&*a, b) };
    for i in 0..to.len() {
        to[i] = from[i % from.len()] + 1;
    }
}

#[kernel]
fn echo((small, wide): (u8, f64), items: [(bool, i16); 5], mut count: u32, out: &mut Array<(u8, f64, bool, i16, u32)>) {
    count += 1;
    for i in 0..5 {
        out[i] = (small, wide, items[i].0, items[i].1, count);
    }
}

macro_rules! kernel_adding {
    ($name:ident, $x:ident, $value:expr) => {
        #[kernel]
        fn $name(out: &mut Array<i32>) {
            let $x = 1;
            let x = 20;
            out[0] = x + $value;
        }
    };
}

kernel_adding!(hygienic, x, x * 300);

cases! {
    fn index_heavy_lines_compile_as_typed(device) {
        let (mut next, mut pos) = (array(device, &[2, 0, 0, 5]), array(device, &[[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]]));
        run!(device, index_heavy(&mut next, &mut pos, 0.5))?;
        assert_eq!((next.to_vec()?, pos.to_vec()?), (vec![2, 2, 1, 6], vec![[0.0, 2.0], [2.0, 3.0], [6.0, 8.0]]));
    }

    fn arrays_can_be_chosen_at_run_time(device) {
        let (mut a, mut b) = (array(device, &[1, 2]), array(device, &[0, 0, 0]));
        run!(device, ping_pong(&mut a, &mut b, false))?;
        run!(device, ping_pong(&mut a, &mut b, true))?;
        assert_eq!((a.to_vec()?, b.to_vec()?), (vec![3, 4], vec![2, 3, 2]));
    }

    fn arguments_can_be_tuples_and_arrays(device) {
        let (items, mut out) =
            ([(true, -1), (false, 2), (true, -3), (false, 4), (true, i16::MIN)], Array::zeros(device, [5])?);
        run!(device, echo((200, -0.1), items, 6, &mut out))?;
        assert_eq!(out.to_vec()?, items.map(|(flag, number)| (200, -0.1, flag, number, 7)));
    }

    fn variables_from_a_macro_keep_their_hygiene(device) {
        let mut out = Array::zeros(device, [1])?;
        run!(device, hygienic(&mut out))?;
        assert_eq!(out.to_vec()?, [320]);
    }
}

same_as_host!(a_borrow_ends_within_its_iteration, [1.5, -2.0], |x: f32| -> (f32, Option<f32>) {
    let (mut sum, mut last) = (x, Some(x));
    for _ in 0..3 {
        let (lent, twice) = (&sum, &&sum);
        let next: f32 = -lent;
        sum += lent * 2.0 + next + **twice;
        last = last.as_ref().map(|last| last + sum);
    }
    (sum, last)
});

same_as_host!(a_comparison_does_not_move_its_operands, [(1, 1), (2, 3)], |(a, b): (i32, i32)| -> (i32, i32) {
    let (mut a, mut b) = (a, b);
    let (first, second) = (&mut a, &mut b);
    if first == second {
        *first += 5;
    }
    *second += i32::from(first < second);
    (a, b)
});
