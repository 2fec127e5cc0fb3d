//! Runs the tiled Hessian example as a user would.

use std::process::Command;

/// Its exit code, and all that it printed.
pub fn tiled_hessian(flags: &str, variables: &[(&str, &str)]) -> (Option<i32>, String) {
    let mut command = Command::new(env!("CARGO"));
    command.args(["run", "--quiet", "--example", "tiled_hessian", "--"]).args(flags.split_whitespace());
    let output = command.env_remove("QUADRILLE_DEVICE").envs(variables.iter().copied()).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}
