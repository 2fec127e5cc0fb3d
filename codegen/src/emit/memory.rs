//! Loads and stores. In lanes, an access is a scalar, a whole vector, or goes lane by lane.
//!
//! A buffer that is private to each lane is interleaved: its scalar `k` is the `k`th vector.

use inkwell::IntPredicate;
use inkwell::module::Linkage;
use inkwell::types::BasicType;
use inkwell::values::{ArrayValue, BasicMetadataValueEnum, InstructionOpcode as Code, InstructionValue, PointerValue};
use quadrille_ir::{Buffer, Const, Scalar, Storage, Value};

use super::llvm::{V, instruction};
use super::{Emitter, Val};

/// The greatest stride at which one wide load and a shuffle beat a gather.
const SHUFFLED: i64 = 4;

/// The type that memory holds for `ty`.
pub(super) fn stored(ty: Scalar) -> Scalar {
    if ty == Scalar::Bool { Scalar::U8 } else { ty }
}

impl<'c> Emitter<'c, '_> {
    fn is_private(&self, buffer: Buffer) -> bool {
        self.width > 1 && self.divergence.is_private(self.module, buffer)
    }

    fn base(&mut self, buffer: Buffer) -> PointerValue<'c> {
        let lanes = if self.is_private(buffer) { self.width } else { 1 };
        if let Some(&base) = self.buffers.get(&(buffer, lanes)) {
            return base;
        }
        let (ll, data) = (self.ll, self.module.buffer(buffer));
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
        self.ll.offset(base, self.ll.ty(stored(self.module.buffer(buffer).ty), 1), offset)
    }

    /// Gives an access its alignment, and tells LLVM that no two buffers overlap.
    fn describe(&self, access: InstructionValue<'c>, buffer: Buffer) {
        let ll = self.ll;
        // A masked access is a call, which has no alignment to set.
        let _ = access.set_alignment(self.module.buffer(buffer).ty.bytes() as u32);
        let (name, zero) = (|text: &str| ll.context.metadata_string(text).into(), ll.int(Scalar::U64, 0).into());
        let root = ll.context.metadata_node(&[name("buffers")]);
        let own: BasicMetadataValueEnum =
            ll.context.metadata_node(&[name(&format!("{buffer:?}")), root.into(), zero]).into();
        ll.set_metadata(access, "tbaa", &[own, own, zero]);
    }

    /// `lanes` consecutive scalars, as memory holds them.
    pub(super) fn read(&mut self, buffer: Buffer, offset: V<'c>, lanes: u32) -> V<'c> {
        let address = self.address(buffer, offset);
        let value = self.ll.load(self.ll.ty(stored(self.module.buffer(buffer).ty), lanes), address);
        self.describe(instruction(value), buffer);
        value
    }

    pub(super) fn write(&mut self, buffer: Buffer, offset: V<'c>, value: V<'c>) {
        let address = self.address(buffer, offset);
        self.describe(self.ll.store(address, value), buffer);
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

    /// The offset of each lane in a buffer's memory, and their stride if that is a constant.
    fn offsets(&mut self, buffer: Buffer, offset: Value) -> (Val<'c>, Option<i64>) {
        let (ll, val) = (self.ll, self.get(offset));
        if !self.is_private(buffer) {
            return (val, self.stride_of(offset));
        }
        let (width, one) = (ll.int(Scalar::U64, self.width), ll.int(Scalar::U64, 1));
        match val {
            Val::Scalar(at) => (Val::Affine { base: ll.binary(Code::Mul, at, width), stride: one }, Some(1)),
            _ => {
                let rows = ll.binary(Code::Mul, self.widen(val), ll.splat(width, self.width));
                (Val::Vector(ll.binary(Code::Add, rows, ll.sequence(Scalar::U64, 0..self.width.into()))), None)
            }
        }
    }

    pub(super) fn load(&mut self, buffer: Buffer, offset: Value) -> Val<'c> {
        let (ll, ty, width) = (self.ll, self.module.buffer(buffer).ty, self.width);
        // An idle lane's part of a private buffer is there to be read.
        let mask = self.mask.filter(|_| !self.is_private(buffer));
        let value = match (self.offsets(buffer, offset), mask) {
            ((Val::Scalar(at), _), _) => {
                let value = self.read(buffer, at, 1);
                return Val::Scalar(self.decode(value, ty));
            }
            ((Val::Affine { base, .. }, Some(stride @ -1..=SHUFFLED)), None) if stride != 0 => {
                let span = stride * i64::from(width - 1);
                let whole = self.read(
                    buffer,
                    ll.binary(Code::Add, base, ll.int(Scalar::U64, span.min(0))),
                    span.unsigned_abs() as u32 + 1,
                );
                ll.shuffle(whole, (0..width.into()).map(|lane| lane * stride - span.min(0)))
            }
            ((Val::Affine { base, .. }, Some(1)), Some(mask)) if ty.bytes() >= 4 => {
                let (address, vector) = (self.address(buffer, base), ll.ty(ty, width));
                let value = ll.call_for(
                    "llvm.masked.load",
                    &[vector, ll.pointer(0)],
                    &[address.into(), mask, vector.const_zero()],
                    vector,
                );
                self.describe(instruction(value), buffer);
                value
            }
            ((offsets, _), _) => self.gather(buffer, offsets),
        };
        Val::Vector(self.decode(value, ty))
    }

    /// Scalar loads, which beat AVX2's gathers. An idle lane repeats an active lane's load.
    fn gather(&mut self, buffer: Buffer, offsets: Val<'c>) -> V<'c> {
        let ll = self.ll;
        let offsets = match (offsets, self.mask) {
            (Val::Vector(offsets), Some(mask)) => {
                Val::Vector(ll.select(mask, offsets, offsets.get_type().const_zero()))
            }
            _ => offsets,
        };
        let bits = self.mask.filter(|_| matches!(offsets, Val::Affine { .. })).map(|mask| ll.mask_bits(mask));
        (0..self.width).fold(ll.ty(stored(self.module.buffer(buffer).ty), self.width).const_zero(), |vector, lane| {
            let own = ll.int(Scalar::U64, lane);
            let source = bits.map_or(own, |bits| {
                let idle =
                    ll.icmp(IntPredicate::EQ, ll.and(bits, ll.int(Scalar::U32, 1 << lane)), ll.int(Scalar::U32, 0));
                ll.select(idle, self.first_lane(bits), own)
            });
            ll.insert(vector, self.read(buffer, self.lane(offsets, source), 1), own)
        })
    }

    pub(super) fn store(&mut self, buffer: Buffer, offset: Value, value: Value) {
        let (ll, data, val) = (self.ll, self.module.buffer(buffer), self.get(value));
        let (offsets, stride) = self.offsets(buffer, offset);
        if let Val::Scalar(at) = offsets {
            // If the lanes differ they race, and any one may win.
            let lane = self.mask.map_or(ll.int(Scalar::U64, 0), |mask| self.first_lane(ll.mask_bits(mask)));
            return self.write(buffer, at, self.encode(self.lane(val, lane), data.ty));
        }
        let vector = self.encode(self.widen(val), data.ty);
        match (offsets, stride, self.mask) {
            (Val::Affine { base, .. }, Some(1), Some(mask)) if self.is_private(buffer) => {
                // A lane that has no iteration has nothing to lose, except in an accumulator.
                let spared = self.mask != self.present || data.storage == Storage::Lanes;
                let vector = if spared { ll.select(mask, vector, self.read(buffer, base, self.width)) } else { vector };
                self.write(buffer, base, vector);
            }
            (.., None) => self.store_all(buffer, offsets, stride, vector),
            (.., Some(mask)) => {
                // Masked stores are slow on many CPUs, and most masks are full.
                let (partial, after) = (ll.block(), ll.block());
                ll.continue_if(ll.all(mask), partial);
                self.store_all(buffer, offsets, stride, vector);
                ll.jump(after);
                ll.position(partial);
                self.store_some(buffer, offsets, stride, vector, mask);
                ll.jump(after);
                ll.position(after);
            }
        }
    }

    fn store_lane(&mut self, buffer: Buffer, offsets: Val<'c>, vector: V<'c>, lane: V<'c>) {
        self.write(buffer, self.lane(offsets, lane), self.ll.extract(vector, lane));
    }

    fn store_all(&mut self, buffer: Buffer, offsets: Val<'c>, stride: Option<i64>, vector: V<'c>) {
        match (offsets, stride) {
            (Val::Affine { base, .. }, Some(1)) => self.write(buffer, base, vector),
            _ => (0..self.width)
                .for_each(|lane| self.store_lane(buffer, offsets, vector, self.ll.int(Scalar::U64, lane))),
        }
    }

    fn store_some(&mut self, buffer: Buffer, offsets: Val<'c>, stride: Option<i64>, vector: V<'c>, mask: V<'c>) {
        match (offsets, stride) {
            (Val::Affine { base, .. }, Some(1)) if self.module.buffer(buffer).ty.bytes() >= 4 => {
                let address = self.address(buffer, base);
                // With AVX-512, LLVM 22 folds a narrowing cast into the store, and forgets it if the
                // mask is a constant with one lane. It does not fold one into a store of floats.
                let float = if self.module.buffer(buffer).ty.bytes() == 4 { Scalar::F32 } else { Scalar::F64 };
                let vector = self.ll.cast(Code::BitCast, vector, self.ll.ty_like(float, vector));
                self.ll.call(
                    "llvm.masked.store",
                    &[vector.get_type(), self.ll.pointer(0)],
                    &[vector, address.into(), mask],
                    None,
                );
            }
            _ => self.for_each_lane(|this, lane| this.store_lane(buffer, offsets, vector, lane)),
        }
    }
}
