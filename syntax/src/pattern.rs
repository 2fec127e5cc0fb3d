//! Patterns.

use serde::{Deserialize, Serialize};

use crate::{Expr, Passing, Variable};

/// A pattern.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Pattern {
    /// `_`
    Any,
    /// `x`, `mut x`, `ref x` or `x @ inner`.
    Bind {
        /// The variable that it defines.
        variable: Variable,
        /// Whether it is `mut x`.
        mutable: bool,
        /// Whether it is `ref x` or `ref mut x`.
        passing: Passing,
        /// What the value must match as well.
        inner: Box<Pattern>,
    },
    /// A literal or a constant. Literals take the type of what they match.
    Equal(Box<Expr>),
    /// `a..b` with either end optional, or `a..=b` if the flag is set.
    Range(Option<Box<Expr>>, Option<Box<Expr>>, bool),
    /// A tuple or an array: the patterns before a `..`, and those after it.
    Parts(Vec<Pattern>, Vec<Pattern>),
    /// `Variant(a, .., z)`: the last name of the path, and the same.
    Numbered(String, Vec<Pattern>, Vec<Pattern>),
    /// `Variant { x: a, .. }`: the last name of the path, and the fields.
    Named(String, Vec<(String, Pattern)>),
    /// `Variant`
    Unit(String),
    /// `&inner`
    Deref(Box<Pattern>),
    /// Alternatives, which bind the same variables.
    Or(Vec<Pattern>),
}

impl Pattern {
    /// The variables that it binds, each with whether it is `mut` and how it is passed.
    pub fn bindings(&self) -> Vec<(Variable, bool, Passing)> {
        match self {
            Self::Any | Self::Equal(_) | Self::Range(..) | Self::Unit(_) => Vec::new(),
            Self::Bind { variable, mutable, passing, inner } => {
                [(*variable, *mutable, *passing)].into_iter().chain(inner.bindings()).collect()
            }
            Self::Parts(before, after) | Self::Numbered(_, before, after) => {
                before.iter().chain(after).flat_map(Self::bindings).collect()
            }
            Self::Named(_, fields) => fields.iter().flat_map(|(_, field)| field.bindings()).collect(),
            Self::Deref(inner) => inner.bindings(),
            Self::Or(options) => options.first().map_or(Vec::new(), Self::bindings),
        }
    }
}
