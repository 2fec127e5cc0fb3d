//! What the witnesses of patterns and of struct literals use, to learn what a path means.

use quadrille_ir::Type;
use quadrille_ir::source::Fact;
use quadrille_syntax::builtin::Builtin;

use super::slot::{Constant, Reader, Slot, conjure, never, not_constant, on_host};
use crate::KernelValue;

/// The type `T`, or references that lead to it, which a pattern looks through.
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
        constant::<F, T, ()>
    }
}

fn constant<F: Fn() -> T + Copy, T: Constant<Kind>, Kind>() -> Fact {
    conjure::<F>().map_or_else(not_constant, |get| on_host::<T>(&|| get().fact()))
}

/// Reads a slot that [`variant`] has tied to an `Option` of something other than a value.
pub trait ReadOptionVariant {
    /// Which variant it is.
    fn read_variant(self) -> Reader;
}

impl<F: Fn(Option<T>) -> bool + Copy, T> ReadOptionVariant for Slot<(F, Option<T>)> {
    fn read_variant(self) -> Reader {
        || Fact::Variant(conjure::<F>().map(|test| usize::from(!test(None))))
    }
}

/// Reads a slot that [`unit`] has tied to such an `Option`, or to a reference.
pub trait ReadOtherUnit {
    /// What it is.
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
        || constant::<F, &'a T, &'static ()>()
    }
}

impl<'a, F: Fn() -> &'a [T] + Copy, T: KernelValue> ReadOtherUnit for Slot<(F, &'a [T])> {
    fn read_unit(self) -> Reader {
        || constant::<F, &'a [T], &'static [()]>()
    }
}

/// Reads either slot where no value of its type can be made, as for a type parameter that has no bound.
pub trait ReadUnknownPath {
    /// That the variant is not known.
    fn read_variant(&self) -> Reader {
        || Fact::Variant(None)
    }

    /// The same.
    fn read_unit(&self) -> Reader {
        || Fact::Variant(None)
    }
}

impl<T> ReadUnknownPath for Slot<T> {}
