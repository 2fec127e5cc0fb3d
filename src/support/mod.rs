//! What the expansions of the macros use. None of it is offered to users.

mod function;
mod message;
pub mod methods;
mod slot;

pub use linkme;
pub use quadrille_ir::source::{Fact, Source};
pub use quadrille_runtime::{Arguments, At, Kernel, Launcher, Result, host_call, launch};

pub use self::function::{QUADRILLE_FUNCS, Registration, answer_probe, is_probing, type_id_of};
pub use self::message::{joined, panics, prints, rebuild, shown};
pub use self::slot::*;

/// A kernel's options.
#[inline]
pub fn options(fast_math: bool, unchecked: bool) -> quadrille_ir::lower::Options {
    quadrille_ir::lower::Options { fast_math, unchecked, ..Default::default() }
}
