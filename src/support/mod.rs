//! What the expansions of the macros use. None of it is offered to users.

/// Declares a trait that gives kernels some of std's methods, and implements it in the language. Only the
/// companions are kept.
macro_rules! std_methods {
    ($name:ident $(<$param:ident>)?, impl[$($generics:tt)*] for $ty:ty:
        $($(#[$attr:ident])? fn $method:ident $([$($own:tt)*])? ($($params:tt)*) -> $result:ty { $($body:tt)* })*
    ) => {
        #[crate::func(__companions)]
        #[allow(missing_docs, clippy::wrong_self_convention, reason = "each stands for std's method of that name")]
        pub trait $name $(<$param>)?: Sized {
            $(fn $method $(<$($own)*>)? ($($params)*) -> $result;)*
        }

        #[crate::func(__companions)]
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
pub use quadrille_ir::{Record, Type, Variant};
pub use quadrille_runtime::{
    Arguments, At, Blank, Kernel, KernelArgs, KernelValue, Launcher, Member, Result, host_call, launch,
};

pub use self::callable::Target;
pub use self::clone::into_of;
pub use self::function::{QUADRILLE_FUNCS, Registration, answer_probe, is_probing, type_id_of};
pub use self::identity::Surroundings;
pub use self::message::{Never, joined, panics, prints, rebuild, shown};
pub use self::overload::{Conversion, answer_overload, at, compared, compared_to, left, only, right, target};
pub use self::pattern::{matched, unit, variant};
pub use self::record::{NoDeref, Struct, is_value};
pub use self::resolution::{Here, answer_call, gives, once, real_call, real_path, same_result};
pub use self::rivals::{Answers, Inference, Takes, takes};
pub use self::slot::*;

/// A kernel's options.
#[inline]
pub fn options(fast_math: bool, unchecked: bool) -> quadrille_ir::lower::Options {
    quadrille_ir::lower::Options { fast_math, unchecked, ..Default::default() }
}
