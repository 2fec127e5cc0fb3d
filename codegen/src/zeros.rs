//! Keeps the sign of a zero right on AMD.
//!
//! LLVM 22 selects `0.0 - x` there as the modifier `-x`, which for an `x` of 0 gives -0. It also turns some sums into
//! such a difference. So, once nothing more will be folded, a zero in a sum or a difference is hidden from LLVM.

use inkwell::llvm_sys::core::LLVMIsNull;
use inkwell::module::Module;
use inkwell::values::{AsValueRef, InstructionOpcode};

use crate::instructions;

/// Passes each zero operand of a float addition or subtraction in `module` through empty assembly.
pub(crate) fn hide(module: &Module) {
    let builder = module.get_context().create_builder();
    for instruction in instructions::of(module) {
        if !matches!(instruction.get_opcode(), InstructionOpcode::FAdd | InstructionOpcode::FSub) {
            continue;
        }
        for index in 0..2 {
            let operand = instruction.get_operand(index).and_then(|operand| operand.value());
            // SAFETY: the value is live.
            let Some(zero) = operand.filter(|it| unsafe { LLVMIsNull(it.as_value_ref()) } != 0) else { continue };
            builder.position_before(&instruction);
            instruction.set_operand(index, instructions::pure_assembly(module, &builder, "", "=s,0", &[zero]));
        }
    }
}
