//! Builds `min` and `max` from AVX-512's `vrange`, which puts -0 below +0 and ignores a NaN.
//!
//! It does not ignore a *signalling* NaN. No arithmetic gives one, so only an operand from elsewhere, such as memory, has
//! to be made quiet first.

use inkwell::builder::Builder;
use inkwell::module::Module;
use inkwell::types::VectorType;
use inkwell::values::BasicValue;

use super::{PROOF_STEPS, is_constant_number, is_min};
use crate::emit::llvm::{Ty, V, built};
use crate::instructions;

/// Returns the least or the greatest of `operands`. It returns `None` for a vector that fills no whole registers.
pub(super) fn extreme<'c>(
    module: &Module<'c>,
    builder: &Builder<'c>,
    is_min: bool,
    operands: &[V<'c>],
) -> Option<V<'c>> {
    let (bits, lanes) = shape(operands[0]);
    if lanes > 1 && !(lanes.is_power_of_two() && bits * lanes >= 128) {
        return None;
    }
    let quiet = |&operand: &V<'c>| {
        if is_quiet(operand, &mut Vec::new()) {
            operand
        } else {
            instructions::unary(module, builder, "llvm.canonicalize", operand)
        }
    };
    operands.iter().map(quiet).reduce(|a, b| of_two(module, builder, is_min, [a, b]))
}

fn of_two<'c>(module: &Module<'c>, builder: &Builder<'c>, is_min: bool, operands: [V<'c>; 2]) -> V<'c> {
    let (bits, lanes) = shape(operands[0]);
    let shuffle = |vectors: [V<'c>; 2], lanes: std::ops::Range<u32>| -> V<'c> {
        let lanes = Vec::from_iter(lanes.map(|lane| module.get_context().i32_type().const_int(lane.into(), false)));
        let [first, second] = vectors.map(V::into_vector_value);
        built(builder.build_shuffle_vector(first, second, VectorType::const_vector(&lanes), "")).into()
    };
    if bits * lanes > 512 {
        let half = |lanes: std::ops::Range<u32>| operands.map(|own| shuffle([own; 2], lanes.clone()));
        let halves = [0..lanes / 2, lanes / 2..lanes].map(|lanes| of_two(module, builder, is_min, half(lanes)));
        return shuffle(halves, 0..lanes);
    }
    // Both codes take the sign from the operand that is chosen.
    let code = if is_min { 4 } else { 5 };
    let packing = if lanes == 1 { 's' } else { 'p' };
    let precision = if bits == 32 { 's' } else { 'd' };
    let text = format!("vrange{packing}{precision} $${code}, $2, $1, $0");
    instructions::pure_assembly(module, builder, &text, "=v,v,v", &operands)
}

/// Returns the bits in a lane of a float or of a vector of floats, and the number of lanes.
fn shape(value: V<'_>) -> (u32, u32) {
    match value.get_type() {
        Ty::VectorType(vector) => (vector.get_element_type().into_float_type().get_bit_width(), vector.get_size()),
        ty => (ty.into_float_type().get_bit_width(), 1),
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
