//! What the types cost in a kernel.

use quadrille::prelude::*;

#[kernel]
fn step(x: &mut Array<Vec3>, f: &mut Array<Mat3>, v: &Array<Vec3>, cell: &Array<u32>, grid: &mut Array<Vec3>) {
    for i in 0..x.len() {
        let (u, sigma, w) = f[i].svd_signed();
        f[i] = u * Mat3::from_diagonal(sigma.clamp(Vec3::splat(0.9), Vec3::splat(1.1))) * w.transpose();
        x[i] += f[i].inverse() * v[i];
        x[i].y -= 0.5;
        grid[cell[i] as usize] += v[i];
    }
}

#[test]
fn small_matrices_stay_in_registers_and_only_a_scatter_is_atomic() -> quadrille::Result<()> {
    let (device, plan) = (Device::open("cpu")?, Plan::new("sm_86")?);
    let vectors = || Array::<Vec3>::zeros(&device, [1]);
    let (mut f, cell) = (Array::zeros(&device, [1])?, Array::zeros(&device, [1])?);
    step(&plan, &mut vectors()?, &mut f, &vectors()?, &cell, &mut vectors()?)?;
    let report = &plan.loops()[0];
    assert_eq!(report.atomics, 3);
    assert!(!report.assembly.contains(".local"), "{}", report.assembly);
    Ok(())
}
