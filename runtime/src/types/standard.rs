//! Makes `Result`, `Reverse` and the errors of std's conversions into [`KernelValue`]s.

use std::array::TryFromSliceError;
use std::cmp::Reverse;
use std::num::TryFromIntError;
use std::ops::{RangeFrom, RangeFull, RangeTo, RangeToInclusive};

use quadrille_ir::{Record, Type};

use super::placeholder::placeholders;
use super::{KernelValue, Placeholder};

impl<T: Placeholder, E> Placeholder for Result<T, E> {
    fn placeholder() -> Self {
        Ok(T::placeholder())
    }
}

impl<T: KernelValue, E: KernelValue> KernelValue for Result<T, E> {
    fn kernel_type() -> Type {
        Type::Tuple(vec![bool::kernel_type(), T::kernel_type(), E::kernel_type()], Some(Record::RESULT))
    }

    fn to_scalars(&self, out: &mut impl FnMut(u64)) {
        (self.is_err(), self.unwrap_or_else(|_| T::zeros()), self.err().unwrap_or_else(E::zeros)).to_scalars(out);
    }

    fn from_scalars(next: &mut impl FnMut() -> u64) -> Self {
        let (is_err, value, error) = KernelValue::from_scalars(next);
        if is_err { Err(error) } else { Ok(value) }
    }
}

impl<T: KernelValue> KernelValue for Reverse<T> {
    fn kernel_type() -> Type {
        Type::Tuple(vec![T::kernel_type()], Some(Record::REVERSE))
    }

    fn to_scalars(&self, out: &mut impl FnMut(u64)) {
        self.0.to_scalars(out);
    }

    fn from_scalars(next: &mut impl FnMut() -> u64) -> Self {
        Self(T::from_scalars(next))
    }
}

placeholders! {
    [T: Placeholder] Reverse<T> = Reverse(T::placeholder());
    [T: Placeholder] RangeFrom<T> = T::placeholder()..;
    [T: Placeholder] RangeTo<T> = ..T::placeholder();
    [T: Placeholder] RangeToInclusive<T> = ..=T::placeholder();
    [] RangeFull = ..;
    [] TryFromIntError = u8::try_from(-1).expect_err("it is negative");
    [] TryFromSliceError = <[u8; 1]>::try_from(&[][..]).expect_err("it is empty");
}

/// Implements `KernelValue` for types that have only one value.
macro_rules! units {
    ($($ty:ty)*) => {$(
        impl KernelValue for $ty {
            fn kernel_type() -> Type {
                Type::UNIT
            }

            fn to_scalars(&self, _: &mut impl FnMut(u64)) {}

            fn from_scalars(_: &mut impl FnMut() -> u64) -> Self {
                Self::placeholder()
            }
        }
    )*};
}

units!(TryFromIntError TryFromSliceError);
