//! Expands collectives into the operations that each kind of device has. A collective stands in a block's skeleton, and
//! the threads' operands and results lie in per-thread buffers.

pub(super) mod cpu;
pub(super) mod gpu;
pub(super) mod subgroup;

use crate::builder::Builder;
use crate::{CollectiveKind, Rmw, Scalar, Value};

/// Returns the operation by which a collective combines two values of `ty`.
fn operation(kind: CollectiveKind, ty: Scalar) -> Rmw {
    match kind {
        CollectiveKind::Reduce(op) => op.on(ty),
        CollectiveKind::Ballot => Rmw::Or,
        _ => Rmw::Add,
    }
}

fn identity(b: &mut Builder, op: Rmw, ty: Scalar) -> Value {
    b.constant(op.identity(ty))
}
