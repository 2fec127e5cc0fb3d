//! Comparisons.

use std::cmp::Ordering;
use std::num::FpCategory;

use super::Statement;
use super::float::Format;
use crate::ptx::Parsed;
use crate::ptx::operand::Operand;
use crate::ptx::types::{Kind, Type};

// A comparison is the set of outcomes that make it true.
const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

type Table = [(&'static str, u8)];
const EQUALITY: &Table = &[("eq", EQUAL), ("ne", LESS | GREATER)];
const ORDER: &Table = &[("lt", LESS), ("le", LESS | EQUAL), ("gt", GREATER), ("ge", GREATER | EQUAL)];
const UNSIGNED: &Table = &[("lo", LESS), ("ls", LESS | EQUAL), ("hi", GREATER), ("hs", GREATER | EQUAL)];
const FLOAT: &Table = &[
    ("equ", EQUAL | UNORDERED),
    ("neu", !EQUAL),
    ("ltu", LESS | UNORDERED),
    ("leu", !GREATER),
    ("gtu", GREATER | UNORDERED),
    ("geu", !LESS),
    ("num", !UNORDERED),
    ("nan", UNORDERED),
];

fn outcome(ordering: Option<Ordering>) -> u8 {
    ordering.map_or(UNORDERED, |ordering| 1 << (ordering as i8 + 1))
}

pub fn set_predicate(s: &mut Statement) -> Parsed<()> {
    let packed = s.flag("f16x2");
    let ty = if packed { Type::F16 } else { s.ty("b16 b32 b64 u16 u32 u64 s16 s32 s64 f16 f32 f64")? };
    let tables: &[&Table] = match ty.kind {
        Kind::Float => &[EQUALITY, ORDER, FLOAT],
        Kind::Unsigned => &[EQUALITY, ORDER, UNSIGNED],
        Kind::Signed => &[EQUALITY, ORDER],
        Kind::Bits | Kind::Predicate => &[EQUALITY],
    };
    let wanted = tables.iter().find_map(|table| s.lookup(table)).ok_or("the type does not have this comparison")?;
    let format = Format::of(s, ty);
    let of_floats = move |a, b| outcome(format.read(a).partial_cmp(&format.read(b))) & wanted != 0;
    match ty.kind {
        Kind::Float if packed => emit_halves(s, of_floats),
        Kind::Float => emit(s, ty, of_floats),
        Kind::Signed => emit(s, ty, move |a, b| outcome(Some(ty.value(a).cmp(&ty.value(b)))) & wanted != 0),
        _ => emit(s, ty, move |a, b| outcome(Some(a.cmp(&b))) & wanted != 0),
    }
}

/// The first result is that of the low halves.
fn emit_halves(s: &mut Statement, holds: impl Fn(u64, u64) -> bool + Copy + Send + 'static) -> Parsed<()> {
    let [results @ Operand::Pair(..), a, b] = s.take_operands()? else { return Err("expected two results".into()) };
    let (low, high) = s.destination_pair(&results, Type::PRED)?;
    let sources = [s.source(&a, Type::B32)?, s.source(&b, Type::B32)?];
    for (result, shift) in [(low, 0), (high, 16)] {
        s.builder.compute((result, 1), sources, move |[a, b]| holds(a >> shift, b >> shift).into());
    }
    Ok(())
}

fn emit(s: &mut Statement, ty: Type, holds: impl Fn(u64, u64) -> bool + Send + 'static) -> Parsed<()> {
    type Combine = fn(u64, u64) -> u64;
    let combine = s.lookup::<Combine>(&[("and", |a, b| a & b), ("or", |a, b| a | b), ("xor", |a, b| a ^ b)]);
    if combine.is_none() {
        if !matches!(s.operands.first(), Some(Operand::Pair(..))) {
            return s.compute(Type::PRED, [ty; 2], move |[a, b]| holds(a, b).into());
        }
        s.operands.push(Operand::Integer(0));
    }
    let combine = combine.unwrap_or(|a, _| a);
    let [results, a, b, other] = s.take_operands()?;
    let (plain, negated) = s.destination_pair(&results, Type::PRED)?;
    let sources = [s.source(&a, ty)?, s.source(&b, ty)?, s.source(&other, Type::PRED)?];
    // Both results are made before either is written, as one may be a source.
    let both = s.builder.register(Type::U32);
    s.builder.compute((both, 3), sources, move |[a, b, other]| {
        let holds = u64::from(holds(a, b));
        combine(holds, other) | combine(holds ^ 1, other) << 1
    });
    s.builder.compute((plain, 1), [both], |[both]| both);
    s.builder.compute((negated, 1), [both], |[both]| both >> 1);
    Ok(())
}

pub fn test(s: &mut Statement) -> Parsed<()> {
    use FpCategory::{Infinite, Nan, Normal, Subnormal, Zero};
    let ty = s.ty("f32 f64")?;
    let classes: &[FpCategory] = match s.choice("finite infinite number notanumber normal subnormal")? {
        "finite" => &[Zero, Subnormal, Normal],
        "infinite" => &[Infinite],
        "number" => &[Zero, Subnormal, Normal, Infinite],
        "notanumber" => &[Nan],
        // PTX counts the zeros as normal.
        "normal" => &[Zero, Normal],
        _ => &[Subnormal],
    };
    s.compute(Type::PRED, [ty], move |[a]| {
        let class = if ty.bits == 64 { f64::from_bits(a).classify() } else { f32::from_bits(a as u32).classify() };
        classes.contains(&class).into()
    })
}
