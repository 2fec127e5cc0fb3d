//! Finds out which variant or constant a path means, in a pattern or a struct literal.
//!
//! A `use` can rename a variant, so its name proves nothing. Instead, the checked copy holds a closure such as `|value|
//! matches!(value, Left { .. })`. The slot's reader calls that closure on a value of each variant, and reports the
//! variant for which it returns `true`.

use quadrille_ir::Type;
use quadrille_ir::source::Fact;
use quadrille_syntax::builtin::Builtin;

use super::slot::{Reader, Slot, conjure, constant_fact, never};
use crate::KernelValue;

/// Implemented by `T` and by references that lead to `T`, all of which a pattern for `T` can match.
pub trait Behind<T, Depth> {}

impl<T> Behind<T, ()> for T {}
impl<T, Inner: Behind<T, Depth>, Depth> Behind<T, (Depth,)> for &Inner {}
impl<T, Inner: Behind<T, Depth>, Depth> Behind<T, (Depth,)> for &mut Inner {}

/// Gives a path the type of the part of a value that it is matched against.
pub fn matched<T, Part: Behind<T, Depth>, Depth>(_: T, _: &Part) {}

/// Ties a slot to a closure that tells whether a value is of some variant.
pub fn variant<F: Fn(T) -> bool, T>(_: Slot<(F, T)>, _: F) -> T {
    never()
}

/// Ties a slot to a closure that gives a constant, or a variant that has no fields.
pub fn unit<F: Fn() -> T, T>(_: Slot<(F, T)>, _: F) -> T {
    never()
}

impl<F: Copy, T: KernelValue> Slot<(F, T)> {
    /// Reads a slot that [`variant`] has tied.
    pub fn read_variant(self) -> Reader
    where
        F: Fn(T) -> bool,
    {
        || {
            let count = match T::kernel_type() {
                Type::Tuple(_, Some(record)) if record.is_enum => record.variants.len(),
                _ => return Fact::Variant(Some(0)),
            };
            // The tag is an enum's first scalar.
            let example = |mut tag: u64| T::from_scalars(&mut || std::mem::take(&mut tag));
            Fact::Variant(conjure::<F>().and_then(|test| (0..count).find(|&tag| test(example(tag as u64)))))
        }
    }

    /// Reads a slot that [`unit`] has tied.
    pub fn read_unit(self) -> Reader
    where
        F: Fn() -> T,
    {
        constant_fact::<F, T, ()>
    }
}

/// Reads a slot that [`variant`] has tied to an `Option` that is not a `KernelValue`, such as `Option<&T>`.
pub trait ReadOptionVariant {
    /// Returns the reader that tells `Some` from `None`.
    fn read_variant(self) -> Reader;
}

impl<F: Fn(Option<T>) -> bool + Copy, T> ReadOptionVariant for Slot<(F, Option<T>)> {
    fn read_variant(self) -> Reader {
        || Fact::Variant(conjure::<F>().map(|test| usize::from(!test(None))))
    }
}

/// Reads a slot that [`unit()`] has tied to a reference, or to an `Option` that is not a `KernelValue`.
pub trait ReadOtherUnit {
    /// Returns the reader that gives the constant.
    fn read_unit(self) -> Reader;
}

impl<F: Fn() -> Option<T> + Copy, T> ReadOtherUnit for Slot<(F, Option<T>)> {
    fn read_unit(self) -> Reader {
        || match conjure::<F>().map(|get| get()) {
            Some(None) => Fact::Builtin(Builtin::None.name()),
            _ => Fact::HostOnly("a constant cannot hold a reference inside an `Option`".to_owned()),
        }
    }
}

impl<'a, F: Fn() -> &'a T + Copy, T: KernelValue> ReadOtherUnit for Slot<(F, &'a T)> {
    fn read_unit(self) -> Reader {
        constant_fact::<F, &'a T, &'static ()>
    }
}

impl<'a, F: Fn() -> &'a [T] + Copy, T: KernelValue> ReadOtherUnit for Slot<(F, &'a [T])> {
    fn read_unit(self) -> Reader {
        constant_fact::<F, &'a [T], &'static [()]>
    }
}

/// The fallback for a type of which no value can be made, such as a type parameter that has no bound.
pub trait ReadUnknownPath {
    /// Returns a reader that says that the variant is not known.
    fn read_variant(&self) -> Reader {
        || Fact::Variant(None)
    }

    /// Returns a reader that says that the variant is not known.
    fn read_unit(&self) -> Reader {
        || Fact::Variant(None)
    }
}

impl<T> ReadUnknownPath for Slot<T> {}
