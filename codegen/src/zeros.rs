//! Keeps the sign of a zero right on AMD.
//!
//! LLVM 22 selects `0.0 - x` there as the modifier `-x`, which for an `x` of 0 gives -0. It also turns some sums into
//! such a difference. So, once nothing more will be folded, a zero in a sum or a difference is hidden from LLVM.

use inkwell::llvm_sys::core::LLVMIsNull;
use inkwell::module::Module;
use inkwell::types::BasicType;
use inkwell::values::{AsValueRef, InstructionOpcode};

use crate::emit::llvm::built;
use crate::instructions;

/// Passes each zero operand of a float addition or subtraction in `module` through empty assembly.
pub(crate) fn hide(module: &Module) {
    let context = module.get_context();
    let builder = context.create_builder();
    for instruction in instructions::of(module) {
        if !matches!(instruction.get_opcode(), InstructionOpcode::FAdd | InstructionOpcode::FSub) {
            continue;
        }
        for index in 0..2 {
            let operand = instruction.get_operand(index).and_then(|operand| operand.value());
            // SAFETY: the value is live.
            let Some(zero) = operand.filter(|it| unsafe { LLVMIsNull(it.as_value_ref()) } != 0) else { continue };
            let ty = zero.get_type().fn_type(&[zero.get_type().into()], false);
            let code = context.create_inline_asm(ty, String::new(), "=s,0".to_owned(), false, false, None, false);
            builder.position_before(&instruction);
            let call = built(builder.build_indirect_call(ty, code, &[zero.into()], ""));
            instruction.set_operand(index, call.try_as_basic_value().basic().expect("the assembly has a result"));
        }
    }
}
