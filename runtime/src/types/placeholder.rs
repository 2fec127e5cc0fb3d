//! Placeholder values, which have the right type and no meaning.
//!
//! To get the syntax tree of a generic `#[func]`, the compiler calls the function in a mode in which it only hands over
//! its tree. That call needs arguments, which the function ignores. [`Placeholder`] makes them.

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
    /// Returns an arbitrary value of the type.
    fn placeholder() -> Self;
}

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

placeholders! {
    // References leak their values, once for each instantiation of a generic `#[func]`.
    [T: Placeholder] &T = Box::leak(Box::new(T::placeholder()));
    [T: Placeholder] &mut T = Box::leak(Box::new(T::placeholder()));
    [T] &[T] = &[];
    [T] &mut [T] = &mut [];
    [T: Placeholder] Range<T> = T::placeholder()..T::placeholder();
    [T: Placeholder] RangeInclusive<T> = T::placeholder()..=T::placeholder();
    [T] Option<T> = None;
    [T] PhantomData<T> = PhantomData;
    [] Ordering = Ordering::Less;
}
