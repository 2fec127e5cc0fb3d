//! Runs a warp, and the operations that its lanes do together.

use super::counts::Counter;
use super::spaces::Spaces;
use super::thread::{State, Thread};
use super::{Fault, in_order};
use crate::config::WARP;
use crate::memory::{GARBAGE, Space};
use crate::program::{Exchange, Instruction, Kernel, Shuffle, WarpOperation};
use crate::status::{Failure, ILLEGAL_INSTRUCTION};

/// Runs until every lane has exited or is at a barrier of the block.
pub fn run(kernel: &Kernel, lanes: &mut [Thread], spaces: &mut Spaces, backwards: bool) -> Result<(), Fault> {
    loop {
        for lane in in_order(lanes.len(), backwards) {
            if lanes[lane].state == State::Ready {
                lanes[lane].run(kernel, spaces)?;
            }
        }
        spaces.counter.iter_mut().for_each(Counter::settle);
        let mut stuck = None;
        let mut progressed = false;
        for lane in 0..lanes.len() {
            if lanes[lane].state == State::AtWarpOperation
                && let Instruction::Warp(operation) = &kernel.code[lanes[lane].pc]
            {
                match gather(kernel, operation, lanes, lane) {
                    Ok(mask) => {
                        exchange(&operation.exchange, lanes, mask);
                        progressed = true;
                    }
                    Err(reason) => stuck = stuck.or(Some((lane, reason))),
                }
            }
        }
        if !progressed {
            let fault =
                |(lane, reason): (usize, String)| lanes[lane].fault(kernel, Failure::new(ILLEGAL_INSTRUCTION, reason));
            return stuck.map(fault).map_or(Ok(()), Err);
        }
    }
}

fn members(mask: u64) -> impl Iterator<Item = usize> {
    (0..WARP).filter(move |lane| (mask >> lane) & 1 == 1)
}

/// The mask of a waiting lane if all of its lanes have arrived, or else why not.
fn gather(kernel: &Kernel, operation: &WarpOperation, lanes: &[Thread], lane: usize) -> Result<u64, String> {
    let pc = lanes[lane].pc;
    let mask = lanes[lane].slots[operation.mask];
    if (mask >> lane) & 1 == 0 {
        return Err(format!("lane {lane} is not in its own mask, {mask:#x}"));
    }
    for member in members(mask) {
        let other =
            lanes.get(member).ok_or_else(|| format!("the mask names lane {member}, which the block does not have"))?;
        if other.state != State::AtWarpOperation || other.pc != pc || other.slots[operation.mask] != mask {
            return Err(format!("not all lanes of the mask {mask:#x} arrive with it: {}", other.whereabouts(kernel)));
        }
    }
    Ok(mask)
}

fn exchange(exchange: &Exchange, lanes: &mut [Thread], mask: u64) {
    match *exchange {
        Exchange::Nothing => {}
        Exchange::Shuffle { mode, result, in_range, value, lane: operand, bounds } => {
            // Reading a lane outside the mask is undefined, but no fault.
            let mut values = [GARBAGE >> 32; WARP];
            members(mask).for_each(|lane| values[lane] = lanes[lane].slots[value]);
            for lane in members(mask) {
                let slots = &mut lanes[lane].slots;
                let source = source_lane(mode, lane as i32, slots[operand] as i32, slots[bounds] as i32);
                (slots[result], slots[in_range]) = (values[source.unwrap_or(lane)], source.is_some().into());
            }
        }
        Exchange::Reduce { result, value, ref combine } => {
            let values = members(mask).map(|lane| lanes[lane].slots[value]);
            let total = values.reduce(|a, b| combine(a, [b; 2], Space::Shared)).unwrap_or(GARBAGE) as u32;
            members(mask).for_each(|lane| lanes[lane].slots[result] = total.into());
        }
        Exchange::Vote { result, predicate, tally } => {
            let ballot = members(mask).map(|lane| lanes[lane].slots[predicate] << lane).sum();
            members(mask).for_each(|lane| lanes[lane].slots[result] = tally(ballot, mask));
        }
    }
    members(mask).for_each(|lane| lanes[lane].resume());
}

/// `bounds` holds a limit in its low byte, and in the next the bits that number a lane's segment.
fn source_lane(mode: Shuffle, lane: i32, operand: i32, bounds: i32) -> Option<usize> {
    let operand = operand & 31;
    let segment = (bounds >> 8) & 31;
    let limit = lane & segment | bounds & 31 & !segment;
    let source = match mode {
        Shuffle::Up => return (lane - operand >= limit).then_some((lane - operand) as usize),
        Shuffle::Down => lane + operand,
        Shuffle::Butterfly => lane ^ operand,
        Shuffle::Index => lane & segment | operand & !segment,
    };
    (source <= limit).then_some(source as usize)
}
