//! The exported functions. A pointer that is not null must be valid as HIP's API describes.

mod devices;
mod graphs;
mod memory;
mod modules;
mod streams;
