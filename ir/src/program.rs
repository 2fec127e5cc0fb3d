//! A kernel that is optimised and split into tasks, but not yet tied to a device.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use crate::analysis::{check_barriers, check_waits};
use crate::lower::Lowered;
use crate::passes::{atomics, clearing, dead_code, flatten, offsets, promote, ranges, split, totals, unroll};
use crate::verify::{Indices, verify};
use crate::{Buffer, CompileError, HostProgram, Module, Region, Register};

/// Where the number of iterations of a parallel loop is found.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Count {
    /// It is known at JIT time.
    Const(u64),
    /// The host works it out.
    Register(Register),
    /// An earlier task leaves it in the frame, at this byte offset.
    Frame(u64),
}

/// A parallel loop, or a serial stretch between loops.
#[derive(Clone, Debug)]
pub struct Task {
    /// Its code. That of a parallel task is loads from the frame, and then the loop.
    pub body: Region,
    /// The number of iterations, if it is parallel.
    pub count: Option<Count>,
    /// The flag of a [`Flow::Repeat`], if this is the serial task that ends by setting it.
    pub decides: Option<Buffer>,
}

/// One step in the order of a kernel's tasks, or of its stages.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Flow {
    /// The one with this number runs.
    Run(usize),
    /// While the byte at this offset in the frame is not 0, these steps run. A fault leaves it 0.
    Repeat(u64, Vec<Flow>),
}

/// A kernel as tasks that run in order.
#[derive(Clone, Debug)]
pub struct Program {
    pub(crate) name: String,
    pub(crate) module: Module,
    pub(crate) host: HostProgram,
    pub(crate) tasks: Vec<Task>,
    pub(crate) flow: Vec<Flow>,
    pub(crate) frame_bytes: u64,
}

/// The kernel's code on its way through the passes.
struct Pipeline {
    module: Module,
    body: Region,
    indices: Indices,
}

impl Pipeline {
    /// Takes `body` as what the pass of this `name` has made.
    fn accept(&mut self, name: &str, body: Region) -> Result<(), CompileError> {
        self.body = body;
        if cfg!(debug_assertions) {
            verify(&self.module, &self.body, self.indices, name)?;
        }
        dead_code::run(&self.module, &mut self.body);
        Ok(())
    }

    fn run(&mut self, name: &str, pass: impl FnOnce(&mut Module, &Region) -> Region) -> Result<(), CompileError> {
        let body = pass(&mut self.module, &self.body);
        self.accept(name, body)
    }
}

impl Program {
    /// Runs the passes. With `small`, the result suits only launches that [`HostProgram::fits`].
    ///
    /// # Errors
    /// If a barrier is under a condition that is not uniform, a shared array cannot be cleared, or a loop waits for
    /// another iteration.
    pub fn new(kernel: Lowered, small: bool) -> Result<Self, CompileError> {
        let Lowered { name, module, body, first_free, .. } = kernel;
        verify(&module, &body, Indices::PerAxis, "lowering")?;
        let mut host = HostProgram::new(first_free, small);
        let mut code = Pipeline { module, body, indices: Indices::PerAxis };
        code.run("flattening", flatten::run)?;
        code.run("unrolling", unroll::run)?;
        code.run("promotion", promote::run)?;
        check_barriers(&code.module, &mut code.body)?;
        // Promotion makes constants of indices that went through a `let mut`.
        code.run("promotion", promote::run)?;
        check_waits(&code.module, &code.body)?;
        if let Some(cleared) = clearing::run(&mut code.module, &code.body)? {
            code.accept("clearing", cleared)?;
        }
        code.run("ranges", ranges::run)?;
        code.run("atomics", |module, body| atomics::run(module, body, &mut host))?;
        code.run("totals", totals::run)?;
        code.indices = Indices::Offsets;
        code.run("offsets", offsets::run)?;

        let Pipeline { mut module, body, .. } = code;
        let mut frame_bytes = 0;
        let body = split::hoist_to_host(&mut module, &body, &mut host);
        let (tasks, flow) = split::into_tasks(&mut module, &body, &mut frame_bytes);
        tasks.iter().try_for_each(|task| verify(&module, &task.body, Indices::Offsets, "splitting"))?;
        Ok(Self { name, module, host, tasks, flow, frame_bytes })
    }

    /// Its text form.
    pub fn text(&self) -> String {
        let mut text = format!("kernel {}\n", self.name);
        if !self.host.steps.is_empty() {
            let _ = write!(text, "\nhost {{\n{}}}\n", self.host.text());
        }
        self.write_flow(&self.flow, &mut text);
        text
    }

    fn write_flow(&self, flow: &[Flow], text: &mut String) {
        for step in flow {
            let _ = match step {
                Flow::Run(number) => {
                    write!(text, "\ntask {number} {{\n{}}}\n", self.module.text(&self.tasks[*number].body))
                }
                Flow::Repeat(flag, body) => {
                    let _ = writeln!(text, "\nwhile frame at {flag}");
                    self.write_flow(body, text);
                    writeln!(text, "\nend while")
                }
            };
        }
    }
}
