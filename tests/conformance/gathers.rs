//! Accesses in which each lane of a CPU vector has an address of its own, for each size of scalar and of element.

use quadrille::Result;
use quadrille::prelude::*;

use crate::harness::array;

/// Lengths that end inside a vector, and at its end.
const LENGTHS: [usize; 4] = [1, 7, 48, 101];

/// Returns the places that iteration `i` of `len` reads and writes, in one of several ways. No two iterations write one place.
#[func]
fn places(way: usize, i: usize, len: usize, stride: usize) -> [usize; 2] {
    match way {
        0 => [i * stride, (len - 1 - i) * stride],
        1 => [(len - 1 - i) * 5, i * 5],
        2 => [(i + 3) % len, (i + len - 1) % len],
        3 => [(i + 2).min(len - 1), if i == 0 { len } else { i - 1 }],
        _ => [i * i % len, i ^ 5],
    }
}

#[kernel]
fn move_some<T: KernelValue>(
    #[comptime] way: usize,
    stride: usize,
    moves: &Array<bool>,
    from: &Array<T>,
    to: &mut Array<T>,
) {
    #[independent]
    for i in 0..moves.len() {
        let [source, target] = places(way, i, moves.len(), stride);
        let item = from[source];
        if way == 1 || moves[i] {
            to[target] = item;
        }
    }
}

fn try_each_way<T: KernelValue + PartialEq + std::fmt::Debug>(device: &Device, item: fn(usize) -> T) -> Result<()> {
    for (way, len) in crate::harness::pairs(&[0, 1, 2, 3, 4], &LENGTHS) {
        // The first vectors are whole, and the later ones have idle lanes.
        let moves = Vec::from_iter((0..len).map(|i| i < 35 || i % 3 != 0));
        let all = Vec::from_iter((0..len).map(|i| places(way, i, len, 6)));
        let ends = [0, 1].map(|side| all.iter().map(|own| own[side] + 1).max().unwrap());
        let from = Vec::from_iter((1..=ends[0]).map(item));
        let mut expected = vec![item(0); ends[1]];
        let mut to = array(device, &expected);
        move_some(device, way, 6, &array(device, &moves), &array(device, &from), &mut to)?;
        for (i, [source, target]) in all.into_iter().enumerate() {
            expected[target] = if way == 1 || moves[i] { from[source] } else { item(0) };
        }
        assert_eq!(to.to_vec()?, expected, "in way {way}, of {len}");
    }
    Ok(())
}

/// Has many values alive across its gathers, and is too long for a second copy without a mask.
#[func]
fn blend(rows: impl Fn(usize) -> [u32; 3]) -> [u32; 3] {
    let mut kept = [[0; 3]; 12];
    #[unroll]
    for k in 0..12 {
        kept[k] = rows(k);
    }
    let mut hashes = [1u32; 3];
    #[unroll]
    for k in 0..72 {
        hashes[k % 3] = hashes[k % 3].wrapping_mul(31).wrapping_add(kept[11 - k / 6][k / 2 % 3]);
    }
    hashes
}

#[kernel]
fn blend_backwards(rows: &Array<[u32; 3], 2>, hashes: &mut Array<[u32; 3], 2>) {
    let [envs, _] = rows.shape();
    for env in 0..envs {
        hashes[[envs - 1 - env, 1]] = blend(|k| rows[[envs - 1 - env, k]]);
    }
}

cases! {
    fn narrow_scalars(device) {
        try_each_way(device, |k| k as u8)?;
    }

    fn single_scalars(device) {
        try_each_way(device, |k| k as f32)?;
        try_each_way(device, |k| k as u64)?;
    }

    fn short_vectors(device) {
        try_each_way(device, |k| [k as u32, !k as u32, 7 * k as u32])?;
        try_each_way(device, |k| [k as f64, -(k as f64), 0.5])?;
    }

    fn rows_a_negative_stride_apart_in_a_long_body(device) {
        let item = |[env, k]: [usize; 2]| [env as u32, k as u32, (env * k) as u32];
        for envs in LENGTHS {
            let mut hashes = Array::zeros(device, [envs, 2])?;
            blend_backwards(device, &Array::from_fn(device, [envs, 12], item)?, &mut hashes)?;
            let expected = (0..envs).flat_map(|env| [[0; 3], blend(|k| item([env, k]))]);
            assert_eq!(hashes.to_vec()?, Vec::from_iter(expected));
        }
    }
}
