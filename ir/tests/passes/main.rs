//! Tests each pass alone, on the `.qir` files in the folder that has its name. `CONTRIBUTING.md` describes the files.
//!
//! A kernel is interpreted before and after its pass, and the two must agree. So `QUADRILLE_TEST_UPDATE=on`, which
//! rewrites the expected text, cannot bless a wrong result.

mod launch;

use std::fmt::Write;
use std::path::{Path, PathBuf};

use quadrille_ir::passes::PASSES;
use quadrille_ir::text::parse;
use quadrille_ir::{CompileError, KernelIr};

/// The line between the input and the expected text.
const DIVIDER: &str = "// ---- expected ----\n";

/// What a file says that its pass does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Effect {
    Changes,
    Unchanged,
    Refused,
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/passes")
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn effect_of(input: &str) -> Effect {
    let says = |line: &str| input.lines().any(|own| own == line);
    match (says("// unchanged"), says("// refused")) {
        (true, _) => Effect::Unchanged,
        (_, true) => Effect::Refused,
        _ => Effect::Changes,
    }
}

/// Returns the text of a kernel without its first line, whose form changes even where nothing else does.
fn code_of(kernel: &KernelIr) -> String {
    kernel.text().split_once('\n').unwrap().1.to_owned()
}

/// Runs the pass called `name` on `input`, and returns the text that the file should expect.
fn outcome(name: &str, input: &str) -> Result<String, String> {
    let before = parse(input).map_err(|error| error.to_string())?;
    before.verify("parsing").map_err(|error| error.to_string())?;
    let pass = PASSES.iter().find(|pass| pass.name == name && pass.takes == before.form);
    let pass = pass.ok_or_else(|| format!("no row of the table runs `{name}` on the form {:?}", before.form))?;
    let mut after = before.clone();
    let mut text = match (effect_of(input), pass.run(&mut after).and_then(|()| after.verify(name))) {
        (Effect::Refused, Err(CompileError::Refused { message, location, .. })) => {
            return Ok(format!("// refused at line {}: {message}\n", location.line));
        }
        (_, Err(error)) => return Err(error.to_string()),
        (Effect::Refused, Ok(())) => return Err("the pass has not refused the kernel".to_owned()),
        (Effect::Unchanged, _) if code_of(&after) == code_of(&before) => String::new(),
        (Effect::Unchanged, _) => return Err(format!("the pass must change nothing, but gives\n{}", after.text())),
        (Effect::Changes, _) if code_of(&after) == code_of(&before) => {
            return Err("the pass changes nothing, and the file does not say `// unchanged`".to_owned());
        }
        (Effect::Changes, _) => after.text(),
    };
    // What runs is the printed text, so that a gap in the text form shows too.
    let reread = parse(&after.text()).map_err(|error| format!("the output does not parse: {error}"))?;
    let runs: Vec<&str> = input.lines().filter_map(|line| line.strip_prefix("// run")).collect();
    for arguments in &runs {
        let expected = launch::interpret(&before, arguments)?;
        let found = launch::interpret(&reread, arguments)?;
        if found != expected {
            return Err(format!("`run{arguments}` gives\n  {expected}\nbefore the pass, and after it\n  {found}"));
        }
        writeln!(text, "// gives {found}").unwrap();
    }
    if runs.is_empty() { Err("the file has no `// run` line".to_owned()) } else { Ok(text) }
}

fn test_file(name: &str, path: &Path) -> Result<(), String> {
    let whole = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    let (input, expected) = whole.split_once(DIVIDER).unwrap_or((&whole, ""));
    let found = outcome(name, input)?;
    if found == expected {
        Ok(())
    } else if std::env::var("QUADRILLE_TEST_UPDATE").as_deref() == Ok("on") {
        std::fs::write(path, format!("{}\n\n{DIVIDER}{found}", input.trim_end())).map_err(|error| error.to_string())
    } else {
        Err(format!("the output is not the expected text. If it is right, set QUADRILLE_TEST_UPDATE=on.\n{found}"))
    }
}

#[test]
fn each_file_gives_its_expected_text() {
    let mut failures = Vec::new();
    for pass in entries(&folder()) {
        for file in entries(&pass) {
            let name = pass.file_name().unwrap().to_str().unwrap();
            failures.extend(test_file(name, &file).err().map(|problem| format!("{}: {problem}", file.display())));
        }
    }
    assert!(failures.is_empty(), "{} files fail:\n\n{}", failures.len(), failures.join("\n\n"));
}

#[test]
fn each_pass_has_a_file_where_it_acts_and_a_file_where_it_must_not() {
    for pass in PASSES {
        let files = entries(&folder().join(pass.name));
        let effects: Vec<Effect> =
            files.iter().map(|file| effect_of(&std::fs::read_to_string(file).unwrap())).collect();
        assert!(effects.contains(&Effect::Unchanged), "no file of `{}` says `// unchanged`", pass.name);
        assert!(effects.iter().any(|&effect| effect != Effect::Unchanged), "`{}` acts in no file", pass.name);
    }
}

#[test]
fn the_reference_lists_every_pass_and_its_example_is_valid() {
    let reference = std::fs::read_to_string(folder().join("../../../docs/ir.md")).unwrap();
    let example = reference.split_once("```qir\n").unwrap().1.split_once("```").unwrap().0;
    parse(example).unwrap().verify("parsing").unwrap();
    assert_eq!(parse(example).unwrap().text(), example);
    for pass in PASSES {
        assert!(reference.contains(&format!("| `{}` |", pass.name)), "docs/ir.md has no row for `{}`", pass.name);
    }
}
