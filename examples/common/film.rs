//! Animations of balls and triangles over a floor, as GIF. The z axis is up.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

use quadrille::prelude::*;

use super::Outcome;

const SIZE: usize = 288;
const SHADES: u8 = 32;
/// Those of the sky, of the floor's two kinds of square, and then of [`Colour`].
const COLOURS: [[u8; 3]; 7] = [
    [225, 235, 245],
    [150, 155, 160],
    [135, 140, 145],
    [60, 140, 240],
    [235, 80, 90],
    [255, 255, 255],
    [240, 180, 100],
];

#[derive(Clone, Copy)]
pub enum Colour {
    Blue = 3,
    Red,
    White,
    Tan,
}

impl Colour {
    /// Returns its entry of the palette, on a surface that has this normal in the picture's axes.
    fn lit(self, normal: Vec3) -> u8 {
        self as u8 * SHADES + (normal.dot(vec3(-0.35, -0.6, 0.72)).clamp(0.0, 1.0) * f32::from(SHADES - 1)) as u8
    }
}

pub struct Ball {
    pub centre: Vec3,
    pub radius: f32,
    pub colour: Colour,
}

/// A view from above and aside, without perspective.
pub struct Film {
    centre: Vec3,
    /// Pixels to the metre.
    scale: f32,
    /// Its rows are the picture's right, its down, and the way to the eye.
    axes: Mat3,
    floor: f32,
    /// The picture of the empty floor, from which each frame starts.
    empty: Vec<u8>,
    frames: Vec<Vec<u8>>,
}

impl Film {
    /// It shows so many metres around `centre`, and the floor at that height.
    pub fn new(centre: Vec3, metres: f32, floor: f32) -> Self {
        let to_eye = vec3(0.8, -0.5, 0.42).normalize();
        let right = Vec3::Z.cross(to_eye).normalize();
        let axes = Mat3::from_cols(right, right.cross(to_eye), to_eye).transpose();
        let mut film = Self { centre, scale: SIZE as f32 / metres, axes, floor, empty: Vec::new(), frames: Vec::new() };
        film.empty = (0..SIZE * SIZE).map(|pixel| film.background(pixel)).collect();
        film
    }

    fn project(&self, point: Vec3) -> Vec3 {
        self.axes * (point - self.centre) * self.scale + vec3(0.5, 0.5, 0.0) * SIZE as f32
    }

    fn background(&self, pixel: usize) -> u8 {
        let across = vec3((pixel % SIZE) as f32, (pixel / SIZE) as f32, 0.0) - vec3(0.5, 0.5, 0.0) * SIZE as f32;
        let point = self.centre + self.axes.transpose() * across / self.scale;
        let to_eye = self.axes.row(2);
        let square = ((point + to_eye * ((self.floor - point.z) / to_eye.z) - self.centre) * self.scale / 32.0).floor();
        let colour =
            if square.truncate().abs().max_element() > 5.0 { 0 } else { 1 + ((square.x + square.y) as i32 & 1) as u8 };
        (colour + 1) * SHADES - 1
    }

    /// Each pixel of an ellipse, and where it is on the unit circle.
    fn ellipse(centre: Vec3, radii: Vec2) -> impl Iterator<Item = (usize, Vec2)> {
        let range = |middle: f32, radius: f32| (middle - radius) as usize..((middle + radius + 1.0) as usize).min(SIZE);
        let pixels = range(centre.y, radii.y).flat_map(move |y| range(centre.x, radii.x).map(move |x| (x, y)));
        let place = move |(x, y)| (y * SIZE + x, (vec2(x as f32, y as f32) + 0.5 - centre.truncate()) / radii);
        pixels.map(place).filter(|(_, place)| place.length_squared() <= 1.0)
    }

    pub fn add_frame(&mut self, balls: impl IntoIterator<Item = Ball>) {
        self.add_frame_with_triangles(balls, []);
    }

    pub fn add_frame_with_triangles(
        &mut self,
        balls: impl IntoIterator<Item = Ball>,
        triangles: impl IntoIterator<Item = ([Vec3; 3], Colour)>,
    ) {
        let mut pixels = self.empty.clone();
        let mut depths = vec![f32::MIN; SIZE * SIZE];
        for (corners, colour) in triangles {
            let [a, b, c] = corners.map(|corner| self.project(corner));
            let normal = (b - a).cross(c - a).normalize();
            let weights = Mat3::from_cols(a.with_z(1.0), b.with_z(1.0), c.with_z(1.0)).inverse();
            let [low, high] =
                [a.min(b).min(c), a.max(b).max(c) + 1.0].map(|end| end.as_usizevec3().min(USizeVec3::splat(SIZE)));
            for [y, x] in ndrange([low.y..high.y, low.x..high.x]) {
                let own = weights * vec3(x as f32 + 0.5, y as f32 + 0.5, 1.0);
                let depth = own.dot(vec3(a.z, b.z, c.z));
                if own.min_element() >= -1e-4 && depth > depths[y * SIZE + x] {
                    (pixels[y * SIZE + x], depths[y * SIZE + x]) = (colour.lit(normal * normal.z.signum()), depth);
                }
            }
        }
        for Ball { centre, radius, colour } in balls {
            let middle = self.project(centre);
            let radius = radius * self.scale;
            let shadow = Self::ellipse(self.project(centre.with_z(self.floor)), vec2(1.0, self.axes.row(2).z) * radius);
            for (pixel, _) in shadow.filter(|(pixel, _)| depths[*pixel] == f32::MIN) {
                pixels[pixel] = pixels[pixel] / SHADES * SHADES + SHADES / 2;
            }
            for (pixel, place) in Self::ellipse(middle, Vec2::splat(radius)) {
                let normal = place.extend((1.0 - place.length_squared()).sqrt());
                if middle.z + radius * normal.z > depths[pixel] {
                    (pixels[pixel], depths[pixel]) = (colour.lit(normal), middle.z + radius * normal.z);
                }
            }
        }
        self.frames.push(pixels);
    }

    /// Each frame lasts so many hundredths of a second.
    pub fn write(&self, path: &Path, delay: u16) -> Outcome {
        let shade = |colour: [u8; 3], shade| {
            colour.map(|part| (f32::from(part) * (0.45 + 0.55 * f32::from(shade) / f32::from(SHADES - 1))) as u8)
        };
        let palette: Vec<u8> =
            COLOURS.into_iter().flat_map(|colour| (0..SHADES).flat_map(move |level| shade(colour, level))).collect();
        let width = SIZE as u16;
        let height = SIZE as u16;
        let mut gif = gif::Encoder::new(BufWriter::new(File::create(path)?), width, height, &palette)?;
        gif.set_repeat(gif::Repeat::Infinite)?;
        for pixels in &self.frames {
            gif.write_frame(&gif::Frame { width, height, delay, buffer: pixels.into(), ..gif::Frame::default() })?;
        }
        gif.into_inner()?.into_inner()?;
        Ok(())
    }
}
