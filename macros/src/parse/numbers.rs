//! Keeps the methods of numbers apart from a user's trait that has the same names, such as `trait Real { fn sqrt(self) }`.
//!
//! For `x.sqrt()` on an `f32`, Rust prefers the inherent method to the trait's. But the shadow method of `f32::sqrt` is
//! in a trait too, so the two shadow methods would be ambiguous. The user's one therefore *stands back*: it takes
//! `&self`, which rustc tries only after `self`. That has two consequences.
//!
//! - The arguments of `Real::sqrt(x)` do not fit the shadow method. So such a path is treated as a function value, which
//!   ties it to its shadow method without a call.
//! - On a `&f32`, rustc now finds the user's shadow method first. The witness notices that the real call does not reach
//!   the trait, and takes the number's own method instead (`src/support/resolution.rs`).

use quadrille_syntax::builtin::{self, Methods};

/// Returns the trait in `src/support/methods.rs` that has the shadow method of the number type's own method `name`.
pub(super) fn home(number: &str, name: &str) -> Option<&'static str> {
    let homes: &[&str] = match number {
        "f32" | "f64" if builtin::MATHS_METHODS.contains(&name) => return Some("MathsMethods"),
        "f32" | "f64" => &["NumberMethods", "FloatMethods"],
        "i8" | "i16" | "i32" | "i64" | "isize" => &["NumberMethods", "IntMethods", "SignedMethods"],
        "u8" | "u16" | "u32" | "u64" | "usize" => &["NumberMethods", "IntMethods", "UnsignedMethods"],
        _ => &[],
    };
    let Methods { number, float_operation, float, int, .. } = Methods::named(name);
    let listed = [
        number.map(|it| it.traits()),
        float_operation.map(|it| it.traits()),
        float.map(|it| it.traits()),
        int.map(|it| it.traits()),
    ];
    listed.into_iter().flatten().flatten().copied().find(|home| homes.contains(home))
}

/// Returns whether some type of number has a method `name`, so that a trait's shadow method of that name stands back.
pub(crate) fn is_of_numbers(name: &syn::Ident) -> bool {
    let name = name.to_string();
    ["f32", "i32", "u32"].iter().any(|number| home(number, &name).is_some())
}
