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

/// What only a launch can find: a macro sees one function at a time.
mod at_launch {
    use quadrille::prelude::*;

    fn on_host(x: u32) -> u32 {
        x + 1
    }

    #[func]
    fn factorial(n: u32) -> u32 {
        if n == 0 { 1 } else { n * factorial(n - 1) }
    }

    #[kernel]
    fn subject(x: &mut Array<u32>, #[comptime] recursive: bool) {
        x[0] = if recursive { factorial(x[0]) } else { on_host(x[0]) };
    }

    fn refusal(recursive: bool) -> String {
        let device = Device::open("cpu").unwrap();
        subject(&device, &mut Array::zeros(&device, [1]).unwrap(), recursive).unwrap_err().to_string()
    }

    #[test]
    fn recursion() {
        insta::assert_snapshot!(refusal(true));
    }

    #[test]
    fn a_function_without_func() {
        insta::assert_snapshot!(refusal(false));
    }
}
