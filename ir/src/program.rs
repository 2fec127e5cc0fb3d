//! A kernel that is optimised and split into tasks, but not yet tied to a device.

use std::fmt::Write;

use crate::analysis::check_barriers;
use crate::lower::Lowered;
use crate::passes::{atomics, dead_code, flatten, offsets, promote, ranges, split, totals, unroll};
use crate::verify::{Indices, verify};
use crate::{CompileError, HostProgram, Module, Region, Register};

/// Where the number of iterations of a parallel loop is found.
#[derive(Clone, Copy, Debug)]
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
}

/// A kernel as tasks that run in order.
#[derive(Clone, Debug)]
pub struct Program {
    pub(crate) name: String,
    pub(crate) module: Module,
    pub(crate) host: HostProgram,
    pub(crate) tasks: Vec<Task>,
    pub(crate) frame_bytes: u64,
}

type Pass = fn(&mut Module, &Region) -> Region;

impl Program {
    /// Runs the passes. With `small`, the result suits only launches that [`HostProgram::fits`].
    ///
    /// # Errors
    /// If a barrier is under a condition that is not uniform.
    pub fn new(kernel: Lowered, small: bool) -> Result<Self, CompileError> {
        let Lowered { name, mut module, mut body, first_free, .. } = kernel;
        verify(&module, &body, Indices::PerAxis, "lowering")?;
        let run = |module: &mut Module, body: &mut Region, passes: &[(&str, Pass)]| {
            passes.iter().try_for_each(|&(name, pass)| {
                *body = pass(module, body);
                if cfg!(debug_assertions) {
                    verify(module, body, if name == "offsets" { Indices::Offsets } else { Indices::PerAxis }, name)?;
                }
                dead_code::run(module, body);
                Ok(())
            })
        };
        run(
            &mut module,
            &mut body,
            &[("flattening", flatten::run), ("unrolling", unroll::run), ("promotion", promote::run)],
        )?;
        check_barriers(&module, &body)?;
        // Promotion makes constants of indices that went through a `let mut`.
        let later: [(&str, Pass); 5] = [
            ("promotion", promote::run),
            ("ranges", ranges::run),
            ("atomics", atomics::run),
            ("totals", totals::run),
            ("offsets", offsets::run),
        ];
        run(&mut module, &mut body, &later)?;

        let (mut host, mut frame_bytes) = (HostProgram::new(first_free, small), 0);
        let body = split::hoist_to_host(&mut module, &body, &mut host);
        let tasks = split::into_tasks(&mut module, &body, &mut frame_bytes);
        tasks.iter().try_for_each(|task| verify(&module, &task.body, Indices::Offsets, "splitting"))?;
        Ok(Self { name, module, host, tasks, frame_bytes })
    }

    /// Its text form.
    pub fn text(&self) -> String {
        let mut text = format!("kernel {}\n", self.name);
        if !self.host.steps.is_empty() {
            let _ = write!(text, "\nhost {{\n{}}}\n", self.host.text());
        }
        for (number, task) in self.tasks.iter().enumerate() {
            let _ = write!(text, "\ntask {number} {{\n{}}}\n", self.module.text(&task.body));
        }
        text
    }
}
