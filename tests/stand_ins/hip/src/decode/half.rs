//! Vector operations in half precision. They are done in `f64`, where rounding again changes nothing.

use stand_in_common::half::{narrow, widen};

use super::float;
use super::operand::Part;
use super::operation::{Inputs, Operation, Value, binary, unary};
use super::statement::Statement;
use super::types::{Kind, Type};

#[derive(Clone, Copy)]
struct Half(u16);

impl Value for Half {
    const TYPE: Type = Type::F16;

    fn decode(bits: u64) -> Self {
        Self(bits as u16)
    }

    fn encode(self) -> u64 {
        self.0.into()
    }
}

pub fn operation(stem: &str) -> Option<Operation> {
    Some(match stem {
        "pack_b32" => binary(|low: Half, high: Half| u32::from(low.0) | u32::from(high.0) << 16),
        "cvt_f32" => unary(|a: Half| widen(a.0) as f32),
        "cvt_i16" => unary(|a: Half| widen(a.0) as i16),
        "cvt_u16" => unary(|a: Half| widen(a.0) as u16),
        "ldexp" => binary(|a: Half, exponent: i16| Half(narrow(float::ldexp(widen(a.0), exponent.into())))),
        "frexp_exp_i16" => unary(|a: Half| float::frexp(widen(a.0)).1 as i16),
        "exp" => unary(|a: Half| Half(narrow(widen(a.0).exp2()))),
        "log" => unary(|a: Half| Half(narrow(widen(a.0).log2()))),
        "fract" => unary(|a: Half| {
            let bits = narrow(widen(a.0) - widen(a.0).floor());
            Half(bits - u16::from(bits == narrow(1.0)))
        }),
        _ => {
            let inner = float::operation(stem.trim_end_matches("_legacy"), "f64")?;
            Operation::new(Type::F16, &vec![Type::F16; inner.sources.len()], move |it| {
                let values = it.values.map(|bits| widen(bits as u16).to_bits());
                narrow(f64::from_bits((inner.apply)(Inputs { values, ..it }).0)).into()
            })
        }
    })
}

/// To half precision, from the type with that name.
pub fn conversion(from: &str) -> Option<Operation> {
    Some(match from {
        "f32" => unary(|a: f32| Half(narrow(a.into()))),
        "i16" => unary(|a: i16| Half(narrow(a.into()))),
        "u16" => unary(|a: u16| Half(narrow(a.into()))),
        _ => return None,
    })
}

/// An `f32` FMA, of which `op_sel_hi` makes some sources halves. `name` follows `v_fma_`.
pub fn mixed(statement: &mut Statement, name: &str) -> Option<Operation> {
    let (result, part) = match name {
        "mix_f32" => (Type::F32, None),
        "mixlo_f16" | "mixhi_f16" => (Type::F16, Some(Part::half(name == "mixhi_f16"))),
        _ => return None,
    };
    let high = statement.bits("op_sel", false);
    let is_half = statement.bits("op_sel_hi", false);
    statement.operands.front_mut()?.part = part;
    for (index, operand) in statement.operands.iter_mut().skip(1).take(3).enumerate() {
        operand.part = is_half[index].then(|| Part::half(high[index]));
    }
    let types = is_half.map(|is_half| Type { kind: Kind::Float, bits: if is_half { 16 } else { 32 } });
    Some(Operation::new(result, &types, move |it| {
        let [a, b, c] = [0, 1, 2].map(|index| types[index].float(it.values[index]) as f32);
        result.float_bits(a.mul_add(b, c).into())
    }))
}
