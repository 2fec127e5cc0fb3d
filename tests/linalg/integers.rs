//! Compares the methods of integer vectors and of masks with glam's. The integers have 8 bits, so they often overflow.

same_as_glam! {
    signed, |random| {
        let [a, b] = [(); 2].map(|()| (70.0 * vec3(random(), random(), random())).as_i8vec3());
        let (u, small, least) = (b.as_u8vec3(), b / 16, I8Vec3::MIN.with_y(a.y));
    }
    a.checked_add(b), a.checked_sub(b), (a / 4).checked_mul(small), a.checked_div(small),
    least.checked_div(I8Vec3::NEG_ONE),
    a.wrapping_div(small | 1), least.wrapping_div(I8Vec3::NEG_ONE), least.saturating_div(small | 1),
    a.checked_add_unsigned(u / 2), a.checked_sub_unsigned(u / 2), a.wrapping_add_unsigned(u),
    a.wrapping_sub_unsigned(u),
    a.saturating_add_unsigned(u), a.saturating_sub_unsigned(u), a.checked_manhattan_distance(b),
    a.chebyshev_distance(b),
    (a / 4).manhattan_distance(small), a.is_negative_mask(), a.is_negative_bitmask(),
    a.xy().as_ivec2().rotate(b.xy().as_ivec2()), a.as_ivec3().dot_into_vec(ivec3(1, 2, 3)),
}

same_as_glam! {
    unsigned, |random| {
        let [a, b] = [(); 2].map(|()| (70.0 * vec3(random(), random(), random()) + 128.0).as_u8vec3());
        let signed = b.as_i8vec3();
    }
    a.checked_add(b / 2), a.checked_sub(b / 2), a.checked_div(b / 64), U8Vec3::ZERO.checked_div(U8Vec3::MAX),
    U8Vec3::ZERO.saturating_div(U8Vec3::MAX), a.checked_add_signed(signed), a.wrapping_add_signed(signed),
    a.saturating_add_signed(signed), a.checked_manhattan_distance(b), a.chebyshev_distance(b),
    UVec3::X.cross(a.as_uvec3().with_z(0)),
}

same_as_glam! {
    shifts, |random| {
        let a = (99.0 * vec3(random(), random(), random())).as_ivec3();
        let by = a.abs() % 5;
    }
    [a << 2, a >> 1_u8, a << 3_i64, a >> by.x, a << by, a >> by.as_uvec3()], a.abs().as_uvec3() << by,
    { let mut v = a; v <<= 3; v >>= 1_u16; v <<= &2_i8; v }, [&a << 1_u32, a >> &1_i32, &a << &by, &a >> by],
}

same_as_glam! {
    masks, |random| {
        let m = bvec3(random() > 0.0, random() > 0.0, random() > 0.0);
        let index = (random() + 2.0) as usize % 3;
    }
    m.test(index), { let mut m = m; m.set(index, !m.x); m ^= BVec3::new(true, false, false); m |= m & !m; m },
    [BVec3::default(), BVec3::splat(m.y), BVec3::from_array([m.z, m.x, true]), &m ^ &BVec3::TRUE, !&m],
    bvec2(m.x, true), bvec4(m.x, false, m.y, true), <[bool; 3]>::from(m), <[u32; 3]>::from(m),
    Vec3::from(m), IVec3::from(m), U8Vec3::from(m),
}
