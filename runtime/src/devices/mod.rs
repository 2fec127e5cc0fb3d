//! The devices. Each has a function `open`, which returns an implementation of [`Backend`](crate::backend::Backend).
//!
//! `cpu` runs compiled code and `check` interprets the IR. Both keep their arrays in host memory, so they share the
//! back end in `host`. `gpu` is the back end for both NVIDIA and AMD.

pub(crate) mod check;
pub(crate) mod cpu;
pub(crate) mod gpu;
mod host;
mod print_log;

pub(crate) use self::host::halt;
