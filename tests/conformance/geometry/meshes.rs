//! A `Mesh`.

use quadrille::geometry::{Mesh, SurfacePoint};
use quadrille::prelude::*;

use super::scattered;
use crate::harness::{array, assert_says};

/// Returns the surface of the cube from -1 to 1, with `cuts` squares along each edge. Its top comes last.
pub fn cube(cuts: usize) -> (Vec<Vec3>, Vec<[u32; 3]>) {
    let mut vertices = Vec::new();
    let mut faces = Vec::new();
    for [axis, side, row, column] in ndrange([3, 2, cuts, cuts]) {
        let corner = |[down, right]: [usize; 2]| {
            let along = [(side * cuts), row + down, column + right].map(|at| 2.0 * at as f32 / cuts as f32 - 1.0);
            Vec3::from_fn(|own| along[(own + 3 - axis) % 3])
        };
        let first = vertices.len() as u32;
        vertices.extend([[0, 0], [1, 0], [1, 1], [0, 1]].map(corner));
        faces.extend(
            [[0, 1, 2], [0, 2, 3]]
                .map(|[a, b, c]| (if side == 1 { [a, b, c] } else { [a, c, b] }).map(|own| first + own)),
        );
    }
    (vertices, faces)
}

fn cube_distance(point: Vec3) -> f32 {
    let beyond = point.abs() - 1.0;
    beyond.max(Vec3::ZERO).length() + beyond.max_element().min(0.0)
}

type Found = (Option<SurfacePoint>, Option<SurfacePoint>, bool);

#[kernel]
fn query(mesh: &Mesh, rays: &Array<(Vec3, Vec3)>, found: &mut Array<Found>) {
    for k in 0..rays.len() {
        let (origin, direction) = rays[k];
        let is_shaded = mesh.any_hit(origin, direction, 0.99).is_some();
        found[k] = (mesh.signed_distance(origin, 50.0), mesh.cast_ray(origin, direction, f32::INFINITY), is_shaded);
    }
}

fn ask(device: &Device, mesh: &Mesh, rays: &[(Vec3, Vec3)]) -> Vec<Found> {
    let mut found = Array::zeros(device, [rays.len()]).unwrap();
    query(device, mesh, &array(device, rays), &mut found).unwrap();
    found.to_vec().unwrap()
}

/// Returns the distance to a triangle, as the least of those to its edges and to its plane.
fn triangle_distance(corners: [DVec3; 3], point: DVec3) -> f64 {
    let edges = [0, 1, 2].map(|k| (corners[k], corners[(k + 1) % 3] - corners[k]));
    let normal = edges[0].1.cross(edges[1].1).normalize();
    if edges.iter().all(|&(from, edge)| edge.cross(point - from).dot(normal) >= 0.0) {
        return (point - corners[0]).dot(normal).abs();
    }
    let to_edge = |(from, edge): (DVec3, DVec3)| {
        point.distance(from + edge * ((point - from).dot(edge) / edge.length_squared()).clamp(0.0, 1.0))
    };
    edges.map(to_edge).into_iter().fold(f64::INFINITY, f64::min)
}

cases! {
    fn the_closest_point_of_a_curved_or_a_crumpled_mesh_is_that_of_brute_force(device) {
        let (vertices, faces) = cube(7);
        let ball: Vec<Vec3> = vertices.iter().map(|own| own.normalize()).collect();
        let crumpled: Vec<Vec3> = ball.iter().zip(scattered(6, ball.len())).map(|(&own, jolt): (_, Vec3)| own + 0.4 * jolt).collect();
        let mut mesh = Mesh::new(device, &array(device, &ball), &array(device, &faces))?;
        for (shape, scale, offset) in [(&ball, 1.0, 0.0), (&ball, 1e-6, 0.0), (&ball, 2.0, 1e3), (&crumpled, 1.0, 0.0)] {
            let vertices: Vec<Vec3> = shape.iter().map(|&own| own * scale + offset).collect();
            mesh.refit(device, &array(device, &vertices))?;
            let points = scattered(7, 8).into_iter().zip([0.3, 2.0, 3.0, 20.0].into_iter().cycle()).map(|(own, size): (Vec3, f32)| (own - 0.5) * size);
            let points: Vec<Vec3> = points.chain([shape[100]]).collect();
            let rays: Vec<_> = points.iter().map(|&own| (own * scale + offset, Vec3::X)).collect();
            for ((&(point, _), local), (closest, ..)) in rays.iter().zip(&points).zip(ask(device, &mesh, &rays)) {
                let distance = |face: &[u32; 3]| triangle_distance(face.map(|own| vertices[own as usize].as_dvec3()), point.as_dvec3());
                let expected = faces.iter().map(distance).fold(f64::INFINITY, f64::min) as f32;
                let found = closest.unwrap().distance;
                assert!((found.abs() - expected).abs() <= 1e-6 * (scale + expected), "{found} is not {expected} at {point}");
                assert!(*shape != ball || found.abs() < 0.02 * scale || (found < 0.0) == (local.length() < 1.0));
            }
        }
    }

    fn a_cube_has_its_distances_and_lets_no_ray_out(device) {
        let (mut vertices, mut faces) = cube(3);
        let top = faces.len() - 18..faces.len();
        // These have no area, or are not finite.
        vertices.push(Vec3::NAN);
        faces.extend([[0, 0, 0], [0, 1, 1], [0, 3, 7], [0, 1, vertices.len() as u32 - 1]]);
        let mut mesh = Mesh::new(device, &array(device, &vertices), &array(device, &faces))?;

        let near_corners = [0.9999, 1.0001].into_iter().flat_map(|scale| [Vec3::ONE, vec3(1.0, -1.0, 0.2), vec3(1.0, 1.0 / 3.0, 1.0 / 3.0)].map(|own| own * scale));
        let points: Vec<Vec3> = scattered(5, 14).into_iter().map(|own: Vec3| own * 3.0 - 1.5).chain(near_corners).collect();
        let rays: Vec<(Vec3, Vec3)> = points.iter().map(|&point| (point, -point)).collect();
        for (&point, (closest, hit, is_shaded)) in points.iter().zip(ask(device, &mesh, &rays)) {
            let (closest, hit) = (closest.unwrap(), hit.unwrap());
            assert!((closest.distance - cube_distance(point)).abs() < 1e-6, "{closest:?} for {point}");
            assert!(point.abs_diff_eq(closest.position + closest.normal * closest.distance, 1e-6));
            for found in [closest, hit] {
                let corners = faces[found.face].map(|index| vertices[index as usize]);
                assert!(found.position.abs_diff_eq(Mat3::from_cols(corners[0], corners[1], corners[2]) * found.barycentric, 1e-6));
            }
            assert!(cube_distance(hit.position).abs() < 1e-6 && hit.position.abs_diff_eq(point * (1.0 - hit.distance), 1e-5));
            assert!(hit.normal.dot(hit.position) > 0.999 && is_shaded == (closest.distance > 0.0));
        }

        // These rays aim at vertices and edges, of a cube that is turned and far from the origin.
        let place = |point: Vec3| Quat::from_scaled_axis(vec3(0.3, 0.7, 0.1)) * point + 1e3;
        let moved: Vec<Vec3> = vertices.iter().map(|&vertex| place(vertex)).collect();
        mesh.refit(device, &array(device, &moved))?;
        let inside = place(vec3(0.1, 0.2, -0.3));
        let rays: Vec<_> = (0..40).map(|k| (inside, moved[5 * k].lerp(moved[5 * k / 4 * 4], (k % 2) as f32 * 0.37) - inside)).collect();
        assert!(ask(device, &mesh, &rays).iter().all(|own| own.1.is_some_and(|hit| (hit.distance - 1.0).abs() < 1e-3)));
        let wild = [(Vec3::NAN, Vec3::X), (Vec3::ZERO, Vec3::ZERO), (Vec3::INFINITY, Vec3::NAN)];
        assert_eq!(ask(device, &mesh, &wild), [(None, None, false); 3]);

        faces.drain(top);
        let open = Mesh::new(device, &array(device, &vertices), &array(device, &faces))?;
        let found = ask(device, &open, &[0.75, 1.25].map(|z| (Vec3::Z * z, Vec3::Z)));
        assert!(found[0].0.unwrap().distance == -1.0 && found[1].0.unwrap().distance > 1.0 && found[0].1.is_none());

        let empty = Mesh::new(device, &Array::zeros(device, [0])?, &Array::zeros(device, [0])?)?;
        assert_eq!(ask(device, &empty, &[(Vec3::ZERO, Vec3::X)]), [(None, None, false)]);
        let wrong = Mesh::<f32>::new(device, &Array::zeros(device, [3])?, &array(device, &[[0, 1, 3]]));
        assert_says(wrong.and_then(|_| device.sync()), &["face 0 of a `Mesh` has the vertex 3, but there are 3"]);
    }
}
