//! Hashes all that a kernel's code depends on, for a cache. Source lines and the texts of messages are
//! left out: code refers to them by number, so an edit above a kernel does not change it.
//!
//! Each struct is taken apart in full, so that a new field cannot be forgotten.

use std::hash::{Hash, Hasher};
use std::mem::discriminant;

use crate::lower::Lowered;
use crate::{FaultKind, FaultSite, ParallelLoop, SharedArena, SharedItem, Stmt};

impl Hash for Lowered {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { name, location: _, options, module, body, loops, first_free, changes: _ } = self;
        (name, options, module, body, loops, first_free).hash(state);
    }
}

impl Hash for Stmt {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { op, args, regions, results, loc: _, attributes } = self;
        (op, args, regions, results, attributes).hash(state);
    }
}

impl Hash for ParallelLoop {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { number, loc: _, extents, block_dim, whole_blocks, trust, sums, own_rows, is_fusable, fused, shared } =
            self;
        let SharedArena { items } = shared;
        (number, extents, block_dim, whole_blocks, trust, sums, own_rows, is_fusable, fused, items).hash(state);
    }
}

impl Hash for SharedItem {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { name: _, shape, element_bytes, element_name: _, location: _, buffers } = self;
        (shape, element_bytes, buffers).hash(state);
    }
}

impl Hash for FaultSite {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { kind, location: _ } = self;
        (discriminant(kind), if let FaultKind::Message(message) = kind { message.scalars } else { 0 }).hash(state);
    }
}
