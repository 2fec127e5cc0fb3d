//! A small size of each physics example, on every back end. Each checks itself.

use crate::common::example;
use crate::devices::SPECS;

/// Each example, the flags of a small run, and the number of its checks.
pub const SMALL: [(&str, &str, usize); 10] = [
    ("humanoid", "--envs 1 --steps 12", 5),
    ("quadrotor", "--generations 1 --pairs 1 --flights 1 --required 0", 4),
    ("quadrotor", "--method gradients --generations 1 --pairs 1 --flights 1 --required 0", 4),
    ("cloth", "--side 3 --frames 1 --rounds 1 --allowed 500", 1),
    ("granular", "--grains 9 --frames 1 --substeps 2", 3),
    ("implicit_fem", "--cells 1 --length 2 --steps 2", 3),
    ("delayed_actuator", "--envs 9 --joints 3 --steps 40", 2),
    ("many_sims", "--cells 4 --steps 24", 2),
    ("mpm", "--cells 12 --frames 1 --substeps 2", 2),
    ("rigid_solver", "--envs 1 --steps 2", 5),
];

/// Runs it with a folder for its picture, and returns what it printed and how many bytes it drew.
#[track_caller]
fn run(name: &str, flags: &str, code: i32) -> (String, u64) {
    let folder = tempfile::tempdir().unwrap();
    let (found, text) = example(name, &format!("--out {} {flags}", folder.path().display()), &[]);
    assert_eq!(found, Some(code), "{text}");
    (text, std::fs::read_dir(&folder).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum())
}

/// The CPU's other modes are left to the conformance suite.
fn back_ends() -> impl Iterator<Item = &'static String> {
    SPECS.iter().filter(|spec| !spec.starts_with("cpu,"))
}

#[track_caller]
fn passes_everywhere(name: &str) {
    let runs: Vec<_> = SMALL.into_iter().filter(|own| own.0 == name).collect();
    assert!(!runs.is_empty());
    for (spec, &(_, flags, checks)) in back_ends().flat_map(|spec| runs.iter().map(move |run| (spec, run))) {
        let (text, drawn) = run(name, &format!("--device {spec} {flags}"), 0);
        assert!(text.matches("\nok  ").count() == checks && text.contains("a second") && drawn > 500, "{text}");
    }
}

#[test]
fn saxpy() {
    for spec in back_ends() {
        let (code, text) = example("saxpy", "", &[("QUADRILLE_DEVICE", spec)]);
        assert!(code == Some(0) && text.starts_with("[2.0, 4.0, 6.0] on "), "{text}");
    }
}

#[test]
fn humanoid() {
    passes_everywhere("humanoid");
}

#[test]
fn quadrotor() {
    passes_everywhere("quadrotor");
}

#[test]
fn cloth() {
    passes_everywhere("cloth");
}

#[test]
fn geometry_and_sparse_systems() {
    passes_everywhere("granular");
    passes_everywhere("implicit_fem");
}

#[test]
fn delayed_actuator() {
    passes_everywhere("delayed_actuator");
}

#[test]
fn many_sims() {
    passes_everywhere("many_sims");
}

#[test]
fn mpm() {
    passes_everywhere("mpm");
}

#[test]
fn rigid_solver() {
    passes_everywhere("rigid_solver");
}

#[test]
#[ignore = "slow"]
fn quadrupeds_trot_and_toys_tumble() {
    for (scene, checks) in [("trot", 10), ("toys", 8)] {
        let (text, _) = run("rigid_solver", &format!("--device cpu --scene {scene} --envs 16 --steps 500"), 0);
        assert_eq!(text.matches("\nok  ").count(), checks, "{text}");
    }
}

#[test]
#[ignore = "slow"]
fn the_quadrotor_flies_only_once_it_has_learnt_to() {
    assert!(run("quadrotor", "--generations 1 --flights 100", 1).0.contains("FAILED    the share of flights"));
    assert!(run("quadrotor", "--flights 1000", 0).0.contains("ok        the share of flights"));
    assert!(run("quadrotor", "--method gradients --flights 1000", 0).0.contains("ok        the share of flights"));
}

#[test]
#[ignore = "slow"]
fn the_stiffnesses_of_a_cloth_are_found_only_by_fitting() {
    assert!(run("cloth", "--side 8 --frames 15 --rounds 1", 1).0.contains("FAILED    the relative error"));
    assert!(run("cloth", "--side 8 --frames 15", 0).0.contains("ok        the relative error"));
}

#[test]
#[ignore = "slow"]
fn bodies_and_particles_meet_the_ground() {
    assert!(!run("humanoid", "--envs 64 --steps 150", 0).0.contains("(64 episodes"));
    assert!(run("mpm", "--cells 24 --frames 10 --substeps 100", 0).0.contains("ok        the momentum"));
}

#[test]
#[ignore = "slow"]
fn grains_and_a_beam_come_to_rest() {
    assert!(run("granular", "--grains 500", 0).0.contains("ok        the error of the weight"));
    assert!(run("implicit_fem", "--cells 2", 0).0.contains("ok        the error of the clamp's force"));
}

#[test]
fn bad_flags_are_named() {
    assert!(run("humanoid", "--envs 8,0", 2).0.contains("a whole number from 1"));
    assert!(run("mpm", "--device gpu", 1).0.contains("`gpu` is not a device"));
    assert!(run("delayed_actuator", "--device cpu,memory=1M", 1).0.contains("out of memory"));
    let (code, text) = example("many_sims", "--device cpu --cells 2 --steps 1 --out Cargo.toml", &[]);
    assert!(code == Some(1) && text.contains("writing `Cargo.toml/many_sims.svg` failed"), "{text}");
}
