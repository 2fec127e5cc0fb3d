//! Logic, shifts and bit fields.

use super::Statement;
use crate::ptx::Parsed;
use crate::ptx::types::Type;

pub fn logic(s: &mut Statement) -> Parsed<()> {
    let ty = s.ty("pred b16 b32 b64")?;
    match s.name {
        "and" => s.compute(ty, [ty; 2], |[a, b]| a & b),
        "or" => s.compute(ty, [ty; 2], |[a, b]| a | b),
        "xor" => s.compute(ty, [ty; 2], |[a, b]| a ^ b),
        _ => s.compute(ty, [ty], |[a]| !a),
    }
}

/// An amount past the width shifts everything out: it does not wrap.
pub fn shift(s: &mut Statement) -> Parsed<()> {
    if s.name == "shl" {
        let ty = s.ty("b16 b32 b64")?;
        return s.compute(ty, [ty, Type::U32], |[a, amount]| a.unbounded_shl(amount as u32));
    }
    let ty = s.ty("b16 b32 b64 u16 u32 u64 s16 s32 s64")?;
    s.compute(ty, [ty, Type::U32], move |[a, amount]| (ty.value(a) >> amount.min(64)) as u64)
}

pub fn funnel_shift(s: &mut Statement) -> Parsed<()> {
    let ty = s.ty("b32")?;
    let left = s.choice("l r")? == "l";
    let clamps = s.choice("clamp wrap")? == "clamp";
    s.compute(ty, [ty; 3], move |[low, high, amount]| {
        let both = high << 32 | low;
        let amount = if clamps { amount.min(32) } else { amount % 32 };
        if left { both << amount >> 32 } else { both >> amount }
    })
}

pub fn scan(s: &mut Statement) -> Parsed<()> {
    let ty = s.ty(if s.name == "bfind" { "u32 u64 s32 s64" } else { "b32 b64" })?;
    let spare = 64 - ty.bits;
    match s.name {
        "popc" => s.compute(Type::U32, [ty], |[a]| a.count_ones().into()),
        "clz" => s.compute(Type::U32, [ty], move |[a]| (a.leading_zeros() - spare).into()),
        "brev" => s.compute(ty, [ty], move |[a]| a.reverse_bits() >> spare),
        _ => {
            let from_top = s.flag("shiftamt");
            s.compute(Type::U32, [ty], move |[a]| {
                let place = ty.value(a).max(!ty.value(a)).checked_ilog2();
                place.map_or(u32::MAX, |place| if from_top { ty.bits - 1 - place } else { place }).into()
            })
        }
    }
}

fn low_bits(count: u64) -> u64 {
    !u64::MAX.unbounded_shl(count as u32)
}

pub fn field(s: &mut Statement) -> Parsed<()> {
    match s.name {
        "bfe" => {
            let ty = s.ty("u32 u64 s32 s64")?;
            s.compute(ty, [ty, Type::U32, Type::U32], move |[a, start, length]| {
                extend(ty, (ty.value(a) >> (start & 0xFF).min(64)) as u64, length & 0xFF)
            })
        }
        "bfi" => {
            let ty = s.ty("b32 b64")?;
            s.compute(ty, [ty, ty, Type::U32, Type::U32], |[field, into, start, length]| {
                let place = |bits: u64| bits.unbounded_shl(start as u32 & 0xFF);
                let mask = place(low_bits(length & 0xFF));
                into & !mask | place(field) & mask
            })
        }
        name => {
            let clamps = s.choice("clamp wrap")? == "clamp";
            let limit = move |amount: u64| if clamps { amount.min(32) } else { amount % 32 };
            if name == "bmsk" {
                let ty = s.ty("b32")?;
                return s.compute(ty, [ty; 2], move |[start, length]| low_bits(limit(length)) << limit(start));
            }
            let ty = s.ty("u32 s32")?;
            s.compute(ty, [ty; 2], move |[a, length]| extend(ty, a, limit(length)))
        }
    }
}

/// Extends the low bits of a value as its type says.
fn extend(ty: Type, value: u64, length: u64) -> u64 {
    if length == 0 { 0 } else { ty.with_bits(length.min(64) as u32).value(value) as u64 }
}

pub fn permute(s: &mut Statement) -> Parsed<()> {
    let ty = s.ty("b32")?;
    s.compute(ty, [ty; 3], |[low, high, selectors]| {
        let bytes = (high << 32 | low).to_le_bytes();
        let pick = |selector: u64| {
            let byte = bytes[selector as usize & 7];
            if selector & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
        };
        u32::from_le_bytes([0, 4, 8, 12].map(|shift| pick(selectors >> shift))).into()
    })
}
