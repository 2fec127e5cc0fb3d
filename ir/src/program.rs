//! A kernel that has been through the passes and is split into tasks, but is not yet tied to a device.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::lower::Lowered;
use crate::passes::{Observer, Phase, run_phase};
use crate::{
    Buffer, CompileError, Form, Grid, HostProgram, KernelIr, LaunchParam, Module, Op, Outlook, Region, Storage, Value,
};

/// Where the number of iterations of a parallel loop is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Count {
    /// It is known at JIT time.
    Const(u64),
    /// The host works it out.
    LaunchParam(LaunchParam),
    /// An earlier task leaves it in the frame, at this byte offset.
    Frame(u64),
}

impl Count {
    /// Returns the count, unless only the device has it.
    pub fn on_host(self, launch_params: &[u64]) -> Option<u64> {
        match self {
            Self::Const(count) => Some(count),
            Self::LaunchParam(launch_param) => Some(launch_params[launch_param.index()]),
            Self::Frame(_) => None,
        }
    }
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
    /// Some steps run again and again.
    Repeat(Repeat),
}

/// A loop around tasks or stages.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repeat {
    /// The offset of a byte in the frame. The loop runs while that is not 0, and a fault leaves it 0.
    pub flag: u64,
    /// The most rounds that it runs, if the host knows. A GPU then need not wait for the flag.
    pub count: Option<Count>,
    /// Whether it can end before that many rounds, other than by a fault.
    pub may_break: bool,
    /// The steps that it repeats.
    pub body: Vec<Flow>,
}

impl Repeat {
    /// The most rounds that the host enqueues for a loop that may break, rather than wait to see where it does.
    pub const MOST_IN_ADVANCE: u64 = 4096;

    /// Returns how many rounds the host can enqueue with no wait, if that covers the loop.
    pub fn rounds_in_advance(&self, launch_params: &[u64]) -> Option<u64> {
        self.count?.on_host(launch_params).filter(|&count| !self.may_break || count <= Self::MOST_IN_ADVANCE)
    }
}

impl Flow {
    /// Returns `flow` with each step replaced by one step for each of its new `numbers`.
    pub(crate) fn renumber(flow: &[Self], numbers: &[Range<usize>]) -> Vec<Self> {
        let step = |step: &Self| match step {
            Self::Run(old) => numbers[*old].clone().map(Self::Run).collect(),
            Self::Repeat(repeat) => {
                vec![Self::Repeat(Repeat { body: Self::renumber(&repeat.body, numbers), ..*repeat })]
            }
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
    /// Takes over what lowering has made. The kernel will suit only a launch that is as `outlook` expects.
    pub fn new(lowered: Lowered, outlook: Outlook) -> Self {
        let Lowered { name, module, body, first_free, .. } = lowered;
        let host = HostProgram::new(first_free, outlook);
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

    /// Returns what the host computes before the first task.
    pub fn host(&self) -> &HostProgram {
        &self.kernel.host
    }
}

/// Adds the tasks of a region in [`Form::Tasks`], and returns their order.
fn take_tasks(module: &Module, region: Region, tasks: &mut Vec<Task>) -> Vec<Flow> {
    let mut flow = Vec::new();
    for mut stmt in region.stmts {
        let body = stmt.regions.remove(0);
        flow.push(match stmt.op {
            Op::Repeat(flag) => Flow::Repeat(Repeat {
                flag: frame_offset(module, flag),
                count: stmt.args.last().and_then(|&count| on_host(module, count)),
                may_break: stmt.args.first() != stmt.args.last(),
                body: take_tasks(module, body, tasks),
            }),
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
    Some(on_host(module, count).unwrap_or_else(|| {
        let load = task.stmts.iter().find(|stmt| stmt.results.contains(&count)).and_then(|stmt| stmt.op.access());
        Count::Frame(frame_offset(module, load.expect("a loop's count comes from an earlier task").0))
    }))
}

/// Returns where the host finds a count, if it knows it.
pub(crate) fn on_host(module: &Module, count: Value) -> Option<Count> {
    module.as_bits(count).map(Count::Const).or(module.as_input(count).map(Count::LaunchParam))
}

fn frame_offset(module: &Module, buffer: Buffer) -> u64 {
    let Storage::Frame(offset) = module.buffer(buffer).storage else {
        unreachable!("what passes between tasks is in the frame")
    };
    offset
}
