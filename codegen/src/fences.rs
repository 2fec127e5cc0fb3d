//! Lets LLVM vectorise a loop that calls the maths library.
//!
//! A fence keeps fast arithmetic apart from the library's, and LLVM cannot vectorise its own intrinsic for that. So the emitter
//! writes `canonicalize` instead, which also hides a float, and this pass makes fences of those once the loops are vectors.

use inkwell::module::Module;
use inkwell::values::BasicValue;

use crate::instructions;

/// The intrinsic that stands for a fence until then.
pub(crate) const STAND_IN: &str = "canonicalize";

pub(crate) fn restore(module: &Module) {
    let builder = module.get_context().create_builder();
    let name = format!("llvm.{STAND_IN}");
    for call in instructions::of(module).into_iter().filter(|&call| instructions::calls(call, &name)) {
        builder.position_before(&call);
        let fence = instructions::unary(module, &builder, "llvm.arithmetic.fence", instructions::operand(call, 0));
        call.replace_all_uses_with(&fence.as_instruction_value().expect("a call is an instruction"));
        call.erase_from_basic_block();
    }
}
