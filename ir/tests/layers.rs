//! The analyses depend on the IR alone, so that any pass or back end can use them.

use std::path::Path;

fn check(path: &Path) {
    if path.is_dir() {
        return path.read_dir().unwrap().for_each(|entry| check(&entry.unwrap().path()));
    }
    let source = std::fs::read_to_string(path).unwrap();
    for higher in ["backend", "builder", "interpret", "lower", "passes", "schedule"] {
        assert!(!source.contains(&format!("{higher}::")), "{} imports `{higher}`", path.display());
    }
}

#[test]
fn no_analysis_imports_a_part_that_uses_it() {
    check(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/analysis"));
}
