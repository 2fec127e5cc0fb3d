//! Tells that two calls are of one kernel, though their launchers differ in type.
//!
//! The closure that gives a kernel's tree is a new one for each type of launcher. A struct that is declared in the
//! kernel, with the kernel's own type parameters, is not. That struct cannot have those of an `impl` or a trait around
//! it, and a macro cannot see whether there are any, but the closure's name shows them.

use std::any::{TypeId, type_name_of_val};
use std::sync::OnceLock;

/// A static in each kernel: whether nothing around it is generic.
pub struct Surroundings(OnceLock<bool>);

/// Its address stands for the type, as no function for another type has the same code.
#[inline(never)]
fn type_id<T>() -> TypeId {
    typeid::of::<T>()
}

fn looks_plain(closure: &str) -> bool {
    closure.strip_suffix("::{{closure}}").is_some_and(|function| !function.contains(">::"))
}

/// Rust does not promise what a name holds, so this tries both kinds of generic surroundings.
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
    /// Not known yet.
    #[expect(clippy::new_without_default, reason = "it is for a static")]
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// A number that only this instance of the kernel has, if one can be found. `closure` is any in the kernel.
    #[inline]
    pub fn identity<Instance>(&self, closure: impl Fn()) -> Option<usize> {
        let is_plain = self.0.get_or_init(|| looks_plain(type_name_of_val(&closure)) && names_show_surroundings());
        is_plain.then_some(type_id::<Instance> as fn() -> TypeId as usize)
    }
}
