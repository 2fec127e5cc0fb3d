//! The instructions that CPU code is made of, for processors that this one need not be.
#![cfg(target_arch = "x86_64")]

#[path = "common/child.rs"]
mod child;

use std::fs;

use quadrille::Result;
use quadrille::prelude::*;

/// Clears a local matrix, and has a loop that is worth vectors.
#[kernel]
fn pick(places: &Array<usize>, x: &mut Array<f32, 2>) {
    for env in 0..places.len() {
        let mut matrix = [[0.0; 24]; 24];
        matrix[places[env]][places[env]] = x[[env, 0]];
        x.row_mut(env).fill(matrix[places[0]][places[0]]);
    }
}

#[kernel(fast_math)]
fn sum_weights(x: &Array<f32, 2>, sums: &mut Array<f32>) {
    for env in 0..sums.len() {
        sums[env] = (0..20_000).map(|k| (-x[[env, k]]).exp()).sum();
    }
}

#[kernel]
fn sweep(n: usize, to: &mut Array<f32>, from: &Array<f32>) {
    for i in 1..n {
        to[i + n + 2] = (from[i + n + 1] + from[i + n + 3] + from[i] + from[i + 2 * (n + 2)]).sqrt();
    }
    to[n + 2] = to[n + 3];
}

#[kernel]
fn sweep_twice(n: usize, x: &mut Array<f32>, spare: &mut Array<f32>) {
    sweep(n, spare, x);
    sweep(n, x, spare);
}

/// The words in a dump that mark a scalar loop with vectors inside it.
const INNER_VECTORS: &str = "scalar with vectors in its inner loops";

/// Returns the assembly for AVX-512 of the kernels that the test's child launches, and that have a loop with this `mapping`.
fn code_of_child(mapping: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let dumps = folder.path().join("dumps");
    let mut command = child::command("launch");
    command.env("QUADRILLE_CACHE", "off");
    command.env("QUADRILLE_PACK", folder.path().join("pack")).env("QUADRILLE_PACK_FOR", "x86-64-v4");
    child::text(command.env("QUADRILLE_DUMP", &dumps).output());
    let files = fs::read_dir(dumps).unwrap().map(|entry| entry.unwrap().path());
    let read = |path| fs::read_to_string(path).unwrap();
    let wanted = files.filter(|path| {
        path.extension().is_some_and(|kind| kind == "ir")
            && path.to_string_lossy().contains("x86-64-v4")
            && read(path.clone()).contains(mapping)
    });
    wanted.map(|path| read(path.with_extension("s"))).collect()
}

#[test]
fn the_inner_loops_of_scalar_code_scatter_nothing() -> Result<()> {
    if child::part().is_some() {
        let device = Device::open("cpu")?;
        return pick(&device, &Array::zeros(&device, [1])?, &mut Array::zeros(&device, [1, 40])?);
    }
    let code = code_of_child(INNER_VECTORS);
    assert!(code.contains("zmm") && !code.contains("scatter"), "{code}");
    Ok(())
}

#[test]
fn an_inner_loop_that_calls_the_maths_library_becomes_vectors() -> Result<()> {
    if child::part().is_some() {
        let device = Device::open("cpu")?;
        return sum_weights(&device, &Array::zeros(&device, [1, 20_000])?, &mut Array::zeros(&device, [1])?);
    }
    let code = code_of_child(INNER_VECTORS);
    assert!(code.lines().any(|line| line.contains("vfmadd") && line.contains("zmm")), "{code}");
    Ok(())
}

#[test]
fn two_calls_of_a_kernel_share_the_code_of_its_loop() -> Result<()> {
    if child::part().is_some() {
        let device = Device::open("cpu")?;
        return sweep_twice(&device, 50, &mut Array::zeros(&device, [200])?, &mut Array::zeros(&device, [200])?);
    }
    let code = code_of_child("lanes along axis 0");
    assert!(code.contains("callq\tkernel_sweep_twice_0"), "{code}");
    Ok(())
}
