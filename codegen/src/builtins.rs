//! Compiles each [`Builtin`]. They use the fault record, which the language cannot name, so `builtins.ll` has them as
//! LLVM's IR.

use std::sync::{Mutex, PoisonError};

use inkwell::attributes::AttributeLoc;
use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::FileType;
use inkwell::values::InstructionOpcode;
use quadrille_ir::{CompileError, Scalar, record};
use quadrille_targets::{Builtin, GpuTarget, Vendor};

use crate::compile::{LlvmTarget, internal};
use crate::emit::llvm::{Llvm, V, built};
use crate::gpu::{Dialect, GLOBAL};
use crate::machine::Machine;
use crate::{amd_linker, amdgpu, nvptx};

const _: () = assert!(
    record::SITE == 0 && record::FIRST == 1 && record::LATEST == 2 && record::PAUSED == 1 << 62,
    "`builtins.ll` has the numbers"
);

/// Compiles all the built-in kernels into one module: PTX with a closing NUL, or an AMD code object. Each process does
/// that once for a target.
///
/// # Errors
/// If LLVM reports an error.
pub fn compile_builtins(target: GpuTarget) -> Result<Vec<u8>, CompileError> {
    static COMPILED: Mutex<Vec<(GpuTarget, Vec<u8>)>> = Mutex::new(Vec::new());
    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, code)) = compiled.iter().find(|known| known.0 == target) {
        return Ok(code.clone());
    }
    Ok(compiled.push_mut((target, compile_anew(target)?)).1.clone())
}

fn compile_anew(target: GpuTarget) -> Result<Vec<u8>, CompileError> {
    match target.vendor {
        Vendor::Amd => {
            let object = compile_for(&amdgpu::Amdgpu(target), FileType::Object)?;
            amd_linker::shared_object(&object).map_err(internal)
        }
        Vendor::Vulkan(_) => Err(internal("it makes no SPIR-V")),
        Vendor::Nvidia(_) => {
            let ptx = compile_for(&nvptx::Nvptx(target), FileType::Assembly)?;
            Ok(ptx.into_iter().take_while(|&byte| byte != 0).chain([0]).collect())
        }
    }
}

fn compile_for(target: &(impl LlvmTarget + Dialect), kind: FileType) -> Result<Vec<u8>, CompileError> {
    let machine = Machine::new(target.description())?;
    let context = Context::create();
    let text = MemoryBuffer::create_from_memory_range_copy(include_bytes!("builtins.ll"), "builtins");
    let module = context.create_module_from_ir(text).map_err(internal)?;
    module.set_triple(&machine.get_triple());
    module.set_data_layout(&machine.get_target_data().get_data_layout());
    Builtin::ALL.into_iter().for_each(|builtin| emit(builtin, target, &context, &module));
    module.run_passes("verify,default<Os>", &machine, PassBuilderOptions::create()).map_err(internal)?;
    Ok(machine.write_to_memory_buffer(&module, kind).map_err(internal)?.as_slice().to_vec())
}

/// Adds the kernel, which calls its body with the number of its thread.
fn emit<'c, D: Dialect>(builtin: Builtin, dialect: &D, context: &'c Context, module: &Module<'c>) {
    if let Builtin::Store = builtin {
        return emit_store(dialect, context, module);
    }
    let name = format!("{}_body", builtin.symbol());
    let count = module.get_function(&name).expect("`builtins.ll` has each body").count_params() as usize - 1;
    let ll = Llvm::new(context, module, builtin.symbol(), &vec![context.i64_type().into(); count], None);
    dialect.mark_kernel(&ll, builtin.threads());
    ll.add_attribute(AttributeLoc::Function, "optsize");
    let [block, thread] = D::IDS.map(|id| {
        ll.cast(InstructionOpcode::ZExt, ll.call_for(id, &[], &[], ll.ty(Scalar::U32, 1)), ll.ty(Scalar::U64, 1))
    });
    let first = ll.binary(InstructionOpcode::Mul, block, ll.int(Scalar::U64, builtin.threads()));
    let own = ll.binary(InstructionOpcode::Add, first, thread);
    let arguments: Vec<V> = std::iter::once(own).chain((0..count).map(|number| ll.param(number))).collect();
    ll.call(&name, &[], &arguments, None);
    built(ll.builder.build_return(None));
}

fn emit_store<'c>(dialect: &impl Dialect, context: &'c Context, module: &Module<'c>) {
    let mut types = vec![context.ptr_type(GLOBAL.into()).into()];
    types.resize(1 + Builtin::STORED_WORDS, context.i64_type().into());
    let ll = Llvm::new(context, module, Builtin::Store.symbol(), &types, None);
    dialect.mark_kernel(&ll, Builtin::Store.threads());
    for word in 0..Builtin::STORED_WORDS {
        ll.store(ll.byte_offset(ll.param(0).into_pointer_value(), 8 * word as u64), ll.param(1 + word));
    }
    built(ll.builder.build_return(None));
}
