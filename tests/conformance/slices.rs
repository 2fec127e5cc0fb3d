//! The methods of slices, `Option`, `Result` and numbers give in a kernel what they give on the host, and so do
//! variables that hold references.

use std::cmp::{Ordering, Reverse};
use std::mem;
use std::ops::Range;

use quadrille::prelude::*;

use crate::harness::pairs;
use crate::like_std::{digest, number};

#[func]
fn whole(items: &[i32]) -> i64 {
    digest(items.iter().copied())
}

#[func]
fn pieces<'a>(pieces: impl Iterator<Item = &'a [i32]>) -> i64 {
    digest(pieces.map(|piece| whole(piece) as i32))
}

like_std! { parts_of_a_slice, |s, k|
    number(s.first().copied()) + 100 * number(s.last().copied()),
    number(s.get(k).copied()) + s.get(1..k).map_or(-1, whole) + s.get(..=k).map_or(-1, whole),
    s.split_first().map_or(-1, |(first, rest)| i64::from(*first) + whole(rest)),
    s.split_last().map_or(-1, |(last, rest)| i64::from(*last) + whole(rest)),
    s.split_at_checked(k).map_or(-1, |(front, back)| whole(front) - whole(back)),
    s.first_chunk::<3>().map_or(-1, |&chunk| digest(chunk)) + s.last_chunk().map_or(-1, |[a, b]| i64::from(a - b)),
    <[i32; 4]>::try_from(s).map_or(-1, digest) + s.try_into().map_or(-1, |[a, b]: [i32; 2]| i64::from(a * b)),
    pieces(s.windows(k + 1)) + digest(s.array_windows().map(|[a, b]| a - b)),
    pieces(s.chunks(k + 1)) + pieces(s.chunks_exact(k + 1).rev()),
    pieces(s.rchunks(k + 1)) + pieces(s.rchunks_exact(2)),
    i64::from(s.contains(&(k as i32))) + 2 * i64::from(s.starts_with(&s[..s.len() / 2])) + 4 * i64::from(s.ends_with(&[1])),
    i64::from(s[..s.len() / 2] == s[s.len() / 2..]) + 2 * i64::from(s < &[1, 2][..]) + 4 * i64::from(s.is_sorted()),
}

/// Returns the digest of a copy of `s` after `change`.
#[func]
fn changed(s: &[i32], change: impl FnOnce(&mut [i32])) -> i64 {
    let mut room = [0; 8];
    let copy = &mut room[..s.len()];
    copy.clone_from_slice(s);
    change(copy);
    whole(copy)
}

like_std! { changes_of_a_slice, |s, k|
    changed(s, |s| s.reverse()),
    changed(s, |s| s.rotate_left(k.min(s.len()))) + changed(s, |s| s.rotate_right(s.len() / 3)),
    changed(s, |s| if let Some(x) = s.get_mut(k) { *x = 9 }) + changed(s, |s| s.last_mut().into_iter().for_each(|x| *x += 1)),
    changed(s, |s| {
        let (front, back) = s.split_at_mut(s.len() / 2);
        front.swap_with_slice(&mut back[..front.len()]);
    }),
    changed(s, |s| s.chunks_mut(k + 1).for_each(|chunk| chunk[0] = chunk.iter().sum())),
    changed(s, |s| if s.len() > 4 { s.copy_within(1..4, k % 3) }),
    changed(s, |s| if s.len() > 4 {
        s.copy_within(1.., 0);
        s.copy_within(..2, 3);
        s.copy_within(1..=2, 0);
        s.copy_within(..=1, 2);
        s.copy_within(.., 0);
    }),
    changed(s, |s| if let Some((chunk, rest)) = s.split_first_chunk_mut::<2>() {
        let old = *chunk;
        *chunk = [old[1], old[0]];
        rest.fill(old[0]);
    }),
    changed(s, |s| s.iter_mut().filter(|x| **x > 0).max_by_key(|x| **x % 3).into_iter().for_each(|x| *x = 0)),
    changed(s, |s| s.sort_unstable_by(|a, b| b.cmp(a))) + changed(s, |s| s.sort_by_key(|x| Reverse(x.abs()))),
    changed(s, |s| {
        s.sort_unstable();
        let found = s.binary_search(&(k as i32)).map(|at| s[at] as usize).unwrap_or_else(|at| 100 + at);
        let before = s.partition_point(|x| *x < 2);
        s.fill_with(|| (found + 1000 * before) as i32);
    }),
}

same_as_host!(a_long_sort_is_stable, [0, 1, 16, 17, 33, 100, 257, 300], |len: usize| -> i64 {
    let mut items: [i32; 300] = std::array::from_fn(|k| (k * k * 7919 % 1009) as i32);
    items[..len].sort_by_key(|x| x % 10);
    whole(&items)
});

#[func]
fn sum_of(items: &[i32]) -> i32 {
    let mut rest = items;
    let mut sum = 0;
    while let [first, tail @ ..] = rest {
        sum = 2 * sum + first;
        rest = tail;
    }
    sum
}

like_std! { patterns_with_a_rest, |s, k|
    (sum_of(s) + sum_of(&[1, k as i32, 3])).into(),
    match s {
        [] | [_] => 0,
        [first, middle @ .., 1..=3] => i64::from(*first) + whole(middle),
        [front @ .., _] => whole(front),
    },
    {
        let mut all = [1, 2, k as i32, 4];
        let [_, copy @ ..] = all;
        let [first, rest @ ..] = &mut all;
        let old = *rest;
        rest[1] += *first;
        *rest = [rest[1], old[1], old[0]];
        digest(copy) + digest(all)
    },
    match k as f32 - 1.5 {
        ..0.0 => 1,
        0.0..=1.5 => 2,
        _ => 3,
    },
}

like_std! { variables_that_hold_references, |s, k|
    {
        let mut best = None;
        for x in s {
            if best.is_none_or(|best: &i32| x.abs() > best.abs()) {
                best = Some(x);
            }
        }
        number(best.copied())
    },
    {
        let mut first = [1, 2, 3];
        let mut second = [0; 3];
        let mut from = &mut first;
        let mut to = &mut second;
        for round in 0..k {
            for i in 0..3 {
                to[i] = from[i] + from[(i + round) % 3];
            }
            mem::swap(&mut from, &mut to);
        }
        whole(&first) + 2 * whole(&second)
    },
    {
        let other = [7, 8];
        let chosen;
        if k > 2 { chosen = s } else { chosen = &other }
        let mut last = (0, &other[0]);
        for (at, x) in chosen.iter().enumerate() {
            last = if x < last.1 { (at, x) } else { last };
        }
        last.0 as i64 + 10 * i64::from(*last.1)
    },
    {
        let mut range = 0..s.len();
        while range.len() > 1 && s[range.start] < s[range.end - 1] {
            range = if k % 2 == 0 { range.start + 1..range.end } else { range.start..range.end - 1 };
            range.end -= usize::from(range.len() > 3);
        }
        whole(&s[range])
    },
    {
        let mut count = k as i64;
        mem::take(&mut count) + 10 * count
    },
}

const TABLE: [[i32; 3]; 2] = [[1, 2, 3], [4, 5, 6]];

#[func]
fn table_row(is_first: bool) -> &'static [i32] {
    if is_first { &TABLE[0] } else { &[7, -8] }
}

like_std! { a_borrowed_constant_outlives_its_statement, |s, k|
    {
        let rows = TABLE.iter().skip(k % 2);
        let steps = [1, -1].iter();
        let first = s.first().unwrap_or(&9);
        digest(rows.flatten().zip(steps).map(|(a, b)| a * b * first))
    },
    whole(table_row(k > 2)) + digest(WINDOW.rev()),
}

const WINDOW: Range<i32> = -1..3;

#[func]
fn halved(x: i32) -> Result<i32, u8> {
    let small = u8::try_from(x).map_err(|_| 1)?;
    if small % 2 == 0 { Ok(x / 2) } else { Err(small) }
}

like_std! { options_results_and_ranges, |s, k|
    number(s.get(k).filter(|x| **x > 0).or(s.first()).copied()),
    s.first().zip(s.get(k)).map_or(-1, |(a, b)| i64::from(a - b)) + number(s.get(k).xor(s.get(2)).cloned()),
    number(s.get(k).map(|&x| s.get(x as usize)).flatten().copied()) + number(s.get(k).map(|&x| (x, 1)).unzip().0),
    {
        let mut held = s.get(k).copied();
        *held.get_or_insert_with(|| 5) += 1;
        number(held.take_if(|x| *x > 3)) + 100 * number(held)
    },
    digest(s.iter().map(|&x| halved(x).and_then(halved).unwrap_or_else(|odd| -i32::from(odd)))),
    digest(s.iter().filter_map(|&x| halved(x).ok())) + s.get(k).copied().ok_or(3).unwrap_or_default() as i64,
    digest(s.iter().copied().filter(|x| WINDOW.contains(x) || (..=-3).contains(x) || (k as i32..).contains(x))),
    match (k, 2).cmp(&(3, s.len())).then(Ordering::Less) {
        Ordering::Less => *(1..=k).end() as i64,
        _ => -1,
    },
}

const EDGES: [i8; 12] = [-128, -127, -12, -2, -1, 0, 1, 2, 7, 12, 126, 127];

same_as_host!(
    checked_signed_integers,
    pairs(&EDGES, &EDGES),
    |(a, b): (i8, i8)| -> ([Option<i8>; 10], [i8; 6], [Option<u32>; 3]) {
        let amount = u32::from(b.unsigned_abs());
        let unsigned = b.cast_unsigned();
        (
            [
                a.checked_div_euclid(b),
                a.checked_rem_euclid(b),
                a.checked_shl(amount),
                a.checked_shr(amount),
                a.checked_pow(amount),
                a.checked_abs(),
                a.checked_isqrt(),
                a.checked_add_unsigned(unsigned),
                a.checked_sub_unsigned(unsigned),
                (i64::from(a) * i64::from(b)).try_into().ok(),
            ],
            [
                a.saturating_pow(amount),
                a.saturating_div(b | 1),
                a.saturating_add_unsigned(unsigned),
                a.saturating_sub_unsigned(unsigned),
                a.unbounded_shr(amount),
                a.overflowing_pow(amount).0,
            ],
            [a.checked_ilog2(), a.checked_ilog10(), a.checked_ilog(b)],
        )
    }
);

same_as_host!(checked_unsigned_integers, pairs(&EDGES, &EDGES), |(a, b): (i8, i8)| -> (
    [Option<u8>; 5],
    [u8; 3],
    Option<i8>,
    Option<u64>
) {
    let own = a.cast_unsigned();
    let other = b.cast_unsigned();
    (
        [
            own.checked_add_signed(b),
            own.checked_sub_signed(b),
            own.checked_next_power_of_two(),
            own.checked_next_multiple_of(other),
            own.checked_pow(other.into()),
        ],
        [own.saturating_add_signed(b), own.saturating_sub_signed(b), own.unbounded_shl(other.into())],
        own.checked_signed_diff(other),
        u64::try_from(a).ok(),
    )
});

const FLOATS: [f64; 8] = [f64::NEG_INFINITY, -1.5, -0.0, 0.0, 1e-320, 2.0, f64::NAN, -f64::NAN];

same_as_host!(the_total_order_of_floats, pairs(&FLOATS, &FLOATS), |(a, b): (f64, f64)| -> Ordering { a.total_cmp(&b) });

like_std!(
    split_at_items,
    |s, k| digest(s.split(|&x| x < k as i32 - 2).map(|part| digest(part.iter().copied()) as i32)),
    crate::like_std::pulled(s.chunk_by(|a, b| a <= b).map(|run| run.len() as i32 + 10 * run[0])),
    {
        let mut data = [0; 8];
        data[..s.len()].copy_from_slice(s);
        data.split_mut(|&x| x == 1).for_each(|part| part.reverse());
        data.chunk_by_mut(|a, b| a % 2 == b % 2).for_each(|run| run[0] += run.len() as i32);
        digest(data)
    },
);

like_std!(
    arrays_of_references,
    |s, k| if s.len() > 5 {
        let both @ [first, _] = [k, 1].map(|at| &s[at]);
        let all: [&i32; 6] = std::array::from_fn(|at| &s[5 - at]);
        digest(both.iter().map(|&&x| x + first)) + i64::from(*all[k])
    } else {
        0
    },
    {
        let mut own = [k as i32, 2, 3];
        let [a, b, _] = own.each_mut();
        *a += *b;
        digest(own.each_ref().map(|x| x + 1))
    },
);

same_as_host!(tuples_and_arrays_convert, [0.5, -3.0], |x: f32| -> ([f32; 2], (f32, f32, f32), Mat3) {
    let (.., last): (_, _, _, _, _, _, _, _, _, _, _, _) = [Mat3::IDENTITY * x; 12].into();
    (<[f32; 2]>::from((x, x + 1.0)), [x, 2.0 * x, 3.0].into(), last)
});
