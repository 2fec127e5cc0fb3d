//! The examples, as programs.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/devices.rs"]
mod devices;
mod hessian;
mod physics;
mod pipes;
mod rigid_solver;
mod vulkan;
