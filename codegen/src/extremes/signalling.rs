//! Keeps *signalling* NaNs away from the instructions for `min` and `max` that ignore only quiet ones.
//!
//! No arithmetic gives a signalling NaN, so only an operand from elsewhere, such as memory, has to be made quiet.

use inkwell::builder::Builder;
use inkwell::module::Module;
use inkwell::values::BasicValue;

use super::{PROOF_STEPS, is_constant_number, is_min};
use crate::emit::llvm::V;
use crate::instructions;

/// Makes the operands of every `min` and `max` quiet. On AMD, LLVM 22 forgets that where it joins two in one instruction.
pub(crate) fn quieten(module: &Module) {
    let builder = module.get_context().create_builder();
    for call in instructions::of(module).into_iter().filter(|&call| is_min(call).is_some()) {
        builder.position_before(&call);
        for index in 0..2 {
            call.set_operand(index, quiet(module, &builder, instructions::operand(call, index)));
        }
    }
}

/// Returns `value`, with a quiet NaN in place of a signalling one.
pub(super) fn quiet<'c>(module: &Module<'c>, builder: &Builder<'c>, value: V<'c>) -> V<'c> {
    if is_quiet(value, &mut Vec::new()) {
        value
    } else {
        instructions::unary(module, builder, "llvm.canonicalize", value)
    }
}

/// Returns whether no lane of `value` can be a signalling NaN. That is taken for granted of the values that the proof has
/// `seen`.
fn is_quiet<'c>(value: V<'c>, seen: &mut Vec<V<'c>>) -> bool {
    use inkwell::values::InstructionOpcode::*;
    let Some(made) = value.as_instruction_value() else { return is_constant_number(value) };
    if seen.contains(&value) || seen.len() == PROOF_STEPS {
        return seen.contains(&value);
    }
    seen.push(value);
    let mut holds = |index| is_quiet(instructions::operand(made, index), seen);
    let calls = |intrinsic| instructions::calls(made, intrinsic);
    match made.get_opcode() {
        FAdd | FSub | FMul | FDiv | SIToFP | UIToFP => true,
        Phi => (0..made.get_num_operands()).all(holds),
        Select => holds(1) && holds(2),
        FNeg => holds(0),
        _ if calls("llvm.fabs") || calls("llvm.arithmetic.fence") => holds(0),
        _ => is_min(made).is_some() || ["llvm.fma", "llvm.fmuladd", "llvm.sqrt"].into_iter().any(calls),
    }
}
