//! Keeps `min` and `max` of floats right on x86.
//!
//! If LLVM 22 knows that one operand of a scalar `minimumnum` or `maximumnum` is not NaN, as it does of `n as f32`,
//! it gives a CPU with AVX-512 the code for `minimum` or `maximum`. That code returns a NaN instead of ignoring it.
//! A vector is not safe either, as LLVM turns a vector operation into a scalar one if its other lanes are unused.
//!
//! So, once nothing more will be folded or vectorised, each operand goes behind a fence. The fence hides what is
//! known of the operand, and costs no instruction. An operation with a constant is selected in another way, which is
//! right and shorter, so it is left alone.

use inkwell::intrinsics::Intrinsic;
use inkwell::module::Module;
use inkwell::values::BasicValue;

use crate::emit::llvm::built;
use crate::instructions;

/// Fences the operands of every `minimumnum` and `maximumnum` in `module`.
pub(crate) fn hide_operands(module: &Module) {
    let builder = module.get_context().create_builder();
    let fence = Intrinsic::find("llvm.arithmetic.fence").expect("LLVM has the fence");
    for call in instructions::of(module) {
        if !instructions::calls(call, "llvm.minimumnum") && !instructions::calls(call, "llvm.maximumnum") {
            continue;
        }
        let operands = [0, 1].map(|index| instructions::operand(call, index));
        if operands.iter().any(BasicValue::is_const) {
            continue;
        }
        builder.position_before(&call);
        for (index, operand) in (0..).zip(operands) {
            let fence = fence.get_declaration(module, &[operand.get_type()]).expect("the fence takes any float");
            let hidden = built(builder.build_call(fence, &[operand.into()], ""));
            call.set_operand(index, hidden.try_as_basic_value().basic().expect("the fence has a result"));
        }
    }
}

#[cfg(test)]
mod tests {
    use inkwell::OptimizationLevel;
    use inkwell::context::Context;
    use inkwell::targets::{self, CodeModel, FileType, RelocMode, TargetTriple};
    use quadrille_ir::Scalar;

    use crate::compile::LlvmTarget;
    use crate::emit::llvm::{Llvm, built};
    use crate::host::Host;
    use crate::machine;

    /// Returns the assembly that `cpu` gets for the first lane of `intrinsic(a, n as ty)`.
    fn assembly(cpu: &str, intrinsic: &str, ty: Scalar, lanes: u32) -> String {
        machine::initialize();
        let triple = TargetTriple::create("x86_64-unknown-linux-gnu");
        let machine = targets::Target::from_triple(&triple)
            .unwrap()
            .create_target_machine(&triple, cpu, "", OptimizationLevel::Default, RelocMode::PIC, CodeModel::Default)
            .unwrap();
        let context = Context::create();
        let module = context.create_module("test");
        let types = Llvm::new(&context, &module, "types", &[], None);
        built(types.builder.build_return(None));
        let params = [types.ty(ty, lanes), types.ty(Scalar::I32, lanes)];
        let ll = Llvm::new(&context, &module, "test", &params, Some(types.ty(ty, 1)));
        let converted = ll.cast(inkwell::values::InstructionOpcode::SIToFP, ll.param(1), params[0]);
        let extreme = ll.intrinsic(intrinsic, &[ll.param(0), converted]);
        let first = if lanes == 1 { extreme } else { ll.extract(extreme, ll.int(Scalar::U32, 0)) };
        built(ll.builder.build_return(Some(&first)));
        Host.optimise(&module, &machine, &[]).unwrap();
        let text = machine.write_to_memory_buffer(&module, FileType::Assembly).unwrap();
        String::from_utf8_lossy(text.as_slice()).into_owned()
    }

    /// The faulty code sorts its operands with `vfpclass`, and never tests the result for a NaN.
    #[test]
    fn code_for_avx_512_replaces_a_nan() {
        for cpu in ["skylake-avx512", "sapphirerapids", "znver4", "znver5"] {
            for intrinsic in ["minimumnum", "maximumnum"] {
                for (ty, lanes) in [(Scalar::F32, 1), (Scalar::F64, 1), (Scalar::F32, 4), (Scalar::F64, 4)] {
                    let code = assembly(cpu, intrinsic, ty, lanes);
                    assert!(code.contains("vcmpunord") && !code.contains("vfpclass"), "for {cpu}:\n{code}");
                }
            }
        }
    }
}
