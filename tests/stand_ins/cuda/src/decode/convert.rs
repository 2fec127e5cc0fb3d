//! Conversions between numbers.

use std::cmp::Ordering;

use stand_in_common::half;

use super::Statement;
use super::float::Format;
use crate::ptx::Parsed;
use crate::ptx::types::Type;

const NUMBERS: &str = "u8 u16 u32 u64 s8 s16 s32 s64 f16 f32 f64";

type ToInteger = fn(f64) -> f64;
const TO_INTEGER: [(&str, ToInteger); 4] =
    [("rni", f64::round_ties_even), ("rzi", f64::trunc), ("rmi", f64::floor), ("rpi", f64::ceil)];

#[derive(Clone, Copy)]
enum Rounding {
    Nearest,
    ToZero,
    Down,
    Up,
}

impl Rounding {
    fn of(s: &mut Statement) -> Parsed<Self> {
        let modes = [("rn", Self::Nearest), ("rz", Self::ToZero), ("rm", Self::Down), ("rp", Self::Up)];
        s.lookup(&modes).ok_or_else(|| "this conversion needs a rounding mode".into())
    }

    /// Steps from the nearest float to its neighbour, if it lies on the wrong side of the exact value.
    fn correct(self, ty: Type, nearest: f64, side: Option<Ordering>) -> f64 {
        let up = match (self, side) {
            (Self::Up, Some(Ordering::Less)) => true,
            (Self::Down, Some(Ordering::Greater)) => false,
            (Self::ToZero, Some(Ordering::Less)) if nearest < 0.0 => true,
            (Self::ToZero, Some(Ordering::Greater)) if nearest > 0.0 => false,
            _ => return nearest,
        };
        match (ty.bits, up) {
            (64, true) => nearest.next_up(),
            (64, false) => nearest.next_down(),
            (32, true) => (nearest as f32).next_up().into(),
            (32, false) => (nearest as f32).next_down().into(),
            _ if up == nearest.is_sign_positive() => half::widen(half::narrow(nearest) + 1),
            _ => half::widen(half::narrow(nearest) - 1),
        }
    }

    /// From an `f64` to a narrower type.
    fn narrow(self, ty: Type, exact: f64) -> f64 {
        let nearest = if ty.bits == 32 { f64::from(exact as f32) } else { half::widen(half::narrow(exact)) };
        self.correct(ty, nearest, nearest.partial_cmp(&exact))
    }
}

/// The first source goes to the high half.
fn pack_halves(s: &mut Statement) -> Parsed<()> {
    let from = s.ty("f32")?;
    let nearest = s.choice("rn rz")? == "rn";
    let rounding = if nearest { Rounding::Nearest } else { Rounding::ToZero };
    let [input, output] = [from, Type::F16].map(|ty| Format { ty, flushes: false, saturates: false });
    let narrow = move |raw| output.write(rounding.narrow(Type::F16, input.read(raw)));
    s.needs_sm(80).and_then(|()| s.compute(Type::B32, [from; 2], move |[high, low]| narrow(high) << 16 | narrow(low)))
}

pub fn convert(s: &mut Statement) -> Parsed<()> {
    if s.flag("f16x2") {
        return pack_halves(s);
    }
    s.allows_wider = true;
    let from = s.ty(NUMBERS)?;
    let to = s.ty(NUMBERS)?;
    let saturates = s.flag("sat");
    let flushes = (from == Type::F32 || to == Type::F32) && s.flag("ftz");
    let input = Format { ty: from, flushes, saturates: false };
    let output = Format { ty: to, flushes, saturates };
    match (from.is_float(), to.is_float()) {
        (false, false) if saturates => s.compute(to, [from], move |[a]| to.saturate(from.value(a))),
        (false, false) => s.compute(to, [from], move |[a]| to.value(from.value(a) as u64) as u64),
        (false, true) => {
            let rounding = Rounding::of(s)?;
            s.compute(to, [from], move |[a]| {
                let exact = from.value(a);
                let nearest = match to.bits {
                    64 => exact as f64,
                    32 => (exact as f32).into(),
                    _ => half::widen(half::narrow(exact as f64)),
                };
                output.write(rounding.correct(to, nearest, Some((nearest as i128).cmp(&exact))))
            })
        }
        (true, false) => {
            let round = s.lookup(&TO_INTEGER).ok_or("this conversion needs an integer rounding mode")?;
            // Unlike in Rust, a NaN gives zero only if neither type has 64 bits.
            let of_nan = if from.bits == 64 || to.bits == 64 { to.value(1 << (to.bits - 1)) as u64 } else { 0 };
            s.compute(to, [from], move |[a]| {
                let value = input.read(a);
                if value.is_nan() { of_nan } else { to.saturate(round(value) as i128) }
            })
        }
        (true, true) if to.bits < from.bits => {
            let rounding = Rounding::of(s)?;
            s.compute(to, [from], move |[a]| output.write(rounding.narrow(to, input.read(a))))
        }
        (true, true) => {
            let round = if to == from { s.lookup(&TO_INTEGER) } else { None }.unwrap_or(|value| value);
            s.compute(to, [from], move |[a]| output.write(round(input.read(a))))
        }
    }
}
