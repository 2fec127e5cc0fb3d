//! Packs, as several processes see them. `QUADRILLE_PACK` makes a program use its pack even though it has a JIT, so these tests
//! need no second build. `scripts/try-install` has one.

#[path = "common/child.rs"]
mod child;

use std::fs;
use std::path::Path;

use quadrille::prelude::*;
use quadrille::{Error, Graph, Layout, Result, Tape};

const THREADS: usize = 64;

/// It is heavy enough for the CPU to tune its code to the sizes.
#[kernel]
fn relax(x: &mut Array<f32, 2>, #[comptime] rounds: u32) {
    for env in 0..x.shape()[0] {
        for _ in 0..rounds {
            for k in 1..x.shape()[1] {
                x[[env, k]] =
                    x[[env, k - 1]].sin().mul_add(x[[env, k]], 0.75).floor() % 3.0 + x[[env, k]].round() * 0.25;
            }
        }
    }
}

#[kernel]
fn halve_until_small(x: &mut Array<f32, 2>) -> f32 {
    let mut most = f32::INFINITY;
    while most > 0.5 {
        most = 0.0;
        for at in ndrange(x.shape()) {
            x[at] *= 0.5;
            most = most.max(x[at].abs());
        }
    }
    most
}

#[kernel]
fn mirror(x: &mut Array<u32>, #[comptime] words: usize) {
    #[block_dim(THREADS)]
    for i in 0..THREADS {
        let mut tile = SharedArray::<u32>::new([words]);
        tile[i] = x[i];
        block::sync();
        x[i] = tile[THREADS - 1 - i];
    }
}

#[kernel]
fn sum_of_cubes(x: &Array<f64>) -> f64 {
    let mut sum = 0.0;
    for i in 0..x.len() {
        sum += x[i] * x[i] * x[i];
    }
    sum
}

/// The same kernel after an edit.
mod edited {
    use quadrille::prelude::*;

    #[kernel]
    pub fn sum_of_cubes(x: &Array<f64>) -> f64 {
        x[0]
    }
}

/// Prints the results of a program that has graphs, loops on the device, blocks, faults and gradients.
fn program(device: &Device, shape: [usize; 2], shared_words: usize) -> Result<()> {
    let mut x = Array::from_fn(device, shape, |[env, k]| (env * 3 + k) as f32)?;
    Graph::new(device)?.run(|on| relax(on, &mut x, 3))?;
    let most = halve_until_small(device, &mut x)?;
    let mut order = Array::from_fn(device, [THREADS], |[i]| i as u32)?;
    mirror(device, &mut order, shared_words)?;
    let short = mirror(device, &mut Array::zeros(device, [THREADS - 1])?, shared_words).and_then(|()| device.sync());
    let y = Array::from_slice(device, [2], &[1.0, 2.0])?;
    let tape = Tape::new(device)?;
    tape.watch(&y)?;
    sum_of_cubes(&tape, &y)?;
    let gradient = tape.backward_from_result()?.of(&y)?.to_vec()?;
    let plain = sum_of_cubes(device, &y)?;
    println!("result {:?} {most} {:?} {short:?} {gradient:?} {plain} end", x.to_vec()?, order.read_range(..2)?);
    Ok(())
}

/// Runs the part that the parent asked for, if this is a child.
fn is_child() -> bool {
    let Some(part) = child::part() else { return false };
    let run = || {
        let device = Device::from_env()?;
        match part.as_str() {
            "usual" => program(&device, [40, 8], 15_000),
            "small tile" => program(&device, [40, 8], 8_000),
            "other sizes" => program(&device, [3, 5], 15_000),
            "constant" => relax(&device, &mut Array::zeros(&device, [1, 1])?, 4),
            "layout" => relax(&device, &mut Array::zeros_with_layout(&device, [1, 1], Layout::column_major())?, 3),
            "kernel" => quadrille::algorithms::copy(
                &device,
                &Array::<u8>::zeros(&device, [1])?,
                &mut Array::zeros(&device, [1])?,
            ),
            "forward" => {
                let (tangents, y) = (quadrille::Tangents::new(&device)?, Array::full(&device, [2], 1.0)?);
                tangents.seed(&y, &y).and_then(|()| sum_of_cubes(&tangents, &y)).map(drop)
            }
            _ => edited::sum_of_cubes(&device, &Array::zeros(&device, [1])?).map(drop),
        }?;
        Ok(format!("compiled {}, subgroups of {};", device.counters().compiles, device.limits().subgroup_size))
    };
    println!(
        "{}",
        run().unwrap_or_else(|error: Error| format!(
            "{}: {error}",
            if let Error::NotInPack { .. } = error { "missing" } else { "error" }
        ))
    );
    true
}

fn run(part: &str, device: &str, variables: &[(&str, &Path)]) -> String {
    let mut command = child::command(part);
    child::text(
        command.env("QUADRILLE_DEVICE", device).env("QUADRILLE_CACHE", "off").envs(variables.iter().copied()).output(),
    )
}

fn make(pack: &Path, target: &str) -> String {
    run("usual", "", &[("QUADRILLE_PACK", pack), ("QUADRILLE_PACK_FOR", target.as_ref())])
}

#[track_caller]
fn results(text: &str) -> &str {
    text.split_once("result [").and_then(|own| own.1.split_once(" end")).unwrap_or_else(|| panic!("{text}")).0
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} is not all in:\n{text}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_pack_gives_the_jits_results_with_its_best_target() {
    if is_child() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let pack = &folder.path().join("kernels.qpack");
    let from_pack = |part, device| run(part, device, &[("QUADRILLE_PACK", pack)]);
    let expected = run("usual", "cpu", &[]);
    assert_has(&expected, &["[63, 62]", "tests/packs.rs:", "[3.0, 12.0] 9"]);

    assert_eq!(results(&make(pack, "aarch64")), results(&expected));
    assert_has(&from_pack("usual", "cpu"), &["missing: ", "has code for aarch64, but none that runs on x86-64"]);
    let has_avx2 = Device::open("cpu").unwrap().limits().subgroup_size >= 8;
    for (target, lanes) in [("x86-64", 4), ("x86-64-v3", if has_avx2 { 8 } else { 4 })] {
        make(pack, target);
        let text = from_pack("usual", "cpu");
        assert_eq!(results(&text), results(&expected));
        assert_has(&text, &[&format!("compiled 0, subgroups of {lanes};")]);
    }
    for device in ["cpu,threads=20", "cpu,threads=1,indices=64,memory=1G"] {
        assert_eq!(results(&from_pack("usual", device)), results(&expected));
    }
    assert_eq!(results(&from_pack("other sizes", "cpu")), results(&run("other sizes", "cpu", &[])));
    assert_has(
        &from_pack("usual", "cpu,shared=48K"),
        &["needs 60000 bytes of shared memory per block, but cpu allows 49152"],
    );

    let help = "QUADRILLE_PACK_FOR=x86-64";
    assert_has(
        &from_pack("constant", "cpu"),
        &["missing: kernel `relax`", "`rounds` is 4", "and 3", "tests/packs.rs:", help],
    );
    assert_has(&from_pack("layout", "cpu"), &["`x` is an array of f32 with the axis order [1, 0] here", help]);
    assert_has(&from_pack("usual", "cpu,simd=off"), &["`simd=` is off here, and auto in the pack"]);
    assert_has(&from_pack("kernel", "cpu"), &["missing: kernel `copy", "does not have it", help]);
    assert_has(&from_pack("edited", "cpu"), &["missing: kernel `sum_of_cubes`", "the pack is stale", help]);
    let text = from_pack("forward", "cpu");
    assert!(text.contains("missing: kernel `sum_of_cubes") && !text.contains("is missing here"), "{text}");
    run("constant", "", &[("QUADRILLE_PACK", pack), ("QUADRILLE_PACK_FOR", "aarch64".as_ref())]);
    assert_has(&from_pack("constant", "cpu"), &["has this call for aarch64, but not for x86-64", help]);

    let whole = fs::read(pack).unwrap();
    make(pack, "x86-64");
    assert!(fs::read(pack).unwrap() == whole, "a second run adds nothing");
}

#[test]
fn a_bad_pack_is_refused_and_left_as_it_is() {
    if is_child() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let pack = &folder.path().join("kernels.qpack");
    let add = |target: &str| run("constant", "", &[("QUADRILLE_PACK", pack), ("QUADRILLE_PACK_FOR", target.as_ref())]);
    let open = || run("constant", "cpu", &[("QUADRILLE_PACK", pack)]);
    assert_has(&open(), &["kernels.qpack` cannot be used: No such file"]);
    assert_has(&add("sm_90, aarch64"), &["needs one target", "x86-64-v3"]);
    add("aarch64");
    let whole = fs::read(pack).unwrap();
    let flipped = |at: usize| Vec::from_iter(whole.iter().enumerate().map(|(k, byte)| byte ^ u8::from(k == at)));
    let cases = [
        (b"fn main() {}".to_vec(), "not a pack"),
        (flipped(20), "stale"),
        (flipped(55), "damaged"),
        (flipped(whole.len() / 2), "damaged"),
        (whole[..40].to_vec(), "damaged"),
        (whole[..whole.len() - 1].to_vec(), "damaged"),
    ];
    for (bytes, cause) in cases {
        fs::write(pack, &bytes).unwrap();
        [open(), add("aarch64")].iter().for_each(|text| assert_has(text, &["error: the pack", cause]));
        assert!(fs::read(pack).unwrap() == bytes);
    }

    // A run that was killed has left half an entry, which the next run drops.
    fs::write(pack, [&whole[..], b"half"].concat()).unwrap();
    assert_has(&open(), &["damaged"]);
    add("aarch64");
    assert!(fs::read(pack).unwrap() == whole);
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn a_pack_for_gpus_is_made_without_one() {
    if is_child() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let pack = &folder.path().join("kernels.qpack");
    let gpus =
        [("QUADRILLE_PACK", &**pack), ("STAND_IN_CUDA_SM", "90".as_ref()), ("STAND_IN_HIP_ARCH", "gfx942".as_ref())];
    let expected = run("usual", "cpu", &[]);
    make(pack, if cfg!(target_arch = "aarch64") { "aarch64" } else { "x86-64" });
    assert_eq!(results(&run("usual", "", &gpus)), results(&expected), "a pack for CPUs runs on the CPU");

    make(pack, "sm_100");
    assert_has(&run("usual", "", &gpus), &["none that runs on sm_90", "QUADRILLE_PACK_FOR=sm_90"]);
    for (target, device) in [("sm_80", "cuda"), ("gfx942", "hip")] {
        assert_eq!(results(&make(pack, target)), results(&expected));
        for device in [device, &format!("{device},indices=64")] {
            let text = run("usual", device, &gpus);
            assert_eq!(results(&text), results(&expected));
            assert_has(&text, &["compiled 0"]);
        }
    }
}

#[test]
#[ignore = "needs lavapipe"]
fn a_pack_for_vulkan_runs_where_its_profile_is_met() {
    if is_child() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let pack = &folder.path().join("kernels.qpack");
    let make =
        |target: &str| run("small tile", "", &[("QUADRILLE_PACK", pack), ("QUADRILLE_PACK_FOR", target.as_ref())]);
    let from_pack = |device| run("small tile", device, &[("QUADRILLE_PACK", pack)]);
    let width = Device::open("vulkan").unwrap().limits().subgroup_size;
    let expected = run("small tile", "cpu", &[]);
    make(&format!("vulkan-{width}"));
    assert_has(&from_pack("vulkan"), &["none that runs on", &format!("QUADRILLE_PACK_FOR=vulkan-{width}-flush")]);
    make(&format!("vulkan-{width}-flush"));
    let text = from_pack("vulkan");
    assert_eq!(results(&text), results(&expected));
    assert_has(&text, &["compiled 0"]);
}
