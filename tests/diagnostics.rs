//! What rustc says about kernels that it refuses. `TRYBUILD=overwrite` updates the snapshots.

#[test]
fn messages_match_their_snapshots() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}

#[test]
fn each_mistake_gives_one_error_at_the_users_line() {
    let snapshots = std::fs::read_dir("tests/ui").unwrap().map(|entry| entry.unwrap().path());
    let snapshots: Vec<_> =
        snapshots.filter(|path| path.extension().is_some_and(|extension| extension == "stderr")).collect();
    assert!(!snapshots.is_empty());
    for path in snapshots {
        let text = std::fs::read_to_string(&path).unwrap();
        assert_eq!(
            text.lines().filter(|line| line.starts_with("error") || line.starts_with("warning")).count(),
            1,
            "{text}"
        );
        let (_, place) = text.split_once("--> ").unwrap();
        assert!(place.starts_with(path.with_extension("rs").to_str().unwrap()), "{text}");
    }
}
