//! Keeps a pool of LLVM's target machines, since setting one up takes as long as compiling a small kernel.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::{Mutex, Once, PoisonError};

use inkwell::OptimizationLevel;
use inkwell::targets::{self, CodeModel, InitializationConfig, RelocMode, TargetMachine, TargetTriple};
use quadrille_ir::CompileError;

use crate::compile::internal;

/// Registers all the targets with LLVM. They are registered together and only once, as LLVM's registry has no lock.
pub(crate) fn initialize() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        targets::Target::initialize_all(&InitializationConfig {
            disassembler: false,
            ..InitializationConfig::default()
        })
    });
}

/// What LLVM is told of a machine. With LLVM's version, this decides the code as much as the IR does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Description {
    pub triple: String,
    pub processor: String,
    pub features: String,
}

struct Idle(Description, TargetMachine);

// SAFETY: a target machine belongs to no thread, and only one thread uses it at a time.
unsafe impl Send for Idle {}

static IDLE: Mutex<Vec<Idle>> = Mutex::new(Vec::new());

/// A target machine, on loan to one compilation.
pub(crate) struct Machine(ManuallyDrop<Idle>);

impl Machine {
    pub fn new(target: Description) -> Result<Self, CompileError> {
        let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
        let known = idle.iter().position(|machine| machine.0 == target).map(|k| idle.swap_remove(k));
        drop(idle);
        known.map_or_else(|| create(&target).map(|machine| Idle(target, machine)), Ok).map(ManuallyDrop::new).map(Self)
    }
}

impl Deref for Machine {
    type Target = TargetMachine;

    fn deref(&self) -> &TargetMachine {
        &self.0.1
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        IDLE.lock().unwrap_or_else(PoisonError::into_inner).push(unsafe { ManuallyDrop::take(&mut self.0) });
    }
}

/// Returns the version of the LLVM library that is loaded, such as `22.1.8`.
pub fn llvm_version() -> String {
    let (major, minor, patch) = inkwell::support::get_llvm_version();
    format!("{major}.{minor}.{patch}")
}

fn create(Description { triple, processor, features }: &Description) -> Result<TargetMachine, CompileError> {
    initialize();
    let triple = TargetTriple::create(triple);
    let found = targets::Target::from_triple(&triple).map_err(internal)?;
    let machine = found.create_target_machine(
        &triple,
        processor,
        features,
        OptimizationLevel::Default,
        RelocMode::PIC,
        CodeModel::Default,
    );
    machine.ok_or_else(|| internal(format!("no target machine for {processor}")))
}
