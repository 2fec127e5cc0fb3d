//! A bumpy torus, and the closest points and the rays that query it.

use std::f64::consts::TAU;

use quadrille::Result;
use quadrille::geometry::Mesh;
use quadrille::prelude::*;

use crate::{Options, Work, checksum, embree, point};

/// The queries of each kind, at the usual size.
const QUERIES: usize = 100_000;
/// Half the sides of the box that the queries lie in.
const REACH: DVec3 = DVec3::new(1.6, 1.6, 0.6);

fn torus(scale: usize) -> (Vec<Vec3>, Vec<[u32; 3]>) {
    let [around, across] = [400.0, 125.0].map(|len: f64| (len * (scale as f64).sqrt()).round() as usize);
    let vertex = |[i, j]: [usize; 2]| {
        let u = TAU * i as f64 / around as f64;
        let v = TAU * j as f64 / across as f64;
        let tube = 0.35 + 0.05 * (9.0 * u).sin() * (5.0 * v).cos();
        (DVec2::from_angle(u) * (1.0 + tube * v.cos())).extend(tube * v.sin()).cast()
    };
    let square = |[i, j]: [usize; 2]| {
        let [a, b, c, d] =
            [[i, j], [i + 1, j], [i + 1, j + 1], [i, j + 1]].map(|[i, j]| (i % around * across + j % across) as u32);
        [[a, b, c], [a, c, d]]
    };
    (ndrange([around, across]).map(vertex).collect(), ndrange([around, across]).flat_map(square).collect())
}

#[kernel]
fn find_distances(mesh: &Mesh, points: &Array<Vec3>, distances: &mut Array<f32>) {
    for i in 0..points.len() {
        distances[i] = mesh.closest_point(points[i], 10.0).map_or(0.0, |found| found.distance);
    }
}

#[kernel]
fn cast_rays(mesh: &Mesh, rays: &Array<(Vec3, Vec3)>, distances: &mut Array<f32>) {
    for i in 0..rays.len() {
        let (origin, direction) = rays[i];
        distances[i] = mesh.cast_ray(origin, direction, 10.0).map_or(0.0, |found| found.distance);
    }
}

pub fn time(options: &Options, device: &Device, work: Work) -> Result<()> {
    let (vertices, faces) = torus(options.scale);
    let count = QUERIES * options.scale;
    let inside = |seed, i| (point(seed, i) * 2.0 - 1.0) * REACH;
    let ray = |i| {
        let origin = (point(2, i) - 0.5).normalize() * 3.0;
        (origin.cast(), (inside(3, i) - origin).normalize().cast())
    };
    let rays: Vec<(Vec3, Vec3)> = (0..if work == Work::Rays { count } else { 0 }).map(ray).collect();
    if let Some(threads) = options.embree {
        let scene = embree::Scene::new(&vertices, &faces, threads);
        let cast = |distances: &mut Vec<f32>| {
            scene.cast(&rays, distances);
            Ok(())
        };
        return options.time(device, vec![0.0; rays.len()], cast, |distances| Ok(checksum(distances.iter().copied())));
    }

    let vertices = Array::from_slice(device, [vertices.len()], &vertices)?;
    let mesh = Mesh::new(device, &vertices, &Array::from_slice(device, [faces.len()], &faces)?)?;
    let points = Array::from_fn(device, [count], |[i]| inside(1, i).cast())?;
    let rays = Array::from_slice(device, [rays.len()], &rays)?;
    let run = |(mesh, distances): &mut (Mesh, Array<f32>), work| match work {
        Work::Build => mesh.rebuild(device, &vertices),
        Work::Closest => find_distances(device, mesh, &points, distances),
        _ => cast_rays(device, mesh, &rays, distances),
    };
    // A build is checked by the closest points that its tree gives.
    let check = |state: &mut _| {
        run(state, if work == Work::Build { Work::Closest } else { work })?;
        Ok(checksum(state.1.to_vec()?))
    };
    options.time(device, (mesh, Array::zeros(device, [count])?), |state| run(state, work), check)
}
