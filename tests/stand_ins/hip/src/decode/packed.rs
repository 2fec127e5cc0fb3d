//! Operations on both halves of their operands at once.

use std::array;

use super::operand::{Form, Kind, Type};
use super::operation::{Inputs, Operation};
use super::statement::Statement;
use super::{float, integer};

/// `name` has no `v_pk_`.
pub fn operation(statement: &mut Statement, name: &str) -> Option<Operation> {
    // A constant fills the low half only.
    for operand in &mut statement.operands {
        if let Form::InlineFloat(value) = operand.form {
            operand.form = Form::Literal((value as f32).to_bits().into());
        }
    }
    let low = bits(statement, "op_sel", false);
    if name == "mov_b32" {
        return Some(Operation::new(Type::U64, &[Type::U64; 2], move |Inputs { values, .. }| {
            half(values[0], low[0], 32) | half(values[1], low[1], 32) << 32
        }));
    }
    let inner = match name.rsplit_once('_')? {
        (stem, "f32") => float::operation(stem, "f32")?,
        _ => integer::operation(statement, name)?,
    };
    let (ty, high) = (inner.result?, bits(statement, "op_sel_hi", true));
    let mut negated = |name| if ty.kind == Kind::Float { bits(statement, name, false) } else { [false; 3] };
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

/// A bit for each source.
fn bits(statement: &mut Statement, modifier: &str, default: bool) -> [bool; 3] {
    let list = statement.list(modifier).unwrap_or_default();
    array::from_fn(|index| list.get(index).copied().unwrap_or(default))
}

fn half(value: u64, high: bool, bits: u32) -> u64 {
    (if high { value >> bits } else { value }) & Type::unsigned(bits).ones()
}
