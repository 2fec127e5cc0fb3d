//! Loads a host object file into the process, through ORC.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use inkwell::llvm_sys::core::LLVMCreateMemoryBufferWithMemoryRangeCopy;
use inkwell::llvm_sys::error::{LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage};
use inkwell::llvm_sys::orc2::lljit::{
    LLVMOrcCreateLLJIT, LLVMOrcDisposeLLJIT, LLVMOrcLLJITAddObjectFile, LLVMOrcLLJITGetMainJITDylib,
    LLVMOrcLLJITLookup, LLVMOrcLLJITRef,
};
use quadrille_ir::CompileError;

use crate::compile::internal;
use crate::machine::initialize;
use crate::{Compiled, StageFn};

/// The machine code of one kernel, which is freed when this is dropped.
#[derive(Debug)]
pub struct HostCode {
    jit: LLVMOrcLLJITRef,
    stages: Vec<StageFn>,
}

// SAFETY: after loading, the JIT is touched only to dispose of it, which any thread may do.
unsafe impl Send for HostCode {}
// SAFETY: shared references reach only the function pointers.
unsafe impl Sync for HostCode {}

/// # Safety
/// `error` is null, or an error that nothing else consumes.
unsafe fn consume(error: LLVMErrorRef) -> Result<(), CompileError> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: the error is live, and its message is freed once, after it is copied.
    unsafe {
        let message = LLVMGetErrorMessage(error);
        let problem = internal(CStr::from_ptr(message).to_string_lossy());
        LLVMDisposeErrorMessage(message);
        Err(problem)
    }
}

impl HostCode {
    /// Loads what was compiled for [`Target::Host`](crate::Target::Host).
    ///
    /// # Errors
    /// If the code cannot be linked or mapped.
    pub fn load(compiled: &Compiled) -> Result<Self, CompileError> {
        initialize();
        let mut jit = null_mut();
        // SAFETY: each call gets live handles. The JIT takes over the buffer, and each symbol is a
        // function that was emitted with the signature of `StageFn`.
        unsafe {
            consume(LLVMOrcCreateLLJIT(&raw mut jit, null_mut()))?;
            let mut code = Self { jit, stages: Vec::new() };
            let object = LLVMCreateMemoryBufferWithMemoryRangeCopy(
                compiled.code.as_ptr().cast(),
                compiled.code.len(),
                c"kernel".as_ptr(),
            );
            consume(LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), object))?;
            for stage in &compiled.stages {
                let (name, mut address) = (CString::new(stage.symbol.as_str()).map_err(internal)?, 0);
                consume(LLVMOrcLLJITLookup(jit, &raw mut address, name.as_ptr()))?;
                code.stages.push(std::mem::transmute::<usize, StageFn>(address as usize));
            }
            Ok(code)
        }
    }

    /// The function of each stage, valid for as long as this lives.
    pub fn stages(&self) -> &[StageFn] {
        &self.stages
    }
}

impl Drop for HostCode {
    fn drop(&mut self) {
        // SAFETY: the JIT is live, and no stage is running, since a launch borrows this.
        let _ = unsafe { consume(LLVMOrcDisposeLLJIT(self.jit)) };
    }
}
