//! Emits the wide loads whose lanes are a constant stride apart, where no instruction can mask them.
//!
//! Such a load also reads the scalars of the idle lanes, which is harmless as long as those lie in the array. Only near the
//! array's ends do the active lanes copy their scalars one by one.

use inkwell::IntPredicate;
use inkwell::values::{InstructionOpcode as Code, PointerValue};
use quadrille_ir::{Buffer, Scalar, Storage};

use super::Emitter;
use super::llvm::V;
use super::memory::stored;

/// The scalars that the lanes of one load want.
#[derive(Clone, Copy)]
pub(super) struct Span<'c> {
    pub buffer: Buffer,
    /// The same buffer, unless the span also holds scalars of other buffers.
    pub only: Option<Buffer>,
    /// The offset of lane 0, as a `u64`.
    pub first: V<'c>,
    pub stride: i64,
    /// How many neighbouring scalars each lane wants.
    pub each: u32,
}

impl<'c> Emitter<'c, '_> {
    /// Loads a span, and returns a vector across the lanes for each of a lane's scalars, as memory holds them.
    pub(super) fn load_span(&mut self, span: Span<'c>) -> Vec<V<'c>> {
        let ll = self.ll;
        let reach = span.stride * i64::from(self.width - 1);
        let len = reach.unsigned_abs() as u32 + span.each;
        let below = -reach.min(0);
        let lowest = ll.binary(Code::Sub, span.first, ll.int(Scalar::U64, below));
        let mut address = self.address(span.buffer, lowest);
        if self.mask.is_some() {
            let chosen = ll.alloca(ll.pointer(0));
            let [outside, after] = [ll.block(), ll.block()];
            ll.store(chosen, address.into());
            let is_inside = ll.icmp(IntPredicate::ULT, lowest, self.starts(span.buffer, len));
            ll.expect(ll.branch(is_inside, after, outside));
            ll.position(outside);
            ll.store(chosen, self.copy_of_active(span, len, below).into());
            ll.jump(after);
            ll.position(after);
            address = ll.load(ll.pointer(0), chosen).into_pointer_value();
        }
        let whole = self.read_as(self.module.buffer(span.buffer).ty, span.only, address, len);
        let column = |k| ll.shuffle(whole, (0..self.width.into()).map(|lane| below + lane * span.stride + k));
        (0..span.each.into()).map(column).collect()
    }

    /// Returns a number of offsets, counted from 0, at each of which `len` scalars lie in the buffer's array.
    fn starts(&self, buffer: Buffer, len: u32) -> V<'c> {
        let ll = self.ll;
        let data = self.module.buffer(buffer);
        let Storage::Array { element, .. } = data.storage else { unreachable!("only an array's spans are masked") };
        ll.at_entry(|| {
            let extents = data.shape_params().map(|extent| self.platform.input(ll, extent, Scalar::U64));
            let scalars = extents.fold(ll.int(Scalar::U64, element / data.ty.bytes()), |scalars, extent| {
                ll.binary(Code::Mul, scalars, extent)
            });
            ll.intrinsic("usub.sat", &[scalars, ll.int(Scalar::U64, len - 1)])
        })
    }

    /// Returns the address of a copy of the span's `len` scalars, which has zeros for the idle lanes. `below` of the scalars
    /// come before those of lane 0.
    fn copy_of_active(&mut self, span: Span<'c>, len: u32, below: i64) -> PointerValue<'c> {
        let ll = self.ll;
        let ty = self.module.buffer(span.buffer).ty;
        let vector = ll.ty(stored(ty), len);
        let copy = ll.alloca(vector);
        self.write_as(ty, span.only, copy, vector.const_zero());
        self.for_each_lane(|this, lane| {
            let distance = ll.binary(Code::Mul, lane, ll.int(Scalar::U64, span.stride));
            let from = this.address(span.buffer, ll.binary(Code::Add, span.first, distance));
            let to = this.advance(span.buffer, copy, ll.binary(Code::Add, distance, ll.int(Scalar::U64, below)));
            this.write_as(ty, span.only, to, this.read_as(ty, span.only, from, span.each));
        });
        copy
    }
}
