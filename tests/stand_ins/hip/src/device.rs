//! One device: its memory, its modules and its launches.

use std::collections::BTreeMap;

use stand_in_common::gpu::Gpu;
pub use stand_in_common::machine::Handle;
use stand_in_common::machine::{Launch, dead, new_addresses};

use crate::config::{Config, LDS_BYTES, MULTIPROCESSORS, RESIDENT_THREADS};
use crate::execute::{self, Shape};
use crate::load::{CodeObject, Kernel};
use crate::memory::{Memory, garbage};
use crate::status::{Failure, LAUNCH_FAILED, NO_BINARY_FOR_GPU, NOT_FOUND, Result};

/// The real runtime recurses once for each node of a chain, and crashes on a long one. This limit and the next are
/// lower than its own, so that a test reaches them quickly.
const MAX_CHAIN: usize = 2000;
/// Each update of a graph takes an argument slot, until the executable graph is destroyed.
const ARGUMENT_SLOTS: usize = 1000;

/// Its handle is the address at which it is loaded. Those of its functions follow it.
struct Module {
    segments: Vec<u64>,
    kernels: Vec<Kernel>,
}

pub struct Device {
    pub config: Config,
    pub memory: Memory,
    fault: Option<Failure>,
    modules: BTreeMap<Handle, Module>,
    /// How many argument slots each executable graph has taken.
    argument_slots: BTreeMap<Handle, usize>,
}

impl Device {
    pub fn new(config: Config) -> Self {
        Self {
            memory: Memory::new(config.memory),
            config,
            fault: None,
            modules: BTreeMap::new(),
            argument_slots: BTreeMap::new(),
        }
    }

    pub fn load(&mut self, file: &[u8]) -> Result<Handle> {
        let unknown = || Failure::new(NO_BINARY_FOR_GPU, format!("code for {} cannot be run", self.config.name));
        Ok(self.map(CodeObject::parse(file, self.config.arch().ok_or_else(unknown)?)?))
    }

    pub fn map(&mut self, CodeObject { segments, kernels }: CodeObject) -> Handle {
        let end = segments.iter().map(|it| it.address + it.bytes.len() as u64).max();
        let base = new_addresses(end.unwrap_or(0));
        let module = Module { segments: segments.iter().map(|it| base + it.address).collect(), kernels };
        for segment in segments {
            self.memory.map_read_only(base + segment.address, segment.bytes);
        }
        self.modules.insert(base, module);
        base
    }

    /// Ends the use of the device, where the real runtime would end the process.
    pub fn crash(&mut self, reason: &str) -> Failure {
        self.fault.insert(Failure::new(LAUNCH_FAILED, format!("the real runtime would crash: {reason}"))).clone()
    }
}

/// A function, after the address of its module.
fn find(modules: &BTreeMap<Handle, Module>, function: Handle) -> Result<(u64, &Kernel)> {
    let (&base, module) = modules.range(..function).next_back().ok_or_else(|| dead("function"))?;
    Ok((base, module.kernels.get((function - base - 1) as usize).ok_or_else(|| dead("function"))?))
}

impl Gpu for Device {
    fn allocate(&mut self, size: usize) -> Result<u64> {
        self.memory.allocate(size)
    }

    fn free(&mut self, address: u64) -> Result<()> {
        self.memory.free(address)
    }

    fn live_bytes(&self) -> usize {
        self.memory.regions.live_bytes()
    }

    fn unload(&mut self, module: Handle) -> Result<()> {
        for address in self.modules.remove(&module).ok_or_else(|| dead("module"))?.segments {
            self.memory.regions.unmap(address);
        }
        Ok(())
    }

    fn live_modules(&self) -> usize {
        self.modules.len()
    }

    fn function(&self, module: Handle, name: &str) -> Result<Handle> {
        let kernels = &self.modules.get(&module).ok_or_else(|| dead("module"))?.kernels;
        let index = kernels.iter().position(|kernel| kernel.metadata.name == name);
        Ok(module + 1 + index.ok_or_else(|| Failure::new(NOT_FOUND, format!("there is no kernel `{name}`")))? as u64)
    }

    fn local_bytes(&self, function: Handle) -> Result<usize> {
        Ok(find(&self.modules, function)?.1.descriptor.scratch_bytes)
    }

    fn registers(&self, function: Handle) -> Result<u32> {
        Ok(find(&self.modules, function)?.1.descriptor.registers.total as u32)
    }

    fn resident_blocks(&self, function: Handle, threads: u32, _dynamic_bytes: u32) -> Result<u32> {
        let lds = find(&self.modules, function)?.1.descriptor.lds_bytes;
        Ok((RESIDENT_THREADS / threads.max(1).next_multiple_of(64)).min((LDS_BYTES / lds.max(1)) as u32))
    }

    fn admit_graph(&mut self, chain_len: usize) -> Result<()> {
        if chain_len > MAX_CHAIN { Err(self.crash("the chain overflows its stack")) } else { Ok(()) }
    }

    fn admit_update(&mut self, executable: Handle) -> Result<()> {
        let taken = self.argument_slots.entry(executable).or_default();
        *taken += 1;
        if *taken > ARGUMENT_SLOTS { Err(self.crash("the graph has no argument slot left")) } else { Ok(()) }
    }

    fn admit(&self, function: Handle, shape: Shape) -> Result<Vec<usize>> {
        let (_, kernel) = find(&self.modules, function)?;
        execute::check(shape, kernel).map(|()| kernel.metadata.arguments.iter().map(ExactSizeIterator::len).collect())
    }

    /// ROCm takes a large scratch memory for one launch at a time, so none stays reserved here.
    fn reserve_locals(&mut self, function: Handle) -> Result<()> {
        let bytes = self.local_bytes(function)? * (MULTIPROCESSORS * RESIDENT_THREADS) as usize;
        if bytes > 0 && bytes > self.memory.regions.free_bytes() {
            Err(self.crash("the scratch memory does not fit"))
        } else {
            Ok(())
        }
    }

    fn run(&mut self, launch: &Launch) -> Result<Vec<(Handle, u32)>> {
        let (base, kernel) = find(&self.modules, launch.function)?;
        // HSA aligns the segment to 16 bytes, and LLVM widens loads up to that boundary.
        let mut segment = garbage(kernel.metadata.argument_bytes.next_multiple_of(16));
        for (range, argument) in kernel.metadata.arguments.iter().zip(&launch.arguments) {
            segment[range.clone()].copy_from_slice(argument);
        }
        let arguments = new_addresses(segment.len() as u64);
        self.memory.map_read_only(arguments, segment);
        let outcome = execute::run(kernel, base, arguments, launch.shape, &mut self.memory);
        self.memory.regions.unmap(arguments);
        outcome.map(|()| Vec::new())
    }

    fn range(&mut self, address: u64, size: usize) -> Result<&mut [u8]> {
        self.memory.range(address, size, true)
    }

    fn fault(&mut self) -> &mut Option<Failure> {
        &mut self.fault
    }
}
