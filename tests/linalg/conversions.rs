//! Compares constructors and conversions with glam's.

use quadrille::prelude::*;

same_as_glam! {
    vectors, |random| {
        let numbers = [(); 6].map(|()| random());
        let (p, v, s) = (vec2(random(), random()), vec3(random(), random(), random()), random());
        let big = v * 1e3;
    }
    Vec3::from_slice(&numbers), Vec2::from_slice(&numbers[3..]), Quat::from_slice(&numbers[1..5]),
    { let mut out = numbers; v.write_to_slice(&mut out[2..]); p.write_to_slice(&mut out); out },
    { let mut out = numbers; quat(s, 1.0, 2.0, 3.0).write_to_slice(&mut out[1..]); out }, dquat(1.0, 2.0, 3.0, 4.0),
    Vec3::from((p, s)), [Vec4::from((v, s)), Vec4::from((s, v)), Vec4::from((p, s, 1.0)), Vec4::from((p, v.zy()))],
    <(f32, f32, f32, f32)>::from(quat(s, 1.0, 2.0, 3.0)), DVec3::from(v), DVec3::from(big.as_ivec3()),
    IVec3::from(big.as_i16vec3()), UVec3::from(big.as_u16vec3()), ISizeVec3::from(big.as_i8vec3()).as_vec3(),
    big.as_isizevec3().as_u8vec3(), big.xy().as_u16vec2().as_vec2(), big.xyzz().as_i8vec4().as_vec4(),
    i8vec3(-1, 2, 3), u16vec2(1, 2).as_vec2(), i64vec4(1, 2, 3, -4).as_vec4(), usizevec3(1, 2, 3).as_vec3(),
    dvec3(0.1, 0.2, 0.3), ivec2(1, 2) == IVec2::new(1, 2),
}

same_as_glam! {
    matrices, |random| {
        let numbers = [(); 17].map(|()| random());
        let (m, k) = (Mat4::from_cols_slice(&numbers[1..]), Mat3::from_cols_slice(&numbers));
        let (i, j) = ((random() + 2.0) as usize % 4, (random() + 2.0) as usize % 4);
    }
    m, Mat3::from_rows_slice(&numbers), Mat4::from_rows_array(&m.to_cols_array()), k.to_rows_array(),
    Mat2::from_rows_array(&[1.0, 2.0, 3.0, 4.0]), { let mut out = numbers; k.write_cols_to_slice(&mut out[3..]); out },
    Mat3::from_mat4_minor(m, i, j), Mat2::from_mat3_minor(k, j % 3, i % 3), mat2(Vec2::Y, k.x_axis.xy()),
    mat4(m.w_axis, m.x_axis, Vec4::ONE, m.y_axis), dmat2(DVec2::Y, dvec2(0.1, 0.2)),
}

#[test]
fn constructors_are_const() {
    const ENTRIES: [f32; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    const POINT: Vec3 = Vec3::from_slice(&ENTRIES);
    const ROWS: [f32; 4] = Mat2::from_cols_array(&[1.0, 2.0, 3.0, 4.0]).to_rows_array();
    const SHIFT: Affine2 = Affine2::from_cols_array(&ENTRIES);
    assert_eq!((POINT, ROWS, SHIFT.translation), (vec3(1.0, 2.0, 3.0), [1.0, 3.0, 2.0, 4.0], vec2(5.0, 6.0)));
}

#[test]
fn the_host_narrows_vectors_and_views_entries() {
    assert_eq!(U8Vec2::try_from(ivec2(1, 255)), Ok(u8vec2(1, 255)));
    assert!(U8Vec2::try_from(ivec2(1, 256)).is_err() && USizeVec3::try_from(IVec3::NEG_Z).is_err());
    let mut m = mat2(vec2(1.0, 2.0), vec2(3.0, 4.0));
    m.as_mut()[2] = 5.0;
    assert_eq!((m.as_ref(), m[[0, 1]]), (&[1.0, 2.0, 5.0, 4.0], 5.0));
    assert_eq!(DQuat::IDENTITY.as_ref(), &[0.0, 0.0, 0.0, 1.0]);
}

#[test]
#[should_panic(expected = "the slice is too short")]
fn a_short_slice_is_a_panic() {
    Vec3::ONE.write_to_slice(&mut [0.0; 2]);
}
