//! A shared array starts as zeros, and is cleared only if something could read them.

use quadrille::Result;
use quadrille::prelude::*;

use crate::harness::{array, assert_says};

const DIM: usize = 16;

/// Writes a part of a new array in one of several ways. Then each thread reads an element, and spoils it for the
/// next block.
#[kernel]
fn partly_written(out: &mut Array<u32>, n: usize, #[comptime] way: u8) {
    #[block_dim(DIM)]
    for k in 0..out.len() {
        let t = block::thread_idx();
        let mut cells = SharedArray::<u32>::new([DIM]);
        match way {
            0 => cells[t / 2] += 1,
            1 => cells[t] = 1,
            2 => {
                for j in (t..n).step_by(block::thread_count()) {
                    cells[j] = 1;
                }
            }
            3 if t < n => cells[t] = 1,
            4 if t != 3 => cells[t] = 1,
            5 => 'skip: {
                if out[k] == 7 {
                    break 'skip;
                }
                cells[t] = 1;
            }
            _ => {}
        }
        block::sync();
        out[k] = cells[DIM - 1 - t];
        block::sync();
        for j in (t..DIM).step_by(block::thread_count()) {
            cells[j] = 99;
        }
    }
}

/// What that kernel leaves in element `j`, for a block of `live` threads and an `n` of 9.
fn expected(way: u8, live: usize, j: usize) -> u32 {
    match way {
        0 => (0..live).filter(|t| t / 2 == j).count() as u32,
        1 => (j < live).into(),
        2 => (j < 9).into(),
        3 => (j < live.min(9)).into(),
        4 => (j < live && j != 3).into(),
        _ => (j < live && j != 2).into(),
    }
}

#[func]
fn count_to(amount: u32) -> u32 {
    let mut count = SharedArray::<(u8, [u32; 2])>::new([1]);
    count[0].1[1] += amount;
    block::sync();
    count[0].1[1] + count[0].1[0] + u32::from(count[0].0)
}

/// Reaches declarations in a loop, in a loop that is unrolled, and under a condition that is not uniform.
#[kernel]
fn declared_again(out: &mut Array<[u32; 4]>, rounds: u32) {
    #[block_dim(DIM)]
    for k in 0..out.len() {
        let t = block::thread_idx();
        let mut found = [0; 4];
        for round in 0..rounds {
            found[0] += count_to(round);
            if (t as u32 + round) % 2 == 0 {
                let mut own = SharedArray::<u32>::new([DIM]);
                own[t] += 1;
                found[1] += own[t];
            }
        }
        for round in 2..4 {
            found[round] = count_to(round as u32);
        }
        out[k] = found;
    }
}

/// Threads leave the loop one by one.
#[kernel]
fn in_uneven_loop(out: &mut Array<u32>, #[comptime] writes_first: bool) {
    #[block_dim(DIM)]
    for k in 0..out.len() {
        let t = block::thread_idx();
        for _ in 0..t {
            let mut own = SharedArray::<u32>::new([DIM]); // uneven
            if writes_first {
                own[t] = 2;
            }
            out[k] += own[t];
        }
    }
}

cases! {
    fn what_is_not_written_is_zero(device) {
        for way in 0..6 {
            let mut out = Array::from_fn(device, [40 * DIM + 5], |[k]| if k % DIM == 2 { 7 } else { 0 })?;
            run!(device, partly_written(&mut out, 9, way))?;
            for block in out.to_vec()?.chunks(DIM) {
                let expected: Vec<u32> = (0..block.len()).map(|t| expected(way, block.len(), DIM - 1 - t)).collect();
                assert_eq!(block, expected, "in way {way}");
            }
        }
    }

    fn each_declaration_gives_a_new_array(device) {
        let mut out = Array::zeros(device, [3 * DIM + 5])?;
        run!(device, declared_again(&mut out, 4))?;
        for block in out.to_vec()?.chunks(DIM) {
            let live = block.len() as u32;
            assert_eq!(block, vec![[6 * live, 2, 2 * live, 3 * live]; block.len()]);
        }
    }

    fn an_array_that_cannot_be_cleared_must_be_written_first(device) {
        let mut out = array(device, &[0; 5]);
        assert_says(run!(device, in_uneven_loop(&mut out, false)), &["`own`", "@uneven", "declare it before the loop"]);
        run!(device, in_uneven_loop(&mut out, true))?;
        assert_eq!(out.to_vec()?, [0, 2, 4, 6, 8]);
    }
}

/// Fills an array in one of several ways, and then reads it. Only the ways from 10 on can read a zero.
#[kernel]
fn filled(x: &mut Array<f32, 3>, #[comptime] way: u8) {
    let [envs, rows, n] = x.shape();
    #[block_dim(32)]
    for [env, t] in ndrange([envs, 32]) {
        let mut row = SharedArray::<f32>::new([if way == 0 { 32 } else { 70 }]);
        let mut square = SharedArray::<f32, 2>::new([12, 13]);
        let mut points = SharedArray::<Vec3>::new([70]);
        let mut sum = 0.0;
        match way {
            0 | 10 => row[t] = x[[env, 0, t]],
            1 | 11 => {
                for k in (t..if way == 1 { 70 } else { 69 }).step_by(32) {
                    row[k] = x[[env, 0, k]];
                }
            }
            2 | 12 => {
                for k in (t..n).step_by(32) {
                    points[k] = Vec3::splat(x[[env, 0, k]]);
                }
            }
            3 => tile::load_vector(&mut row, x.row(env).row(0).slice(0..70)),
            4 => tile::fill(&mut square, [12, 13], |[i, j]| x[[env, i, j]]),
            5 | 15 => tile::fill(&mut square, [12, if way == 5 { 12 } else { 11 }], |[i, j]| x[[env, i, j]]),
            6 => {
                for k in (t..12 * 13).step_by(32) {
                    square[[k / 13, k % 13]] = x[[env, 0, k]];
                }
            }
            _ => tile::load(&mut square, x.row(env)),
        }
        block::sync();
        match way {
            0 | 1 | 3 | 10 | 11 => sum = row[rows],
            2 | 12 => {
                for k in 0..if way == 2 { n } else { n + 1 } {
                    sum += points[k].y;
                }
            }
            5 | 15 => {
                for k in 0..12 {
                    sum += square[[t % 12, k]];
                }
            }
            _ => sum = square[[rows, n]],
        }
        x[[env, 0, t]] = sum;
    }
}

/// Each thread of a block that may be partial writes its own element, and reads one that is there.
#[kernel]
fn rotated(x: &mut Array<f32>) {
    #[block_dim(32)]
    for k in 0..x.len() {
        let t = block::thread_idx();
        let mut row = SharedArray::<f32>::new([32]);
        row[t] = x[k];
        block::sync();
        x[k] = if t + 1 < block::thread_count() { row[t + 1] } else { row[t] };
    }
}

/// The IR of the first loop that `call` plans for a GPU.
fn ir(call: impl FnOnce(&Plan) -> Result<()>) -> Result<String> {
    let plan = Plan::new("sm_86")?;
    call(&plan)?;
    Ok(plan.loops().swap_remove(0).ir)
}

fn clears(ir: &str) -> bool {
    ir.lines().any(|line| {
        line.trim_start().starts_with("store @") && (line.contains("], 0.0f32") || line.contains("], 0u32"))
    })
}

#[test]
fn only_an_array_that_may_be_read_first_is_cleared() -> Result<()> {
    let device = Device::open("cpu")?;
    let mut x = Array::zeros(&device, [0; 3])?;
    for way in [0, 1, 2, 3, 4, 5, 6, 10, 11, 12, 15, 16] {
        let ir = ir(|plan| filled(plan, &mut x, way))?;
        assert_eq!(clears(&ir), way >= 10, "in way {way}:\n{ir}");
    }
    let ir = ir(|plan| rotated(plan, &mut array(&device, &[0.0])))?;
    assert!(!clears(&ir) && ir.matches("barrier").count() == 1, "{ir}");
    Ok(())
}

#[test]
fn only_a_partial_block_clears_what_a_whole_one_fills() -> Result<()> {
    let mut out = array(&Device::open("cpu")?, &[0]);
    for (way, is_conditional) in [(0, false), (1, true)] {
        let ir = ir(|plan| partly_written(plan, &mut out, 0, way))?;
        let depths: Vec<usize> = ir
            .lines()
            .filter(|line| line.contains("barrier"))
            .map(|line| line.len() - line.trim_start().len())
            .collect();
        assert!(clears(&ir) && depths.len() == 3, "{ir}");
        assert_eq!(depths[0] > depths[1], is_conditional, "{ir}");
    }
    Ok(())
}
