//! What the stand-ins for the GPU drivers share. Each links a copy, and so has its own counts.

pub mod calls;
pub mod half;
pub mod pointers;
pub mod status;
