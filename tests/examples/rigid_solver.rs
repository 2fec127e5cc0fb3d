//! The saved states of the `rigid_solver` example. `test_mujoco.py` tests its physics.

use std::fs;
use std::path::Path;

use quadrille::prelude::*;

use crate::common::example_command;

/// The fields of a saved state.
#[derive(KernelArgs)]
struct State {
    time: Array<f64>,
    position: Array<f64, 2>,
    velocity: Array<f64, 2>,
    acceleration: Array<f64, 2>,
}

/// Runs the example in `folder`, and returns what it printed to standard error.
#[track_caller]
fn run(folder: &Path, flags: &str, code: i32) -> String {
    let output =
        example_command("rigid_solver", &format!("--device cpu {flags}")).current_dir(folder).output().unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(code), "{text}");
    text
}

#[test]
fn a_resumed_run_has_the_bits_of_an_unbroken_run() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    run(folder, "--envs 9 --steps 60 --save whole", 0);
    run(folder, "--envs 9 --steps 37 --save start", 0);
    run(folder, "--envs 9 --steps 23 --resume start --save resumed", 0);
    let read = |state| fs::read(folder.join(state)).unwrap();
    assert!(read("resumed") == read("whole") && read("start") != read("whole"));
}

#[test]
fn bad_flags_and_files_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let fails = |flags: &str, code, message| {
        let text = run(folder, &format!("--steps 1 {flags}"), code);
        assert!(text.contains(message), "{text}");
    };
    run(folder, "--envs 1 --steps 1 --save state", 0);
    fails("--envs 0", 2, "a whole number from 1");
    fails("--envs 1 --resume missing", 1, "missing");
    fails("--envs 2 --resume state", 1, "`time`");
    fails("--envs 1 --resume state --scene toys", 1, "`position`");
    fails("--envs 1 --save state/inner", 1, "state/inner");
    fails("--envs 1 --trace state/inner", 1, "writing `state/inner` failed");

    let device = Device::open("cpu").unwrap();
    let path = folder.join("state");
    let zeros = |len| Array::zeros(&device, [1, len]).unwrap();
    let time = Array::zeros(&device, [1]).unwrap();
    let mut state = State { time, position: zeros(19), velocity: zeros(18), acceleration: zeros(18) };
    state.load_npz(&path).unwrap();
    let position = state.position.to_vec().unwrap();
    for (coordinate, value, message) in [
        (8, f64::NAN, "a number that is not finite"),
        (3, 2.0, "a quaternion whose length is not 1"),
        (2, -1.0, "environment 0 has more contacts than"),
        // A knee is bent the wrong way.
        (9, 0.0, "failed checks: a joint past its limit"),
    ] {
        let changed = |[_, k]: [usize; 2]| if k == coordinate { value } else { position[k] };
        state.position = Array::from_fn(&device, [1, position.len()], changed).unwrap();
        state.save_npz(&path).unwrap();
        fails("--envs 1 --resume state", 1, message);
    }

    let bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
    fails("--envs 1 --resume state", 1, "`state`");
}
