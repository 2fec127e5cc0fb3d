//! Emits operations on `f16`, which is held as its bits and computed through `f32`.
//!
//! LLVM sees its own `half` only inside a conversion, behind a fence. Otherwise it would turn to
//! instructions that round differently, or to library calls that the process may not have.

use inkwell::IntPredicate;
use inkwell::values::InstructionOpcode as Code;
use quadrille_ir::{Pure, Scalar};

use super::Emitter;
use super::llvm::{Llvm, Ty, V};

const SIGN: i128 = 0x8000;
/// The difference between the exponent biases of `f32` and `f16`, placed in the exponent bits of an `f32`.
const REBIAS: i128 = (127 - 15) << 23;
/// How many more bits of fraction an `f32` has.
const EXTRA_BITS: i128 = 13;

impl<'c> Emitter<'c, '_> {
    pub(super) fn half_operation(&self, op: Pure, args: &[V<'c>]) -> V<'c> {
        let ll = self.ll;
        let a = args[0];
        let sign = ll.int_like(Scalar::U16, SIGN, a);
        let size = ll.int_like(Scalar::U16, !SIGN, a);
        match op {
            Pure::Fence => a,
            Pure::Neg => ll.binary(Code::Xor, a, sign),
            Pure::Abs => ll.and(a, size),
            Pure::CopySign => ll.binary(Code::Or, ll.and(a, size), ll.and(args[1], sign)),
            _ => {
                let wide: Vec<V> = args.iter().map(|&arg| self.half_to_single(arg)).collect();
                let result = self.operate(op.exact(), Scalar::F32, &wide);
                if result.get_type() == wide[0].get_type() { self.single_to_half(result) } else { result }
            }
        }
    }

    pub(super) fn half_to_single(&self, bits: V<'c>) -> V<'c> {
        let ll = self.ll;
        if !self.platform.converts_halves() {
            return widen_by_bits(ll, bits);
        }
        let single = ll.cast(Code::FPExt, ll.bitcast(bits, half_like(ll, bits)), ll.ty_like(Scalar::F32, bits));
        self.platform.opaque(ll, single)
    }

    pub(super) fn single_to_half(&self, single: V<'c>) -> V<'c> {
        let ll = self.ll;
        if !self.platform.converts_halves() {
            return narrow_by_bits(ll, single);
        }
        let half = ll.cast(Code::FPTrunc, self.platform.opaque(ll, single), half_like(ll, single));
        ll.bitcast(half, ll.ty_like(Scalar::U16, single))
    }
}

fn half_like<'c>(ll: &Llvm<'c, '_>, value: V<'c>) -> Ty<'c> {
    match ll.lanes(value) {
        1 => ll.context.f16_type().into(),
        lanes => ll.context.f16_type().vec_type(lanes).into(),
    }
}

/// Returns 0.5 as an `f32`, and its bits.
///
/// Between 0.5 and 1, the last place of an `f32` is worth the least `f16`. So there the low bits of an `f32` count in
/// the same steps as a denormal `f16`.
fn one_half<'c>(ll: &Llvm<'c, '_>, like: V<'c>) -> (V<'c>, V<'c>) {
    let value = ll.constant(0.5f32.into(), ll.lanes(like));
    (value, ll.bitcast(value, ll.ty_like(Scalar::U32, like)))
}

/// Converts the bits of an `f16` to an `f32` without a conversion instruction.
fn widen_by_bits<'c>(ll: &Llvm<'c, '_>, half: V<'c>) -> V<'c> {
    let word = ll.ty_like(Scalar::U32, half);
    let single = ll.ty_like(Scalar::F32, half);
    let with = |code, a, b| ll.binary(code, a, ll.int_like(Scalar::U32, b, half));
    let bits = ll.cast(Code::ZExt, half, word);
    let (offset, offset_bits) = one_half(ll, half);
    let size = with(Code::And, bits, !SIGN);
    let below = |limit| ll.icmp(IntPredicate::ULT, size, ll.int_like(Scalar::U32, limit, half));
    let denormal = ll.binary(Code::FSub, ll.bitcast(ll.binary(Code::Or, size, offset_bits), single), offset);
    let normal = with(Code::Add, with(Code::Shl, size, EXTRA_BITS), REBIAS);
    let large = ll.select(below(0x7c00), normal, with(Code::Add, normal, REBIAS));
    let size = ll.select(below(0x400), ll.bitcast(denormal, word), large);
    ll.bitcast(ll.binary(Code::Or, size, with(Code::Shl, with(Code::And, bits, SIGN), 16)), single)
}

/// Rounds an `f32` to the bits of an `f16` without a conversion instruction.
fn narrow_by_bits<'c>(ll: &Llvm<'c, '_>, single: V<'c>) -> V<'c> {
    let word = ll.ty_like(Scalar::U32, single);
    let int = |value| ll.int_like(Scalar::U32, value, single);
    let with = |code, a, b| ll.binary(code, a, int(b));
    let bits = ll.bitcast(single, word);
    let (offset, offset_bits) = one_half(ll, single);
    let size = with(Code::And, bits, i32::MAX.into());
    let up_to = |limit: f32| ll.icmp(IntPredicate::ULE, size, int(limit.to_bits().into()));
    let sum = ll.binary(Code::FAdd, ll.bitcast(size, single.get_type()), offset);
    let denormal = ll.binary(Code::Sub, ll.bitcast(sum, word), offset_bits);
    // Adding just under half a place rounds to the nearest. Adding 1 more for an odd result breaks ties to even.
    let odd = with(Code::And, with(Code::LShr, size, EXTRA_BITS), 1);
    let rounded = with(Code::Add, ll.binary(Code::Add, size, odd), (1 << (EXTRA_BITS - 1)) - 1 - REBIAS);
    let finite = ll.select(up_to(1.0 / 16384.0), denormal, with(Code::LShr, rounded, EXTRA_BITS));
    let size = ll.select(up_to(65536.0), finite, ll.select(up_to(f32::INFINITY), int(0x7c00), int(0x7e00)));
    let sign = with(Code::And, with(Code::LShr, bits, 16), SIGN);
    ll.cast(Code::Trunc, ll.binary(Code::Or, size, sign), ll.ty_like(Scalar::U16, single))
}

#[cfg(test)]
mod tests {
    use inkwell::context::Context;
    use quadrille_ir::Const;

    use super::*;

    /// LLVM's builder evaluates operations on constants, so this needs no CPU of that kind.
    #[test]
    fn conversions_without_hardware_agree_with_the_interpreter() {
        let context = Context::create();
        let module = context.create_module("test");
        let ll = Llvm::new(&context, &module, "test", &[], None);
        let agrees = |given: Const, to: Scalar| {
            let convert = if to == Scalar::F32 { widen_by_bits } else { narrow_by_bits };
            let found = ll.bitcast(convert(&ll, ll.constant(given, 1)), ll.ty(to.unsigned(), 1));
            let found = Const::from_bits(to, found.into_int_value().get_zero_extended_constant().unwrap());
            // Debug forms tell all floats apart but for NaNs, whose payloads are unspecified.
            let [found, expected] = [found, Pure::Cast(to).eval(&[given])].map(|x| format!("{:?}", x.as_float()));
            assert_eq!(found, expected, "for {given}");
        };
        for bits in (0..=0xffff).step_by(5) {
            let [half, next] = [bits, bits + 1].map(|bits| Const::from_bits(Scalar::F16, bits));
            agrees(half, Scalar::F32);
            let tie = half.as_float().midpoint(next.as_float()) as f32;
            for single in [half.as_float() as f32, tie.next_down(), tie, tie.next_up()] {
                agrees(single.into(), Scalar::F16);
            }
        }
        for single in [65519.996, 65520.0, 65536.0, 65537.0, f32::MAX, f32::MIN_POSITIVE / 2.0] {
            agrees(single.into(), Scalar::F16);
        }
    }
}
