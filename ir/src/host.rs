//! The part of a kernel that runs on the host: arithmetic on its arguments. Doing that before the
//! launch sizes the grids, and saves a task for lines such as `let half = x.len() / 2`.

use smallvec::SmallVec;

use crate::{Const, Def, Module, Pure, Scalar, Site, Value};

/// One of the 64-bit words that the host passes to every stage of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Register(pub u32);

impl Register {
    /// The address of the frame.
    pub const FRAME: Self = Self(0);
    /// GPU only: the address of the fault record.
    pub const RECORD: Self = Self(1);
    /// GPU only: a number that is one greater for each stage, from launch to launch.
    pub const STAMP: Self = Self(2);
    /// How many GPU blocks, or CPU chunks, run the latest parallel stage.
    pub const GROUPS: Self = Self(3);
    /// CPU only: the iterations, or the blocks, in a chunk.
    pub const CHUNK: Self = Self(4);
    /// GPU only: the stamp of the launch's first stage.
    pub const FIRST_STAMP: Self = Self(5);
    /// The address of the [`log`](crate::log), if the kernel prints.
    pub const LOG: Self = Self(6);
    /// The length of the log, which follows its address as an array's does.
    pub const LOG_WORDS: Self = Self(7);
    /// The number that the kernel's first print has in the log.
    pub const FIRST_PRINT: Self = Self(8);
    /// The first register of the kernel's arguments.
    pub const ARGUMENTS: Self = Self(9);

    /// Its position among the registers.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Operand {
    Const(Const),
    Register(Scalar, Register),
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Compute(Register, Pure, SmallVec<[Operand; 3]>),
    Check(Site, SmallVec<[Operand; 3]>),
}

/// Pure operations and checks that depend only on a kernel's arguments.
#[derive(Clone, Debug)]
pub struct HostProgram {
    pub(crate) steps: Vec<Step>,
    registers: u32,
}

impl HostProgram {
    pub(crate) fn new(first_free: Register) -> Self {
        Self { steps: Vec::new(), registers: first_free.0 }
    }

    /// How many registers a launch needs.
    pub fn registers(&self) -> usize {
        self.registers as usize
    }

    /// Adds an operation on constants and inputs, and returns the input that it fills.
    pub(crate) fn compute(&mut self, module: &mut Module, op: Pure, args: &[Value], ty: Scalar) -> Value {
        let register = Register(self.registers);
        self.registers += 1;
        self.steps.push(Step::Compute(register, op, operands(module, args)));
        module.input(ty, register)
    }

    pub(crate) fn check(&mut self, module: &Module, site: Site, args: &[Value]) {
        self.steps.push(Step::Check(site, operands(module, args)));
    }

    /// Fills the registers that follow the arguments.
    ///
    /// # Errors
    /// The site and the details of a check that failed.
    pub fn run(&self, registers: &mut [u64]) -> Result<(), (Site, Vec<u64>)> {
        for step in &self.steps {
            let read = |operand: &Operand| match *operand {
                Operand::Const(constant) => constant,
                Operand::Register(ty, register) => Const::from_bits(ty, registers[register.index()]),
            };
            match step {
                Step::Compute(result, op, args) => {
                    let args: SmallVec<[Const; 3]> = args.iter().map(read).collect();
                    registers[result.index()] = op.eval(&args).bits();
                }
                Step::Check(site, args) if read(&args[0]).bits() == 0 => {
                    return Err((*site, args[1..].iter().map(|arg| read(arg).bits()).collect()));
                }
                Step::Check(..) => {}
            }
        }
        Ok(())
    }
}

fn operands(module: &Module, args: &[Value]) -> SmallVec<[Operand; 3]> {
    let operand = |&value: &Value| match *module.def(value) {
        Def::Const(constant) => Operand::Const(constant),
        Def::Input(register) => Operand::Register(module.ty(value), register),
        _ => unreachable!("the host knows only constants and inputs"),
    };
    args.iter().map(operand).collect()
}
