//! Runs one thread until it has to wait for others.

use super::Fault;
use super::spaces::Spaces;
use crate::config::WARP;
use crate::memory::fill_with_garbage;
use crate::program::{Instruction, Kernel};
use crate::status::{Failure, ILLEGAL_INSTRUCTION, LAUNCH_FAILED, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Ready,
    AtBarrier,
    AtWarpOperation,
    Exited,
}

pub struct Thread {
    index: usize,
    pub state: State,
    /// The instruction that it runs next, or that it stopped at.
    pub pc: usize,
    pub slots: Vec<u64>,
    local: Vec<u8>,
}

impl Thread {
    pub fn new(kernel: &Kernel, index: usize) -> Self {
        Self { index, state: State::Exited, pc: 0, slots: Vec::new(), local: vec![0; kernel.local_bytes] }
    }

    pub fn start(&mut self, kernel: &Kernel, specials: &[u64]) {
        self.slots.clone_from(&kernel.slots);
        self.slots[..specials.len()].copy_from_slice(specials);
        fill_with_garbage(&mut self.local);
        (self.state, self.pc) = (State::Ready, 0);
    }

    /// Steps past the instruction that it waited at.
    pub fn resume(&mut self) {
        (self.state, self.pc) = (State::Ready, self.pc + 1);
    }

    pub fn fault(&self, kernel: &Kernel, failure: Failure) -> Fault {
        Fault { failure, thread: self.index, line: kernel.lines[self.pc] }
    }

    pub fn whereabouts(&self, kernel: &Kernel) -> String {
        let verb = if self.state == State::Exited { "exited" } else { "waits" };
        format!("thread {} {verb} at line {}", self.index, kernel.lines[self.pc])
    }

    pub fn run(&mut self, kernel: &Kernel, spaces: &mut Spaces) -> Result<(), Fault> {
        self.state = self.interpret(kernel, spaces).map_err(|failure| self.fault(kernel, failure))?;
        Ok(())
    }

    fn interpret(&mut self, kernel: &Kernel, spaces: &mut Spaces) -> Result<State> {
        let slots = &mut self.slots[..];
        let local = &mut self.local[..];
        let mut next = self.pc;
        loop {
            self.pc = next;
            let instruction = &kernel.code[next];
            if spaces.counter.is_some() {
                spaces.count(kernel, next, self.index % WARP, slots);
            }
            next += 1;
            match instruction {
                Instruction::Compute(compute) => compute(slots),
                &Instruction::Branch { predicate, when, label } => {
                    if (slots[predicate] != 0) == when {
                        next = kernel.labels[label];
                    }
                }
                Instruction::Switch { index, labels } => match labels.get(slots[*index] as usize) {
                    Some(&label) => next = kernel.labels[label],
                    None => return Err(Failure::new(ILLEGAL_INSTRUCTION, "the index is past the list of targets")),
                },
                Instruction::Load(transfer) => spaces.load(transfer, slots, local)?,
                Instruction::Store(transfer) => spaces.store(transfer, slots, local)?,
                Instruction::Atomic(atomic) => spaces.update(atomic, slots)?,
                Instruction::Barrier(_) => return Ok(State::AtBarrier),
                Instruction::Warp(_) => return Ok(State::AtWarpOperation),
                &Instruction::SetCondition { condition, value } => {
                    spaces.memory.conditions.push((slots[condition], slots[value] as u32))
                }
                Instruction::Exit => return Ok(State::Exited),
                Instruction::Trap => return Err(Failure::new(LAUNCH_FAILED, "the thread trapped")),
            }
        }
    }
}
