//! Moves between registers.

use super::Statement;
use crate::memory::Space;
use crate::ptx::Parsed;
use crate::ptx::operand::Operand;
use crate::ptx::types::{Kind, Type};

pub fn mov(s: &mut Statement) -> Parsed<()> {
    let ty = s.ty("pred b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64")?;
    match s.take_operands()? {
        [Operand::Vector(parts), whole] => {
            let part = part_type(ty, parts.len())?;
            let whole = s.source(&whole, ty)?;
            for (index, operand) in (0..).zip(&parts) {
                let result = s.destination(operand, part)?;
                s.builder.compute(result, [whole], move |[whole]| whole >> (index * part.bits));
            }
        }
        [whole, Operand::Vector(parts)] => {
            let part = part_type(ty, parts.len())?;
            let whole = s.destination(&whole, ty)?;
            let mut sources = [s.builder.constant(0); 4];
            for (source, operand) in sources.iter_mut().zip(&parts) {
                *source = s.source(operand, part)?;
            }
            s.builder
                .compute(whole, sources, move |parts| parts.iter().rfold(0, |whole, next| whole << part.bits | next));
        }
        [to, from] => {
            let to = s.destination(&to, ty)?;
            let from = s.source(&from, ty)?;
            s.builder.compute(to, [from], |[value]| value);
        }
    }
    Ok(())
}

fn part_type(whole: Type, parts: usize) -> Parsed<Type> {
    let splits = whole.kind == Kind::Bits && matches!(parts, 2 | 4) && parts <= whole.bytes();
    if splits { Ok(whole.with_bits(whole.bits / parts as u32)) } else { Err("the type does not split this way".into()) }
}

pub fn select(s: &mut Statement) -> Parsed<()> {
    let ty = s.ty("b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64")?;
    s.compute(ty, [ty, ty, Type::PRED], |[a, b, condition]| if condition != 0 { a } else { b })
}

/// An address from the wrong space is undefined, and no fault, until something accesses it.
pub fn convert_address(s: &mut Statement) -> Parsed<()> {
    let ty = s.ty("u64")?;
    let space = s.lookup(&Space::NAMES).ok_or("the space is missing")?;
    let step = if s.flag("to") { space.window().wrapping_neg() } else { space.window() };
    s.compute(ty, [ty], move |[address]| address.wrapping_add(step))
}
