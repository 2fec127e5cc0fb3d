//! The methods that come from glam, on every device. `tests/linalg` shows that the host's results are glam's.

use quadrille::prelude::*;

use crate::harness::{array, assert_says, pairs};

fn vectors() -> Vec<(Vec3, Vec3)> {
    let some = [Vec3::ZERO, -Vec3::ZERO, vec3(0.3, -1.5, 2.0), vec3(-7.0, 0.1, 1e-3), vec3(f32::NAN, 1e30, -1.0)];
    pairs(&some, &some)
}

same_as_host!(
    swizzles_references_and_conversions,
    vectors(),
    |(a, b): (Vec3, Vec3)| -> ([Vec4; 3], [Vec3; 4], DVec3, u32) {
        let mut sum = Vec3::from(a.cmplt(b));
        for (v, s) in [a, b].iter().zip([0.5, a.x].iter()) {
            sum += s * v - v / s;
            sum %= v;
        }
        let eased = a.smoothstep(Vec3::NEG_ONE, b.abs()) * a.y.remap(-2.0, 2.0, b.y, 1.0).saturate();
        (
            [a.zzxy(), Vec4::from((a.yx(), b.zx())), b.to_homogeneous().with_wxz(a)],
            [
                sum,
                eased,
                a.lerp_monotonic(b, 0.25),
                Mat3::from_mat4_minor(Mat4::from_translation(a), b.max_position(), 1) * b,
            ],
            DVec3::from(b) * dvec3(0.1, 0.2, 0.3),
            a.is_negative_bitmask(),
        )
    }
);

fn bytes() -> Vec<(I8Vec2, I8Vec2)> {
    let some = [I8Vec2::MIN, I8Vec2::NEG_ONE, i8vec2(0, 127), i8vec2(100, -3), i8vec2(5, 7)];
    pairs(&some, &some)
}

same_as_host!(
    integer_vectors,
    bytes(),
    |(a, b): (I8Vec2, I8Vec2)| -> ([Option<I8Vec2>; 3], [I8Vec2; 3], U8Vec2, Option<u8>) {
        let unsigned = b.as_u8vec2();
        (
            [a.checked_mul(b), a.checked_div(b), a.checked_sub_unsigned(unsigned)],
            [a.saturating_div(b | 1), a.saturating_add_unsigned(unsigned), (a << (unsigned & 3)) >> 1],
            unsigned.saturating_add_signed(a),
            a.checked_manhattan_distance(b),
        )
    }
);

same_as_host!(transforms, vectors(), |(a, b): (Vec3, Vec3)| -> (Affine3, Vec2, Vec3) {
    let view = Affine3::look_at_rh(a, b, Vec3::Y) * Affine3::from_scale(b).inverse();
    let flat = Affine2::from_cols(a.xy(), b.xy(), a.zz());
    let projection = Mat4::frustum_rh_gl(-1.0, 2.0, -1.0, 1.0, 0.5, 9.0) * view;
    (view, (flat * flat).transform_point2(b.yz()), projection.project_point3(a * b))
});

/// Reads points from a flat array, and writes each back as a quaternion.
#[kernel]
fn repack(points: &Array<f32>, count: usize, rotations: &mut Array<f32>) {
    for i in 0..count {
        let point = Vec3::from_slice(&points[3 * i..]);
        Quat::from_vec4(point.zyxx()).write_to_slice(&mut rotations[4 * i..4 * i + 4]);
    }
}

cases! {
    fn ranges_of_arrays_are_slices_and_a_short_one_is_a_fault_at_the_users_line(device) {
        let points = array(device, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
        let mut rotations = Array::zeros(device, [12])?;
        run!(device, repack(&points, 2, &mut rotations))?;
        assert_eq!(rotations.to_vec()?, [3.0, 2.0, 1.0, 1.0, 6.0, 5.0, 4.0, 4.0, 0.0, 0.0, 0.0, 0.0]);
        assert_says(run!(device, repack(&points, 3, &mut rotations)), &["the slice is too short", file!()]);
    }
}
