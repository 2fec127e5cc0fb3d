//! The command line of the tiled Hessian example.

use crate::common::tiled_hessian;

#[track_caller]
fn check(flags: &str, variables: &[(&str, &str)], code: i32, parts: &[&str]) {
    let (found, text) = tiled_hessian(flags, variables);
    assert_eq!(found, Some(code), "{text}");
    parts.iter().for_each(|part| assert!(text.contains(part), "`{part}` is not in:\n{text}"));
}

#[test]
fn the_default_tile_is_just_over_48_kib() {
    check(
        "--device cpu --envs 3",
        &[],
        0,
        &["device    cpu", "method    tiled", "49728 of 1048576 bytes", "time", "residual"],
    );
    check("--device cpu,shared=48K --method tiled --envs 3", &[], 1, &["needs 49728 bytes", "`h`: [111, 112] of f32"]);
    check("--device cpu,shared=48K --method tiled --envs 3 --dofs 110", &[], 0, &["48840 of 49152 bytes"]);
}

#[test]
fn auto_solves_300_dofs_in_48_kib() {
    let device = [("QUADRILLE_DEVICE", "CPU, shared = 48k")];
    check("--dofs 300 --envs 1 --constraints 9 --precision f64", &device, 0, &["method    blocked", "of 49152 bytes"]);
}

#[test]
fn the_library_method_reports_what_it_cannot_factor() {
    let flags = "--device cpu --dofs 9 --envs 8 --indefinite 7,3";
    check(&format!("{flags} --method library"), &[], 0, &["method    library", "definite in environments [3, 7]"]);
    check(flags, &[], 1, &["the residual is too large"]);
    check("--envs 8 --indefinite 8", &[], 2, &["environment 8, but the last is 7"]);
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
