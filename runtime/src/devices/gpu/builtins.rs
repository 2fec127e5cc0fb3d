//! Launches the runtime's own small kernels, which copy memory and manage fault records. [`Builtin`] describes each of
//! them. A GPU loads them when it first needs one.

use std::panic::Location;

use quadrille_ir::record;
use quadrille_targets::Builtin;

use super::GpuBackend;
use super::command_list::CommandList;
use super::driver::{Handle, LaunchConfig, Module};
use crate::base::Result;
use crate::memory::Runs;

/// The bytes that a thread of a copy moves at once, where both addresses are aligned to that.
const VECTOR_BYTES: u64 = 16;
/// The most blocks that a copy is launched with. That is enough to fill any GPU several times.
const MAX_COPY_GROUPS: u64 = 1 << 15;

/// The bytes that one launch of [`Builtin::Store`] takes as its parameters.
pub(super) const STORED_BYTES: usize = 8 * Builtin::STORED_WORDS;

/// The built-in kernels, loaded on one GPU.
pub(super) struct Builtins {
    configs: Vec<LaunchConfig>,
    _module: Module,
}

impl GpuBackend {
    /// Returns the built-in kernels. The first call loads them and may have to free memory for that, so its caller must
    /// not have locked a fault state or the streams.
    pub fn builtins(&self) -> Result<&Builtins> {
        if let Some(loaded) = self.builtins.get() {
            return Ok(loaded);
        }
        let code = self.platform.builtins()?;
        let loaded = self.retry_with_room(Location::caller(), || {
            // SAFETY: the code was compiled for this GPU.
            let module = unsafe { Module::load(&self.driver, code.clone()) }?;
            // Only a driver's graphs need the last of them.
            let needed =
                Builtin::ALL.iter().filter(|builtin| self.driver.has_graphs() || !matches!(builtin, Builtin::Store));
            let configs = needed.map(|builtin| module.function(builtin.symbol(), builtin.threads(), 0));
            Ok(Builtins { configs: configs.collect::<Result<_>>()?, _module: module })
        })?;
        Ok(self.builtins.get_or_init(|| loaded))
    }

    /// Enqueues a launch of a built-in kernel that runs on one thread.
    ///
    /// # Safety
    /// `params` are the kernel's parameters, and the fault records that they name are live until it has run.
    pub unsafe fn launch_builtin<const N: usize>(
        &self,
        which: Builtin,
        params: [u64; N],
        stream: Handle,
    ) -> Result<()> {
        let config = self.builtins()?.configs[which as usize];
        let mut params = params;
        // SAFETY: as the caller promises.
        unsafe {
            self.driver.launch(config, &mut params.each_mut().map(|word| std::ptr::from_mut(word).cast()), stream)
        }
    }

    /// Enqueues a launch of [`Builtin::Inherit`], which copies a fault from `other` to `record` if its sequence number
    /// is less than `before`.
    ///
    /// # Safety
    /// Both records are live until the kernel has run.
    pub unsafe fn launch_inherit(&self, record: u64, other: u64, before: u64, stream: Handle) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.launch_builtin(Builtin::Inherit, [record, other, before, record::WORDS as u64], stream) }
    }
}

impl Builtins {
    /// Adds a copy to a command list. The copy does nothing if `record` holds a fault when it runs.
    pub fn copy(&self, command_list: &mut CommandList, record: u64, to: u64, from: u64, runs: Runs) {
        let bytes = runs.total() as u64;
        if runs.count > 1 {
            let (config, threads) = self.grid(Builtin::CopyRuns, bytes);
            let [run, to_stride, from_stride] = [runs.bytes, runs.to_stride, runs.from_stride].map(|it| it as u64);
            return command_list.launch(config, None, [record, to, from, run, bytes, to_stride, from_stride, threads]);
        }
        let vectors = if (to | from).is_multiple_of(VECTOR_BYTES) { bytes / VECTOR_BYTES } else { 0 };
        let (config, threads) = self.grid(Builtin::Copy, vectors.max(bytes - vectors * VECTOR_BYTES));
        command_list.launch(config, None, [record, to, from, vectors, bytes, threads]);
    }

    /// Returns the grid for a copy of so many `pieces`, and the number of its threads.
    fn grid(&self, copy: Builtin, pieces: u64) -> (LaunchConfig, u64) {
        let threads = u64::from(copy.threads());
        let groups = pieces.div_ceil(threads).clamp(1, MAX_COPY_GROUPS);
        (LaunchConfig { groups: groups as u32, ..self.configs[copy as usize] }, groups * threads)
    }

    /// Adds launches to a command list that store `values` at `to`, padded with zeros to a multiple of
    /// [`STORED_BYTES`].
    pub fn store(&self, command_list: &mut CommandList, to: u64, values: &[u8]) {
        for (part, address) in values.chunks(STORED_BYTES).zip((to..).step_by(STORED_BYTES)) {
            let mut words = [0u64; Builtin::STORED_WORDS];
            bytemuck::cast_slice_mut(&mut words)[..part.len()].copy_from_slice(part);
            command_list.launch(self.configs[Builtin::Store as usize], None, std::iter::once(address).chain(words));
        }
    }

    /// Adds a launch of [`Builtin::Seal`] to a command list. After it, a fault in `record` stops every stage.
    pub fn seal(&self, command_list: &mut CommandList, record: u64) {
        command_list.launch(self.configs[Builtin::Seal as usize], None, [record]);
    }
}
