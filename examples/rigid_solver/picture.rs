//! Draws the first environments of a batch, side by side.

use std::path::Path;

use quadrille::prelude::*;

use crate::common::Outcome;
use crate::common::film::{Ball, Colour, Film};
use crate::description::Shape;
use crate::simulation::Simulation;

/// How far each environment is drawn to the side, and its colour.
const TRACKS: [(f64, Colour); 3] = [(0.0, Colour::Tan), (0.6, Colour::Blue), (-0.6, Colour::Red)];
/// A frame lasts this many hundredths of a second, and the film stops after `MAX_FRAMES`.
const FRAME_HUNDREDTHS: u16 = 4;
const MAX_FRAMES: usize = 75;

/// What the camera sees.
#[derive(Clone, Copy)]
pub struct View {
    /// The centre of the picture, measured from the place where the first body starts.
    pub centre: Vec3,
    /// The width of the picture.
    pub metres: f32,
    /// The number of environments in the picture, from 1 to 3.
    pub envs: usize,
}

pub struct Camera {
    film: Film,
    envs: usize,
    frames: usize,
}

impl Camera {
    /// Takes the first frame. The simulation must have taken a step.
    pub fn new(view: View, simulation: &Simulation) -> quadrille::Result<Self> {
        let first_body = simulation.kinematics.poses.to_vec()?[1].translation.as_vec3();
        let film = Film::new(first_body.with_z(0.0) + view.centre, view.metres, 0.0);
        let mut camera = Self { film, envs: view.envs, frames: 0 };
        camera.add_frame(simulation)?;
        Ok(camera)
    }

    pub fn steps_per_frame(simulation: &Simulation) -> usize {
        (f64::from(FRAME_HUNDREDTHS) / 100.0 / simulation.model.settings.time_step).round().max(1.0) as usize
    }

    pub fn add_frame(&mut self, simulation: &Simulation) -> quadrille::Result<()> {
        if self.frames < MAX_FRAMES {
            let shapes = simulation.kinematics.shapes.to_vec()?;
            let envs = shapes.chunks(simulation.model.collider_count).take(self.envs).zip(TRACKS);
            self.film.add_frame(envs.flat_map(|(shapes, track)| shapes.iter().flat_map(move |&it| balls(it, track))));
            self.frames += 1;
        }
        Ok(())
    }

    pub fn write(&self, path: &Path) -> Outcome {
        self.film.write(path, FRAME_HUNDREDTHS)
    }
}

/// A film has only balls, so this draws a capsule as a row of balls.
fn balls(shape: Shape, (y, colour): (f64, Colour)) -> Vec<Ball> {
    let ball = |centre: DVec3, radius: f64, colour| Ball {
        centre: (centre + DVec3::Y * y).as_vec3(),
        radius: radius as f32,
        colour,
    };
    match shape {
        Shape::Plane { .. } => Vec::new(),
        Shape::Sphere { centre, radius } => vec![ball(centre, radius, Colour::White)],
        Shape::Capsule { ends: [from, to], radius } => {
            (0..=24).map(|k| ball(from.lerp(to, f64::from(k) / 24.0), radius, colour)).collect()
        }
    }
}
