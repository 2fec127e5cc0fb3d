//! Operations on both halves of their operands at once.

use std::array;

use super::operand::Form;
use super::operation::{Inputs, Operation};
use super::statement::Statement;
use super::types::{Kind, Type};
use super::{float, integer};

/// `name` has no `v_pk_`.
pub fn operation(statement: &mut Statement, name: &str) -> Option<Operation> {
    // A constant fills the low half only.
    let constant = if name.ends_with("f16") { Type::F16 } else { Type::F32 };
    for operand in &mut statement.operands {
        if let Form::InlineFloat(value) = operand.form {
            operand.form = Form::Literal(constant.float_bits(value) as i64);
        }
    }
    let low = statement.bits("op_sel", false);
    if name == "mov_b32" {
        return Some(Operation::new(Type::U64, &[Type::U64; 2], move |Inputs { values, .. }| {
            half(values[0], low[0], 32) | half(values[1], low[1], 32) << 32
        }));
    }
    let inner = match name.rsplit_once('_')? {
        (stem, suffix @ ("f16" | "f32")) => float::clamped(statement, float::operation(stem, suffix)?),
        _ => integer::operation(statement, name)?,
    };
    let ty = inner.result?;
    let high = statement.bits("op_sel_hi", true);
    let mut negated = |name| if ty.kind == Kind::Float { statement.bits(name, false) } else { [false; 3] };
    let halves = [(low, negated("neg_lo")), (high, negated("neg_hi"))];
    let whole = Type::unsigned(ty.bits * 2);
    Some(Operation::new(whole, &vec![whole; inner.sources.len()], move |it| {
        let [low, high] = halves.map(|(selected, negated)| {
            let values =
                array::from_fn(|i| half(it.values[i], selected[i], ty.bits) ^ u64::from(negated[i]) << (ty.bits - 1));
            (inner.apply)(Inputs { values, ..it }).0
        });
        low | high << ty.bits
    }))
}

fn half(value: u64, high: bool, bits: u32) -> u64 {
    (if high { value >> bits } else { value }) & Type::unsigned(bits).ones()
}
