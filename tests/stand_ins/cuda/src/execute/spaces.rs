//! A thread's accesses to memory, and their checks.

use super::counts::{Access, Counter, Direction};
use crate::memory::{GARBAGE, Memory, Space, Use, conflicts};
use crate::program::{Address, Atomic, Instruction, Kernel, Transfer};
use crate::status::{Failure, ILLEGAL_ADDRESS, INVALID_ADDRESS_SPACE, MISALIGNED_ADDRESS, Result};

/// The memory that a block's threads have in common.
pub struct Spaces<'a> {
    pub memory: &'a mut Memory,
    pub shared: Vec<u8>,
    pub params: Vec<u8>,
    pub counter: Option<Counter>,
}

impl Spaces<'_> {
    /// Counts the instruction at `pc`, which a lane is about to run.
    pub fn count(&mut self, kernel: &Kernel, pc: usize, lane: usize, slots: &[u64]) {
        let Some(counter) = &mut self.counter else { return };
        // One statement of PTX can become several instructions.
        counter.counts.instructions += u64::from(pc == 0 || kernel.lines[pc] != kernel.lines[pc - 1]);
        let (direction, address, bytes) = match &kernel.code[pc] {
            Instruction::Load(own) => (Direction::Load, &own.address, own.size * own.elements.len()),
            Instruction::Store(own) => (Direction::Store, &own.address, own.size * own.elements.len()),
            Instruction::Atomic(own) => (Direction::Update, &own.address, own.size),
            _ => return,
        };
        if let Ok((space, address)) = resolve(address, slots, bytes) {
            counter.note(Access { pc, lane, direction, space, address, bytes: bytes as u64 });
        }
    }

    pub fn load(&mut self, transfer: &Transfer, slots: &mut [u64], local: &mut [u8]) -> Result<()> {
        let size = transfer.size;
        let usage = transfer.non_coherent.then_some(Use::NonCoherentLoad);
        let (space, start) = resolve(&transfer.address, slots, size * transfer.elements.len())?;
        for (index, element) in transfer.elements.iter().enumerate() {
            let &Some((slot, mask)) = element else { continue };
            let value = read(self.bytes(local, space, start + (index * size) as u64, size, usage)?);
            let spare = if transfer.signed { 64 - 8 * size } else { 0 };
            slots[slot] = ((value << spare) as i64 >> spare) as u64 & mask;
        }
        Ok(())
    }

    pub fn store(&mut self, transfer: &Transfer, slots: &[u64], local: &mut [u8]) -> Result<()> {
        let size = transfer.size;
        let (space, start) = resolve(&transfer.address, slots, size * transfer.elements.len())?;
        if matches!(space, Space::Param | Space::Const) {
            return Err(Failure::new(INVALID_ADDRESS_SPACE, format!("the {space:?} space is read-only")));
        }
        for (index, element) in transfer.elements.iter().enumerate() {
            let &Some((slot, _)) = element else { continue };
            write(self.bytes(local, space, start + (index * size) as u64, size, Some(Use::Store))?, slots[slot]);
        }
        Ok(())
    }

    pub fn update(&mut self, atomic: &Atomic, slots: &mut [u64]) -> Result<()> {
        let (space, address) = resolve(&atomic.address, slots, atomic.alignment)?;
        if !matches!(space, Space::Global | Space::Shared) {
            return Err(Failure::new(INVALID_ADDRESS_SPACE, format!("the {space:?} space has no atomics")));
        }
        let bytes = self.bytes(&mut [], space, address, atomic.size, Some(Use::Store))?;
        let old = read(bytes);
        write(bytes, (atomic.update)(old, atomic.operands.map(|operand| slots[operand]), space));
        slots[atomic.old] = old;
        Ok(())
    }

    #[inline(always)]
    fn bytes<'s>(
        &'s mut self,
        local: &'s mut [u8],
        space: Space,
        address: u64,
        size: usize,
        usage: Option<Use>,
    ) -> Result<&'s mut [u8]> {
        let bytes = match space {
            Space::Shared => &mut self.shared[..],
            Space::Local => local,
            Space::Param => &mut self.params[..],
            Space::Global | Space::Const => {
                let Some(allocation) =
                    self.memory.regions.below(address).filter(|allocation| allocation.tag.space == space)
                else {
                    return Err(Failure::new(ILLEGAL_ADDRESS, format!("{address:#x} is not in the {space:?} space")));
                };
                let offset = offset(space, address, size, allocation.address, allocation.bytes.len())?;
                if usage.is_some_and(|usage| conflicts(allocation, offset, size, usage)) {
                    let reason = format!("this launch both stores to {address:#x} and reads it with `ld.global.nc`");
                    return Err(Failure::new(ILLEGAL_ADDRESS, reason));
                }
                return Ok(&mut allocation.bytes[offset..offset + size]);
            }
        };
        let offset = offset(space, address, size, space.base(), bytes.len())?;
        Ok(&mut bytes[offset..offset + size])
    }
}

/// The space and the address in it. A vector is aligned as a whole.
#[inline(always)]
fn resolve(address: &Address, slots: &[u64], size: usize) -> Result<(Space, u64)> {
    let sum = slots[address.base].wrapping_add(address.offset) & address.mask;
    let (space, start) = address.space.map_or_else(|| Space::of_generic(sum), |space| (space, sum));
    if start & (size as u64 - 1) != 0 {
        let hint = if slots[address.base] == GARBAGE { ", and its register was never written" } else { "" };
        return Err(Failure::new(
            MISALIGNED_ADDRESS,
            format!("{space:?} address {start:#x} is not aligned to {size} bytes{hint}"),
        ));
    }
    Ok((space, start))
}

/// The offset of an access in the `length` bytes at `base`.
#[inline(always)]
fn offset(space: Space, address: u64, size: usize, base: u64, length: usize) -> Result<usize> {
    let offset = address.wrapping_sub(base) as usize;
    if offset.saturating_add(size) > length {
        let reason =
            format!("{size} bytes at offset {} are outside the {length} {space:?} bytes at {base:#x}", offset as isize);
        return Err(Failure::new(ILLEGAL_ADDRESS, reason));
    }
    Ok(offset)
}

// The common sizes are spelled out, as a copy of unknown length would be a call.
fn read(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)),
    }
}

fn write(bytes: &mut [u8], value: u64) {
    bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
}
