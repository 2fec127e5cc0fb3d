//! The exported driver functions. A pointer that is not null must be valid as NVIDIA's API describes.

pub mod devices;
mod graphs;
pub mod memory;
pub mod modules;
pub mod streams;
