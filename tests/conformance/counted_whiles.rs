//! `while` loops that step an integer towards a bound, of which the compiler makes `for` loops.

use quadrille::Result;
use quadrille::prelude::*;

use crate::harness::{array, assert_says, pairs};

#[func]
fn note(hash: &mut u32, value: i64) {
    *hash = hash.wrapping_mul(31).wrapping_add(value as u32);
}

same_as_host!(every_comparison, pairs(&[-7, -1, 0, 1, 4, 9], &[-3, 0, 1, 9, 10]), |(a, b): (i16, i16)| -> [u32; 9] {
    let mut hashes = [1; 9];
    let bound = i32::from(b);
    let mut ends = [i32::from(a); 9];
    while ends[0] < bound {
        note(&mut hashes[0], ends[0].into());
        ends[0] += 1;
    }
    while ends[1] <= bound + 1 {
        note(&mut hashes[1], ends[1].into());
        ends[1] += 3;
    }
    while ends[2] > bound {
        ends[2] -= 2;
        if ends[2] % 3 == 0 {
            continue;
        }
        note(&mut hashes[2], ends[2].into());
    }
    while ends[3] >= bound && hashes[3] % 5 != 0 {
        note(&mut hashes[3], ends[3].into());
        ends[3] -= 1;
    }
    loop {
        if ends[4] >= bound || hashes[4] % 7 == 0 {
            break;
        }
        ends[4] += 2;
        note(&mut hashes[4], ends[4].into());
    }
    while ends[5] < bound && 100 / (bound - ends[5]) < 50 {
        ends[5] += 1;
    }
    while ends[6] < bound {
        let mut inner = ends[6];
        while inner != bound {
            note(&mut hashes[6], inner.into());
            inner += 1;
        }
        if hashes[6] % 4 == 0 {
            break;
        }
        ends[6] += 1;
    }
    // These two have no count: one has a step that varies, and the other a bound that moves.
    while ends[7] < bound {
        ends[7] += if ends[7] % 2 == 0 { 1 } else { 3 };
    }
    let mut moving = bound;
    while ends[8] < moving {
        ends[8] += 1;
        moving -= ends[8] & 1;
    }
    for k in 0..9 {
        note(&mut hashes[k], ends[k].into());
    }
    hashes
});

same_as_host!(
    counters_that_wrap,
    pairs(&[0, 1, 200, 254, 255], &[0, 3, 253, 255]),
    |(a, b): (u8, u8)| -> [(u8, u32); 3] {
        let mut ends = [(a, 0); 3];
        while ends[0].0 != b {
            ends[0] = (ends[0].0.wrapping_sub(1), ends[0].1 + 1);
        }
        while ends[1].0 < b {
            ends[1] = (ends[1].0.wrapping_add(7), ends[1].1 + 1);
        }
        while ends[2].0 <= b && ends[2].1 < 300 {
            ends[2] = (ends[2].0.wrapping_add(1), ends[2].1 + 1);
        }
        ends
    }
);

#[kernel]
fn substitute_back(rows: &Array<u32>, matrices: &Array<f32, 3>, x: &mut Array<f32, 2>) {
    for env in 0..rows.len() {
        let n = rows[env] as usize;
        for _ in 0..8 {
            let mut i = n;
            while i > 0 {
                i -= 1;
                let mut j = i + 1;
                while j < n {
                    x[[env, i]] -= matrices[[env, i, j]] * x[[env, j]];
                    j += 1;
                }
            }
        }
    }
}

cases! {
    fn a_countdown_from_past_the_end_is_a_fault(device) {
        let (matrices, mut x) = (Array::zeros(device, [3, 4, 4])?, Array::zeros(device, [3, 4])?);
        assert_says(run!(device, substitute_back(&array(device, &[4, 6, 0]), &matrices, &mut x)), &["[1, 4, 5]"]);
    }
}

#[test]
fn a_solver_with_while_loops_gathers_nothing() -> Result<()> {
    let device = Device::open("cpu")?;
    let (rows, matrices) = (Array::zeros(&device, [64])?, Array::zeros(&device, [64, 32, 32])?);
    let plan = Plan::new("cpu,threads=2,lanes=16")?;
    substitute_back(&plan, &rows, &matrices, &mut Array::zeros(&device, [64, 32])?)?;
    let report = &plan.loops()[0];
    assert!(report.vector_width == 16 && report.accesses.is_empty(), "{plan}");
    Ok(())
}
