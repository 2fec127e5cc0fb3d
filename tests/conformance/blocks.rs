//! Blocks, barriers and shared arrays.

use quadrille::prelude::*;

use crate::harness::array;

#[kernel]
fn mirror(out: &mut Array<usize>) {
    #[block_dim(16)]
    for t in 0..16 {
        let mut slots = SharedArray::<usize>::new([16]);
        slots[t] = 3 * t + 1;
        block::sync();
        out[t] = slots[15 - t];
    }
}

#[kernel]
fn sum_blocks(x: &Array<u32>, sums: &mut Array<u32>, #[comptime] dim: usize) {
    #[block_dim(dim)]
    for k in 0..x.len() {
        let (mut partial, t) = (SharedArray::<u32>::new([dim]), block::thread_idx());
        let live = block::thread_count();
        partial[t] = x[k];
        let mut stride = dim.next_power_of_two() / 2;
        while stride > 0 {
            block::sync();
            if t < stride && t + stride < live {
                partial[t] += partial[t + stride];
            }
            stride /= 2;
        }
        if t == 0 {
            sums[block::idx()] = partial[0];
        }
    }
}

#[kernel]
fn late_store(rounds: u32, out: &mut Array<u32>) {
    #[block_dim(64)]
    for t in 0..64 {
        let mut cell = SharedArray::<u32>::new([1]);
        if t == 0 {
            let mut noise = 1;
            for _ in 0..rounds {
                noise = (noise * 5 + 3) % 64;
            }
            cell[0] = 77 + noise / 64;
        }
        block::sync();
        out[t] = cell[0];
    }
}

#[kernel]
fn one_cell(out: &mut Array<u32>) {
    #[block_dim(96)]
    for t in 0..96 {
        let mut cell = SharedArray::<u32>::new([1]);
        if t == 0 {
            cell[0] = 0;
        }
        block::sync();
        cell[0] += t + 1;
        block::sync();
        out[t as usize] = cell[0];
    }
}

#[kernel]
fn transpose_each(m: &mut Array<f32, 3>, #[comptime] max_n: usize) {
    const THREADS: usize = 64;
    let [n_envs, n, _] = m.shape();
    #[block_dim(THREADS)]
    for [env, tid] in ndrange([n_envs, THREADS]) {
        let mut tile = SharedArray::<f32, 2>::new([max_n, max_n + 1]);
        for k in (tid..n * n).step_by(THREADS) {
            tile[[k / n, k % n]] = m[[env, k / n, k % n]];
        }
        block::sync();
        for k in (tid..n * n).step_by(THREADS) {
            m[[env, k / n, k % n]] = tile[[k % n, k / n]];
        }
    }
}

/// Gives each thread its neighbour's value. Odd threads leave early, after the last barrier.
#[func]
fn rotate(ring: &mut SharedArray<(u8, [f64; 2])>, value: u32) -> u32 {
    let t = block::thread_idx();
    ring[t] = (t as u8, [0.5, value as f64]);
    block::sync();
    let (from, [_, taken]) = ring[(t + 1) % block::dim()];
    block::sync();
    if t % 2 == 1 {
        return taken as u32;
    }
    taken as u32 + from as u32
}

/// Blocks take different numbers of rounds, and threads keep a value and an array across barriers.
#[kernel]
fn uneven_rounds(rounds: &Array<u32>, out: &mut Array<u32, 2>) {
    #[block_dim(6)]
    for [env, t] in ndrange([rounds.len(), 6]) {
        let mut ring = SharedArray::new([6]);
        if rounds[env] == 0 {
            continue;
        }
        let (mut value, mut history) = ((env * 6 + t) as u32, [0; 3]);
        for round in 0..10 {
            if round == rounds[env] {
                break;
            }
            value = rotate(&mut ring, value);
            if (t as u32 + round) % 3 == 1 {
                continue;
            }
            history[value as usize % 3] += value;
        }
        if t == 5 {
            continue;
        }
        out[[env, t]] = value + history[t % 3];
    }
}

fn uneven_rounds_on_host(env: usize, rounds: u32) -> [u32; 6] {
    let (mut values, mut history): ([u32; 6], _) = (std::array::from_fn(|t| (env * 6 + t) as u32), [[0; 3]; 6]);
    for round in 0..rounds.min(10) {
        values = std::array::from_fn(|t| values[(t + 1) % 6] + if t % 2 == 1 { 0 } else { t as u32 + 1 });
        for t in (0..6).filter(|&t| (t as u32 + round) % 3 != 1) {
            history[t][values[t] as usize % 3] += values[t];
        }
    }
    std::array::from_fn(|t| if rounds == 0 || t == 5 { 0 } else { values[t] + history[t][t % 3] })
}

#[kernel]
fn follow_thread_zero(x: &Array<i32>, out: &mut Array<(i32, f64, bool)>) {
    #[block_dim(40)]
    for k in 0..x.len() {
        let (first, half, odd) = block::broadcast((x[k], x[k] as f64 / 2.0, x[k] % 2 != 0));
        if odd {
            block::sync();
        }
        out[k] = (first, half, odd);
    }
}

#[kernel]
fn identify(out: &mut Array<[usize; 3], 3>, #[comptime] dim: usize) {
    let [n, m, _] = out.shape();
    #[block_dim(dim)]
    for [i, j, k] in ndrange([n, m, 8]) {
        out[[i, j, k]] = [block::idx(), block::thread_idx(), block::dim()];
    }
}

#[kernel]
fn through_global_memory(x: &mut Array<u32>, count: &Array<u32>) {
    #[block_dim(32)]
    for from_five in 5..count[0] as usize + 5 {
        let k = from_five - 5;
        let other = x[k ^ 1];
        if k / 32 % 2 == 0 {
            block::sync();
            x[k] = other;
        }
    }
}

/// Unrolling the rounds leaves one `table` that is uniform, and one that is not.
#[kernel]
fn table_per_round(at: usize, out: &mut Array<[usize; 2]>) {
    #[block_dim(16)]
    for t in 0..16 {
        let mut found = [0; 2];
        for round in 0..2 {
            if t > 0 {
                let (mut table, mut guard) = ([1; 300], [2; 300]);
                (table[at], guard[at]) = (if round == 0 { at } else { t }, t);
                found[round] = table[at] + table[at + 1] + guard[at + 1];
            }
            block::sync();
        }
        out[t] = found;
    }
}

/// Sees its threads as rows of 32, and has barriers with nothing between them.
#[kernel]
fn in_rows(out: &mut Array<[usize; 3]>) {
    #[block_dim(72)]
    for k in 0..out.len() {
        let (t, mut columns) = (block::thread_idx(), SharedArray::<usize>::new([72]));
        columns[t] = t % 32;
        block::sync();
        let mirror = block::thread_count() - 1 - t;
        block::sync();
        out[k] = [t / 32, t % 48, columns[mirror]];
    }
}

#[test]
fn adjacent_barriers_are_one() -> quadrille::Result<()> {
    let (plan, mut out) = (Plan::new("sm_86")?, Array::zeros(&Device::open("cpu")?, [1])?);
    in_rows(&plan, &mut out)?;
    assert_eq!(plan.loops()[0].ir.matches("barrier").count(), 1, "{}", plan.loops()[0].ir);
    Ok(())
}

cases! {
    fn threads_divide_into_rows(device) {
        let mut out = Array::zeros(device, [72 + 41])?;
        run!(device, in_rows(&mut out))?;
        let block = |live: usize| (0..live).map(move |t| [t / 32, t % 48, (live - 1 - t) % 32]);
        assert_eq!(out.to_vec()?, block(72).chain(block(41)).collect::<Vec<_>>());
    }

    fn copies_of_a_local_may_differ_in_uniformity(device) {
        let mut out = Array::zeros(device, [16])?;
        run!(device, table_per_round(250, &mut out))?;
        assert_eq!(out.to_vec()?, (0..16).map(|t| if t > 0 { [253, t + 3] } else { [0, 0] }).collect::<Vec<_>>());
    }

    fn a_barrier_orders_shared_memory(device) {
        let mut out = Array::zeros(device, [16])?;
        run!(device, mirror(&mut out))?;
        assert_eq!(out.to_vec()?, (1..=46).rev().step_by(3).collect::<Vec<_>>());
    }

    fn a_partial_block_holds_up_no_barrier(device) {
        let (ones, mut sums) = (Array::full(device, [300], 1)?, Array::zeros(device, [3])?);
        run!(device, sum_blocks(&ones, &mut sums, 128))?;
        assert_eq!(sums.to_vec()?, [128, 128, 44]);
    }

    fn blocks_have_any_size_up_to_the_limit(device) {
        for dim in [1, 3, 33, device.limits().max_block_dim] {
            let x: Vec<u32> = (0..1100).collect();
            let mut sums = Array::zeros(device, [x.len().div_ceil(dim)])?;
            run!(device, sum_blocks(&array(device, &x), &mut sums, dim))?;
            assert_eq!(sums.to_vec()?, x.chunks(dim).map(|block| block.iter().sum()).collect::<Vec<u32>>());
        }
    }

    fn a_barrier_waits_for_a_slow_thread(device) {
        let mut out = Array::zeros(device, [64])?;
        run!(device, late_store(100_000, &mut out))?;
        assert_eq!(out.to_vec()?, [77; 64]);
    }

    fn adding_to_a_shared_cell_is_atomic(device) {
        let mut out = Array::zeros(device, [96])?;
        run!(device, one_cell(&mut out))?;
        assert_eq!(out.to_vec()?, [4656; 96]);
    }

    fn each_block_has_its_own_tile(device) {
        let mut m = Array::from_fn(device, [11, 13, 13], |[e, i, j]| (e * 1000 + i * 20 + j) as f32)?;
        run!(device, transpose_each(&mut m, 16))?;
        assert_eq!(
            m.to_vec()?,
            ndrange([11, 13, 13]).map(|[e, i, j]| (e * 1000 + j * 20 + i) as f32).collect::<Vec<_>>()
        );
    }

    fn blocks_take_different_paths(device) {
        let (rounds, mut out) = ([3, 0, 1, 12, 7, 7, 0, 2, 9, 10, 4], Array::zeros(device, [11, 6])?);
        run!(device, uneven_rounds(&array(device, &rounds), &mut out))?;
        assert_eq!(out.to_vec()?, (0..11).flat_map(|env| uneven_rounds_on_host(env, rounds[env])).collect::<Vec<_>>());
    }

    fn a_broadcast_is_uniform(device) {
        let (x, mut out) = (Array::from_fn(device, [130], |[k]| -(k as i32) / 3)?, Array::zeros(device, [130])?);
        run!(device, follow_thread_zero(&x, &mut out))?;
        let expected =
            (0..130).map(|k| -(k / 40 * 40) / 3).map(|first| (first, f64::from(first) / 2.0, first % 2 != 0));
        assert_eq!(out.to_vec()?, expected.collect::<Vec<_>>());
    }

    fn iterations_fill_blocks_in_row_major_order(device) {
        for dim in [4, 8, 7, 16] {
            let mut out = Array::zeros(device, [3, 5, 8])?;
            run!(device, identify(&mut out, dim))?;
            assert_eq!(out.to_vec()?, (0..120).map(|k| [k / dim, k % dim, dim]).collect::<Vec<_>>());
        }
    }

    fn a_barrier_orders_global_memory(device) {
        let mut x = Array::from_fn(device, [40_000], |[k]| k as u32)?;
        run!(device, through_global_memory(&mut x, &array(device, &[39_990])))?;
        assert_eq!(
            x.to_vec()?,
            (0..40_000).map(|k| if k / 32 % 2 == 0 && k < 39_990 { k ^ 1 } else { k }).collect::<Vec<_>>()
        );
    }
}
