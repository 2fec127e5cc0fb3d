//! Pours grains over a mesh: a bowl with a mound in its middle.

mod common;

use std::f32::consts::{PI, TAU};
use std::process::ExitCode;
use std::time::Instant;

use anstream::println;
use clap::Parser;
use quadrille::geometry::{Mesh, Neighbours};
use quadrille::prelude::*;
use quadrille::random::Rng;
use quadrille::{Graph, Result};

use self::common::film::{Ball, Colour, Film};
use self::common::{Common, at_least, progress};

/// A grain has a mass of 1.
const RADIUS: f32 = 0.015;
const GRAVITY: Vec3 = vec3(0.0, 0.0, -9.81);
const DT: f32 = 4e-4;
/// A contact is a spring and a damper. Its friction is viscous up to Coulomb's limit.
const STIFFNESS: f32 = 4e5;
const DAMPING: f32 = 250.0;
const FRICTION: f32 = 0.5;
/// The grains along a side of the column that they start in.
const SIDE: usize = 14;
/// The steps between two builds of the neighbours' tree. The other steps only refit it.
const STEPS_PER_BUILD: usize = 25;
/// The seconds after which the grains must have come to rest.
const SETTLED: f32 = 2.5;

/// Pours grains into a bowl, and checks that they stay in it and come to rest.
#[derive(Parser)]
#[command(name = "granular")]
struct Options {
    #[command(flatten)]
    common: Common,
    /// How many grains to pour
    #[arg(long, default_value_t = 4000, value_parser = at_least::<1>)]
    grains: usize,
    /// The frames of the picture
    #[arg(long, default_value_t = 75, value_parser = at_least::<1>)]
    frames: usize,
    /// The steps of a frame
    #[arg(long, default_value_t = 100, value_parser = at_least::<1>)]
    substeps: usize,
}

/// Returns the vertices and the faces of the bowl, which is a closed solid.
fn bowl() -> (Vec<Vec3>, Vec<[u32; 3]>) {
    const SECTORS: usize = 48;
    let inside = (0..=24).map(|ring| {
        let radius = ring as f32 / 24.0;
        vec2(radius, 0.1 + 0.11 * (1.0 + (PI * (radius / 0.4).min(1.0)).cos()) + 0.45 * radius.powi(5))
    });
    let profile: Vec<Vec2> = inside.chain([vec2(1.06, 0.55), vec2(0.85, 0.0), Vec2::ZERO]).collect();
    let vertex = |[ring, sector]: [usize; 2]| {
        (Vec2::from_angle(TAU * sector as f32 / SECTORS as f32) * profile[ring].x).extend(profile[ring].y)
    };
    let square = |[ring, sector]: [usize; 2]| {
        let [a, b, c, d] =
            [[0, 0], [1, 0], [1, 1], [0, 1]].map(|[i, j]| ((ring + i) * SECTORS + (sector + j) % SECTORS) as u32);
        [[a, b, c], [a, c, d]]
    };
    (
        ndrange([profile.len(), SECTORS]).map(vertex).collect(),
        ndrange([profile.len() - 1, SECTORS]).flat_map(square).collect(),
    )
}

#[derive(KernelArgs)]
struct Grains {
    x: Array<Vec3>,
    v: Array<Vec3>,
    force: Array<Vec3>,
    neighbours: Neighbours,
    bowl: Mesh,
    /// All the momentum that the bowl has given.
    impulse: Array<DVec3>,
}

/// Returns the force on a grain that is pressed `depth` into something, and moves past it at `velocity`.
#[func]
fn contact(depth: f32, normal: Vec3, velocity: Vec3) -> Vec3 {
    let push = (STIFFNESS * depth - DAMPING * velocity.dot(normal)).max(0.0);
    normal * push - (DAMPING * velocity.reject_from_normalized(normal)).clamp_length_max(FRICTION * push)
}

impl Grains {
    fn new(device: &Device, count: usize, vertices: &[Vec3], faces: &[[u32; 3]]) -> Result<Self> {
        let start = |[i]: [usize; 1]| {
            let mut rng = Rng::new(1, i as u64);
            let site = USizeVec3::new(i % SIDE, i / SIDE % SIDE, i / SIDE / SIDE).as_vec3()
                - Vec3::splat(0.5 * SIDE as f32).with_z(0.0);
            (site + 0.15 * Vec3::from_fn(|_| rng.uniform())) * (2.4 * RADIUS) + Vec3::Z * 0.5
        };
        Ok(Self {
            x: Array::from_fn(device, [count], start)?,
            v: Array::zeros(device, [count])?,
            force: Array::zeros(device, [count])?,
            neighbours: Neighbours::new(device, count)?,
            bowl: Mesh::new(
                device,
                &Array::from_slice(device, [vertices.len()], vertices)?,
                &Array::from_slice(device, [faces.len()], faces)?,
            )?,
            impulse: Array::zeros(device, [1])?,
        })
    }

    #[kernel]
    fn step(&mut self) {
        let Self { x, v, force, neighbours, bowl, impulse } = self;
        neighbours.refit(x);
        for i in 0..x.len() {
            let mut sum = Vec3::ZERO;
            neighbours.for_each_within(x[i], 2.0 * RADIUS, |j, other| {
                let (normal, distance) = (x[i] - other).normalize_and_length();
                if j != i {
                    sum += contact(2.0 * RADIUS - distance, normal, v[i] - v[j]);
                }
            });
            if let Some(found) = bowl.closest_point(x[i], RADIUS) {
                let push = contact(RADIUS - found.distance, (x[i] - found.position).normalize_or(found.normal), v[i]);
                sum += push;
                impulse[0] += (DT * push).as_dvec3();
            }
            force[i] = sum;
        }
        for i in 0..x.len() {
            v[i] += DT * (force[i] + GRAVITY);
            x[i] += DT * v[i];
        }
    }

    /// Returns how deep any grain is in the bowl, and how far any is from the bowl's axis.
    #[kernel]
    fn extremes(&self) -> (f32, f32) {
        let mut depth = 0f32;
        let mut reach = 0f32;
        for i in 0..self.x.len() {
            depth = depth
                .max(self.bowl.signed_distance(self.x[i], 10.0).map_or(f32::INFINITY, |found| RADIUS - found.distance));
            reach = reach.max(self.x[i].truncate().length());
        }
        (depth, reach)
    }
}

fn main() -> ExitCode {
    let Options { common, grains: count, frames, substeps } = Options::parse();
    common::run(|checks| {
        let device = common.open()?;
        println!("device    {device}");
        let (vertices, faces) = bowl();
        let mut grains = Grains::new(&device, count, &vertices, &faces)?;
        let mut graph = Graph::new(&device)?;
        let mut film = Film::new(vec3(0.0, 0.0, 0.45), 2.3, 0.0);
        // The picture leaves out the near part of the bowl's wall.
        let triangles = faces.iter().map(|face| (face.map(|index| vertices[index as usize]), Colour::White));
        let triangles = triangles.filter(|([corner, ..], _)| corner.dot(vec3(0.85, -0.53, 0.0)) < 0.6);
        let mut deepest = 0f32;
        let mut impulses = vec![DVec3::ZERO];
        let mut seconds = Vec::new();
        for _ in progress("pouring", frames).wrap_iter(0..frames) {
            let start = Instant::now();
            graph.run(|on| {
                (0..substeps).try_for_each(|step| {
                    if step % STEPS_PER_BUILD == 0 {
                        grains.neighbours.build(on, &grains.x)?;
                    }
                    grains.step(on)
                })
            })?;
            impulses.push(grains.impulse.to_vec()?[0]);
            seconds.push(start.elapsed().as_secs_f64());
            deepest = deepest.max(grains.extremes(&device)?.0);
            let ball = |(i, centre)| Ball {
                centre,
                radius: RADIUS,
                colour: if usize::is_multiple_of(i / (3 * SIDE * SIDE), 2) { Colour::Tan } else { Colour::Red },
            };
            film.add_frame_with_triangles(grains.x.to_vec()?.into_iter().enumerate().map(ball), triangles.clone());
        }
        let median = *seconds.select_nth_unstable_by(frames / 2, f64::total_cmp).1;
        println!("speed     {:.1} million grain steps a second", (count * substeps) as f64 / median / 1e6);

        let velocities = grains.v.to_vec()?;
        let frame_time = substeps as f64 * f64::from(DT);
        let pull = GRAVITY.as_dvec3() * count as f64;
        let momentum: DVec3 = velocities.iter().map(|v| v.as_dvec3()).sum();
        let fall = pull * frame_time * frames as f64;
        checks.at_most(
            "the momentum that gravity and the bowl do not explain",
            (momentum - fall - impulses[frames]).length() / fall.length(),
            1e-4,
        );
        checks.at_most("the deepest dent of a grain in the bowl, in radii", deepest / RADIUS, 0.5);
        checks.at_most("the greatest distance from the bowl's axis, in metres", grains.extremes(&device)?.1, 1.0);
        if frames as f64 * frame_time >= f64::from(SETTLED) {
            let mean_speed = velocities.iter().map(|v| v.length()).sum::<f32>() / count as f32;
            checks.at_most("the mean speed at the end, in metres a second", mean_speed, 0.05);
            let carried = (impulses[frames] - impulses[frames - 1]) / frame_time;
            checks.at_most(
                "the error of the weight that the bowl carries",
                (carried + pull).length() / pull.length(),
                0.02,
            );
        }
        common.draw("granular.gif", |path| film.write(path, 4))
    })
}
