//! Lets many functions share one syntax tree.
//!
//! glam's API repeats itself. It has hundreds of swizzles, and `&a + b`, `2.0 * v` and `DVec3::from(v)` take hundreds
//! of `impl`s between them, because Rust wants one for each combination of types. `#[func]` on each would give each its
//! own tree and checked copy, which would make this crate half again as slow to build. So those functions are plain
//! Rust, and they lead a kernel to the tree of a generic `#[func]` that does the same work.

use crate::__private::{Call, Callee, Fact, Source};

/// Defines a generic function that is the whole body of each of several `impl`s of an operator or of `From`.
///
/// The function answers a reflection call as `impl $name<$other> for $ty`. The compiler makes that call only if some
/// `#[func]` implements the same trait for one of the same types, which the operators on values do.
macro_rules! shared_body {
    ($name:ident<$other:ty> for $ty:ty: $(#[$attr:meta])?
        fn $function:ident[$($generics:tt)*][$($generic:ident)*]($($arg:ident: $arg_ty:ty),*)
            -> $result:ty { $body:expr }) => {
        #[inline]
        $(#[$attr])?
        fn $function<$($generics)*>($($arg: $arg_ty),*) -> $result {
            use crate::__private::{answer_overload, function_fact, is_reflecting};

            #[crate::func]
            #[inline]
            $(#[$attr])?
            #[allow(clippy::extra_unused_type_parameters, reason = "it has those of the function around it")]
            fn body<$($generics)*>($($arg: $arg_ty),*) -> $result {
                $body
            }

            if is_reflecting() {
                let tree = || super::forward::source(function_fact(body::<$($generic),*>));
                return answer_overload::<$ty, $other, _>(stringify!($name), tree);
            }
            body::<$($generic),*>($($arg),*)
        }
    };
}
pub(super) use shared_body;

/// Registers a free function for kernels, with the tree of the `#[func]` called `$model`.
///
/// The two may differ only in their types of numbers, and must do no more than put their arguments in a struct. The
/// tree of such a function says nothing about those types.
macro_rules! same_tree {
    ($function:ident = $model:ident) => {
        const _: () = {
            use crate::__private::{QUADRILLE_FUNCS, Registration, linkme, type_id_of};

            #[linkme::distributed_slice(QUADRILLE_FUNCS)]
            #[linkme(crate = linkme)]
            static REGISTRATION: Registration = Registration::Plain(
                || type_id_of($function),
                || super::forward::source(crate::__private::function_fact($model)),
            );
        };
    };
}
pub(super) use same_tree;

/// Returns the tree of a `#[func]`, given the fact for a call of it.
pub(super) fn source(fact: Fact) -> Source {
    match fact {
        Fact::Func(describe) => describe(),
        _ => unreachable!("the library shares only the trees of `#[func]`s"),
    }
}

/// Returns the fact for a call of a method, given the result of its shadow method.
pub(super) fn fact_of<C: Callee, R, S>(_: Call<C, R, S>) -> Fact {
    C::fact()
}
