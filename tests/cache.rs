//! The disk cache, over several processes.
#![cfg(unix)]

#[path = "common/child.rs"]
mod child;
#[path = "common/devices.rs"]
mod devices;

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use quadrille::Result;
use quadrille::prelude::*;

/// A folder that the cache accepts, whatever the umask is.
fn tempdir() -> std::io::Result<tempfile::TempDir> {
    tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir()
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

const MISS: &str = "[14.0] compiled 1 found 0";
const HIT: &str = "[14.0] compiled 0 found 1";

/// One source, at several lines, in which only the helper or the option differs.
macro_rules! version {
    ($module:ident, $amount:literal $(, $option:ident)?) => {
        mod $module {
            use quadrille::prelude::*;

            #[func]
            fn helper(x: f32) -> f32 {
                x + $amount
            }

            #[kernel($($option)?)]
            pub fn apply(x: &mut Array<f32>, count: usize, #[comptime] extra: u32) {
                for i in 0..count {
                    x[i] = helper(x[i]) + extra as f32;
                }
            }
        }
    };
}

version!(four, 4.0);
version!(moved, 4.0);
version!(six, 6.0);
version!(fast, 4.0, fast_math);

/// In a child, launches what its part lists, such as `cpu four 0 1`, and returns true. It prints the result of each
/// `extra`, and then how many kernels were compiled and found.
fn run_as_child() -> bool {
    let Some(part) = child::part() else { return false };
    let [spec, version, extras @ ..] = &part.split(' ').collect::<Vec<_>>()[..] else { panic!("{part}") };
    // SAFETY: the call cannot fail. With no umask, only the cache itself keeps its files private.
    unsafe { libc::umask(0) };
    let (device, versions) = (Device::open(spec).unwrap(), ["four", "moved", "six", "fast"]);
    let apply =
        [four::apply, moved::apply, six::apply, fast::apply][versions.iter().position(|it| it == version).unwrap()];
    let launch = |extra: &&str| -> Result<f32> {
        let mut x = Array::from_slice(&device, [1], &[10.0])?;
        apply(&device, &mut x, 1, extra.parse().unwrap())?;
        let result = x.to_vec()?[0];
        let fault = apply(&device, &mut x, 2, extra.parse().unwrap()).and_then(|()| device.sync()).unwrap_err();
        assert!(fault.to_string().contains("index [1] is out of bounds for `x`"), "{fault}");
        Ok(result)
    };
    let results: Vec<f32> = extras.iter().map(|extra| launch(extra).unwrap()).collect();
    println!("<{results:?} compiled {} found {}>", device.counters().compiles, device.counters().cache_hits);
    true
}

fn command(cache: &Path, part: &str) -> Command {
    let mut command = child::command(part);
    command.env("QUADRILLE_CACHE", cache).env_remove("QUADRILLE_CACHE_SIZE").env_remove("QUADRILLE_DUMP");
    command
}

#[track_caller]
fn report(output: std::io::Result<std::process::Output>) -> String {
    child::text(output).split(['<', '>']).nth(1).unwrap().to_owned()
}

#[track_caller]
fn run(cache: &Path, part: &str) -> String {
    report(command(cache, part).output())
}

fn entries(cache: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(cache).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension() == Some("kernel".as_ref())).collect()
}

#[test]
fn the_key_covers_what_the_code_depends_on_and_not_its_lines() {
    if run_as_child() {
        return;
    }
    let folder = tempdir().unwrap();
    for spec in devices::SPECS.iter().filter(|spec| !spec.contains("lanes")) {
        let cache = &folder.path().join(spec);
        assert_eq!(run(cache, &format!("{spec} four 0")), "[14.0] compiled 1 found 0");
        assert_eq!(run(cache, &format!("{spec} moved 0 1")), "[14.0, 15.0] compiled 1 found 1");
        assert_eq!(run(cache, &format!("{spec} six 0")), "[16.0] compiled 1 found 0");
        assert_eq!(run(cache, &format!("{spec} fast 0")), "[14.0] compiled 1 found 0");
    }
    let specs =
        ["cpu,lanes=4", "cpu,lanes=16", "cpu,lanes=4,simd=off", "cpu,lanes=4,indices=64", "check:sm_80", "check:sm_90"];
    for spec in specs {
        assert_eq!(run(folder.path(), &format!("{spec} four 0")), "[14.0] compiled 1 found 0");
    }
    assert_eq!(run(folder.path(), "cpu,lanes=4,threads=1 four 0"), "[14.0] compiled 0 found 1");
}

#[test]
fn a_damaged_entry_is_rebuilt_under_eight_processes() {
    if run_as_child() {
        return;
    }
    let (folder, other) = (tempdir().unwrap(), tempdir().unwrap());
    let cache = folder.path();
    run(cache, "cpu four 0");
    run(other.path(), "cpu six 0");
    let (entry, whole) = (&entries(cache)[0], fs::read(&entries(cache)[0]).unwrap());
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&whole[..whole.len() / 2], &[], &flipped, &fs::read(&entries(other.path())[0]).unwrap()] {
        fs::write(entry, damaged).unwrap();
        for process in [(); 8].map(|()| command(cache, "cpu four 0").spawn().unwrap()) {
            assert!(report(process.wait_with_output()).starts_with("[14.0]"));
        }
        assert_eq!((fs::read(entry).unwrap() == whole, fs::read_dir(cache).unwrap().count()), (true, 2));
    }
}

#[test]
fn a_process_that_is_killed_while_it_writes_leaves_no_bad_entry() {
    if run_as_child() {
        return;
    }
    let (folder, extras) = (tempdir().unwrap(), (0..12).map(|extra| format!(" {extra}")).collect::<String>());
    let (cache, part) = (folder.path(), format!("cpu four{extras}"));
    for _ in 0..6 {
        let files = || fs::read_dir(cache).unwrap().count();
        let (before, mut process) = (files().max(1), command(cache, &part).spawn().unwrap());
        // A new file is first seen under its temporary name.
        while files() <= before && process.try_wait().unwrap().is_none() {}
        process.kill().and_then(|()| process.wait()).unwrap();
    }
    // The worst that one can leave.
    fs::write(cache.join(format!("{}.1-0", "0".repeat(64))), b"half an ent").unwrap();
    let (whole, results): (_, Vec<f32>) = (entries(cache).len(), (14..26).map(|result| result as f32).collect());
    assert_eq!(run(cache, &part), format!("{results:?} compiled {} found {whole}", 12 - whole));
}

#[test]
fn a_disk_that_cannot_be_written_only_loses_the_cache() {
    if run_as_child() {
        return;
    }
    let folder = tempdir().unwrap();
    let [read_only, full, file] = ["read-only", "full", "file"].map(|name| folder.path().join(name));
    run(&read_only, "cpu four 0");
    set_mode(&read_only, 0o500);
    assert_eq!(run(&read_only, "cpu four 0 1"), "[14.0, 15.0] compiled 1 found 1");
    set_mode(&read_only, 0o700);
    fs::create_dir(&full).and_then(|()| symlink("/dev/full", full.join("quadrille.tally"))).unwrap();
    fs::write(&file, "not a folder").unwrap();
    for cache in [&full, &file, &file.join("inside")] {
        assert_eq!((run(cache, "cpu four 0"), entries(cache).len()), ("[14.0] compiled 1 found 0".to_owned(), 0));
    }
}

#[test]
fn the_longest_unused_entries_make_room() {
    if run_as_child() {
        return;
    }
    let folder = tempdir().unwrap();
    let (cache, own) = (folder.path(), folder.path().join("notes.kernel"));
    let run = |part: &str| report(command(cache, part).env("QUADRILLE_CACHE_SIZE", " 32 k").output());
    fs::write(&own, [0; 100_000]).unwrap();
    run("cpu,simd=off four 0 1 2 3 4 5");
    let long_ago = SystemTime::now() - Duration::from_secs(86_400);
    entries(cache).iter().for_each(|entry| File::open(entry).unwrap().set_modified(long_ago).unwrap());
    assert!(run("cpu,simd=off four 2 6 7 8").ends_with("compiled 3 found 1"));
    assert!(run("cpu,simd=off four 2 6 7 8").ends_with("compiled 0 found 4"));
    let bytes: u64 = entries(cache).iter().map(|entry| entry.metadata().unwrap().len().next_multiple_of(4096)).sum();
    assert!(own.exists() && bytes - 102_400 <= 32 << 10 && entries(cache).len() < 10, "{bytes}");
    let refused = command(cache, "cpu four 0").env("QUADRILLE_CACHE_SIZE", "lots").output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("QUADRILLE_CACHE_SIZE needs a number of bytes"));
}

#[test]
fn it_is_in_the_users_cache_folder_unless_it_is_off() {
    if run_as_child() {
        return;
    }
    let home = tempdir().unwrap();
    let run = |cache: &str, caches: &Path| {
        report(
            command(cache.as_ref(), "cpu four 0")
                .current_dir(&home)
                .env("HOME", home.path())
                .env("XDG_CACHE_HOME", caches)
                .output(),
        )
    };
    for off in ["Off", "0", " false", "no"] {
        assert_eq!((run(off, "".as_ref()).as_str(), fs::read_dir(&home).unwrap().count()), (MISS, 0));
    }
    assert_eq!(["", "1", "on", "TRUE"].map(|on| run(on, "".as_ref())), [MISS, HIT, HIT, HIT]);
    run("", &home.path().join("elsewhere"));
    let usual = if cfg!(target_os = "macos") { "Library/Caches/quadrille" } else { ".cache/quadrille" };
    assert_eq!([usual, "elsewhere/quadrille"].map(|folder| entries(&home.path().join(folder)).len()), [1, 1]);
}

#[test]
fn a_word_for_off_names_no_folder() {
    if run_as_child() {
        return;
    }
    let folder = tempdir().unwrap();
    let run = |word: &str| {
        let variables = ["QUADRILLE_DUMP", "QUADRILLE_PROFILE", "QUADRILLE_CACHE_SIZE"].map(|name| (name, word));
        report(command("cache".as_ref(), "cpu four 0").current_dir(&folder).envs(variables).output())
    };
    for off in ["off", "0", "False"] {
        assert_eq!((run(off).as_str(), fs::read_dir(&folder).unwrap().count()), (MISS, 0));
    }
    run("on");
    assert!(["cache", "quadrille-dump"].iter().all(|name| folder.path().join(name).is_dir()));
    assert!(!folder.path().join("on").exists());
}

#[test]
fn a_dump_has_the_ir_after_the_passes_that_are_named() {
    if run_as_child() {
        return;
    }
    let folder = tempdir().unwrap();
    let run = |passes: &str, dump: &str| {
        let mut command = command("off".as_ref(), "cpu four 0");
        command.env("QUADRILLE_DUMP", folder.path().join(dump)).env("QUADRILLE_DUMP_PASSES", passes).output().unwrap()
    };
    let steps = |dump: &str| {
        let paths = fs::read_dir(folder.path().join(dump)).unwrap().map(|entry| entry.unwrap().path());
        let mut steps = Vec::new();
        for path in paths.filter(|path| path.extension().unwrap() == "qir") {
            quadrille_ir::text::parse(&fs::read_to_string(&path).unwrap()).unwrap().verify("a dump").unwrap();
            steps.push(path.to_str().unwrap().rsplit('.').nth(1).unwrap().to_owned());
        }
        steps.sort();
        steps.dedup();
        steps
    };
    run(" Lower, split_tasks ", "two");
    assert!(matches!(&steps("two")[..], [first, last] if first == "00-lower" && last.ends_with("-split-tasks")));
    run("all", "all");
    assert!(steps("all").iter().any(|step| step.ends_with("narrow")), "{:?}", steps("all"));
    let complaint = String::from_utf8(run("mem2regs", "none").stderr).unwrap();
    assert!(complaint.contains("names `mem2regs`, which is no pass: the choices are all, "), "{complaint}");
}

#[test]
fn code_that_another_user_could_have_written_is_never_run() {
    if run_as_child() {
        return;
    }
    let folder = tempdir().unwrap();
    let parent = &folder.path().join("parent");
    let cache = &parent.join("cache");
    let run_in = |cache: &Path| run(cache, "cpu four 0");
    assert_eq!([run_in(cache), run_in(cache)], [MISS, HIT]);
    let entry = &entries(cache)[0];
    let mode = |path: &Path| path.metadata().unwrap().mode() & 0o7777;
    assert_eq!([parent, cache, entry, &cache.join("quadrille.tally")].map(|it| mode(it)), [0o700, 0o700, 0o600, 0o600]);

    for (path, open) in [(cache, 0o777), (cache, 0o770), (cache, 0o1777), (parent, 0o777)] {
        set_mode(path, open);
        assert_eq!(run_in(cache), MISS, "with {path:?} at {open:o}");
        set_mode(path, 0o700);
    }
    for open in [0o666, 0o620] {
        set_mode(entry, open);
        assert_eq!((run_in(cache).as_str(), mode(entry)), (MISS, 0o600));
    }
    let moved = folder.path().join("moved");
    fs::rename(entry, &moved).and_then(|()| symlink(&moved, entry)).unwrap();
    assert_eq!(run_in(cache), MISS);

    // A link counts with all that it leads through. A sticky parent, such as `/tmp`, is safe.
    let link = &folder.path().join("link");
    symlink("parent/cache", link).unwrap();
    for (open, expected) in [(0o777, MISS), (0o1777, HIT)] {
        set_mode(parent, open);
        assert_eq!(run_in(link), expected);
    }

    // Only root can give a file away.
    if folder.path().metadata().unwrap().uid() == 0 {
        for path in [link, parent, cache, entry] {
            lchown(path, Some(12_345), None).unwrap();
            assert_eq!(run_in(&link.join("")), MISS, "with {path:?} given away");
            lchown(path, Some(0), None).unwrap();
        }
        lchown(parent, Some(12_345), None).unwrap();
        assert_eq!((run_in(&parent.join("new")).as_str(), parent.join("new").exists()), (MISS, false));
    }
}
