//! Rotations where their formulas degenerate, and rigid transforms.

use std::f64::consts::{FRAC_PI_2, PI};

use fastrand::Rng;
use nalgebra::{Isometry3, Point3};
use quadrille::prelude::*;

fn directions() -> impl Iterator<Item = DVec3> {
    let mut rng = Rng::with_seed(1);
    let random = (0..100).map(move |_| DVec3::from_array([(); 3].map(|()| rng.f64() - 0.5)).normalize());
    DVec3::AXES.into_iter().flat_map(|axis| [axis, -axis]).chain(random)
}

#[test]
fn an_arc_reaches_its_end_when_the_two_are_nearly_opposite_or_the_same() {
    for from in directions() {
        for angle in [0.0, 1e-9, 1e-7, 3e-7, 1e-6, 1e-4, 1e-2].into_iter().flat_map(|small| [small, PI - small]) {
            let (from, to) = (from.as_vec3(), from.rotate_axis(from.any_orthonormal_vector(), angle).as_vec3());
            let q = Quat::from_rotation_arc(from, to);
            assert!(q.is_normalized() && (q * from).abs_diff_eq(to, 2e-6), "{from} to {to} gives {}", q * from);
        }
    }
}

#[test]
fn every_form_of_a_rotation_gives_it_back() {
    for axis in directions() {
        for angle in [0.0, 1e-30, 1e-9, 1.0, PI - 1e-9, PI, 4.0] {
            let q = Quat::from_axis_angle(axis, angle);
            assert!(q.angle_between(Quat::from_mat3(&DMat3::from_quat(q))) < 1e-14, "{q}");
            assert!(q.to_scaled_axis().abs_diff_eq(axis * angle, angle * 1e-14), "{q}");
            assert!(Quat::from_scaled_axis(axis * angle).abs_diff_eq(q, angle * 1e-14), "{q}");
            if angle < PI {
                let part = Quat::IDENTITY.slerp(-q, 0.25);
                assert!(part.abs_diff_eq(Quat::from_axis_angle(axis, angle / 4.0), 1e-14), "{q}");
            }
        }
        assert!((axis.skew() * dvec3(1.0, 2.0, 3.0)).abs_diff_eq(axis.cross(dvec3(1.0, 2.0, 3.0)), 1e-15));
    }
}

#[test]
fn euler_angles_survive_gimbal_lock() {
    use EulerRot::*;
    let distinct =
        [XYZ, XZY, YXZ, YZX, ZXY, ZYX, XYZEx, XZYEx, YXZEx, YZXEx, ZXYEx, ZYXEx].map(|order| (order, -FRAC_PI_2));
    let repeated = [XYX, XZX, YXY, YZY, ZXZ, ZYZ, XYXEx, XZXEx, YXYEx, YZYEx, ZXZEx, ZYZEx].map(|order| (order, 0.0));
    for (order, least) in distinct.into_iter().chain(repeated) {
        for outer in directions().map(|v| v * 3.0).take(20) {
            for past in [0.0, 1e-10, 1.0, 2.5, PI] {
                let q = Quat::from_euler(order, outer.x, least + past, outer.y);
                let (a, b, c) = q.to_euler(order);
                assert!(q.angle_between(Quat::from_euler(order, a, b, c)) < 1e-14, "{order:?} {outer} {past}");
                assert!(a.abs() <= PI && c.abs() <= PI && (b - least - past).abs() < 1e-14, "{order:?} {outer} {past}");
                assert!(c == 0.0 || past % PI != 0.0, "{order:?} {outer} {past}");
            }
        }
    }
}

#[test]
fn rigid_transforms_match_nalgebra() {
    let vectors: Vec<DVec3> = directions().map(|v| v * 2.0).collect();
    for &[turn, shift, other, point] in vectors.as_chunks().0 {
        let pose = |turn, shift| RigidTransform::from_rotation_translation(Quat::from_scaled_axis(turn), shift);
        let isometry = |turn: DVec3, shift: DVec3| Isometry3::new(shift.to_array().into(), turn.to_array().into());
        let (ours, theirs) = (pose(turn, shift) * pose(other, turn), isometry(turn, shift) * isometry(other, turn));
        let p = Point3::from(point.to_array());
        let pairs = [
            (ours.transform_point3(point), (theirs * p).coords),
            (ours.to_mat4().transform_point3(point), (theirs * p).coords),
            (RigidTransform::from_mat4(ours.to_mat4()).transform_point3(point), (theirs * p).coords),
            (ours.transform_vector3(point), theirs * p.coords),
            (ours.inverse().transform_point3(point), (theirs.inverse() * p).coords),
            (ours.inverse_transform_point3(point), (theirs.inverse() * p).coords),
            (ours.inverse_transform_vector3(point), theirs.inverse() * p.coords),
        ];
        for (k, (found, expected)) in pairs.into_iter().enumerate() {
            assert!(found.abs_diff_eq(DVec3::from_array(expected.into()), 1e-14), "pair {k}: {found}, not {expected}");
        }
        assert!((ours * ours.inverse()).abs_diff_eq(RigidTransform::default(), 1e-14));
    }
}
