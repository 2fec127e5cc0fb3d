//! What the stand-ins for the GPU drivers share. Each links a copy, and so has its own counts.

pub mod calls;
mod events;
mod graphs;
pub mod half;
pub mod machine;
mod peers;
pub mod pointers;
pub mod status;
