//! Gives kernels the methods and the functions of std that can be written in the language.
//!
//! The compiler knows nothing about these: it inlines them as it does a user's helper, and hides their lines. They have
//! std's signatures, so that rustc checks a kernel as it would check the same code on the host. But lowering has no
//! types, so a body can return any value that behaves as std's does, and [disguises](Internals) it for rustc.

mod adapters;
mod bytes;
mod consumers;
mod functions;
mod numbers;
mod option;
mod result;
mod slices;
mod sorting;
pub mod traits;

use std::any::type_name;
use std::iter::{Product, Sum};

use quadrille_ir::source::{Describe, Fact};
use quadrille_syntax::{Passing, declare_builtin_methods};

pub(super) use self::functions::function;
use super::overload::Total;
use super::{Call, Takes, never};

/// The traits that have the shadow methods.
pub mod shadows {
    pub use super::adapters::{AdapterMethods, PeekableMethods};
    pub use super::bytes::ByteMethods;
    pub use super::consumers::ConsumerMethods;
    pub use super::numbers::*;
    pub use super::option::*;
    pub use super::result::*;
    pub use super::slices::{ArrayLibrary, SliceLibrary};
    pub use super::sorting::SortMethods;
}

/// The ways in which a serial loop can visit items.
const FORWARDS: u8 = 0;
const BACKWARDS: u8 = 1;

/// The built-ins that the bodies here are made of.
trait Internals: Sized {
    declare_builtin_methods!(Internals);

    fn add_up_in_kernel<S: Sum<Self::Item>>(self) -> Call<Total<S, Self::Item, false>, S, Takes<Self>>
    where
        Self: Iterator,
    {
        never()
    }

    fn multiply_up_in_kernel<S: Product<Self::Item>>(self) -> Call<Total<S, Self::Item, true>, S, Takes<Self>>
    where
        Self: Iterator,
    {
        never()
    }
}

impl<T> Internals for T {}

/// The built-ins that give parts of a slice, with no check of their bounds.
trait SliceInternals<T> {
    declare_builtin_methods!(SliceInternals);
}

impl<T> SliceInternals<T> for [T] {}

/// Returns the fact for a call of a method of iterators, whose receiver has type `Receiver`.
pub fn of_iterator<Receiver>(describe: Describe) -> Fact {
    let is_borrowed = type_name::<Receiver>().starts_with("&mut ");
    Fact::OfIterator(describe, if is_borrowed { Passing::Mutable } else { Passing::Value })
}

/// Returns `items`, and tells rustc their type.
pub fn with_items<T, I: IntoIterator<Item = T>>(items: I) -> I {
    items
}
