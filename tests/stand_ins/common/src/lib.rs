//! The parts that the stand-ins for the CUDA and HIP drivers share. Each stand-in links its own copy, and so has its
//! own counts.
//!
//! A stand-in implements [`gpu::Gpu`], which loads and interprets one vendor's code. [`machine::Machine`] adds streams,
//! events and graphs to that, and the macros of [`api`] export them under the vendor's names.

pub mod api;
pub mod calls;
pub mod config;
mod events;
pub mod gpu;
mod graphs;
pub mod half;
pub mod machine;
pub mod memory;
mod peers;
pub mod pointers;
pub mod status;
