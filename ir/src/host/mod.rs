//! The part of a kernel that runs on the host: arithmetic on its arguments. Doing that before the
//! launch sizes the grids, and saves a task for lines such as `let half = x.len() / 2`.

mod builder;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub(crate) use self::builder::{Assumption, HostBuilder, Sum, is_on_host};
use crate::{Const, Def, Module, Pure, Scalar, Site, Value, limits};

/// One of the 64-bit words that the host passes to every stage of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LaunchParam(pub u32);

impl LaunchParam {
    /// The address of the frame.
    pub const FRAME: Self = Self(0);
    /// GPU only: the address of the fault record.
    pub const RECORD: Self = Self(1);
    /// CPU only: the address of this thread's [`journal`](crate::schedule::journal).
    pub const JOURNAL: Self = Self(1);
    /// GPU only: a number that is one greater for each stage, from launch to launch.
    pub const SEQUENCE_NUMBER: Self = Self(2);
    /// How many GPU blocks, or CPU chunks, run the latest parallel stage.
    pub const GROUPS: Self = Self(3);
    /// On the CPU, the number of iterations, or of blocks, in a chunk. On a GPU, [`GpuGrid::chunk`].
    ///
    /// [`GpuGrid::chunk`]: crate::schedule::GpuGrid::chunk
    pub const CHUNK: Self = Self(4);
    /// GPU only: the sequence number of the launch's first stage.
    pub const FIRST_SEQUENCE_NUMBER: Self = Self(5);
    /// The address of the [`log`](crate::log), if the kernel prints.
    pub const LOG: Self = Self(6);
    /// The length of the log, which follows its address as an array's does.
    pub const LOG_WORDS: Self = Self(7);
    /// The number that the kernel's first print has in the log.
    pub const FIRST_PRINT: Self = Self(8);
    /// The first launch parameter of the kernel's arguments.
    pub const ARGUMENTS: Self = Self(9);

    /// Returns the position of this parameter among the launch parameters.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// An operand of a [`Step`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Operand {
    Const(Const),
    LaunchParam(Scalar, LaunchParam),
}

impl Operand {
    pub fn ty(self) -> Scalar {
        match self {
            Self::Const(constant) => constant.ty(),
            Self::LaunchParam(ty, _) => ty,
        }
    }

    fn bits(self, launch_params: &[u64]) -> u64 {
        match self {
            Self::Const(constant) => constant.bits(),
            Self::LaunchParam(ty, launch_param) => Const::from_bits(ty, launch_params[launch_param.index()]).bits(),
        }
    }
}

/// One thing that the host does before a launch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Step {
    /// Fills a launch parameter with the result of an operation.
    Compute(LaunchParam, Pure, SmallVec<[Operand; 3]>),
    /// Faults unless the first operand is true. The other operands are the check's details.
    Check(Site, SmallVec<[Operand; 3]>),
}

/// What a kernel is compiled to expect of its launches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Outlook {
    /// Its arrays and loops are small enough for 32-bit indices.
    pub is_small: bool,
    /// The proofs that its iterations are independent may assume nothing about its arguments.
    pub is_cautious: bool,
    /// Each of its arrays starts at a multiple of [`limits::WIDE_BYTES`].
    pub is_aligned: bool,
    /// It runs on a GPU, so a loop needs thousands of iterations to keep the device busy.
    pub is_gpu: bool,
    /// Its device has no 64-bit atomics, so the race check must do without them.
    pub has_narrow_atomics: bool,
}

/// Whether a launch is as its kernel expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// It is.
    Fits,
    /// It needs the kernel whose [`Outlook`] is not small.
    TooLarge,
    /// It needs the kernel whose [`Outlook`] is cautious.
    Unexpected,
}

/// Pure operations and checks that depend only on a kernel's arguments.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HostProgram {
    pub(crate) steps: Vec<Step>,
    /// The checks of a constant index against an argument, each as the index, the extent and the launch parameter that
    /// takes the comparison's result. A launch that passes them all has only the `others` to run.
    bounds: Vec<(u64, LaunchParam, LaunchParam)>,
    /// The steps that are not among the `bounds`.
    others: Vec<Step>,
    /// How many launch parameters the runtime fills.
    pub(crate) arguments: u32,
    /// How many launch parameters there are in all.
    pub(crate) launch_params: u32,
    /// Whether the kernel is compiled for arrays and loops that are small enough for 32-bit indices.
    pub(crate) is_small: bool,
    /// Whether the kernel is compiled for arrays that start at multiples of [`limits::WIDE_BYTES`].
    pub(crate) is_aligned: bool,
    /// Whether the kernel is compiled for a GPU.
    pub(crate) is_gpu: bool,
    /// Whether the kernel is compiled for a device that has no 64-bit atomics.
    pub(crate) has_narrow_atomics: bool,
    /// The extents of the kernel's arrays. If the kernel `is_small`, the caller vouches that they are small.
    pub(crate) shapes: Vec<LaunchParam>,
    /// The counts and extents of the parallel loops, and the arguments that a proof needs to be small. If the kernel
    /// `is_small`, [`HostProgram::fit`] tests these.
    pub(crate) extents: Vec<LaunchParam>,
    /// Whether proofs must do without `assumptions`.
    pub(crate) is_cautious: bool,
    /// The `bool`s that proofs have assumed to be true. [`HostProgram::fit`] tests these.
    pub(crate) assumptions: Vec<LaunchParam>,
}

impl HostProgram {
    pub(crate) fn new(first_free: LaunchParam, outlook: Outlook) -> Self {
        let Outlook { is_small, is_cautious, is_aligned, is_gpu, has_narrow_atomics } = outlook;
        Self {
            arguments: first_free.0,
            launch_params: first_free.0,
            is_small,
            is_cautious,
            is_aligned,
            is_gpu,
            has_narrow_atomics,
            ..Self::default()
        }
    }

    /// Returns whether every array must be within [`limits::SMALL_BYTES`] and [`limits::SMALL_COUNT`].
    pub fn is_small(&self) -> bool {
        self.is_small
    }

    /// Returns the launch parameters that are assumed to be within [`limits::SMALL_COUNT`].
    pub(crate) fn small(&self) -> impl Iterator<Item = LaunchParam> {
        self.shapes.iter().chain(&self.extents).copied().filter(|_| self.is_small)
    }

    /// Returns whether a launch is as the kernel expects. Call [`HostProgram::run`] first.
    #[inline]
    pub fn fit(&self, launch_params: &[u64]) -> Fit {
        if self.is_small && self.extents.iter().any(|extent| launch_params[extent.index()] > limits::SMALL_COUNT) {
            Fit::TooLarge
        } else if self.assumptions.iter().any(|holds| launch_params[holds.index()] == 0) {
            Fit::Unexpected
        } else {
            Fit::Fits
        }
    }

    /// Returns how many launch parameters a launch needs.
    pub fn launch_params(&self) -> usize {
        self.launch_params as usize
    }

    pub(crate) fn add_launch_param(&mut self) -> LaunchParam {
        self.launch_params += 1;
        LaunchParam(self.launch_params - 1)
    }

    /// Adds an operation on constants and inputs, and returns the input that it fills.
    pub(crate) fn compute(&mut self, module: &mut Module, op: Pure, args: &[Value], ty: Scalar) -> Value {
        let launch_param = self.add_launch_param();
        self.push(Step::Compute(launch_param, op, operands(module, args)));
        module.input(ty, launch_param)
    }

    pub(crate) fn check(&mut self, module: &Module, site: Site, args: &[Value]) {
        self.push(Step::Check(site, operands(module, args)));
    }

    /// Adds a step. If the step completes a check of a constant index, that check moves from `others` to `bounds`.
    pub(crate) fn push(&mut self, step: Step) {
        self.others.push(step.clone());
        self.steps.push(step);
        if let [.., Step::Compute(result, Pure::Lt, compared), Step::Check(_, checked)] = &self.others[..]
            && let [Operand::Const(index), Operand::LaunchParam(Scalar::U64, extent)] = compared[..]
            && matches!(checked[0], Operand::LaunchParam(_, ok) if ok == *result)
            && extent.0 < self.arguments
        {
            self.bounds.push((index.bits(), extent, *result));
            self.others.truncate(self.others.len() - 2);
        }
    }

    /// Fills the launch parameters that follow the arguments.
    ///
    /// # Errors
    /// The site and the details of a check that failed.
    #[inline]
    pub fn run(&self, launch_params: &mut [u64]) -> Result<(), (Site, Vec<u64>)> {
        let passes = self.bounds.iter().all(|&(index, extent, _)| index < launch_params[extent.index()]);
        self.bounds.iter().for_each(|&(.., result)| launch_params[result.index()] = 1);
        for step in if passes { &self.others } else { &self.steps } {
            match step {
                Step::Compute(result, op, args) => launch_params[result.index()] = compute(*op, args, launch_params),
                Step::Check(site, args) if args[0].bits(launch_params) == 0 => {
                    return Err((*site, args[1..].iter().map(|arg| arg.bits(launch_params)).collect()));
                }
                Step::Check(..) => {}
            }
        }
        Ok(())
    }
}

/// Returns the bits of `op`'s result. Every launch pays for this, so the operations that are common in sizes and checks
/// do not go through [`Pure::eval`].
fn compute(op: Pure, args: &[Operand], launch_params: &[u64]) -> u64 {
    let last = args[args.len() - 1];
    let a = args[0].bits(launch_params);
    let b = last.bits(launch_params);
    match (op, last.ty()) {
        (Pure::Lt, Scalar::U64) => (a < b).into(),
        (Pure::Eq, Scalar::U64) => (a == b).into(),
        (Pure::Add, Scalar::U64) => a.wrapping_add(b),
        (Pure::Sub, Scalar::U64) => a.wrapping_sub(b),
        (Pure::Mul, Scalar::U64) => a.wrapping_mul(b),
        (Pure::Add, Scalar::F64) => (f64::from_bits(a) + f64::from_bits(b)).to_bits(),
        (Pure::Mul, Scalar::F64) => (f64::from_bits(a) * f64::from_bits(b)).to_bits(),
        (Pure::Le, Scalar::F64) => (f64::from_bits(a) <= f64::from_bits(b)).into(),
        (Pure::Cast(Scalar::F64), Scalar::U64) => (a as f64).to_bits(),
        (Pure::And, _) => a & b,
        (Pure::Or, _) => a | b,
        _ => {
            let typed = args.iter().map(|arg| Const::from_bits(arg.ty(), arg.bits(launch_params)));
            op.eval(&typed.collect::<SmallVec<[Const; 3]>>()).bits()
        }
    }
}

/// Converts values, which must be constants or inputs, to the operands of a step.
pub(crate) fn operands(module: &Module, args: &[Value]) -> SmallVec<[Operand; 3]> {
    let operand = |&value: &Value| match *module.def(value) {
        Def::Const(constant) => Operand::Const(constant),
        Def::Input(launch_param) => Operand::LaunchParam(module.ty(value), launch_param),
        _ => unreachable!("the host knows only constants and inputs"),
    };
    args.iter().map(operand).collect()
}
