//! The maths functions by number, inputs for them, and the measure of their error.

use quadrille::prelude::*;

pub const NAMES: [&str; 25] = [
    "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "exp", "exp2",
    "exp_m1", "ln", "ln_1p", "log2", "log10", "cbrt", "atan2", "hypot", "log", "powf", "powi",
];

/// The argument, the second argument of those that take two, and the exponent of `powi`.
pub type Input<T> = (T, T, i32);

/// The function at that position in [`NAMES`]. On the host it is std's.
#[func]
pub fn apply<T: Float>(function: usize, (x, y, n): Input<T>) -> T {
    match function {
        0 => x.sin(),
        1 => x.cos(),
        2 => x.tan(),
        3 => x.asin(),
        4 => x.acos(),
        5 => x.atan(),
        6 => x.sinh(),
        7 => x.cosh(),
        8 => x.tanh(),
        9 => x.asinh(),
        10 => x.acosh(),
        11 => x.atanh(),
        12 => x.exp(),
        13 => x.exp2(),
        14 => x.exp_m1(),
        15 => x.ln(),
        16 => x.ln_1p(),
        17 => x.log2(),
        18 => x.log10(),
        19 => x.cbrt(),
        20 => x.atan2(y),
        21 => x.hypot(y),
        22 => x.log(y),
        23 => x.powf(y),
        _ => x.powi(n),
    }
}

/// Every pair of the values at which some function is special, or changes its method.
pub fn edges<T: Float>() -> Vec<Input<T>> {
    let plain = [0.0, 0.5, 1.0, 2.0, 3.0, 88.8, 710.0, 131_072.0].map(T::from_f64);
    let least = T::MIN_POSITIVE * T::EPSILON;
    let whole = T::EPSILON.recip();
    let special = [least, T::MIN_POSITIVE, T::ONE + T::EPSILON, whole + T::ONE, T::MAX, T::INFINITY];
    let values: Vec<T> = plain.into_iter().chain(special).flat_map(|value| [value, -value]).chain([T::NAN]).collect();
    let exponents = [0, 1, 2, 3, 4, 5, 6, 31, 32, 149, 1023, 1074, (1 << 24) + 1, i32::MAX];
    let exponents: Vec<i32> = exponents.into_iter().flat_map(|n| [n, -n]).chain([i32::MIN]).collect();
    values.iter().flat_map(|&x| values.iter().zip(&exponents).map(move |(&y, &n)| (x, y, n))).collect()
}

/// The same inputs on every run, from a mixture of ranges that covers every exponent.
pub fn samples<T: Float>(count: usize) -> Vec<Input<T>> {
    let mut random = fastrand::Rng::with_seed(1);
    let top = T::MAX.to_f64().log2();
    let digits = -T::EPSILON.to_f64().log2();
    let value = |random: &mut fastrand::Rng| {
        let u = random.f64();
        let v = random.f64();
        let size = match random.u8(..8) {
            0 => (1.0 + u) * (v * (2.0 * top + digits) - top - digits).floor().exp2(),
            1 => (1.0 + u) * ((v - 0.6) * 2.0 * digits).floor().exp2(),
            2 => u,
            3 => u * 4.0,
            4 => u * 20.0,
            5 => u * (top + digits + 2.0),
            6 => 1.0 + (u - 0.5) * (-v * digits).exp2(),
            _ => (u * digits).exp2().floor() * std::f64::consts::FRAC_PI_2,
        };
        T::from_f64(if random.u8(..3) == 0 { -size } else { size })
    };
    let input = |_| {
        let x = value(&mut random);
        // A power is hardest where its result is huge or tiny, but still in range.
        let exponent = (random.f64() * (2.0 * top + digits) - top - digits) / x.to_f64().abs().log2();
        let y = if random.bool() { value(&mut random) } else { T::from_f64(exponent) };
        (x, y, if random.bool() { random.i32(-33..=33) } else { exponent as i32 })
    };
    (0..count).map(input).collect()
}

/// What std gives in `f64`, avoiding its formulas that lose digits or overflow early.
pub fn by_std<T: Float>(function: usize, (x, y, n): Input<T>) -> f64 {
    let x = x.to_f64();
    let y = y.to_f64();
    match NAMES[function] {
        "powi" => x.powf(n.into()),
        "asinh" if x.abs() > 1e9 => (x.abs().ln() + f64::LN_2).copysign(x),
        "acosh" if x > 1e9 => x.ln() + f64::LN_2,
        "acosh" if x >= 1.0 => (x - 1.0 + ((x - 1.0) * (x + 1.0)).sqrt()).ln_1p(),
        "atanh" => x.abs().atanh().copysign(x),
        _ => apply(function, (x, y, n)),
    }
}

/// The gap between the values of `T` around `value`.
#[func]
pub fn last_place<T: Float>(value: f64) -> f64 {
    let power = f64::from_bits(value.to_bits() & f64::INFINITY.to_bits());
    power.max(T::MIN_POSITIVE.to_f64()) * T::EPSILON.to_f64()
}

/// The error in units in the last place. A wrong sign of zero, infinity or NaN is an infinite one.
#[func]
pub fn ulps<T: Float>(found: T, exact: f64) -> f64 {
    let rounded = T::from_f64(exact);
    let same_sign = found.is_sign_negative() == rounded.is_sign_negative();
    if found.is_finite() && rounded.is_finite() && same_sign && (exact != 0.0 || found == rounded) {
        (found.to_f64() - exact).abs() / last_place::<T>(exact)
    } else if found.is_nan() && exact.is_nan() || found == rounded && same_sign {
        0.0
    } else {
        f64::INFINITY
    }
}
