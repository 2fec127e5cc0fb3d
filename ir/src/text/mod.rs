//! The text form of the IR, which `docs/ir.md` describes. Dumps, plans and the tests of the passes use it.
//!
//! [`KernelIr::text`](crate::KernelIr::text) prints a kernel, and [`parse`] reads it back. The text holds everything
//! that the code depends on. Only the host's function that formats a message cannot be written down, so a parsed
//! message keeps just the number of its scalars.

mod declarations;
mod parse;
mod print;
mod tokens;

use std::fmt::Debug;

use serde::Deserialize;
use serde::de::IntoDeserializer;

pub use self::parse::parse;
pub(crate) use self::print::describe;
pub use self::tokens::{ParseError, parse_constant};

/// Returns the word for a variant of an enum, such as `mul_add` for `MulAdd`.
fn word_for(variant: &impl Debug) -> String {
    let mut word = String::new();
    for letter in format!("{variant:?}").chars().take_while(char::is_ascii_alphanumeric) {
        word.extend((letter.is_uppercase() && !word.is_empty()).then_some('_'));
        word.push(letter.to_ascii_lowercase());
    }
    word
}

/// Returns the variant for which [`word_for`] gives `word`, if that variant holds no data.
fn variant_for<'a, T: Deserialize<'a>>(word: &'a str) -> Option<T> {
    T::deserialize(IntoDeserializer::<serde::de::value::Error>::into_deserializer(word)).ok()
}
