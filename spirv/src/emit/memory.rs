//! Emits loads and stores. Device memory is reached through its addresses, as on other GPUs, so a module has no descriptors.

use quadrille_ir::{Buffer, Narrow, Op, Pure, Scalar, Stmt, Storage};
use rspirv::dr::Operand;
use rspirv::spirv::{self, Capability, MemoryAccess, StorageClass, Word};
use rustc_hash::FxHashMap;

use super::{Emitter, pushed};
use crate::builder::{Builder, V, ids};

/// The word of the push constants that holds the address of the tables.
pub(super) const TABLES: usize = 1;

/// The constant tables of a kernel's stages, one after another.
#[derive(Default)]
pub(crate) struct Tables {
    pub bytes: Vec<u8>,
    offsets: FxHashMap<Buffer, u64>,
}

impl Builder {
    /// Returns the pointer to the `len` neighbouring scalars at an address in device memory.
    pub(super) fn pointer(&mut self, address: V, ty: Scalar, len: u32) -> Word {
        match ty.bytes() {
            1 => self.require(Capability::StorageBuffer8BitAccess),
            2 => self.require(Capability::StorageBuffer16BitAccess),
            _ => {}
        }
        let pointee = if len == 1 { self.stored_type(ty) } else { self.vector_type(ty, len) };
        let pointer = self.pointer_type(StorageClass::PhysicalStorageBuffer, pointee);
        self.result(spirv::Op::ConvertUToPtr, pointer, ids([address.id]))
    }
}

/// Returns the operands that end an access of `bytes` to device memory. A barrier orders it only if it `is_shared`.
fn access(bytes: u64, is_shared: bool) -> Vec<Operand> {
    let shared = if is_shared { MemoryAccess::NON_PRIVATE_POINTER } else { MemoryAccess::NONE };
    vec![(MemoryAccess::ALIGNED | shared).into(), (bytes as u32).into()]
}

/// Loads the `u64` that is so many words after an address.
pub(super) fn load_word(b: &mut Builder, start: V, words: usize) -> V {
    let address = b.with(Pure::Add, start, 8 * words as u64);
    let pointer = b.pointer(address, Scalar::U64, 1);
    b.value(spirv::Op::Load, Scalar::U64, [ids([pointer]), access(8, false)].concat())
}

impl Emitter<'_> {
    /// Returns the address of an access to a buffer in device memory.
    pub(super) fn address(&mut self, buffer: Buffer, stmt: &Stmt) -> V {
        let data = self.code.module.buffer(buffer);
        let size = data.ty.bytes();
        let (base, start) = match &data.storage {
            Storage::Table(table) => {
                let Tables { bytes, offsets } = self.tables;
                let start = *offsets.entry(buffer).or_insert_with(|| {
                    let start = bytes.len();
                    bytes.extend(
                        table.iter().flat_map(|item| item.bits().to_le_bytes().into_iter().take(size as usize)),
                    );
                    bytes.resize(bytes.len().max(start + 1).next_multiple_of(8), 0);
                    start as u64
                });
                (pushed(&mut self.b, self.push_constants, TABLES), start)
            }
            storage => {
                let base = self.param(data.base().expect("the buffer is in device memory"));
                (base, if let Storage::Frame(offset) = storage { *offset } else { 0 })
            }
        };
        let base = if start == 0 { base } else { self.b.with(Pure::Add, base, start) };
        // An access is in bounds, so in a small buffer even its offset in bytes fits in 32 bits.
        let is_small = matches!(stmt.attributes.narrow, Some(Narrow::Offset { .. }));
        let offset = if is_small { self.low(stmt.index()[0]) } else { self.get(stmt.index()[0]) };
        let bytes = self.b.with(Pure::Mul, offset, size);
        let bytes = self.b.cast(bytes, Scalar::U64);
        let address = self.b.pure(Pure::Add, &[base, bytes]);
        self.disguise_as_varying(address)
    }

    /// Returns the pointer to the scalar that an access to a local buffer reaches.
    fn local(&mut self, buffer: Buffer, stmt: &Stmt) -> Word {
        let data = self.code.module.buffer(buffer);
        let b = &mut self.b;
        let variable = *self.locals.entry(buffer).or_insert_with(|| {
            let ty = b.array_type(data.ty, data.scalar_count());
            b.local(ty)
        });
        let offset = self.low(stmt.index()[0]);
        self.b.item(StorageClass::Function, data.ty, variable, offset)
    }

    fn access_to(&self, buffer: Buffer, len: u64) -> Vec<Operand> {
        access(len * self.code.module.buffer(buffer).ty.bytes(), self.threads.orders(self.code.module.buffer(buffer)))
    }

    pub(super) fn load(&mut self, buffer: Buffer, stmt: &Stmt) -> V {
        let data = self.code.module.buffer(buffer);
        let bits = match data.storage {
            Storage::Local => {
                let pointer = self.local(buffer, stmt);
                return self.b.fetch(spirv::Op::Load, data.ty, ids([pointer]));
            }
            Storage::Shared(_) => {
                let offset = self.low(stmt.index()[0]);
                self.shared.load(&mut self.b, buffer, offset)
            }
            Storage::Record => self.read_record(buffer, stmt),
            _ => {
                let address = self.address(buffer, stmt);
                let pointer = self.b.pointer(address, data.ty.unsigned(), 1);
                self.b.fetch(spirv::Op::Load, data.ty.unsigned(), [ids([pointer]), self.access_to(buffer, 1)].concat())
            }
        };
        self.b.decode(bits, data.ty)
    }

    pub(super) fn store(&mut self, buffer: Buffer, stmt: &Stmt) {
        let value = self.get(stmt.args[0]);
        self.store_value(buffer, stmt, value);
    }

    /// Stores `value` where the access `stmt` reaches.
    pub(super) fn store_value(&mut self, buffer: Buffer, stmt: &Stmt, value: V) {
        match self.code.module.buffer(buffer).storage {
            Storage::Local => {
                let pointer = self.local(buffer, stmt);
                let stored = self.b.stored(value);
                self.b.effect(spirv::Op::Store, ids([pointer, stored]));
            }
            Storage::Shared(_) => {
                let offset = self.low(stmt.index()[0]);
                let bits = self.b.encode(value);
                self.shared.store(&mut self.b, buffer, offset, bits);
            }
            _ => {
                let address = self.address(buffer, stmt);
                let bits = self.b.encode(value);
                let pointer = self.b.pointer(address, bits.ty, 1);
                let stored = self.b.stored(bits);
                self.b.effect(spirv::Op::Store, [ids([pointer, stored]), self.access_to(buffer, 1)].concat());
            }
        }
    }

    /// Emits neighbouring loads or stores of device memory as one, and returns whether `group` is such a group.
    pub(super) fn wide_access(&mut self, group: &[Stmt]) -> bool {
        let (Op::Load(buffer) | Op::Store(buffer)) = group[0].op else { return false };
        let data = self.code.module.buffer(buffer);
        if !(2..=4).contains(&group.len()) || data.base().is_none() || data.storage == Storage::Record {
            return false;
        }
        let ty = data.ty.unsigned();
        let len = group.len() as u32;
        let address = self.address(buffer, &group[0]);
        let pointer = self.b.pointer(address, ty, len);
        let vector_type = self.b.vector_type(ty, len);
        let access = self.access_to(buffer, len.into());
        if let Op::Load(_) = group[0].op {
            let vector = self.b.result(spirv::Op::Load, vector_type, [ids([pointer]), access].concat());
            for (position, stmt) in (0u32..).zip(group) {
                let bits = self.b.fetch(spirv::Op::CompositeExtract, ty, vec![Operand::IdRef(vector), position.into()]);
                let value = self.b.decode(bits, self.code.module.ty(stmt.results[0]));
                self.define(&stmt.results, vec![value]);
            }
        } else {
            let parts = ids(group.iter().map(|stmt| {
                let value = self.get(stmt.args[0]);
                let bits = self.b.encode(value);
                self.b.stored(bits)
            }));
            let vector = self.b.result(spirv::Op::CompositeConstruct, vector_type, parts);
            self.b.effect(spirv::Op::Store, [ids([pointer, vector]), access].concat());
        }
        true
    }
}
