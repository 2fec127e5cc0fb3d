//! Confirms, once the program runs, that a call reaches the function whose companion rustc found.
//! `parse/resolution.rs`, in the macros, has the witnesses.

use std::any::{Any, TypeId, type_name};
use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::{Mutex, PoisonError};

use quadrille_ir::source::Fact;
use quadrille_runtime::Blank;

use super::callable::Filler;
use super::rivals::{Answers, Takes};
use super::slot::{Call, Reader, Slot, conjure};

/// A real call that is being made to see who answers.
struct Question {
    /// Where the call stands.
    location: Option<&'static Location<'static>>,
    /// The type of the result, and a function that returns a blank one.
    result: TypeId,
    blank: *const (),
    is_answered: bool,
}

thread_local! {
    static IS_ASKING: Cell<bool> = const { Cell::new(false) };
    static QUESTION: Cell<Option<Question>> = const { Cell::new(None) };
}

/// Notes the location of a real call.
pub struct Here;

impl Here {
    /// Must have the same location as the call.
    #[track_caller]
    pub fn mark(self) {
        let location = Some(Location::caller());
        QUESTION.set(QUESTION.take().map(|question| Question { location, ..question }));
    }
}

/// The first line of a trait's method. If a real call has reached the method directly, this gives its result.
#[inline]
#[track_caller]
pub fn answer_call<R>() -> Option<R> {
    if IS_ASKING.get() { answer_at(Location::caller()) } else { None }
}

#[cold]
fn answer_at<R>(location: &'static Location<'static>) -> Option<R> {
    let mut question = QUESTION.take()?;
    let is_direct = question.location == Some(location) && question.result == typeid::of::<R>();
    // SAFETY: `blank` is a `fn() -> R`, but for lifetimes, and a blank value borrows nothing that can end.
    let blank = is_direct.then(|| unsafe { std::mem::transmute::<*const (), fn() -> R>(question.blank) });
    question.is_answered |= is_direct;
    QUESTION.set(Some(question));
    blank.map(|blank| blank())
}

/// Runs the rest of such a method.
#[inline(always)]
pub fn once<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// Makes a real call, and returns whether a trait's method answered it. `id` stands for the call.
fn is_answered(id: TypeId, result: TypeId, blank: *const (), call: &dyn Fn() -> Option<()>) -> bool {
    // Blank references leak, so no call is made twice.
    static ANSWERED: Mutex<Vec<TypeId>> = Mutex::new(Vec::new());
    let answered = || ANSWERED.lock().unwrap_or_else(PoisonError::into_inner);
    if answered().contains(&id) {
        return true;
    }
    QUESTION.set(Some(Question { location: None, result, blank, is_answered: false }));
    IS_ASKING.set(true);
    let outcome: Result<_, Box<dyn Any + Send>> = catch_unwind(AssertUnwindSafe(call));
    IS_ASKING.set(false);
    // An argument that cannot be made is one that lowering refuses.
    let is_answered = QUESTION.take().is_some_and(|question| question.is_answered) || matches!(outcome, Ok(None));
    answered().extend(is_answered.then_some(id));
    is_answered
}

/// The arguments of a real call, as `(a, (b, ()))`.
pub trait Fillers<Kinds>: Sized {
    /// Any values, if they can be made.
    fn fillers() -> Option<Self>;
}

impl Fillers<()> for () {
    fn fillers() -> Option<Self> {
        Some(())
    }
}

impl<A: Filler<Kind>, Rest: Fillers<Kinds>, Kind, Kinds> Fillers<(Kind, Kinds)> for (A, Rest) {
    fn fillers() -> Option<Self> {
        Some((A::filler()?, Rest::fillers()?))
    }
}

/// The receiver of a real call, which may be a slice.
pub trait BlankPlace {
    /// A place that holds any value.
    fn place() -> Box<Self>;
}

impl<T: Blank> BlankPlace for T {
    fn place() -> Box<Self> {
        Box::new(T::blank())
    }
}

impl<T> BlankPlace for [T] {
    fn place() -> Box<Self> {
        Box::new([])
    }
}

/// The closure `F`, which makes a real call on a `T`.
pub struct RealCall<Kind, T: ?Sized, Args, R, F>(PhantomData<(Kind, *const T, Args, R, F)>);

/// Ties a slot to the closure that makes the real call of a companion.
pub fn real_call<C, R, P: ?Sized, Kind, T: ?Sized, Args, F: Fn(Box<T>, Args)>(
    _: Slot<RealCall<Kind, T, Args, R, F>>,
    _: Slot<(C, R, Takes<P, Kind>)>,
    _: Box<T>,
    _: Args,
    _: F,
) {
}

/// Gives a real call the result of its companion.
pub fn gives<C, R, S>(_: Slot<(C, R, S)>, _: R) {}

impl<T: BlankPlace + ?Sized, Args: Fillers<Kinds>, R: Blank, F: Fn(Box<T>, Args) + Copy, Kinds> Confirm<Kinds>
    for Slot<RealCall<Answers, T, Args, R, F>>
{
    fn confirm(self, callee: Reader) -> Reader {
        let call = || conjure::<F>().zip(Args::fillers()).map(|(call, args)| call(T::place(), args));
        let blank = R::blank as fn() -> R as *const ();
        if !matches!(callee(), Fact::Func(_)) || is_answered(typeid::of::<F>(), typeid::of::<R>(), blank, &call) {
            return callee;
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

/// The function that a path names, and that path's companion.
pub struct RealPath<Companion, Real>(PhantomData<(Companion, Real)>);

/// Ties a slot to the function that a path names.
pub fn real_path<Companion, Real>(_: Slot<RealPath<Companion, Real>>, _: Slot<Companion>, real: Real) -> Real {
    real
}

/// Gives a real function the result of its companion.
pub fn same_result<C, R, S>(_: Call<C, R, S>, _: R) {}

/// The crate in which the function of this name is declared. For `<S as core::clone::Clone>::clone` that is `core`.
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

/// Whether `companion` was made for the function `real`, or is one of ours that stands for a function of std's.
fn belongs_to(companion: &str, real: &str) -> bool {
    companion.replace("_in_kernel", "") == real.replace("_in_kernel", "")
        || (declaring_crate(companion) == "quadrille"
            && ["core", "std", "alloc", "half", "quadrille"].contains(&declaring_crate(real)))
}

impl<Companion, Real> Confirm<()> for Slot<RealPath<Companion, Real>> {
    fn confirm(self, callee: Reader) -> Reader {
        if belongs_to(type_name::<Companion>(), type_name::<Real>()) {
            return callee;
        }
        || Fact::HostOnly(format!("`{}` is not a `#[func]`: put `#[func]` on its `impl`", type_name::<Real>()))
    }
}

/// Reads the slot of a witness.
pub trait Confirm<Kinds> {
    /// Returns `callee` if the real call reaches it, and otherwise a refusal.
    fn confirm(self, callee: Reader) -> Reader;
}

/// The same, where there is no call to make.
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
