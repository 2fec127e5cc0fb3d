//! Ties a slot to the closure that formats a message on the host, from the scalars that a kernel recorded.

use quadrille_ir::source::Fact;

use super::slot::{Reader, Slot, conjure, never, not_constant, slot};
use crate::KernelValue;

/// Gives the recorded scalars, one at a time.
pub type Scalars<'a> = dyn FnMut() -> u64 + 'a;

/// What a kernel can format: a value, or a reference to one.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot format `{Self}`",
    note = "it formats values, references to them, and text that is a literal or a constant"
)]
pub trait Shown<Kind> {
    /// What is behind any reference.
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

/// A slot for the type of a message's argument.
pub fn shown<T: Shown<Kind>, Kind>(_: &T) -> Slot<T::Value> {
    slot()
}

/// The next argument of a message.
pub fn rebuild<T: KernelValue>(_: Slot<T>, mut scalars: &mut Scalars<'_>) -> T {
    T::from_scalars(&mut scalars)
}

/// A message with the text around it.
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
    /// That result.
    type Output;
}

impl<T> Returns for fn() -> T {
    type Output = T;
}
