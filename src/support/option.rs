//! Gives kernels the methods of `Option`, and the methods of `bool` that make an `Option`.
//!
//! Nearly all of them are written in the language, so the compiler needs to know nothing about them.

use quadrille_syntax::declare_builtin_methods;

use crate::KernelValue;

/// The methods of `Option` that are built in. Written as a `match`, they would choose at run time whether an `Option`
/// holds a reference, which a kernel cannot do. The built-ins keep the tag as it is.
#[allow(missing_docs, reason = "each stands for std's method of that name")]
pub trait OptionBorrows<T>: Sized {
    declare_builtin_methods!(OptionBorrows);
}

impl<T> OptionBorrows<T> for Option<T> {}

std_methods! {
    OptionMethods<T>, impl[T] for Option<T>:

    fn is_some(&self) -> bool { matches!(self, Some(_)) }
    fn is_none(&self) -> bool { matches!(self, None) }
    #[track_caller]
    fn unwrap(self) -> T {
        match self {
            Some(value) => value,
            None => panic!("called `Option::unwrap()` on a `None` value"),
        }
    }
    fn unwrap_or(self, default: T) -> T { if let Some(value) = self { value } else { default } }
    fn unwrap_or_else[F: FnOnce() -> T](self, default: F) -> T { if let Some(value) = self { value } else { default() } }
    fn is_some_and[F: FnOnce(T) -> bool](self, test: F) -> bool { if let Some(value) = self { test(value) } else { false } }
    fn is_none_or[F: FnOnce(T) -> bool](self, test: F) -> bool { if let Some(value) = self { test(value) } else { true } }
    fn map[U: KernelValue, F: FnOnce(T) -> U](self, function: F) -> Option<U> { Some(function(self?)) }
    fn and[U: KernelValue](self, other: Option<U>) -> Option<U> { if let Some(_) = self { other } else { None } }
    fn and_then[U: KernelValue, F: FnOnce(T) -> Option<U>](self, function: F) -> Option<U> { function(self?) }
    fn map_or[U, F: FnOnce(T) -> U](self, default: U, function: F) -> U {
        if let Some(value) = self { function(value) } else { default }
    }
    fn map_or_else[U, D: FnOnce() -> U, F: FnOnce(T) -> U](self, default: D, function: F) -> U {
        if let Some(value) = self { function(value) } else { default() }
    }
    fn or(self, other: Option<T>) -> Option<T> { if let Some(_) = self { self } else { other } }
    fn or_else[F: FnOnce() -> Option<T>](self, other: F) -> Option<T> { if let Some(_) = self { self } else { other() } }
}

std_methods! {
    OptionValueMethods<T>, impl[T: KernelValue] for Option<T>:

    fn filter[F: FnOnce(&T) -> bool](self, test: F) -> Option<T> { if test(&self?) { self } else { None } }
    fn zip[U: KernelValue](self, other: Option<U>) -> Option<(T, U)> { Some((self?, other?)) }
    fn take(&mut self) -> Option<T> { std::mem::replace(self, None) }
    fn replace(&mut self, value: T) -> Option<T> { std::mem::replace(self, Some(value)) }
    fn xor(self, other: Option<T>) -> Option<T> {
        match (self, other) {
            (one, None) | (None, one) => one,
            _ => None,
        }
    }
}

std_methods! {
    OptionDefaultMethods<T>, impl[T: KernelValue + Default] for Option<T>:

    fn unwrap_or_default(self) -> T { self.unwrap_or(T::default()) }
}

std_methods! {
    OptionReferenceMethods<T>, impl[T: KernelValue] for Option<&T>:

    fn copied(self) -> Option<T> { Some(*self?) }
}

std_methods! {
    BoolMethods, impl[] for bool:

    fn then[T: KernelValue, F: FnOnce() -> T](self, value: F) -> Option<T> { if self { Some(value()) } else { None } }
    fn then_some[T: KernelValue](self, value: T) -> Option<T> { if self { Some(value) } else { None } }
}
