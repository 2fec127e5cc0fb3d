//! Calls that are made only to find a callee's tree.

use std::marker::PhantomData;

use quadrille_runtime::{Blank, Inspector, Result};

use super::never;

/// A type of which such a call can make an argument.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a function in a kernel",
    note = "a `#[func]` takes values, arrays, structs of arrays, closures, and references to them",
    note = "derive `KernelValue` or `KernelArgs` for a struct, and bound a type parameter by one of them"
)]
pub trait Filler<Kind>: Sized {
    /// Any value, if one can be made.
    fn filler() -> Option<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: Blank> Filler<()> for T {
    fn filler() -> Option<Self> {
        Some(T::blank())
    }
}

/// A value of a function's type, of a closure's in the checked copy, or of a reference to something callable. Any other
/// closure comes from a function without `#[func]`, and may own something.
fn conjure_callable<F>() -> Option<F> {
    /// A reference that can be followed any number of times.
    struct Loop(#[expect(dead_code, reason = "it is only pointed to")] &'static Loop);
    static LOOP: Loop = Loop(&LOOP);
    let is_reference = std::any::type_name::<F>().starts_with('&') && size_of::<F>() == size_of::<&Loop>();
    let fits = (size_of::<F>() == 0 || is_reference) && !std::mem::needs_drop::<F>();
    // SAFETY: a callable of no size that needs no drop has no state and owns nothing. A reference is aligned, not
    // null, and leads to such references for ever. Neither is used: the callee answers and returns at once.
    fits.then(|| unsafe { std::mem::transmute_copy(&&LOOP) })
}

/// A function that takes `Args`, and so can be called with blank ones.
#[diagnostic::on_unimplemented(
    message = "this function cannot be called in a kernel",
    note = "a kernel calls `#[func]`s, which take values, arrays, structs of arrays, closures, and references to them",
    note = "derive `KernelValue` or `KernelArgs` for a struct, and bound a type parameter by one of them"
)]
pub trait Probe<Args>: Copy {
    /// What it returns.
    type Output;

    /// Calls it, if its arguments can be made.
    fn call_blank(self) -> Option<()>;
}

/// A function that a kernel calls by name. If it is a kernel, `with_2` gives it without its launcher,
/// as a function of 2 arguments. If not, the method of [`Helper`] is chosen, and gives it as it is.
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
        /// See [`Target`].
        #[expect(missing_docs, reason = "one for each number of arguments")]
        pub trait Helper<F>: Sized {
            $(fn $with(self) -> F { never() })*
        }

        arities!(@each [] $($arg $kind $with)*);
    };
    (@each [$($arg:ident $kind:ident)*] $($next:ident $next_kind:ident $with:ident $($rest:ident)*)?) => {
        #[diagnostic::do_not_recommend]
        impl<Function, Output, $($arg: Filler<$kind>, $kind),*> Probe<(Output, $($arg, $kind),*)> for Function
        where
            Function: Fn($($arg),*) -> Output + Copy,
        {
            type Output = Output;

            fn call_blank(self) -> Option<()> {
                self($($arg::filler()?),*);
                Some(())
            }
        }

        #[diagnostic::do_not_recommend]
        impl<Function: FnOnce($($arg),*) -> Output, Output, $($arg),*> Filler<fn($($arg),*) -> Output> for Function {
            fn filler() -> Option<Self> {
                conjure_callable()
            }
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
        impl<Function, $($arg),*> Target<Function, fn($($arg),*)>
        where
            Function: Fn(&'static Inspector, $($arg),*) -> Result<()>,
        {
            #[expect(missing_docs, reason = "see the type")]
            pub fn $with(self) -> fn($($arg),*) {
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
