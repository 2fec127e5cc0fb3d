//! The traits that say which Rust types a kernel can take, and that add each to the [`Arguments`] of a call.
//!
//! Two of the traits have a parameter `Kind`. Without it, Rust's coherence rules would reject their implementations as
//! overlapping. rustc always infers it.

use quadrille_ir::Record;

use crate::base::Result;
use crate::launch::arguments::Item;
use crate::launch::{Arguments, Array, Fields, Mirror};
use crate::types::{KernelValue, Placeholder};

/// A type that holds arrays, and that kernels take by reference: an [`Array`], a struct that
/// derives it, and references, arrays, slices, `Vec`s and `Option`s of these.
///
/// Use it as a bound, and derive it for a struct. Its items are internal, so it cannot be implemented
/// by hand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither an array nor a struct of arrays",
    note = "a struct that holds arrays needs `#[derive(KernelArgs)]`"
)]
pub trait KernelArgs: Placeholder {
    #[doc(hidden)]
    fn lend<'a>(&'a self, arguments: &mut Arguments<'a>);

    #[doc(hidden)]
    fn lend_mut<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
        self.lend(arguments);
    }

    #[doc(hidden)]
    fn list_fields<'a>(&'a self, fields: &mut Fields<'a>);

    #[doc(hidden)]
    fn list_fields_mut<'a>(&'a mut self, fields: &mut Fields<'a>) {
        self.list_fields(fields);
    }

    #[doc(hidden)]
    fn mirror(&self, mirror: &mut Mirror) -> Result<Self>
    where
        Self: Sized,
    {
        Err(mirror.lacks("a reference"))
    }
}

impl<T: KernelValue, const N: usize> KernelArgs for Array<T, N> {
    fn lend<'a>(&'a self, arguments: &mut Arguments<'a>) {
        arguments.add_array(T::kernel_type, &self.storage, self.shape, false);
    }

    fn lend_mut<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
        arguments.add_array(T::kernel_type, &self.storage, self.shape, true);
    }

    fn list_fields<'a>(&'a self, fields: &mut Fields<'a>) {
        fields.add_array(self, false);
    }

    fn list_fields_mut<'a>(&'a mut self, fields: &mut Fields<'a>) {
        fields.add_array(self, true);
    }

    fn mirror(&self, mirror: &mut Mirror) -> Result<Self> {
        mirror.array(self)
    }
}

#[diagnostic::do_not_recommend]
impl<A: KernelArgs> KernelArgs for &A {
    fn lend<'a>(&'a self, arguments: &mut Arguments<'a>) {
        arguments.add::<Shared<Arrays>>(*self);
    }

    fn list_fields<'a>(&'a self, fields: &mut Fields<'a>) {
        A::list_fields(self, fields);
    }
}

#[diagnostic::do_not_recommend]
impl<A: KernelArgs> KernelArgs for &mut A {
    fn lend<'a>(&'a self, arguments: &mut Arguments<'a>) {
        arguments.add::<Shared<Arrays>>(&**self);
    }

    fn lend_mut<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
        arguments.add::<Mutable>(&mut **self);
    }

    fn list_fields<'a>(&'a self, fields: &mut Fields<'a>) {
        A::list_fields(self, fields);
    }

    fn list_fields_mut<'a>(&'a mut self, fields: &mut Fields<'a>) {
        A::list_fields_mut(self, fields);
    }
}

#[diagnostic::do_not_recommend]
impl<A: KernelArgs> KernelArgs for Option<A> {
    fn lend<'a>(&'a self, arguments: &mut Arguments<'a>) {
        add_option(arguments, self.as_ref(), A::lend);
    }

    fn lend_mut<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
        add_option(arguments, self.as_mut(), A::lend_mut);
    }

    fn list_fields<'a>(&'a self, fields: &mut Fields<'a>) {
        self.iter().for_each(|present| present.list_fields(fields));
    }

    fn list_fields_mut<'a>(&'a mut self, fields: &mut Fields<'a>) {
        self.iter_mut().for_each(|present| present.list_fields_mut(fields));
    }

    fn mirror(&self, mirror: &mut Mirror) -> Result<Self> {
        self.as_ref().map(|present| present.mirror(mirror)).transpose()
    }
}

/// Adds an `Option` of arrays. Whether it is `Some` is a constant, so the kernel is specialised on that.
pub(super) fn add_option<'a, A>(
    arguments: &mut Arguments<'a>,
    option: Option<A>,
    add: impl FnOnce(A, &mut Arguments<'a>),
) {
    arguments.add_record(Record::OPTION);
    arguments.add_constant(option.is_some());
    match option {
        Some(present) => add(present, arguments),
        None => arguments.add_item(Item::Absent),
    }
}

/// The kind of a type that is a [`KernelValue`].
pub enum Value {}
/// The kind of a type that is [`KernelArgs`].
pub enum Arrays {}
/// The kind of a shared reference.
pub struct Shared<Kind>(Kind);
/// The kind of a mutable reference.
pub enum Mutable {}

/// A type that can be a field of a [`KernelArgs`] struct.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a field of a struct that kernels use",
    note = "a field is a value, an `Array`, or a struct that derives `KernelArgs` or `KernelValue`",
    note = "it can also be an `Option`, a `Vec` or a slice of arrays or of `KernelArgs` structs",
    note = "a type parameter needs the bound `KernelValue` or `KernelArgs`",
    note = "in a struct that a kernel makes, it can be a slice or a reference to a value",
    note = "a field that only the host uses needs `#[kernel_args(skip)]`"
)]
pub trait Member<Kind>: Placeholder + Sized {
    /// Whether [`Member::any`] can make a value.
    const HAS_ANY: bool = Self::CAN_BE_MADE;

    /// Returns a placeholder value.
    fn any() -> Self {
        Self::placeholder()
    }

    /// Adds the field to a call.
    fn add<'a>(&'a self, arguments: &mut Arguments<'a>);

    /// Adds the field to a call that may write its arrays.
    fn add_mut<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
        self.add(arguments);
    }

    /// Lists the field, whose name is `name`, for a file to save.
    fn list<'a>(&'a self, name: &str, fields: &mut Fields<'a>);

    /// Lists the field for a file to replace.
    fn list_mut<'a>(&'a mut self, name: &str, fields: &mut Fields<'a>);

    /// Returns the field of the struct's gradient.
    ///
    /// # Errors
    /// If the field's type cannot hold one.
    fn mirrored(&self, mirror: &mut Mirror) -> Result<Self> {
        Err(mirror.lacks("a slice or a reference"))
    }
}

#[diagnostic::do_not_recommend]
impl<T: KernelValue> Member<Value> for T {
    fn add<'a>(&'a self, arguments: &mut Arguments<'a>) {
        arguments.add_value(self);
    }

    fn add_mut<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
        arguments.add_field(self);
    }

    fn list<'a>(&'a self, name: &str, fields: &mut Fields<'a>) {
        fields.in_field(name, |fields| fields.add_value(*self, None));
    }

    fn list_mut<'a>(&'a mut self, name: &str, fields: &mut Fields<'a>) {
        fields.in_field(name, |fields| fields.add_value(*self, Some(self)));
    }

    fn mirrored(&self, mirror: &mut Mirror) -> Result<Self> {
        Ok(mirror.value(self))
    }
}

#[diagnostic::do_not_recommend]
impl<A: KernelArgs> Member<Arrays> for A {
    fn add<'a>(&'a self, arguments: &mut Arguments<'a>) {
        self.lend(arguments);
    }

    fn add_mut<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
        self.lend_mut(arguments);
    }

    fn list<'a>(&'a self, name: &str, fields: &mut Fields<'a>) {
        fields.in_field(name, |fields| self.list_fields(fields));
    }

    fn list_mut<'a>(&'a mut self, name: &str, fields: &mut Fields<'a>) {
        fields.in_field(name, |fields| self.list_fields_mut(fields));
    }

    fn mirrored(&self, mirror: &mut Mirror) -> Result<Self> {
        self.mirror(mirror)
    }
}

/// A value or a struct of arrays. A kernel that takes `&impl Trait` gets this bound, as it cannot know which.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an argument of a kernel",
    note = "a struct needs `#[derive(Clone, Copy, KernelValue)]`, or if it holds arrays `#[derive(KernelArgs)]`",
    note = "for a type parameter, write the bound `KernelValue` or `KernelArgs` here and in the kernel"
)]
pub trait Lendable: Placeholder {
    /// Adds a reference to it to a call.
    fn add_shared<'a>(&'a self, arguments: &mut Arguments<'a>);

    /// Adds a mutable reference to it to a call.
    fn add_exclusive<'a>(&'a mut self, arguments: &mut Arguments<'a>);
}

#[diagnostic::do_not_recommend]
impl<T: KernelValue> Lendable for T {
    fn add_shared<'a>(&'a self, arguments: &mut Arguments<'a>) {
        arguments.add::<Shared<Value>>(self);
    }

    fn add_exclusive<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
        arguments.add::<(Mutable, Value)>(self);
    }
}

impl<'a> Arguments<'a> {
    /// Adds an argument that is known only to be [`Lendable`].
    pub fn add_lent(&mut self, argument: &'a impl Lendable) {
        argument.add_shared(self);
    }

    /// Adds such an argument that the kernel may change.
    pub fn add_lent_mut(&mut self, argument: &'a mut impl Lendable) {
        argument.add_exclusive(self);
    }
}

/// A type that can be an argument of a kernel.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an argument of a kernel",
    note = "a kernel takes values, `&Array`, `&mut Array`, and references to structs that derive `KernelArgs`",
    note = "a struct or an enum of numbers needs `#[derive(Clone, Copy, KernelValue)]`"
)]
pub trait KernelArg<'a, Kind> {
    /// Adds the argument to a call.
    fn add_to(self, arguments: &mut Arguments<'a>);
}

#[diagnostic::do_not_recommend]
impl<T: KernelValue> KernelArg<'_, Value> for T {
    fn add_to(self, arguments: &mut Arguments<'_>) {
        arguments.add_value(&self);
    }
}

#[diagnostic::do_not_recommend]
impl<'a, 'b: 'a, Kind, M: Member<Kind>> KernelArg<'a, Shared<Kind>> for &'b M {
    fn add_to(self, arguments: &mut Arguments<'a>) {
        arguments.add_item(Item::Ref);
        M::add(self, arguments);
    }
}

#[diagnostic::do_not_recommend]
impl<'a, 'b: 'a, A: KernelArgs> KernelArg<'a, Mutable> for &'b mut A {
    fn add_to(self, arguments: &mut Arguments<'a>) {
        arguments.add_item(Item::Ref);
        A::lend_mut(self, arguments);
    }
}

#[diagnostic::do_not_recommend]
impl<'a, 'b: 'a, T: KernelValue> KernelArg<'a, (Mutable, Value)> for &'b mut T {
    fn add_to(self, arguments: &mut Arguments<'a>) {
        arguments.add_item(Item::Ref);
        arguments.add_field(self);
    }
}

#[diagnostic::do_not_recommend]
impl<'a, 'b: 'a, A: KernelArgs> KernelArg<'a, Option<Shared<Arrays>>> for Option<&'b A> {
    fn add_to(self, arguments: &mut Arguments<'a>) {
        add_option(arguments, self, KernelArg::<Shared<Arrays>>::add_to);
    }
}

#[diagnostic::do_not_recommend]
impl<'a, 'b: 'a, A: KernelArgs> KernelArg<'a, Option<Mutable>> for Option<&'b mut A> {
    fn add_to(self, arguments: &mut Arguments<'a>) {
        add_option(arguments, self, KernelArg::<Mutable>::add_to);
    }
}
