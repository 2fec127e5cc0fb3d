//! The analyses. Each answers one kind of question about code, and changes nothing.
//!
//! | Analysis | Question |
//! |---|---|
//! | [`Loops`] | In which loop does a value change? |
//! | [`affine`] | Is an index a sum of terms, and what is it a multiple of? |
//! | [`Ranges`], `Conditions` | Between which bounds does an integer lie? |
//! | `Numbering` | Which values of an iteration are certain to be equal? |
//! | `Dependence` | Can two iterations of a parallel loop touch the same element? |
//! | [`Divergence`] | Which values differ between threads that run together? |
//!
//! They depend on the IR alone. A pass that has such a question asks here, rather than working out the answer itself.

pub mod affine;
mod dependence;
mod divergence;
mod loops;
mod numbering;
mod ranges;

pub(crate) use self::dependence::{Between, Dependence, Meetings, Question};
pub use self::divergence::{Divergence, Variation};
pub use self::loops::Loops;
pub(crate) use self::numbering::{Numbering, Numbers};
pub(crate) use self::ranges::Conditions;
pub use self::ranges::{Interval, Ranges};
