//! The primary context: its memory, its modules and their launches.

use std::collections::HashMap;

use stand_in_common::gpu::Gpu;
pub use stand_in_common::machine::Handle;
use stand_in_common::machine::{Launch, new_handle};

use crate::config::{
    Config, DEFAULT_SHARED, DEFAULT_STACK, MAX_BLOCK, MAX_GRID, MAX_THREADS, MULTIPROCESSORS, RESIDENT_THREADS,
};
use crate::execute::{self, Shape};
use crate::memory::{Memory, fill_with_garbage};
use crate::program::Kernel;
use crate::ptx;
use crate::status::{Failure, INVALID_HANDLE, INVALID_VALUE, NOT_FOUND, Result};

fn stale() -> Failure {
    Failure::new(INVALID_HANDLE, "the handle is not live")
}

struct Module {
    text: String,
    variables: Vec<u64>,
    functions: HashMap<String, Handle>,
}

struct Function {
    module: Handle,
    kernel: Kernel,
    max_shared_bytes: u32,
    launches: u64,
}

pub struct Context {
    pub handle: Handle,
    pub memory: Memory,
    fault: Option<Failure>,
    pub config: Config,
    /// The bytes of locals that each thread has room for. Launches only raise it.
    stack_bytes: usize,
    modules: HashMap<Handle, Module>,
    functions: HashMap<Handle, Function>,
}

impl Context {
    pub fn new(config: Config) -> Self {
        let memory = Memory::new(config.memory);
        Self {
            handle: new_handle(),
            memory,
            fault: None,
            config,
            stack_bytes: DEFAULT_STACK,
            modules: HashMap::new(),
            functions: HashMap::new(),
        }
    }

    pub fn load(&mut self, text: &str) -> Result<Handle> {
        let contents = ptx::parse(text, self.config)?;
        let handle = new_handle();
        let variables = contents.variables.iter().map(|variable| variable.address).collect();
        let mut module = Module { text: text.into(), variables, functions: HashMap::new() };
        contents.variables.into_iter().for_each(|variable| self.memory.regions.map(variable));
        for kernel in contents.kernels {
            let function = new_handle();
            module.functions.insert(kernel.name.clone(), function);
            self.functions
                .insert(function, Function { module: handle, kernel, max_shared_bytes: DEFAULT_SHARED, launches: 0 });
        }
        self.modules.insert(handle, module);
        Ok(handle)
    }

    pub fn allow_shared(&mut self, function: Handle, bytes: i32) -> Result<()> {
        let function = self.functions.get_mut(&function).ok_or_else(stale)?;
        let limit = self.config.opt_in_shared();
        let allowed = u32::try_from(bytes).ok().filter(|&bytes| bytes <= limit);
        let refusal =
            || Failure::new(INVALID_VALUE, format!("{bytes} shared bytes are asked for, and the device has {limit}"));
        function.max_shared_bytes = allowed.ok_or_else(refusal)?;
        Ok(())
    }

    fn set_stack_bytes(&mut self, bytes: usize) -> Result<()> {
        self.memory.set_locals(bytes.saturating_sub(DEFAULT_STACK) * (MULTIPROCESSORS * RESIDENT_THREADS) as usize)?;
        self.stack_bytes = bytes;
        Ok(())
    }
}

impl Gpu for Context {
    fn allocate(&mut self, size: usize) -> Result<u64> {
        self.memory.allocate(size)
    }

    fn free(&mut self, address: u64) -> Result<()> {
        self.memory.regions.free(address)
    }

    fn live_bytes(&self) -> usize {
        self.memory.regions.live_bytes()
    }

    fn unload(&mut self, handle: Handle) -> Result<()> {
        let module = self.modules.remove(&handle).ok_or_else(stale)?;
        module.variables.into_iter().for_each(|address| self.memory.regions.unmap(address));
        module.functions.values().for_each(|function| _ = self.functions.remove(function));
        Ok(())
    }

    fn live_modules(&self) -> usize {
        self.modules.len()
    }

    fn function(&self, module: Handle, name: &str) -> Result<Handle> {
        let function = self.modules.get(&module).ok_or_else(stale)?.functions.get(name);
        function.copied().ok_or_else(|| Failure::new(NOT_FOUND, format!("the module has no kernel `{name}`")))
    }

    fn local_bytes(&self, function: Handle) -> Result<usize> {
        Ok(self.functions.get(&function).ok_or_else(stale)?.kernel.local_bytes)
    }

    /// This is only an estimate. The real number is the assembler's choice.
    fn registers(&self, function: Handle) -> Result<u32> {
        Ok((self.functions.get(&function).ok_or_else(stale)?.kernel.slots.len() as u32 / 2).clamp(8, 255))
    }

    fn resident_blocks(&self, function: Handle, threads: u32, shared_bytes: u32) -> Result<u32> {
        self.admit(function, Shape { grid: [1; 3], block: [threads, 1, 1], shared_bytes })?;
        Ok((RESIDENT_THREADS / threads.next_multiple_of(32))
            .min(self.config.opt_in_shared() / shared_bytes.max(1))
            .min(32))
    }

    fn admit(&self, function: Handle, shape: Shape) -> Result<Vec<usize>> {
        let function = self.functions.get(&function).ok_or_else(stale)?;
        function.admit(shape).map_err(|reason| Failure::new(INVALID_VALUE, reason))?;
        Ok(function.kernel.params.iter().map(ExactSizeIterator::len).collect())
    }

    fn reserve_locals(&mut self, function: Handle) -> Result<()> {
        let bytes = self.local_bytes(function)?;
        if bytes > self.stack_bytes { self.set_stack_bytes(bytes) } else { Ok(()) }
    }

    fn run(&mut self, launch: &Launch) -> Result<Vec<(Handle, u32)>> {
        let function = self.functions.get_mut(&launch.function).ok_or_else(stale)?;
        let kernel = &function.kernel;
        let mut params = vec![0; kernel.params.last().map_or(0, |param| param.end)];
        fill_with_garbage(&mut params);
        for (range, argument) in kernel.params.iter().zip(&launch.arguments) {
            params[range.clone()].copy_from_slice(argument);
        }
        let outcome = execute::run(
            kernel,
            launch.shape,
            params,
            &mut self.memory,
            function.launches,
            self.config.last_block_first,
        );
        function.launches += 1;
        self.memory.end_launch();
        outcome.map(|()| std::mem::take(&mut self.memory.conditions)).map_err(|(block, fault)| {
            let source = self.modules[&function.module].text.lines().nth(fault.line - 1).unwrap_or_default().trim();
            let place = format!("`{}`, block {block}, thread {}", kernel.name, fault.thread);
            Failure::new(
                fault.failure.code,
                format!("{place}: {}\n  PTX line {}: {source}", fault.failure.reason, fault.line),
            )
        })
    }

    fn range(&mut self, address: u64, size: usize) -> Result<&mut [u8]> {
        self.memory.range(address, size)
    }

    fn fault(&mut self) -> &mut Option<Failure> {
        &mut self.fault
    }
}

impl Function {
    fn admit(&self, Shape { grid, block, shared_bytes }: Shape) -> Result<(), String> {
        let within = |extents: [u32; 3], limits: [u32; 3]| {
            extents.iter().zip(limits).all(|(extent, limit)| (1..=limit).contains(extent))
        };
        if !within(grid, MAX_GRID) || !within(block, MAX_BLOCK) {
            return Err(format!("a grid of {grid:?} blocks of {block:?} threads is out of range"));
        }
        let threads = block.iter().product::<u32>();
        let limit = self.kernel.max_threads.unwrap_or(u64::MAX).min(MAX_THREADS.into());
        if u64::from(threads) > limit {
            return Err(format!("a block has {threads} threads, and the function allows {limit}"));
        }
        if shared_bytes > self.max_shared_bytes {
            return Err(format!(
                "a block has {shared_bytes} shared bytes, and the function allows {}",
                self.max_shared_bytes
            ));
        }
        Ok(())
    }
}
