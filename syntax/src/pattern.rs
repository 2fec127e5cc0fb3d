//! The patterns of the syntax tree, as they appear in `let`, `match`, `for` and parameters.
//!
//! The methods here answer the questions about a pattern that need no types, such as which variables it binds.

use serde::{Deserialize, Serialize};

use crate::{Expr, Passing, SlotIndex, Variable};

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
    /// A literal, which takes the type of what it matches.
    Equal(Box<Expr>),
    /// `a..b` with either end optional, or `a..=b` if the flag is set.
    Range(Option<Box<Expr>>, Option<Box<Expr>>, bool),
    /// A tuple: the patterns before a `..`, and those after it.
    Parts(Vec<Pattern>, Vec<Pattern>),
    /// An array or a slice: the patterns before a `..` and, if there is a `..`, those after it.
    Slice(Vec<Pattern>, Option<Vec<Pattern>>),
    /// `rest @ ..`, with the pattern that binds `rest`. It is the first of the patterns after a slice's `..`.
    Rest(Box<Pattern>),
    /// `Variant(a, .., z)`: the path, the patterns before a `..`, and those after it.
    Numbered(Path, Vec<Pattern>, Vec<Pattern>),
    /// `Variant { x: a, .. }`: the path, and the fields.
    Named(Path, Vec<(String, Pattern)>),
    /// A constant, or a variant that has no fields.
    Unit(Path),
    /// `&inner`
    Deref(Box<Pattern>),
    /// `inner: Type`, with the names of the types that `Type` holds references to.
    Typed(Box<Pattern>, Vec<String>),
    /// Alternatives, which bind the same variables.
    Or(Vec<Pattern>),
}

/// The path of a struct, a variant or a constant. If both fields are `None`, the path is of a type that has only one
/// variant.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Path {
    /// The slot of what rustc resolved the path to.
    pub slot: Option<SlotIndex>,
    /// The path's last segment, if it follows the name of a type. `use .. as` cannot have renamed such a segment.
    pub name: Option<String>,
}

impl Pattern {
    /// Returns the patterns directly inside this pattern, in the order in which they are written.
    pub fn children(&self) -> Vec<&Self> {
        match self {
            Self::Any | Self::Equal(_) | Self::Range(..) | Self::Unit(_) => Vec::new(),
            Self::Bind { inner, .. } | Self::Deref(inner) | Self::Typed(inner, _) | Self::Rest(inner) => vec![inner],
            Self::Parts(before, after) | Self::Numbered(_, before, after) => before.iter().chain(after).collect(),
            Self::Slice(before, after) => before.iter().chain(after.iter().flatten()).collect(),
            Self::Named(_, fields) => fields.iter().map(|(_, field)| field).collect(),
            Self::Or(options) => options.iter().collect(),
        }
    }

    fn children_mut(&mut self) -> Vec<&mut Self> {
        match self {
            Self::Any | Self::Equal(_) | Self::Range(..) | Self::Unit(_) => Vec::new(),
            Self::Bind { inner, .. } | Self::Deref(inner) | Self::Typed(inner, _) | Self::Rest(inner) => vec![inner],
            Self::Parts(before, after) | Self::Numbered(_, before, after) => before.iter_mut().chain(after).collect(),
            Self::Slice(before, after) => before.iter_mut().chain(after.iter_mut().flatten()).collect(),
            Self::Named(_, fields) => fields.iter_mut().map(|(_, field)| field).collect(),
            Self::Or(options) => options.iter_mut().collect(),
        }
    }

    /// Returns the variables that the pattern binds, each with whether it is `mut` and how it is passed.
    pub fn bindings(&self) -> Vec<(Variable, bool, Passing)> {
        match self {
            Self::Bind { variable, mutable, passing, inner } => {
                [(*variable, *mutable, *passing)].into_iter().chain(inner.bindings()).collect()
            }
            Self::Or(options) => options.first().map_or(Vec::new(), Self::bindings),
            _ => self.children().into_iter().flat_map(Self::bindings).collect(),
        }
    }

    /// Returns whether the pattern holds a `|` that binds variables.
    pub fn binds_alternatives(&self) -> bool {
        match self {
            Self::Or(_) => !self.bindings().is_empty(),
            _ => self.children().into_iter().any(Self::binds_alternatives),
        }
    }

    /// Returns the length of [`Pattern::alternatives`] without building the list. The count saturates.
    pub fn alternative_count(&self) -> usize {
        let counts = self.children().into_iter().map(Self::alternative_count);
        match self {
            Self::Or(_) => counts.fold(0, usize::saturating_add),
            _ => counts.fold(1, usize::saturating_mul),
        }
    }

    /// Returns the patterns without `|` that this pattern stands for, in the order in which Rust tries them. For `(0 |
    /// 1, 2 | 3)` they are `(0, 2)`, `(0, 3)`, `(1, 2)` and `(1, 3)`.
    pub fn alternatives(&self) -> Vec<Self> {
        if let Self::Or(options) = self {
            return options.iter().flat_map(Self::alternatives).collect();
        }
        let mut wholes = vec![self.clone()];
        for (position, child) in self.children().into_iter().enumerate() {
            let options = child.alternatives();
            let with_each_option = |whole: &Self| {
                let with = |option: &Self| {
                    let mut whole = whole.clone();
                    *whole.children_mut()[position] = option.clone();
                    whole
                };
                options.iter().map(with).collect::<Vec<_>>()
            };
            wholes = wholes.iter().flat_map(with_each_option).collect();
        }
        wholes
    }
}
