//! Finds and builds instructions in a module, for the passes that run after LLVM's own.

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::builder::Builder;
use inkwell::intrinsics::Intrinsic;
use inkwell::module::Module;
use inkwell::types::BasicType;
use inkwell::values::{BasicValueEnum, CallSiteValue, InstructionValue};

use crate::emit::llvm::built;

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

/// Builds a call of an `intrinsic` whose result has the type of its one operand.
pub(crate) fn unary<'c>(
    module: &Module<'c>,
    builder: &Builder<'c>,
    intrinsic: &str,
    operand: BasicValueEnum<'c>,
) -> BasicValueEnum<'c> {
    let callee = Intrinsic::find(intrinsic).and_then(|own| own.get_declaration(module, &[operand.get_type()]));
    let call = built(builder.build_call(callee.expect("LLVM has that intrinsic"), &[operand.into()], ""));
    call.try_as_basic_value().unwrap_basic()
}

/// Builds assembly that has no effect, and whose result has the type of its first operand.
pub(crate) fn pure_assembly<'c>(
    module: &Module<'c>,
    builder: &Builder<'c>,
    text: &str,
    constraints: &str,
    operands: &[BasicValueEnum<'c>],
) -> BasicValueEnum<'c> {
    let context = module.get_context();
    let types: Vec<_> = operands.iter().map(|operand| operand.get_type().into()).collect();
    let ty = operands[0].get_type().fn_type(&types, false);
    let code = context.create_inline_asm(ty, text.to_owned(), constraints.to_owned(), false, false, None, false);
    let operands: Vec<_> = operands.iter().map(|&operand| operand.into()).collect();
    let call = built(builder.build_indirect_call(ty, code, &operands, ""));
    // With the value 0, `memory` says that none is touched.
    for name in ["memory", "nounwind", "willreturn"] {
        let attribute = context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), 0);
        call.add_attribute(AttributeLoc::Function, attribute);
    }
    call.try_as_basic_value().basic().expect("the assembly has a result")
}
