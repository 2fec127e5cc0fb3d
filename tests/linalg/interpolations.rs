//! Compares interpolations and turns with glam's, for floats, vectors and quaternions.

use std::f64::consts::PI;

same_as_glam! {
    floats, |random| {
        let (a, b, c, s) = (random(), random() + 5.0, random() * 4.0, random());
    }
    a.lerp(b, s), f32::inverse_lerp(a, b, c), c.remap(a, b, s, 7.0), c.smoothstep(a, b), [a.step(s), a.step(a)],
    s.saturate(), f32::NAN.saturate(), c.fract_gl(), a.move_towards(c, s), f64::from(a).lerp(2.0, 0.25),
}

same_as_glam! {
    vectors, |random| {
        let [a, b, c] = [(); 3].map(|()| Vec3::new(random(), random(), random()));
        let (p, q, s) = (vec2(random(), random()), vec2(random(), random()), random());
    }
    a.smoothstep(b - 1.0, b + c.abs()), a.lerp_monotonic(b, s), a.sin_cos(), a.dot_into_vec(b),
    a.slerp(b, s), a.slerp(a * 2.0, s), a.slerp(a * -3.0, s), a.slerp(Vec3::ZERO, s), Vec3::ZERO.slerp(a, s),
    a.rotate_towards(b, s), a.rotate_towards(b, 2.0 * s), Vec3::X.rotate_towards(Vec3::NEG_X, s.abs()),
    a.angle_to(b, c.normalize()), p.rotate_angle(s), p.rotate_towards(q, s), p.rotate_towards(q, 2.0 * s),
    a.trunc().is_negative_mask(), a.is_negative_bitmask(), a.to_homogeneous(), a.extend(s).project(),
    Vec3::from_homogeneous(a.extend(s)),
}

same_as_glam! {
    quaternions, |random| {
        let [a, b] = [(); 2].map(|()| Vec3::new(random(), random(), random()));
        let (q, r, s) = (Quat::from_scaled_axis(a * 1.5), Quat::from_scaled_axis(b), random());
        let (p, o, m) = (a.xy().normalize(), b.xy().normalize(), Mat3::from_quat(q));
    }
    [q.slerp_long(r, s), q.slerp_long(-r, s), q.slerp_long(q, s)],
    Quat::from_rotation_axes(m.x_axis, m.y_axis, m.z_axis),
    [Quat::from_rotation_arc_2d(p, o), Quat::from_rotation_arc_2d(p, p),
        Quat::from_rotation_arc_2d(Vec2::Y, Vec2::NEG_Y)],
    [q.is_near_identity(), (-Quat::from_rotation_x(s * 1e-3)).is_near_identity()],
    DQuat::from_rotation_x(f64::from(s) * 1e-3).is_near_identity(), Quat::from_affine3(&Affine3::from_quat(q)),
    Quat::from_euler(EulerRot::default(), a.x, a.y, a.z),
}

#[test]
fn a_turn_reaches_its_end_when_the_two_are_nearly_opposite_or_the_same() {
    use quadrille::prelude::*;

    let from = dvec3(0.3, -1.1, 0.7);
    for angle in [0.0, 1e-16, 1e-15, 1e-12, 1e-8, 1e-4].into_iter().flat_map(|small| [small, PI - small]) {
        let to = from.rotate_axis(from.cross(DVec3::ONE).normalize(), angle) * 3.0;
        assert!(from.slerp(to, 1.0).abs_diff_eq(to, 1e-14), "{angle}");
        assert!((from.slerp(to, 0.5).angle_between(from) - angle / 2.0).abs() < 1e-14, "{angle}");
        assert!(from.rotate_towards(to, 4.0).abs_diff_eq(to / 3.0, 1e-14), "{angle}");
        let flat = from.xy().normalize();
        let arc = Quat::from_rotation_arc_2d(flat, flat.rotate_angle(angle));
        assert!((arc * flat.extend(0.0)).xy().abs_diff_eq(flat.rotate_angle(angle), 1e-14), "{angle}");
    }
}
