//! Vector operations on floats, in the IEEE mode with denormals.

use std::f64::consts::TAU;

use super::operation::{Operation, Value, binary, ternary, unary};
use super::statement::Statement;
use super::types::{Kind, Type};
use super::{division, half};

/// Multiplies by a power of two, and rounds once.
pub fn ldexp(value: f64, exponent: i32) -> f64 {
    if value == 0.0 || !value.is_finite() {
        return value * 1.0;
    }
    let power = |exponent: i32| f64::from_bits(((exponent + 1023) as u64) << 52);
    let (fraction, own) = frexp(value);
    let total = own.saturating_add(exponent).clamp(-2000, 2000);
    fraction * power(total / 2) * power(total - total / 2)
}

/// A fraction from a half up to one, and its exponent.
pub fn frexp(value: f64) -> (f64, i32) {
    if value == 0.0 || !value.is_finite() {
        return (value, 0);
    }
    let (normal, scaled) = if value.is_subnormal() { (value * (1_u64 << 60) as f64, 60) } else { (value, 0) };
    let bits = normal.to_bits();
    (f64::from_bits(bits & !(0x7ff << 52) | 1022 << 52), (bits >> 52 & 0x7ff) as i32 - 1022 - scaled)
}

/// The approximate `f32` instructions take and give no denormals, whatever the mode.
fn flushing(body: fn(f32) -> f32) -> Operation {
    let flush = |value: f32| if value.is_subnormal() { 0_f32.copysign(value) } else { value };
    unary(move |value| flush(body(flush(value))))
}

macro_rules! operations {
    ($function:ident, $ty:ident, $division:ident) => {
        fn $function(stem: &str) -> Option<Operation> {
            const QUIET: u64 = 1 << ($ty::MANTISSA_DIGITS - 2);
            let signals = |value: $ty| value.is_nan() && value.encode() & QUIET == 0;
            // A quiet NaN loses to a number, a signalling one wins, and the zeros are ordered.
            let extreme = move |least: bool| {
                move |a: $ty, b: $ty| match [a, b].into_iter().find(|&it| signals(it)) {
                    Some(nan) => $ty::decode(nan.encode() | QUIET),
                    None if a.is_nan() => b,
                    None if b.is_nan() || a.total_cmp(&b).is_lt() == least => a,
                    None => b,
                }
            };
            let min = extreme(true);
            let max = extreme(false);
            Some(match stem {
                "add" => binary(|a: $ty, b: $ty| a + b),
                "sub" => binary(|a: $ty, b: $ty| a - b),
                "subrev" => binary(|a: $ty, b: $ty| b - a),
                "mul" => binary(|a: $ty, b: $ty| a * b),
                "fma" | "fmac" | "fmaak" | "fmamk" => ternary($ty::mul_add),
                "min" => binary(min),
                "max" => binary(max),
                "min3" => ternary(move |a, b, c| min(min(a, b), c)),
                "max3" => ternary(move |a, b, c| max(max(a, b), c)),
                "minmax" => ternary(move |a, b, c| max(min(a, b), c)),
                "maxmin" => ternary(move |a, b, c| min(max(a, b), c)),
                "med3" => ternary(move |a: $ty, b: $ty, c: $ty| match a.is_nan() || b.is_nan() || c.is_nan() {
                    true => min(min(a, b), c),
                    false => max(min(a, b), min(max(a, b), c)),
                }),
                "fract" => unary(|a: $ty| (a - a.floor()).clamp(0.0, $ty::next_down(1.0))),
                "floor" => unary($ty::floor),
                "ceil" => unary($ty::ceil),
                "trunc" => unary($ty::trunc),
                "rndne" => unary($ty::round_ties_even),
                "ldexp" => binary(|a: $ty, exponent: i32| ldexp(a.into(), exponent) as $ty),
                "frexp_mant" => unary(|a: $ty| frexp(a.into()).0 as $ty),
                "frexp_exp_i32" => unary(|a: $ty| frexp(a.into()).1),
                "div_scale" => division::$division::scale(),
                "div_fmas" => division::$division::fused_multiply_add(),
                "div_fixup" => ternary(division::$division::fix_up),
                _ => return None,
            })
        }
    };
}

operations!(of_single, f32, single);
operations!(of_double, f64, double);

pub fn operation(stem: &str, suffix: &str) -> Option<Operation> {
    match (stem, suffix) {
        ("rcp" | "rcp_iflag", "f32") => Some(flushing(f32::recip)),
        ("sqrt", "f32") => Some(flushing(f32::sqrt)),
        ("rsq", "f32") => Some(flushing(|a| f64::from(a).sqrt().recip() as f32)),
        ("exp", "f32") => Some(flushing(f32::exp2)),
        ("log", "f32") => Some(flushing(f32::log2)),
        ("rcp", "f64") => Some(unary(f64::recip)),
        ("sqrt", "f64") => Some(unary(f64::sqrt)),
        ("rsq", "f64") => Some(unary(|a: f64| a.sqrt().recip())),
        ("sin", "f32") => Some(unary(|turns: f32| (f64::from(turns).fract() * TAU).sin() as f32)),
        ("cos", "f32") => Some(unary(|turns: f32| (f64::from(turns).fract() * TAU).cos() as f32)),
        (_, "f16") => half::operation(stem),
        (_, "f32") => of_single(stem),
        (_, "f64") => of_double(stem),
        _ => None,
    }
}

/// Conversions to integers saturate and turn a NaN into zero, as Rust's do.
pub fn conversion(name: &str) -> Option<Operation> {
    let byte = |index: usize| unary(move |a: u32| f32::from(a.to_le_bytes()[index]));
    Some(match name.strip_prefix("cvt_")? {
        "f32_f64" => unary(|a: f64| a as f32),
        "f32_i32" => unary(|a: i32| a as f32),
        "f32_u32" => unary(|a: u32| a as f32),
        "f64_f32" => unary::<f32, f64>(f64::from),
        "f64_i32" => unary::<i32, f64>(f64::from),
        "f64_u32" => unary::<u32, f64>(f64::from),
        "i32_f32" => unary(|a: f32| a as i32),
        "i32_f64" => unary(|a: f64| a as i32),
        "u32_f32" => unary(|a: f32| a as u32),
        "u32_f64" => unary(|a: f64| a as u32),
        "f32_ubyte0" => byte(0),
        "f32_ubyte1" => byte(1),
        "f32_ubyte2" => byte(2),
        "f32_ubyte3" => byte(3),
        "flr_i32_f32" | "floor_i32_f32" => unary(|a: f32| a.floor() as i32),
        name => return half::conversion(name.strip_prefix("f16_")?),
    })
}

/// Tests the bit of a mask that stands for the class of a float.
pub fn class(ty: Type) -> Operation {
    let digits = [10, 23, 52][ty.bits as usize / 32];
    Operation::flagged(None, &[ty, Type::unsigned(ty.bits.min(32))], move |it| {
        let value = ty.float(it.values[0]);
        let magnitude = it.values[0] & ty.ones() >> 1;
        // Zero, subnormal, normal or infinite. The negative classes are in the opposite order.
        let size = [magnitude != 0, magnitude >> digits != 0, value.is_infinite()].map(u64::from).iter().sum::<u64>();
        let class = match (value.is_nan(), value.is_sign_negative()) {
            (true, _) => magnitude >> (digits - 1) & 1,
            (false, true) => 5 - size,
            (false, false) => 6 + size,
        };
        (0, it.values[1] >> class & 1 == 1)
    })
}

/// With the modifier `clamp`, limits a float result to the range from zero to one. A NaN becomes zero.
pub fn clamped(statement: &mut Statement, operation: Operation) -> Operation {
    let Some(ty) = operation.result.filter(|ty| ty.kind == Kind::Float && statement.flag("clamp")) else {
        return operation;
    };
    let inner = operation.apply;
    let apply = Box::new(move |inputs| {
        let (bits, flag) = inner(inputs);
        (ty.float_bits(if ty.float(bits) > 0.0 { ty.float(bits).min(1.0) } else { 0.0 }), flag)
    });
    Operation { apply, ..operation }
}
