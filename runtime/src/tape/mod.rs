//! The launchers that differentiate the kernels which they run: [`Tape`] in reverse mode, and [`Tangents`] in forward
//! mode. The crate `ir` makes their kernels, and this layer launches those and keeps their arrays.
//!
//! Both are a `Session`, which knows each array that it has met as a *slot*, and which slots are active. It cuts each
//! launch into calls of pieces, and hands those and all other writes to its `Mode`.
//!
//! | File | Job |
//! |---|---|
//! | `session`, `scalars` | Follow what is active, through launches and other writes |
//! | `foreign` | Finds the writes of other libraries |
//! | `target`, `call` | Hold a tape's memory, and launch a piece or its derivative |
//! | `history` | Keeps the old contents of arrays that an adjoint needs |
//! | `record`, `sweep` | Are reverse mode, on the way there and on the way back |
//! | `forward` | Is forward mode |
//! | `check` | Compares adjoints with finite differences |
//! | `public` | Has what users call |

mod call;
mod check;
mod foreign;
mod forward;
mod history;
mod public;
mod record;
mod scalars;
mod session;
mod sweep;
mod target;

pub use self::public::{Gradients, Tangents, Tape, TapeMemory, check_gradients};
