//! Lays a stage's shared buffers out, and emits their accesses.
//!
//! Vulkan's shared memory is typed, so one stretch of bytes will not do. There is a *bank* for each size of scalar: an array of
//! unsigned integers in which the buffers of that size follow each other. The banks have no gaps, so a loop that is within the
//! device's limit fits. Two kinds of buffer lie in a bank of another size:
//!
//! - One of 8 or 16 bits that has atomics lies among the 32-bit words, as no narrower atomic exists.
//! - The totals of a reduction take over the largest bank, if there is no room for them beside the loop's arrays.

use std::cmp::Reverse;

use quadrille_ir::{Buffer, CompileError, Op, Pure, Scalar, Storage};
use rspirv::spirv::{self, MemoryAccess, Scope, StorageClass, Word};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Code;
use super::atomic::Cell;
use crate::builder::{Builder, V, ids};

const BANKS: [Scalar; 4] = [Scalar::U64, Scalar::U32, Scalar::U16, Scalar::U8];

/// A shared array of unsigned integers.
#[derive(Clone, Copy)]
pub(super) struct Bank {
    variable: Word,
    pub unit: Scalar,
}

impl Bank {
    fn pointer(self, b: &mut Builder, index: V) -> Word {
        b.item(StorageClass::Workgroup, self.unit, self.variable, index)
    }

    pub fn load(self, b: &mut Builder, index: V) -> V {
        let pointer = self.pointer(b, index);
        b.fetch(spirv::Op::Load, self.unit, [ids([pointer]), vec![MemoryAccess::NON_PRIVATE_POINTER.into()]].concat())
    }

    pub fn store(self, b: &mut Builder, index: V, bits: V) {
        let pointer = self.pointer(b, index);
        let stored = b.stored(bits);
        b.effect(spirv::Op::Store, [ids([pointer, stored]), vec![MemoryAccess::NON_PRIVATE_POINTER.into()]].concat());
    }
}

/// Where one buffer lies.
#[derive(Clone, Copy)]
struct Place {
    bank: Bank,
    /// Its offset in the bank, in bytes.
    start: u64,
    /// The unsigned type of its scalars.
    ty: Scalar,
}

/// The places of a stage's shared buffers.
pub(super) struct SharedLayout {
    places: FxHashMap<Buffer, Place>,
    /// The largest bank, if the stage has any.
    pub largest: Option<Bank>,
}

impl SharedLayout {
    /// Declares the banks, which may take `limit` bytes.
    pub fn new(b: &mut Builder, code: Code, limit: u64) -> Result<Self, CompileError> {
        let module = code.module;
        let mut buffers = Vec::new();
        let mut with_atomics = FxHashSet::default();
        let mut votes = false;
        code.body.walk(&mut |stmt| {
            votes |= matches!(stmt.op, Op::BarrierAny);
            let shared =
                stmt.op.access().filter(|&(buffer, _)| matches!(module.buffer(buffer).storage, Storage::Shared(_)));
            let Some((buffer, _)) = shared else { return };
            buffers.push((buffer, stmt.loc));
            with_atomics.extend((!matches!(stmt.op, Op::Load(_) | Op::Store(_))).then_some(buffer));
        });
        buffers.sort_by_key(|&(buffer, _)| (Reverse(module.buffer(buffer).ty.bytes()), buffer));
        buffers.dedup_by_key(|own| own.0);
        let is_crowded = buffers.iter().map(|own| module.buffer(own.0).bytes()).sum::<u64>() > limit;
        let guest = code.totals.filter(|_| is_crowded);

        let mut sizes = [0; BANKS.len()];
        let mut starts = Vec::new();
        for &(buffer, _) in buffers.iter().filter(|own| Some(own.0) != guest) {
            let data = module.buffer(buffer);
            let unit = if with_atomics.contains(&buffer) { data.ty.bytes().max(4) } else { data.ty.bytes() };
            let bank = BANKS.iter().position(|bank| bank.bytes() == unit).expect("each size has a bank");
            starts.push((buffer, bank, sizes[bank]));
            sizes[bank] += data.bytes().max(data.ty.bytes());
        }
        let largest = (0..BANKS.len()).max_by_key(|&bank| (sizes[bank], bank == 1)).expect("there are banks");
        starts.extend(guest.map(|guest| (guest, largest, 0)));
        sizes[largest] = sizes[largest].max(guest.map_or(votes.into(), |guest| module.buffer(guest).bytes()));

        let lens = std::array::from_fn::<_, { BANKS.len() }, _>(|bank| sizes[bank].div_ceil(BANKS[bank].bytes()));
        let bytes: u64 = lens.iter().zip(BANKS).map(|(len, unit)| len * unit.bytes()).sum();
        if let Some(&(_, loc)) = buffers.first().filter(|_| bytes > limit) {
            let message =
                format!("the shared arrays take {bytes} bytes once they are padded, and the device allows {limit}");
            return Err(CompileError::refused(message, module.location(loc)));
        }
        let declare = |(len, unit): (u64, Scalar)| {
            let ty = (len > 0).then(|| b.array_type(unit, len))?;
            Some(Bank { variable: b.global(StorageClass::Workgroup, ty), unit })
        };
        let banks: Vec<Option<Bank>> = lens.into_iter().zip(BANKS).map(declare).collect();
        let place = |(buffer, bank, start): (Buffer, usize, u64)| {
            Some((buffer, Place { bank: banks[bank]?, start, ty: module.buffer(buffer).ty.unsigned() }))
        };
        Ok(Self { places: starts.into_iter().filter_map(place).collect(), largest: banks[largest] })
    }

    /// Returns the index in its bank of each part of a buffer's scalar, from the low part to the high.
    fn parts(&self, b: &mut Builder, buffer: Buffer, offset: V) -> Vec<V> {
        let Place { bank, start, ty } = self.places[&buffer];
        let count = ty.bytes() / bank.unit.bytes();
        let first = b.with(Pure::Mul, offset, count);
        (0..count).map(|part| b.with(Pure::Add, first, start / bank.unit.bytes() + part)).collect()
    }

    /// Returns the cell through which atomics reach a buffer's scalar.
    pub fn cell(&self, b: &mut Builder, buffer: Buffer, offset: V) -> Cell {
        let Place { bank, start, ty } = self.places[&buffer];
        if ty == bank.unit {
            let index = self.parts(b, buffer, offset)[0];
            return Cell::whole(bank.pointer(b, index), Scope::Workgroup, ty);
        }
        let bytes = b.with(Pure::Mul, offset, ty.bytes());
        let bytes = b.with(Pure::Add, bytes, start);
        let index = b.with(Pure::Shr, bytes, 2);
        let pointer = bank.pointer(b, index);
        Cell::part(b, pointer, Scope::Workgroup, ty, bytes)
    }

    /// Returns the bits of a buffer's scalar.
    pub fn load(&self, b: &mut Builder, buffer: Buffer, offset: V) -> V {
        let Place { bank, ty, .. } = self.places[&buffer];
        if ty.bytes() < bank.unit.bytes() {
            return self.cell(b, buffer, offset).load(b);
        }
        let parts: Vec<V> = self.parts(b, buffer, offset).into_iter().map(|index| bank.load(b, index)).collect();
        let high = b.cast(parts[parts.len() - 1], ty);
        parts.into_iter().rev().skip(1).fold(high, |higher, part| {
            let shifted = b.with(Pure::Shl, higher, bank.unit.bits());
            let part = b.cast(part, ty);
            b.pure(Pure::Or, &[shifted, part])
        })
    }

    pub fn store(&self, b: &mut Builder, buffer: Buffer, offset: V, bits: V) {
        let Place { bank, ty, .. } = self.places[&buffer];
        if ty.bytes() < bank.unit.bytes() {
            self.cell(b, buffer, offset).update(b, |_, _| bits);
            return;
        }
        for (number, index) in (0..).zip(self.parts(b, buffer, offset)) {
            let part = if number == 0 { bits } else { b.with(Pure::Shr, bits, number * bank.unit.bits()) };
            let part = b.cast(part, bank.unit);
            bank.store(b, index, part);
        }
    }
}
