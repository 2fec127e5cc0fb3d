//! Asks for memory ahead of a lanes loop's accesses, where the hardware would be late.

use quadrille_ir::{Buffer, Fill, Op, Region, Scalar, Storage, Value};

use super::{Emitter, Val};

/// How many bytes ahead of a tile's loads an array is fetched.
const PREFETCHED: u64 = 4096;
/// The same, of a run's accesses.
const STREAMED: u64 = 768;

impl Emitter<'_, '_> {
    /// Whether lanes store to a local from outside their loop, which is what shared memory has become.
    pub(super) fn fills_shared(&self, body: &Region) -> bool {
        let own = |buffer| body.any(&|stmt| matches!(stmt.op, Op::Declare(declared) if declared == buffer));
        body.any(
            &|stmt| matches!(stmt.op, Op::Store(to) if self.module.buffer(to).storage == Storage::Local && !own(to)),
        )
    }

    /// A block reads an array in bursts and out of order, which the hardware does not foresee. So a
    /// vector load there also asks for what a later tile, or the next block, is likely to want. A run
    /// does so little with each vector that it gains from asking too, for what it loads and stores.
    pub(super) fn prefetch(&mut self, buffer: Buffer, offset: Value, writes: bool) {
        let in_run = self.fill == Some(Fill::Whole) && self.module.displaced(offset).1 == 0;
        let streams = (in_run || (self.staging && !writes))
            && matches!(self.module.buffer(buffer).storage, Storage::Array { .. });
        if let (true, Some(1), Val::Affine { base, .. }) = (streams, self.stride_of(offset), self.get(offset)) {
            let ll = self.ll;
            let ahead = ll.byte_offset(self.address(buffer, base), if in_run { STREAMED } else { PREFETCHED }).into();
            let [read, level, data] = [0, if in_run { 3 } else { 2 }, 1].map(|option| ll.int(Scalar::U32, option));
            ll.call("llvm.prefetch", &[ll.pointer(0)], &[ahead, read, level, data], None);
        }
    }
}
