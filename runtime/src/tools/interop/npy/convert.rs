//! Converts a file's scalars to an array's type, as long as no value changes.
//!
//! A batch of scalars is widened to [`Number`]s and then narrowed, so each type needs two loops and not one for each
//! other type.

use std::fmt;

use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use half::f16;
use quadrille_ir::Scalar;

/// The number of scalars in a batch, which is small enough to stay in the fastest cache.
const BATCH: usize = 1024;

/// Converts the little-endian scalars of type `from` in `bytes` to the type `to`, at the start of `out`. The error is
/// the first value that would change.
pub(super) fn convert(from: Scalar, bytes: &[u8], to: Scalar, out: &mut [u8]) -> Result<(), Number> {
    let mut numbers = Vec::new();
    let mut batches = bytes.chunks(BATCH * from.bytes() as usize).zip(out.chunks_mut(BATCH * to.bytes() as usize));
    batches.try_for_each(|(bytes, out)| {
        widen(from, bytes, &mut numbers);
        narrow(to, &numbers, out)
    })
}

/// Holds the value of any scalar exactly.
#[derive(Clone, Copy)]
pub(super) enum Number {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signed(value) => write!(f, "{value}"),
            Self::Unsigned(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

impl Number {
    /// Returns the value as an integer type, if that holds it.
    fn as_int<T: TryFrom<i128>>(self) -> Option<T> {
        let whole = match self {
            Self::Signed(value) => value.into(),
            Self::Unsigned(value) => value.into(),
            // A cast that saturates gives more than any `T` holds.
            Self::Float(value) => Some(value as i128).filter(|&whole| whole as f64 == value)?,
        };
        T::try_from(whole).ok()
    }

    /// Returns the value as an `f64`, if that holds it.
    fn as_f64(self) -> Option<f64> {
        let fits = |magnitude: u64| magnitude.unbounded_shr(magnitude.trailing_zeros()) < 1 << f64::MANTISSA_DIGITS;
        match self {
            Self::Signed(value) => fits(value.unsigned_abs()).then_some(value as f64),
            Self::Unsigned(value) => fits(value).then_some(value as f64),
            Self::Float(value) => Some(value),
        }
    }

    /// Returns the value as the narrower float that `round` gives, if that is equal to it or both are NaN.
    fn as_float<T: Copy + Into<f64>>(self, round: impl Fn(f64) -> T) -> Option<T> {
        let value = self.as_f64()?;
        Some(round(value)).filter(|&rounded| rounded.into() == value || value.is_nan())
    }
}

fn widen_each<T: Pod>(bytes: &[u8], numbers: &mut Vec<Number>, widen: impl Fn(T) -> Number) {
    numbers.extend(bytes.chunks_exact(size_of::<T>()).map(|scalar| widen(pod_read_unaligned(scalar))));
}

fn narrow_each<T: Pod>(numbers: &[Number], out: &mut [u8], narrow: impl Fn(Number) -> Option<T>) -> Result<(), Number> {
    for (&number, scalar) in numbers.iter().zip(out.chunks_exact_mut(size_of::<T>())) {
        scalar.copy_from_slice(bytes_of(&narrow(number).ok_or(number)?));
    }
    Ok(())
}

/// Replaces `numbers` by the values of the little-endian scalars in `bytes`.
fn widen(ty: Scalar, bytes: &[u8], numbers: &mut Vec<Number>) {
    numbers.clear();
    match ty {
        Scalar::Bool => widen_each(bytes, numbers, |value: u8| Number::Unsigned((value != 0).into())),
        Scalar::I8 => widen_each(bytes, numbers, |value: i8| Number::Signed(value.into())),
        Scalar::I16 => widen_each(bytes, numbers, |value: i16| Number::Signed(value.into())),
        Scalar::I32 => widen_each(bytes, numbers, |value: i32| Number::Signed(value.into())),
        Scalar::I64 => widen_each(bytes, numbers, Number::Signed),
        Scalar::U8 => widen_each(bytes, numbers, |value: u8| Number::Unsigned(value.into())),
        Scalar::U16 => widen_each(bytes, numbers, |value: u16| Number::Unsigned(value.into())),
        Scalar::U32 => widen_each(bytes, numbers, |value: u32| Number::Unsigned(value.into())),
        Scalar::U64 => widen_each(bytes, numbers, Number::Unsigned),
        Scalar::F16 => widen_each(bytes, numbers, |value: f16| Number::Float(value.into())),
        Scalar::F32 => widen_each(bytes, numbers, |value: f32| Number::Float(value.into())),
        Scalar::F64 => widen_each(bytes, numbers, Number::Float),
    }
}

/// Writes `numbers` to `out` as scalars of type `ty`. The error is the first number that the type does not hold.
fn narrow(ty: Scalar, numbers: &[Number], out: &mut [u8]) -> Result<(), Number> {
    match ty {
        Scalar::Bool => narrow_each(numbers, out, |number| number.as_int::<u8>().filter(|&value| value <= 1)),
        Scalar::I8 => narrow_each(numbers, out, Number::as_int::<i8>),
        Scalar::I16 => narrow_each(numbers, out, Number::as_int::<i16>),
        Scalar::I32 => narrow_each(numbers, out, Number::as_int::<i32>),
        Scalar::I64 => narrow_each(numbers, out, Number::as_int::<i64>),
        Scalar::U8 => narrow_each(numbers, out, Number::as_int::<u8>),
        Scalar::U16 => narrow_each(numbers, out, Number::as_int::<u16>),
        Scalar::U32 => narrow_each(numbers, out, Number::as_int::<u32>),
        Scalar::U64 => narrow_each(numbers, out, Number::as_int::<u64>),
        Scalar::F16 => narrow_each(numbers, out, |number| number.as_float(f16::from_f64)),
        Scalar::F32 => narrow_each(numbers, out, |number| number.as_float(|value| value as f32)),
        Scalar::F64 => narrow_each(numbers, out, Number::as_f64),
    }
}
