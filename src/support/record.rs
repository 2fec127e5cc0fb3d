//! Reads the slots of struct literals and constructors, and defines what the derives need to describe a type.

use std::any::type_name;
use std::ops::Deref;

use quadrille_ir::source::{Describe, Fact, Source};
use quadrille_ir::{Record, Type};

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

/// An iterator whose `impl` has `#[func]`.
pub trait Next: Iterator {
    /// Returns the tree of `next`.
    fn describe() -> Source;
}

/// An iterator whose `impl` of `DoubleEndedIterator` has `#[func]`.
pub trait NextBack: DoubleEndedIterator {
    /// Returns the tree of `next_back`.
    fn describe() -> Source;
}

/// The fallback for a type that is not such an iterator. For one that is, rustc prefers the inherent constants.
pub trait NoStepping {
    /// The tree of the type's `next`.
    const NEXT: Option<Describe> = None;
    /// The tree of the type's `next_back`.
    const NEXT_BACK: Option<Describe> = None;
}

impl<T> NoStepping for Slot<T> {}

impl<T: Next> Slot<T> {
    /// The tree of the type's `next`.
    pub const NEXT: Option<Describe> = Some(<T as Next>::describe);
}

impl<T: NextBack> Slot<T> {
    /// The tree of the type's `next_back`.
    pub const NEXT_BACK: Option<Describe> = Some(<T as NextBack>::describe);
}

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
    pub fn read_maker<Args>(self) -> Reader
    where
        T: Reflect<Args, Output: KernelValue>,
    {
        maker_fact::<T, Args>
    }
}

pub(super) fn maker_fact<F: Reflect<Args, Output: KernelValue>, Args>() -> Fact {
    maker(type_name::<F>(), type_name::<F::Output>(), F::Output::kernel_type()).unwrap_or_else(function::<F, Args>)
}

/// Reads a slot that `constant` has tied to a variant or a tuple struct that is used as a function.
pub trait ReadConstructor<Args> {
    /// Returns the reader that says what the function makes.
    fn read_named(self) -> Reader;
}

impl<T: Fn() -> F, F: Reflect<Args, Output: KernelValue>, Args> ReadConstructor<Args> for Slot<T> {
    fn read_named(self) -> Reader {
        maker_fact::<F, Args>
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
