//! Chooses a GPU's quick instructions for the divisions and square roots of `f32`s under `fast_math`.
//!
//! LLVM's flag for that is `afn`, but it also allows code that is wrong for whole ranges of operands. With it, AMD
//! gives NaN for the `f64` quotient 1 / 0, and both vendors give 0 for the `f32` quotient 2e38 / 2e38. So the
//! emitter never sets the flag. This pass runs after LLVM's own, and asks only for approximations that hold for
//! every operand, with infinities, NaNs and denormals.

use std::iter::repeat_n;

use inkwell::intrinsics::Intrinsic;
use inkwell::module::Module;
use inkwell::values::{BasicValue, BasicValueEnum, FastMathFlags, InstructionOpcode, InstructionValue};

use crate::emit::llvm::built;
use crate::instructions;

/// The error that AMD is allowed, in units of the last place. This is the least bound at which LLVM approximates a
/// division.
const AMD_ULPS: f64 = 2.5;

/// The most multiplications that a divisor is searched through for a root.
const DEPTH: u32 = 3;

/// Approximates the fast divisions and square roots of `f32`s in a module for AMD.
pub(crate) fn for_amd(module: &Module) {
    invert_roots(module);
    let context = module.get_context();
    for instruction in candidates(module) {
        let bound = context.metadata_node(&[context.f32_type().const_float(AMD_ULPS).into()]);
        instruction.set_metadata(bound, context.get_kind_id("fpmath")).expect("the bound is a node");
    }
}

/// Approximates the fast divisions and square roots of `f32`s in a module for NVIDIA.
pub(crate) fn for_nvidia(module: &Module) {
    invert_roots(module);
    for instruction in candidates(module) {
        if divides(instruction) && needs_full_range(instruction) {
            divide_over_full_range(module, instruction);
        } else {
            let flags = flags_of(instruction) | FastMathFlags::ApproxFunc;
            instruction.set_fast_math_flags(flags).expect("it has flags already");
        }
    }
}

/// Replaces each division by a power of a root, such as gravity's `m / (s * s.sqrt())`, by multiplications with `1 / s.sqrt()`.
/// A GPU has one instruction for that, which is as quick as the root alone.
fn invert_roots(module: &Module) {
    let builder = module.get_context().create_builder();
    for division in candidates(module).into_iter().filter(|&own| divides(own)) {
        let factors = factors(instructions::operand(division, 1), DEPTH);
        let is_fast_root = |own: &InstructionValue| is_root(*own) && is_fast(*own);
        let Some(root) = factors.iter().filter_map(|own| own.as_instruction_value()).find(is_fast_root) else {
            continue;
        };
        let square = instructions::operand(root, 0);
        let squares = factors.iter().filter(|&&factor| factor == square).count();
        if squares + factors.iter().filter(|factor| factor.as_instruction_value() == Some(root)).count() < factors.len()
        {
            continue;
        }
        builder.position_before(&division);
        let fast = |result: BasicValueEnum<'_>| {
            result.as_instruction_value().iter().for_each(|own| _ = own.set_fast_math_flags(flags_of(division)));
        };
        // The root is taken anew, since LLVM joins it with the division only if nothing else uses it.
        let own_root = instructions::unary(module, &builder, "llvm.sqrt", square);
        let one = module.get_context().f32_type().const_float(1.0).into();
        let inverse = built(builder.build_binop(InstructionOpcode::FDiv, one, own_root, ""));
        [own_root, inverse].into_iter().for_each(fast);
        // The inverse of a square is `inverse * inverse.abs()`, which has the right sign even for -0.
        let magnitude = instructions::unary(module, &builder, "llvm.fabs", inverse);
        let inverses = repeat_n(inverse, factors.len()).chain(repeat_n(magnitude, squares));
        let quotient = inverses.fold(instructions::operand(division, 0), |product, inverse| {
            let product = built(builder.build_binop(InstructionOpcode::FMul, product, inverse, ""));
            fast(product);
            product
        });
        let Some(quotient) = quotient.as_instruction_value() else { continue };
        division.replace_all_uses_with(&quotient);
        division.erase_from_basic_block();
    }
}

/// Returns the factors of a fast product, through at most `depth` multiplications.
fn factors(value: BasicValueEnum<'_>, depth: u32) -> Vec<BasicValueEnum<'_>> {
    match value.as_instruction_value() {
        Some(product) if depth > 0 && product.get_opcode() == InstructionOpcode::FMul && is_fast(product) => {
            [0, 1].into_iter().flat_map(|index| factors(instructions::operand(product, index), depth - 1)).collect()
        }
        _ => vec![value],
    }
}

fn is_fast(instruction: InstructionValue) -> bool {
    flags_of(instruction).contains(FastMathFlags::AllowReassoc)
}

/// Returns the fast divisions and square roots of `f32`s.
fn candidates<'c>(module: &Module<'c>) -> Vec<InstructionValue<'c>> {
    let is_candidate = |&instruction: &InstructionValue| {
        is_fast(instruction)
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
