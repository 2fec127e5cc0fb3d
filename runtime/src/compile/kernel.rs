//! The description of a kernel that `#[kernel]` hands to the runtime at each call.

use quadrille_ir::lower::Options;
use quadrille_ir::source::Describe;

/// A kernel as `#[kernel]` describes it, before it is specialised on its arguments.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    /// The kernel's name.
    pub name: &'static str,
    /// The names of its parameters.
    pub params: &'static [&'static str],
    /// The options in its attribute.
    pub options: Options,
    /// The function that produces its syntax tree.
    pub describe: Describe,
    /// An address that identifies the kernel on every type of launcher. If it is `None`, the address of `describe` is
    /// used, which identifies the kernel on one type of launcher only.
    pub identity: Option<usize>,
}
