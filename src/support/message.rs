//! Supports the messages of prints and panics.
//!
//! A kernel records only the scalars of the values that a message shows. The checked copy holds a closure that rebuilds
//! those values on the host and formats them. The functions here tie that closure to a slot, from which lowering gets
//! it.

use quadrille_ir::source::Fact;

use super::slot::{Reader, Slot, conjure, never, not_constant, slot};
use crate::KernelValue;

/// A function that returns the next recorded scalar at each call.
pub type Scalars<'a> = dyn FnMut() -> u64 + 'a;

/// A type that a kernel can format, which is a value or a reference to a value.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot format `{Self}`",
    note = "it formats values, references to them, and text that is a literal or a constant"
)]
pub trait Shown<Kind> {
    /// The type behind any reference.
    type Value: KernelValue;
}

#[diagnostic::do_not_recommend]
impl<T: KernelValue> Shown<()> for T {
    type Value = T;
}

#[diagnostic::do_not_recommend]
impl<T: KernelValue> Shown<&'static ()> for &T {
    type Value = T;
}

#[diagnostic::do_not_recommend]
impl<T: KernelValue> Shown<&'static mut ()> for &mut T {
    type Value = T;
}

/// Returns a slot for the type of a message's argument.
pub fn shown<T: Shown<Kind>, Kind>(_: &T) -> Slot<T::Value> {
    slot()
}

/// Rebuilds the next argument of a message from the recorded scalars.
pub fn rebuild<T: KernelValue>(_: Slot<T>, mut scalars: &mut Scalars<'_>) -> T {
    T::from_scalars(&mut scalars)
}

/// Returns a message with the text that goes before and after it.
pub fn joined(prefix: &str, own: &str, suffix: &str) -> String {
    [prefix, own, suffix].concat()
}

/// Ties a slot to the closure that formats a print.
pub fn prints<F: Fn(&mut Scalars<'_>) -> String>(_: Slot<F>, _: F) {}

/// Ties a slot to the closure that formats a panic.
pub fn panics<F: Fn(&mut Scalars<'_>) -> String>(_: Slot<F>, _: F) -> ! {
    never()
}

impl<F: Fn(&mut Scalars<'_>) -> String + Copy> Slot<F> {
    /// Reads a slot that [`prints`] or [`panics`] has tied.
    pub fn read_format(self) -> Reader {
        || match conjure::<F>() {
            Some(_) => Fact::Format(|scalars| conjure::<F>().map(|format| format(scalars)).unwrap_or_default()),
            None => not_constant(),
        }
    }
}

/// `!`, which stable Rust lets one write only as the result of a function.
pub type Never = <fn() -> ! as Returns>::Output;

/// Names the result of a function.
pub trait Returns {
    /// The type that the function returns.
    type Output;
}

impl<T> Returns for fn() -> T {
    type Output = T;
}
