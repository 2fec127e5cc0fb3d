//! Runs a kernel's IR directly. It also finds what hardware would let pass: races, and overflow in contended updates.
//!
//! The device `check` runs the IR as lowering leaves it. That uses no pass, schedule or back end, so it is the oracle
//! for all of them. The tests of the passes run the later forms too, before and after each pass.
//!
//! Blocks run one after another, and a block's threads take turns between barriers and collectives. A race is found
//! from the accesses themselves, so that order cannot hide one.

mod bytecode;
mod collective;
mod memory;
mod nan;
mod races;
mod sums;

use rustc_hash::FxHashMap;

use self::bytecode::{Access, Bytecode, Exchange, Fork, Instruction};
use self::memory::{Rounds, Shared, Store};
use self::races::{Accessor, Races};
use self::sums::Sums;
use crate::analysis::Interval;
use crate::{Const, Form, HostProgram, KernelIr, Loc, Location, Mode, Module};

/// The host memory of a launch's arrays.
pub trait Arrays {
    /// Returns the `len` bytes at an address that lies in one of the arrays.
    fn bytes(&mut self, address: u64, len: usize) -> &[u8];
    /// Returns the `len` bytes at an address that lies in an array which the kernel may write.
    fn bytes_mut(&mut self, address: u64, len: usize) -> &mut [u8];
}

/// Why a run ended early.
#[derive(Clone, Debug)]
pub struct Finding {
    /// The cause, which names any other line that is involved.
    pub message: String,
    /// The line at which the problem showed.
    pub location: Location,
}

type Outcome<T> = Result<T, Box<Finding>>;

/// A kernel that is ready to be interpreted.
#[derive(Debug)]
pub struct Interpreter {
    module: Module,
    code: Bytecode,
    form: Form,
    host: HostProgram,
    /// Whether storing a NaN in an array is a finding.
    stop_at_nan: bool,
    /// The mode in which each access counts for races, where that is not the mode of its operation.
    modes: Option<FxHashMap<u32, Mode>>,
}

/// The serial code, or one iteration of a parallel loop.
#[derive(Clone)]
struct Thread {
    /// The position of the thread's next instruction.
    next: usize,
    values: Vec<Const>,
    locals: Store,
    rounds: Rounds,
    who: Accessor,
    /// Its number in its block.
    number: u64,
}

/// Why a thread stopped running.
enum Pause<'k> {
    Ended,
    /// It has reached a barrier or a collective.
    Meet(Option<&'k Exchange>, Loc),
    /// It has reached a parallel loop, whose body follows.
    Fork(&'k Fork),
}

/// The state of one launch.
struct Run<'k, A> {
    kernel: &'k Interpreter,
    launch_params: &'k [u64],
    arrays: &'k mut A,
    /// The serial code's locals, while a parallel loop runs.
    outer: Store,
    /// The buffers in the frame.
    frame: Store,
    shared: Shared,
    /// Whether a shared buffer has been renewed since the last barrier.
    renewed: bool,
    sums: Sums,
    /// The race detector, which exists only while a parallel loop runs.
    races: Option<Races>,
}

impl Interpreter {
    /// Prepares a kernel, which should have been lowered with its checks. A stage is run by one group.
    pub fn new(kernel: KernelIr, stop_at_nan: bool) -> Self {
        let code = Bytecode::new(&kernel);
        Self { module: kernel.module, code, form: kernel.form, host: kernel.host, stop_at_nan, modes: None }
    }

    /// Makes the accesses count for races as [`modes_of_accesses`](crate::passes::modes_of_accesses) has found.
    #[must_use]
    pub fn with_modes(self, modes: FxHashMap<u32, Mode>) -> Self {
        Self { modes: Some(modes), ..self }
    }

    /// Returns how many launch parameters a launch needs.
    pub fn launch_params(&self) -> usize {
        self.host.launch_params()
    }

    /// Runs the kernel on the arguments in `launch_params`.
    ///
    /// # Errors
    /// The first fault.
    pub fn run(&self, launch_params: &mut [u64], arrays: &mut impl Arrays) -> Outcome<()> {
        self.host.run(launch_params).map_err(|(site, details)| {
            let site = &self.module.sites[site.0 as usize];
            Finding { message: site.message(&details), location: site.location.clone() }
        })?;
        let mut run = Run {
            kernel: self,
            launch_params,
            arrays,
            outer: Store::default(),
            frame: Store::default(),
            shared: Shared::default(),
            renewed: false,
            sums: Sums::default(),
            races: None,
        };
        let mut main = Thread {
            next: 0,
            values: self.code.initial_values(launch_params),
            locals: Store::default(),
            rounds: Rounds::default(),
            who: Accessor::default(),
            number: 0,
        };
        while let Pause::Fork(fork) = run.resume(&mut main)? {
            run.outer = std::mem::take(&mut main.locals);
            run.parallel(&main, fork)?;
            main.locals = std::mem::take(&mut run.outer);
            run.races = None;
            main.next = fork.after;
        }
        Ok(())
    }

    fn finding(&self, loc: Loc, message: String) -> Box<Finding> {
        Box::new(Finding { message, location: self.module.location(loc) })
    }
}

impl<'k, A: Arrays> Run<'k, A> {
    /// Runs a parallel loop, block by block. Each thread starts with the values of `main`.
    fn parallel(&mut self, main: &Thread, fork: &Fork) -> Outcome<()> {
        let Fork { args, params, block_dim, .. } = fork;
        let args: Vec<u64> = args.iter().map(|&arg| main.values[arg].bits()).collect();
        let count = args[0];
        let extents = &args[1..];
        let dim = block_dim.unwrap_or(1);
        let mut threads = vec![main.clone(); dim.min(count) as usize];
        self.races = Some(Races::new(&self.kernel.module, fork));
        self.sums = Sums::default();
        for block in 0..count.div_ceil(dim) {
            threads.truncate((count - block * dim).min(dim) as usize);
            for (number, thread) in (0..).zip(&mut threads) {
                let mut rest = block * dim + number;
                thread.next = main.next;
                thread.who = Accessor { iteration: rest, block, epoch: 0 };
                thread.number = number;
                for (&param, &extent) in params.iter().zip(extents).rev() {
                    thread.values[param] = (rest % extent).into();
                    rest /= extent;
                }
                for (&param, id) in params[extents.len()..].iter().zip([block, number]) {
                    thread.values[param] = id.into();
                }
            }
            self.block(&mut threads)?;
        }
        Ok(())
    }

    /// Runs the threads of one block in turns, from one barrier or collective to the next, until they have ended.
    fn block(&mut self, threads: &mut [Thread]) -> Outcome<()> {
        self.shared.clear();
        self.races.iter_mut().for_each(Races::forget_shared);
        threads.iter_mut().for_each(|thread| thread.rounds.clear());
        loop {
            let mut meeting = None;
            for thread in &mut *threads {
                if let Pause::Meet(exchange, loc) = self.resume(thread)? {
                    meeting = Some((exchange, loc));
                }
            }
            let Some((exchange, loc)) = meeting else { return Ok(()) };
            if threads.iter().any(|thread| thread.next != threads[0].next) {
                let what = exchange.map_or("barrier".to_owned(), |exchange| format!("`{}`", exchange.collective.name));
                return Err(self.kernel.finding(loc, format!("only some threads of a block reached this {what}")));
            }
            exchange.iter().for_each(|exchange| exchange.run(threads, self.kernel.stop_at_nan));
            if exchange.is_none_or(|exchange| exchange.collective.is_barrier()) {
                threads.iter_mut().for_each(|thread| thread.who.epoch += 1);
                if std::mem::take(&mut self.renewed) {
                    self.shared.keep_only(&self.kernel.module, &threads[0].rounds);
                    self.races.iter_mut().for_each(Races::forget_shared);
                }
            }
        }
    }

    /// Runs `thread` until it ends, or reaches a barrier, a collective or a parallel loop.
    fn resume(&mut self, thread: &mut Thread) -> Outcome<Pause<'k>> {
        let kernel = self.kernel;
        loop {
            let (instruction, loc) = &kernel.code.instructions[thread.next];
            thread.next += 1;
            match instruction {
                Instruction::Pure(op, args, result) => {
                    let operands: smallvec::SmallVec<[Const; 3]> = args.iter().map(|&arg| thread.values[arg]).collect();
                    let value = op.eval(&operands);
                    thread.values[*result] =
                        if kernel.stop_at_nan { nan::trace(*op, &operands, value, thread.next) } else { value };
                }
                Instruction::Copy(moves) => {
                    let values: smallvec::SmallVec<[Const; 4]> =
                        moves.iter().map(|&(from, _)| thread.values[from]).collect();
                    moves.iter().zip(values).for_each(|(&(_, to), value)| thread.values[to] = value);
                }
                Instruction::Jump(target) => thread.next = *target,
                Instruction::JumpUnless(condition, target) if thread.values[*condition].bits() == 0 => {
                    thread.next = *target
                }
                Instruction::Check(site, args) if thread.values[args[0]].bits() == 0 => {
                    let details: Vec<u64> = args[1..].iter().map(|&arg| thread.values[arg].bits()).collect();
                    return Err(kernel.finding(*loc, kernel.module.sites[site.0 as usize].message(&details)));
                }
                Instruction::JumpUnless(..) | Instruction::Check(..) => {}
                Instruction::Declare(buffer) => thread.locals.declare(&kernel.module, *buffer),
                // The threads take turns, so the first can clear for them all.
                Instruction::Clear(buffer) if thread.number == 0 => {
                    self.shared.fill_with_zeros(&kernel.module, *buffer)
                }
                Instruction::Clear(_) => {}
                Instruction::Thread(result) => thread.values[*result] = thread.number.into(),
                Instruction::TestNarrow(op, args, narrow) => {
                    let operands: Vec<Const> = args.iter().map(|&arg| thread.values[arg]).collect();
                    if !narrow.is_right(*op, &operands) {
                        return Err(kernel.finding(*loc, format!("{op:?} of {operands:?} has been narrowed wrongly")));
                    }
                }
                Instruction::TestWithin(value, bounds) => {
                    let value = thread.values[*value];
                    if !Interval::of_const(value).within(*bounds) {
                        return Err(kernel.finding(*loc, format!("{value} has been narrowed wrongly")));
                    }
                }
                Instruction::Unsupported => {
                    return Err(kernel.finding(*loc, "the interpreter does not have this operation".to_owned()));
                }
                Instruction::Renew(buffer) => {
                    *thread.rounds.entry(*buffer).or_default() += 1;
                    self.renewed = true;
                }
                Instruction::Access(access @ Access { args, result, .. }) => {
                    let args: smallvec::SmallVec<[Const; 6]> = args.iter().map(|&arg| thread.values[arg]).collect();
                    let old =
                        self.access(thread, access, &args, *loc).map_err(|message| kernel.finding(*loc, message))?;
                    result.iter().for_each(|&result| thread.values[result] = old);
                }
                Instruction::Meet(exchange) => return Ok(Pause::Meet(exchange.as_ref(), *loc)),
                Instruction::Fork(fork) => return Ok(Pause::Fork(fork)),
                Instruction::End => return Ok(Pause::Ended),
            }
        }
    }
}
