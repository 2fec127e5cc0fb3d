//! Gives kernels the methods of `Result`, and the conversions that can fail.

use std::array::TryFromSliceError;
use std::num::TryFromIntError;

use super::Internals;
use crate::{Int, KernelValue};

std_methods! {
    ResultMethods<T, E>, impl[T: KernelValue, E: KernelValue] for Result<T, E>:

    fn is_ok(&self) -> bool { matches!(self, Ok(_)) }
    fn is_err(&self) -> bool { matches!(self, Err(_)) }
    fn is_ok_and(self, test: impl FnOnce(T) -> bool) -> bool { self.ok().is_some_and(test) }
    fn is_err_and(self, test: impl FnOnce(E) -> bool) -> bool { self.err().is_some_and(test) }
    fn ok(self) -> Option<T> { if let Ok(value) = self { Some(value) } else { None } }
    fn err(self) -> Option<E> { if let Err(error) = self { Some(error) } else { None } }
    // The macros rewrite `result.expect("text")` as a `match` on `result.expect()`.
    fn expect(self) -> Option<T> { self.ok() }
    fn unwrap(self) -> T { self.ok().expect("called `Result::unwrap()` on an `Err` value") }
    fn unwrap_err(self) -> E { self.err().expect("called `Result::unwrap_err()` on an `Ok` value") }
    fn unwrap_or(self, default: T) -> T { self.ok().unwrap_or(default) }
    fn unwrap_or_default(self) -> T where [T: Default] { self.ok().unwrap_or_default() }
    fn unwrap_or_else[F: FnOnce(E) -> T](self, default: F) -> T { self.map_or_else(default, |value| value) }
    fn map_or[U, F: FnOnce(T) -> U](self, default: U, function: F) -> U { self.ok().map_or(default, function) }
    fn map_or_else[U, D: FnOnce(E) -> U, F: FnOnce(T) -> U](self, default: D, function: F) -> U {
        match self {
            Ok(value) => function(value),
            Err(error) => default(error),
        }
    }
    fn map[U: KernelValue, F: FnOnce(T) -> U](self, function: F) -> Result<U, E> { self.and_then(|value| Ok(function(value))) }
    fn map_err[G: KernelValue, F: FnOnce(E) -> G](self, function: F) -> Result<T, G> {
        match self {
            Ok(value) => Ok(value),
            Err(error) => Err(function(error)),
        }
    }
    fn and[U: KernelValue](self, other: Result<U, E>) -> Result<U, E> { self.and_then(|_| other) }
    fn and_then[U: KernelValue, F: FnOnce(T) -> Result<U, E>](self, function: F) -> Result<U, E> {
        self.map_or_else(|error| Err(error), function)
    }
    fn or[G: KernelValue](self, other: Result<T, G>) -> Result<T, G> { self.or_else(|_| other) }
    fn or_else[G: KernelValue, F: FnOnce(E) -> Result<T, G>](self, function: F) -> Result<T, G> {
        self.map_or_else(function, |value| Ok(value))
    }
}

// The macros rewrite `attempt?` as a `match` on `attempt.try_parts()`. That gives the payload, if there is one, and a
// rest whose `try_failure` is what to return otherwise.
std_methods! {
    TriedOption<T>, impl[T] for Option<T>:

    fn try_parts(self) -> (Option<T>, ()) { (self, ()) }
}

std_methods! {
    TriedResult<T, E>, impl[T: KernelValue, E: KernelValue] for Result<T, E>:

    fn try_parts(self) -> (Option<T>, Self) { (self.ok(), self) }
    fn try_failure[U: KernelValue, G: KernelValue + From<E>](self) -> Result<U, G> { Err(G::from(self.unwrap_err())) }
}

std_methods! {
    FailedOption, impl[] for ():

    fn try_failure[U](self) -> Option<U> { None }
}

std_methods! {
    OptionOfResultMethods<T, E>, impl[T: KernelValue, E: KernelValue] for Option<Result<T, E>>:

    fn transpose(self) -> Result<Option<T>, E> { self.map_or(Ok(None), |result| result.map(|value| Some(value))) }
}

std_methods! {
    ResultOfOptionMethods<T, E>, impl[T: KernelValue, E: KernelValue] for Result<Option<T>, E>:

    fn transpose(self) -> Option<Result<T, E>> {
        self.map_or_else(|error| Some(Err(error)), |option| option.map(|value| Ok(value)))
    }
}

std_methods! {
    IntConversions, impl[T: Int] for T:

    fn try_from[S: Int](value: S) -> Result<Self, TryFromIntError> {
        let converted = T::from_i64(value.to_i64());
        let fits = converted.to_i64() == value.to_i64() && (converted < T::ZERO) == (value < S::ZERO);
        if fits { Ok(converted) } else { Err(().disguise()) }
    }
    fn try_into[U: Int](self) -> Result<U, TryFromIntError> { U::try_from(self) }
}

std_methods! {
    SliceConversions<T>, impl[T: KernelValue] for &[T]:

    fn try_into[const N: usize](self) -> Result<[T; N], TryFromSliceError> {
        if let Some(items) = self.as_array() { Ok(*items) } else { Err(().disguise()) }
    }
}

std_methods! {
    ArrayConversions<T>, impl[T: KernelValue, const N: usize] for [T; N]:

    fn try_from(items: &[T]) -> Result<Self, TryFromSliceError> { items.try_into() }
}
