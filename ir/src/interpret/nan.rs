//! Traces a NaN to the instruction that made it, through the payload bits that the language leaves unspecified. A NaN
//! that a select or a `min` drops then raises no alarm.

use crate::{Const, Pure, Scalar};

const PAYLOAD: u64 = (1 << 22) - 1;
/// The origin of a NaN that has been an `f16`, whose payload is too short to hold one.
pub(super) const LOST: usize = PAYLOAD as usize;

/// Returns the origin of `value` if it is a NaN. That is one more than the position of the instruction that made it, or
/// 0 if no instruction did.
pub(super) fn origin(value: Const) -> Option<usize> {
    let origin = if value.ty() == Scalar::F16 { LOST } else { (value.bits() & PAYLOAD) as usize };
    (value.ty().is_float() && value.as_float().is_nan()).then_some(origin)
}

/// Returns `result`, which `op` has given. If it is a NaN, it gets the origin of a NaN among the operands, or else
/// `here`.
pub(super) fn trace(op: Pure, operands: &[Const], result: Const, here: usize) -> Const {
    if origin(result).is_none() || result.ty() == Scalar::F16 || matches!(op, Pure::Select | Pure::Bitcast(_)) {
        return result;
    }
    let source = operands.iter().copied().find_map(origin).unwrap_or(here);
    Const::from_bits(result.ty(), Const::float(result.ty(), f64::NAN).bits() | source as u64 & PAYLOAD)
}
