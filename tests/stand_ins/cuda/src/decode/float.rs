//! Floating-point arithmetic.
//!
//! A narrower operation is done in `f64` and rounded again. That is exact for sums, products, quotients
//! and roots, as `f64` has more than twice the digits. It is not for the `fma` of `f32`.

use stand_in_common::half;

use super::Statement;
use crate::ptx::Parsed;
use crate::ptx::types::Type;

/// How the bits of a register become a number, and a number becomes bits.
#[derive(Clone, Copy)]
pub struct Format {
    pub ty: Type,
    /// Whether subnormal `f32` values become zeros.
    pub flushes: bool,
    pub saturates: bool,
}

impl Format {
    /// Takes `.ftz`, where the type allows it.
    pub fn of(s: &mut Statement, ty: Type) -> Self {
        Self { ty, flushes: ty == Type::F32 && s.flag("ftz"), saturates: false }
    }

    fn flush(self, value: f32) -> f32 {
        if self.flushes && value.is_subnormal() { 0f32.copysign(value) } else { value }
    }

    pub fn read(self, raw: u64) -> f64 {
        match self.ty.bits {
            64 => f64::from_bits(raw),
            32 => self.flush(f32::from_bits(raw as u32)).into(),
            _ => half::widen(raw as u16),
        }
    }

    pub fn write(self, mut value: f64) -> u64 {
        if self.saturates {
            value = if value > 0.0 { value.min(1.0) } else { 0.0 };
        }
        match self.ty.bits {
            64 => value.to_bits(),
            // The narrower types give only this NaN.
            _ if value.is_nan() => self.ty.mask() >> 1,
            32 => self.flush(value as f32).to_bits().into(),
            _ => half::narrow(value).into(),
        }
    }
}

#[derive(Clone, Copy)]
struct Form {
    format: Format,
    packed: bool,
}

impl Form {
    fn emit<const N: usize>(
        self,
        s: &mut Statement,
        function: impl Fn([f64; N]) -> f64 + Send + 'static,
    ) -> Parsed<()> {
        let format = self.format;
        let function = move |raw: [u64; N]| format.write(function(raw.map(|raw| format.read(raw))));
        if self.packed { s.compute_pairs(format.ty, function) } else { s.compute(format.ty, [format.ty; N], function) }
    }
}

pub fn arithmetic(s: &mut Statement) -> Parsed<()> {
    let is_basic = matches!(s.name, "add" | "sub" | "mul" | "fma" | "mad");
    let has_half = matches!(s.name, "add" | "sub" | "mul" | "fma" | "abs" | "neg" | "min" | "max" | "ex2");
    let (ty, packed) = if is_basic && s.flag("f32x2") {
        s.needs_sm(100).map(|()| (Type::F32, true))?
    } else if has_half && s.flag("f16x2") {
        (Type::F16, true)
    } else {
        (s.ty(if has_half { "f16 f32 f64" } else { "f32 f64" })?, false)
    };
    if s.name == "copysign" {
        let sign = 1 << (ty.bits - 1);
        return s.compute(ty, [ty; 2], move |[from, to]| from & sign | to & !sign);
    }
    let single = ty == Type::F32;
    let double = ty.bits == 64;
    let form = Form { format: Format { saturates: is_basic && !double && s.flag("sat"), ..Format::of(s, ty) }, packed };
    let rounding = match s.name {
        "add" | "sub" | "mul" => s.option("rn"),
        "abs" | "neg" | "min" | "max" => None,
        "div" if single => Some(s.choice("rn approx full")?),
        "sqrt" if single => Some(s.choice("rn approx")?),
        "rcp" => Some(s.choice("rn approx")?),
        "fma" if single => Some(s.choice("rn rm")?),
        "fma" | "mad" | "div" | "sqrt" => Some(s.choice("rn")?),
        _ => Some(s.choice("approx")?),
    };
    let approximate = rounding == Some("approx");
    let is_coarse = approximate && double && s.flag("ftz");
    match s.name {
        "add" => form.emit(s, |[a, b]| a + b),
        "sub" => form.emit(s, |[a, b]| a - b),
        "mul" => form.emit(s, |[a, b]| a * b),
        "fma" if rounding == Some("rm") => form.emit(s, |[a, b, c]| sum_rounded_down(a * b, c).into()),
        "fma" | "mad" if single => form.emit(s, |[a, b, c]| (a as f32).mul_add(b as f32, c as f32).into()),
        "fma" | "mad" => form.emit(s, |[a, b, c]| a.mul_add(b, c)),
        // It multiplies by a reciprocal, which is zero for a huge divisor.
        "div" if approximate => form.emit(s, |[a, b]| a * flush_below(b.recip(), f32::MIN_POSITIVE.into())),
        "div" => form.emit(s, |[a, b]| a / b),
        "abs" => form.emit(s, |[a]| a.abs()),
        "neg" => form.emit(s, |[a]| -a),
        "min" | "max" => extreme(s, form),
        "sqrt" => form.emit(s, |[a]| a.sqrt()),
        "rcp" if is_coarse => form.emit(s, |[a]| coarse(coarse(a).recip())),
        "rcp" if approximate && !single => Err("`.ftz` is missing".into()),
        "rcp" => form.emit(s, |[a]| a.recip()),
        "rsqrt" if is_coarse => form.emit(s, |[a]| coarse(coarse(a).sqrt().recip())),
        "rsqrt" => form.emit(s, |[a]| a.sqrt().recip()),
        "ex2" if !double => form.emit(s, |[a]| a.exp2()),
        "lg2" if single => form.emit(s, |[a]| a.log2()),
        "sin" if single => form.emit(s, |[a]| a.sin()),
        "cos" if single => form.emit(s, |[a]| a.cos()),
        name => Err(format!("`{name}` has no `f64` form")),
    }
}

/// Returns the greatest `f32` that does not exceed `a + b`. nvcc's `expf` needs this.
fn sum_rounded_down(a: f64, b: f64) -> f32 {
    // With the signs turned, a sum that cancels gives -0.
    let sum = -(-a - b);
    let of_b = sum - a;
    let lost = (a - (sum - of_b)) + (b - of_b);
    let nearest = sum as f32;
    if f64::from(nearest) > sum || (f64::from(nearest) == sum && lost < 0.0) { nearest.next_down() } else { nearest }
}

fn flush_below(value: f64, least: f64) -> f64 {
    if value.abs() < least { 0f64.copysign(value) } else { value }
}

/// The `.approx.ftz.f64` instructions read and write only the upper word.
fn coarse(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { f64::from_bits(flush_below(value, f64::MIN_POSITIVE).to_bits() >> 32 << 32) }
}

/// A NaN loses to a number unless there is `.NaN`, and -0 is less than +0.
fn extreme(s: &mut Statement, form: Form) -> Parsed<()> {
    let is_min = s.name == "min";
    let ty = form.format.ty;
    let keeps_nan = ty.bits < 64 && s.flag("NaN");
    if keeps_nan || ty == Type::F16 {
        s.needs_sm(80)?;
    }
    let pick = move |a: f64, b: f64| match (a.is_nan(), b.is_nan()) {
        (false, false) if a.total_cmp(&b).is_lt() == is_min => a,
        (false, false) => b,
        (false, true) if !keeps_nan => a,
        (true, false) if !keeps_nan => b,
        _ => f64::NAN,
    };
    if ty == Type::F32 && s.operands.len() == 4 {
        return s.needs_sm(100).and_then(|()| form.emit(s, move |[a, b, c]| pick(pick(a, b), c)));
    }
    form.emit(s, move |[a, b]| pick(a, b))
}
