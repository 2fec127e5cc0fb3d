//! Emits atomics. SIMD lanes take turns, and an update that has no instruction becomes a compare-and-swap loop.

use inkwell::llvm_sys::LLVMAtomicRMWBinOp::{self, *};
use inkwell::values::{BasicValue, InstructionValue, PointerValue};
use inkwell::{AtomicOrdering, FloatPredicate, IntPredicate};
use quadrille_ir::{Buffer, Op, Rmw, Scalar, Stmt, Storage};

use super::llvm::{V, built, instruction};
use super::memory::stored;
use super::per_lane::LaneOffset;
use super::{Emitter, Val};

impl<'c> Emitter<'c, '_> {
    /// Emits an atomic or a poll for each active lane in turn, and returns the old values.
    pub(super) fn atomic(&mut self, buffer: Buffer, stmt: &Stmt) -> Val<'c> {
        let ll = self.ll;
        let ty = self.module.buffer(buffer).ty;
        let offset = stmt.index()[0];
        let args = self.get_all(&stmt.args[..stmt.args.len() - 1]);
        let one_lane = |this: &mut Self, lane| {
            let address = if this.divergence.is_uniform(offset) {
                this.place(buffer, stmt)
            } else {
                let offset = this.lane_offset(buffer, LaneOffset::new(stmt, (offset, 0)), lane);
                this.address(buffer, offset)
            };
            let operands: Vec<V> = args.iter().map(|&arg| this.encode(this.lane(arg, lane), ty)).collect();
            let old = this.scalar_atomic(buffer, &stmt.op, address, &operands);
            this.decode(old, ty)
        };
        if self.idle.is_none() {
            return Val::Scalar(one_lane(self, ll.int(Scalar::U64, 0)));
        }
        let vector = ll.ty(ty, self.width);
        let olds = ll.alloca(vector);
        ll.store(olds, vector.const_zero());
        self.for_each_lane(|this, lane| {
            let old = one_lane(this, lane);
            ll.store(olds, ll.insert(ll.load(vector, olds), old, lane));
        });
        Val::Vector(ll.load(vector, olds))
    }

    /// Emits one atomic operation at `address`, and returns the old value as memory holds it.
    pub(super) fn scalar_atomic(
        &self,
        buffer: Buffer,
        op: &Op,
        address: PointerValue<'c>,
        operands: &[V<'c>],
    ) -> V<'c> {
        let ll = self.ll;
        let data = self.module.buffer(buffer);
        let ty = stored(data.ty);
        let bits = |value| ll.bitcast(value, ll.ty(ty.unsigned(), 1));
        if data.storage == Storage::Local {
            // A local is shared memory on the CPU, where one thread runs a whole block. So it needs no atomic
            // instruction.
            let old = self.read(buffer, address, 1);
            let new = match *op {
                Op::Atomic(_, op) => self.combine(op, ty, old, operands[0]),
                _ => ll.select(ll.icmp(IntPredicate::EQ, bits(old), bits(operands[0])), operands[1], old),
            };
            self.write(buffer, address, new);
            return old;
        }
        let shared = matches!(data.storage, Storage::Shared(_));
        let old = match *op {
            Op::Atomic(_, op @ (Rmw::Min | Rmw::Max)) if ty.is_float() => {
                self.swap_until_settled(address, shared, op, ty, operands[0])
            }
            Op::Atomic(_, op @ (Rmw::Mul | Rmw::Div)) => self.swap_until_settled(address, shared, op, ty, operands[0]),
            Op::Atomic(_, Rmw::Add) if ty == Scalar::F16 => {
                self.swap_until_settled(address, shared, Rmw::Add, ty, operands[0])
            }
            Op::Atomic(_, Rmw::Add) if ty == Scalar::F32 && !shared && self.platform.atomics_flush_denormals() => {
                self.add_keeping_denormals(address, operands[0])
            }
            Op::Atomic(_, op) => {
                let (code, operand) = match op {
                    Rmw::Add if ty.is_float() => (LLVMAtomicRMWBinOpFAdd, operands[0]),
                    Rmw::Add => (LLVMAtomicRMWBinOpAdd, operands[0]),
                    Rmw::Min => {
                        (if ty.is_signed() { LLVMAtomicRMWBinOpMin } else { LLVMAtomicRMWBinOpUMin }, operands[0])
                    }
                    Rmw::Max => {
                        (if ty.is_signed() { LLVMAtomicRMWBinOpMax } else { LLVMAtomicRMWBinOpUMax }, operands[0])
                    }
                    Rmw::And => (LLVMAtomicRMWBinOpAnd, operands[0]),
                    Rmw::Or => (LLVMAtomicRMWBinOpOr, operands[0]),
                    Rmw::Xor => (LLVMAtomicRMWBinOpXor, operands[0]),
                    Rmw::Sub => unreachable!("a subtraction has become an addition"),
                    Rmw::Mul | Rmw::Div => unreachable!("products and quotients have no instruction"),
                    Rmw::Swap => (LLVMAtomicRMWBinOpXchg, bits(operands[0])),
                };
                self.read_modify_write(code, address, shared, operand)
            }
            Op::CompareExchange(_) => self.compare_exchange(address, shared, bits(operands[0]), bits(operands[1])),
            _ => self.atomic_load(address, shared, ty),
        };
        ll.bitcast(old, ll.ty(ty, 1))
    }

    fn read_modify_write(
        &self,
        code: LLVMAtomicRMWBinOp,
        address: PointerValue<'c>,
        shared: bool,
        operand: V<'c>,
    ) -> V<'c> {
        let old = self.ll.atomic_rmw(code, address, operand);
        self.limit_scope(instruction(old), shared);
        if !shared {
            self.platform.tune_atomic(self.ll, instruction(old));
        }
        old
    }

    /// Adds to an `f32` in a GPU's global memory, and returns the old bits.
    ///
    /// The instruction for that flushes denormals to zero. This makes no difference if the operand is 2⁻¹⁰⁰ or more in
    /// size: a denormal is then too small to change the sum, and a sum that cancels is zero or at least 2⁻¹²⁴. Only a
    /// smaller operand takes the loop, which for a zero just reads.
    fn add_keeping_denormals(&self, address: PointerValue<'c>, operand: V<'c>) -> V<'c> {
        let ll = self.ll;
        let word = ll.ty(Scalar::U32, 1);
        let old = ll.alloca(word);
        let small = ll.block();
        let after = ll.block();
        ll.expect(ll.continue_if(self.outweigh_denormals(&[operand]), small));
        ll.store(old, ll.bitcast(self.read_modify_write(LLVMAtomicRMWBinOpFAdd, address, false, operand), word));
        ll.jump(after);
        ll.position(small);
        ll.store(old, self.swap_until_settled(address, false, Rmw::Add, Scalar::F32, operand));
        ll.jump(after);
        ll.position(after);
        ll.load(word, old)
    }

    /// Returns whether each of some `f32`s is 2⁻¹⁰⁰ or more in size, or is a NaN.
    fn outweigh_denormals(&self, addends: &[V<'c>]) -> V<'c> {
        let ll = self.ll;
        let sizes = addends.iter().map(|&addend| ll.intrinsic("fabs", &[addend]));
        let least = sizes.reduce(|a, b| ll.intrinsic("minimumnum", &[a, b])).expect("there is an addend");
        ll.fcmp(FloatPredicate::UGE, least, ll.constant(2f32.powi(-100).into(), 1))
    }

    /// Emits a group of atomic sums into neighbouring `f32`s, whose old values are not used. They are one instruction
    /// if the target has that, and it can lose no denormal.
    pub(super) fn wide_sum(&mut self, group: &[Stmt]) {
        let ll = self.ll;
        let addends: Vec<V> = group.iter().map(|stmt| self.scalar(stmt.args[0])).collect();
        let first = self.place(group[0].op.written().expect("a sum writes"), &group[0]);
        let each =
            || addends.iter().zip(0..).map(|(&addend, k)| (ll.byte_offset(first, k * Scalar::F32.bytes()), addend));
        let add_all = || {
            if !self.platform.add_wide(ll, first, &addends) {
                each().for_each(|(at, addend)| _ = self.read_modify_write(LLVMAtomicRMWBinOpFAdd, at, false, addend));
            }
        };
        if !self.platform.atomics_flush_denormals() {
            return add_all();
        }
        let [small, after] = [ll.block(), ll.block()];
        ll.expect(ll.continue_if(self.outweigh_denormals(&addends), small));
        add_all();
        ll.jump(after);
        ll.position(small);
        each().for_each(|(at, addend)| _ = self.add_keeping_denormals(at, addend));
        ll.jump(after);
        ll.position(after);
    }

    pub(super) fn combine(&self, op: Rmw, ty: Scalar, old: V<'c>, new: V<'c>) -> V<'c> {
        op.pure().map_or(new, |op| self.operate(op, ty, &[old, new]))
    }

    fn limit_scope(&self, atomic: InstructionValue<'c>, shared: bool) {
        if let Some(scope) = self.platform.scope(shared) {
            self.ll.set_scope(atomic, scope);
        }
    }

    /// Emits a relaxed load, and returns the bits as an integer.
    fn atomic_load(&self, address: PointerValue<'c>, shared: bool, ty: Scalar) -> V<'c> {
        let value = self.ll.load(self.ll.ty(ty.unsigned(), 1), address);
        instruction(value).set_atomic_ordering(AtomicOrdering::Monotonic).expect("a load can be relaxed");
        self.limit_scope(instruction(value), shared);
        value
    }

    fn compare_exchange(&self, address: PointerValue<'c>, shared: bool, expected: V<'c>, new: V<'c>) -> V<'c> {
        let relaxed = AtomicOrdering::Monotonic;
        let outcome = built(self.ll.builder.build_cmpxchg(address, expected, new, relaxed, relaxed));
        self.limit_scope(instruction(outcome.as_basic_value_enum()), shared);
        built(self.ll.builder.build_extract_value(outcome, 0, ""))
    }

    /// Emits a compare-and-swap loop, and returns the old bits. This serves a float's `min` and `max`, which need the
    /// language's order of zeros and NaNs, and a sum that no instruction gives.
    fn swap_until_settled(
        &self,
        address: PointerValue<'c>,
        shared: bool,
        op: Rmw,
        ty: Scalar,
        operand: V<'c>,
    ) -> V<'c> {
        let ll = self.ll;
        let word = self.ll.ty(ty.unsigned(), 1);
        let seen = ll.alloca(word);
        let head = ll.block();
        let after = ll.block();
        ll.store(seen, self.atomic_load(address, shared, ty));
        ll.jump(head);
        ll.position(head);
        let old = ll.load(word, seen);
        let new = ll.bitcast(self.combine(op, ty, ll.bitcast(old, ll.ty(ty, 1)), operand), word);
        ll.continue_if(ll.icmp(IntPredicate::NE, new, old), after);
        let found = self.compare_exchange(address, shared, old, new);
        ll.store(seen, found);
        ll.branch(ll.icmp(IntPredicate::EQ, found, old), after, head);
        ll.position(after);
        old
    }
}
