//! The items that the code emitted by `#[kernel]`, `#[func]` and the derives refers to. None of them is for users.
//!
//! The macros emit a *checked copy* of each body, which rustc type-checks and which never runs. The documentation of
//! `quadrille-macros` shows an example. This module has the functions that the copy calls, and the code that turns the
//! types that rustc inferred for it into the [`Fact`]s that lowering reads. Start with `slot.rs`.
//!
//! | Files | What they find out |
//! |---|---|
//! | `slot`, `record`, `pattern`, `message` | Types, constants, variants and the formatting of messages |
//! | `function`, `callable` | Which `#[func]` or built-in a free function is |
//! | `overload`, `clone` | Which `#[func]` is behind an operator, a conversion or `clone` |
//! | `methods`, `checked`, `option`, `views` | Which of std's methods kernels have |
//! | `resolution`, `rivals` | Whether a call reaches the method that its shadow method belongs to |
//! | `identity` | Whether two launches are of the same kernel |

/// Gives kernels some of std's methods, from bodies that are written in the language. It declares a trait and
/// implements it, but emits only the shadow methods, so the host still calls std's own.
macro_rules! std_methods {
    ($name:ident $(<$param:ident>)?, impl[$($generics:tt)*] for $ty:ty:
        $($(#[$attr:ident])? fn $method:ident $([$($own:tt)*])? ($($params:tt)*) -> $result:ty { $($body:tt)* })*
    ) => {
        #[crate::func(__shadows_only)]
        #[allow(missing_docs, clippy::wrong_self_convention, reason = "each stands for std's method of that name")]
        pub trait $name $(<$param>)?: Sized {
            $(fn $method $(<$($own)*>)? ($($params)*) -> $result;)*
        }

        #[crate::func(__shadows_only)]
        #[allow(clippy::all, reason = "it would suggest the very methods that these define")]
        impl<$($generics)*> $name $(<$param>)? for $ty {
            $($(#[$attr])? fn $method $(<$($own)*>)? ($($params)*) -> $result { $($body)* })*
        }
    };
}

mod callable;
mod checked;
mod clone;
mod function;
mod identity;
mod message;
pub mod methods;
mod option;
mod overload;
mod pattern;
mod record;
mod resolution;
mod rivals;
mod slot;
pub mod views;

pub use linkme;
pub use quadrille_ir::source::{Fact, Source};
pub use quadrille_ir::{Components, Record, Type, Variant};
pub use quadrille_runtime::{
    Arguments, At, Fields, Kernel, KernelArgs, KernelValue, Launcher, Member, Placeholder, Result, host_call, inspect,
    launch, launch_for_value,
};

pub use self::callable::Target;
pub use self::clone::into_of;
pub use self::function::{QUADRILLE_FUNCS, Registration, answer_reflection, is_reflecting, type_id_of};
pub use self::identity::Surroundings;
pub use self::message::{Never, joined, panics, prints, rebuild, shown};
pub use self::overload::{Conversion, answer_overload, at, compared, compared_to, left, only, right, target};
pub use self::pattern::{matched, unit, variant};
pub use self::record::{NoDefault, NoDeref, Struct, is_value, skipped_field};
pub use self::resolution::{Here, answer_call, gives, once, real_call, real_path, same_result};
pub use self::rivals::{Answers, Inference, Takes, takes};
pub use self::slot::*;

/// Returns the options that a kernel's attribute asks for.
#[inline]
pub fn options(fast_math: bool, unchecked: bool) -> quadrille_ir::lower::Options {
    quadrille_ir::lower::Options { fast_math, unchecked, ..Default::default() }
}
