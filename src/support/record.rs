//! Reads the slots of struct literals and constructors, and defines what the derives need to describe a type.

use std::any::type_name;
use std::ops::Deref;

use quadrille_ir::source::Fact;
use quadrille_ir::{Record, Type};

use super::callable::Reflect;
use super::function::without_generics;
use super::slot::function;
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
    note = "a struct or an enum needs `#[derive(Clone, Copy, KernelValue)]`, or if it holds arrays `#[derive(KernelArgs)]`"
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

    /// Reads a slot that `see` has tied to a function that may be a constructor or `array::from_fn`.
    pub fn read_maker<Args>(self) -> Reader
    where
        T: Reflect<Args, Output: KernelValue>,
    {
        || {
            maker(type_name::<T>(), type_name::<T::Output>(), T::Output::kernel_type())
                .unwrap_or_else(function::<T, Args>)
        }
    }
}

/// Returns the fact for a function that returns `ty`, if the function is a constructor or `array::from_fn`. `function`
/// and `made` are the names of the function and of `ty`.
fn maker(function: &str, made: &'static str, ty: Type) -> Option<Fact> {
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
