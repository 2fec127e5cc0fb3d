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

/// Returns the assembly for AVX-512 of the kernels that the test's child launches, and whose loops are scalar.
fn scalar_code_of_child() -> String {
    let folder = tempfile::tempdir().unwrap();
    let dumps = folder.path().join("dumps");
    let mut command = child::command("launch");
    command.env("QUADRILLE_CACHE", "off");
    command.env("QUADRILLE_PACK", folder.path().join("pack")).env("QUADRILLE_PACK_FOR", "x86-64-v4");
    child::text(command.env("QUADRILLE_DUMP", &dumps).output());
    let files = fs::read_dir(dumps).unwrap().map(|entry| entry.unwrap().path());
    let read = |path| fs::read_to_string(path).unwrap();
    let scalar = files.filter(|path| {
        path.extension().is_some_and(|kind| kind == "ir")
            && path.to_string_lossy().contains("x86-64-v4")
            && read(path.clone()).contains("scalar with vectors in its inner loops")
    });
    scalar.map(|path| read(path.with_extension("s"))).collect()
}

#[test]
fn the_inner_loops_of_scalar_code_scatter_nothing() -> Result<()> {
    if child::part().is_some() {
        let device = Device::open("cpu")?;
        return pick(&device, &Array::zeros(&device, [1])?, &mut Array::zeros(&device, [1, 40])?);
    }
    let code = scalar_code_of_child();
    assert!(code.contains("zmm") && !code.contains("scatter"), "{code}");
    Ok(())
}

#[test]
fn an_inner_loop_that_calls_the_maths_library_becomes_vectors() -> Result<()> {
    if child::part().is_some() {
        let device = Device::open("cpu")?;
        return sum_weights(&device, &Array::zeros(&device, [1, 20_000])?, &mut Array::zeros(&device, [1])?);
    }
    let code = scalar_code_of_child();
    assert!(code.lines().any(|line| line.contains("vfmadd") && line.contains("zmm")), "{code}");
    Ok(())
}
