//! What panics in Rust comes back as an error, once, and leaves the device working.

use quadrille::Error;
use quadrille::prelude::*;

use crate::harness::{array, assert_says};

#[kernel]
fn gather(from: &Array<f32, 2>, at: &Array<[usize; 2]>, to: &mut Array<f32>, after: &mut Array<u32>) {
    for i in 0..at.len() {
        to[i] = from[at[i]]; // gather
    }
    for i in 0..after.len() {
        after[i] += 1;
    }
}

#[kernel]
fn shift(x: &Array<u32>, y: &mut Array<u32>, by: isize) {
    for i in 0..y.len() {
        y[i] = x[i.wrapping_add_signed(by)]; // shift
    }
}

#[kernel]
fn overrun(out: &mut Array<u32>, #[comptime] slots: usize) {
    #[block_dim(64)]
    for t in 0..64 {
        let mut tile = SharedArray::<u32>::new([slots]);
        tile[t] = 1; // overrun
        block::sync();
        out[t] = tile[0];
    }
}

/// Only a thread that has faulted could end the loop.
#[kernel]
fn wait_for_leader(x: &Array<u32>, blocks: usize) {
    #[block_dim(96)]
    for k in 0..blocks * 96 {
        let mut done = SharedArray::<u32>::new([1]);
        if k % 96 == 0 {
            done[0] = 0;
        }
        block::sync();
        while done[0] == 0 {
            block::sync();
            if k % 96 == 70 {
                done[0] = 1 + x[5]; // leader
            }
            block::sync();
        }
    }
}

#[kernel]
fn row_then_uniform_load(x: &Array<u32, 2>, row: usize, out: &mut Array<u32>) {
    #[block_dim(8)]
    for t in 0..8 {
        let own = x[[row, t]]; // row
        for _ in 0..x[[row, 0]] {
            block::sync();
        }
        out[t] = own;
    }
}

#[kernel]
fn panicky(a: &Array<i32>, b: i32, out: &mut Array<i32>, #[comptime] which: u8) {
    for i in 0..a.len() {
        let (a, table) = (a[i], [1, 2, 3]);
        out[i] = match which {
            0 => a / b, // divide
            1 => a % b,
            2 => a.clamp(b, 5),
            3 => table[b as usize], // table
            4 => b.ilog2() as i32,
            _ => {
                let mut sum = 0;
                for k in (0..4).step_by(b as usize) {
                    sum += k;
                }
                sum
            }
        };
    }
}

#[kernel]
fn in_serial_code(x: &mut Array<usize>, parts: usize) {
    let each = x.len() / parts; // serial
    x[x[0]] = each;
    for [_, _] in ndrange([x[0] << 62, 4 * each]) {}
}

/// In each inner loop, the second read has the same index in every iteration.
#[kernel]
fn read_pairs(x: &Array<u32>, places: &Array<usize>, start: usize, fixed: usize, out: &mut Array<u32>) {
    for i in 0..out.len() {
        for j in 0..places.len() {
            out[i] += x[start + j] + x[fixed];
        }
        for j in 0..places.len() {
            out[i] += x[places[j]] + x[fixed + 1];
        }
    }
}

cases! {
    fn an_iteration_reports_its_first_fault(device) {
        let (x, places, mut out) = (array(device, &[1, 2, 3]), array(device, &[50, 0]), Array::zeros(device, [9])?);
        assert_says(run!(device, read_pairs(&x, &places, 70, 80, &mut out)), &["index [70]"]);
        assert_says(run!(device, read_pairs(&x, &places, 0, 2, &mut out)), &["index [50]"]);
    }

    fn an_index_is_checked_on_every_axis(device) {
        let (from, mut to, mut after) =
            (Array::full(device, [4, 3], 1.0)?, Array::zeros(device, [50])?, Array::zeros(device, [1])?);
        let at = Array::from_fn(device, [50], |[i]| if i == 37 { [1, 3] } else { [3, 2] })?;
        let parts = ["kernel `gather`", "index [1, 3]", "`from`", "shape is [4, 3]", "@gather"];
        let error = assert_says(run!(device, gather(&from, &at, &mut to, &mut after)), &parts);
        assert!(matches!(error, Error::Fault { .. }));
        assert_eq!(after.to_vec()?, [0], "a later loop ran");
        gather(device, &from, &array(device, &[[0, 0]]), &mut to, &mut after)?;
        assert_eq!(after.to_vec()?, [1]);
    }

    fn one_past_either_end_faults(device) {
        let (x, mut y) = (Array::zeros(device, [64])?, Array::zeros(device, [64])?);
        assert_says(run!(device, shift(&x, &mut y, 1)), &["index [64]", "`x`", "@shift"]);
        assert_says(run!(device, shift(&x, &mut y, -1)), &["index [18446744073709551615]"]);
        assert_says(run!(device, shift(&Array::zeros(device, [0])?, &mut y, 0)), &["shape is [0]"]);
    }

    fn a_shared_overrun_names_its_array(device) {
        let mut out = Array::zeros(device, [64])?;
        assert_says(run!(device, overrun(&mut out, 48)), &["`tile`", "shape is [48]", "@overrun"]);
        run!(device, overrun(&mut out, 64))?;
        assert_eq!(out.to_vec()?, [1; 64]);
    }

    fn a_fault_stops_its_block(device) {
        assert_says(run!(device, wait_for_leader(&Array::zeros(device, [5])?, 3)), &["index [5]", "@leader"]);
        run!(device, wait_for_leader(&Array::zeros(device, [6])?, 3))?;
    }

    fn threads_that_faulted_read_nothing_out_of_bounds(device) {
        let (x, mut out) = (Array::zeros(device, [2, 8])?, Array::zeros(device, [8])?);
        assert_says(run!(device, row_then_uniform_load(&x, 1 << 40, &mut out)), &["index [1099511627776,", "@row"]);
    }

    fn whatever_panics_in_release_rust_faults(device) {
        let (a, mut out) = (array(device, &[1, 2, i32::MIN]), Array::zeros(device, [3])?);
        let expected: [(u8, i32, &[&str]); 8] = [
            (0, 0, &["divide by zero", "@divide"]),
            (0, -1, &["divide with overflow"]),
            (1, 0, &["divisor of zero"]),
            (1, -1, &["remainder with overflow"]),
            (2, 6, &["`clamp`"]),
            (3, 3, &["index [3]", "`table`", "@table"]),
            (4, 0, &["`ilog2`"]),
            (5, 0, &["`step_by`"]),
        ];
        for (which, b, parts) in expected {
            assert_says(run!(device, panicky(&a, b, &mut out, which)), parts);
            panicky(device, &a, 2, &mut out, which)?;
        }
    }

    fn serial_code_faults_too(device) {
        assert_says(run!(device, in_serial_code(&mut array(device, &[1, 0]), 0)), &["divide by zero", "@serial"]);
        assert_says(run!(device, in_serial_code(&mut array(device, &[2, 0]), 1)), &["index [2]"]);
        assert_says(run!(device, in_serial_code(&mut array(device, &[1, 0]), 1)), &["overflows 64 bits"]);
    }

    fn a_fault_comes_back_once_and_later_launches_run(device) {
        let (x, mut bad, mut good) = (array(device, &[7, 8]), Array::zeros(device, [3])?, Array::zeros(device, [2])?);
        let outcomes = [shift(device, &x, &mut bad, 0), device.sync(), shift(device, &x, &mut good, 0), device.sync()];
        assert_eq!(outcomes.iter().filter(|outcome| outcome.is_err()).count(), 1);
        assert_eq!(good.to_vec()?, [7, 8]);
    }

    fn a_fault_belongs_to_the_thread_that_launched_it(device) {
        let (x, mut bad) = (array(device, &[7, 8]), Array::zeros(device, [3])?);
        let launched = shift(device, &x, &mut bad, 0);
        let elsewhere = std::thread::scope(|scope| {
            scope.spawn(|| [device.sync().is_ok(), x.to_vec().is_ok(), bad.to_vec().is_ok()]).join()
        });
        // Another thread shares in the error only while it has not come back.
        assert_eq!(elsewhere.unwrap(), [true, true, launched.is_err()]);
        assert_says(launched.and_then(|()| device.sync()), &["index [2]"]);
    }
}
