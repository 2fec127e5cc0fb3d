//! Finds instructions in a module, for the passes that run after LLVM's own.

use inkwell::module::Module;
use inkwell::values::{BasicValueEnum, CallSiteValue, InstructionValue};

/// Returns every instruction of `module`. The list stays as it is while the module changes.
pub(crate) fn of<'c>(module: &Module<'c>) -> Vec<InstructionValue<'c>> {
    let blocks = module.get_functions().flat_map(|function| function.get_basic_blocks());
    blocks.flat_map(|block| block.get_instructions()).collect()
}

/// Returns whether `instruction` calls the overloaded `intrinsic`, such as `llvm.sqrt`, for any type.
pub(crate) fn calls(instruction: InstructionValue, intrinsic: &str) -> bool {
    let callee = CallSiteValue::try_from(instruction).ok().and_then(CallSiteValue::get_called_fn_value);
    callee.is_some_and(|callee| {
        callee.get_name().to_bytes().strip_prefix(intrinsic.as_bytes()).is_some_and(|rest| rest.starts_with(b"."))
    })
}

/// Returns an operand of an arithmetic instruction, or an argument of a call.
pub(crate) fn operand(instruction: InstructionValue<'_>, index: u32) -> BasicValueEnum<'_> {
    instruction.get_operand(index).and_then(|operand| operand.value()).expect("the instruction has that operand")
}
