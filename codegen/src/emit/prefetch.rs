//! Emits the prefetches that the pass `prefetch` has asked for.

use quadrille_ir::{Buffer, Scalar, Stmt};

use super::{Emitter, Val};

/// How far ahead memory is asked for.
const BYTES_AHEAD: u64 = 4096;
/// The size of a cache line.
const LINE_BYTES: u64 = 64;

impl Emitter<'_, '_> {
    /// Asks for the memory some way ahead of a contiguous access, if the statement wants that.
    pub(super) fn prefetch(&mut self, buffer: Buffer, stmt: &Stmt) {
        if !stmt.attributes.prefetch {
            return;
        }
        let Val::Affine { base, .. } = self.get(stmt.index()[0]) else { return };
        let ll = self.ll;
        let address = self.address(buffer, base);
        let lines = (u64::from(self.width) * self.module.buffer(buffer).ty.bytes()).div_ceil(LINE_BYTES);
        let [read, to_second_level, data] = [0, 2, 1].map(|option| ll.int(Scalar::U32, option));
        for line in 0..lines {
            let ahead = ll.byte_offset(address, BYTES_AHEAD + line * LINE_BYTES).into();
            ll.call("llvm.prefetch", &[ll.pointer(0)], &[ahead, read, to_second_level, data], None);
        }
    }
}
