//! The command line of the tiled Hessian example.

use std::path::Path;

use quadrille::prelude::*;

use crate::common::tiled_hessian;

#[track_caller]
fn check(flags: &str, variables: &[(&str, &str)], code: i32, parts: &[&str]) {
    let (found, text) = tiled_hessian(flags, variables);
    assert_eq!(found, Some(code), "{text}");
    parts.iter().for_each(|part| assert!(text.contains(part), "`{part}` is not in:\n{text}"));
}

#[test]
fn the_default_is_the_librarys_solver() {
    check(
        "--device cpu --envs 3",
        &[],
        0,
        &["device    cpu", "method    auto, which picks lanes", " ms (", "residual"],
    );
    check("--device check --envs 1 --dofs 2 --constraints 1", &[], 0, &["auto, which picks tile"]);
}

#[test]
fn the_teaching_tile_is_just_over_48_kib() {
    check("--device cpu --method tiled --envs 3", &[], 0, &["method    tiled", "49728 of 1048576 bytes"]);
    check("--device cpu,shared=48K --method tiled --envs 3", &[], 1, &["needs 49728 bytes", "`h`: [111, 112] of f32"]);
    check("--device cpu,shared=48K --method tiled --envs 3 --dofs 110", &[], 0, &["48840 of 49152 bytes"]);
}

#[test]
fn auto_solves_300_dofs_in_48_kib() {
    let device = [("QUADRILLE_DEVICE", "CPU, shared = 48k")];
    check("--dofs 300 --envs 1 --constraints 9 --precision f64", &device, 0, &["method    auto", "of 49152 bytes"]);
}

#[test]
fn spoilt_environments_fail_unless_their_pivots_are_raised() {
    let flags = "--device cpu --dofs 9 --envs 8 --indefinite 7,3";
    check(flags, &[], 1, &["definite in environments [3, 7]", "failed in 2 of 8"]);
    check(&format!("{flags} --pivot-floor 1e-3"), &[], 0, &["raised in environments [3, 7]"]);
    check("--envs 8 --indefinite 8", &[], 2, &["environment 8, but the last is 7"]);
    check("--method tiled --pivot-floor 1", &[], 2, &["needs --method auto"]);
}

/// Saves systems of two unknowns with `J = [1, -1]`, each given as the diagonal of `M`, `D`, and the entries of `b`.
fn save<T: Float>(folder: &Path, systems: &[[f64; 3]]) -> quadrille::Result<()> {
    let device = &Device::open("cpu")?;
    let envs = systems.len();
    let mass = |[env, i, j]: [usize; 3]| T::from_f64(if i == j { systems[env][0] } else { 0.0 });
    Array::from_fn(device, [envs, 2, 2], mass)?.save_npy(folder.join("mass.npy"))?;
    Array::from_fn(device, [envs, 1, 2], |[.., i]| [T::ONE, -T::ONE][i])?.save_npy(folder.join("jacobian.npy"))?;
    Array::from_fn(device, [envs, 1], |[env, _]| T::from_f64(systems[env][1]))?.save_npy(folder.join("weights.npy"))?;
    Array::from_fn(device, [envs, 2], |[env, _]| T::from_f64(systems[env][2]))?.save_npy(folder.join("b.npy"))
}

#[test]
fn files_are_solved_in_their_own_precision_and_nothing_wrong_is_saved() -> quadrille::Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("x.npy");
    let flags = format!("--device cpu --input {} --output {}", folder.path().display(), output.display());

    save::<f64>(folder.path(), &[[1.0, 1.0, 1.0], [f64::NAN, 1.0, 1.0], [-1.0, 1.0, 1.0], [0.0, 7.0, 1.0]])?;
    for method in ["auto", "tiled", "blocked", "library"] {
        let parts = ["infinity in environments [1]", "definite in environments [2, 3]", "nothing is saved"];
        check(&format!("{flags} --method {method}"), &[], 1, &parts);
    }
    // The first of these is too stiff for `f32`, and the second has a `b` of zeros.
    save::<f64>(folder.path(), &[[1.0, 1e9, 3.0], [1.0, 1.0, 0.0]])?;
    check(&format!("{flags} --precision f32"), &[], 1, &["precision in environments [0]", "try --precision f64"]);
    assert!(!output.exists());
    check(&flags, &[], 0, &["constraints, f64"]);
    let x = Array::<f64, 2>::load_npy(&Device::open("cpu")?, &output)?.to_vec()?;
    assert!(x.iter().zip([3.0, 3.0, 0.0, 0.0]).all(|(found, wanted)| (found - wanted).abs() < 1e-5), "{x:?}");

    save::<f32>(folder.path(), &[[1.0, 1.0, 0.0]])?;
    check(&flags, &[], 0, &["constraints, f32"]);
    Ok(())
}

#[test]
fn a_plan_needs_no_gpu() {
    let rows = [
        "sm_75       66048    65536  does not fit",
        "sm_86       66048   101376  fits, with opt-in",
        "gfx950      66048   163840  fits, no opt-in",
    ];
    check("--plan --dofs 128", &[], 0, &rows);
}

#[test]
fn bad_input_is_named() {
    check("--device cuda:99", &[], 1, &["`cuda:99` is not available"]);
    check("", &[("QUADRILLE_DEVICE", "gpu")], 1, &["QUADRILLE_DEVICE: `gpu` is not a device"]);
    check("--dofs 0", &[], 2, &["--dofs"]);
    check("--device cpu --dofs 4000000", &[], 1, &["out of memory"]);
    check(
        "--device cpu --envs 1",
        &[("QUADRILLE_DUMP", "Cargo.toml")],
        1,
        &["`Cargo.toml`, which QUADRILLE_DUMP names"],
    );
}
