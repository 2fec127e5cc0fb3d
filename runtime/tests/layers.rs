//! Checks that the runtime's layers import one way, in the order of the list that opens `src/lib.rs`.

use std::fs;
use std::path::{Path, PathBuf};

/// Returns the layers that the opening comment of `lib.rs` lists, lowest first.
fn listed_layers(lib: &str) -> Vec<&str> {
    let items = lib.lines().filter_map(|line| line.strip_prefix("//! ")?.split_once(". `"));
    let numbered = items.filter(|(number, _)| number.parse::<u32>().is_ok());
    numbered.filter_map(|(_, rest)| rest.split('`').next()).collect()
}

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) if path.extension() == Some("rs".as_ref()) => vec![path.to_owned()],
        Err(_) => Vec::new(),
    }
}

/// Returns the lines of `source` that have a path from the crate's root to anything but one of the `allowed` layers.
///
/// A re-export such as `crate::Device` names no layer, so it is refused too, and so is a group such as
/// `crate::{base, launch}`. The source's module is `depth` levels deep, so that many `super`s also reach the root.
fn violations<'a>(source: &'a str, depth: usize, allowed: &[&str]) -> Vec<&'a str> {
    let roots = ["crate::".to_owned(), "super::".repeat(depth)];
    let is_allowed = |path: &str| {
        let first = path.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next();
        first.is_some_and(|first| allowed.contains(&first))
    };
    let is_violation = |line: &&str| {
        let code = line.split("//").next().unwrap_or_default();
        roots.iter().any(|root| !code.split(root.as_str()).skip(1).all(is_allowed))
    };
    source.lines().filter(is_violation).collect()
}

#[test]
fn no_layer_imports_a_higher_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(root.join("lib.rs")).unwrap();
    let layers = listed_layers(&lib);
    let mut found = Vec::new();
    for file in rust_files(&root).into_iter().filter(|file| *file != root.join("lib.rs")) {
        let path = file.strip_prefix(&root).unwrap().with_extension("");
        let modules: Vec<&str> = path.iter().filter_map(|part| part.to_str()).filter(|&part| part != "mod").collect();
        let Some(level) = layers.iter().position(|&layer| layer == modules[0]) else {
            panic!("{} is in no layer that lib.rs lists", file.display());
        };
        let source = fs::read_to_string(&file).unwrap();
        let lines = violations(&source, modules.len(), &layers[..=level]);
        found.extend(lines.iter().map(|line| format!("{}: {}", file.display(), line.trim())));
    }
    assert!(found.is_empty(), "a path must start with the file's own layer or a lower one:\n{}", found.join("\n"));
}

#[test]
fn every_way_to_reach_a_higher_layer_is_found() {
    let allowed = ["base", "memory"];
    let wrong = [
        "use crate::launch::Device;",
        "use crate::Device;",
        "use crate::{base::Error, launch::Device};",
        "use super::super::launch::Device;",
        "fn name(error: crate::base::Error, device: &crate::Device) {}",
    ];
    for line in wrong {
        assert_eq!(violations(line, 2, &allowed), [line]);
    }
    let right = "use crate::base::{Error, Result};\nuse super::Tracker;\n/// See [`Device`](crate::Device).";
    assert!(violations(right, 2, &allowed).is_empty());
}
