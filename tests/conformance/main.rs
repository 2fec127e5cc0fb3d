//! The conformance suite: each case is written once, and runs on every device that is available.

#[macro_use]
mod harness;
#[macro_use]
mod like_std;

mod accumulation;
mod algorithms;
mod arithmetic;
mod arrays;
mod arrays_as_slices;
mod atomics;
mod behind_faults;
mod blocks;
mod bounds;
mod called_algorithms;
mod changes;
mod clearing;
mod closures;
mod collectives;
mod control;
mod countdowns;
mod counted_whiles;
mod delay;
mod determinism;
#[path = "../common/devices.rs"]
mod devices;
mod evaluation;
mod extremes;
mod factorisations;
mod fast_math;
mod faults;
mod finds;
mod functions;
mod fusion;
mod gathers;
mod geometry;
mod glam_methods;
mod gpu_mappings;
mod gradients;
mod graphs;
mod half;
mod hash_grid;
mod hessian;
mod host_state;
mod independence;
mod indices;
mod iterators;
mod kernel_args;
mod kernel_calls;
mod kernel_results;
mod lacking;
mod large_arguments;
mod large_matrices;
mod linalg;
mod lists;
mod locks;
mod loops;
mod maths;
#[path = "../common/matrices.rs"]
mod matrices;
mod memory;
mod neighbours;
mod operators;
mod options;
mod panics;
mod patterns;
mod precompile;
mod products;
mod profiler;
// rustfmt would move the comments that mark its lines.
#[rustfmt::skip]
mod races;
mod random;
mod reductions;
// rustfmt would move the comments that mark its lines.
#[rustfmt::skip]
mod refusals;
mod repeats;
mod resolution;
mod rivals;
mod rounds;
mod row_loops;
mod schedules;
mod shared_limit;
mod slices;
mod sort;
mod sparse;
mod spellings;
mod stencils;
mod streams;
mod structs;
mod tiles;
mod values;
mod views;
mod waits;
mod whole_stores;
mod wrappers;
