//! The passes between lowering and scheduling, in the order of [`Program::new`](crate::Program::new).
//! They do what LLVM cannot, and leave loads and stores of arrays to it.

pub(crate) mod atomics;
pub(crate) mod clearing;
pub(crate) mod dead_code;
mod exclusive;
pub(crate) mod flatten;
pub(crate) mod offsets;
pub(crate) mod promote;
pub(crate) mod ranges;
pub(crate) mod split;
pub(crate) mod totals;
pub(crate) mod unroll;
