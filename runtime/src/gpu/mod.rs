//! GPUs, over either driver. A launch only enqueues, so a fault is found by the next wait.

mod cuda;
mod driver;
mod faults;
mod hip;
mod hip_api;
mod prints;
mod run;
mod spill;

use std::sync::Arc;

pub(crate) use self::cuda::Cuda;
use self::driver::{Driver, Owned};
use self::faults::Faults;
pub(crate) use self::faults::Writer;
pub(crate) use self::hip::Hip;
use self::prints::Prints;
use crate::backend::{Backend, Executable, Memory};
use crate::build::Request;
use crate::error::try_filled;
use crate::limits::Profile;
use crate::spec::Spec;
use crate::{Error, Result};

struct Gpu<D: Driver> {
    driver: Arc<D>,
    /// What errors call it.
    name: String,
    faults: Faults<D>,
    prints: Prints<D>,
}

pub(crate) fn open<D: Driver>(spec: &Spec) -> Result<(Profile, Box<dyn Backend>)> {
    let (kind, number) = (&spec.name, spec.selector.as_deref().unwrap_or("0"));
    let ordinal = number.parse().map_err(|_| {
        Error::invalid(format!("`{kind}:` needs the number of a GPU, such as `{kind}:0`, not `{number}`"))
    })?;
    let device = format!("{kind}:{ordinal}");
    let (driver, target, limits) =
        D::open(ordinal).map_err(|reason| Error::Unavailable { device: device.clone(), reason })?;
    let profile = Profile { limits, ..Profile::gpu(format!("{device} ({})", target.name), target) }
        .with_options(spec, limits.shared_bytes)?;
    let gpu = Gpu {
        driver: Arc::new(driver),
        name: profile.name.clone(),
        faults: Faults::default(),
        prints: Prints::default(),
    };
    Ok((profile, Box::new(Arc::new(gpu))))
}

impl<D: Driver> Gpu<D> {
    /// Zeros, padded to whole words so that a narrow atomic stays inside them.
    fn zeroed(&self, bytes: usize) -> Result<Owned<D>> {
        let padded = bytes.max(1).next_multiple_of(8);
        let address = self
            .driver
            .allocate(padded)?
            .ok_or_else(|| Error::OutOfMemory { device: self.name.clone(), requested: bytes })?;
        let owned = Owned { driver: self.driver.clone(), address, bytes: padded };
        // SAFETY: that many bytes were just allocated.
        unsafe { self.driver.clear(address, padded) }?;
        Ok(owned)
    }
}

impl<D: Driver> Backend for Arc<Gpu<D>> {
    fn allocate(&self, bytes: usize) -> Result<Memory> {
        Ok(Memory { address: self.zeroed(bytes)?.release(), bytes, writers: Vec::new() })
    }

    unsafe fn free(&self, memory: &Memory) {
        // SAFETY: as the caller promises.
        unsafe { self.driver.free(memory.address) };
    }

    unsafe fn write(&self, memory: &mut Memory, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        let mut staged = try_filled(0, memory.bytes)?;
        fill(&mut staged);
        memory.writers.clear();
        // SAFETY: the memory has that many bytes.
        if staged.is_empty() { Ok(()) } else { unsafe { self.driver.upload(memory.address, &staged) } }
    }

    unsafe fn read(&self, memory: &Memory, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.sync()?;
        self.faults.check_writers(&memory.writers)?;
        let mut staged = try_filled(0, memory.bytes)?;
        if !staged.is_empty() {
            // SAFETY: the memory has that many bytes.
            unsafe { self.driver.download(memory.address, &mut staged) }?;
        }
        take(&staged);
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        self.driver.synchronize()?;
        self.prints.show()?;
        self.faults.take_own()
    }

    fn compile(&self, request: &Request, profile: &Profile) -> Result<Box<dyn Executable>> {
        Ok(Box::new(run::GpuKernel::new(self.clone(), request, profile)?))
    }
}
