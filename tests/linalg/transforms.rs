//! Compares affine transforms, views and projections with glam's.

use quadrille::prelude::*;

same_as_glam! {
    of_the_plane, |random| {
        let [p, q, r] = [(); 3].map(|()| vec2(random(), random()));
        let (s, numbers) = (random(), [(); 7].map(|()| random()));
        let (a, b) = (Affine2::from_scale_angle_translation(p + p.signum(), s, q), Affine2::from_cols(p, q, r));
        let m = Mat3::from_cols(p.extend(s), q.extend(1.0), r.extend(2.0));
    }
    [Affine2::ZERO, Affine2::IDENTITY, Affine2::NAN, Affine2::default(), a, b, a * b, a.inverse()],
    [Affine2::from_scale(p), Affine2::from_angle(s), Affine2::from_translation(p),
        Affine2::from_angle_translation(s, p)],
    [Affine2::from_mat2(b.matrix2), Affine2::from_mat2_translation(b.matrix2, q), Affine2::from_mat3(Mat3::from(b))],
    [Affine2::from_cols_array(&b.to_cols_array()), Affine2::from_cols_array_2d(&a.to_cols_array_2d())],
    Affine2::from_cols_slice(&numbers), { let mut out = numbers; a.write_cols_to_slice(&mut out[1..]); out },
    a.to_scale_angle_translation(), a.transform_point2(r), a.transform_vector2(r), a.as_daffine2().as_affine2(),
    [a.is_finite(), a.is_nan(), Affine2::NAN.is_nan(), a.abs_diff_eq(b, 3.0), a == b], [a * m, m * a],
    { let (mut a, mut m) = (a, m); a *= b; m *= b; a.translation.x = s; (a, m) },
}

same_as_glam! {
    of_space, |random| {
        let [u, v, w] = [(); 3].map(|()| vec3(random(), random(), random()));
        let (s, q) = (random(), Quat::from_scaled_axis(w));
        let (a, b) = (Affine3::from_scale_rotation_translation(u + u.signum(), q, v),
            Affine3::from_cols(u, v, w, u * v));
        let m = Mat4::from_cols(u.extend(s), v.extend(1.0), w.extend(2.0), Vec4::ONE);
    }
    [Affine3::ZERO, Affine3::default(), Affine3::NAN, a, b, a * b, a.inverse(), Affine3 { matrix3: b.matrix3, ..a }],
    [Affine3::from_scale(u), Affine3::from_quat(q), Affine3::from_axis_angle(u.normalize(), s),
        Affine3::from_translation(u)],
    [Affine3::from_rotation_x(s), Affine3::from_rotation_y(s), Affine3::from_rotation_z(s)],
    [Affine3::from_mat3(b.matrix3), Affine3::from_rotation_translation(q, u), Affine3::from_mat4(Mat4::from(b))],
    [Affine3::from_cols_array(&b.to_cols_array()), Affine3::from_cols_array_2d(&a.to_cols_array_2d())],
    a.to_scale_rotation_translation(), a.transform_point3(w), a.transform_vector3(w), a.as_daffine3().as_affine3(),
    [a * m, m * a], { let mut m = m; m *= b; m },
}

same_as_glam! {
    cameras, |random| {
        let [eye, center, up] = [(); 3].map(|()| vec3(random(), random(), random()));
        let (dir, up) = (center.normalize(), up.normalize());
        let (fov, aspect, near, far) = (1.0 + 0.4 * random(), 2.5 + random(), 2.1 + random(), 9.0 + random());
        let (l, r, b, t) = (random() - 3.0, random() + 3.0, random() - 3.0, random() + 3.0);
    }
    [Mat3::look_to_rh(dir, up), Mat3::look_to_lh(dir, up), Mat3::look_at_rh(eye, center, up),
        Mat3::look_at_lh(eye, center, up)],
    [Quat::look_to_rh(dir, up), Quat::look_to_lh(dir, up), Quat::look_at_rh(eye, center, up),
        Quat::look_at_lh(eye, center, up)],
    [Mat4::look_to_rh(eye, dir, up), Mat4::look_to_lh(eye, dir, up)],
    [Mat4::look_at_rh(eye, center, up), Mat4::look_at_lh(eye, center, up)],
    [Affine3::look_to_rh(eye, dir, up), Affine3::look_to_lh(eye, dir, up)],
    [Affine3::look_at_rh(eye, center, up), Affine3::look_at_lh(eye, center, up)],
    Mat4::perspective_lh(fov, aspect, near, far), Mat4::perspective_rh(fov, aspect, near, far),
    Mat4::perspective_rh_gl(fov, aspect, near, far),
    Mat4::perspective_infinite_lh(fov, aspect, near), Mat4::perspective_infinite_rh(fov, aspect, near),
    Mat4::perspective_infinite_reverse_lh(fov, aspect, near), Mat4::perspective_infinite_reverse_rh(fov, aspect, near),
    Mat4::frustum_lh(l, r, b, t, near, far), Mat4::frustum_rh(l, r, b, t, near, far),
    Mat4::frustum_rh_gl(l, r, b, t, near, far),
    Mat4::orthographic_lh(l, r, b, t, near, far), Mat4::orthographic_rh(l, r, b, t, near, far),
    Mat4::orthographic_rh_gl(l, r, b, t, near, far),
}

#[test]
fn a_rigid_transform_agrees_with_the_affine_one_of_the_same_name() {
    let (axis, shift, m) = (Vec3::ONE.normalize(), vec3(1.0, -2.0, 3.0), Mat3::from_rotation_y(2.0));
    macro_rules! both {
        ($($name:ident $args:tt),*) => { [$((RigidTransform::$name $args, Affine3::$name $args)),*] };
    }
    let pairs = both!(
        from_axis_angle(axis, 1.0),
        from_rotation_x(1.0),
        from_rotation_y(1.0),
        from_rotation_z(1.0),
        from_mat3(m),
        from_mat3_translation(m, shift),
        look_at_rh(shift, axis, Vec3::Y),
        look_to_lh(shift, axis, Vec3::Y)
    );
    let other = Mat4::perspective_rh(1.0, 2.0, 1.0, 9.0);
    for (pose, affine) in pairs {
        let wanted = Mat4::from(affine);
        assert!(Mat4::from(Affine3::from(pose)).abs_diff_eq(wanted, 1e-6), "{pose} for {affine}");
        assert!((pose * other).abs_diff_eq(wanted * other, 1e-5) && (other * pose).abs_diff_eq(other * wanted, 1e-5));
        let (scale, rotation, translation) = pose.to_scale_rotation_translation();
        assert!(Mat4::from_scale_rotation_translation(scale, rotation, translation).abs_diff_eq(wanted, 1e-6));
        assert!(!pose.is_nan() && (pose * RigidTransform::NAN).is_nan());
    }
}

#[test]
fn transforms_print_as_lists() {
    let entries = [1.0, 2.0, 3.0, 4.0, 5.5, 6.0];
    assert_eq!(
        format!("{:.1}", Affine2::from_cols_array(&entries)),
        format!("{:.1}", glam::Affine2::from_cols_array(&entries))
    );
    assert_eq!(
        Affine3::from_translation(Vec3::X).to_string(),
        glam::Affine3::from_translation(glam::Vec3::X).to_string()
    );
    assert_eq!(RigidTransform::from_translation(Vec3::X).to_string(), "[[0, 0, 0, 1], [1, 0, 0]]");
}
