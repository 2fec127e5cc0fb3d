//! The conformance suite: each case is written once, and runs on every device that is available.

#[macro_use]
mod harness;

mod arithmetic;
mod arrays;
mod atomics;
mod blocks;
mod collectives;
mod control;
#[path = "../common/devices.rs"]
mod devices;
mod fast_math;
mod faults;
mod finds;
mod functions;
mod hessian;
mod large_arguments;
mod loops;
mod maths;
mod panics;
mod reductions;
// rustfmt would move the comments that mark its lines.
#[rustfmt::skip]
mod refusals;
mod shared_limit;
mod values;
