//! Runs the examples as a user would.

use std::path::Path;
use std::process::Command;
use std::sync::Once;

pub fn example_command(name: &str, flags: &str) -> Command {
    static BUILD: Once = Once::new();
    BUILD.call_once(|| {
        let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
        let built = Command::new(env!("CARGO"))
            .args(["build", "--quiet", "--workspace", "--examples", "--profile", profile])
            .status();
        assert!(built.unwrap().success());
    });
    let mut command = Command::new(Path::new(env!("CARGO_BIN_EXE_quadrille")).with_file_name("examples").join(name));
    command.args(flags.split_whitespace()).env_remove("QUADRILLE_DEVICE");
    command
}

/// Its exit code, and all that it printed.
pub fn example(name: &str, flags: &str, variables: &[(&str, &str)]) -> (Option<i32>, String) {
    let output = example_command(name, flags).envs(variables.iter().copied()).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

pub fn tiled_hessian(flags: &str, variables: &[(&str, &str)]) -> (Option<i32>, String) {
    example("tiled_hessian", flags, variables)
}
