//! Recognises that two launches are of the same kernel, although their launchers differ in type.
//!
//! A kernel's function is generic over its launcher, so the closure that gives its tree has a different type for a
//! `Device` and for a `Stream`. Telling kernels apart by that closure would compile a kernel once for each. So the
//! macro declares a struct inside the kernel, with only the kernel's own generic parameters, and that struct's type
//! identifies the kernel.
//!
//! This fails for a kernel inside a generic `impl` or a trait, because the struct cannot have those outer parameters. A
//! macro cannot see whether there are any, but the name of a closure in the kernel shows them. Such a kernel gets no
//! identity.

use std::any::{TypeId, type_name_of_val};
use std::sync::OnceLock;

/// A static in each kernel, which remembers whether the kernel is outside any generic `impl` or trait.
pub struct Surroundings(OnceLock<bool>);

/// Returns the id of `T`. The address of this function stands for `T`, because no instantiation for another type has
/// the same code.
#[inline(never)]
fn type_id<T>() -> TypeId {
    typeid::of::<T>()
}

/// Returns whether the name of a closure shows no generic `impl` or trait around its function.
fn looks_plain(closure: &str) -> bool {
    closure.strip_suffix("::{{closure}}").is_some_and(|function| !function.contains(">::"))
}

/// Returns whether this rustc's type names show generic surroundings at all. Rust does not promise that, so both kinds
/// are tried.
fn names_show_surroundings() -> bool {
    struct Generic<T>(T);
    impl<T> Generic<T> {
        fn inherent() -> &'static str {
            type_name_of_val(&|| ())
        }
    }
    trait Provides {
        fn provided() -> &'static str {
            type_name_of_val(&|| ())
        }
    }
    impl Provides for u8 {}
    !looks_plain(Generic::<u8>::inherent()) && !looks_plain(u8::provided())
}

impl Surroundings {
    /// Returns the state in which the answer is not known yet.
    #[expect(clippy::new_without_default, reason = "it is for a static")]
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// Returns a number that only this instantiation of the kernel has, or `None` if the kernel has generic
    /// surroundings. `closure` is any closure inside the kernel. `Unnamed` has a slot for each type that `Instance` cannot
    /// name.
    #[inline]
    pub fn identity<Instance, Unnamed>(&self, _: Unnamed, closure: impl Fn()) -> Option<usize> {
        let is_plain = self.0.get_or_init(|| looks_plain(type_name_of_val(&closure)) && names_show_surroundings());
        is_plain.then_some(type_id::<(Instance, Unnamed)> as fn() -> TypeId as usize)
    }
}
