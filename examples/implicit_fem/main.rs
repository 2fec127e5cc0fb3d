//! A soft beam that is clamped at one end sags and swings, in steps that are far too long for an explicit method.

mod body;
#[path = "../common/mod.rs"]
mod common;

use std::process::ExitCode;
use std::time::Instant;

use anstream::println;
use clap::Parser;
use quadrille::prelude::*;
use quadrille::sparse::Status;

use self::body::{Body, DT, GRAVITY};
use self::common::film::{Colour, Film};
use self::common::{Common, at_least, progress, worst};

/// The side of the beam's square section, in metres.
const THICKNESS: f64 = 0.2;
/// The seconds after which the beam must have come to rest.
const SETTLED: f64 = 4.0;

/// Lets a soft beam sag, by finite elements and an implicit step.
#[derive(Parser)]
#[command(name = "implicit_fem")]
struct Options {
    #[command(flatten)]
    common: Common,
    /// The cubes across the beam. Each is six tetrahedra
    #[arg(long, default_value_t = 5, value_parser = at_least::<1>)]
    cells: usize,
    /// How many times as long as thick the beam is
    #[arg(long, default_value_t = 8, value_parser = at_least::<1>)]
    length: usize,
    /// The steps, of which a second has 30
    #[arg(long, default_value_t = 120, value_parser = at_least::<1>)]
    steps: usize,
}

/// Returns the points and the tetrahedra of a block of cubes that have this `side`.
fn beam(cubes: [usize; 3], side: f64) -> (Vec<DVec3>, Vec<[u32; 4]>) {
    let shape = cubes.map(|count| count + 1);
    let index = |at: USizeVec3| ((at.x * shape[1] + at.y) * shape[2] + at.z) as u32;
    // Each tetrahedron goes from a cube's lowest corner to its highest, by one order of the axes.
    let tetrahedra = |cube: [usize; 3]| {
        [[0, 1], [0, 2], [1, 0], [1, 2], [2, 0], [2, 1]].map(|[first, second]| {
            let [one, two] = [first, second].map(|axis| USizeVec3::AXES[axis]);
            [USizeVec3::ZERO, one, one + two, USizeVec3::ONE].map(|corner| index(corner + USizeVec3::from_array(cube)))
        })
    };
    (
        ndrange(shape).map(|at| USizeVec3::from_array(at).as_dvec3() * side).collect(),
        ndrange(cubes).flat_map(tetrahedra).collect(),
    )
}

fn main() -> ExitCode {
    let Options { common, cells, length, steps } = Options::parse();
    common::run(|checks| {
        let device = common.open()?;
        let (points, tetrahedra) = beam([length * cells, cells, cells], THICKNESS / cells as f64);
        println!("device    {device}\nbeam      {} points and {} tetrahedra", points.len(), tetrahedra.len());
        let mut body = Body::new(&device, &points, &tetrahedra)?;
        let is_clamped = body.is_clamped.to_vec()?;
        let weight = GRAVITY * body.mass.to_vec()?.iter().sum::<f64>();
        let metres = THICKNESS * length as f64;
        let mut film = Film::new(vec3(0.4, 0.1, -0.35) * metres as f32, 1.3 * metres as f32, -1.05 * metres as f32);

        let mut energies = vec![body.energy(&device)?];
        let mut imbalances = Vec::new();
        let mut reports = Vec::new();
        let mut seconds = Vec::new();
        let mut on_clamp = DVec3::ZERO;
        for _ in progress("stepping", steps).wrap_iter(0..steps) {
            let start = Instant::now();
            body.step(&device)?;
            reports.push(body.solver.read_report()?);
            seconds.push(start.elapsed().as_secs_f64());
            energies.push(body.energy(&device)?);
            let forces = body.unbalanced.to_vec()?;
            let on =
                |clamped: bool| forces.iter().zip(&is_clamped).filter(move |own| *own.1 == clamped).map(|own| *own.0);
            imbalances.push(on(false).map(DVec3::length).sum::<f64>() / weight.length());
            on_clamp = on(true).sum();

            // The picture turns the beam so that its side shows.
            let x: Vec<Vec3> =
                body.x.to_vec()?.into_iter().map(|point| Quat::from_rotation_z(0.6) * point.as_vec3()).collect();
            let faces = |(k, own): (usize, &[u32; 4])| {
                let colour = if k / (12 * cells * cells) % 2 == 0 { Colour::Blue } else { Colour::White };
                [[0, 1, 2], [1, 2, 3]].map(|face| (face.map(|corner| x[own[corner] as usize]), colour))
            };
            film.add_frame_with_triangles([], tetrahedra.iter().enumerate().flat_map(faces));
        }
        let median = *seconds.select_nth_unstable_by(steps / 2, f64::total_cmp).1;
        let rounds = reports.iter().map(|report| report.rounds).max().unwrap_or(0);
        println!("speed     {:.1} steps a second, with up to {rounds} rounds in a solve", 1.0 / median);

        let failures =
            reports.iter().filter(|report| !matches!(report.status, Status::Converged | Status::Inaccurate)).count();
        checks.at_most("the steps whose last solve has failed", failures as f64, 0.0);
        checks.at_most("the force that a step leaves unbalanced, over the weight", worst(imbalances), 1e-2);
        let gains = energies.windows(2).map(|pair| (pair[1] - pair[0]) / (weight.length() * metres));
        checks.at_most("the energy that a step gains, over the weight times the length", worst(gains), 1e-9);
        if steps as f64 * DT >= SETTLED {
            checks.at_most(
                "the error of the clamp's force at rest",
                (on_clamp - weight).length() / weight.length(),
                0.01,
            );
        }
        common.draw("implicit_fem.gif", |path| film.write(path, 3))
    })
}
