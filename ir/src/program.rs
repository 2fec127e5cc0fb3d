//! A kernel that has been through the passes and is split into tasks, but is not yet tied to a device.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::lower::Lowered;
use crate::passes::{Observer, Phase, run_phase};
use crate::{Buffer, CompileError, Def, Form, Grid, HostProgram, KernelIr, LaunchParam, Module, Op, Region, Storage};

/// Where the number of iterations of a parallel loop is found.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Count {
    /// It is known at JIT time.
    Const(u64),
    /// The host works it out.
    LaunchParam(LaunchParam),
    /// An earlier task leaves it in the frame, at this byte offset.
    Frame(u64),
}

/// A parallel loop, or a serial stretch between loops.
#[derive(Clone, Debug)]
pub(crate) struct Task {
    /// Its code. The code of a parallel task is some loads from the frame, and then the loop.
    pub body: Region,
    /// The number of iterations, if it is parallel.
    pub count: Option<Count>,
    /// The flag of a [`Flow::Repeat`], if this is the serial task that ends by setting it.
    pub decides: Option<Buffer>,
}

/// One step in the order of a kernel's tasks, or of its stages.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Flow {
    /// The task or stage with this number runs.
    Run(usize),
    /// While the byte at this offset in the frame is not 0, these steps run. A fault leaves it 0.
    Repeat(u64, Vec<Flow>),
}

impl Flow {
    /// Returns `flow` with each step replaced by one step for each of its new `numbers`.
    pub(crate) fn renumber(flow: &[Self], numbers: &[Range<usize>]) -> Vec<Self> {
        let step = |step: &Self| match step {
            Self::Run(old) => numbers[*old].clone().map(Self::Run).collect(),
            Self::Repeat(flag, body) => vec![Self::Repeat(*flag, Self::renumber(body, numbers))],
        };
        flow.iter().flat_map(step).collect()
    }
}

/// A kernel as tasks that run in order.
#[derive(Clone, Debug)]
pub struct Program {
    /// Everything that the tasks refer to. Its body is empty.
    pub(crate) kernel: KernelIr,
    pub(crate) tasks: Vec<Task>,
    pub(crate) flow: Vec<Flow>,
}

impl KernelIr {
    /// Takes over what lowering has made. With `small`, the kernel will suit only a launch that [`HostProgram::fits`].
    pub fn new(lowered: Lowered, small: bool) -> Self {
        let Lowered { name, module, body, first_free, .. } = lowered;
        let host = HostProgram::new(first_free, small);
        Self { name, form: Form::Lowered, module, host, frame_bytes: 0, grid: Grid::SERIAL, body }
    }
}

impl Program {
    /// Runs the passes on a lowered kernel. `observer` sees the kernel as it is given, and then after each pass.
    ///
    /// # Errors
    /// If a pass refuses the kernel.
    pub fn new(mut kernel: KernelIr, observer: Observer) -> Result<Self, CompileError> {
        kernel.verify("lower")?;
        observer("lower", &kernel);
        run_phase(Phase::Kernel, &mut kernel, observer)?;
        let mut tasks = Vec::new();
        let flow = take_tasks(&kernel.module, std::mem::take(&mut kernel.body), &mut tasks);
        Ok(Self { kernel, tasks, flow })
    }
}

/// Adds the tasks of a region in [`Form::Tasks`], and returns their order.
fn take_tasks(module: &Module, region: Region, tasks: &mut Vec<Task>) -> Vec<Flow> {
    let mut flow = Vec::new();
    for mut stmt in region.stmts {
        let body = stmt.regions.remove(0);
        flow.push(match stmt.op {
            Op::Repeat(flag) => Flow::Repeat(frame_offset(module, flag), take_tasks(module, body, tasks)),
            Op::Task(decides) => {
                tasks.push(Task { count: count_of(module, &body), body, decides });
                Flow::Run(tasks.len() - 1)
            }
            op => unreachable!("{op:?} stands outside a task"),
        });
    }
    flow
}

/// Returns where the count of a task's parallel loop is found, if it has such a loop.
fn count_of(module: &Module, task: &Region) -> Option<Count> {
    let count = task.stmts.last().filter(|stmt| matches!(stmt.op, Op::Parallel(_)))?.args[0];
    Some(match module.def(count) {
        Def::Const(count) => Count::Const(count.bits()),
        Def::Input(launch_param) => Count::LaunchParam(*launch_param),
        _ => {
            let load = task.stmts.iter().find(|stmt| stmt.results.contains(&count)).and_then(|stmt| stmt.op.access());
            Count::Frame(frame_offset(module, load.expect("a loop's count comes from an earlier task").0))
        }
    })
}

fn frame_offset(module: &Module, buffer: Buffer) -> u64 {
    let Storage::Frame(offset) = module.buffer(buffer).storage else {
        unreachable!("what passes between tasks is in the frame")
    };
    offset
}
