//! Internal to Quadrille, with no stable interface: the IR, and everything that happens to a kernel before a back end
//! sees it. `docs/ir.md` says what the IR means.
//!
//! A kernel goes through these steps:
//!
//! 1. [`lower`](lower::lower) specialises its syntax tree on its constants, and gives IR.
//! 2. [`Program::new`] runs the [`passes`], and splits it into tasks.
//! 3. [`Schedule::new`](schedule::Schedule::new) turns the tasks into the stages of one kind of device.
//! 4. A [`Compiler`](backend::Compiler) turns the stages into machine code.
//!
//! [`interpret`] runs the IR instead, and [`text`] prints and parses it. [`autodiff`] makes further kernels of a lowered
//! one, which compute its derivatives.

#![forbid(unsafe_code)]

pub mod analysis;
mod attributes;
pub mod autodiff;
pub mod backend;
mod builder;
mod changes;
mod collective;
mod error;
mod fault;
mod form;
mod host;
mod identity;
pub mod interpret;
mod kernel;
pub mod limits;
pub mod lower;
mod message;
mod module;
mod names;
mod op;
pub mod passes;
mod program;
mod pure;
mod race;
mod scalar;
pub mod schedule;
mod shared;
pub mod source;
mod stmt;
pub mod text;
mod types;
mod verify;

pub use attributes::{Access, AccessKind, Attributes, Narrow, NarrowOperation};
pub use changes::Changes;
pub use collective::{Collective, CollectiveKind, Scope};
pub use error::{CompileError, Location};
pub use fault::{FaultKind, FaultSite, Shape, record};
pub use form::Form;
pub use host::{Fit, HostProgram, LaunchParam, Outlook};
pub use kernel::{Grid, KernelIr};
pub use message::{Format, Message, Print, log};
pub use module::{Buffer, BufferData, Callee, Def, Function, Label, Loc, Module, Site, Storage, Value};
pub use names::{Components, Impls, Record, Variant};
pub use op::{Op, Rmw, TailStrategy};
pub use program::{Count, Flow, Program, Repeat};
pub use pure::Pure;
pub use race::{ClaimLayout, ClaimedAccess, Mode, RaceSite};
pub use scalar::{Const, Scalar};
pub use shared::{SharedArena, SharedItem};
pub use stmt::{Exit, LanesCopies, OwnRow, ParallelLoop, Region, Stmt, Sums, Trust};
pub use types::{ArrayLayout, Channel, Type};
