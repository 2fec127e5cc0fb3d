//! Emits the prefetches that the pass `prefetch` has asked for.

use quadrille_ir::{Buffer, Scalar, Stmt};

use super::{Emitter, Val};

/// How far ahead memory is asked for.
const BYTES_AHEAD: u64 = 4096;

impl Emitter<'_, '_> {
    /// Asks for the memory some way ahead of a contiguous access, if the statement wants that.
    pub(super) fn prefetch(&mut self, buffer: Buffer, stmt: &Stmt) {
        if !stmt.attributes.prefetch {
            return;
        }
        let Val::Affine { base, .. } = self.get(stmt.index()[0]) else { return };
        let ll = self.ll;
        let ahead = ll.byte_offset(self.address(buffer, base), BYTES_AHEAD).into();
        let [read, to_second_level, data] = [0, 2, 1].map(|option| ll.int(Scalar::U32, option));
        ll.call("llvm.prefetch", &[ll.pointer(0)], &[ahead, read, to_second_level, data], None);
    }
}
