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

#[kernel]
fn by_methods(x: &Array<f32>, v: &mut Array<Vec3>) {
    for i in 0..v.len() {
        let p = Vec3::from_slice(&x[3 * i..3 * i + 3]);
        let m = Mat2::from_rows_array(&[p.x, p.y, p.z, 3.0]);
        v[i] = [p.zxy(), p.with_zx(m * p.yy())].iter().fold(p, |sum, term| 2.0 * term + sum);
    }
}

#[kernel]
fn by_hand(x: &Array<f32>, v: &mut Array<[f32; 3]>) {
    for i in 0..v.len() {
        let p = &x[3 * i..3 * i + 3];
        let (x, y, z) = (p[0], p[1], p[2]);
        let first = [2.0 * z + x, 2.0 * x + y, 2.0 * y + z];
        v[i] = [2.0 * (z * y + 3.0 * y) + first[0], 2.0 * y + first[1], 2.0 * (x * y + y * y) + first[2]];
    }
}

#[test]
fn slices_swizzles_and_references_cost_no_instructions() -> quadrille::Result<()> {
    let (device, plan) = (Device::open("cpu")?, Plan::new("sm_86")?);
    let x = Array::zeros(&device, [3])?;
    by_methods(&plan, &x, &mut Array::zeros(&device, [1])?)?;
    by_hand(&plan, &x, &mut Array::zeros(&device, [1])?)?;
    let loops = plan.loops();
    let [methods, hand] = [0, 1].map(|k| loops[k].assembly.lines().filter(|line| line.ends_with(';')).count());
    assert!(methods <= hand, "{methods} instructions, against {hand} by hand:\n{}", loops[0].assembly);
    Ok(())
}
