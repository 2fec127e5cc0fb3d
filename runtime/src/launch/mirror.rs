//! Makes a second value of a [`KernelArgs`](crate::KernelArgs) type, which holds the gradients of the first.

use std::any::type_name;
use std::vec;

use crate::base::{Error, Result};
use crate::launch::{Array, Owner};
use crate::memory::Allocation;
use crate::types::KernelValue;

/// The gradient of one field.
pub(crate) enum Reflection {
    /// The memory of an array's gradient, which outlives the mirror image.
    Array(Allocation),
    /// The bits of each scalar of a value's gradient.
    Value(Vec<u64>),
}

/// The gradients of a struct's fields, in the order in which the struct lists those.
pub struct Mirror(pub(crate) vec::IntoIter<Reflection>);

impl Mirror {
    pub(crate) fn array<T: KernelValue, const N: usize>(&mut self, like: &Array<T, N>) -> Result<Array<T, N>> {
        let Some(Reflection::Array(memory)) = self.0.next() else { unreachable!("the fields come in order") };
        Array::over(like.device(), like.shape(), like.layout(), Owner::Gradients, |_| Ok(memory))
    }

    pub(crate) fn value<T: KernelValue>(&mut self, _: &T) -> T {
        let Some(Reflection::Value(bits)) = self.0.next() else { unreachable!("the fields come in order") };
        let mut bits = bits.into_iter();
        T::from_scalars(&mut || bits.next().unwrap_or(0))
    }

    /// Returns a `#[comptime]` field, which stays as it is.
    pub fn constant<T: KernelValue>(&mut self, value: T) -> T {
        self.0.next();
        value
    }

    /// Returns a field that has `#[kernel_args(skip)]`.
    ///
    /// # Errors
    /// If its type has no `default`.
    pub fn skipped<T>(&self, default: Option<fn() -> T>) -> Result<T> {
        let what = || format!("a skipped `{}`, which has no `Default`", type_name::<T>());
        default.map(|make| make()).ok_or_else(|| self.lacks(&what()))
    }

    /// Returns the error for a struct that holds something which its gradient cannot.
    pub(crate) fn lacks(&self, what: &str) -> Error {
        Error::invalid(format!(
            "there is no gradient of a whole struct that holds {what}\nhelp: ask for the gradient of each of its arrays"
        ))
    }
}
