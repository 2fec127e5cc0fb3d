//! Chooses a GPU's quick instructions for the divisions and square roots of `f32`s under `fast_math`.
//!
//! LLVM's flag for that is `afn`, but it also allows code that is wrong for whole ranges of operands. With it, AMD
//! gives NaN for the `f64` quotient 1 / 0, and both vendors give 0 for the `f32` quotient 2e38 / 2e38. So the
//! emitter never sets the flag. This pass runs after LLVM's own, and asks only for approximations that hold for
//! every operand, with infinities, NaNs and denormals.

use inkwell::intrinsics::Intrinsic;
use inkwell::module::Module;
use inkwell::values::{BasicValue, FastMathFlags, InstructionOpcode, InstructionValue};

use crate::emit::llvm::built;
use crate::instructions;

/// The error that AMD is allowed, in units of the last place. This is the least bound at which LLVM approximates a
/// division.
const AMD_ULPS: f64 = 2.5;

/// Approximates the fast divisions and square roots of `f32`s in a module for AMD.
pub(crate) fn for_amd(module: &Module) {
    let context = module.get_context();
    for instruction in candidates(module) {
        let bound = context.metadata_node(&[context.f32_type().const_float(AMD_ULPS).into()]);
        instruction.set_metadata(bound, context.get_kind_id("fpmath")).expect("the bound is a node");
    }
}

/// Approximates the fast divisions and square roots of `f32`s in a module for NVIDIA.
pub(crate) fn for_nvidia(module: &Module) {
    for instruction in candidates(module) {
        if divides(instruction) && needs_full_range(instruction) {
            divide_over_full_range(module, instruction);
        } else {
            let flags = flags_of(instruction) | FastMathFlags::ApproxFunc;
            instruction.set_fast_math_flags(flags).expect("it has flags already");
        }
    }
}

/// Returns the fast divisions and square roots of `f32`s.
fn candidates<'c>(module: &Module<'c>) -> Vec<InstructionValue<'c>> {
    let is_candidate = |&instruction: &InstructionValue| {
        flags_of(instruction).contains(FastMathFlags::AllowReassoc)
            && instruction.get_type() == module.get_context().f32_type().into()
            && (divides(instruction) || is_root(instruction))
    };
    instructions::of(module).into_iter().filter(is_candidate).collect()
}

fn flags_of(instruction: InstructionValue) -> FastMathFlags {
    instruction.get_fast_math_flags().unwrap_or(FastMathFlags::empty())
}

fn divides(instruction: InstructionValue) -> bool {
    instruction.get_opcode() == InstructionOpcode::FDiv
}

fn is_root(instruction: InstructionValue) -> bool {
    instructions::calls(instruction, "llvm.sqrt")
}

/// Returns whether a division needs PTX's `div.full`, because `div.approx` fails for a divisor over 2¹²⁶. No square
/// root is that large, and a reciprocal has an instruction of its own.
fn needs_full_range(division: InstructionValue) -> bool {
    let dividend = instructions::operand(division, 0).into_float_value();
    let is_reciprocal = dividend.get_constant().is_some_and(|(value, _)| value == 1.0);
    !is_reciprocal && !instructions::operand(division, 1).as_instruction_value().is_some_and(is_root)
}

/// Replaces a division by PTX's `div.full`.
fn divide_over_full_range<'c>(module: &Module<'c>, division: InstructionValue<'c>) {
    let divide = Intrinsic::find("llvm.nvvm.div.full").and_then(|intrinsic| intrinsic.get_declaration(module, &[]));
    let builder = module.get_context().create_builder();
    builder.position_before(&division);
    let operands = [0, 1].map(|index| instructions::operand(division, index).into());
    let call = built(builder.build_call(divide.expect("LLVM has the intrinsic"), &operands, ""));
    let quotient = call.try_as_basic_value().basic().and_then(|quotient| quotient.as_instruction_value());
    division.replace_all_uses_with(&quotient.expect("the call has a result"));
    division.erase_from_basic_block();
}
