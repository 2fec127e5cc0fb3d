//! The functions that kernels call, each with its derivative. Their own code works on bits, so it has none.

use super::real::Real;
use super::{exp, inverse_trig, log, power, trig};
use crate::compiler::Compiler;
use crate::func;

/// Defines each function of one argument. Its row has the slope at `x`, where the result is `y`.
macro_rules! slopes {
    ($($module:ident::$name:ident: |$x:pat_param, $y:pat_param| $slope:expr;)*) => {$(
        #[func]
        pub(super) fn $name<T: Real>(x: T) -> T {
            Compiler::with_rule(x, |x: T| $module::$name(x), |$x: T, $y: T, dx: T| dx * $slope)
        }
    )*};
}

slopes! {
    trig::sin: |x, _| x.cos();
    trig::cos: |x, _| -x.sin();
    trig::tan: |_, y| T::ONE + y * y;
    inverse_trig::asin: |x, _| ((T::ONE - x) * (T::ONE + x)).sqrt().recip();
    inverse_trig::acos: |x, _| -((T::ONE - x) * (T::ONE + x)).sqrt().recip();
    inverse_trig::atan: |x, _| (T::ONE + x * x).recip();
    exp::exp: |_, y| y;
    exp::exp2: |_, y| y * T::from_f64(std::f64::consts::LN_2);
    exp::exp_m1: |x, _| x.exp();
    exp::sinh: |x, _| x.cosh();
    exp::cosh: |x, _| x.sinh();
    exp::tanh: |_, y| (T::ONE - y) * (T::ONE + y);
    log::ln: |x, _| x.recip();
    log::ln_1p: |x, _| (T::ONE + x).recip();
    log::log2: |x, _| T::from_f64(std::f64::consts::LOG2_E) / x;
    log::log10: |x, _| T::from_f64(std::f64::consts::LOG10_E) / x;
    log::asinh: |x, _| x.hypot(T::ONE).recip();
    log::acosh: |x, _| ((x - T::ONE).sqrt() * (x + T::ONE).sqrt()).recip();
    log::atanh: |x, _| ((T::ONE - x) * (T::ONE + x)).recip();
    power::cbrt: |_, y| (T::from_f64(3.0) * y * y).recip();
}

#[func]
pub(super) fn sin_cos<T: Real>(x: T) -> (T, T) {
    Compiler::with_rule(x, |x: T| trig::sin_cos(x), |_: T, (sin, cos): (T, T), dx: T| (dx * cos, dx * -sin))
}

/// Returns `1 / length`, or zero if the length is zero. What has a kink at the origin gets the derivative zero there.
#[func]
fn per_length<T: Real>(length: T) -> T {
    if length == T::ZERO { T::ZERO } else { length.recip() }
}

#[func]
pub(super) fn atan2<T: Real>(y: T, x: T) -> T {
    Compiler::with_rule(
        (y, x),
        |(y, x): (T, T)| inverse_trig::atan2(y, x),
        |(y, x): (T, T), _: T, (dy, dx): (T, T)| {
            let scale = per_length(x.hypot(y));
            (dy * (x * scale) - dx * (y * scale)) * scale
        },
    )
}

#[func]
pub(super) fn hypot<T: Real>(x: T, y: T) -> T {
    Compiler::with_rule(
        (x, y),
        |(x, y): (T, T)| power::hypot(x, y),
        |(x, y): (T, T), length: T, (dx, dy): (T, T)| dx * (x * per_length(length)) + dy * (y * per_length(length)),
    )
}

#[func]
pub(super) fn log<T: Real>(x: T, base: T) -> T {
    Compiler::with_rule(
        (x, base),
        |(x, base): (T, T)| log::log(x, base),
        |(x, base): (T, T), y: T, (dx, d_base): (T, T)| (dx / x - d_base * (y / base)) / base.ln(),
    )
}

#[func]
pub(super) fn powf<T: Real>(x: T, exponent: T) -> T {
    Compiler::with_rule(
        (x, exponent),
        |(x, exponent): (T, T)| power::powf(x, exponent),
        |(x, exponent): (T, T), y: T, (dx, d_exponent): (T, T)| {
            let by_base =
                if (exponent == T::ZERO) & (x == T::ZERO) { T::ZERO } else { exponent * x.powf(exponent - T::ONE) };
            let by_exponent = if y == T::ZERO { T::ZERO } else { y * x.ln() };
            dx * by_base + d_exponent * by_exponent
        },
    )
}

#[func]
pub(super) fn powi<T: Real>(x: T, n: i32) -> T {
    let slope = |x: T| if n == 0 { T::ZERO } else { T::from_i64(n as i64) * x.powi(n.saturating_sub(1)) };
    Compiler::with_rule(x, |x: T| power::powi(x, n), |x: T, _: T, dx: T| dx * slope(x))
}
