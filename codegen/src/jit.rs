//! Loads a kernel's object files into the process, through LLVM's ORC JIT.
//!
//! All kernels share one JIT, since a JIT takes 250 KiB. Each kernel has a library of its own in that JIT, since the
//! symbols of different kernels can have the same names.

use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};

use inkwell::llvm_sys::core::LLVMCreateMemoryBufferWithMemoryRangeCopy;
use inkwell::llvm_sys::error::{LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage};
use inkwell::llvm_sys::orc2::lljit::{self, LLVMOrcLLJITRef};
use inkwell::llvm_sys::orc2::{self, LLVMOrcJITDylibRef};
use quadrille_ir::CompileError;
use quadrille_ir::backend::StageInterface;

use crate::StageFn;
use crate::compile::internal;
use crate::machine::initialize;

#[derive(Clone, Copy, Debug)]
struct Library(LLVMOrcJITDylibRef);

// SAFETY: it is used only under the lock of the JIT, which belongs to no thread.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

struct Jit {
    /// Null until the first kernel is loaded.
    handle: LLVMOrcLLJITRef,
    libraries: usize,
    /// The libraries that have been emptied, for reuse. LLVM's C interface cannot remove a library.
    spare: Vec<Library>,
}

// SAFETY: as for a library.
unsafe impl Send for Jit {}

/// The machine code of one kernel, which is freed when this is dropped.
#[derive(Debug)]
pub struct HostCode {
    library: Library,
    stages: Vec<StageFn>,
}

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

type Reply = mpsc::Sender<Result<u64, CompileError>>;

/// Receives the result of [`Jit::look_up`] from LLVM, and sends it to the caller that waits.
extern "C" fn found(error: LLVMErrorRef, symbols: orc2::LLVMOrcCSymbolMapPairs, _: usize, reply: *mut c_void) {
    // SAFETY: LLVM calls this once, with the box that `look_up` gave it, and with an error or else the one symbol.
    let _ = unsafe { Box::from_raw(reply.cast::<Reply>()).send(consume(error).map(|()| (*symbols).Sym.Address)) };
}

impl Jit {
    fn lock() -> MutexGuard<'static, Self> {
        static JIT: Mutex<Jit> = Mutex::new(Jit { handle: null_mut(), libraries: 0, spare: Vec::new() });
        JIT.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns an empty library, whose code can call the process's functions, such as `memcpy`.
    fn library(&mut self) -> Result<Library, CompileError> {
        if let Some(library) = self.spare.pop() {
            return Ok(library);
        }
        let name = CString::new(format!("kernel {}", self.libraries)).map_err(internal)?;
        let mut generator = null_mut();
        // SAFETY: each call gets live handles, the name is new, and the library takes over the generator.
        unsafe {
            if self.handle.is_null() {
                initialize();
                consume(lljit::LLVMOrcCreateLLJIT(&raw mut self.handle, null_mut()))?;
            }
            let session = lljit::LLVMOrcLLJITGetExecutionSession(self.handle);
            let prefix = lljit::LLVMOrcLLJITGetGlobalPrefix(self.handle);
            consume(orc2::LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(
                &raw mut generator,
                prefix,
                None,
                null_mut(),
            ))?;
            let library = orc2::LLVMOrcExecutionSessionCreateBareJITDylib(session, name.as_ptr());
            orc2::LLVMOrcJITDylibAddGenerator(library, generator);
            self.libraries += 1;
            Ok(Library(library))
        }
    }

    /// Returns the address of a symbol. The first lookup links the symbol's object file.
    fn look_up(&mut self, library: Library, symbol: &str) -> Result<u64, CompileError> {
        let symbol = CString::new(symbol).map_err(internal)?;
        let (reply, answer): (Reply, _) = mpsc::channel();
        // SAFETY: the handles are live, and so are the two lists of one item. The lookup takes over the name.
        unsafe {
            let name = lljit::LLVMOrcLLJITMangleAndIntern(self.handle, symbol.as_ptr());
            let mut place = orc2::LLVMOrcCJITDylibSearchOrderElement {
                JD: library.0,
                JDLookupFlags: orc2::LLVMOrcJITDylibLookupFlags::LLVMOrcJITDylibLookupFlagsMatchAllSymbols,
            };
            let required = orc2::LLVMOrcSymbolLookupFlags::LLVMOrcSymbolLookupFlagsRequiredSymbol;
            let mut wanted = orc2::LLVMOrcCLookupSetElement { Name: name, LookupFlags: required };
            let session = lljit::LLVMOrcLLJITGetExecutionSession(self.handle);
            let kind = orc2::LLVMOrcLookupKind::LLVMOrcLookupKindStatic;
            orc2::LLVMOrcExecutionSessionLookup(
                session,
                kind,
                &raw mut place,
                1,
                &raw mut wanted,
                1,
                found,
                Box::into_raw(Box::new(reply)).cast(),
            );
        }
        answer.recv().map_err(internal)?
    }
}

impl HostCode {
    /// Loads what was compiled by [`host_compiler`](crate::host_compiler).
    ///
    /// # Errors
    /// If the code cannot be linked or mapped.
    pub fn load(objects: &[u8], stages: &[StageInterface]) -> Result<Self, CompileError> {
        let mut code = Self { library: Jit::lock().library()?, stages: Vec::new() };
        let mut jit = Jit::lock();
        // SAFETY: the JIT takes over each buffer, and each symbol is a function that was emitted with the signature
        // of `StageFn`.
        unsafe {
            for object in crate::objects::of(objects) {
                let object =
                    LLVMCreateMemoryBufferWithMemoryRangeCopy(object.as_ptr().cast(), object.len(), c"kernel".as_ptr());
                consume(lljit::LLVMOrcLLJITAddObjectFile(jit.handle, code.library.0, object))?;
            }
            for stage in stages {
                code.stages
                    .push(std::mem::transmute::<usize, StageFn>(jit.look_up(code.library, &stage.symbol)? as usize));
            }
        }
        Ok(code)
    }

    /// Returns the function of each stage. The functions are valid for as long as `self` lives.
    pub fn stages(&self) -> &[StageFn] {
        &self.stages
    }
}

impl Drop for HostCode {
    fn drop(&mut self) {
        let mut jit = Jit::lock();
        // SAFETY: the library is live, and no stage is running, since a launch borrows this.
        if unsafe { consume(orc2::LLVMOrcJITDylibClear(self.library.0)) }.is_ok() {
            jit.spare.push(self.library);
        }
    }
}
