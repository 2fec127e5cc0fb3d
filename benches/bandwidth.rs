//! Times kernels that only move memory, beside the device's own copy, on the device that `QUADRILLE_DEVICE` names. It also
//! times copies to and from the host, and how long a launch and a wait take.

mod timing;

use quadrille::Result;
use quadrille::algorithms;
use quadrille::prelude::*;

/// The scalars of an array: several times what the cache of a large GPU holds.
const SCALARS: usize = 1 << 26;
const SIDE: usize = SCALARS.isqrt();

#[derive(Clone, Copy, KernelValue)]
struct Particle {
    position: Vec3,
    mass: f32,
    velocity: Vec3,
    age: u32,
}

#[kernel]
fn saxpy(a: f32, x: &Array<f32>, y: &mut Array<f32>) {
    for i in 0..x.len() {
        y[i] += a * x[i];
    }
}

#[kernel]
fn advance<const N: usize>(dt: f32, velocities: &Array<Vector<f32, N>>, positions: &mut Array<Vector<f32, N>>) {
    for (position, velocity) in positions.iter_mut().zip(velocities) {
        *position += *velocity * dt;
    }
}

#[kernel]
fn fall(dt: f32, particles: &mut Array<Particle>) {
    for particle in particles.iter_mut() {
        let Particle { position, mass, velocity, age } = *particle;
        let velocity = velocity - Vec3::Z * (9.81 * dt);
        *particle = Particle { position: position + velocity * dt, mass, velocity, age: age.wrapping_add(1) };
    }
}

#[kernel]
fn brighten(pixels: &mut Array<u8>) {
    for i in 0..pixels.len() {
        pixels[i] = pixels[i].saturating_add(1);
    }
}

#[kernel]
fn average(u: &Array<f32, 2>, next: &mut Array<f32, 2>) {
    let [rows, columns] = u.shape();
    for [i, j] in ndrange([1..rows - 1, 1..columns - 1]) {
        next[[i, j]] = 0.25 * (u[[i - 1, j]] + u[[i + 1, j]] + u[[i, j - 1]] + u[[i, j + 1]]);
    }
}

#[kernel]
fn double_rows(x: &Array<f32, 2>, y: &mut Array<f32, 2>) {
    let [envs, width] = x.shape();
    for env in 0..envs {
        for k in 0..width {
            y[[env, k]] = 2.0 * x[[env, k]];
        }
    }
}

#[kernel]
fn dot(x: &Array<f32>, y: &Array<f32>, total: &mut Array<f32>) {
    total[0] = 0.0;
    for i in 0..x.len() {
        total[0] += x[i] * y[i];
    }
}

/// Returns an array of about [`SCALARS`] words, none of them zero.
fn array<T: KernelValue>(on: &Device, value: T) -> Result<Array<T>> {
    let mut array = Array::zeros(on, [4 * SCALARS / size_of::<T>()])?;
    algorithms::fill(on, &mut array, value).map(|()| array)
}

fn main() -> Result<()> {
    let on = &Device::from_env()?;
    println!("on {on}");
    let x = array(on, 0.3)?;
    let mut y = array(on, 0.7)?;
    // `passes` counts the arrays that are read and those that are written.
    let speed = |passes: usize, call: &mut dyn FnMut() -> Result<()>| {
        on.sync()?;
        timing::seconds(call, || on.sync()).map(|seconds| (passes * 4 * SCALARS) as f64 / seconds / 1e9)
    };
    let copy = speed(2, &mut || y.copy_from(&x))?;
    let time = |name: &str, passes: usize, call: &mut dyn FnMut() -> Result<()>| {
        speed(passes, call).map(|own| println!("{name:<20}{own:>8.1} GB/s {:>5.0}% of a copy", 100.0 * own / copy))
    };
    println!("{:<20}{copy:>8.1} GB/s", "the device's copy");
    time("copy", 2, &mut || algorithms::copy(on, &x, &mut y))?;
    time("saxpy", 3, &mut || saxpy(on, 0.5, &x, &mut y))?;
    let mut total = Array::zeros(on, [1])?;
    time("dot", 2, &mut || dot(on, &x, &y, &mut total))?;
    let (from, mut to) = (array(on, Vec3::ONE)?, array(on, Vec3::ONE)?);
    time("Vec3", 3, &mut || advance(on, 0.1, &from, &mut to))?;
    let (from, mut to) = (array(on, Vec4::ONE)?, array(on, Vec4::ONE)?);
    time("Vec4", 3, &mut || advance(on, 0.1, &from, &mut to))?;
    let mut particles = array(on, Particle { position: Vec3::ONE, mass: 1.0, velocity: Vec3::ONE, age: 1 })?;
    time("structs", 2, &mut || fall(on, 0.01, &mut particles))?;
    let mut pixels = array(on, 1)?;
    time("bytes", 2, &mut || brighten(on, &mut pixels))?;
    let (u, mut next) = (x.clone().reshape([SIDE, SIDE])?, y.clone().reshape([SIDE, SIDE])?);
    time("stencil", 2, &mut || average(on, &u, &mut next))?;
    for width in [8, 32, 128, 1024] {
        let shape = [SCALARS / width, width];
        let (from, mut to) = (x.clone().reshape(shape)?, y.clone().reshape(shape)?);
        time(&format!("rows of {width}"), 2, &mut || double_rows(on, &from, &mut to))?;
    }

    let mut values = x.to_vec()?;
    println!("{:<20}{:>8.1} GB/s", "copy_from_slice", speed(1, &mut || y.copy_from_slice(&values))?);
    println!("{:<20}{:>8.1} GB/s", "to_vec", speed(1, &mut || x.to_vec().map(|read| values = read))?);

    let (x, mut y) = (Array::zeros(on, [1])?, Array::zeros(on, [1])?);
    let mut time_launch = |name: &str, then: &dyn Fn(&Array<f32>) -> Result<()>| {
        let call = || saxpy(on, 0.5, &x, &mut y).and_then(|()| then(&y));
        timing::seconds(call, || on.sync()).map(|seconds| println!("{name:<20}{:>8.1} µs", 1e6 * seconds))
    };
    time_launch("a launch", &|_| Ok(()))?;
    time_launch("with `sync`", &|_| on.sync())?;
    time_launch("with `to_vec`", &|y| y.to_vec().map(drop))?;
    Ok(())
}
