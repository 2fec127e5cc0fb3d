//! Reads the slots of `array.map(..)` and `array::from_fn(..)`, whose items can be references as well as values.
//!
//! Lowering needs the type of a long array of values, which it fills in memory. It holds any other array as its items,
//! and needs only the length. So the fallbacks here describe such an array as one of `()`.

use std::any::type_name;

use quadrille_ir::Type;
use quadrille_ir::source::Fact;

use super::callable::Reflect;
use super::record::{maker, maker_fact};
use super::slot::function;
use super::{Builtin, Callee, Reader, Slot};
use crate::KernelValue;

fn of_length(len: usize) -> Type {
    Type::Array(Box::new(Type::UNIT), len as u64)
}

impl<C: Callee, R, S> Slot<(C, R, S)> {
    /// Reads a slot that `call` has tied to a method named `map`.
    #[inline(always)]
    pub fn read_map(self) -> Reader {
        C::fact
    }
}

/// The fallback for the `map` of an array, if it gives items that are not values.
pub trait ReadOtherMap {
    /// Returns the reader that gives the length.
    fn read_map(self) -> Reader;
}

impl<U, const N: usize, R, S> ReadOtherMap for Slot<(Builtin<[U; N]>, R, S)> {
    fn read_map(self) -> Reader {
        || Fact::Method(of_length(N), type_name::<[U; N]>())
    }
}

/// Reads a slot that `see` has tied to a function named `from_fn`.
pub trait ReadFromFn<Args> {
    /// Returns the reader that says what the function makes.
    fn read_from_fn(self) -> Reader;
}

impl<F: Reflect<Args, Output: KernelValue>, Args> ReadFromFn<Args> for Slot<F> {
    fn read_from_fn(self) -> Reader {
        maker_fact::<F, Args, ()>
    }
}

/// The fallback for such a function, if it gives items that are not values.
pub trait ReadOtherFromFn<F> {
    /// Returns the reader that gives the length.
    fn read_from_fn<Args, U, const N: usize>(&self) -> Reader
    where
        F: Reflect<Args, Output = [U; N]>,
    {
        || maker(type_name::<F>(), type_name::<[U; N]>(), of_length(N)).unwrap_or_else(function::<F, Args>)
    }
}

impl<F> ReadOtherFromFn<F> for Slot<F> {}
