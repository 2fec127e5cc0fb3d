//! Slots: variables of no size, whose types carry what rustc inferred out of a body that never runs.

use std::any::type_name;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};

use quadrille_ir::source::{Fact, Source};
use quadrille_ir::{Const, Type};

use super::callable::Probe;
use super::function::identify;
use super::rivals::{NoReceiver, Takes};
use crate::KernelValue;

/// Stands for one type. It is covariant, so that it keeps no borrow alive.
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
        || conjure::<T>().map_or_else(not_constant, |get| on_host::<C>(&|| get().fact()))
    }

    /// Reads a slot that [`see`] has tied to a function.
    pub fn read_function<Args>(self) -> Reader
    where
        T: Probe<Args>,
    {
        function::<T, Args>
    }
}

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

/// Runs the user's code that gives a constant of type `T`, such as a `default`. If that panics, the constant is refused.
pub(super) fn on_host<T>(evaluate: &dyn Fn() -> Fact) -> Fact {
    fn run(ty: &str, evaluate: &dyn Fn() -> Fact) -> Fact {
        catch_unwind(AssertUnwindSafe(evaluate)).unwrap_or_else(|payload| {
            let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
            let text = text.unwrap_or("a value that is not text");
            Fact::HostOnly(format!("the `default` of `{ty}`, which the host computes for the kernel, panicked: {text}"))
        })
    }
    run(type_name::<T>(), evaluate)
}

/// What a kernel does when it calls `function`.
pub(crate) fn function_fact<F: Probe<Args>, Args>(_: F) -> Fact {
    function::<F, Args>()
}

pub(super) fn function<F: Probe<Args>, Args>() -> Fact {
    conjure::<F>()
        .map_or_else(not_constant, |function| identify(typeid::of::<F>(), type_name::<F>(), &|| function.call_blank()))
}

/// A slot whose type is left to inference.
#[inline(always)]
pub fn slot<T>() -> Slot<T> {
    Slot(PhantomData)
}

/// Reads a slot. Functions are all that a description holds, which keeps its code small.
pub type Reader = fn() -> Fact;

/// A function's tree, with what its slots stand for.
pub fn source(tree: &'static [u8], module: &'static str, readers: &[Reader]) -> Source {
    Source { tree, module, slots: readers.iter().map(|read| read()).collect() }
}

/// A value of any type, in code that is checked and never run.
pub fn never<T>() -> T {
    unreachable!("this code is only type-checked")
}

/// Ties a slot to the type of `value`.
pub fn see<T>(_: Slot<T>, value: T) -> T {
    value
}

/// Gives `value` the type of its first argument.
pub fn alike<T>(_: T, value: T) -> T {
    value
}

/// Gives `value`, and makes a place after it for a witness.
pub fn then<T>(value: T, (): ()) -> T {
    value
}

/// What a witness assigns to a variable. Its name shows in rustc's error if the variable is not one.
pub fn hidden_by_an_import<T>() -> T {
    never()
}

/// What a witness gives each of several variables that have one name, counted from the nearest.
pub struct VariableOfThatName<const NUMBER: usize>;

/// A value of a slot's type.
pub fn value_of<T>(_: Slot<T>) -> T {
    never()
}

/// The one value of a function's type, or that of a closure that captures nothing.
pub(super) fn conjure<F: Copy>() -> Option<F> {
    // SAFETY: a type of no size that is `Copy` has no state and no owner. Callers pass only the
    // types of functions and closures, which are inhabited.
    (size_of::<F>() == 0).then(|| unsafe { std::mem::zeroed() })
}

pub(super) fn not_constant() -> Fact {
    Fact::HostOnly("this is neither a constant nor a variable of the kernel".to_owned())
}

/// What a `const` or a `static` in a kernel can be.
#[diagnostic::on_unimplemented(
    message = "a constant of type `{Self}` cannot be used in a kernel",
    note = "kernels hold `bool`, numbers of up to 64 bits, and tuples, arrays and `Option`s of values",
    note = "a struct or an enum needs `#[derive(Clone, Copy, KernelValue)]`"
)]
pub trait Constant<Kind> {
    /// Its type and value.
    fn fact(self) -> Fact;
}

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

/// A function that is passed to another.
#[diagnostic::do_not_recommend]
impl<F: Probe<Args>, Args> Constant<fn(Args)> for F {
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

/// Ties a slot to a closure that gives a constant.
pub fn constant<F: Fn() -> T, T>(_: Slot<F>, _: F) -> T {
    never()
}

/// What a companion method gives: the callee `C`, the result `R` of the real method, and what that [`Takes`].
pub struct Call<C, R, S = Takes<NoReceiver>>(PhantomData<(C, R, S)>);

/// The target of a method call.
pub trait Callee {
    /// What it is.
    fn fact() -> Fact;
}

impl<F: Fn() -> Fact + Copy> Callee for F {
    fn fact() -> Fact {
        conjure::<F>().map_or_else(not_constant, |get| get())
    }
}

/// A built-in method. `T` is a type that its arguments cannot tell.
pub struct Builtin<T = ()>(PhantomData<T>);

impl<T: KernelValue> Callee for Builtin<T> {
    fn fact() -> Fact {
        Fact::Method(T::kernel_type(), type_name::<T>())
    }
}

/// The body of a companion method.
pub fn calls<F: Fn() -> Fact + Copy, R, S>(_: F) -> Call<F, R, S> {
    Call(PhantomData)
}

/// Ties a slot to the callee of a companion method. The last argument is a witness.
pub fn call<C, R, S>(_: Slot<(C, R, S)>, _: Call<C, R, S>, (): ()) -> R {
    never()
}

/// The callee for a type that implements a `#[func]` trait without `#[func]`.
pub fn unmarked_impl<T>(name: &str) -> Fact {
    Fact::HostOnly(format!("`impl {name} for {}` cannot be used in a kernel: put `#[func]` on it", type_name::<T>()))
}
