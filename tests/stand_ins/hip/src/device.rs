//! The one device: its memory, its modules and its launches.

use std::collections::BTreeMap;

use crate::config::Config;
use crate::execute::{self, Shape};
use crate::load::{CodeObject, Kernel};
use crate::memory::{Memory, garbage};
use crate::status::{Failure, INVALID_HANDLE, NO_BINARY_FOR_GPU, NOT_FOUND, Result};

/// A module's handle is the address at which it is loaded. Those of its functions follow it.
pub type Handle = u64;

struct Module {
    segments: Vec<u64>,
    kernels: Vec<Kernel>,
}

pub struct Device {
    pub config: Config,
    pub memory: Memory,
    pub fault: Option<Failure>,
    modules: BTreeMap<Handle, Module>,
}

fn dead(what: &str) -> Failure {
    Failure::new(INVALID_HANDLE, format!("the {what} is not live"))
}

impl Device {
    pub fn new(config: Config) -> Self {
        Self { memory: Memory::new(config.memory), config, fault: None, modules: BTreeMap::new() }
    }

    pub fn live_modules(&self) -> usize {
        self.modules.len()
    }

    pub fn load(&mut self, file: &[u8]) -> Result<Handle> {
        let unknown = || Failure::new(NO_BINARY_FOR_GPU, format!("code for {} cannot be run", self.config.name));
        Ok(self.map(CodeObject::parse(file, self.config.arch().ok_or_else(unknown)?)?))
    }

    pub fn map(&mut self, CodeObject { segments, kernels }: CodeObject) -> Handle {
        let end = segments.iter().map(|it| it.address + it.bytes.len() as u64).max();
        let base = self.memory.reserve(end.unwrap_or(0));
        let module = Module { segments: segments.iter().map(|it| base + it.address).collect(), kernels };
        for segment in segments {
            self.memory.map_read_only(base + segment.address, segment.bytes);
        }
        self.modules.insert(base, module);
        base
    }

    pub fn unload(&mut self, module: Handle) -> Result<()> {
        for address in self.modules.remove(&module).ok_or_else(|| dead("module"))?.segments {
            self.memory.unmap(address);
        }
        Ok(())
    }

    pub fn function(&self, module: Handle, name: &str) -> Result<Handle> {
        let kernels = &self.modules.get(&module).ok_or_else(|| dead("module"))?.kernels;
        let index = kernels.iter().position(|kernel| kernel.metadata.name == name);
        Ok(module + 1 + index.ok_or_else(|| Failure::new(NOT_FOUND, format!("there is no kernel `{name}`")))? as u64)
    }

    /// `argument` fills in the bytes of the argument with that index. A fault is kept for later calls.
    pub fn launch(
        &mut self,
        function: Handle,
        shape: Shape,
        argument: impl Fn(usize, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let (&base, module) = self.modules.range(..function).next_back().ok_or_else(|| dead("function"))?;
        let kernel = module.kernels.get((function - base - 1) as usize).ok_or_else(|| dead("function"))?;
        shape.check(kernel)?;
        // HSA aligns the segment to 16 bytes, and LLVM widens loads up to that boundary.
        let mut segment = garbage(kernel.metadata.argument_bytes.next_multiple_of(16));
        for (index, range) in kernel.metadata.arguments.iter().enumerate() {
            argument(index, &mut segment[range.clone()])?;
        }
        let arguments = self.memory.reserve(segment.len() as u64);
        self.memory.map_read_only(arguments, segment);
        self.fault = execute::run(kernel, base, arguments, shape, &mut self.memory).err();
        self.memory.unmap(arguments);
        Ok(())
    }
}
