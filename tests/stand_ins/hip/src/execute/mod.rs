//! Runs a launch, workgroup by workgroup and wave by wave.

mod wave;

pub use stand_in_common::machine::Shape;

pub use self::wave::{EXEC, M0, Shared, VCC, Wave};
use crate::config::{LDS_BYTES, MAX_THREADS};
use crate::decode::Flow;
use crate::load::Kernel;
use crate::memory::{Memory, garbage};
use crate::status::{Failure, ILLEGAL_ADDRESS, INVALID_CONFIGURATION, INVALID_VALUE, LAUNCH_FAILED, Result};

fn volume(sizes: [u32; 3]) -> usize {
    sizes.into_iter().fold(1, |product, size| product.saturating_mul(size as usize))
}

fn coordinates(index: usize, sizes: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = sizes.map(|size| size as usize);
    [index % x, index / x % y, index / x / y].map(|it| it as u32)
}

pub fn check(Shape { grid, block, shared_bytes }: Shape, kernel: &Kernel) -> Result<()> {
    let threads = volume(block);
    let lds = kernel.descriptor.lds_bytes + shared_bytes as usize;
    // A dispatch packet counts the threads of each dimension in 32 bits.
    let too_many = grid.iter().zip(block).any(|(groups, threads)| groups.checked_mul(threads).is_none());
    if volume(grid) == 0 || threads == 0 || threads > MAX_THREADS as usize || too_many {
        return Err(Failure::new(INVALID_CONFIGURATION, format!("{grid:?} groups of {block:?} are out of range")));
    }
    if threads > kernel.metadata.max_threads {
        let reason = format!("the kernel allows {} threads, not {threads}", kernel.metadata.max_threads);
        return Err(Failure::new(LAUNCH_FAILED, reason));
    }
    if lds > LDS_BYTES {
        return Err(Failure::new(INVALID_VALUE, format!("the LDS has {LDS_BYTES} bytes, not {lds}")));
    }
    Ok(())
}

/// `base` is the address of the kernel's module, and `arguments` that of its arguments.
pub fn run(kernel: &Kernel, base: u64, arguments: u64, shape: Shape, global: &mut Memory) -> Result<()> {
    let mut shared = Shared { global, lds: Vec::new(), entry: base + kernel.entry };
    for group in 0..volume(shape.grid) {
        shared.lds = garbage(kernel.descriptor.lds_bytes + shape.shared_bytes as usize);
        let count = volume(shape.block).div_ceil(kernel.arch.lanes());
        let mut waves: Vec<_> =
            (0..count).map(|index| (index, start(kernel, arguments, shape, group, index))).collect();
        if group % 2 == 1 {
            waves.reverse();
        }
        while !waves.is_empty() {
            let mut waiting = Vec::new();
            for (index, mut wave) in waves {
                let stop = resume(kernel, &mut wave, &mut shared).map_err(|reason| {
                    let name = &kernel.metadata.name;
                    Failure::new(ILLEGAL_ADDRESS, format!("in `{name}`, workgroup {group}, wave {index}, {reason}"))
                })?;
                if stop == Flow::Barrier {
                    waiting.push((index, wave));
                }
            }
            waiting.reverse();
            waves = waiting;
        }
    }
    Ok(())
}

/// A wave with only the registers set that the descriptor asks for.
fn start(kernel: &Kernel, arguments: u64, shape: Shape, group: usize, index: usize) -> Wave {
    let descriptor = &kernel.descriptor;
    let lanes = kernel.arch.lanes();
    let mut wave = Wave::new(lanes, descriptor.registers.total, descriptor.scratch_bytes);
    if descriptor.wants_arguments {
        wave.set_pair(0, arguments);
    }
    let wanted = coordinates(group, shape.grid).into_iter().zip(descriptor.wants_group_index).filter(|it| it.1);
    for (register, (coordinate, _)) in wave.scalars[descriptor.user_registers..].iter_mut().zip(wanted) {
        *register = coordinate;
    }
    let live = lanes.min(volume(shape.block) - index * lanes);
    wave.set_pair(EXEC, u64::MAX >> (64 - live));
    for lane in 0..live {
        let thread = coordinates(index * lanes + lane, shape.block).into_iter().take(descriptor.thread_dimensions);
        wave.vectors[0][lane] = thread.rev().fold(0, |packed, coordinate| packed << 10 | coordinate);
    }
    wave
}

/// Runs a wave up to its next barrier or its end.
fn resume(kernel: &Kernel, wave: &mut Wave, shared: &mut Shared) -> Result<Flow, String> {
    loop {
        let pc = wave.pc;
        let instruction = kernel.program[pc].as_ref().expect("every reachable instruction is decoded");
        wave.pc += instruction.words;
        match (instruction.action)(wave, shared) {
            Ok(Flow::Next) => {}
            Ok(stop) => return Ok(stop),
            Err(reason) => return Err(format!("`{}` at {:#x}: {reason}", instruction.text, pc * 4)),
        }
    }
}
