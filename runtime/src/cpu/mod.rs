//! The CPU. A launch returns when the kernel has run, so a fault comes back from the launch.

mod claims;
mod copies;
mod memory;
mod pool;
mod run;

use std::sync::Arc;

use self::copies::Copies;
use self::pool::Pool;
use crate::Result;
use crate::backend::{Backend, Executable, Memory};
use crate::build::Request;
use crate::limits::Profile;
use crate::spec::Spec;

/// The threads that help a device's launches, and the memory that they accumulate in.
struct Helpers {
    pool: Pool,
    copies: Copies,
}

/// A device whose arrays are in host memory, and whose kernels the closure compiles.
pub(crate) struct OnHost<F>(pub F);

pub(crate) fn open(spec: &Spec) -> Result<(Profile, Box<dyn Backend>)> {
    let threads = spec.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
    let (profile, helpers) =
        (Profile::cpu(spec)?, Arc::new(Helpers { pool: Pool::new(threads - 1), copies: Copies::default() }));
    let compile = move |request: &Request, profile: &Profile| -> Result<Box<dyn Executable>> {
        Ok(Box::new(run::CpuKernel::new(request, profile, helpers.clone())?))
    };
    Ok((profile, Box::new(OnHost(compile))))
}

impl<F: Fn(&Request, &Profile) -> Result<Box<dyn Executable>> + Send + Sync> Backend for OnHost<F> {
    fn allocate(&self, bytes: usize) -> Result<Memory> {
        memory::allocate(bytes)
    }

    unsafe fn free(&self, memory: &Memory) {
        // SAFETY: as the caller promises.
        unsafe { memory::free(memory) };
    }

    unsafe fn write(&self, memory: &mut Memory, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        // SAFETY: the memory is live and initialised, and is borrowed exclusively.
        fill(unsafe { std::slice::from_raw_parts_mut(memory::pointer(memory), memory.bytes) });
        Ok(())
    }

    unsafe fn read(&self, memory: &Memory, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        // SAFETY: the memory is live and initialised, and a kernel that writes it would borrow it.
        take(unsafe { std::slice::from_raw_parts(memory::pointer(memory), memory.bytes) });
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        Ok(())
    }

    fn compile(&self, request: &Request, profile: &Profile) -> Result<Box<dyn Executable>> {
        self.0(request, profile)
    }
}
