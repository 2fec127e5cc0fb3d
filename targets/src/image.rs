//! The form in which a kernel's CPU code is stored, and the loader that makes it executable.

use memmap2::{Mmap, MmapMut};
use quadrille_ir::CompileError;
use serde::{Deserialize, Serialize};

use crate::import_address;

/// The function of a compiled stage. It takes the launch parameters, scratch memory, a fault record and the number of a
/// chunk. It returns 0, or 1 if it has faulted and filled in the record.
pub type StageFn = unsafe extern "C" fn(*const u64, *mut u8, *mut u64, u64) -> u32;

/// The linked code and the constants of one kernel. It runs at any address that starts a page.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Image<'a> {
    /// What is put in memory.
    pub bytes: &'a [u8],
    /// The offset of each stage's function.
    pub stages: Vec<usize>,
    /// The name of each function that the code calls, with the offset at which it expects that function's address.
    pub imports: Vec<(&'a str, usize)>,
}

impl Image<'_> {
    /// Returns the bytes that [`HostCode::load`] takes.
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("the length of every list is known")
    }
}

/// The machine code of one kernel, which is freed when this is dropped.
#[derive(Debug)]
pub struct HostCode {
    stages: Vec<StageFn>,
    _memory: Mmap,
}

fn failed(problem: impl std::fmt::Display) -> CompileError {
    CompileError::Internal(format!("its code cannot be loaded: {problem}"))
}

impl HostCode {
    /// Loads an encoded [`Image`]. Its memory is never writable and executable at once.
    ///
    /// # Errors
    /// If the system gives no such memory.
    pub fn load(encoded: &[u8]) -> Result<Self, CompileError> {
        let image: Image = postcard::from_bytes(encoded).map_err(failed)?;
        let mut memory = MmapMut::map_anon(image.bytes.len().max(1)).map_err(failed)?;
        memory[..image.bytes.len()].copy_from_slice(image.bytes);
        for (name, offset) in image.imports {
            let address = import_address(name).ok_or_else(|| failed(format!("it calls `{name}`")))?;
            memory[offset..][..size_of::<usize>()].copy_from_slice(&address.to_le_bytes());
        }
        let memory = memory.make_exec().map_err(failed)?;
        #[cfg(target_arch = "aarch64")]
        flush_instruction_cache(&memory);
        // SAFETY: a stage's function starts there. Calling it is unsafe.
        let stage = |offset: usize| unsafe { std::mem::transmute::<*const u8, StageFn>(memory[offset..].as_ptr()) };
        Ok(Self { stages: image.stages.into_iter().map(stage).collect(), _memory: memory })
    }

    /// Returns the function of each stage. The functions are valid for as long as `self` lives.
    pub fn stages(&self) -> &[StageFn] {
        &self.stages
    }
}

/// Makes every core fetch `code` afresh. Unlike x86, Arm does not notice by itself that memory has new instructions.
#[cfg(target_arch = "aarch64")]
fn flush_instruction_cache(code: &[u8]) {
    unsafe extern "C" {
        #[cfg(target_vendor = "apple")]
        fn sys_icache_invalidate(start: *const u8, bytes: usize);
        #[cfg(not(target_vendor = "apple"))]
        fn __clear_cache(start: *const u8, end: *const u8);
    }
    // SAFETY: the range is mapped.
    unsafe {
        #[cfg(target_vendor = "apple")]
        sys_icache_invalidate(code.as_ptr(), code.len());
        #[cfg(not(target_vendor = "apple"))]
        __clear_cache(code.as_ptr(), code.as_ptr_range().end);
    }
}
