//! Blocks of water, jelly and snow fall into a box, by the material point method.

#[path = "../common/mod.rs"]
mod common;
mod solver;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anstream::println;
use clap::Parser;
use quadrille::prelude::*;
use quadrille::random::Rng;
use quadrille::{Graph, Layout, Precompiler, Result};

use self::common::film::{Ball, Colour, Film};
use self::common::{Common, at_least, progress, worst};
use self::solver::{GRAVITY, Material, Particle, WALL, World, substep};

/// Simulates water, jelly and snow in three dimensions.
#[derive(Parser)]
#[command(name = "mpm")]
struct Options {
    #[command(flatten)]
    common: Common,
    /// The cells along each side of the box. Each block is a quarter as wide, with 8 particles in a cell
    #[arg(long, default_value_t = 48, value_parser = at_least::<12>)]
    cells: usize,
    /// The frames of the animation
    #[arg(long, default_value_t = 50, value_parser = at_least::<1>)]
    frames: usize,
    /// The substeps in each. One lasts 0.012 s divided by the cells
    #[arg(long, default_value_t = 80, value_parser = at_least::<1>)]
    substeps: usize,
}

/// Each with where it is in the room that the walls leave, from 0 to 1, and its velocity.
const BLOCKS: [(Material, Vec3, Vec3); 3] = [
    (Material::Water, vec3(0.15, 0.9, 0.4), vec3(0.3, -0.5, 0.0)),
    (Material::Jelly, vec3(0.7, 0.5, 0.15), vec3(-0.2, 0.0, 0.0)),
    (Material::Snow, vec3(0.45, 0.15, 0.9), vec3(0.2, 0.3, -0.5)),
];

#[kernel]
fn place(particles: &mut Array<Particle>, blocks: [(Material, Vec3, Vec3); 3], side: usize, cells: f32) {
    let width = 0.5 * side as f32 / cells;
    let wall = WALL as f32 / cells;
    for [block, i, j, k] in ndrange([3, side, side, side]) {
        let p = ((block * side + i) * side + j) * side + k;
        let (material, corner, velocity) = blocks[block];
        let mut rng = Rng::new(1, p as u64);
        let site = vec3(i as f32, j as f32, k as f32) + Vec3::from_fn(|_| rng.uniform::<f32>());
        let position = wall + corner * (1.0 - 2.0 * wall - width) + site * (0.5 / cells);
        particles[p] = Particle {
            position,
            velocity,
            affine: Mat3::ZERO,
            deformation: Mat3::IDENTITY,
            plastic_volume: 1.0,
            material,
        };
    }
}

fn new_world(device: &Device, cells: usize) -> Result<World> {
    let grid = Array::zeros(device, [cells; 3])?;
    let side = cells / 2;
    let mut particles = Array::zeros_with_layout(device, [3 * side.pow(3)], Layout::row_major().planar())?;
    place(device, &mut particles, BLOCKS, side, cells as f32)?;
    Ok(World { particles, grid, wall_impulse: Array::zeros(device, [1])?, dt: 0.012 / cells as f32 })
}

fn momentum(particles: &[Particle]) -> DVec3 {
    particles.iter().map(|particle| particle.velocity.cast::<f64>()).sum()
}

fn ball(particle: &Particle, cells: usize) -> Ball {
    let colour = match particle.material {
        Material::Water => Colour::Blue,
        Material::Jelly => Colour::Red,
        Material::Snow => Colour::White,
    };
    Ball { centre: particle.position, radius: 0.45 / cells as f32, colour }
}

fn main() -> ExitCode {
    let options = Options::parse();
    common::run(|checks| {
        let device = options.common.open()?;
        let &Options { cells, frames, substeps, .. } = &options;
        let mut world = new_world(&device, cells)?;
        let count = world.particles.len() as f64;
        let initial = momentum(&world.particles.to_vec()?);
        println!("device    {device}\nproblem   {count} particles on a grid of {cells} x {cells} x {cells}");
        // This keeps the compiler out of the time of the first frame.
        let ahead = Precompiler::new(&device);
        substep(&ahead, &mut world).and_then(|()| ahead.compile(|_| {}))?;
        let mut frame = Graph::new(&device)?;

        let mut film = Film::new(vec3(0.5, 0.5, 0.36), 1.3, (WALL as f32 - 1.0) / cells as f32);
        let mut time = Duration::ZERO;
        let mut mass_errors = Vec::new();
        let mut momentum_errors = Vec::new();
        for number in progress("frames", frames).wrap_iter(1..=frames) {
            let start = Instant::now();
            frame.run(|on| (0..substeps).try_for_each(|_| substep(on, &mut world)))?;
            device.sync()?;
            time += start.elapsed();
            let particles = world.particles.to_vec()?;
            let seconds = (number * substeps) as f64 * f64::from(world.dt);
            let mass: f64 = world.grid.to_vec()?.iter().map(|node| f64::from(node.w)).sum();
            let expected = initial + GRAVITY.cast::<f64>() * (count * seconds) + world.wall_impulse.to_vec()?[0];
            mass_errors.push((mass / count - 1.0).abs());
            momentum_errors.push(momentum(&particles).distance(expected) / count);
            film.add_frame(particles.iter().map(|particle| ball(particle, cells)));
        }
        let rate = count * (frames * substeps) as f64 / 1e6 / time.as_secs_f64();
        println!("speed     {rate:.2} million particle substeps a second ({:.1} s)", time.as_secs_f64());
        checks.at_most("the relative error of the mass on the grid", worst(mass_errors), 1e-5);
        checks.at_most(
            "the momentum that gravity and the walls do not account for, in metres a second",
            worst(momentum_errors),
            1e-3,
        );
        options.common.draw("mpm.gif", |path| film.write(path, 6))
    })
}
