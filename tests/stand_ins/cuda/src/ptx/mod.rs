//! Reads PTX text.

mod body;
pub mod builder;
mod lex;
mod module;
pub mod operand;
pub mod types;

pub use module::parse;

/// A fault in the text is a message. The line is added once, at the top.
pub type Parsed<T> = Result<T, String>;
