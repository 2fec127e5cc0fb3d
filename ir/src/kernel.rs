//! One kernel's code with everything that the code refers to. This is what a pass takes, and what the text form holds.

use crate::builder::{Rewrite, rewrite};
use crate::{Buffer, Form, HostProgram, LaunchParam, Module, Region};

/// A kernel, or one stage of a kernel, at some point between lowering and the back end.
#[derive(Clone, Debug)]
pub struct KernelIr {
    /// The kernel's name.
    pub name: String,
    /// How far it has got, which decides the operations that it may hold.
    pub form: Form,
    /// The values, buffers and fault sites that the code refers to.
    pub module: Module,
    /// What the host computes before the code runs.
    pub host: HostProgram,
    /// The size of the frame, in bytes.
    pub frame_bytes: u64,
    /// How the code runs, if it is a stage.
    pub grid: Grid,
    /// The code, which takes and yields nothing.
    pub body: Region,
}

impl KernelIr {
    /// Returns whether a buffer lies in an argument's array that starts at a multiple of
    /// [`WIDE_BYTES`](crate::limits::WIDE_BYTES).
    pub(crate) fn is_aligned(&self, buffer: Buffer) -> bool {
        let is_argument = self.module.buffer(buffer).base().is_some_and(|base| base >= LaunchParam::ARGUMENTS);
        self.host.is_aligned && is_argument && !self.module.is_lent(buffer)
    }

    /// Returns the code as `pass` rewrites it.
    pub(crate) fn rewritten(&mut self, pass: &mut impl Rewrite) -> Region {
        rewrite(&mut self.module, &self.body, pass)
    }
}

/// The threads and lanes that run a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// The most groups that run it. A group is a GPU block, or a chunk of iterations on the CPU.
    pub max_groups: u64,
    /// The threads in a group. It is 1 on the CPU.
    pub threads: u32,
    /// The number of lanes in the stage's [`Op::Lanes`](crate::Op::Lanes) loops, or 1 if it has none.
    pub width: u32,
    /// Whether the back end should vectorise its serial loops.
    pub inner_vectors: bool,
    /// Whether those vectors may add the terms of a fast sum in another order.
    pub reorders_sums: bool,
}

impl Grid {
    /// The grid of code that one thread runs once.
    pub const SERIAL: Self = Self { max_groups: 1, threads: 1, width: 1, inner_vectors: false, reorders_sums: false };
}
