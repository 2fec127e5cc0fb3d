//! The examples with nobody reading what they print, as after `2>&1 | head`.

use crate::common::example_command;

fn exit_code(name: &str, flags: &str) -> Option<i32> {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    example_command(name, flags).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().code()
}

#[test]
fn a_closed_pipe_loses_no_picture() {
    for (name, flags) in [
        ("humanoid", "--envs 1 --steps 2"),
        ("quadrotor", "--generations 1 --pairs 1 --flights 1 --required 0"),
        ("delayed_actuator", "--envs 9 --joints 3 --steps 40"),
        ("many_sims", "--cells 4 --steps 24"),
        ("mpm", "--cells 12 --frames 1 --substeps 2"),
        ("rigid_solver", "--envs 1 --steps 2"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let code = exit_code(name, &format!("--device cpu --out {} {flags}", folder.path().display()));
        assert_eq!((code, std::fs::read_dir(&folder).unwrap().count()), (Some(0), 1), "{name}");
    }
}

#[test]
fn a_closed_pipe_changes_no_exit_code() {
    assert_eq!(exit_code("tiled_hessian", "--device cpu --envs 1 --dofs 4"), Some(0));
    assert_eq!(exit_code("tiled_hessian", "--device gpu"), Some(1));
    assert_eq!(exit_code("mpm", "--device gpu"), Some(1));
}
