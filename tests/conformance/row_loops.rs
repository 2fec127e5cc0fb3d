//! Inner loops along the rows of an array, which a team of a GPU's lanes shares out if they can.

use quadrille::prelude::*;
use quadrille::{Coalescing, Layout, Result};

use crate::harness::{array, assert_says};

/// Environments and widths, on either side of the width at which teams take over, and of a subgroup's own width.
const SHAPES: [[usize; 2]; 11] =
    [[0, 40], [3, 0], [700, 7], [70, 8], [41, 12], [5, 15], [5, 16], [1, 33], [9, 64], [37, 131], [4_200, 36]];

/// Each stretch reads what other lanes have stored in the stretch before, and overwrites what they have read.
#[kernel]
fn shift(rows: &mut Array<u32, 2>, spare: &mut Array<u32, 2>, steps: &mut Array<u32>) {
    let [envs, width] = rows.shape();
    for env in 0..envs {
        steps[env] += 1;
        let step = steps[env];
        for k in 0..width {
            spare[[env, k + 1]] = rows[[env, k]] + step;
        }
        spare[[env, 0]] = spare[[env, width]];
        if env % 3 != 1 {
            for k in 0..width {
                rows[[env, k]] = spare[[env, k]];
            }
        }
        steps[env] += spare[[env, width / 2]];
    }
}

#[kernel]
fn advance(positions: &mut Array<Vec3, 3>, speeds: &Array<f32, 2>) {
    let [worlds, envs, width] = positions.shape();
    for [world, env] in ndrange([worlds, envs]) {
        for k in 0..width {
            let moved = positions[[world, env, k]].zxy() + speeds[[world, env]];
            positions[[world, env, k]] = if k % 2 == 0 { moved } else { -moved };
        }
    }
}

#[kernel]
fn number_rows(count: &Array<usize>, rows: &mut Array<u32, 2>) {
    for env in 0..count[0] {
        for k in 0..rows.shape()[1] {
            rows[[env, k]] += (1000 * env + k) as u32;
        }
    }
}

/// Each of these inner loops has iterations that depend on each other.
#[kernel]
fn in_order(rows: &mut Array<u32, 2>, last: &mut Array<u32>, #[comptime] way: usize) {
    let [envs, width] = rows.shape();
    for env in 0..envs {
        let mut sum = 0;
        for k in 0..width.saturating_sub(1) {
            match way {
                0 => rows[[env, k + 1]] += rows[[env, k]],
                1 => rows[[env, k]] = rows[[env, k + 1]],
                2 => last[env] = rows[[env, k]],
                _ => {
                    sum += rows[[env, k]];
                    rows[[env, k]] = sum;
                }
            }
        }
    }
}

/// Returns the place of the `k`th of 40 elements that lie `stride` apart, counted from either end.
#[func]
fn place(k: usize, (stride, offset): (isize, usize)) -> usize {
    stride.unsigned_abs() * if stride < 0 { 39 - k } else { k } + offset
}

#[kernel]
fn move_within(rows: &mut Array<u32, 2>, #[comptime] to: (isize, usize), #[comptime] from: (isize, usize)) {
    for env in 0..rows.shape()[0] {
        for k in 0..40 {
            rows[[env, place(k, to)]] = 2 * rows[[env, place(k, from)]] % 1009 + 1;
        }
    }
}

/// Each of these spells a row loop in another way.
#[func]
fn spelt(way: usize, from: &[f32], to: &mut [f32]) {
    let width = from.len();
    match way {
        0 => {
            let mut k = 0;
            while k < width {
                to[k] = from[k];
                k += 1;
            }
        }
        1 => (0..width).rev().for_each(|k| to[k] = from[k]),
        2 => to.iter_mut().zip(from).for_each(|(to, from)| *to = *from),
        3 => (0..width as i32).for_each(|k| to[k as usize] = from[k as usize]),
        4 => (1..width).for_each(|k| to[k] = from[k] * from[k - 1]),
        _ => (0..width).for_each(|k| to[k] = (8.0 * from[k].sin()).round()),
    }
}

#[kernel]
fn spell_rows(#[comptime] way: usize, from: &Array<f32, 2>, to: &mut Array<f32, 2>) {
    for env in 0..from.shape()[0] {
        spelt(way, from.row(env), to.row_mut(env));
    }
}

/// The rows of `to` can start anywhere in a wide access, and those of the other arrays have scalars of other sizes.
#[kernel]
fn blend(first: usize, bytes: &Array<u8, 2>, pairs: &Array<[u64; 2], 2>, to: &mut Array<u32, 2>) {
    for env in 0..to.shape()[0] {
        for k in 0..bytes.shape()[1] {
            to[[env, first + k]] += u32::from(bytes[[env, k]]) + (pairs[[env, k]][0] * pairs[[env, k]][1]) as u32;
        }
    }
}

fn numbered(device: &Device, shape: [usize; 2]) -> Result<Array<u32, 2>> {
    Array::from_fn(device, shape, |[env, k]| (1000 * env + k) as u32)
}

cases! {
    fn each_stretch_of_an_iteration_sees_the_one_before(device) {
        for shape @ [envs, width] in SHAPES {
            let (mut rows, mut steps) = (numbered(device, shape)?, array(device, &vec![6; envs]));
            let before = rows.to_vec()?;
            shift(device, &mut rows, &mut Array::zeros(device, [envs, width + 1])?, &mut steps)?;
            let shifted = |env: usize, k: usize| if width == 0 { 0 } else { before[env * width + (k + width - 1) % width] + 7 };
            let entry = |at: usize| if at / width % 3 == 1 { before[at] } else { shifted(at / width, at % width) };
            assert_eq!(rows.to_vec()?, (0..envs * width).map(entry).collect::<Vec<_>>(), "of {shape:?}");
            assert_eq!(steps.to_vec()?, (0..envs).map(|env| 7 + shifted(env, width / 2)).collect::<Vec<_>>(), "of {shape:?}");
        }
    }

    fn rows_of_vectors_change_in_place(device) {
        for ([envs, width], layout) in SHAPES.into_iter().zip([Layout::row_major(), Layout::row_major().planar()].into_iter().cycle()) {
            let start = |[world, env, k]: [usize; 3]| vec3(world as f32, env as f32, k as f32);
            let mut positions = Array::from_fn_with_layout(device, [2, envs, width], layout, start)?;
            advance(device, &mut positions, &Array::full(device, [2, envs], 0.5)?)?;
            let moved = |at: [usize; 3]| (start(at).zxy() + 0.5) * [1.0, -1.0][at[2] % 2];
            assert_eq!(positions.to_vec()?, Array::from_fn(device, [2, envs, width], moved)?.to_vec()?, "of {width}");
        }
    }

    fn rows_are_right_wherever_they_start(device) {
        for ([width, room], first) in crate::harness::pairs(&[[8, 12], [24, 29], [26, 32]], &[0, 1, 4]) {
            let bytes = Array::from_fn(device, [37, width], |[env, k]| (env ^ k) as u8)?;
            let pairs = Array::from_fn(device, [37, width], |[env, k]| [env as u64, k as u64])?;
            let mut to = numbered(device, [37, room])?;
            let mut expected = to.to_vec()?;
            ndrange([37, width]).for_each(|[env, k]| expected[env * room + first + k] += ((env ^ k) + env * k) as u32);
            blend(device, first, &bytes, &pairs, &mut to)?;
            assert_eq!(to.to_vec()?, expected, "{width} of {room}, from {first}");
        }
    }

    fn only_the_device_knows_how_many_rows_there_are(device) {
        for shape @ [envs, width] in SHAPES.into_iter().chain([[9_000, 17]]) {
            let mut rows = Array::zeros(device, [envs + 1, width])?;
            number_rows(device, &array(device, &[envs]), &mut rows)?;
            assert!(rows.to_vec()? == [numbered(device, shape)?.to_vec()?, vec![0; width]].concat(), "of {shape:?}");
        }
    }

    fn iterations_that_depend_on_each_other_keep_their_order(device) {
        let sum = |k: u32| (0..=k).sum::<u32>();
        let expected: [(Vec<u32>, u32); 4] = [
            ((0..70).map(sum).collect(), 0),
            ((1..70).chain([69]).collect(), 0),
            ((0..70).collect(), 68),
            ((0..69).map(sum).chain([69]).collect(), 0),
        ];
        for (way, expected) in expected.into_iter().enumerate() {
            let (mut rows, mut last) = (numbered(device, [1, 70])?, array(device, &[0]));
            in_order(device, &mut rows, &mut last, way)?;
            assert_eq!((rows.to_vec()?, last.to_vec()?[0]), expected, "in way {way}");
        }
    }

    fn loads_and_stores_of_one_row_mean_what_they_do_in_turn(device) {
        let ways = [(1, 0), (2, 1), (2, 2), (-1, 0)];
        for (to, from) in crate::harness::pairs(&ways, &[ways[0], (2, 0), ways[3], (0, 7)]) {
            let mut rows = numbered(device, [2, 90])?;
            let mut expected = rows.to_vec()?;
            for (row, k) in crate::harness::pairs(&[0, 90], &Vec::from_iter(0..40)) {
                expected[row + place(k, to)] = 2 * expected[row + place(k, from)] % 1009 + 1;
            }
            move_within(device, &mut rows, to, from)?;
            assert_eq!(rows.to_vec()?, expected, "from {from:?} to {to:?}");
        }
    }

    fn every_spelling_gives_what_it_does_in_rust(device) {
        for (way, width) in crate::harness::pairs(&[0, 1, 2, 3, 4, 5], &[3, 12, 45]) {
            let from = Array::from_fn(device, [2, width], |[env, k]| (env + k) as f32)?;
            let (mut to, mut expected) = (Array::zeros(device, [2, width])?, vec![0.0; 2 * width]);
            spell_rows(device, way, &from, &mut to)?;
            from.to_vec()?.chunks(width).zip(expected.chunks_mut(width)).for_each(|(from, to)| spelt(way, from, to));
            assert_eq!(to.to_vec()?, expected, "in way {way}");
        }
        let (from, mut to) = (Array::zeros(device, [1, 90])?, Array::zeros(device, [1, 45])?);
        assert_says(run!(device, spell_rows(1, &from, &mut to)), &["89"]);
    }

    fn a_row_that_is_too_short_faults_at_its_end(device) {
        let (mut rows, mut spare) = (numbered(device, [1, 90])?, Array::zeros(device, [1, 45])?);
        assert_says(run!(device, shift(&mut rows, &mut spare, &mut array(device, &[0]))), &["`spare`", "[0, 45]"]);
    }
}

#[test]
fn a_plan_gives_each_long_row_a_team() -> Result<()> {
    use Coalescing::*;
    let cpu = &Device::open("cpu")?;
    for (width, layout, grid, coalescing) in [
        (100, Layout::row_major(), (512, 256), Coalesced),
        (8, Layout::row_major(), (32, 256), Coalesced),
        (3, Layout::row_major(), (128, 32), Strided),
        (100, Layout::column_major(), (128, 32), Coalesced),
    ] {
        let plan = Plan::new("sm_90")?;
        let rows = |width| Array::zeros_with_layout(cpu, [4_096, width], layout);
        shift(&plan, &mut rows(width)?, &mut rows(width + 1)?, &mut Array::zeros(cpu, [4_096])?)?;
        let gpu = plan.loops()[0].gpu.clone().unwrap();
        let of_rows: Vec<_> = gpu.accesses.iter().filter(|it| it.array == "rows").map(|it| it.coalescing).collect();
        assert_eq!(((gpu.blocks, gpu.threads), of_rows), (grid, vec![coalescing; 2]), "{plan}");
    }
    Ok(())
}

#[test]
fn every_spelling_gets_a_subgroup() -> Result<()> {
    let cpu = &Device::open("cpu")?;
    let plan = Plan::new("sm_90")?;
    for way in 0..6 {
        spell_rows(&plan, way, &Array::zeros(cpu, [4_096, 100])?, &mut Array::zeros(cpu, [4_096, 100])?)?;
    }
    let threads = plan.loops().into_iter().filter_map(|own| own.gpu).map(|gpu| gpu.blocks * u64::from(gpu.threads));
    assert_eq!(Vec::from_iter(threads), [4_096 * 32; 6]);
    Ok(())
}

#[test]
fn the_lanes_of_a_team_make_wide_accesses() -> Result<()> {
    let cpu = &Device::open("cpu")?;
    let plan = Plan::new("sm_90")?;
    spell_rows(&plan, 2, &Array::zeros(cpu, [100_000, 32])?, &mut Array::zeros(cpu, [100_000, 32])?)?;
    let gpu = plan.loops()[0].gpu.clone().unwrap();
    assert_eq!(gpu.blocks, 100_000u64.div_ceil(256 / 4));
    assert_eq!(Vec::from_iter(gpu.accesses.iter().map(|access| access.wide_bytes)), [Some(16); 2], "{plan}");
    Ok(())
}
