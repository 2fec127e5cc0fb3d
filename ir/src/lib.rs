//! Internal to Quadrille, with no stable interface: the IR, and everything that happens to a
//! kernel before LLVM sees it.
//!
//! [`lower`](lower::lower) specialises a kernel's tree on its constants, [`Program::new`] optimises
//! it and splits it into tasks, and [`schedule`] turns those into the [`Stage`](schedule::Stage)s
//! of one kind of device. [`interpret`] runs it instead, as lowering left it.
//!
//! # What the IR means
//!
//! - A [`Value`] is one [`Scalar`], defined once. Tuples and arrays are taken apart by lowering.
//! - A [`Region`] runs its statements in order, then takes its [`Exit`]. Control flow is
//!   structured: the only jump leaves an enclosing [`Op::Block`].
//! - A value is visible in the rest of its region and in the regions nested there. It leaves
//!   through an exit. Constants and inputs are visible everywhere.
//! - [`Pure`] operations are total, so they can be moved or dropped freely. Whatever faults in
//!   Rust has an [`Op::Check`] before it.
//! - Memory is a set of [`Buffer`]s of scalars. An access is in bounds, because a check came
//!   before it or the kernel is `unchecked`. No pass forwards a store to a load, except in
//!   variables that only one thread can see.

#![forbid(unsafe_code)]

pub mod analysis;
mod builder;
mod collective;
mod error;
mod fault;
mod host;
mod identity;
pub mod interpret;
pub mod limits;
pub mod lower;
mod message;
mod module;
mod names;
mod passes;
mod program;
mod pure;
mod scalar;
pub mod schedule;
mod shared;
pub mod source;
mod stmt;
mod text;
mod types;
mod verify;

pub use collective::{Collective, CollectiveKind, Scope};
pub use error::{CompileError, Location};
pub use fault::{FaultKind, FaultSite, Shape, record};
pub use host::{HostProgram, Register};
pub use message::{Format, Message, Print, log};
pub use module::{Buffer, BufferData, Def, Label, Loc, Module, Site, Storage, Value};
pub use names::{Record, Variant};
pub use program::{Count, Flow, Program, Task};
pub use pure::Pure;
pub use scalar::{Const, Scalar};
pub use shared::{SharedArena, SharedItem};
pub use stmt::{Exit, Fill, Op, ParallelLoop, Region, Rmw, Stmt};
pub use types::{ArrayLayout, Channel, Type};
