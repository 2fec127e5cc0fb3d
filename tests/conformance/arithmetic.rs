//! Every operator, cast and method of every number, against Rust's own results.

#![allow(
    clippy::unnecessary_cast,
    clippy::useless_conversion,
    clippy::excessive_precision,
    reason = "casts and literals are under test"
)]

use quadrille::prelude::*;

use crate::harness::{array, assert_each, assert_each_on, assert_says, is_check, pairs};

macro_rules! integers {
    ($($name:ident: $ty:ident),*) => {$(
        mod $name {
            use super::*;

            type T = $ty;

            fn edges() -> Vec<T> {
                let small = [0i64, 1, 2, 3, 7, 9, 64, 100, -1, -2, -4, -9,
                    0x1234_5678_9ABC_DEF1].map(|value| value as T);
                [&small[..], &[T::MIN, T::MIN + 1, T::MAX, T::MAX - 1, T::MAX / 2, T::MAX / 2 + 1]].concat()
            }

            #[kernel]
            fn plain(inputs: &Array<(T, T)>, outputs: &mut Array<[T; 5]>) {
                for i in 0..inputs.len() {
                    let (a, b) = inputs[i];
                    outputs[i] = [a + b, a - b, a * b, a << b, a >> b];
                }
            }

            cases! {
                fn operators_wrap(device) {
                    let inputs = pairs(&edges(), &edges());
                    let mut outputs = Array::zeros(device, [inputs.len()])?;
                    let outcome = run!(device, plain(&array(device, &inputs), &mut outputs));
                    if is_check(device) {
                        assert_says(outcome, &["with overflow"]);
                        return Ok(());
                    }
                    outcome?;
                    assert_each(&inputs, &outputs.to_vec()?, |(a, b)| {
                        [a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b), a.wrapping_shl(b as _),
                            a.wrapping_shr(b as _)]
                    });
                }
            }

            same_as_host!(binary, pairs(&edges(), &edges()), |(a, b): (T, T)| -> ([T; 20], [bool; 9], [(T, bool); 3]) {
                let n = b as u32;
                let divides = b != 0 && (a != T::MIN || b != !0);
                let quotients = if divides { [a / b, a % b, a.div_euclid(b), a.rem_euclid(b)] } else { [0; 4] };
                let [q0, q1, q2, q3] = quotients;
                let odd = b | 1;
                let numbers = [
                    q0, q1, q2, q3, a & b, a | b, a ^ b, a.min(b), a.max(b), a.midpoint(b), a.abs_diff(b) as T,
                    a.saturating_add(b), a.saturating_sub(b), a.saturating_mul(b), a.wrapping_pow(n % 70),
                    a.rotate_left(n), a.rotate_right(n), a.wrapping_div(odd), a.wrapping_rem_euclid(odd),
                    a.clamp(b.min(9), b.max(9)),
                ];
                let truths = [a == b, a != b, a < b, a <= b, a > b, a >= b, (a, b) < (b, a), [a, b] == [b, a],
                    (2..b).contains(&a)];
                (numbers, truths, [a.overflowing_add(b), a.overflowing_sub(b), a.overflowing_mul(b)])
            });

            same_as_host!(unary, edges(), |a: T| -> ([T; 8], [u32; 8], (EveryInt, f32, f64)) {
                let positive = a.max(1);
                (
                    [!a, a.wrapping_neg(), a.reverse_bits(), a.swap_bytes(), positive.isqrt(), a / 7, a % 7,
                        a.wrapping_pow(5)],
                    [a.count_ones(), a.count_zeros(), a.leading_zeros(), a.leading_ones(), a.trailing_zeros(),
                        a.trailing_ones(), positive.ilog2(), positive.ilog10()],
                    ((a as _, a as _, a as _, a as _, a as _, a as _, a as _, a as _), a as f32, a as f64),
                )
            });
        }
    )*};
}

type EveryInt = (i8, i16, i32, i64, u8, u16, u32, u64);

integers!(of_i8: i8, of_i16: i16, of_i32: i32, of_i64: i64, of_isize: isize);
integers!(of_u8: u8, of_u16: u16, of_u32: u32, of_u64: u64, of_usize: usize);

same_as_host!(signed_methods, [0, 1, -1, 77, -77, i32::MAX, i32::MIN + 1], |a: i32| -> (
    i32,
    i32,
    u32,
    bool,
    bool,
    i32,
    i64
) {
    (a.abs(), a.signum(), a.unsigned_abs(), a.is_positive(), a.is_negative(), -a, i64::from(a))
});

// Whole vectors of these fit 31 bits, and so are divided as floats. Their quotients are just below, at and above a whole number.
same_as_host!(
    quotients_near_whole_numbers,
    pairs(&Vec::from_iter(0..48), &[1, 3, 46_337, (1 << 30) - 1]),
    |(k, b): (u64, u64)| -> ([u64; 2], [u32; 2], [i32; 2]) {
        let a = ((1 << 31) - 2) / b * b + k % 3 - 1;
        let [large, negative] = [a + a / b * b, (1 << 32) - a];
        (
            [a / b, a % b],
            [large as u32 / b as u32, large as u32 % b as u32],
            [negative as i32 / b as i32, negative as i32 % -(b as i32)],
        )
    }
);

same_as_host!(saturating_signs, [i8::MIN, -5, 0, i8::MAX], |a: i8| -> [i8; 3] {
    [a.saturating_abs(), a.saturating_neg(), a.wrapping_abs()]
});

same_as_host!(unsigned_methods, pairs(&[0, 1, 2, 5, 64, 1000, 1 << 30], &[0, 1, 3, 64]), |(a, b): (u32, u32)| -> (
    [u32; 4],
    [bool; 2],
    f64
) {
    let c = b.max(1);
    (
        [a.next_power_of_two(), a.div_ceil(c), a.next_multiple_of(c), a.wrapping_add_signed(-3)],
        [a.is_power_of_two(), a.is_multiple_of(b)],
        a.into(),
    )
});

/// Squares of every size, and their neighbours.
fn near_squares() -> impl Iterator<Item = u64> {
    let mut rng = fastrand::Rng::with_seed(3);
    let roots = (0..70).chain((0..640).map(move |k| u64::from(rng.u32(..) >> (k % 32)))).chain([u32::MAX.into()]);
    roots.flat_map(|root| [(root * root).wrapping_sub(1), root * root, root * root + root, root * root + 2 * root])
}

same_as_host!(integer_roots, near_squares(), |a: u64| -> (u64, u32) { (a.isqrt(), (a as u32).isqrt()) });

same_as_host!(booleans, pairs(&[false, true], &[false, true]), |(a, b): (bool, bool)| -> ([bool; 8], u8, i64, f32) {
    ([!a, a & b, a | b, a ^ b, a && b, a || b, a == b, a.into()], a as u8, b as i64, f32::from(a))
});

macro_rules! floats {
    ($($name:ident: $ty:ident),*) => {$(
        mod $name {
            use super::*;

            fn edges() -> Vec<$ty> {
                let plain = [0.0, 0.3, 0.5, 1.0, 1.5, 2.5, 3.0, 127.9, 255.5, 300.0, 65536.0, 2147483648.0,
                    4294967296.0, 8589934593.5, 1e19, 2e19];
                let special = [$ty::MAX, $ty::INFINITY, $ty::MIN_POSITIVE, $ty::MIN_POSITIVE / 8.0,
                    (0.5 as $ty).next_down(), 1.0 / $ty::EPSILON + 1.0];
                plain.into_iter().chain(special).flat_map(|value| [value, -value]).chain([$ty::NAN]).collect()
            }

            same_as_host!(binary, pairs(&edges(), &edges()), |(a, b): ($ty, $ty)| -> ([$ty; 12], [bool; 6]) {
                let sign = if b.is_nan() { 1.0 } else { b };
                (
                    [a + b, a - b, a * b, a / b, a % b, a * b + 0.1, a.mul_add(b, 0.1), a.copysign(sign),
                        a.div_euclid(b), a.rem_euclid(b), a.clamp(-1.0, 2.0), a.midpoint(b)],
                    [a == b, a != b, a < b, a <= b, a > b, a >= b],
                )
            });

            same_as_host!(unary, edges(), |a: $ty| -> ([$ty; 16], [bool; 6], EveryInt, f32, f64) {
                let rounded = [a.floor(), a.ceil(), a.round(), a.round_ties_even(), a.trunc(), a.fract()];
                let [r0, r1, r2, r3, r4, r5] = rounded;
                (
                    [r0, r1, r2, r3, r4, r5, -a, a.abs(), a.signum(), a.sqrt(), a.recip(), a.to_degrees(),
                        a.to_radians(), $ty::from_bits(a.to_bits() ^ 1), a.next_up(), a.next_down()],
                    [a.is_nan(), a.is_finite(), a.is_infinite(), a.is_normal(), a.is_subnormal(),
                        a.is_sign_negative() && !a.is_nan()],
                    (a as _, a as _, a as _, a as _, a as _, a as _, a as _, a as _),
                    a as f32,
                    a as f64,
                )
            });

            #[kernel]
            fn extremes(inputs: &Array<($ty, $ty)>, outputs: &mut Array<[$ty; 2]>) {
                for i in 0..inputs.len() {
                    let (a, b) = inputs[i];
                    outputs[i] = [a.min(b), a.max(b)];
                }
            }

            cases! {
                fn min_and_max_ignore_nan_and_order_zeros(device) {
                    let inputs = pairs(&edges(), &edges());
                    let mut outputs = Array::zeros(device, [inputs.len()])?;
                    run!(device, extremes(&array(device, &inputs), &mut outputs))?;
                    assert_each_on(device, &inputs, outputs.to_vec()?, |(a, b)| match (a.is_nan(), b.is_nan()) {
                        (true, _) => [b, b],
                        (_, true) => [a, a],
                        _ if a.total_cmp(&b).is_le() => [a, b],
                        _ => [b, a],
                    });
                }
            }
        }
    )*};
}

floats!(of_f32: f32, of_f64: f64);

#[kernel]
fn known_answers(x: i32, y: f64, ints: &mut Array<[i32; 7]>, floats: &mut Array<[f64; 2]>) {
    let nan = (y - y) / (y - y);
    ints[0] =
        [x / 4, x % 4, x.div_euclid(4), x.rem_euclid(4), (0.5 - y) as u8 as i32, (y * 100.0) as u8 as i32, nan as i32];
    floats[0] = [0.7, y.sqrt()];
}

#[kernel(fast_math)]
fn fast_nan(zeros: &Array<f32>, found: &mut Array<[bool; 2]>) {
    for i in 0..zeros.len() {
        found[i] = [(zeros[i] / zeros[zeros.len() - 1 - i]).is_nan(), (1.0 / zeros[i]).is_infinite()];
    }
}

cases! {
    fn arithmetic_means_what_it_does_in_rust(device) {
        let (mut ints, mut floats) = (Array::zeros(device, [1])?, Array::zeros(device, [1])?);
        run!(device, known_answers(-9, 3.0, &mut ints, &mut floats))?;
        assert_eq!(ints.to_vec()?, [[-2, -1, -3, 3, 0, 255, 0]]);
        assert_eq!(floats.to_vec()?, [[f64::from_bits(0x3FE6_6666_6666_6666), 1.732_050_807_568_877_2]]);
    }

    fn fast_math_keeps_nan_and_infinity(device) {
        let mut found = Array::zeros(device, [19])?;
        run!(device, fast_nan(&Array::zeros(device, [19])?, &mut found))?;
        assert_eq!(found.to_vec()?, [[true; 2]; 19]);
    }
}

same_as_host!(literals_take_rusts_types, [2.5f32], |x: f32| -> (u32, u64, f32, f64, f32, f32, i8, u8, f64, u64) {
    let inferred = 1 << 40;
    (
        0xFFFF_FFFF as u32,
        !0 as u64,
        4.0 / 3.0 - x,
        0.1f32 as f64,
        1.00000005960464477540 as f32,
        7 as f32,
        -128,
        b'a',
        (1 + 2) as f64,
        inferred,
    )
});

same_as_host!(numbers_convert_to_and_from_bytes, [0, 1, -2, 0x0123_4567_89ab_cdef], |x: i64| -> (
    ([u8; 8], [u8; 2], [u8; 4], [u8; 1]),
    (i32, u16, f32, f64)
) {
    let [a, b, c, d, ..] = x.to_le_bytes();
    (
        (x.to_be_bytes(), (x as i16).to_ne_bytes(), (x as f32).to_le_bytes(), (x as i8).to_be_bytes()),
        (
            i32::from_be_bytes([a, b, c, d]),
            u16::from_le_bytes([a, b]),
            f32::from_ne_bytes([a, b, c, 70]),
            f64::from_be_bytes(x.to_le_bytes()),
        ),
    )
});
