//! Runs a part of a test in a process of its own, whose environment and memory no other test shares.

use std::process::{Command, Output, Stdio};

const PART: &str = "QUADRILLE_TEST_PART";

/// What the parent asked this process to do, if it is a child.
pub fn part() -> Option<String> {
    std::env::var(PART).ok()
}

/// The current test again, for which [`part`] gives `name`.
pub fn command(name: &str) -> Command {
    let test = std::thread::current();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([test.name().unwrap(), "--exact", "--include-ignored", "--nocapture"]).env(PART, name);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// All that a child printed. It must have succeeded.
#[track_caller]
pub fn text(output: std::io::Result<Output>) -> String {
    let output = output.unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{text}");
    text
}
