//! Emits the checks of a CPU stage. A check that fails in any lane ends the whole chunk.

use inkwell::IntPredicate;
use inkwell::values::InstructionOpcode as Code;
use quadrille_ir::{Pure, Scalar, Site, TailStrategy, Value};

use super::llvm::V;
use super::{Emitter, Val};

impl<'c> Emitter<'c, '_> {
    pub(super) fn check(&mut self, site: Site, args: &[Value]) {
        let ll = self.ll;
        let passed = self.ll.block();
        let failed = self.ll.block();
        let mut ok = self.get(args[0]);
        if let Some((index, bound)) = self.module.operands(Pure::Lt, args[0])
            && self.tail != Some(TailStrategy::Single)
            && let Some(all) = self.all_below(index, bound)
        {
            // Usually one scalar test passes all the lanes. Each lane is tested only near the end of the array.
            let closely = ll.block();
            ll.expect(ll.branch(all, passed, closely));
            ll.position(closely);
            ok = self.pure(Pure::Lt, &[index, bound], args[0], self.narrow_comparisons.get(&args[0]).copied());
        }
        let (all_ok, culprits) = match ok {
            Val::Scalar(ok) => (ok, self.mask),
            _ => {
                let culprits = self.active_where(ll.not(self.widen(ok)));
                (ll.not(ll.any(culprits)), Some(culprits))
            }
        };
        ll.expect(ll.branch(all_ok, passed, failed));
        ll.position(failed);
        let lane = self.leader(culprits);
        let details: Vec<V> = args[1..].iter().map(|&detail| self.recomputed(detail, lane, 3)).collect();
        self.platform.finish(ll, Some((site, &details)));
        ll.position(passed);
    }

    /// Returns a scalar condition that implies `index < bound` in every lane, if the index has a small constant stride.
    fn all_below(&mut self, index: Value, bound: Value) -> Option<V<'c>> {
        let ll = self.ll;
        let span =
            i32::try_from(self.stride_of(index)?).ok().map(|stride| i64::from(stride) * i64::from(self.width - 1))?;
        let (Val::Affine { base, .. }, Val::Scalar(limit), Scalar::U64) =
            (self.get(index), self.get(bound), self.module.ty(index))
        else {
            return None;
        };
        let lowest = ll.binary(Code::Add, base, ll.int(Scalar::U64, span.min(0)));
        Some(ll.icmp(IntPredicate::ULT, lowest, ll.intrinsic("usub.sat", &[limit, ll.int(Scalar::U64, span.abs())])))
    }
}
