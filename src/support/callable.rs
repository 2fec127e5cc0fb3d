//! Calls a function with placeholder arguments, for a reflection call.
//!
//! Only the type of the function is known, so [`Reflect`] is implemented for functions of each number of parameters,
//! and [`PlaceholderArgument`] makes a value of each parameter's type. `function.rs` explains why the call is made.
//!
//! This file also has [`Target`], which lets one kernel call another without passing a launcher.

use std::marker::PhantomData;

use quadrille_runtime::{Inspector, Placeholder, Result, conjure_callable};

use super::rivals::{Gives, Takes};
use super::{Call, never};

/// A type that a reflection call can pass. `Kind` only keeps the `impl`s for values and for closures apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a function in a kernel",
    note = "a `#[func]` takes values, arrays, structs of arrays, closures, and references to them",
    note = "derive `KernelValue` or `KernelArgs` for a struct, and bound a type parameter by one of them"
)]
pub trait PlaceholderArgument<Kind>: Sized {
    /// Whether the argument is a real value. If not, it is fit only for a function that returns without looking at it.
    const IS_REAL: bool = true;

    /// Returns any value of the type, or `None` if no value can be made.
    fn placeholder_argument() -> Option<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: Placeholder> PlaceholderArgument<()> for T {
    const IS_REAL: bool = T::CAN_BE_MADE;

    fn placeholder_argument() -> Option<Self> {
        // SAFETY: a `#[func]` and a kernel answer a reflection call at once, and other callers test `IS_REAL` first.
        unsafe { T::hollow() }
    }
}

/// A function that takes `Args`, and that can be called with placeholder arguments.
#[diagnostic::on_unimplemented(
    message = "this function cannot be called in a kernel",
    note = "a kernel calls `#[func]`s, which take values, arrays, structs of arrays, closures, and references to them",
    note = "derive `KernelValue` or `KernelArgs` for a struct, and bound a type parameter by one of them"
)]
pub trait Reflect<Args>: Copy {
    /// The type that the function returns.
    type Output;

    /// Calls the function. Returns `None`, without calling it, if an argument cannot be made.
    fn call_with_placeholders(self) -> Option<()>;
}

/// The shadow method of the method `Real`, which a path names. `Signature` only keeps the `impl`s apart.
pub trait ShadowOf<Real, Signature> {
    /// The first parameter of the shadow method's [`Call`].
    type Callee;
}

/// Implements [`ShadowOf`] for the shadow methods that take `&self` in place of `self`. `macros/src/parse/numbers.rs`
/// says why some do.
macro_rules! standing_back {
    ($([$($arg:ident)*])*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a, Shadow, Real, C, R, Kind, Own: 'a, $($arg),*> ShadowOf<Real, [(C, R, Kind, &'a Own, $($arg),*); 0]> for Shadow
        where
            Shadow: Fn(&'a Own, $($arg),*) -> Call<C, R, Takes<Own, Kind>>,
            Real: Fn(Own, $($arg),*) -> R,
        {
            type Callee = C;
        }
    )*};
}

standing_back!([] [A] [A B] [A B D] [A B D E]);

/// A function that a kernel calls by name, which may be another kernel.
///
/// For a call with two arguments, the checked copy calls `Target::of(f).with_2()`. If `f` is a kernel, rustc chooses
/// the inherent method, which gives a function without the launcher and without the `Result`. Otherwise it chooses the
/// method of [`Helper`], which gives `f` as it is.
pub struct Target<F, Signature>(PhantomData<(F, Signature)>);

impl<F, Signature> Target<F, Signature> {
    /// Wraps a function.
    pub fn of(_: F) -> Self {
        never()
    }
}

impl<F> Helper<F> for Target<F, ()> {}

macro_rules! arities {
    ($($arg:ident $kind:ident $with:ident)*) => {
        /// The methods of a [`Target`] that is not a kernel.
        #[expect(missing_docs, reason = "one for each number of arguments")]
        pub trait Helper<F>: Sized {
            $(fn $with(self) -> F { never() })*
        }

        arities!(@each [] $($arg $kind $with)*);
    };
    (@each [$($arg:ident $kind:ident)*] $($next:ident $next_kind:ident $with:ident $($rest:ident)*)?) => {
        #[diagnostic::do_not_recommend]
        impl<Function, Output, $($arg: PlaceholderArgument<$kind>, $kind),*> Reflect<(Output, $($arg, $kind),*)> for Function
        where
            Function: Fn($($arg),*) -> Output + Copy,
        {
            type Output = Output;

            fn call_with_placeholders(self) -> Option<()> {
                self($($arg::placeholder_argument()?),*);
                Some(())
            }
        }

        #[diagnostic::do_not_recommend]
        impl<Function: FnOnce($($arg),*) -> Output, Output, $($arg),*> PlaceholderArgument<fn($($arg),*) -> Output> for Function {
            fn placeholder_argument() -> Option<Self> {
                conjure_callable()
            }
        }

        #[diagnostic::do_not_recommend]
        impl<Shadow, Real, C, R, S: Gives<R, Q>, Q, $($arg),*> ShadowOf<Real, (C, R, S, Q, $($arg),*)> for Shadow
        where
            Shadow: Fn($($arg),*) -> Call<C, R, S>,
            Real: Fn($($arg),*) -> Q,
        {
            type Callee = C;
        }

        arities!(@kernel [$($arg)*] $($with)?);
        arities!(@next [$($arg $kind)* $($next $next_kind)?] $($with $($rest)*)?);
    };
    (@next $args:tt) => {};
    (@next $args:tt $with:ident $($rest:ident)*) => {
        arities!(@each $args $($rest)*);
    };
    (@kernel $args:tt) => {};
    (@kernel [$($arg:ident)*] $with:ident) => {
        impl<Function, Output, $($arg),*> Target<Function, fn($($arg),*) -> Output>
        where
            Function: Fn(&'static Inspector, $($arg),*) -> Result<Output>,
        {
            #[expect(missing_docs, reason = "see the type")]
            pub fn $with(self) -> fn($($arg),*) -> Output {
                never()
            }
        }
    };
}

arities! {
    A0 K0 with_0 A1 K1 with_1 A2 K2 with_2 A3 K3 with_3 A4 K4 with_4 A5 K5 with_5 A6 K6 with_6 A7 K7 with_7
    A8 K8 with_8 A9 K9 with_9 A10 K10 with_10 A11 K11 with_11 A12 K12 with_12 A13 K13 with_13 A14 K14 with_14
    A15 K15 with_15 A16 K16 with_16 A17 K17 with_17 A18 K18 with_18 A19 K19 with_19 A20 K20 with_20
    A21 K21 with_21 A22 K22 with_22 A23 K23 with_23 A24 K24 with_24 A25 K25 with_25 A26 K26 with_26
    A27 K27 with_27 A28 K28 with_28 A29 K29 with_29 A30 K30 with_30 A31 K31 with_31
}
