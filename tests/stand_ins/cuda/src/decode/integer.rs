//! Integer arithmetic.

use super::Statement;
use crate::memory::GARBAGE;
use crate::program::Instruction;
use crate::ptx::Parsed;
use crate::ptx::types::{Kind, Type};

const INTEGERS: &str = "u16 u32 u64 s16 s32 s64";
const WITH_CARRY: &str = "u32 u64 s32 s64";

/// The lane of a packed type, if the statement has one.
fn packed_lane(s: &mut Statement) -> Parsed<Option<Type>> {
    let Some(kind) = s.lookup(&[("u16x2", Kind::Unsigned), ("s16x2", Kind::Signed)]) else { return Ok(None) };
    s.needs_sm(90).map(|()| Some(Type { kind, bits: 16 }))
}

pub fn sum(s: &mut Statement) -> Parsed<()> {
    let adds = s.name.starts_with("add");
    if s.name == "add"
        && let Some(lane) = packed_lane(s)?
    {
        return s.compute_pairs(lane, |[a, b]| a + b);
    }
    let writes_carry = s.flag("cc");
    let sign = if adds { 1 } else { -1 };
    if writes_carry || s.name.ends_with('c') {
        let ty = s.ty(WITH_CARRY)?;
        return with_carry(s, ty, writes_carry, move |[a, b], carry| i128::from(a) + sign * (i128::from(b) + carry));
    }
    if s.flag("sat") {
        let ty = s.ty("s32")?;
        return s.compute(ty, [ty; 2], move |[a, b]| ty.saturate(ty.value(a) + sign * ty.value(b)));
    }
    let ty = s.ty(INTEGERS)?;
    if adds {
        s.compute(ty, [ty; 2], |[a, b]| a.wrapping_add(b))
    } else {
        s.compute(ty, [ty; 2], |[a, b]| a.wrapping_sub(b))
    }
}

/// Emits an instruction that reads or writes the carry flag. `exact` gives the sum before it wraps.
fn with_carry<const N: usize>(
    s: &mut Statement,
    ty: Type,
    writes: bool,
    exact: impl Fn([u64; N], i128) -> i128 + Send + 'static,
) -> Parsed<()> {
    let ((result, mask), sources) = s.slots(ty, [ty; N])?;
    let carry = s.builder.carry;
    let reads = s.name.ends_with('c');
    s.builder.emit(Instruction::Compute(Box::new(move |slots| {
        let sum = exact(sources.map(|source| slots[source]), if reads { slots[carry].into() } else { 0 });
        slots[result] = sum as u64 & mask;
        if writes {
            slots[carry] = (sum >> ty.bits != 0).into();
        }
    })));
    Ok(())
}

pub fn product(s: &mut Statement) -> Parsed<()> {
    let part = s.choice("lo hi wide")?;
    let ty = s.ty(if part == "wide" { "u16 u32 s16 s32" } else { INTEGERS })?;
    let result = if part == "wide" { ty.with_bits(2 * ty.bits) } else { ty };
    let shift = if part == "hi" { ty.bits } else { 0 };
    let multiply = move |a, b| (ty.value(a).wrapping_mul(ty.value(b)) >> shift) as u64;
    let writes_carry = s.name != "mul" && s.flag("cc");
    if writes_carry || s.name == "madc" {
        if part == "wide" || ty.bits == 16 {
            return Err("this form has no carry".into());
        }
        return with_carry(s, ty, writes_carry, move |[a, b, c], carry| {
            i128::from(multiply(a, b) & ty.mask()) + i128::from(c) + carry
        });
    }
    match (s.name, part) {
        ("mul", "lo") => s.compute(ty, [ty; 2], |[a, b]| a.wrapping_mul(b)),
        ("mul", _) => s.compute(result, [ty; 2], move |[a, b]| multiply(a, b)),
        (_, "lo") => s.compute(ty, [ty; 3], |[a, b, c]| a.wrapping_mul(b).wrapping_add(c)),
        _ => s.compute(result, [ty, ty, result], move |[a, b, c]| multiply(a, b).wrapping_add(c)),
    }
}

pub fn extreme(s: &mut Statement) -> Parsed<()> {
    let is_min = s.name == "min";
    let relu = s.flag("relu");
    let lane = packed_lane(s)?;
    let ty = lane.map_or_else(|| s.ty(if relu { "s32" } else { INTEGERS }), Ok)?;
    if relu {
        s.needs_sm(90)?;
    }
    let pick = move |[a, b]: [u64; 2]| {
        let picked = if (ty.value(a) < ty.value(b)) == is_min { a } else { b };
        if relu && ty.value(picked) < 0 { 0 } else { picked }
    };
    if lane.is_some() { s.compute_pairs(ty, pick) } else { s.compute(ty, [ty; 2], pick) }
}

/// A division by zero does not trap. Its result is unspecified, so here it is garbage.
pub fn divide(s: &mut Statement) -> Parsed<()> {
    let ty = s.ty(INTEGERS)?;
    let divide = if s.name == "div" { i128::checked_div } else { i128::checked_rem };
    s.compute(ty, [ty; 2], move |[a, b]| divide(ty.value(a), ty.value(b)).map_or(GARBAGE, |it| it as u64))
}

pub fn sign(s: &mut Statement) -> Parsed<()> {
    let ty = s.ty("s16 s32 s64")?;
    match s.name {
        "abs" => s.compute(ty, [ty], move |[a]| ty.value(a).unsigned_abs() as u64),
        _ => s.compute(ty, [ty], |[a]| a.wrapping_neg()),
    }
}
