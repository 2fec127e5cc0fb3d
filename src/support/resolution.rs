//! Confirms at run time that a call reaches the method whose shadow method rustc found.
//!
//! `macros/src/parse/resolution.rs` lists the ways in which the two can differ, and emits the witnesses that use this
//! file. There are two checks here:
//!
//! - For a call by a path, the type names of the real function and of the shadow method must match.
//! - For a method of a user's trait, the real call is made on the host with placeholder arguments. The macro has given
//!   the trait's method a first line, [`answer_call`], which notes that the call arrived. If no note is made, an
//!   inherent method has hidden the trait's.

use std::any::{Any, TypeId, type_name};
use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::{Mutex, PoisonError};

use quadrille_ir::source::Fact;
use quadrille_runtime::Placeholder;
use quadrille_syntax::builtin::MATHS_METHODS;

use super::callable::{PlaceholderArgument, ShadowOf};
use super::overload::referent;
use super::rivals::{Answers, Gives, Opaque, Takes};
use super::slot::{Builtin, Call, Callee, Reader, Slot, conjure};
use crate::maths::Library;

/// A real call that is being made, to see whether the trait's method answers it.
struct Question {
    /// The location of the call.
    location: Option<&'static Location<'static>>,
    /// The type of the call's result.
    result: TypeId,
    /// A function that returns a placeholder value of that type.
    placeholder: *const (),
    is_answered: bool,
}

thread_local! {
    static IS_ASKING: Cell<bool> = const { Cell::new(false) };
    static QUESTION: Cell<Option<Question>> = const { Cell::new(None) };
}

/// Records the location of a real call.
pub struct Here;

impl Here {
    /// Records the caller's location, which the macro has made the same as that of the real call.
    #[track_caller]
    pub fn mark(self) {
        let location = Some(Location::caller());
        QUESTION.set(QUESTION.take().map(|question| Question { location, ..question }));
    }
}

/// Answers a real call that has reached a trait's method directly, and returns a placeholder value for the method to
/// return. In any other call it returns `None`, and the method runs.
#[inline]
#[track_caller]
pub fn answer_call<R>() -> Option<R> {
    if IS_ASKING.get() { answer_at(Location::caller()) } else { None }
}

#[cold]
fn answer_at<R>(location: &'static Location<'static>) -> Option<R> {
    let mut question = QUESTION.take()?;
    let is_direct = question.location == Some(location) && question.result == typeid::of::<R>();
    // SAFETY: `placeholder` is a `fn() -> R`, but for lifetimes, and a placeholder value borrows nothing that can end.
    let placeholder = is_direct.then(|| unsafe { std::mem::transmute::<*const (), fn() -> R>(question.placeholder) });
    question.is_answered |= is_direct;
    QUESTION.set(Some(question));
    placeholder.map(|placeholder| placeholder())
}

/// Runs `body`, which is the rest of a method that begins with [`answer_call`].
#[inline(always)]
pub fn once<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// Makes a real call, and returns whether a trait's method answered it. `id` identifies the call.
fn is_answered(id: TypeId, result: TypeId, placeholder: *const (), call: &dyn Fn() -> Option<()>) -> bool {
    // A placeholder reference leaks its referent, so a call that has been answered is not made again.
    static ANSWERED: Mutex<Vec<TypeId>> = Mutex::new(Vec::new());
    let answered = || ANSWERED.lock().unwrap_or_else(PoisonError::into_inner);
    if answered().contains(&id) {
        return true;
    }
    QUESTION.set(Some(Question { location: None, result, placeholder, is_answered: false }));
    IS_ASKING.set(true);
    let outcome: Result<_, Box<dyn Any + Send>> = catch_unwind(AssertUnwindSafe(call));
    IS_ASKING.set(false);
    // An argument that cannot be made is one that lowering refuses.
    let is_answered = QUESTION.take().is_some_and(|question| question.is_answered) || matches!(outcome, Ok(None));
    answered().extend(is_answered.then_some(id));
    is_answered
}

/// The arguments of a real call, as nested pairs: `(a, (b, ()))`.
pub trait PlaceholderArguments<Kinds>: Sized {
    /// Whether each of the types has a real value, which a method could look at.
    const ARE_REAL: bool = true;

    /// Returns any values of these types, or `None` if they cannot be made.
    fn placeholder_arguments() -> Option<Self>;
}

impl PlaceholderArguments<()> for () {
    fn placeholder_arguments() -> Option<Self> {
        Some(())
    }
}

impl<A: PlaceholderArgument<Kind>, Rest: PlaceholderArguments<Kinds>, Kind, Kinds> PlaceholderArguments<(Kind, Kinds)>
    for (A, Rest)
{
    const ARE_REAL: bool = A::IS_REAL && Rest::ARE_REAL;

    fn placeholder_arguments() -> Option<Self> {
        Some((A::placeholder_argument()?, Rest::placeholder_arguments()?))
    }
}

/// The receiver of a real call, which may be a slice.
pub trait PlaceholderReceiver {
    /// Whether a value of the type can be made.
    const IS_REAL: bool = true;

    /// Returns any value of the type, in a box because it may have no fixed size.
    fn place() -> Box<Self>;
}

impl<T: Placeholder> PlaceholderReceiver for T {
    const IS_REAL: bool = T::CAN_BE_MADE;

    fn place() -> Box<Self> {
        Box::new(T::placeholder())
    }
}

impl<T> PlaceholderReceiver for [T] {
    fn place() -> Box<Self> {
        Box::new([])
    }
}

/// The type of the slot that holds the closure `F`, which makes a real call on a receiver of type `T`.
pub struct RealCall<Kind, T: ?Sized, Args, R, F>(PhantomData<(Kind, *const T, Args, R, F)>);

/// Ties a slot to the closure that makes the real call for a shadow method.
pub fn real_call<C, R, P: ?Sized, Kind, T: ?Sized, Args, F: Fn(Box<T>, Args)>(
    _: Slot<RealCall<Kind, T, Args, R, F>>,
    _: Slot<(C, R, Takes<P, Kind>)>,
    _: Box<T>,
    _: Args,
    _: F,
) {
}

/// Tells rustc that a real call has the result type of its shadow method, unless that is opaque.
pub fn gives<C, R, S: Gives<R, Real>, Real>(_: Slot<(C, R, S)>, _: Real) {}

impl<
    T: PlaceholderReceiver + ?Sized,
    Args: PlaceholderArguments<Kinds>,
    R: Placeholder,
    F: Fn(Box<T>, Args) + Copy,
    Kinds,
> Confirm<Kinds> for Slot<RealCall<Answers, T, Args, R, F>>
{
    fn confirm(self, callee: Reader) -> Reader {
        if !(T::IS_REAL && Args::ARE_REAL && R::CAN_BE_MADE) {
            return || {
                let problem = "a kernel cannot tell which method this is, as a skipped field here has no `Default`";
                Fact::HostOnly(format!("{problem}: put that field in an `Option`, or write `Trait::method(..)`"))
            };
        }
        let call = || conjure::<F>().zip(Args::placeholder_arguments()).map(|(call, args)| call(T::place(), args));
        let placeholder = R::placeholder as fn() -> R as *const ();
        if !matches!(callee(), Fact::Func(_)) || is_answered(typeid::of::<F>(), typeid::of::<R>(), placeholder, &call) {
            return callee;
        }
        if type_name::<T>().starts_with('&') && number_method(referent(type_name::<T>())).is_some() {
            return || Fact::ByName(number_method(referent(type_name::<T>())).expect("it was just found"));
        }
        || {
            Fact::HostOnly(format!(
                "rustc calls a method of `{}` here that is not a `#[func]`, and that hides the trait's method of the \
                 same name: put `#[func]` on its `impl`, or call the trait's as `Trait::method(..)`",
                type_name::<T>().trim_start_matches('&').trim_start_matches("mut ")
            ))
        }
    }
}

/// Returns a function that finds a number's own method by its name, if `ty` names a type of number.
fn number_method(ty: &str) -> Option<fn(&str) -> Fact> {
    fn of_float<T: Library>(name: &str) -> Fact {
        if MATHS_METHODS.contains(&name) { T::library_function(name) } else { Builtin::<()>::fact() }
    }
    match ty {
        "f32" => Some(of_float::<f32>),
        "f64" => Some(of_float::<f64>),
        "i8" | "i16" | "i32" | "i64" | "isize" | "u8" | "u16" | "u32" | "u64" | "usize" => {
            Some(|_| Builtin::<()>::fact())
        }
        _ => None,
    }
}

/// A method that returns `impl Iterator` answers as if it returned `()`, and makes its own placeholder value.
impl<T: ?Sized, Args, R, F, Kinds> Confirm<Kinds> for Slot<RealCall<Opaque<Answers>, T, Args, R, F>>
where
    Slot<RealCall<Answers, T, Args, (), F>>: Confirm<Kinds>,
{
    fn confirm(self, callee: Reader) -> Reader {
        Confirm::confirm(super::slot::<RealCall<Answers, T, Args, (), F>>(), callee)
    }
}

/// The type of the slot that holds the function that a path names, and the shadow method that rustc found for the path.
pub struct RealPath<Shadow, Real>(PhantomData<(Shadow, Real)>);

/// Ties a slot to the function that a path names.
pub fn real_path<Shadow, Real>(_: Slot<RealPath<Shadow, Real>>, _: Slot<Shadow>, real: Real) -> Real {
    real
}

/// Tells rustc that a real function has the result type of its shadow method.
pub fn same_result<C, R, S: Gives<R, Real>, Real>(_: Call<C, R, S>, _: Real) {}

/// Returns the crate that declares the function whose type has this name. For `<S as core::clone::Clone>::clone` that
/// is `core`.
pub(super) fn declaring_crate(name: &str) -> &str {
    let mut depth = 0;
    let mut path = name;
    for (position, letter) in name.char_indices().take_while(|_| name.starts_with('<')) {
        depth += i32::from(letter == '<') - i32::from(letter == '>' && !name[..position].ends_with('-'));
        if let (1, Some(rest)) = (depth, name[position..].strip_prefix(" as ")) {
            path = rest;
            break;
        }
    }
    path.split("::").next().unwrap_or(path)
}

/// Returns whether `shadow` was made for the function `real`, or is Quadrille's own shadow method for a function of
/// std's.
fn belongs_to(shadow: &str, real: &str) -> bool {
    shadow.replace("_in_kernel", "") == real.replace("_in_kernel", "")
        || (declaring_crate(shadow) == "quadrille"
            && ["core", "std", "alloc", "half", "quadrille"].contains(&declaring_crate(real)))
}

impl<Shadow, Real> Confirm<()> for Slot<RealPath<Shadow, Real>> {
    fn confirm(self, callee: Reader) -> Reader {
        if belongs_to(type_name::<Shadow>(), type_name::<Real>()) {
            return callee;
        }
        || Fact::HostOnly(format!("`{}` is not a `#[func]`: put `#[func]` on its `impl`", type_name::<Real>()))
    }
}

/// Ties a slot to a method that is used as a value and to its shadow method, and returns the real method.
pub fn method_value<Shadow: ShadowOf<Real, Signature>, Real, Signature>(
    _: Slot<(RealPath<Shadow, Real>, Signature)>,
    _: Shadow,
    real: Real,
) -> Real {
    real
}

impl<Shadow, Real, Signature> Slot<(RealPath<Shadow, Real>, Signature)> {
    /// Reads a slot that [`method_value`] has tied.
    pub fn read_method_value(self) -> Reader
    where
        Shadow: ShadowOf<Real, Signature, Callee: Callee>,
    {
        Confirm::confirm(super::slot::<RealPath<Shadow, Real>>(), Shadow::Callee::fact)
    }
}

/// Reads the slot of a witness.
pub trait Confirm<Kinds> {
    /// Returns `callee` if the real call reaches it, and otherwise a refusal.
    fn confirm(self, callee: Reader) -> Reader;
}

/// The fallback for the slot of a witness that has no call to make.
pub trait NothingToConfirm {
    /// Returns `callee`.
    #[inline(always)]
    fn confirm(&self, callee: Reader) -> Reader {
        callee
    }
}

impl<T> NothingToConfirm for Slot<T> {}

#[cfg(test)]
mod tests {
    use super::declaring_crate;

    #[test]
    fn a_function_is_declared_where_its_trait_is() {
        assert_eq!(declaring_crate("user::S<core::X>::from"), "user");
        assert_eq!(declaring_crate("core::f32::<impl f32>::abs"), "core");
        assert_eq!(declaring_crate("<user::S<<u8 as a::B>::C> as core::clone::Clone>::clone"), "core");
        assert_eq!(declaring_crate("<fn() -> u8 as user::Shape>::area"), "user");
    }
}
