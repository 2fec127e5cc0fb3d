//! Reads the slots of struct literals and constructors, and defines what the derives need to describe a type.

use std::any::type_name;
use std::ops::Deref;

use quadrille_ir::source::{Describe, Fact, Source};
use quadrille_ir::{Record, Type};
use quadrille_syntax::Passing;

use super::callable::Reflect;
use super::function::{identify, without_generics};
use super::slot::{Constant, constant_fact, function};
use super::{Reader, Slot};
use crate::KernelValue;

/// A struct that derives `KernelArgs`.
pub trait Struct {
    /// The names of the struct and its fields.
    const RECORD: &'static Record;
}

/// The fallback that gives `Slot::<T>::DEREFS` for a type that does not implement `Deref`. For a type that does, rustc
/// prefers the inherent constant.
pub trait NoDeref {
    /// Whether the type implements `Deref`.
    const DEREFS: bool = false;
}

impl<T> NoDeref for Slot<T> {}

impl<T: Deref> Slot<T> {
    /// Whether the type implements `Deref`.
    pub const DEREFS: bool = true;
}

/// A type whose `impl` of a trait has `#[func]`, where Rust calls that trait's method with no mention in the syntax. `METHOD` numbers
/// the method, as `IMPLICIT` in `macros/src/generate/overload.rs` does.
pub trait Implicit<const METHOD: usize> {
    /// Returns the tree of the method.
    fn describe() -> Source;
}

macro_rules! implicit {
    ($($number:literal $name:ident)*) => {
        /// The fallback for a type that has no such `impl`. For one that has, rustc prefers the inherent constants.
        #[expect(missing_docs, reason = "each is the tree of the method of that name")]
        pub trait NoImplicit {
            $(const $name: Option<Describe> = None;)*
        }

        $(#[expect(missing_docs, reason = "it is the tree of the method of that name")]
        impl<T: Implicit<$number>> Slot<T> {
            pub const $name: Option<Describe> = Some(<T as Implicit<$number>>::describe);
        })*
    };
}

implicit!(0 NEXT 1 NEXT_BACK 2 DEREF 3 DEREF_MUT 4 INTO_ITER);

impl<T> NoImplicit for Slot<T> {}

/// The fallback that gives `Slot::<T>::DEFAULT` for the type of a skipped field that does not implement `Default`.
pub trait NoDefault<T> {
    /// The type's `default`, if it has one.
    const DEFAULT: Option<fn() -> T> = None;
}

impl<T> NoDefault<T> for Slot<T> {}

impl<T: Default> Slot<T> {
    /// The type's `default`, if it has one.
    pub const DEFAULT: Option<fn() -> T> = Some(T::default);
}

/// Returns a placeholder value for a field that has `#[kernel_args(skip)]`.
///
/// # Panics
/// If the field's type has no `default`.
pub fn skipped_field<T>(default: Option<fn() -> T>) -> T {
    let name = type_name::<T>();
    let make = default.unwrap_or_else(|| panic!("this use of a struct needs `Default` for its skipped `{name}`"));
    make()
}

/// A type whose literal can stand in a kernel.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a value that a kernel can hold",
    note = "a struct or an enum needs `#[derive(Clone, Copy, KernelValue)]`, or if it holds arrays, slices or references `#[derive(KernelArgs)]`"
)]
pub trait Literal<Kind> {
    /// Returns the type of a value, or the names of a struct of arrays.
    fn fact() -> Fact;
}

#[diagnostic::do_not_recommend]
impl<T: KernelValue> Literal<()> for T {
    fn fact() -> Fact {
        Fact::Type(T::kernel_type())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Struct> Literal<Record> for T {
    fn fact() -> Fact {
        Fact::Record(T::RECORD)
    }
}

impl<T> Slot<T> {
    /// Reads a slot that `see` has tied to a struct's literal.
    pub fn read_struct<Kind>(self) -> Reader
    where
        T: Literal<Kind>,
    {
        T::fact
    }

    /// Reads a slot that `see` has tied to a function named `Some`, which can take a value of any type.
    pub fn read_some(self) -> Reader {
        || identify(typeid::of::<T>(), type_name::<T>(), &|| None)
    }

    /// Reads a slot that `see` has tied to a function that may be a constructor.
    pub fn read_maker<Args, Kind>(self) -> Reader
    where
        T: Reflect<Args, Output: Literal<Kind>>,
    {
        maker_fact::<T, Args, Kind>
    }

    /// Reads a slot that `see` has tied to a value that may be a reference.
    pub fn read_passing(self) -> Reader {
        || passing(type_name::<T>())
    }

    /// Does the same for a slot that has been tied to a reference to that value.
    pub fn read_borrowed_passing(self) -> Reader {
        || passing(&type_name::<T>()[1..])
    }
}

fn passing(ty: &str) -> Fact {
    Fact::Passing(match ty.strip_prefix('&') {
        None => Passing::Value,
        Some(referent) if referent.starts_with("mut ") => Passing::Mutable,
        Some(_) => Passing::Shared,
    })
}

pub(super) fn maker_fact<F: Reflect<Args, Output: Literal<Kind>>, Args, Kind>() -> Fact {
    let made = match <F::Output as Literal<Kind>>::fact() {
        Fact::Type(ty) => maker(type_name::<F>(), type_name::<F::Output>(), ty),
        record => without_generics(type_name::<F>()).ends_with("::{{constructor}}").then_some(record),
    };
    made.unwrap_or_else(function::<F, Args>)
}

/// Reads a slot that `constant` has tied to a variant or a tuple struct that is used as a function.
pub trait ReadConstructor<Args> {
    /// Returns the reader that says what the function makes.
    fn read_named(self) -> Reader;
}

impl<T: Fn() -> F, F: Reflect<Args, Output: KernelValue>, Args> ReadConstructor<Args> for Slot<T> {
    fn read_named(self) -> Reader {
        maker_fact::<F, Args, ()>
    }
}

/// The fallback for a path that is written like a constructor, and is a constant.
pub trait ReadNamedConstant<T> {
    /// Returns the reader that gives the constant.
    fn read_named<C: Constant<Kind>, Kind>(&self) -> Reader
    where
        T: Fn() -> C + Copy,
    {
        constant_fact::<T, C, Kind>
    }
}

impl<T> ReadNamedConstant<T> for Slot<T> {}

/// Returns the fact for a function that returns `ty`, if the function is a constructor or `array::from_fn`. `function`
/// and `made` are the names of the function and of `ty`.
pub(super) fn maker(function: &str, made: &'static str, ty: Type) -> Option<Fact> {
    let path = without_generics(function);
    if path == "core::array::from_fn" {
        return Some(Fact::Method(ty, made));
    }
    let Type::Tuple(_, Some(record)) = ty else { return None };
    let variant = path.strip_suffix("::{{constructor}}")?.rsplit("::").next()?;
    Some(Fact::Constructor(ty, record.variant(variant)?))
}

/// Does nothing. A derive names it, so that rustc checks that the type of a field is a `KernelValue`.
pub fn is_value<T: KernelValue>() {}
