//! Drives LLVM for any of our targets: it builds a module, verifies it, optimises it and emits code.

use std::cell::RefCell;
use std::ffi::{CStr, c_void};

use inkwell::context::Context;
use inkwell::llvm_sys::prelude::LLVMDiagnosticInfoRef;
use inkwell::llvm_sys::{LLVMDiagnosticSeverity, core};
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{FileType, TargetMachine};
use quadrille_ir::CompileError;
use quadrille_ir::backend::{Capabilities, Compiled, Compiler, Listing, StageInterface};
use quadrille_ir::schedule::{Schedule, Stage};
use quadrille_targets::Target;

use crate::emit::routines;
use crate::machine::{Description, Machine, llvm_version};
use crate::objects;

/// The steps of a compilation that differ between LLVM's targets.
pub(crate) trait LlvmTarget: std::fmt::Debug + Send + Sync {
    /// Returns the processor that it compiles for.
    fn target(&self) -> Target;
    /// Returns what LLVM is told of the machine.
    fn description(&self) -> Description;
    /// Adds a stage to `module`, as a function called `symbol`.
    fn emit_stage<'c>(
        &self,
        context: &'c Context,
        module: &Module<'c>,
        schedule: &Schedule,
        stage: &Stage,
        symbol: String,
    ) -> StageInterface;
    /// Runs LLVM's passes and then ours. The serial loops of the functions that `vectorised` names may become vectors.
    fn optimise(&self, module: &Module, machine: &TargetMachine, vectorised: &[&str]) -> Result<(), CompileError>;
    /// Returns the code that a device loads, and its listing if that is wanted.
    fn assemble(&self, writer: &Writer, with_listing: bool) -> Result<(Vec<u8>, Option<Listing>), CompileError>;
}

/// The compiler for one of LLVM's targets.
#[derive(Debug)]
pub(crate) struct LlvmCompiler<T>(pub T);

impl<T: LlvmTarget> Compiler for LlvmCompiler<T> {
    fn name(&self) -> &'static str {
        self.0.target().name()
    }

    fn capabilities(&self) -> Capabilities {
        self.0.target().capabilities()
    }

    fn fingerprint(&self) -> String {
        format!("{} {:?}", llvm_version(), self.0.description())
    }

    fn compile(&self, schedule: &Schedule, with_listing: bool) -> Result<Compiled, CompileError> {
        let part = |part: &Part| compile(&self.0, schedule, part, with_listing);
        match self.0.target() {
            Target::Cpu(cpu) => objects::compile_side_by_side(cpu.architecture, schedule, part),
            Target::Gpu(_) => part(&Part::Stages((0..schedule.stages().len()).collect())),
        }
    }
}

pub(crate) fn internal(problem: impl std::fmt::Display) -> CompileError {
    CompileError::Internal(format!("LLVM: {problem}"))
}

/// What one module holds of a kernel. Each variant has the numbers of some stages.
pub(crate) enum Part {
    /// The stages, without the routines that they call.
    Stages(Vec<usize>),
    /// Those routines alone.
    Routines(Vec<usize>),
}

impl Part {
    /// Returns the numbers of the stages whose code it holds.
    pub fn stages(&self) -> &[usize] {
        if let Self::Stages(numbers) = self { numbers } else { &[] }
    }
}

/// Returns the name of the function of the stage with this `number`. It has only ASCII, as PTX allows nothing else.
pub(crate) fn symbol(schedule: &Schedule, number: usize) -> String {
    let name: String =
        schedule.name().chars().filter(|&letter| letter.is_ascii_alphanumeric() || letter == '_').collect();
    format!("kernel_{name}_{number}")
}

/// Compiles a part of a kernel.
fn compile(
    target: &dyn LlvmTarget,
    schedule: &Schedule,
    part: &Part,
    with_listing: bool,
) -> Result<Compiled, CompileError> {
    let errors = RefCell::new(Vec::<String>::new());
    let machine = Machine::new(target.description())?;
    let context = Context::create();
    // SAFETY: `errors` outlives the context, and has the type that `collect` expects.
    unsafe {
        core::LLVMContextSetDiagnosticHandler(context.raw(), Some(collect), (&raw const errors).cast_mut().cast())
    };
    let module = context.create_module(schedule.name());
    module.set_triple(&machine.get_triple());
    module.set_data_layout(&machine.get_target_data().get_data_layout());

    let emit_stage = |(number, stage)| target.emit_stage(&context, &module, schedule, stage, symbol(schedule, number));
    let (Part::Stages(numbers) | Part::Routines(numbers)) = part;
    let own = || numbers.iter().map(|&number| (number, &schedule.stages()[number]));
    let stages: Vec<StageInterface> = own().map(emit_stage).collect();
    match part {
        Part::Stages(_) => routines::remove_bodies(&module, &machine)?,
        Part::Routines(_) => routines::remove_stages(&module),
    }
    module.verify().map_err(internal)?;
    let vectorised = own().zip(&stages).filter(|((_, stage), _)| stage.grid.inner_vectors);
    let vectorised: Vec<&str> = vectorised.map(|(_, interface)| interface.symbol.as_str()).collect();
    target.optimise(&module, &machine, &vectorised)?;
    if cfg!(debug_assertions) {
        module.verify().map_err(internal)?;
    }

    let llvm = with_listing.then(|| ("ll".to_owned(), module.print_to_string().to_bytes().to_vec()));
    let writer = Writer { module: &module, machine: &machine, errors: &errors };
    let (code, mut listing) = target.assemble(&writer, with_listing)?;
    listing.iter_mut().zip(llvm).for_each(|(listing, llvm)| listing.files.push(llvm));
    Ok(Compiled { code, stages, listing })
}

/// Runs a pipeline of LLVM's passes on a module.
pub(crate) fn run_passes(module: &Module, machine: &TargetMachine, passes: &str) -> Result<(), CompileError> {
    module.run_passes(passes, machine, PassBuilderOptions::create()).map_err(internal)
}

/// Writes the machine code of an optimised module.
pub(crate) struct Writer<'a, 'c> {
    module: &'a Module<'c>,
    machine: &'a TargetMachine,
    /// The errors that LLVM has reported.
    errors: &'a RefCell<Vec<String>>,
}

impl Writer<'_, '_> {
    /// Returns whether the module has no function.
    pub fn is_empty(&self) -> bool {
        self.module.get_first_function().is_none()
    }

    /// Returns the assembly. Nothing can be written after this, as writing changes a module.
    pub fn only_assembly(&self) -> Result<String, CompileError> {
        self.assembly_of(self.module)
    }

    /// Returns an object file, and a listing of its assembly if that is wanted.
    ///
    /// A copy of a module can give other code than its original. So both are written from copies: then the listing is
    /// the code, and asking for it changes nothing.
    pub fn object(&self, with_listing: bool) -> Result<(Vec<u8>, Option<Listing>), CompileError> {
        let assembly = with_listing.then(|| self.assembly_of(&self.module.clone())).transpose()?;
        let listing =
            assembly.map(|assembly| Listing { files: vec![("s".to_owned(), assembly.clone().into_bytes())], assembly });
        Ok((self.write(&self.module.clone(), FileType::Object)?, listing))
    }

    fn assembly_of(&self, module: &Module) -> Result<String, CompileError> {
        Ok(String::from_utf8_lossy(&self.write(module, FileType::Assembly)?).trim_end_matches('\0').to_owned())
    }

    fn write(&self, module: &Module, kind: FileType) -> Result<Vec<u8>, CompileError> {
        let buffer = self.machine.write_to_memory_buffer(module, kind).map_err(internal)?;
        // AMD's back end reports success even after an error.
        self.errors.borrow().first().map_or_else(|| Ok(buffer.as_slice().to_vec()), |error| Err(internal(error)))
    }
}

/// Collects the errors that LLVM reports. Without such a handler, LLVM exits the process on an error.
extern "C" fn collect(info: LLVMDiagnosticInfoRef, errors: *mut c_void) {
    // SAFETY: LLVM passes a live diagnostic, and the pointer that `compile` gave it.
    unsafe {
        if core::LLVMGetDiagInfoSeverity(info) == LLVMDiagnosticSeverity::LLVMDSError {
            let message = core::LLVMGetDiagInfoDescription(info);
            (*errors.cast::<RefCell<Vec<String>>>())
                .borrow_mut()
                .push(CStr::from_ptr(message).to_string_lossy().into_owned());
            core::LLVMDisposeMessage(message);
        }
    }
}
