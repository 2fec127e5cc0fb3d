//! The CPU. A launch returns when the kernel has run, so a fault comes back from the launch.

mod memory;
mod run;

use std::sync::{Arc, OnceLock};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Result;
use crate::backend::{Backend, Executable, Memory};
use crate::build::Request;
use crate::limits::Profile;
use crate::spec::Spec;

/// The threads that help a launching thread. They start on first need, and sleep when idle.
struct Helpers {
    count: usize,
    pool: OnceLock<Option<ThreadPool>>,
}

impl Helpers {
    /// `None` if there are to be none, or the system gives none. The launching thread then does all.
    fn pool(&self) -> Option<&ThreadPool> {
        let start =
            || ThreadPoolBuilder::new().num_threads(self.count).thread_name(|k| format!("quadrille {k}")).build().ok();
        self.pool.get_or_init(|| (self.count > 0).then(start).flatten()).as_ref()
    }
}

/// A device whose arrays are in host memory, and whose kernels the closure compiles.
pub(crate) struct OnHost<F>(pub F);

pub(crate) fn open(spec: &Spec) -> Result<(Profile, Box<dyn Backend>)> {
    let threads = spec.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
    let (profile, helpers) = (Profile::cpu(spec)?, Arc::new(Helpers { count: threads - 1, pool: OnceLock::new() }));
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
