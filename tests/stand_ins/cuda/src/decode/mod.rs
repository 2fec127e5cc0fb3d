//! Turns each statement of PTX into instructions. A decoder takes the modifiers that it understands,
//! and any that is left over fails the load.

mod access;
mod bits;
mod compare;
mod control;
mod convert;
mod float;
mod integer;
mod moves;
mod statement;

use statement::Statement;

use crate::program::Instruction;
use crate::ptx::Parsed;
use crate::ptx::builder::Builder;
use crate::ptx::operand::Operand;
use crate::ptx::types::Type;

pub fn decode<'a>(
    builder: &mut Builder<'a>,
    guard: Option<Operand<'a>>,
    opcode: &'a str,
    operands: Vec<Operand<'a>>,
) -> Parsed<()> {
    let s = &mut Statement::new(builder, opcode, operands);
    let guard = match guard {
        Some(Operand::Not(name)) => Some((s.source(&Operand::Name(name), Type::PRED)?, false)),
        Some(predicate) => Some((s.source(&predicate, Type::PRED)?, true)),
        None => None,
    };
    match guard {
        _ if s.name == "bra" => control::branch(s, guard)?,
        // Other guards are rare. As branches, they cost the instructions without one nothing.
        Some((predicate, when)) => {
            let label = s.builder.new_label();
            s.builder.emit(Instruction::Branch { predicate, when: !when, label });
            dispatch(s)?;
            s.builder.place(label)?;
        }
        None => dispatch(s)?,
    }
    s.finish()
}

fn dispatch(s: &mut Statement) -> Parsed<()> {
    match s.name {
        "mov" => moves::mov(s),
        "selp" => moves::select(s),
        "cvta" => moves::convert_address(s),
        "cvt" => convert::convert(s),
        "setp" => compare::set_predicate(s),
        "testp" => compare::test(s),
        "ld" | "st" => access::transfer(s),
        "atom" | "red" => access::atomic(s),
        "fence" | "membar" => access::fence(s),
        "call" => control::call(s),
        "brx" => control::switch(s),
        "bar" | "barrier" => control::barrier(s),
        "shfl" => control::shuffle(s),
        "activemask" => control::active_mask(s),
        "redux" => control::reduce(s),
        "vote" => control::vote(s),
        "ret" | "exit" | "trap" => control::end(s),
        "and" | "or" | "xor" | "not" => bits::logic(s),
        "shl" | "shr" => bits::shift(s),
        "shf" => bits::funnel_shift(s),
        "popc" | "clz" | "brev" | "bfind" => bits::scan(s),
        "bfe" | "bfi" | "bmsk" | "szext" => bits::field(s),
        "prmt" => bits::permute(s),
        "add" | "sub" | "mul" | "mad" | "div" | "min" | "max" | "abs" | "neg" if s.is_float() => float::arithmetic(s),
        "fma" | "rcp" | "sqrt" | "rsqrt" | "copysign" | "ex2" | "lg2" | "sin" | "cos" => float::arithmetic(s),
        "add" | "sub" | "addc" | "subc" => integer::sum(s),
        "mul" | "mad" | "madc" => integer::product(s),
        "min" | "max" => integer::extreme(s),
        "div" | "rem" => integer::divide(s),
        "abs" | "neg" => integer::sign(s),
        name => Err(format!("`{name}` is not a known instruction")),
    }
}
