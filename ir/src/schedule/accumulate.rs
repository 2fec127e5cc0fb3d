//! How one lane or thread combines its share of a reduction.
//!
//! A float that grows by one term at a time loses more of each term the larger it gets: a million times 100 comes to
//! 98,684,352 in an `f32`. So a running sum of floats carries more digits than its result, and is rounded once.

use crate::builder::Builder;
use crate::{Const, Pure, Rmw, Scalar, Value};

/// The most terms for which a compensated sum in `f32` is enough. The error of its correction grows as the square of
/// the number of terms.
const COMPENSATED_TERMS: u64 = 1 << 13;

/// What a device offers for the extra digits of a sum of `f32`s.
#[derive(Clone, Copy)]
pub(super) enum Precision {
    /// It should use `f64`.
    Double,
    /// It has `f64`s, but they are slow. There are at most this many terms.
    SlowDoubles(u64),
    /// It has no `f64`.
    Single,
}

/// The form of a running result.
#[derive(Clone, Copy)]
pub(super) enum Accumulator {
    /// One scalar of this type, for an operation that does not round.
    Exact(Rmw, Scalar),
    /// An `f64` that sums narrower floats.
    Widened,
    /// A sum of this type, and the sum of what its additions have rounded away.
    Compensated(Scalar),
    /// The same in `f32`, for any number of terms. After each, the sum takes back what it can hold of the correction.
    Paired,
}

impl Accumulator {
    /// Chooses the form for `op` on values of `ty`.
    pub fn new(op: Rmw, ty: Scalar, precision: Precision) -> Self {
        match precision {
            _ if op != Rmw::Add || !ty.is_float() => Self::Exact(op, ty),
            _ if ty == Scalar::F64 => Self::Compensated(Scalar::F64),
            Precision::SlowDoubles(..=COMPENSATED_TERMS) => Self::Compensated(Scalar::F32),
            Precision::Single => Self::Paired,
            _ => Self::Widened,
        }
    }

    /// Returns the scalars that the accumulator holds before its first term.
    pub fn initial(self) -> Vec<Const> {
        match self {
            Self::Exact(op, ty) => vec![op.identity(ty)],
            Self::Widened => vec![Rmw::Add.identity(Scalar::F64)],
            Self::Compensated(ty) => vec![Rmw::Add.identity(ty); 2],
            Self::Paired => Self::Compensated(Scalar::F32).initial(),
        }
    }

    /// Returns the type of the accumulator's result. A sum of `f16`s gives an `f32`.
    pub fn result_type(self) -> Scalar {
        match self {
            Self::Exact(_, ty) | Self::Compensated(ty) => ty,
            Self::Widened | Self::Paired => Scalar::F32,
        }
    }

    /// Returns the state that results from adding `term` to `state`.
    pub fn add(self, b: &mut Builder, state: &[Value], term: Value) -> Vec<Value> {
        let term = b.cast(term, b.ty(state[0]));
        match self {
            Self::Exact(op, _) => vec![b.combine(op, state[0], term)],
            Self::Widened => vec![b.add(state[0], term)],
            Self::Compensated(_) => {
                // Knuth's two-sum gives the exact error of an addition.
                let sum = b.add(state[0], term);
                let of_term = b.sub(sum, state[0]);
                let of_earlier = b.sub(sum, of_term);
                let lost_of_term = b.sub(term, of_term);
                let lost_of_earlier = b.sub(state[0], of_earlier);
                let lost = b.add(lost_of_earlier, lost_of_term);
                vec![sum, b.add(state[1], lost)]
            }
            Self::Paired => {
                let compensated = Self::Compensated(Scalar::F32);
                let state = compensated.add(b, state, term);
                let sum = compensated.result(b, &state);
                let taken = b.sub(sum, state[0]);
                vec![sum, b.sub(state[1], taken)]
            }
        }
    }

    /// Returns the result that `state` stands for.
    pub fn result(self, b: &mut Builder, state: &[Value]) -> Value {
        let Self::Compensated(ty) = self else { return b.cast(state[0], self.result_type()) };
        // The error is left out if it is NaN, as in an infinite sum, or zero, which could change the sign of a zero
        // sum.
        let size = b.pure(Pure::Abs, &state[1..]);
        let zero = b.int(ty, 0);
        let counts = b.lt(zero, size);
        let corrected = b.add(state[0], state[1]);
        b.select(counts, corrected, state[0])
    }
}
