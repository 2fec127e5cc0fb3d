//! LLVM's disassembler, which turns machine code into text.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::sync::Once;

use inkwell::llvm_sys::disassembler::{
    LLVMCreateDisasmCPU, LLVMDisasmContextRef, LLVMDisasmDispose, LLVMDisasmInstruction,
};
use inkwell::llvm_sys::target::{LLVMInitializeAMDGPUTargetInfo, LLVMInitializeAMDGPUTargetMC};

use crate::config::Arch;

// `llvm-sys` does not declare this one.
unsafe extern "C" {
    fn LLVMInitializeAMDGPUDisassembler();
}

pub struct Disassembler(LLVMDisasmContextRef);

impl Disassembler {
    pub fn new(arch: Arch) -> Result<Self, String> {
        static INITIALISE: Once = Once::new();
        // SAFETY: they take no arguments, and LLVM allows a target to be registered again.
        INITIALISE.call_once(|| unsafe {
            LLVMInitializeAMDGPUTargetInfo();
            LLVMInitializeAMDGPUTargetMC();
            LLVMInitializeAMDGPUDisassembler();
        });
        let triple = c"amdgcn-amd-amdhsa";
        let cpu = CString::new(arch.name()).map_err(|error| error.to_string())?;
        // SAFETY: both are C strings, and the callbacks are optional.
        let context = unsafe { LLVMCreateDisasmCPU(triple.as_ptr(), cpu.as_ptr(), null_mut(), 0, None, None) };
        if context.is_null() { Err("LLVM has no disassembler for AMDGPU".into()) } else { Ok(Self(context)) }
    }

    /// The text of the first instruction, and its length in words.
    pub fn first(&mut self, code: &[u8]) -> Option<(String, usize)> {
        let mut text = [0_u8; 256];
        // SAFETY: the lengths are those of the buffers, and LLVM only reads the code.
        let size = unsafe {
            let bytes = code.as_ptr().cast_mut();
            LLVMDisasmInstruction(self.0, bytes, code.len() as u64, 0, text.as_mut_ptr().cast(), text.len())
        };
        let text = CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?;
        (size > 0).then(|| (text.trim().into(), size / 4))
    }
}

impl Drop for Disassembler {
    fn drop(&mut self) {
        // SAFETY: the context is live, and not used again.
        unsafe { LLVMDisasmDispose(self.0) };
    }
}
