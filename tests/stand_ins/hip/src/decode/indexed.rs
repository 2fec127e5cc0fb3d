//! Moves in which `M0` is added to the number of a register. LLVM keeps small arrays in registers so.

use super::operand::{Form, Operand};
use super::statement::Statement;
use super::types::Type;
use super::{Action, Flow, Result, simple};
use crate::execute::{M0, VCC};
use crate::memory::GARBAGE;

/// The operand that is indexed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Source,
    Destination,
}

/// `s_set_gpr_idx_on`, which keeps eight bits of its index.
pub fn set_index(statement: &mut Statement) -> Result<Action> {
    let index = statement.source(Type::U32)?;
    Ok(simple(move |wave| wave.scalars[M0] = index.read(wave, 0) as u32 & 0xff))
}

/// A read past the registers gives garbage, as LLVM may do one whose result it does not use.
pub fn decode(statement: &mut Statement, side: Side) -> Result<Action> {
    let ty = if statement.name.ends_with("b64") { Type::U64 } else { Type::U32 };
    let to = statement.operand()?;
    let from = statement.operand()?;
    let vectors = statement.registers.ordinary;
    Ok(Box::new(move |wave, _| {
        let index = wave.scalars[M0] as usize;
        let moved = |operand: Operand, own: Side| match operand.form {
            _ if own != side => Some(operand),
            Form::Scalar(at, count) if at + index + count <= VCC => Some(Operand::new(Form::Scalar(at + index, count))),
            Form::Vector(at, 1) if at + index < vectors => Some(Operand::new(Form::Vector(at + index, 1))),
            _ => None,
        };
        let source = moved(from, Side::Source).unwrap_or(Operand::new(Form::Literal(GARBAGE.into()))).source(ty)?;
        let destination = moved(to, Side::Destination).ok_or("the index is past the registers")?.destination(ty)?;
        if matches!(to.form, Form::Scalar(..)) {
            destination.write(wave, 0, source.read(wave, 0));
        } else {
            wave.active().for_each(|lane| destination.write(wave, lane, source.read(wave, lane)));
        }
        Ok(Flow::Next)
    }))
}
