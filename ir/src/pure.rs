//! The operations that have no effect, and their meaning.

use half::f16;
use serde::{Deserialize, Serialize};

use crate::{Const, Scalar};

/// An operation with no effect, defined for all operands. Integers wrap. An `f16` is computed as
/// an `f32`, and then rounded.
///
/// Operands and result share one type, unless a variant says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pure {
    /// `-a`
    Neg,
    /// `!a`
    Not,
    /// The magnitude of a float.
    Abs,
    /// The correctly rounded square root.
    Sqrt,
    /// Rounds a float down.
    Floor,
    /// Rounds a float up.
    Ceil,
    /// Rounds a float towards zero.
    Trunc,
    /// Rounds a float to the nearest integer, and ties to even.
    RoundEven,
    /// The number of set bits.
    CountOnes,
    /// The number of clear bits above the highest set one.
    LeadingZeros,
    /// The number of clear bits below the lowest set one.
    TrailingZeros,
    /// The bits in reverse order.
    ReverseBits,
    /// `a + b`
    Add,
    /// `a - b`
    Sub,
    /// `a * b`
    Mul,
    /// The upper half of the full product of two integers.
    MulHigh,
    /// `a / b`. An integer divisor that would fault counts as 1.
    Div,
    /// `a % b` of integers. A divisor that would fault counts as 1.
    Rem,
    /// `a & b`
    And,
    /// `a | b`
    Or,
    /// `a ^ b`
    Xor,
    /// `a << b`, with `b` taken modulo the width.
    Shl,
    /// `a >> b`, with `b` taken modulo the width.
    Shr,
    /// The lesser. A NaN is ignored, and -0 is below +0.
    Min,
    /// The greater. A NaN is ignored, and -0 is below +0.
    Max,
    /// The magnitude of `a` with the sign of `b`.
    CopySign,
    /// `a == b`, as a `bool`.
    Eq,
    /// `a != b`, as a `bool`.
    Ne,
    /// `a < b`, as a `bool`.
    Lt,
    /// `a <= b`, as a `bool`.
    Le,
    /// `a * b + c` of floats, rounded once.
    MulAdd,
    /// `if a { b } else { c }`, where `a` is a `bool`.
    Select,
    /// `a as T`
    Cast(Scalar),
    /// The same bits as another type of the same size.
    Bitcast(Scalar),
    /// `a + b` of floats. Fast operations may be fused with each other, reassociated and approximated.
    FastAdd,
    /// A fast `a - b`.
    FastSub,
    /// A fast `a * b`.
    FastMul,
    /// A fast `a / b`.
    FastDiv,
    /// A fast square root.
    FastSqrt,
    /// A fast `a * b + c`, which is rounded once if the target has an instruction for that.
    FastMulAdd,
    /// The float `a`. No fast operation sees how it was computed.
    Fence,
    /// The unsigned `a`, which whoever builds this knows not to exceed `b`. It is a `Min` at no cost.
    AtMost,
    /// The offset `a` of a scalar in an array. `b` is the offset of that scalar in a copy of the iteration's own row.
    InRow,
    /// The float `a`, with a derivative of zero. This marker and the next two exist only until derivatives are taken.
    Detach,
    /// The float `a`. For the derivative whose level is the constant `c`, it has the derivative of `b`.
    Follow,
    /// 1 if the derivative whose level is the constant `b` passes from `a` through this result, and otherwise 0. Its
    /// own derivative is zero.
    Probe,
}

/// Each operation that has a fast form, and that form.
const FAST_FORMS: [(Pure, Pure); 6] = [
    (Pure::Add, Pure::FastAdd),
    (Pure::Sub, Pure::FastSub),
    (Pure::Mul, Pure::FastMul),
    (Pure::Div, Pure::FastDiv),
    (Pure::Sqrt, Pure::FastSqrt),
    (Pure::MulAdd, Pure::FastMulAdd),
];

macro_rules! eval_float {
    ($op:expr, $args:expr, $float:ty) => {{
        let arg = |k: usize| <$float>::from_bits($args[k].bits() as _);
        let pick = |wanted| {
            let a = arg(0);
            let b = arg(1);
            if a.is_nan() || (!b.is_nan() && b.total_cmp(&a) == wanted) { b } else { a }
        };
        Const::from(match $op {
            Pure::Neg => -arg(0),
            Pure::Abs => arg(0).abs(),
            Pure::Sqrt | Pure::FastSqrt => arg(0).sqrt(),
            Pure::Floor => arg(0).floor(),
            Pure::Ceil => arg(0).ceil(),
            Pure::Trunc => arg(0).trunc(),
            Pure::RoundEven => arg(0).round_ties_even(),
            Pure::Add | Pure::FastAdd => arg(0) + arg(1),
            Pure::Sub | Pure::FastSub => arg(0) - arg(1),
            Pure::Mul | Pure::FastMul => arg(0) * arg(1),
            Pure::Div | Pure::FastDiv => arg(0) / arg(1),
            Pure::Min => pick(std::cmp::Ordering::Less),
            Pure::Max => pick(std::cmp::Ordering::Greater),
            Pure::CopySign => arg(0).copysign(arg(1)),
            Pure::MulAdd | Pure::FastMulAdd => arg(0).mul_add(arg(1), arg(2)),
            op => unreachable!("{op:?} of a float"),
        })
    }};
}

impl Pure {
    /// Returns the fast form of the operation, or the operation itself if it has none.
    pub fn fast(self) -> Self {
        FAST_FORMS.iter().find(|forms| forms.0 == self).map_or(self, |forms| forms.1)
    }

    /// Returns the exact form of a fast operation. Any other operation is returned as it is.
    pub fn exact(self) -> Self {
        FAST_FORMS.iter().find(|forms| forms.1 == self).map_or(self, |forms| forms.0)
    }

    /// Returns the type of the result, or `None` if the operation does not take such operands.
    pub fn result(self, args: &[Scalar]) -> Option<Scalar> {
        use Pure::*;
        let &ty = args.last()?;
        let number = ty != Scalar::Bool;
        let (arity, allowed, result) = match self {
            Select => return (args == [Scalar::Bool, ty, ty]).then_some(ty),
            Neg => (1, number, ty),
            Not => (1, !ty.is_float(), ty),
            Abs | Sqrt | Floor | Ceil | Trunc | RoundEven | FastSqrt | Fence | Detach => (1, ty.is_float(), ty),
            CountOnes | LeadingZeros | TrailingZeros | ReverseBits => (1, ty.is_int(), ty),
            Add | Sub | Mul | Div | Min | Max => (2, number, ty),
            AtMost | InRow => (2, ty.is_unsigned(), ty),
            MulHigh | Rem | Shl | Shr => (2, ty.is_int(), ty),
            And | Or | Xor => (2, !ty.is_float(), ty),
            CopySign | FastAdd | FastSub | FastMul | FastDiv | Probe => (2, ty.is_float(), ty),
            Eq | Ne | Lt | Le => (2, true, Scalar::Bool),
            MulAdd | FastMulAdd | Follow => (3, ty.is_float(), ty),
            Cast(to) => (1, to != Scalar::Bool, to),
            Bitcast(to) => (1, to.bits() == ty.bits(), to),
        };
        (allowed && args.len() == arity && args.iter().all(|&arg| arg == ty)).then_some(result)
    }

    /// Returns the result for constant operands, whose types [`Pure::result`] must accept.
    pub fn eval(self, args: &[Const]) -> Const {
        let a = args[0];
        let order = || match a.ty().is_float() {
            true => a.as_float().partial_cmp(&args[1].as_float()),
            false => Some(a.as_int().cmp(&args[1].as_int())),
        };
        match self {
            Self::Fence | Self::InRow | Self::Detach | Self::Follow => a,
            Self::Probe => Const::int(a.ty(), 0),
            Self::Select => args[if a.bits() != 0 { 1 } else { 2 }],
            Self::Bitcast(to) => Const::from_bits(to, a.bits()),
            Self::Cast(to) if a.ty().is_float() => Const::float(to, a.as_float()),
            Self::Cast(to) => Const::int(to, a.as_int()),
            Self::Eq => order().is_some_and(|order| order.is_eq()).into(),
            Self::Ne => order().is_none_or(|order| order.is_ne()).into(),
            Self::Lt => order().is_some_and(|order| order.is_lt()).into(),
            Self::Le => order().is_some_and(|order| order.is_le()).into(),
            _ if a.ty() == Scalar::F16 => self.eval_half(args),
            _ if a.ty() == Scalar::F32 => eval_float!(self, args, f32),
            _ if a.ty() == Scalar::F64 => eval_float!(self, args, f64),
            _ => Const::int(a.ty(), self.eval_int(a, args[args.len() - 1])),
        }
    }

    fn eval_half(self, args: &[Const]) -> Const {
        let half = |k: usize| f16::from_bits(args[k].bits() as u16);
        match self {
            // These keep the payload of a NaN, which a conversion may not.
            Self::Neg => (-half(0)).into(),
            Self::CopySign => half(0).copysign(half(1)).into(),
            _ => {
                let wide: Vec<Const> = (0..args.len()).map(|k| half(k).to_f32().into()).collect();
                Const::float(Scalar::F16, self.eval(&wide).as_float())
            }
        }
    }

    fn eval_int(self, first: Const, last: Const) -> i128 {
        let a = first.as_int();
        let b = last.as_int();
        let width = first.ty().bits();
        let divisor = if b == 0 { 1 } else { b };
        match self {
            Self::Neg => -a,
            Self::Not => !a,
            Self::CountOnes => first.bits().count_ones().into(),
            Self::LeadingZeros => (first.bits().leading_zeros() - (64 - width)).into(),
            Self::TrailingZeros => first.bits().trailing_zeros().min(width).into(),
            Self::ReverseBits => (first.bits().reverse_bits() >> (64 - width)).into(),
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a.wrapping_mul(b),
            Self::MulHigh => a.wrapping_mul(b) >> width,
            Self::Div => a / divisor,
            Self::Rem => a % divisor,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl => a << (b as u32 % width),
            Self::Shr => a >> (b as u32 % width),
            Self::Min | Self::AtMost => a.min(b),
            Self::Max => a.max(b),
            op => unreachable!("{op:?} of an integer"),
        }
    }
}
