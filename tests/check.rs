//! What the checking device finds. The conformance suite shows that it raises no false alarm.

use quadrille::prelude::*;
use quadrille::{Error, Result};

fn zeros<T: KernelValue>(spec: &str, len: usize) -> (Device, Array<T>) {
    let device = Device::open(spec).unwrap();
    let array = Array::zeros(&device, [len]).unwrap();
    (device, array)
}

/// A part such as `@name` stands for the line of this file that ends in the comment `// name`.
#[track_caller]
fn assert_finds(outcome: Result<()>, parts: &[&str]) {
    let error = outcome.expect_err("there is a fault to find");
    assert!(matches!(error, Error::Fault { .. }), "{error}");
    for part in parts {
        let line =
            |name| 1 + include_str!("check.rs").lines().position(|line| line.ends_with(&format!("// {name}"))).unwrap();
        let expected = part.strip_prefix('@').map_or((*part).to_owned(), |name| format!("{}:{}", file!(), line(name)));
        assert!(error.to_string().contains(&expected), "`{expected}` is not in:\n{error}");
    }
}

/// Each thread reads the slot `by` after its own, and then writes its own again.
#[kernel]
fn neighbours(out: &mut Array<u32>, by: usize, #[comptime] barriers: [bool; 3]) {
    #[block_dim(8)]
    for t in 0..8 {
        let mut tile = SharedArray::<u32>::new([8]);
        tile[t] = 0;
        block::sync();
        tile[t] = 1; // first write
        if barriers[0] {
            block::sync();
        }
        out[t] = if t == 3 { tile[(t + by) % 8] } else { 0 }; // read
        if barriers[1] {
            block::sync();
        }
        if barriers[2] {
            tile[t] = 2; // second write
        }
    }
}

#[test]
fn a_missing_barrier_is_found_whichever_thread_runs_first() {
    let (device, mut out) = zeros("check", 8);
    for by in [1, 7] {
        neighbours(&device, &mut out, by, [true; 3]).unwrap();
        assert_finds(
            neighbours(&device, &mut out, by, [false, true, false]),
            &["race", "`tile`", "@first write", "@read", "no barrier"],
        );
        assert_finds(
            neighbours(&device, &mut out, by, [true, false, true]),
            &["race", "`tile`", "@second write", "@read"],
        );
    }
    neighbours(&device, &mut out, 0, [false, false, true]).unwrap();
}

#[kernel]
fn racy(x: &mut Array<u32>, at: usize, #[comptime] which: u8) {
    #[block_dim(2)]
    for i in 0..x.len() {
        match which {
            0 => x[i] = x[at] * x[at] + 2, // plain
            1 => x[i / 2] += x[at],        // mixed
            _ => {
                let seen = x[at]; // seen
                block::sync();
                if i == 2 {
                    x[0] = seen; // across
                }
            }
        }
    }
}

#[test]
fn races_in_global_memory_are_found() {
    let (device, mut x) = zeros("check:gfx942", 4);
    assert_finds(racy(&device, &mut x, 0, 0), &["data race on `x` at [0]", "@plain"]);
    assert_finds(racy(&device, &mut x, 0, 1), &["race", "updates it", "@mixed"]);
    assert_finds(racy(&device, &mut x, 0, 2), &["race", "iteration 0 reads", "@seen", "iteration 2 writes", "@across"]);
}

/// Each round has an array of its own, so the last read of one does not race with the first write of the next.
#[kernel]
fn renewed(out: &mut Array<u32>, waits: bool) {
    #[block_dim(4)]
    for t in 0..4 {
        for round in 0..3 {
            let mut cells = SharedArray::<u32>::new([4]);
            cells[t] = round; // own write
            if waits {
                block::sync();
            }
            out[t] += cells[3 - t]; // mirrored read
        }
    }
}

#[test]
fn a_race_in_shared_memory_is_one_within_a_round() {
    let (device, mut out) = zeros("check", 4);
    renewed(&device, &mut out, true).unwrap();
    assert_finds(renewed(&device, &mut out, false), &["race", "`cells`", "@own write", "@mirrored read"]);
}

#[kernel]
fn overflowing(x: &mut Array<i8>, a: i8, #[comptime] which: u8) {
    let mut total = 0u8;
    for i in 0..3 {
        match which {
            0 => x[i] = a + a, // add
            1 => x[i] = a - 100,
            2 => x[i] = a * 2,
            3 => x[i] = -a,
            4 => x[i] = a.abs(),
            5 => x[i] = 1 << a,
            6 => x[i] = a.pow(7),
            7 => x[0] += a,
            8 => total -= a as u8 & 0x80,
            _ => x[i] = a.wrapping_add(a).wrapping_abs().wrapping_pow(9).wrapping_shl(20),
        }
    }
    x[0] = total as i8;
}

#[test]
fn overflow_is_a_fault_unless_it_is_asked_for() {
    let (device, mut x) = zeros("check", 3);
    assert_finds(overflowing(&device, &mut x, i8::MIN, 0), &["add with overflow", "@add"]);
    for which in 0..9 {
        overflowing(&device, &mut x, if which == 6 { -2 } else { 1 }, which).unwrap();
        assert_finds(overflowing(&device, &mut x, i8::MIN, which), &["overflow"]);
    }
    overflowing(&device, &mut x, i8::MIN, 9).unwrap();
}

#[kernel]
fn root(x: &mut Array<f32>, a: f64) {
    let root = a.sqrt(); // root
    x[0] = (root as f32).max(0.0) + f32::INFINITY.min(1.0).round();
    x[1] = (root * 2.0) as f32; // stored
}

#[test]
fn the_first_nan_is_traced_on_request() {
    let (device, mut x) = zeros("check", 2);
    root(&device, &mut x, -1.0).unwrap();
    let (device, mut x) = zeros("check,nan=on", 2);
    root(&device, &mut x, 1.0).unwrap();
    assert_finds(root(&device, &mut x, -1.0), &["NaN is stored in `x` at [1]", "@root", "@stored"]);
}

#[test]
fn a_kernel_that_is_not_compiled_is_still_checked() {
    let (device, mut x) = zeros("check,compile=off,nan=on", 2);
    root(&device, &mut x, 1.0).unwrap();
    assert_finds(root(&device, &mut x, -1.0), &["NaN is stored in `x` at [1]"]);
}

#[kernel]
fn out_of_domain(x: &mut Array<f32>, a: f32, function: u8) {
    let results = [a.ln(), a.acos(), a.powf(0.5), a.acosh(), (a / 0.0).sin()]; // domain
    x[0] = results[function as usize].exp();
    x[1] = f16::from_f32(a.sqrt()).to_f32();
}

#[test]
fn a_nan_from_the_maths_library_is_traced_to_its_call() {
    let (device, mut x) = zeros("check,nan=on", 2);
    for function in 0..5 {
        assert_finds(out_of_domain(&device, &mut x, -2.0, function), &["it was made at", "@domain"]);
    }
    assert_finds(out_of_domain(&device, &mut x, -0.5, 1), &["cannot be traced through an `f16`"]);
}

#[kernel(unchecked)]
unsafe fn trusting(x: &mut Array<u8>) {
    x[1] = 1;
}

#[test]
fn an_unchecked_kernel_is_checked() {
    let (device, mut x) = zeros("check", 1);
    // SAFETY: this device checks it all the same.
    assert_finds(unsafe { trusting(&device, &mut x) }, &["index [1]"]);
}

#[test]
fn it_takes_its_targets_limits() {
    for target in ["sm_75", "gfx942", "gfx1100"] {
        assert_eq!(Device::open(&format!("check:{target}")).unwrap().limits(), Plan::new(target).unwrap().limits());
    }
    assert!(Device::open("check:sm_1").unwrap_err().to_string().contains("sm_70, sm_72"));
    assert!(Device::open("cpu,nan=on").unwrap_err().to_string().contains("an option of `check`"));
}

#[kernel]
fn past_a_collective(out: &mut Array<u32>, #[comptime] in_block: bool) {
    #[block_dim(8)]
    for t in 0..8 {
        let mut tile = SharedArray::<u32>::new([8]);
        tile[t] = 0;
        block::sync();
        tile[t] = 1;
        let sum = if in_block { block::sum(1) } else { subgroup::sum(1) };
        out[t] = sum + tile[7 - t];
    }
}

#[test]
fn only_a_blocks_collective_orders_memory() {
    let (device, mut out) = zeros("check", 8);
    assert_finds(past_a_collective(&device, &mut out, false), &["race", "`tile`"]);
    past_a_collective(&device, &mut out, true).unwrap();
    assert_eq!(out.to_vec().unwrap(), [9; 8]);
}
