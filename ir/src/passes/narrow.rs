//! Narrowing. It finds the arithmetic on 64-bit integers that gives the same result in 32 bits.
//!
//! Indices have 64 bits, which halves the lanes of a CPU vector and doubles a GPU's instructions and registers. So the
//! pass looks at what varies between lanes on the CPU, and at everything on a GPU.
//!
//! ```text
//! %i: u64 = add %first, %thread   #narrow(u32 fits nsw nuw)
//! %ok: bool = lt %i, $10          #narrow(i32)
//! ```
//!
//! The low half of a sum or a product needs only the low halves of its operands, so those operations always get a
//! narrow form. It *fits* if the [`Ranges`] show that the upper half is zero. If it does not fit, a back end computes
//! both forms, and drops the one that nothing uses. A comparison or a division needs all of its operands, so it is
//! narrowed only where their ranges allow.
//!
//! An offset needs no range. It is in bounds, so it fits in an `i32` if its buffer is small.

use super::Outcome;
use crate::analysis::affine::{scaled_index, summands};
use crate::analysis::{Divergence, Interval, Loops, Ranges, Variation};
use crate::{Buffer, Form, KernelIr, Narrow, NarrowOperation, Op, Pure, Region, Scalar, Stmt, Storage, Value, limits};

/// The values that both an `i32` and a `u32` can hold.
const NATURAL: Interval = Interval(0, i32::MAX as i64);
/// The amounts that can be subtracted from an offset in a small buffer and still leave an `i32`.
const DISPLACEMENT: Interval = Interval(-(1 << 26), 1 << 30);
/// The greatest bound on a loop's count that is worth telling the back end of.
const FEW_TRIPS: i64 = 16;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let is_gpu = kernel.form == Form::Gpu;
    if !is_gpu && !kernel.body.any(&|stmt| matches!(stmt.op, Op::Lanes(_) | Op::Scatter(..))) {
        return Ok(None);
    }
    let loops = if is_gpu { Loops::new(&kernel.body) } else { Loops::default() };
    let narrower = Narrower { kernel, ranges: Ranges::new(kernel), loops, is_gpu };
    let mut choices = Vec::new();
    narrower.region(&kernel.body, &Divergence::default(), None, &mut choices);
    let mut choices = choices.into_iter();
    kernel.body.walk_mut(&mut |stmt| stmt.attributes.narrow = choices.next().flatten());
    Ok(None)
}

struct Narrower<'k> {
    kernel: &'k KernelIr,
    ranges: Ranges<'k>,
    loops: Loops,
    /// Whether even scalar arithmetic is faster in 32 bits than in 64.
    is_gpu: bool,
}

impl Narrower<'_> {
    /// Adds a choice for each statement inside `region`, in order. `around` is the body of the innermost serial loop.
    fn region(&self, region: &Region, lanes: &Divergence, around: Option<&Region>, choices: &mut Vec<Option<Narrow>>) {
        for stmt in &region.stmts {
            choices.push(self.choose(stmt, lanes, around));
            for inner in &stmt.regions {
                match stmt.op {
                    Op::Lanes(_) => {
                        self.region(inner, &Divergence::in_lanes(&self.kernel.module, inner), None, choices)
                    }
                    Op::For | Op::Loop => self.region(inner, lanes, Some(inner), choices),
                    _ => self.region(inner, lanes, around, choices),
                }
            }
        }
    }

    fn choose(&self, stmt: &Stmt, lanes: &Divergence, around: Option<&Region>) -> Option<Narrow> {
        match (&stmt.op, stmt.op.access()) {
            (Op::Pure(op), _) if self.is_gpu || lanes.of(stmt.results[0]) == Variation::Varying => {
                self.operation(*op, &stmt.args, stmt.results[0]).map(Narrow::Operation)
            }
            (Op::For, _) if self.is_gpu || !lanes.is_uniform(stmt.args[0]) => {
                let count = self.ranges.of(stmt.args[0]);
                let most = (self.is_gpu && count.1 <= FEW_TRIPS).then_some(count.1 as u8);
                count.within(NATURAL).then_some(Narrow::Counter(most))
            }
            (_, Some((buffer, _))) if !self.is_small(buffer) => None,
            (_, Some(_)) if self.is_gpu => Some(self.offset(stmt.index()[0], around)),
            (_, Some(_)) if !lanes.is_uniform(stmt.index()[0]) => Some(Narrow::LaneOffsets),
            _ => None,
        }
    }

    /// Returns whether every offset in a buffer is an `i32`.
    fn is_small(&self, buffer: Buffer) -> bool {
        match self.kernel.module.buffer(buffer) {
            data if matches!(data.storage, Storage::Array { .. }) => self.kernel.host.is_small(),
            data => data.bytes().saturating_mul(self.kernel.grid.width.into()) <= limits::SMALL_BYTES,
        }
    }

    /// Returns the 32-bit form of a pure operation, if it has one.
    fn operation(&self, op: Pure, args: &[Value], result: Value) -> Option<NarrowOperation> {
        let last = args[args.len() - 1];
        let from = self.kernel.module.ty(last);
        let to = self.kernel.module.ty(result);
        if from.is_float() || !(from.is_wide_int() || to.is_wide_int()) {
            return None;
        }
        let all = |bounds| args.iter().all(|&arg| self.ranges.of(arg).within(bounds));
        let shifts_little = self.ranges.of(last).within(Interval(0, 31));
        let ty = match op {
            Pure::Cast(_) | Pure::AtMost if to.is_wide_int() => Scalar::U32,
            Pure::Cast(_) if to.is_int() || all(NATURAL) || (from.is_signed() && all(Interval::I32)) => Scalar::I32,
            Pure::Add | Pure::Sub | Pure::Mul | Pure::Neg | Pure::And | Pure::Or | Pure::Xor | Pure::Select => {
                Scalar::U32
            }
            Pure::Shl if shifts_little => Scalar::U32,
            Pure::Shr if shifts_little && all(Interval::U32) => Scalar::U32,
            Pure::Div | Pure::Rem | Pure::Min | Pure::Max if all(Interval::U32) => Scalar::U32,
            Pure::Eq | Pure::Ne | Pure::Lt | Pure::Le => self.comparable(from, args)?,
            _ => return None,
        };
        let own = self.ranges.of(result);
        // An idle CPU lane holds garbage, so nothing can be promised about vectors.
        let can_promise = self.is_gpu && matches!(op, Pure::Add | Pure::Sub | Pure::Mul);
        Some(NarrowOperation {
            ty,
            fits: to.is_wide_int() && own.within(Interval::U32),
            no_signed_wrap: can_promise && own.within(Interval::I32) && all(Interval::I32),
            no_unsigned_wrap: can_promise && own.within(NATURAL) && all(NATURAL),
        })
    }

    /// Returns the 32-bit type in which the low halves of two integers of `ty` compare just as the whole integers do.
    fn comparable(&self, ty: Scalar, args: &[Value]) -> Option<Scalar> {
        let a = self.ranges.of(args[0]);
        let b = self.ranges.of(args[1]);
        let both = |bounds| a.within(bounds) && b.within(bounds);
        // A `u64` that has wrapped below 0 is greater than the other operand, and so is its low half.
        let stays_above = |any: Interval, bound: Interval| {
            bound.within(Interval::U32) && any.within(Interval(bound.1 - Interval::U32.1, Interval::U32.1))
        };
        match ty.is_signed() {
            signed if both(NATURAL) || (signed && both(Interval::I32)) => Some(Scalar::I32),
            true => both(Interval::U32).then_some(Scalar::U32),
            false => (stays_above(a, b) || stays_above(b, a)).then_some(Scalar::U32),
        }
    }

    /// Decides how many of the last terms of a GPU offset are added to the address separately.
    ///
    /// A constant that is added to the address becomes part of the instruction. If a term that the loop computes is
    /// added last, the address of the rest can be computed outside the loop.
    fn offset(&self, offset: Value, around: Option<&Region>) -> Narrow {
        let module = &self.kernel.module;
        let leaves_loop = |first, last| {
            around.is_some_and(|body| !self.loops.is_defined_in(first, body) && self.loops.is_defined_in(last, body))
        };
        let mut start = offset;
        let mut terms = 0;
        let mut taken = Interval(0, 0);
        while let Some((first, last)) = summands(module, start)
            && let more = taken.combined(Pure::Add, self.ranges.of(last))
            && more.within(DISPLACEMENT)
            && (module.as_const(last).is_some() || leaves_loop(first, last))
            && terms < u8::MAX
        {
            terms += 1;
            start = first;
            taken = more;
        }
        let signed = !self.ranges.of(start).within(NATURAL);
        // One instruction multiplies a 32-bit index by a constant to give all 64 bits, and that product cannot wrap.
        let scaled =
            signed && scaled_index(module, start).is_some_and(|(index, _)| self.ranges.of(index).within(NATURAL));
        Narrow::Offset { terms, signed: signed && !scaled, scaled }
    }
}
