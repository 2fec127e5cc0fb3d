//! The interface of one imitated device, which is the part that each vendor's stand-in implements.

use crate::machine::{Handle, Launch, Shape};
use crate::status::{Failure, INVALID_VALUE, Result};

/// The numbers of the function attributes that both drivers know.
const LOCAL_SIZE_BYTES: u32 = 3;
const NUM_REGS: u32 = 4;

/// One device, with its memory and its modules.
pub trait Gpu {
    /// Allocates device memory that holds garbage, and returns its address.
    fn allocate(&mut self, size: usize) -> Result<u64>;
    /// Frees what `allocate` returned.
    fn free(&mut self, address: u64) -> Result<()>;
    /// Returns some bytes of one allocation, for a copy or a fill.
    fn range(&mut self, address: u64, size: usize) -> Result<&mut [u8]>;
    /// Returns the bytes that are allocated or reserved.
    fn live_bytes(&self) -> usize;

    /// Unloads a module.
    fn unload(&mut self, module: Handle) -> Result<()>;
    /// Returns how many modules are loaded.
    fn live_modules(&self) -> usize;
    /// Finds a function of a module.
    fn function(&self, module: Handle, name: &str) -> Result<Handle>;
    /// Returns the bytes of locals in each thread of a function.
    fn local_bytes(&self, function: Handle) -> Result<usize>;
    /// Returns the registers of each thread of a function.
    fn registers(&self, function: Handle) -> Result<u32>;
    /// Returns how many blocks fit on a multiprocessor, by their threads and shared memory alone.
    fn resident_blocks(&self, function: Handle, threads: u32, shared_bytes: u32) -> Result<u32>;

    /// Checks a launch, and returns the size of each argument.
    fn admit(&self, function: Handle, shape: Shape) -> Result<Vec<usize>>;
    /// Reserves the memory for a function's locals, for every thread that the device can hold.
    fn reserve_locals(&mut self, function: Handle) -> Result<()>;
    /// Runs a launch, and returns the values that it set the conditions of graphs to.
    fn run(&mut self, launch: &Launch) -> Result<Vec<(Handle, u32)>>;
    /// Returns the device's first fault, after which it cannot be used.
    fn fault(&mut self) -> &mut Option<Failure>;

    /// Checks that a graph with a chain of so many nodes can be instantiated.
    fn admit_graph(&mut self, _chain_len: usize) -> Result<()> {
        Ok(())
    }

    /// Checks that a node of an instantiated graph can be updated once more.
    fn admit_update(&mut self, _executable: Handle) -> Result<()> {
        Ok(())
    }

    /// Returns the value of a function's attribute.
    fn attribute(&self, function: Handle, attribute: u32) -> Result<u32> {
        match attribute {
            LOCAL_SIZE_BYTES => Ok(self.local_bytes(function)? as u32),
            NUM_REGS => self.registers(function),
            _ => Err(Failure::new(INVALID_VALUE, format!("function attribute {attribute} is not known"))),
        }
    }
}
