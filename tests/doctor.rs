//! `quadrille doctor`.

use std::process::Command;

use quadrille::Device;

#[track_caller]
fn check(words: &[&str], variables: &[(&str, &str)], code: i32, parts: &[&str]) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_quadrille"));
    let output = command.args(words).env_remove("QUADRILLE_DEVICE").envs(variables.iter().copied()).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{text}");
    parts.iter().for_each(|part| assert!(text.contains(part), "`{part}` is not in:\n{text}"));
}

#[test]
fn it_shows_llvm_the_cache_and_each_device() {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().permissions(private).tempdir().unwrap();
    let cache = [("QUADRILLE_CACHE", folder.path().to_str().unwrap())];
    check(
        &["doctor", "cpu"],
        &cache,
        0,
        &["with LLVM 22.", "0 kernels", "cpu: 1048576 shared bytes, blocks of 1024", "self-test passed"],
    );
    check(
        &["doctor"],
        &cache,
        0,
        &[cache[0].1, "2 kernels", "check:sm_86: 101376 shared bytes", "cuda:0 ", "hip:0 ", "default "],
    );
}

#[test]
fn it_fails_on_what_is_wrong() {
    check(&["doctor", "cuda:99"], &[("QUADRILLE_CACHE", "off")], 1, &["cache   off", "cuda:99 not available: "]);
    check(&["doctor", "cpu,memory=8"], &[], 1, &["self-test FAILED", "out of memory"]);
    check(&["doctor"], &[("QUADRILLE_DEVICE", "gpu")], 1, &["default FAILED", "`gpu` is not a device"]);
    check(&["docter"], &[], 2, &["usage: quadrille doctor"]);
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn it_finds_every_gpu_and_says_why_one_cannot_be_used() {
    check(
        &["doctor"],
        &[],
        0,
        &["cuda:1  cuda:1 (sm_90): 232448 shared bytes", "hip:1   hip:1 (gfx942): 65536", "default cuda:0"],
    );
    let odd = [("STAND_IN_HIP_ARCH", "gfx9999"), ("STAND_IN_CUDA_DRIVER", "11040")];
    check(
        &["doctor"],
        &odd,
        1,
        &["hip:1   not available: its architecture, gfx9999", "update the driver", "default FAILED"],
    );
}

#[test]
#[ignore = "needs lavapipe"]
fn a_software_driver_of_vulkan_works_but_is_not_the_default() {
    check(&["doctor", "vulkan"], &[], 0, &["llvmpipe", "32768 shared bytes", "self-test passed"]);
    check(&["doctor", "vulkan,features=basic"], &[], 0, &["self-test passed"]);
    check(&["doctor", "vulkan:7"], &[], 1, &["vulkan:7 not available: "]);
    if Device::open("cuda").is_err() && Device::open("hip").is_err() {
        check(&["doctor"], &[], 0, &["vulkan:0 ", "default cpu"]);
    }
}
