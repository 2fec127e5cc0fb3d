//! The types of operands.

use stand_in_common::half;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Unsigned,
    Signed,
    Float,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type {
    pub kind: Kind,
    pub bits: u32,
}

impl Type {
    pub const U32: Self = Self::unsigned(32);
    pub const U64: Self = Self::unsigned(64);
    pub const F16: Self = Self { kind: Kind::Float, bits: 16 };
    pub const F32: Self = Self { kind: Kind::Float, bits: 32 };

    pub const fn unsigned(bits: u32) -> Self {
        Self { kind: Kind::Unsigned, bits }
    }

    /// From a suffix such as `i32`.
    pub fn named(name: &str) -> Option<Self> {
        let (kind, bits) = match name.split_at_checked(1)? {
            ("b" | "u", bits) => (Kind::Unsigned, bits),
            ("i", bits) => (Kind::Signed, bits),
            ("f", bits @ ("16" | "32" | "64")) => (Kind::Float, bits),
            _ => return None,
        };
        Some(Self { kind, bits: bits.parse().ok().filter(|bits| [8, 16, 32, 64].contains(bits))? })
    }

    pub fn ones(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    /// The float that the low bits stand for.
    pub fn float(self, bits: u64) -> f64 {
        match self.bits {
            16 => half::widen(bits as u16),
            32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        }
    }

    /// The bits of the nearest float.
    pub fn float_bits(self, value: f64) -> u64 {
        match self.bits {
            16 => half::narrow(value).into(),
            32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        }
    }

    /// The integer that the low bits stand for.
    pub fn extend(self, value: u64) -> i128 {
        let unused = 64 - self.bits;
        if self.kind == Kind::Signed {
            ((value << unused) as i64 >> unused).into()
        } else {
            (value & self.ones()).into()
        }
    }
}
