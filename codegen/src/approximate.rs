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
use crate::{Vendor, instructions};

/// The error that AMD is allowed, in units of the last place. LLVM approximates a division from this bound on.
const AMD_ULPS: f64 = 2.5;

/// Approximates the fast divisions and square roots of `f32`s in `module`.
pub(crate) fn run(module: &Module, vendor: Vendor) {
    let context = module.get_context();
    for instruction in instructions::of(module) {
        let flags = instruction.get_fast_math_flags().unwrap_or(FastMathFlags::empty());
        let is_fast = flags.contains(FastMathFlags::AllowReassoc);
        let divides = instruction.get_opcode() == InstructionOpcode::FDiv;
        if !is_fast || instruction.get_type() != context.f32_type().into() || !(divides || is_root(instruction)) {
            continue;
        }
        match vendor {
            Vendor::Amd => {
                let bound = context.metadata_node(&[context.f32_type().const_float(AMD_ULPS).into()]);
                instruction.set_metadata(bound, context.get_kind_id("fpmath")).expect("the bound is a node");
            }
            Vendor::Nvidia(_) if divides && needs_full_range(instruction) => {
                divide_over_full_range(module, instruction)
            }
            Vendor::Nvidia(_) => {
                instruction.set_fast_math_flags(flags | FastMathFlags::ApproxFunc).expect("it has flags already");
            }
        }
    }
}

fn is_root(instruction: InstructionValue) -> bool {
    instructions::calls(instruction, "llvm.sqrt")
}

/// PTX's `div.approx` fails for a divisor over 2¹²⁶. No square root is that large, and a reciprocal has an
/// instruction of its own.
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
