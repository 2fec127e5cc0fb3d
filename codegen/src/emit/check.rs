//! Emits the checks of a CPU stage. A check that fails in any lane ends the whole chunk.
//!
//! The code that records a fault would often be most of a stage, so checks share it. The checks of one access have the same
//! details, and the accesses to one array end their details with the same extents.

use inkwell::IntPredicate;
use inkwell::basic_block::BasicBlock;
use inkwell::values::{InstructionOpcode as Code, PointerValue};
use quadrille_ir::{Pure, Scalar, Site, TailStrategy, Value, record};
use rustc_hash::FxHashMap;

use super::llvm::V;
use super::{Emitter, Val};

/// The blocks that record faults.
#[derive(Default)]
pub(super) struct Faults<'c> {
    /// The details of the last check, and the block that records them.
    last: Option<(Vec<Value>, Recorder<'c>)>,
    /// The blocks that record the last details, which are constants and launch parameters, from some position on.
    endings: FxHashMap<(usize, Vec<Value>), BasicBlock<'c>>,
}

impl Faults<'_> {
    /// Must be called wherever the last check may not have run before the next.
    pub fn forget_last(&mut self) {
        self.last = None;
    }
}

/// A block that records a fault, and the stack slots in which it is given the site and the lanes that have failed.
#[derive(Clone, Copy)]
struct Recorder<'c> {
    block: BasicBlock<'c>,
    site: PointerValue<'c>,
    culprits: PointerValue<'c>,
}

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
            Val::Scalar(ok) => (ok, self.mask.filter(|_| self.mask != self.present)),
            _ => {
                let culprits = self.active_where(ll.not(self.widen(ok)));
                (ll.not(ll.any(culprits)), Some(culprits))
            }
        };
        ll.expect(ll.branch(all_ok, passed, failed));
        let recorder = self.recorder(&args[1..]);
        ll.position(failed);
        ll.store(recorder.site, ll.int(Scalar::U64, site.0 + 1));
        ll.store(recorder.culprits, culprits.map_or(ll.int(Scalar::U32, 1), |mask| ll.mask_bits(mask)));
        ll.jump(recorder.block);
        ll.position(passed);
    }

    /// Returns the block that records a fault with these `details`. It leaves the builder anywhere.
    fn recorder(&mut self, details: &[Value]) -> Recorder<'c> {
        if let Some((_, recorder)) = self.faults.last.as_ref().filter(|last| last.0 == details) {
            return *recorder;
        }
        let ll = self.ll;
        let [word, bits] = [Scalar::U64, Scalar::U32].map(|ty| ll.ty(ty, 1));
        let recorder = Recorder { block: ll.block(), site: ll.alloca(word), culprits: ll.alloca(bits) };
        let own = details.iter().rposition(|&detail| !self.module.is_global(detail)).map_or(0, |last| last + 1);
        let ending = self.ending(own, &details[own..]);
        ll.position(recorder.block);
        ll.store(self.platform.record_word(ll, record::SITE), ll.load(word, recorder.site));
        let lane = self.first_lane(ll.load(bits, recorder.culprits));
        self.record(0, &details[..own], lane);
        ll.jump(ending);
        self.faults.last = Some((details.to_vec(), recorder));
        recorder
    }

    /// Returns the block that records `details` from the position `first` on, and ends the chunk.
    fn ending(&mut self, first: usize, details: &[Value]) -> BasicBlock<'c> {
        let key = (first, details.to_vec());
        if let Some(&block) = self.faults.endings.get(&key) {
            return block;
        }
        let block = self.ll.block();
        self.ll.position(block);
        self.record(first, details, self.ll.int(Scalar::U64, 0));
        self.platform.finish(self.ll, true);
        *self.faults.endings.entry(key).or_insert(block)
    }

    /// Writes what `lane` holds of `details` to the record, from the position `first` on.
    fn record(&mut self, first: usize, details: &[Value], lane: V<'c>) {
        for (index, &detail) in (record::DETAILS + first..).zip(details) {
            let detail = self.recomputed(detail, lane, 3);
            self.ll.store(self.platform.record_word(self.ll, index), detail);
        }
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
