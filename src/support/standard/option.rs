//! Gives kernels the methods of `Option`, and the methods of `bool` that make an `Option`.

use quadrille_syntax::declare_builtin_methods;

use super::Internals;
use crate::KernelValue;

/// The methods of `Option` that are built in. They keep the tag as it is, and need no branch.
#[allow(missing_docs, reason = "each stands for std's method of that name")]
pub trait OptionBorrows<T>: Sized {
    declare_builtin_methods!(OptionBorrows);
}

impl<T> OptionBorrows<T> for Option<T> {}

std_methods! {
    OptionMethods<T>, impl[T] for Option<T>:

    fn is_some(&self) -> bool { matches!(self, Some(_)) }
    fn is_none(&self) -> bool { matches!(self, None) }
    fn is_some_and(self, test: impl FnOnce(T) -> bool) -> bool {
        if let Some(value) = self { test(value) } else { false }
    }
    fn is_none_or(self, test: impl FnOnce(T) -> bool) -> bool {
        if let Some(value) = self { test(value) } else { true }
    }
    fn unwrap(self) -> T {
        match self {
            Some(value) => value,
            None => panic!("called `Option::unwrap()` on a `None` value"),
        }
    }
    fn unwrap_or(self, default: T) -> T { if let Some(value) = self { value } else { default } }
    fn unwrap_or_else[F: FnOnce() -> T](self, default: F) -> T {
        if let Some(value) = self { value } else { default() }
    }
    fn unwrap_or_default(self) -> T where [T: KernelValue + Default] { self.unwrap_or(T::default()) }
    fn map[U, F: FnOnce(T) -> U](self, function: F) -> Option<U> { Some(function(self?)) }
    fn inspect[F: FnOnce(&T)](self, function: F) -> Option<T> {
        self.as_ref().map(function);
        self
    }
    fn map_or[U, F: FnOnce(T) -> U](self, default: U, function: F) -> U {
        if let Some(value) = self { function(value) } else { default }
    }
    fn map_or_else[U, D: FnOnce() -> U, F: FnOnce(T) -> U](self, default: D, function: F) -> U {
        if let Some(value) = self { function(value) } else { default() }
    }
    fn and[U](self, other: Option<U>) -> Option<U> { if let Some(_) = self { other } else { None } }
    fn and_then[U, F: FnOnce(T) -> Option<U>](self, function: F) -> Option<U> { function(self?) }
    fn or(self, other: Option<T>) -> Option<T> { if let Some(_) = self { self } else { other } }
    fn or_else[F: FnOnce() -> Option<T>](self, other: F) -> Option<T> {
        if let Some(_) = self { self } else { other() }
    }
    fn xor(self, other: Option<T>) -> Option<T> {
        match (self, other) {
            (one, None) | (None, one) => one,
            _ => None,
        }
    }
    fn filter[F: FnOnce(&T) -> bool](self, test: F) -> Option<T> { if test(self.as_ref()?) { self } else { None } }
    fn zip[U](self, other: Option<U>) -> Option<(T, U)> { Some((self?, other?)) }
    fn iter(&self) -> std::option::IntoIter<&T> { self.as_ref().into_iter() }
    fn iter_mut(&mut self) -> std::option::IntoIter<&mut T> { self.as_mut().into_iter() }

    fn take(&mut self) -> Option<T> { std::mem::replace(self, None) }
    fn take_if[P: FnOnce(&mut T) -> bool](&mut self, test: P) -> Option<T> {
        if test(self.as_mut()?) { self.take() } else { None }
    }
    fn replace(&mut self, value: T) -> Option<T> { std::mem::replace(self, Some(value)) }
    fn insert(&mut self, value: T) -> &mut T {
        *self = Some(value);
        self.as_mut().unwrap()
    }
    fn get_or_insert(&mut self, value: T) -> &mut T {
        if self.is_none() {
            *self = Some(value);
        }
        self.as_mut().unwrap()
    }
    fn get_or_insert_with[F: FnOnce() -> T](&mut self, value: F) -> &mut T {
        if self.is_none() {
            *self = Some(value());
        }
        self.as_mut().unwrap()
    }
    fn get_or_insert_default(&mut self) -> &mut T where [T: KernelValue + Default] { self.get_or_insert(T::default()) }

    fn ok_or[E: KernelValue](self, error: E) -> Result<T, E> where [T: KernelValue] {
        self.map_or(Err(error), |value| Ok(value))
    }
    fn ok_or_else[E: KernelValue, F: FnOnce() -> E](self, error: F) -> Result<T, E> where [T: KernelValue] {
        if let Some(value) = self { Ok(value) } else { Err(error()) }
    }
}

std_methods! {
    OptionReferenceMethods<T>, impl[T: KernelValue] for Option<&T>:

    fn copied(self) -> Option<T> { Some(*self?) }
    fn cloned(self) -> Option<T> { Some(self?.clone()) }
    fn clone(&self) -> Self { *self }
}

std_methods! {
    OptionMutableMethods<T>, impl[T: KernelValue] for Option<&mut T>:

    fn copied(self) -> Option<T> { Some(*self?) }
    fn cloned(self) -> Option<T> { Some(self?.clone()) }
}

std_methods! {
    OptionDerefMethods<R>, impl[R: std::ops::Deref + Reference] for Option<R>:

    fn as_deref(&self) -> Option<&R::Target> { self.as_ref().disguise() }
    fn as_deref_mut(&mut self) -> Option<&mut R::Target> where [R: std::ops::DerefMut] { self.as_mut().disguise() }
}

/// A reference, whose `Deref` lowering does not need to be told about.
pub trait Reference {}

impl<T: ?Sized> Reference for &T {}
impl<T: ?Sized> Reference for &mut T {}

std_methods! {
    OptionPairMethods<T, U>, impl[T, U] for Option<(T, U)>:

    fn unzip(self) -> (Option<T>, Option<U>) { if let Some((a, b)) = self { (Some(a), Some(b)) } else { (None, None) } }
}

std_methods! {
    NestedOptionMethods<T>, impl[T] for Option<Option<T>>:

    fn flatten(self) -> Option<T> { self? }
}

std_methods! {
    BoolMethods, impl[] for bool:

    fn then[T, F: FnOnce() -> T](self, value: F) -> Option<T> { if self { Some(value()) } else { None } }
    fn then_some[T](self, value: T) -> Option<T> { if self { Some(value) } else { None } }
}
