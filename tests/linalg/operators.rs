//! Compares the operators on references, and with a scalar on the left, with glam's.

same_as_glam! {
    vectors, |random| {
        let [a, b] = [(); 2].map(|()| Vec3::new(random(), random(), random()));
        let (s, i, j) = (random(), (a * 9.0).as_ivec3(), (b * 9.0).as_ivec3() | 1);
    }
    [&a + b, a - &b, &a * &b, &a / b, a % &b, -&a], [&a + s, a - &s, &a * &s, a / &s, &a % &s],
    [&s + a, s - &a, &s * &a, s / &a, &s % a], [&i & j, i | &j, &i ^ &7, !&i, 3 - &i, &100 / j, 2_i32 * i, 100 % j],
    { let mut v = a; v += &b; v -= &s; v *= &b; v /= &s; v %= &b; v }, { let mut v = i; v &= &j; v |= &3; v ^= &i; v },
}

same_as_glam! {
    matrices_and_rotations, |random| {
        let [a, b, c] = [(); 3].map(|()| Vec3::new(random(), random(), random()));
        let (m, k, s) = (mat3(a, b, c), mat3(c, a, b), random());
        let (q, r, t) = (Quat::from_scaled_axis(a), Quat::from_scaled_axis(b), Affine3::from_mat3_translation(m, a));
    }
    [&m + k, m - &k, &m * &k, m * &s, &m / &s, -&m, &s * m, s * &m, s / m, &s / &m, m.recip()], &m * &a,
    { let mut m = m; m += &k; m -= &(k * s); m *= &k; m *= &s; m /= &2.0; m },
    [&q + r, q - &r, &q * &r, q * &s, &q / s, -&q], &q * &c, { let mut q = q; q *= &r; q += &r; q -= &-r; q /= &s; q },
    &t * &t, &t * Mat4::from_mat3(k), Mat4::from_mat3(k) * &t, { let mut u = t; u *= &t; u },
}
