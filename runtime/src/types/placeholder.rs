//! Placeholder values, which have the right type and no meaning.
//!
//! To get the syntax tree of a generic `#[func]`, the compiler calls the function in a mode in which it only hands over
//! its tree. That call needs arguments, which the function ignores. [`Placeholder`] makes them.
//!
//! A field that has `#[kernel_args(skip)]` can be of any type, so there may be no way to make a value of its struct.
//! The call then gets a *hollow* reference, which leads to memory that holds no such value.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::ops::{Range, RangeInclusive};

/// A type that a `#[func]` can take or return.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to or from a function in a kernel",
    note = "a `#[func]` takes values, arrays, structs of arrays, closures, and references to them",
    note = "derive `KernelValue` or `KernelArgs` for a struct, and bound a type parameter by one of them"
)]
pub trait Placeholder {
    /// Whether [`Placeholder::placeholder`] can make a value. If not, it panics.
    const CAN_BE_MADE: bool = true;

    /// Returns an arbitrary value of the type.
    fn placeholder() -> Self;

    /// Returns an arbitrary value of the type, or else a hollow reference if the type is a reference.
    ///
    /// # Safety
    /// Nothing may read or write through the value.
    unsafe fn hollow() -> Option<Self>
    where
        Self: Sized,
    {
        Self::CAN_BE_MADE.then(Self::placeholder)
    }
}

macro_rules! references {
    ($($ty:ty),*) => {$(
        // References leak their values, once for each instantiation of a generic `#[func]`.
        #[diagnostic::do_not_recommend]
        impl<T: Placeholder> Placeholder for $ty {
            const CAN_BE_MADE: bool = T::CAN_BE_MADE;

            fn placeholder() -> Self {
                Box::leak(Box::new(T::placeholder()))
            }

            unsafe fn hollow() -> Option<Self> {
                if T::CAN_BE_MADE {
                    return Some(Self::placeholder());
                }
                // SAFETY: the memory has the size and the alignment of a `T`, and is never freed or looked at.
                Some(unsafe { &mut *Box::leak(Box::<T>::new_zeroed()).as_mut_ptr() })
            }
        }
    )*};
}

references!(&T, &mut T);

/// Implements [`Placeholder`] for each row, which has the generic parameters, the type and its value.
macro_rules! placeholders {
    ($([$($generics:tt)*] $ty:ty = $value:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Placeholder for $ty {
            fn placeholder() -> Self {
                $value
            }
        }
    )*};
}

pub(super) use placeholders;

placeholders! {
    [T] &[T] = &[];
    [T] &mut [T] = &mut [];
    [T: Placeholder] Range<T> = T::placeholder()..T::placeholder();
    [T: Placeholder] RangeInclusive<T> = T::placeholder()..=T::placeholder();
    [T] Vec<T> = Vec::new();
    [T] Option<T> = None;
    [T] PhantomData<T> = PhantomData;
    [] Ordering = Ordering::Less;
}
