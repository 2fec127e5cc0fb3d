//! Runs a launch: block by block, and within a block from one barrier to the next.

pub mod counts;
mod spaces;
mod thread;
mod warp;

use counts::Counter;
use spaces::Spaces;
pub use stand_in_common::machine::Shape;
use thread::{State, Thread};

use crate::config::WARP;
use crate::memory::{Memory, fill_with_garbage};
use crate::program::{Instruction, Kernel};
use crate::status::{Failure, ILLEGAL_INSTRUCTION};

/// A violation, and where it happened.
pub struct Fault {
    pub failure: Failure,
    pub thread: usize,
    pub line: usize,
}

fn volume(extents: [u32; 3]) -> u64 {
    extents.into_iter().map(u64::from).product()
}

fn coordinates(index: u64, extents: [u32; 3]) -> [u64; 3] {
    let [x, y, _] = extents.map(u64::from);
    [index % x, index / x % y, index / x / y]
}

/// The indices below `count`, one way or the other.
fn in_order(count: usize, backwards: bool) -> impl Iterator<Item = usize> {
    (0..count).map(move |index| if backwards { count - 1 - index } else { index })
}

/// `turn` varies the order of threads between launches. A fault comes with the number of its block.
pub fn run(
    kernel: &Kernel,
    shape: Shape,
    params: Vec<u8>,
    memory: &mut Memory,
    turn: u64,
    last_block_first: bool,
) -> Result<(), (u64, Fault)> {
    let shared = vec![0; shape.shared_bytes as usize];
    let mut spaces = Spaces { memory, shared, params, counter: Counter::start() };
    let mut threads: Vec<Thread> = (0..volume(shape.block) as usize).map(|index| Thread::new(kernel, index)).collect();
    let block_extents = shape.block.map(u64::from);
    let grid_extents = shape.grid.map(u64::from);
    for block in in_order(volume(shape.grid) as usize, last_block_first).map(|block| block as u64) {
        spaces.counter.iter_mut().for_each(Counter::start_block);
        fill_with_garbage(&mut spaces.shared);
        let place = coordinates(block, shape.grid);
        for (index, thread) in (0..).zip(&mut threads) {
            let lane = (index % WARP as u64) as u32;
            let own = 1 << lane;
            let below = (1 << lane) - 1;
            let [lanes, masks] =
                [[lane, own, below], [own | below, !(own | below), !below]].map(|it| it.map(u64::from));
            let specials = [coordinates(index, shape.block), block_extents, place, grid_extents, lanes, masks];
            thread.start(kernel, specials.as_flattened());
        }
        run_block(kernel, &mut threads, &mut spaces, turn + block).map_err(|fault| (block, fault))?;
    }
    spaces.counter.into_iter().for_each(Counter::finish);
    Ok(())
}

fn run_block(kernel: &Kernel, threads: &mut [Thread], spaces: &mut Spaces, turn: u64) -> Result<(), Fault> {
    for interval in 0u64.. {
        // The parity of the bits has no period, so each barrier of a loop sees both orders.
        let backwards = (u64::from(interval.count_ones()) + turn) % 2 == 1;
        for number in in_order(threads.len().div_ceil(WARP), backwards) {
            let end = threads.len().min((number + 1) * WARP);
            warp::run(kernel, &mut threads[number * WARP..end], spaces, backwards)?;
        }
        let Some(first) = threads.iter().find(|thread| thread.state == State::AtBarrier) else { break };
        if let Some(other) = threads.iter().find(|thread| thread.pc != first.pc) {
            let reason = format!("not all threads reach this barrier: {}", other.whereabouts(kernel));
            return Err(first.fault(kernel, Failure::new(ILLEGAL_INSTRUCTION, reason)));
        }
        if let Instruction::Barrier(Some(reduction)) = &kernel.code[first.pc] {
            let count = threads.iter().map(|thread| thread.slots[reduction.predicate]).sum();
            let result = (reduction.reduce)(count, threads.len() as u64);
            threads.iter_mut().for_each(|thread| thread.slots[reduction.result] = result);
        }
        threads.iter_mut().for_each(Thread::resume);
    }
    Ok(())
}
