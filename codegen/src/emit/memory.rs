//! Loads and stores. In lanes, an access is a scalar, a whole vector, or goes lane by lane.
//!
//! A buffer that is private to each lane is interleaved: its scalar `k` is the `k`th vector.

use inkwell::IntPredicate;
use inkwell::module::Linkage;
use inkwell::types::BasicType;
use inkwell::values::{ArrayValue, BasicMetadataValueEnum, InstructionOpcode as Code, InstructionValue, PointerValue};
use quadrille_ir::{Buffer, Const, Scalar, Stmt, Storage, Value};

use super::by_lane::Neighbours;
use super::llvm::{V, instruction};
use super::{Emitter, Val};

/// The greatest stride at which one wide load and a shuffle beat a gather.
const SHUFFLED: i64 = 4;

/// The type that memory holds for `ty`.
pub(super) fn stored(ty: Scalar) -> Scalar {
    if ty == Scalar::Bool { Scalar::U8 } else { ty }
}

impl<'c> Emitter<'c, '_> {
    pub(super) fn is_private(&self, buffer: Buffer) -> bool {
        self.width > 1 && self.divergence.is_private(self.module, buffer)
    }

    pub(super) fn base(&mut self, buffer: Buffer) -> PointerValue<'c> {
        let lanes = if self.is_private(buffer) { self.width } else { 1 };
        if let Some(&base) = self.buffers.get(&(buffer, lanes)) {
            return base;
        }
        let ll = self.ll;
        let data = self.module.buffer(buffer);
        let base = ll.at_entry(|| match (&data.storage, data.base()) {
            (Storage::Table(table), _) => self.table(stored(data.ty), table),
            (&Storage::Frame(offset), Some(register)) => ll.byte_offset(self.platform.address(ll, register), offset),
            (_, Some(register)) => self.platform.address(ll, register),
            _ => self.platform.allocate(ll, data, lanes),
        });
        *self.buffers.entry((buffer, lanes)).or_insert(base)
    }

    fn table(&self, ty: Scalar, table: &[Const]) -> PointerValue<'c> {
        let ll = self.ll;
        let items: Vec<V> = table.iter().map(|item| ll.constant(Const::from_bits(ty, item.bits()), 1)).collect();
        // SAFETY: every item is a constant of the element type.
        let array = unsafe { ArrayValue::new_const_array(&ll.ty(ty, 1), &items) };
        let global = ll.module.add_global(
            ll.ty(ty, 1).array_type(items.len() as u32),
            Some(self.platform.constant_space().into()),
            "table",
        );
        global.set_initializer(&array);
        global.set_constant(true);
        global.set_linkage(Linkage::Private);
        global.as_pointer_value()
    }

    pub(super) fn address(&mut self, buffer: Buffer, offset: V<'c>) -> PointerValue<'c> {
        let base = self.base(buffer);
        self.advance(buffer, base, offset)
    }

    /// The address so many of a buffer's scalars after another.
    pub(super) fn advance(&self, buffer: Buffer, address: PointerValue<'c>, scalars: V<'c>) -> PointerValue<'c> {
        self.ll.offset(address, self.ll.ty(stored(self.module.buffer(buffer).ty), 1), scalars)
    }

    /// Gives an access its alignment. If it is to one buffer, it tells LLVM that no other overlaps that.
    fn describe(&self, access: InstructionValue<'c>, ty: Scalar, buffer: Option<Buffer>) {
        let ll = self.ll;
        // A masked access is a call, which has no alignment to set.
        let _ = access.set_alignment(ty.bytes() as u32);
        let Some(buffer) = buffer else { return };
        let name = |text: &str| ll.context.metadata_string(text).into();
        let zero = ll.int(Scalar::U64, 0).into();
        let root = ll.context.metadata_node(&[name("buffers")]);
        let own: BasicMetadataValueEnum =
            ll.context.metadata_node(&[name(&format!("{buffer:?}")), root.into(), zero]).into();
        ll.set_metadata(access, "tbaa", &[own, own, zero]);
    }

    /// `len` consecutive scalars, as memory holds them.
    pub(super) fn read_as(&self, ty: Scalar, buffer: Option<Buffer>, address: PointerValue<'c>, len: u32) -> V<'c> {
        let value = self.ll.load(self.ll.ty(stored(ty), len), address);
        self.describe(instruction(value), ty, buffer);
        value
    }

    pub(super) fn write_as(&self, ty: Scalar, buffer: Option<Buffer>, address: PointerValue<'c>, value: V<'c>) {
        self.describe(self.ll.store(address, value), ty, buffer);
    }

    pub(super) fn read(&self, buffer: Buffer, address: PointerValue<'c>, len: u32) -> V<'c> {
        self.read_as(self.module.buffer(buffer).ty, Some(buffer), address, len)
    }

    pub(super) fn write(&self, buffer: Buffer, address: PointerValue<'c>, value: V<'c>) {
        self.write_as(self.module.buffer(buffer).ty, Some(buffer), address, value);
    }

    /// A value as memory holds it.
    pub(super) fn encode(&self, value: V<'c>, ty: Scalar) -> V<'c> {
        self.ll.cast(Code::ZExt, value, self.ll.ty_like(stored(ty), value))
    }

    /// The inverse. An integer is frozen, so that a race cannot make a check and its use disagree.
    pub(super) fn decode(&self, value: V<'c>, ty: Scalar) -> V<'c> {
        match ty {
            Scalar::Bool => self.ll.icmp(IntPredicate::NE, self.ll.freeze(value), value.get_type().const_zero()),
            _ if ty.is_int() => self.ll.freeze(value),
            _ => value,
        }
    }

    /// The address of the first lane and the stride of the rest, if that is a constant.
    fn strided(&mut self, buffer: Buffer, offset: Value) -> Option<(PointerValue<'c>, i64)> {
        match (self.get(offset), self.is_private(buffer)) {
            (Val::Scalar(_), false) => Some((self.place(buffer, offset), 0)),
            (Val::Scalar(at), true) => {
                Some((self.address(buffer, self.ll.binary(Code::Mul, at, self.ll.int(Scalar::U64, self.width))), 1))
            }
            (Val::Affine { base, .. }, false) => {
                self.stride_of(offset).map(|stride| (self.address(buffer, base), stride))
            }
            _ => None,
        }
    }

    pub(super) fn load(&mut self, buffer: Buffer, stmt: &Stmt) -> Val<'c> {
        let ll = self.ll;
        let ty = self.module.buffer(buffer).ty;
        let width = self.width;
        // An idle lane's part of a private buffer is there to be read.
        let mask = self.mask.filter(|_| !self.is_private(buffer));
        let value = match (self.strided(buffer, stmt.args[0]), mask) {
            (Some((address, 0)), _) => {
                let value = self.decode(self.read(buffer, address, 1), ty);
                let uniform = self.divergence.is_uniform(stmt.results[0]);
                return if uniform { Val::Scalar(value) } else { Val::Vector(ll.splat(value, width)) };
            }
            (Some((first, stride @ -1..=SHUFFLED)), None) => {
                let span = stride * i64::from(width - 1);
                let lowest = self.advance(buffer, first, ll.int(Scalar::U64, span.min(0)));
                let whole = self.read(buffer, lowest, span.unsigned_abs() as u32 + 1);
                ll.shuffle(whole, (0..width.into()).map(|lane| lane * stride - span.min(0)))
            }
            (Some((first, 1)), Some(mask)) if ty.bytes() >= 4 => {
                let vector = ll.ty(ty, width);
                let args = [first.into(), mask, vector.const_zero()];
                let value = ll.call_for("llvm.masked.load", &[vector, ll.pointer(0)], &args, vector);
                self.describe(instruction(value), ty, Some(buffer));
                value
            }
            _ => {
                self.gather(&Neighbours::alone(stmt));
                return self.get(stmt.results[0]);
            }
        };
        Val::Vector(self.decode(value, ty))
    }

    pub(super) fn store(&mut self, buffer: Buffer, stmt: &Stmt) {
        let ll = self.ll;
        let data = self.module.buffer(buffer);
        let val = self.get(stmt.args[0]);
        let first = match self.strided(buffer, stmt.args[1]) {
            // If the lanes differ they race, and any one may win.
            Some((address, 0)) => {
                return self.write(buffer, address, self.encode(self.lane(val, self.leader(self.mask)), data.ty));
            }
            Some((first, 1)) if self.mask.is_none() || self.is_private(buffer) || data.ty.bytes() >= 4 => first,
            _ => return self.scatter(&Neighbours::alone(stmt)),
        };
        let vector = self.encode(self.widen(val), data.ty);
        let Some(mask) = self.mask else { return self.write(buffer, first, vector) };
        if self.is_private(buffer) {
            // A lane that has no iteration has nothing to lose, except in an accumulator.
            let spared = self.mask != self.present || data.storage == Storage::Lanes;
            let vector = if spared { ll.select(mask, vector, self.read(buffer, first, self.width)) } else { vector };
            return self.write(buffer, first, vector);
        }
        // Masked stores are slow on many CPUs, and most masks are full.
        let partial = ll.block();
        let after = ll.block();
        ll.continue_if(ll.all(mask), partial);
        self.write(buffer, first, vector);
        ll.jump(after);
        ll.position(partial);
        // With AVX-512, LLVM 22 folds a narrowing cast into the store, and forgets it if the
        // mask is a constant with one lane. It does not fold one into a store of floats.
        let float = if data.ty.bytes() == 4 { Scalar::F32 } else { Scalar::F64 };
        let vector = ll.cast(Code::BitCast, vector, ll.ty_like(float, vector));
        ll.call("llvm.masked.store", &[vector.get_type(), ll.pointer(0)], &[vector, first.into(), mask], None);
        ll.jump(after);
        ll.position(after);
    }
}
