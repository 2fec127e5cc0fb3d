//! The small kernels that the runtime launches for itself on a GPU. Most of them stop the work that is queued behind a
//! fault. They use the fault record, which the language cannot name, so `builtins.ll` has them as LLVM's IR.

use inkwell::attributes::AttributeLoc;
use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::FileType;
use inkwell::values::InstructionOpcode;
use quadrille_ir::{CompileError, Scalar, record};

use crate::compile::{LlvmTarget, internal};
use crate::emit::llvm::{Llvm, V, built};
use crate::gpu::{Dialect, GLOBAL};
use crate::machine::Machine;
use crate::{GpuTarget, Vendor, amdgpu, link, nvptx};

const _: () = assert!(
    record::SITE == 0 && record::FIRST == 1 && record::LATEST == 2 && record::PAUSED == 1 << 62,
    "`builtins.ll` has the numbers"
);

/// One of the runtime's own kernels. Every parameter is a `u64`.
#[derive(Clone, Copy, Debug)]
pub enum Builtin {
    /// `(record, to, from, vectors, bytes, threads)` copies `bytes` unless the record has a fault. The first
    /// `vectors` pieces of 16 bytes must be aligned. `threads` counts the threads of the whole grid.
    Copy,
    /// `(record, to, from, run_bytes, bytes, to_stride, from_stride, threads)` copies `bytes` in runs of `run_bytes`,
    /// unless the record has a fault. A stride is the distance from the start of one run to the start of the next.
    CopyRuns,
    /// `(record)` makes a fault in the record stop even a stage that has the same sequence number.
    Seal,
    /// `(record, flag)` does what `Seal` does. If the byte at `flag` is 0, it also stops every stage until `Resume`.
    Pause,
    /// `(record, flag)` undoes the `Pause` that had the same `flag`.
    Resume,
    /// `(record, other, before, words)` copies the record `other` to `record`, if `record` is empty and `other` has a
    /// fault whose sequence number is less than `before`.
    Inherit,
    /// `(record, sequence number)` empties the record if it has inherited the fault with that sequence number.
    Disown,
    /// `(to, words..)` stores its [`Builtin::STORED_WORDS`] words at an address. It alone takes no record.
    Store,
}

impl Builtin {
    /// Every built-in kernel, in the order of their discriminants.
    pub const ALL: [Self; 8] =
        [Self::Copy, Self::CopyRuns, Self::Seal, Self::Pause, Self::Resume, Self::Inherit, Self::Disown, Self::Store];
    /// How many words one launch of [`Builtin::Store`] stores.
    pub const STORED_WORDS: usize = 64;

    /// Returns the name of the kernel's function.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Copy => "quadrille_copy",
            Self::CopyRuns => "quadrille_copy_runs",
            Self::Seal => "quadrille_seal",
            Self::Pause => "quadrille_pause",
            Self::Resume => "quadrille_resume",
            Self::Inherit => "quadrille_inherit",
            Self::Disown => "quadrille_disown",
            Self::Store => "quadrille_store",
        }
    }

    /// Returns the number of threads in each of the kernel's blocks.
    pub fn threads(self) -> u32 {
        if let Self::Copy | Self::CopyRuns = self { 128 } else { 1 }
    }

    /// Compiles all the built-in kernels into one module: PTX with a closing NUL, or an AMD code object.
    ///
    /// # Errors
    /// If LLVM reports an error.
    pub fn compile_all(target: GpuTarget) -> Result<Vec<u8>, CompileError> {
        match target.vendor {
            Vendor::Amd => {
                let object = Self::compile_for(&amdgpu::Amdgpu(target), FileType::Object)?;
                link::shared_object(&object).map_err(internal)
            }
            Vendor::Nvidia(_) => {
                let ptx = Self::compile_for(&nvptx::Nvptx(target), FileType::Assembly)?;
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
        Self::ALL.into_iter().for_each(|builtin| builtin.emit(target, &context, &module));
        module.run_passes("verify,default<Os>", &machine, PassBuilderOptions::create()).map_err(internal)?;
        Ok(machine.write_to_memory_buffer(&module, kind).map_err(internal)?.as_slice().to_vec())
    }

    /// Adds the kernel, which calls its body with the number of its thread.
    fn emit<'c, D: Dialect>(self, dialect: &D, context: &'c Context, module: &Module<'c>) {
        if let Self::Store = self {
            return emit_store(dialect, context, module);
        }
        let name = format!("{}_body", self.symbol());
        let count = module.get_function(&name).expect("`builtins.ll` has each body").count_params() as usize - 1;
        let ll = Llvm::new(context, module, self.symbol(), &vec![context.i64_type().into(); count], None);
        dialect.mark_kernel(&ll, self.threads());
        ll.add_attribute(AttributeLoc::Function, "optsize");
        let [block, thread] = D::IDS.map(|id| {
            ll.cast(InstructionOpcode::ZExt, ll.call_for(id, &[], &[], ll.ty(Scalar::U32, 1)), ll.ty(Scalar::U64, 1))
        });
        let first = ll.binary(InstructionOpcode::Mul, block, ll.int(Scalar::U64, self.threads()));
        let own = ll.binary(InstructionOpcode::Add, first, thread);
        let arguments: Vec<V> = std::iter::once(own).chain((0..count).map(|number| ll.param(number))).collect();
        ll.call(&name, &[], &arguments, None);
        built(ll.builder.build_return(None));
    }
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
