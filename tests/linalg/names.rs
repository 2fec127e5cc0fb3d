//! Compares the everyday methods of vectors, matrices and quaternions with glam's.

same_as_glam! {
    vectors, |random| {
        let [a, b, c] = [(); 3].map(|()| Vec3::new(random(), random(), random()));
        let (n, d, s) = (c.normalize(), a.normalize(), random());
        let (p, q, h) = (vec2(random(), random()), vec2(random(), random()), vec4(random(), 1.0, 2.0, random()));
    }
    [Vec3::ZERO, Vec3::ONE, Vec3::NEG_ONE, Vec3::MIN, Vec3::MAX, Vec3::NAN, Vec3::INFINITY, Vec3::NEG_INFINITY],
    [Vec4::X, Vec4::Y, Vec4::Z, Vec4::W, Vec4::NEG_X, Vec4::NEG_Y, Vec4::NEG_Z, Vec4::NEG_W], Vec3::AXES,
    Vec3::default(), Vec3::splat(s), Vec3::from_array([s, 1.0, 2.0]), Vec3::from([s, 1.0, 2.0]), <[f32; 3]>::from(a),
    Vec3::from((s, 1.0, 2.0)), <(f32, f32, f32)>::from(a), [a.x, a.y, a.z, h.w, p.y, a[1]], a == b,
    [a + b, a - b, a * b, a / b, a % b, -a], [a + s, a - s, a * s, a / s, a % s], [s + a, s - a, s * a, s / a, s % a],
    { let mut v = a; v += b; v -= s; v *= c; v /= s; v.y = 1.0; v[2] += s; v },
    { let (a, b, mut sum) = (&a, &b, c); sum += a; sum -= b; [a + b, a - c, c * b, a * s, a / s, sum] },
    a.dot(b), a.cross(b), a.length(), a.length_squared(), a.length_recip(), a.distance(b), a.distance_squared(b),
    a.normalize(), a.try_normalize(), Vec3::ZERO.try_normalize(), Vec3::INFINITY.try_normalize(),
    Vec3::ZERO.normalize_or(b), Vec3::ZERO.normalize_or_zero(), a.normalize_or_zero(), a.normalize_and_length(),
    Vec3::ZERO.normalize_and_length(), a.is_normalized(), n.is_normalized(),
    a.min(b), a.max(b), a.clamp(b.min(c), b.max(c)), a.min_element(), a.max_element(), a.round().min_position(),
    a.round().max_position(), a.element_sum(), a.element_product(), a.div_euclid(b), a.rem_euclid(b),
    [a.abs(), a.signum(), a.floor(), a.ceil(), a.round(), a.trunc(), a.fract(), a.fract_gl(), a.recip(), a.saturate()],
    [a.exp(), a.exp2(), a.abs().ln(), a.abs().log2(), a.abs().sqrt(), a.abs().powf(s), a.sin(), a.cos()],
    a.copysign(b), a.mul_add(b, c), a.step(b), a.map(|x| x * s), a.lerp(b, s), a.midpoint(b), a.move_towards(b, s.abs()),
    a.clamp_length(1.5, 2.0), a.clamp_length_max(2.0), a.clamp_length_min(2.0), Vec3::ZERO.clamp_length_max(1.0),
    a.project_onto(b), a.reject_from(b), a.project_onto_normalized(n), a.reject_from_normalized(n), a.reflect(n),
    d.refract(n, s.abs()), a.angle_between(b), a.rotate_axis(n, s), [a.rotate_x(s), a.rotate_y(s), a.rotate_z(s)],
    a.any_orthogonal_vector(), n.any_orthonormal_vector(), n.any_orthonormal_pair(),
    a.abs_diff_eq(b, 2.0), a.is_finite(), (a / a.trunc()).is_finite_mask(), a.sqrt().is_nan(), a.sqrt().is_nan_mask(),
    [a.cmplt(b), a.cmple(a.min(b)), a.cmpgt(b), a.cmpge(a.max(b)), a.cmpeq(a.min(b)), a.cmpne(a.min(b))],
    [a.cmplt(b) & a.cmplt(c), a.cmplt(b) | a.cmplt(c), !a.cmplt(b), BVec3::TRUE, BVec3::FALSE],
    a.cmplt(b).any(), a.cmplt(b).all(), Vec3::select(a.cmplt(b), b, c),
    a.extend(s), a.truncate(), p.extend(s), h.truncate(), [a.with_x(s), a.with_y(s), a.with_z(s)], h.with_w(s),
    [a.xy(), a.xz(), a.yz(), p.yx(), h.xy(), h.zw()], [a.yzx(), a.zxy(), a.zyx(), h.xyz()],
    p.perp(), p.perp_dot(q), p.rotate(q), p.angle_to(q), p.to_angle(), Vec2::from_angle(s),
    (a * 2e9).as_ivec3(), (a * 9.0).as_uvec3(), a.as_dvec3().as_vec3(), p.as_ivec2(), h.as_ivec4(),
}

same_as_glam! {
    integer_vectors, |random| {
        let [a, b] = [(); 2].map(|()| (9.0 * vec3(random(), random(), random())).as_ivec3());
        let (odd, cell) = (b | 1, uvec3(7, 8, 9));
    }
    [a + b, a - 1, 2 * a, a / odd, a % odd, -a, a & b, a ^ 5, !a, a << 2_u32, a >> 1_u32, IVec3::NEG_Y],
    a.dot(b), a.cross(b), a.length_squared(), a.distance_squared(b), a.abs(), a.signum(), a.min(b), a.max_element(),
    a.clamp(IVec3::ZERO, ivec3(3, 4, 5)), a.div_euclid(odd), a.rem_euclid(odd), a.as_vec3(), a.as_uvec3(),
    a.wrapping_add(IVec3::MAX), a.wrapping_sub(IVec3::MIN), a.wrapping_mul(IVec3::MAX), a.saturating_add(IVec3::MAX),
    a.saturating_mul(IVec3::MAX), cell.saturating_sub(a.abs().as_uvec3()), cell.element_product(),
    a.as_usizevec3().as_i64vec3().as_u64vec3().as_ivec3(),
}

same_as_glam! {
    matrices, |random| {
        let [a, b, c] = [(); 3].map(|()| Vec3::new(random(), random(), random()));
        let (m, k, s, p) = (Mat3::from_cols(a, b, c), Mat3::from_cols(b, a * c, a), random(), vec2(random(), random()));
        let (tame, q) = (m + Mat3::IDENTITY * 7.0, Quat::from_scaled_axis(c));
        let affine = Mat4::from_scale_rotation_translation(a, q, b);
        let full = Mat4::from_cols_array(&[(); 16].map(|()| random())) + Mat4::IDENTITY * 9.0;
    }
    [Mat3::ZERO, Mat3::IDENTITY, Mat3::NAN, Mat3::default(), Mat3::from_diagonal(a)], m.to_cols_array_2d(),
    Mat3::from_cols_array_2d(&[a.into(), b.into(), c.into()]), Mat2::from_cols_array(&[1.0, 2.0, 3.0, s]),
    [m.col(1), m.row(1), m.x_axis, m.z_axis, m.diagonal()], affine.w_axis, m == k,
    { let mut m = m; m.col_mut(0).y = s; m.set_row(2, a); m.y_axis += c; m += k; m *= s; m -= k; m *= k; m /= 2.0; m },
    [m + k, m - k, m * k, m * s, s * m, m / s, -m, m.abs(), m.transpose()], m * a, m.mul_vec3(a), m.mul_transpose_vec3(a),
    [m.mul_mat3(&k), m.add_mat3(&k), m.sub_mat3(&k), m.mul_scalar(s), m.div_scalar(s), m.mul_diagonal_scale(a)],
    { let (m, k) = (&m, &k); ([m + k, m - *k, *m * k], m * a) },
    m.determinant(), full.determinant(), Mat2::from_mat3(m).determinant(), tame.inverse(), full.inverse(),
    Mat2::from_mat3(tame).inverse(), tame.try_inverse(), Mat3::ZERO.try_inverse(), Mat3::ZERO.inverse_or_zero(),
    m.is_finite(), m.is_nan(), (m / 0.0).is_finite(), Mat3::NAN.is_nan(), m.abs_diff_eq(k, 3.0), m.as_dmat3().as_mat3(),
    [Mat3::from_quat(q), Mat3::from_axis_angle(a.normalize(), s), Mat3::from_euler(EulerRot::YXZ, a.x, a.y, a.z)],
    [Mat3::from_rotation_x(s), Mat3::from_rotation_y(s), Mat3::from_rotation_z(s), Mat3::from_mat4(full)],
    Mat3::from_quat(q).to_euler(EulerRot::ZYX), Mat2::from_angle(s), Mat2::from_scale_angle(p, s),
    [Mat3::from_angle(s), Mat3::from_scale(p), Mat3::from_translation(p), Mat3::from_mat2(Mat2::from_angle(s))],
    Mat3::from_scale_angle_translation(p, s, a.xy()).transform_point2(b.xy()),
    Mat3::from_scale_angle_translation(p, s, a.xy()).transform_vector2(b.xy()),
    [affine, Mat4::from_quat(q), Mat4::from_mat3(m), Mat4::from_mat3_translation(m, a), Mat4::from_rotation_y(s)],
    [Mat4::from_scale(a), Mat4::from_translation(a), Mat4::from_rotation_translation(q, a)],
    affine.transform_point3(c), affine.transform_vector3(c), full.project_point3(c * 0.2), full.mul_vec4(a.extend(s)),
    affine.to_scale_rotation_translation(),
}

same_as_glam! {
    quaternions, |random| {
        let [a, b, c] = [(); 3].map(|()| Vec3::new(random(), random(), random()));
        let (q, r, s) = (Quat::from_scaled_axis(a * 1.5), Quat::from_scaled_axis(b), random());
        let (raw, one) = (Quat::from_xyzw(a.x, a.y, a.z, s), q * 0.0 + Quat::IDENTITY);
    }
    [q, raw, one, Quat::default(), Quat::NAN, Quat::from_array([s, 1.0, 2.0, 3.0]), Quat::from_vec4(a.extend(s))],
    [q.x, q.y, q.z, q.w], q.xyz(), <[f32; 4]>::from(q), Vec4::from(q), q.as_dquat().as_quat(),
    [q + r, q - r, q * s, q / s, -q, q * r, q.mul_quat(r)], q * c, q.mul_vec3(c), q == r,
    { let mut q = q; q *= r; q += raw; q -= r; q *= s; q /= 2.0; q },
    [Quat::from_axis_angle(c.normalize(), s), Quat::from_scaled_axis(Vec3::ZERO)],
    [Quat::from_rotation_x(s), Quat::from_rotation_y(s), Quat::from_rotation_z(s)],
    [Quat::from_mat3(&Mat3::from_quat(q)), Quat::from_mat4(&Mat4::from_quat(q))],
    Quat::from_rotation_arc(a.normalize(), b.normalize()), Quat::from_rotation_arc_colinear(a.normalize(), b.normalize()),
    q.to_axis_angle(), one.to_axis_angle(), q.to_scaled_axis(), [q.conjugate(), q.inverse(), raw.normalize()],
    [q.dot(r), raw.length(), raw.length_squared(), raw.length_recip(), q.angle_between(r)],
    [q.is_normalized(), raw.is_normalized(), q.is_finite(), q.is_nan(), q.abs_diff_eq(r, 0.8)],
    [q.lerp(r, s), q.slerp(r, s), q.slerp(q, s)], q.rotate_towards(r, s),
    [EulerRot::XYZ, EulerRot::XZY, EulerRot::YXZ, EulerRot::YZX, EulerRot::ZXY, EulerRot::ZYX, EulerRot::XYZEx,
        EulerRot::XZYEx, EulerRot::YXZEx, EulerRot::YZXEx, EulerRot::ZXYEx, EulerRot::ZYXEx]
        .map(|order| (Quat::from_euler(order, c.x, c.y, c.z), q.to_euler(order))),
    [EulerRot::XYX, EulerRot::XZX, EulerRot::YXY, EulerRot::YZY, EulerRot::ZXZ, EulerRot::ZYZ, EulerRot::XYXEx,
        EulerRot::XZXEx, EulerRot::YXYEx, EulerRot::YZYEx, EulerRot::ZXZEx, EulerRot::ZYZEx]
        .map(|order| Quat::from_euler(order, c.x, c.y, c.z)),
}

#[test]
fn values_are_packed_constant_and_printed_by_rows() {
    use quadrille::prelude::*;

    const GRAVITY: Vec3 = vec3(0.0, -9.5, 0.0);
    const SHEAR: Matrix<i32, 2, 3> = Matrix::from_rows([[1, 2, 3], [4, 5, 6]]);
    assert_eq!(
        [size_of::<Vec3>(), size_of::<Mat3>(), size_of::<RigidTransform>(), align_of::<Vec4>()],
        [12, 36, 28, 4]
    );
    assert_eq!(format!("{GRAVITY} {GRAVITY:?} {GRAVITY:.2}"), "[0, -9.5, 0] [0.0, -9.5, 0.0] [0.00, -9.50, 0.00]");
    assert_eq!(format!("{SHEAR} {:?}", DQuat::IDENTITY), "[[1, 2, 3], [4, 5, 6]] [0.0, 0.0, 0.0, 1.0]");
}
