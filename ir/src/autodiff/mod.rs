//! Automatic differentiation, as transformations from IR to IR.
//!
//! The code that is differentiated is called the *primal*. Each of its floats that depends on an input and affects an
//! output is *active*, and so is each buffer that holds one. An active buffer has a *twin* of the same shape for its
//! derivatives. In forward mode those are *tangents*, which are computed beside the primal. In reverse mode they are
//! *adjoints*, which are computed by going through the primal backwards.
//!
//! There are two ways in:
//!
//! - [`Split`] cuts a whole kernel into *pieces*, each of which is one parallel loop or one stretch of serial code.
//!   The runtime launches the pieces in turn, and saves the arrays that an adjoint will need before a later piece
//!   overwrites them. [`Split::differentiate`] makes the kernels that compute each piece's derivative.
//! - `take_nested` takes the derivatives that a kernel asks for itself, when lowering ends.
//!
//! Both leave ordinary lowered IR, so every later check and optimisation applies to it.
//!
//! | File | Job |
//! |---|---|
//! | `split`, `derivative` | Cut a kernel into pieces, and assemble the kernels of one piece |
//! | `sharing`, `phases`, `promote`, `extremes` | Deal with the memory that the iterations of a parallel loop have in common |
//! | `activity`, `markers` | Find what is active, given what the user has detached or has a rule for |
//! | `partials` | Gives the derivative of each operation |
//! | `tangent` | Is forward mode |
//! | `structure`, `reverse` | Remove breaks, and then do reverse mode |

mod activity;
mod context;
mod derivative;
mod elementwise;
mod extremes;
mod formula;
mod markers;
mod nested;
mod partials;
mod phases;
mod promote;
mod reverse;
mod sharing;
mod split;
mod structure;
mod tangent;

pub use self::derivative::{Derivative, Extra, LogShape, Pass, PieceKernels};
pub use self::elementwise::{Elementwise, elementwise};
pub use self::formula::Formula;
pub use self::nested::Nested;
pub(crate) use self::nested::take_nested;
pub use self::split::{Piece, Rounds, Slab, Split, Step};

/// The way in which derivatives pass through the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From the inputs to the outputs.
    Forward,
    /// From the outputs to the inputs.
    Reverse,
}
