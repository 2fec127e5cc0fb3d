//! Defines *slots*: variables of no size, whose types carry what rustc inferred out of code that never runs.
//!
//! A slot is declared outside the checked copy, with its type left open. Inside the copy, a function such as [`see`]
//! *ties* it to an expression, so that rustc infers the slot's type. Outside again, a method such as
//! [`Slot::read_type`] turns that type into a [`Fact`] for lowering:
//!
//! ```text
//! let literal = slot();                                 // Slot<_>
//! let _ = || { let x: f32 = never(); x * see(literal, 2.0) };
//! literal.read_type()                                   // gives Fact::Type(f32)
//! ```
//!
//! A value cannot leave the copy, but a function or a closure that captures nothing can, because its type has only one
//! value. [`conjure`] makes that value. This is how a slot gives a constant or a callee.

use std::any::type_name;
use std::marker::PhantomData;
use std::ops::{Range, RangeInclusive};
use std::panic::{AssertUnwindSafe, catch_unwind};

use quadrille_ir::source::{Describe, Fact, Source};
use quadrille_ir::{Const, Record, Type};

use super::callable::Reflect;
use super::function::identify;
use super::rivals::{NoReceiver, Takes};
use crate::KernelValue;

/// A variable that stands for the type `T`. It is covariant in `T`, so that it keeps no borrow alive.
pub struct Slot<T>(PhantomData<fn() -> T>);

impl<T> Clone for Slot<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Slot<T> {}

impl<T> Slot<T> {
    /// Reads a slot that [`see`] has tied to a value.
    pub fn read_type(self) -> Reader
    where
        T: KernelValue,
    {
        || Fact::Type(T::kernel_type())
    }

    /// Reads a slot that [`constant`] has tied.
    pub fn read_constant<C: Constant<Kind>, Kind>(self) -> Reader
    where
        T: Fn() -> C + Copy,
    {
        constant_fact::<T, C, Kind>
    }

    /// Reads a slot that [`see`] has tied to a function.
    pub fn read_function<Args>(self) -> Reader
    where
        T: Reflect<Args>,
    {
        function::<T, Args>
    }
}

impl<T: KernelValue> Slot<T> {
    /// Reads a slot that [`see`] has tied to the variable of a `let` that has no value.
    pub fn read_declared(self) -> Reader {
        self.read_type()
    }
}

/// The fallback for a variable that is not plain data, such as a reference. Its first value shows lowering its type.
pub trait ReadOtherVariable: Sized {
    /// Returns a reader that tells nothing.
    fn read_declared(self) -> Reader {
        || Fact::Variant(None)
    }
}

impl<T> ReadOtherVariable for Slot<T> {}

impl<C, R, S> Slot<(C, R, S)> {
    /// Reads a slot that [`call`] has tied.
    #[inline(always)]
    pub fn read_method(self) -> Reader
    where
        C: Callee,
    {
        C::fact
    }
}

/// Returns the fact for the constant that the closure `F` gives.
pub(super) fn constant_fact<F: Fn() -> T + Copy, T: Constant<Kind>, Kind>() -> Fact {
    conjure::<F>().map_or_else(not_constant, |get| on_host::<T>(&|| get().fact()))
}

/// Runs the user's code that gives a constant of type `T`, such as a `default`. If that panics, the constant is
/// refused.
fn on_host<T>(evaluate: &dyn Fn() -> Fact) -> Fact {
    fn run(ty: &str, evaluate: &dyn Fn() -> Fact) -> Fact {
        catch_unwind(AssertUnwindSafe(evaluate)).unwrap_or_else(|payload| {
            let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
            let text = text.unwrap_or("a value that is not text");
            Fact::HostOnly(format!("the `default` of `{ty}`, which the host computes for the kernel, panicked: {text}"))
        })
    }
    run(type_name::<T>(), evaluate)
}

/// Returns the fact for a call of the given function from a kernel.
pub(crate) fn function_fact<F: Reflect<Args>, Args>(_: F) -> Fact {
    function::<F, Args>()
}

/// Returns the fact for a call of the function whose type is `F`.
pub(super) fn function<F: Reflect<Args>, Args>() -> Fact {
    conjure::<F>().map_or_else(not_constant, |function| {
        identify(typeid::of::<F>(), type_name::<F>(), &|| function.call_with_placeholders())
    })
}

/// Returns a slot whose type is left to inference.
#[inline(always)]
pub fn slot<T>() -> Slot<T> {
    Slot(PhantomData)
}

/// Returns a slot for the type of `value`.
#[inline(always)]
pub fn slot_of<T>(_: &T) -> Slot<T> {
    slot()
}

/// Turns a closure that captures only slots into a function pointer.
#[inline(always)]
pub fn describing<F: Fn() -> Source + Copy>(_: F) -> Describe {
    || conjure::<F>().expect("a slot has no size")()
}

/// A function that returns the fact of one slot. A function's description holds only these pointers, which keeps the
/// code that the macros emit small.
pub type Reader = fn() -> Fact;

/// Returns a function's tree together with the facts of its slots.
pub fn source(tree: &'static [u8], module: &'static str, readers: &[Reader]) -> Source {
    Source { tree, module, slots: readers.iter().map(|read| read()).collect() }
}

/// Stands for a value of any type, in code that is type-checked and never run.
pub fn never<T>() -> T {
    unreachable!("this code is only type-checked")
}

/// Ties a slot to the type of `value`.
pub fn see<T>(_: Slot<T>, value: T) -> T {
    value
}

/// Stands for `value` with other lifetimes. The two slots have one type, apart from those.
pub fn with_new_lifetimes<T, U>(_: Slot<T>, _: Slot<U>, _value: T) -> U {
    never()
}

/// Returns `value`, and tells rustc that it has the type of the first argument.
pub fn alike<T>(_: T, value: T) -> T {
    value
}

/// Returns `value`. The second argument is a place for a witness that must come after `value`.
pub fn then<T>(value: T, (): ()) -> T {
    value
}

/// Stands for the value that a witness assigns to a variable. If an import hides the variable, rustc's error shows this
/// function's name.
pub fn hidden_by_an_import<T>() -> T {
    never()
}

/// The type that a witness gives to each of several variables that have one name. `NUMBER` counts from the nearest
/// variable.
pub struct VariableOfThatName<const NUMBER: usize>;

/// Stands for a value of the slot's type.
pub fn value_of<T>(_: Slot<T>) -> T {
    never()
}

/// Returns the only value of a function's type, or of the type of a closure that captures nothing. Returns `None` if
/// the type has a size.
pub(super) fn conjure<F: Copy>() -> Option<F> {
    // SAFETY: a type of no size that is `Copy` has no state and no owner. Callers pass only the
    // types of functions and closures, which are inhabited.
    (size_of::<F>() == 0).then(|| unsafe { std::mem::zeroed() })
}

/// Returns the refusal of a closure that has captured something, and so cannot be conjured.
pub(super) fn not_constant() -> Fact {
    Fact::HostOnly("this is neither a constant nor a variable of the kernel".to_owned())
}

/// A type that a `const` or a `static` in a kernel can have. `Kind` only keeps the `impl`s apart.
#[diagnostic::on_unimplemented(
    message = "a constant of type `{Self}` cannot be used in a kernel",
    note = "kernels hold `bool`, numbers of up to 64 bits, and tuples, arrays and `Option`s of values",
    note = "a struct or an enum needs `#[derive(Clone, Copy, KernelValue)]`"
)]
pub trait Constant<Kind> {
    /// Returns the constant's type and value.
    fn fact(self) -> Fact;
}

/// Returns the scalars of `values`, in the order of declaration.
fn scalars<T: KernelValue>(values: &[T]) -> Vec<Const> {
    let types = T::kernel_type().scalars();
    let mut bits = Vec::new();
    values.iter().for_each(|value| value.to_scalars(&mut |scalar| bits.push(scalar)));
    types.iter().cycle().zip(bits).map(|(&(ty, _), bits)| Const::from_bits(ty, bits)).collect()
}

#[diagnostic::do_not_recommend]
impl<T: KernelValue> Constant<()> for T {
    fn fact(self) -> Fact {
        Fact::Constant(T::kernel_type(), scalars(&[self]))
    }
}

#[diagnostic::do_not_recommend]
impl<T: KernelValue> Constant<&'static ()> for &T {
    fn fact(self) -> Fact {
        Fact::Borrowed(T::kernel_type(), scalars(&[*self]))
    }
}

#[diagnostic::do_not_recommend]
impl<T: KernelValue> Constant<&'static [()]> for &[T] {
    fn fact(self) -> Fact {
        Fact::Borrowed(Type::Array(Box::new(T::kernel_type()), self.len() as u64), scalars(self))
    }
}

#[diagnostic::do_not_recommend]
impl<T: KernelValue> Constant<Range<()>> for Range<T> {
    fn fact(self) -> Fact {
        Fact::Constant(Type::Tuple(vec![T::kernel_type(); 2], Some(Record::RANGE)), scalars(&[self.start, self.end]))
    }
}

#[diagnostic::do_not_recommend]
impl<T: KernelValue> Constant<Range<()>> for RangeInclusive<T> {
    fn fact(self) -> Fact {
        let ty = Type::Tuple(vec![T::kernel_type(); 2], Some(Record::RANGE_INCLUSIVE));
        Fact::Constant(ty, scalars(&[*self.start(), *self.end()]))
    }
}

/// A function that is passed to another.
#[diagnostic::do_not_recommend]
impl<F: Reflect<Args>, Args> Constant<fn(Args)> for F {
    fn fact(self) -> Fact {
        function::<F, Args>()
    }
}

/// The callee of `default`, which the host calls.
pub struct Defaulted<T>(PhantomData<T>);

impl<T: KernelValue + Default> Callee for Defaulted<T> {
    fn fact() -> Fact {
        on_host::<T>(&|| <T as Constant<()>>::fact(T::default()))
    }
}

/// A constant that is about to be borrowed. `macros/src/parse/promotion.rs` explains it.
pub struct Promoted<T>(pub T);

impl<T: Copy> Promoted<T> {
    /// Stands for a reference to the constant, which lives as long as it is needed.
    pub fn pointer<'a>(self) -> &'a mut T {
        never()
    }
}

/// The fallback for a constant that is not `Copy`, such as a range, and that may have to be moved.
pub trait NotPromoted<T>: Sized {
    /// Stands for a temporary that holds the constant.
    fn pointer(self) -> Box<T> {
        never()
    }
}

impl<T> NotPromoted<T> for Promoted<T> {}

/// Ties a slot to a closure that gives a constant.
pub fn constant<F: Fn() -> T, T>(_: Slot<F>, _: F) -> T {
    never()
}

/// The result of a shadow method. `C` is the [`Callee`], `R` is the result of the real method, and `S` says what
/// receiver that method [`Takes`].
pub struct Call<C, R, S = Takes<NoReceiver>>(PhantomData<(C, R, S)>);

/// The target of a method call.
pub trait Callee {
    /// Returns the fact that tells lowering what to call.
    fn fact() -> Fact;
}

/// The callee whose fact the closure `F` gives.
pub struct Given<F>(PhantomData<F>);

impl<F: Fn() -> Fact + Copy> Callee for Given<F> {
    fn fact() -> Fact {
        conjure::<F>().map_or_else(not_constant, |get| get())
    }
}

/// The callee of a built-in method. `T` is a type that lowering needs and that the arguments do not show, such as the
/// result of `sum`.
pub struct Builtin<T = ()>(PhantomData<T>);

impl<T: KernelValue> Callee for Builtin<T> {
    fn fact() -> Fact {
        Fact::Method(T::kernel_type(), type_name::<T>())
    }
}

/// Returns the result of a shadow method whose callee is the given closure.
pub fn calls<F: Fn() -> Fact + Copy, R, S>(_: F) -> Call<Given<F>, R, S> {
    Call(PhantomData)
}

/// Does what [`calls`] does, for a method that returns `impl Fn`. The closure stands for the result.
pub fn calls_for<R, F: Fn() -> Fact + Copy, S>(_: R, _: F) -> Call<Given<F>, R, S> {
    Call(PhantomData)
}

/// Ties a slot to the callee of a shadow method. The last argument is a place for a witness.
pub fn call<C, R, S>(_: Slot<(C, R, S)>, _: Call<C, R, S>, (): ()) -> Slot<R> {
    never()
}

impl<R> Slot<R> {
    /// Stands for the result of a real call. If [`call`] returned that itself, rustc would demand the type that the
    /// context expects from the shadow method, and apply no coercion.
    pub fn result(self) -> R {
        never()
    }
}

/// Returns the refusal of a call on a type that implements the `#[func]` trait `name` without `#[func]`.
pub fn unmarked_impl<T>(name: &str) -> Fact {
    Fact::HostOnly(format!("`impl {name} for {}` cannot be used in a kernel: put `#[func]` on it", type_name::<T>()))
}
