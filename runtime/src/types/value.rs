//! Defines [`KernelValue`], the trait of the types that kernels compute with, and implements it for Rust's own types.
//!
//! The trait describes a type to the compiler, and converts a value to and from a flat list of scalars. Launches and
//! copies use that list, so they do not depend on how Rust lays the type out.

use std::cmp::Ordering;
use std::marker::PhantomData;

use half::f16;
use quadrille_ir::{Record, Scalar, Type};

use crate::types::Placeholder;

/// A type that kernels can take, compute with and keep in arrays: `bool`, the integers of up to 64
/// bits, the floats, and tuples, arrays and `Option`s of values.
///
/// Use it as a bound, and derive it for a struct or an enum. Its items are internal, so it cannot be
/// implemented by hand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a value that a kernel can hold",
    note = "kernels hold `bool`, numbers of up to 64 bits, and tuples, arrays and `Option`s of values",
    note = "a struct or an enum needs `#[derive(Clone, Copy, KernelValue)]`, and a type parameter the bound `KernelValue`"
)]
pub trait KernelValue: Copy + Send + Sync + 'static + Placeholder {
    /// Returns the compiler's description of the type.
    #[doc(hidden)]
    fn kernel_type() -> Type;

    /// Passes the bits of each scalar to `out`, in the order of declaration.
    #[doc(hidden)]
    fn to_scalars(&self, out: &mut impl FnMut(u64));

    /// Builds a value from the bits of its scalars. It is the inverse of `to_scalars`, and accepts any bits.
    #[doc(hidden)]
    fn from_scalars(next: &mut impl FnMut() -> u64) -> Self;

    /// Returns the names of the functions that `value.clone()` and `value.into()` call, if the type can define its own.
    /// The bound spares a type that lacks `Clone` a second error.
    #[doc(hidden)]
    fn common_methods() -> Option<[&'static str; 2]>
    where
        Self: Clone,
    {
        None
    }

    /// Returns the value whose scalars are all zero.
    #[doc(hidden)]
    #[inline]
    fn zeros() -> Self {
        Self::from_scalars(&mut || 0)
    }

    /// Returns the bytes of a slice, if a device lays the type out as Rust does.
    #[doc(hidden)]
    fn plain_bytes(_: &[Self]) -> Option<&[u8]> {
        None
    }

    /// Returns bytes as a slice, if a device lays the type out as Rust does, any bytes are valid, and these are aligned.
    #[doc(hidden)]
    fn from_plain_bytes(_: &[u8]) -> Option<&[Self]> {
        None
    }
}

macro_rules! numbers {
    ($($ty:ident: $scalar:ident, $to_bits:expr, $from_bits:expr;)*) => {$(
        impl Placeholder for $ty {
            fn placeholder() -> Self {
                Self::default()
            }
        }

        impl KernelValue for $ty {
            fn kernel_type() -> Type {
                Type::Scalar(Scalar::$scalar)
            }

            #[inline]
            fn to_scalars(&self, out: &mut impl FnMut(u64)) {
                out($to_bits(*self));
            }

            #[inline]
            fn from_scalars(next: &mut impl FnMut() -> u64) -> Self {
                $from_bits(next())
            }

            fn plain_bytes(items: &[Self]) -> Option<&[u8]> {
                Some(bytemuck::cast_slice(items))
            }

            fn from_plain_bytes(bytes: &[u8]) -> Option<&[Self]> {
                bytemuck::try_cast_slice(bytes).ok()
            }
        }
    )*};
    ($($ty:ident: $scalar:ident),*) => {
        numbers!($($ty: $scalar, |value| value as u64, |bits| bits as $ty;)*);
    };
}

numbers!(i8: I8, i16: I16, i32: I32, i64: I64, isize: I64, u8: U8, u16: U16, u32: U32, u64: U64, usize: U64);
numbers! {
    f16: F16, |value: f16| value.to_bits().into(), |bits| f16::from_bits(bits as u16);
    f32: F32, |value: f32| value.to_bits().into(), |bits| f32::from_bits(bits as u32);
    f64: F64, f64::to_bits, f64::from_bits;
}

const _: () =
    assert!(usize::BITS == 64 && cfg!(target_endian = "little"), "Quadrille needs a 64-bit little-endian host");

impl Placeholder for bool {
    fn placeholder() -> Self {
        false
    }
}

impl KernelValue for bool {
    fn kernel_type() -> Type {
        Type::Scalar(Scalar::Bool)
    }

    fn to_scalars(&self, out: &mut impl FnMut(u64)) {
        out((*self).into());
    }

    fn from_scalars(next: &mut impl FnMut() -> u64) -> Self {
        next() != 0
    }
}

impl<T: Placeholder, const N: usize> Placeholder for [T; N] {
    const CAN_BE_MADE: bool = T::CAN_BE_MADE;

    fn placeholder() -> Self {
        std::array::from_fn(|_| T::placeholder())
    }
}

impl<T: KernelValue, const N: usize> KernelValue for [T; N] {
    fn kernel_type() -> Type {
        Type::Array(Box::new(T::kernel_type()), N as u64)
    }

    fn to_scalars(&self, out: &mut impl FnMut(u64)) {
        self.iter().for_each(|item| item.to_scalars(out));
    }

    fn from_scalars(next: &mut impl FnMut() -> u64) -> Self {
        std::array::from_fn(|_| T::from_scalars(next))
    }

    fn plain_bytes(items: &[Self]) -> Option<&[u8]> {
        T::plain_bytes(items.as_flattened())
    }

    fn from_plain_bytes(bytes: &[u8]) -> Option<&[Self]> {
        T::from_plain_bytes(bytes).filter(|_| size_of::<Self>() > 0).map(|items| items.as_chunks().0)
    }
}

macro_rules! tuples {
    () => {
        tuples!(@impl);
    };
    ($first:ident $($rest:ident)*) => {
        tuples!(@impl $first $($rest)*);
        tuples!($($rest)*);
    };
    (@impl $($field:ident)*) => {
        #[allow(clippy::unused_unit, reason = "the empty tuple")]
        impl<$($field: Placeholder),*> Placeholder for ($($field,)*) {
            const CAN_BE_MADE: bool = true $(&& $field::CAN_BE_MADE)*;

            fn placeholder() -> Self {
                ($($field::placeholder(),)*)
            }
        }

        #[allow(non_snake_case, unused_variables, clippy::unused_unit, reason = "fields, if any, bear their types' names")]
        impl<$($field: KernelValue),*> KernelValue for ($($field,)*) {
            fn kernel_type() -> Type {
                Type::Tuple(vec![$($field::kernel_type()),*], None)
            }

            fn to_scalars(&self, out: &mut impl FnMut(u64)) {
                let ($($field,)*) = self;
                $($field.to_scalars(out);)*
            }

            fn from_scalars(next: &mut impl FnMut() -> u64) -> Self {
                ($($field::from_scalars(next),)*)
            }
        }
    };
}

tuples!(A B C D E F G H I J K L);

impl<T: KernelValue> KernelValue for Option<T> {
    fn kernel_type() -> Type {
        Type::Tuple(vec![bool::kernel_type(), T::kernel_type()], Some(Record::OPTION))
    }

    fn to_scalars(&self, out: &mut impl FnMut(u64)) {
        out(self.is_some().into());
        self.unwrap_or_else(T::zeros).to_scalars(out);
    }

    fn from_scalars(next: &mut impl FnMut() -> u64) -> Self {
        (next() != 0).then_some(T::from_scalars(next))
    }
}

impl KernelValue for Ordering {
    fn kernel_type() -> Type {
        Type::Tuple(vec![u8::kernel_type()], Some(Record::ORDERING))
    }

    fn to_scalars(&self, out: &mut impl FnMut(u64)) {
        out((*self as i8 + 1) as u64);
    }

    fn from_scalars(next: &mut impl FnMut() -> u64) -> Self {
        next().cmp(&1)
    }
}

impl<T: Send + Sync + 'static> KernelValue for PhantomData<T> {
    fn kernel_type() -> Type {
        Type::UNIT
    }

    fn to_scalars(&self, _: &mut impl FnMut(u64)) {}

    fn from_scalars(_: &mut impl FnMut() -> u64) -> Self {
        Self
    }
}
