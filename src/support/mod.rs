//! The items that the code emitted by `#[kernel]`, `#[func]` and the derives refers to. None of them is for users.
//!
//! The macros emit a *checked copy* of each body, which rustc type-checks and which never runs. The documentation of
//! `quadrille-macros` shows an example. This module has the functions that the copy calls, and the code that turns the
//! types that rustc inferred for it into the [`Fact`]s that lowering reads. Start with `slot.rs`.
//!
//! | Files | What they find out |
//! |---|---|
//! | `slot`, `record`, `arrays`, `pattern`, `message` | Types, constants, variants and the formatting of messages |
//! | `function`, `callable` | Which `#[func]` or built-in a free function is |
//! | `overload`, `clone` | Which `#[func]` is behind an operator, a conversion or `clone` |
//! | `methods`, `views`, `standard` | Which of std's methods and functions kernels have |
//! | `missing` | Why a kernel cannot call a method |
//! | `indices` | The type of an index that nothing else decides |
//! | `resolution`, `rivals` | Whether a call reaches the method that its shadow method belongs to |
//! | `identity` | Whether two launches are of the same kernel |

/// Gives kernels some of std's methods, from bodies that are written in the language. It declares a trait and
/// implements it, but emits only the shadow methods, so the host still calls std's own. The trait's arguments are those
/// parameters of the `impl` that the signatures name.
macro_rules! std_methods {
    ($(#[$attr:ident])? $name:ident $(<$($param:ident),*>)?, impl[$($generics:tt)*] for $ty:ty:
        $(fn $method:ident $([$($own:tt)*])? ($($params:tt)*) -> $result:ty $(where [$($bounds:tt)*])? { $($body:tt)* })*
    ) => {
        #[crate::func(__shadows_only)]
        $(#[$attr])?
        impl<$($generics)*> $name $(<$($param),*>)? for $ty {
            $(fn $method $(<$($own)*>)? ($($params)*) -> $result $(where $($bounds)*)? { $($body)* })*
        }
    };
}

mod arrays;
mod callable;
mod clone;
mod function;
mod identity;
mod indices;
mod message;
pub mod methods;
mod missing;
mod overload;
mod pattern;
mod record;
mod resolution;
mod rivals;
mod slot;
mod standard;
mod views;

pub use linkme;
pub use quadrille_ir::source::{Fact, Source};
pub use quadrille_ir::{Components, Impls, Record, Type, Variant};
pub use quadrille_macros::func;
pub use quadrille_runtime::{
    Arguments, At, Fields, Kernel, KernelArgs, KernelValue, Launcher, Lendable, Member, Mirror, Placeholder, Result,
    Returned, embed_pack, host_call, inspect, launch, launch_for_value,
};

pub use self::callable::Target;
pub use self::clone::into_of;
pub use self::function::{QUADRILLE_FUNCS, Registration, answer_reflection, is_reflecting, type_id_of};
pub use self::identity::Surroundings;
pub use self::indices::{Indexed, index_of};
pub use self::message::{Never, joined, panics, prints, rebuild, shown};
pub use self::missing::HasFunc;
pub use self::overload::{Conversion, answer_overload, at, compared, compared_to, left, only, right, target, updated};
pub use self::pattern::{matched, unit, variant};
pub use self::record::{Implicit, NoDefault, NoDeref, NoImplicit, Struct, is_value, skipped_field};
pub use self::resolution::{Here, answer_call, gives, method_value, once, real_call, real_path, same_result};
pub use self::rivals::{Answers, Inference, NoReceiver, Opaque, OpaqueFn, Silent, Takes, takes};
pub use self::slot::*;
pub use self::standard::{of_iterator, traits, with_items};
pub use self::views::{Elements, Outcome};

/// The traits that the host's copy of a `#[func]` imports, if it may reach an array.
pub mod on_host {
    pub use super::indices::{AsWritten as _, TakesIndex as _};
    pub use super::views::{Axes as _, NotAResult as _, Rows as _, Slices as _, Whole as _};
}

/// Returns the options that a kernel's attribute asks for.
#[inline]
pub fn options(fast_math: bool, unchecked: bool) -> quadrille_ir::lower::Options {
    quadrille_ir::lower::Options { fast_math, unchecked, ..Default::default() }
}
