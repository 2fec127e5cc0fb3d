//! Emits loads and stores, each as the kind of access that the pass `select-accesses` has chosen.
//!
//! A buffer that is private to each lane is interleaved: its scalar `k` is the `k`th vector.

use inkwell::IntPredicate;
use inkwell::values::{BasicMetadataValueEnum, InstructionOpcode as Code, InstructionValue, PointerValue};
use quadrille_ir::{AccessKind, Buffer, Scalar, Stmt, Storage};

use super::llvm::{V, instruction};
use super::per_lane::Group;
use super::span::Span;
use super::{Emitter, Val};

/// Returns the type in which memory holds `ty`. A `bool` is held as a byte.
pub(super) fn stored(ty: Scalar) -> Scalar {
    if ty == Scalar::Bool { Scalar::U8 } else { ty }
}

impl<'c> Emitter<'c, '_> {
    pub(super) fn is_private(&self, buffer: Buffer) -> bool {
        self.width > 1 && self.divergence.is_private(self.module, buffer)
    }

    /// Returns the address of a buffer. The first call allocates or finds it, in the entry block.
    pub(super) fn base(&mut self, buffer: Buffer) -> PointerValue<'c> {
        let lanes = if self.is_private(buffer) { self.width } else { 1 };
        if let Some(&base) = self.buffers.get(&(buffer, lanes)) {
            return base;
        }
        let ll = self.ll;
        let data = self.module.buffer(buffer);
        let base = ll.at_entry(|| match (&data.storage, data.base()) {
            (Storage::Table(table), _) => ll.table(stored(data.ty), table, self.platform.constant_space()),
            (&Storage::Frame(offset), Some(launch_param)) => {
                ll.byte_offset(self.platform.address(ll, launch_param), offset)
            }
            (_, Some(launch_param)) => self.platform.address(ll, launch_param),
            _ => self.platform.allocate(ll, data, lanes),
        });
        *self.buffers.entry((buffer, lanes)).or_insert(base)
    }

    pub(super) fn address(&mut self, buffer: Buffer, offset: V<'c>) -> PointerValue<'c> {
        let base = self.base(buffer);
        self.advance(buffer, base, offset)
    }

    /// Returns the address that is `scalars` of a buffer's scalars after `address`.
    pub(super) fn advance(&self, buffer: Buffer, address: PointerValue<'c>, scalars: V<'c>) -> PointerValue<'c> {
        self.ll.offset(address, self.ll.ty(stored(self.module.buffer(buffer).ty), 1), scalars)
    }

    /// Gives an access its alignment. If the access is to a single `buffer`, it also tells LLVM that no other buffer
    /// overlaps it.
    pub(super) fn describe(&self, access: InstructionValue<'c>, ty: Scalar, buffer: Option<Buffer>) {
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

    /// Loads `len` consecutive scalars, as memory holds them.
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

    /// Converts a value to the form in which memory holds it.
    pub(super) fn encode(&self, value: V<'c>, ty: Scalar) -> V<'c> {
        self.ll.cast(Code::ZExt, value, self.ll.ty_like(stored(ty), value))
    }

    /// Undoes [`Emitter::encode`]. An integer is frozen, so that a race cannot make a check and its use disagree.
    pub(super) fn decode(&self, value: V<'c>, ty: Scalar) -> V<'c> {
        match ty {
            Scalar::Bool => self.ll.icmp(IntPredicate::NE, self.ll.freeze(value), value.get_type().const_zero()),
            _ if ty.is_int() => self.ll.freeze(value),
            _ => value,
        }
    }

    /// Returns how an access is made under the current mask. Scalar code has only scalar accesses.
    pub(super) fn kind_of(&self, stmt: &Stmt) -> AccessKind {
        stmt.attributes
            .access
            .map_or(AccessKind::Scalar, |access| if self.mask.is_some() { access.masked } else { access.full })
    }

    /// Returns the address of the first lane, for an access whose lanes are a constant stride apart.
    fn first_address(&mut self, buffer: Buffer, stmt: &Stmt) -> PointerValue<'c> {
        match self.get(stmt.index()[0]) {
            Val::Scalar(at) if self.is_private(buffer) => {
                self.address(buffer, self.ll.binary(Code::Mul, at, self.ll.int(Scalar::U64, self.width)))
            }
            Val::Scalar(_) => self.place(buffer, stmt),
            Val::Affine { base, .. } => self.address(buffer, base),
            Val::Vector(_) => unreachable!("an offset that varies has an address for each lane"),
        }
    }

    pub(super) fn load(&mut self, buffer: Buffer, stmt: &Stmt) -> Val<'c> {
        let ll = self.ll;
        let ty = self.module.buffer(buffer).ty;
        let width = self.width;
        // A private buffer needs no mask, since an idle lane's part of it is there to be read.
        let mask = self.mask.filter(|_| !self.is_private(buffer));
        let kind = self.kind_of(stmt);
        if let AccessKind::Interleaved | AccessKind::PerLane(_) = kind {
            self.gather(Group::alone(self.module, stmt));
            return self.get(stmt.results[0]);
        }
        if kind == AccessKind::LikelyContiguous {
            let columns = self.likely_contiguous(Group::alone(self.module, stmt), &[]);
            return Val::Vector(self.decode(columns[0], ty));
        }
        if let (AccessKind::Strided(stride), Val::Affine { base: first, .. }) = (kind, self.get(stmt.index()[0])) {
            let columns = self.load_span(Span { buffer, only: Some(buffer), first, stride: stride.into(), each: 1 });
            return Val::Vector(self.decode(columns[0], ty));
        }
        let first = self.first_address(buffer, stmt);
        if kind == AccessKind::Scalar {
            let value = self.decode(self.read(buffer, first, 1), ty);
            let uniform = self.divergence.is_uniform(stmt.results[0]);
            return if uniform { Val::Scalar(value) } else { Val::Vector(ll.splat(value, width)) };
        }
        Val::Vector(self.decode(self.read_vector(buffer, first, mask), ty))
    }

    /// Loads consecutive scalars for the lanes of `mask`, as memory holds them.
    pub(super) fn read_vector(&self, buffer: Buffer, first: PointerValue<'c>, mask: Option<V<'c>>) -> V<'c> {
        let Some(mask) = mask else { return self.read(buffer, first, self.width) };
        let ll = self.ll;
        let ty = self.module.buffer(buffer).ty;
        let vector = ll.ty(ty, self.width);
        let args = [first.into(), mask, vector.const_zero()];
        let value = ll.call_for("llvm.masked.load", &[vector, ll.pointer(0)], &args, vector);
        self.describe(instruction(value), ty, Some(buffer));
        value
    }

    pub(super) fn store(&mut self, buffer: Buffer, stmt: &Stmt) {
        let ll = self.ll;
        let data = self.module.buffer(buffer);
        let val = self.get(stmt.args[0]);
        let first = match self.kind_of(stmt) {
            // If the lanes differ they race, and any one may win.
            AccessKind::Scalar => {
                let address = self.first_address(buffer, stmt);
                return self.write(buffer, address, self.encode(self.lane(val, self.leader(self.mask)), data.ty));
            }
            AccessKind::Contiguous => self.first_address(buffer, stmt),
            AccessKind::LikelyContiguous => {
                let vector = self.encode(self.widen(val), data.ty);
                return drop(self.likely_contiguous(Group::alone(self.module, stmt), &[vector]));
            }
            AccessKind::Strided(_) | AccessKind::Interleaved | AccessKind::PerLane(_) => {
                return self.scatter(Group::alone(self.module, stmt));
            }
        };
        let vector = self.encode(self.widen(val), data.ty);
        if let Some(mask) = self.mask.filter(|_| self.is_private(buffer)) {
            // The old values of inactive lanes are kept. A lane that waits only outside the buffer's scope, or that has no
            // iteration, has nothing to keep, except in an accumulator.
            let spared = self.declared.get(&buffer) != Some(&self.waiting) || data.storage == Storage::Lanes;
            let vector = if spared { ll.select(mask, vector, self.read(buffer, first, self.width)) } else { vector };
            return self.write(buffer, first, vector);
        }
        self.write_vector(buffer, first, vector, self.mask);
    }

    /// Stores the lanes of `mask` at consecutive addresses.
    pub(super) fn write_vector(&self, buffer: Buffer, first: PointerValue<'c>, vector: V<'c>, mask: Option<V<'c>>) {
        let Some(mask) = mask else { return self.write(buffer, first, vector) };
        let ll = self.ll;
        // Masked stores are slow on many CPUs, and most masks are full.
        let partial = ll.block();
        let after = ll.block();
        ll.continue_if(ll.all(mask), partial);
        self.write(buffer, first, vector);
        ll.jump(after);
        ll.position(partial);
        // With AVX-512, LLVM 22 folds a narrowing cast into the store, and forgets it if the
        // mask is a constant with one lane. It does not fold one into a store of floats.
        let float = if self.module.buffer(buffer).ty.bytes() == 4 { Scalar::F32 } else { Scalar::F64 };
        let vector = ll.cast(Code::BitCast, vector, ll.ty_like(float, vector));
        ll.call("llvm.masked.store", &[vector.get_type(), ll.pointer(0)], &[vector, first.into(), mask], None);
        ll.jump(after);
        ll.position(after);
    }
}
