//! The types of values, and constants.

use std::fmt;

use half::f16;
use serde::{Deserialize, Serialize};

/// The type of a value. `usize` and `isize` are the 64-bit integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "named as in Rust")]
pub enum Scalar {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
}

impl Scalar {
    /// Returns the size in bytes, which is also the alignment.
    pub const fn bytes(self) -> u64 {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// Returns the number of bits in a value, which is 1 for `bool`.
    pub const fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            _ => self.bytes() as u32 * 8,
        }
    }

    /// Returns whether the type is a float.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    /// Returns whether the type is a signed integer.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Returns whether the type is an unsigned integer.
    pub const fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Returns whether the type is an integer.
    pub const fn is_int(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// Returns whether the type is an integer of 64 bits.
    pub const fn is_wide_int(self) -> bool {
        matches!(self, Self::I64 | Self::U64)
    }

    /// Returns the unsigned integer type of the same size.
    pub const fn unsigned(self) -> Self {
        match self.bytes() {
            1 => Self::U8,
            2 => Self::U16,
            4 => Self::U32,
            _ => Self::U64,
        }
    }

    /// Returns the signed integer type of the same size.
    pub const fn signed(self) -> Self {
        match self.bytes() {
            1 => Self::I8,
            2 => Self::I16,
            4 => Self::I32,
            _ => Self::I64,
        }
    }

    /// Returns the least value of an integer type or `bool`.
    pub const fn min_value(self) -> i128 {
        if self.is_signed() { -(1 << (self.bits() - 1)) } else { 0 }
    }

    /// Returns the greatest value of an integer type or `bool`.
    pub const fn max_value(self) -> i128 {
        (1 << (self.bits() - self.is_signed() as u32)) - 1
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A known value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Const {
    ty: Scalar,
    bits: u64,
}

impl Const {
    /// Returns the constant of type `ty` that has the low bits of `bits`.
    pub const fn from_bits(ty: Scalar, bits: u64) -> Self {
        Self { ty, bits: bits & (u64::MAX >> (64 - ty.bits())) }
    }

    /// Converts an integer to `ty`. It wraps to an integer type, and is rounded to a float type.
    pub fn int(ty: Scalar, value: i128) -> Self {
        match ty {
            Scalar::F16 => f16::from_f32(value as f32).into(),
            Scalar::F32 => (value as f32).into(),
            Scalar::F64 => (value as f64).into(),
            _ => Self::from_bits(ty, value as u64),
        }
    }

    /// Converts a float to `ty`, as `as` does. An `f16` is rounded to `f32` first.
    pub fn float(ty: Scalar, value: f64) -> Self {
        match ty {
            Scalar::F16 => f16::from_f32(value as f32).into(),
            Scalar::F32 => (value as f32).into(),
            Scalar::F64 => value.into(),
            _ => Self::int(ty, (value as i128).clamp(ty.min_value(), ty.max_value())),
        }
    }

    /// Returns the constant's type.
    pub const fn ty(self) -> Scalar {
        self.ty
    }

    /// Returns the constant's bits, extended with zeros.
    pub const fn bits(self) -> u64 {
        self.bits
    }

    /// Returns the value of an integer or `bool`.
    pub const fn as_int(self) -> i128 {
        let unused = 64 - self.ty.bits();
        if self.ty.is_signed() { ((self.bits << unused) as i64 >> unused) as i128 } else { self.bits as i128 }
    }

    /// Returns the value of a float.
    pub const fn as_float(self) -> f64 {
        match self.ty {
            Scalar::F16 => f16::from_bits(self.bits as u16).to_f64_const(),
            Scalar::F32 => f32::from_bits(self.bits as u32) as f64,
            _ => f64::from_bits(self.bits),
        }
    }
}

impl From<bool> for Const {
    fn from(value: bool) -> Self {
        Self::from_bits(Scalar::Bool, value.into())
    }
}

impl From<u64> for Const {
    fn from(value: u64) -> Self {
        Self::from_bits(Scalar::U64, value)
    }
}

impl From<f16> for Const {
    fn from(value: f16) -> Self {
        Self::from_bits(Scalar::F16, value.to_bits().into())
    }
}

impl From<f32> for Const {
    fn from(value: f32) -> Self {
        Self::from_bits(Scalar::F32, value.to_bits().into())
    }
}

impl From<f64> for Const {
    fn from(value: f64) -> Self {
        Self::from_bits(Scalar::F64, value.to_bits())
    }
}

impl fmt::Display for Const {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ty {
            Scalar::Bool => write!(f, "{}", self.bits != 0),
            // A NaN is written by its bits, so that its payload is kept.
            ty if ty.is_float() && self.as_float().is_nan() => write!(f, "nan.{:x}.{ty}", self.bits),
            Scalar::F16 | Scalar::F32 => write!(f, "{:?}{}", self.as_float() as f32, self.ty),
            Scalar::F64 => write!(f, "{:?}f64", self.as_float()),
            Scalar::U64 => write!(f, "{}", self.bits),
            ty => write!(f, "{}{ty}", self.as_int()),
        }
    }
}
