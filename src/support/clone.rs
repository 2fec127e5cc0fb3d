//! Finds out what `clone` does for a type.
//!
//! Every value in a kernel is `Copy`, so the built-in `clone` is a copy. A user's type can make `clone` mean something
//! else in two ways: by its own `impl Clone`, or by an inherent method of that name. A kernel then uses that code if it
//! is a `#[func]`, and is refused if it is not. An inherent `into` is found in the same way.

use std::any::type_name;
use std::cell::Cell;
use std::marker::PhantomData;

use quadrille_ir::Type;
use quadrille_ir::source::Fact;

use super::function::reflect;
use super::overload::key;
use super::resolution::declaring_crate;
use super::{Callee, Slot, slot};
use crate::KernelValue;

/// Returns a refusal if a type has an inherent `clone` or `into` that is not a `#[func]`. `methods` holds the names of
/// the functions that `T::clone` and `T::into` resolve to, and `which` picks one of them.
pub(super) fn hidden_by_inherent(methods: Option<[&'static str; 2]>, which: usize) -> Option<Fact> {
    let name = methods.map(|names| names[which]).filter(|name| declaring_crate(name) != "core")?;
    Some(Fact::HostOnly(format!("`{name}` is not a `#[func]`: put `#[func]` on its `impl`")))
}

/// Returns a slot from which a derive reads the name of the function `<T>::into`.
pub fn into_of<T, F>(_: F) -> Slot<(T, F)> {
    slot()
}

impl<T, F: FnOnce(T) -> T> Slot<(T, F)> {
    /// Returns the name of the function. The bound on `F` chooses the type that std's `into` converts to.
    pub fn name(self) -> &'static str {
        type_name::<F>()
    }
}

/// Reads the name of an inherent `into`, which need not have std's signature.
pub trait NameOfInto {
    /// Returns the name of the function.
    fn name(self) -> &'static str;
}

impl<T, F> NameOfInto for Slot<(T, F)> {
    fn name(self) -> &'static str {
        type_name::<F>()
    }
}

/// What `T::clone` does on the host.
enum Cloning {
    /// It returns a copy.
    Copies,
    /// It is this `#[func]`.
    Func(Fact),
    /// It is other code, which a kernel cannot run.
    Other,
}

/// Finds out what `T::clone` does. std requires the `clone` of a `Copy` type to be a copy, but does not enforce that,
/// so this tries it on a few values.
fn cloning<T: KernelValue>() -> Cloning {
    let scalars = |value: &T| {
        let mut scalars = Vec::new();
        value.to_scalars(&mut |bits| scalars.push(bits));
        scalars
    };
    for first in (0..8).chain([u64::MAX, 0x3FF5_5555_3FAA_AAAA]) {
        let mut next = first;
        let value = T::from_scalars(&mut || {
            next = next.wrapping_add(first);
            next.wrapping_sub(first)
        });
        let is_copy = Cell::new(false);
        match reflect(&|| is_copy.set(scalars(&T::clone(&value)) == scalars(&value))) {
            Some(answer) if answer.key == Some(key::<T, T>("Clone")) => return Cloning::Func(Fact::Func(answer.tree)),
            None if is_copy.get() => {}
            _ => return Cloning::Other,
        }
    }
    Cloning::Copies
}

/// Returns the built-in method if `T::clone` is a copy, and otherwise a refusal.
fn copy_or_refusal<T: KernelValue>(cloning: &Cloning) -> Fact {
    match cloning {
        Cloning::Copies => Fact::Method(Type::UNIT, "()"),
        _ => Fact::HostOnly(format!(
            "the `clone` of `{}` is not a copy: put `#[func]` on the `impl` of `Clone`, and call it on that type itself",
            type_name::<T>()
        )),
    }
}

/// The callee of `clone`.
pub struct Cloned<T>(PhantomData<T>);

impl<T: KernelValue> Callee for Cloned<T> {
    fn fact() -> Fact {
        hidden_by_inherent(T::common_methods(), 0).unwrap_or_else(|| match cloning::<T>() {
            Cloning::Func(func) => func,
            other => copy_or_refusal::<T>(&other),
        })
    }
}

/// The callee of a built-in such as `fill`, which copies where std's method clones. It refuses a type for which the two
/// differ.
pub struct Copies<T, Kind>(PhantomData<(T, Kind)>);

impl<T: KernelValue> Callee for Copies<T, ()> {
    fn fact() -> Fact {
        copy_or_refusal::<T>(&cloning::<T>())
    }
}

impl<T: ?Sized> Callee for Copies<&T, ((),)> {
    fn fact() -> Fact {
        Fact::Method(Type::UNIT, "()")
    }
}
