//! The saved states of the `rigid_solver` example. `test_mujoco.py` tests its physics.

use std::fs;
use std::path::Path;

use quadrille::prelude::*;

use crate::common::example_command;

const FILES: [&str; 4] = ["time.npy", "position.npy", "velocity.npy", "acceleration.npy"];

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
    for file in FILES {
        let read = |state| fs::read(folder.join(state).join(file)).unwrap();
        assert!(read("resumed") == read("whole") && read("start") != read("whole"), "{file}");
    }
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
    fails("--envs 1 --resume missing", 1, "missing/time.npy");
    fails("--envs 2 --resume state", 1, "has the shape [1], but --envs and --scene call for [2]");
    fails("--envs 1 --resume state --scene toys", 1, "has the shape [1, 19], but");
    fails("--envs 1 --save state/time.npy", 1, "creating `state/time.npy` failed");
    fails("--envs 1 --trace state", 1, "writing `state` failed");

    let device = Device::open("cpu").unwrap();
    let path = folder.join("state/position.npy");
    let position = Array::<f64, 2>::load_npy(&device, &path).unwrap().to_vec().unwrap();
    for (coordinate, value, message) in [
        (8, f64::NAN, "a number that is not finite"),
        (3, 2.0, "a quaternion whose length is not 1"),
        (2, -1.0, "environment 0 has more contacts than"),
        // A knee is bent the wrong way.
        (9, 0.0, "failed checks: a joint past its limit"),
    ] {
        let changed = |[_, k]: [usize; 2]| if k == coordinate { value } else { position[k] };
        Array::from_fn(&device, [1, position.len()], changed).unwrap().save_npy(&path).unwrap();
        fails("--envs 1 --resume state", 1, message);
    }

    let bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() - 5]).unwrap();
    fails("--envs 1 --resume state", 1, "state/position.npy");
}
