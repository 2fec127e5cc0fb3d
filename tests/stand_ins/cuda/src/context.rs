//! The primary context: its memory, its modules and their launches.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::config::{Config, DEFAULT_SHARED, MAX_BLOCK, MAX_GRID, MAX_THREADS};
use crate::execute::{self, Shape};
use crate::memory::{Memory, fill_with_garbage};
use crate::program::Kernel;
use crate::ptx;
use crate::status::{Failure, INVALID_HANDLE, INVALID_VALUE, NOT_FOUND, Result};

/// A number that is never reused, so that a stale handle is refused.
pub type Handle = usize;

fn new_handle() -> Handle {
    static NEXT: AtomicUsize = AtomicUsize::new(0x1000);
    NEXT.fetch_add(16, Ordering::Relaxed)
}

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
    /// The first fault of a launch, which ends the context's use.
    pub fault: Option<Failure>,
    config: Config,
    modules: HashMap<Handle, Module>,
    functions: HashMap<Handle, Function>,
}

impl Context {
    pub fn new(config: Config) -> Self {
        let memory = Memory::new(config.memory);
        Self { handle: new_handle(), memory, fault: None, config, modules: HashMap::new(), functions: HashMap::new() }
    }

    pub fn live_modules(&self) -> usize {
        self.modules.len()
    }

    pub fn load(&mut self, text: &str) -> Result<Handle> {
        let contents = ptx::parse(text, self.config, &mut self.memory.addresses)?;
        let (handle, variables) = (new_handle(), contents.variables.iter().map(|variable| variable.address).collect());
        let mut module = Module { text: text.into(), variables, functions: HashMap::new() };
        contents.variables.into_iter().for_each(|variable| self.memory.map(variable));
        for kernel in contents.kernels {
            let function = new_handle();
            module.functions.insert(kernel.name.clone(), function);
            self.functions
                .insert(function, Function { module: handle, kernel, max_shared_bytes: DEFAULT_SHARED, launches: 0 });
        }
        self.modules.insert(handle, module);
        Ok(handle)
    }

    pub fn unload(&mut self, handle: Handle) -> Result<()> {
        let module = self.modules.remove(&handle).ok_or_else(stale)?;
        module.variables.into_iter().for_each(|address| self.memory.unmap(address));
        module.functions.values().for_each(|function| _ = self.functions.remove(function));
        Ok(())
    }

    pub fn function(&self, module: Handle, name: &str) -> Result<Handle> {
        let function = self.modules.get(&module).ok_or_else(stale)?.functions.get(name);
        function.copied().ok_or_else(|| Failure::new(NOT_FOUND, format!("the module has no kernel `{name}`")))
    }

    pub fn allow_shared(&mut self, function: Handle, bytes: i32) -> Result<()> {
        let (function, limit) = (self.functions.get_mut(&function).ok_or_else(stale)?, self.config.opt_in_shared());
        let allowed = u32::try_from(bytes).ok().filter(|&bytes| bytes <= limit);
        let refusal =
            || Failure::new(INVALID_VALUE, format!("{bytes} shared bytes are asked for, and the device has {limit}"));
        function.max_shared_bytes = allowed.ok_or_else(refusal)?;
        Ok(())
    }

    /// `read` fills in the parameter with a given index. A fault is kept in `fault`, and not returned.
    pub fn launch(
        &mut self,
        function: Handle,
        shape: Shape,
        mut read: impl FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let function = self.functions.get_mut(&function).ok_or_else(stale)?;
        function.admit(shape).map_err(|reason| Failure::new(INVALID_VALUE, reason))?;
        let kernel = &function.kernel;
        let mut params = vec![0; kernel.params.last().map_or(0, |param| param.end)];
        fill_with_garbage(&mut params);
        for (index, range) in kernel.params.iter().enumerate() {
            read(index, &mut params[range.clone()])?;
        }
        if let Err((block, fault)) = execute::run(kernel, shape, params, &mut self.memory, function.launches) {
            let source = self.modules[&function.module].text.lines().nth(fault.line - 1).unwrap_or_default().trim();
            let place = format!("`{}`, block {block}, thread {}", kernel.name, fault.thread);
            let reason = format!("{place}: {}\n  PTX line {}: {source}", fault.failure.reason, fault.line);
            self.fault = Some(Failure::new(fault.failure.code, reason));
        }
        function.launches += 1;
        self.memory.end_launch();
        Ok(())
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
        let (threads, limit) =
            (block.iter().product::<u32>(), self.kernel.max_threads.unwrap_or(u64::MAX).min(MAX_THREADS.into()));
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
