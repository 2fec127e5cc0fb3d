//! Emits the prefetches that the pass `prefetch` has asked for.

use quadrille_ir::{Buffer, Prefetch, Scalar, Stmt};

use super::{Emitter, Val};

impl Emitter<'_, '_> {
    /// Asks for the memory some way ahead of a contiguous access, if the statement wants that.
    pub(super) fn prefetch(&mut self, buffer: Buffer, stmt: &Stmt) {
        // A locality of 3 means the first-level cache, and 2 the second.
        let (bytes_ahead, locality) = match stmt.attributes.prefetch {
            Some(Prefetch::Stream) => (768, 3),
            Some(Prefetch::Tile) => (4096, 2),
            None => return,
        };
        let Val::Affine { base, .. } = self.get(stmt.index()[0]) else { return };
        let ll = self.ll;
        let ahead = ll.byte_offset(self.address(buffer, base), bytes_ahead).into();
        let [read, locality, data] = [0, locality, 1].map(|option| ll.int(Scalar::U32, option));
        ll.call("llvm.prefetch", &[ll.pointer(0)], &[ahead, read, locality, data], None);
    }
}
