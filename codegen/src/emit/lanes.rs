//! The loop whose iterations are SIMD lanes, and checks, which end the whole chunk on a fault.

use inkwell::IntPredicate;
use inkwell::values::InstructionOpcode as Code;
use quadrille_ir::analysis::Divergence;
use quadrille_ir::{Buffer, Fill, Op, Pure, Region, Scalar, Site, Stmt, Storage, Value};
use rustc_hash::FxHashMap;

use super::llvm::V;
use super::{Emitter, Val};

/// How many bytes ahead of a tile's loads an array is fetched.
const PREFETCHED: u64 = 4096;
/// The same, of a run's accesses.
const STREAMED: u64 = 768;

impl<'c> Emitter<'c, '_> {
    pub(super) fn lanes_loop(&mut self, fill: Fill, stmt: &Stmt) {
        let (ll, body, width) = (self.ll, &stmt.regions[0], u64::from(self.width));
        let (start, end) = (self.scalar(stmt.args[0]), self.scalar(stmt.args[1]));
        let count =
            self.module.as_bits(stmt.args[1]).zip(self.module.as_bits(stmt.args[0])).map(|(end, start)| end - start);
        let has_tail = fill != Fill::Whole && count.is_none_or(|count| count % width != 0);
        let has_whole = !has_tail || (fill == Fill::Any && count.is_none_or(|count| count > width));
        self.divergence = Divergence::in_lanes(self.module, body);
        (self.staging, self.fill) = (self.fills_shared(body), Some(fill));
        let (word, step) = (ll.ty(Scalar::U64, 1), ll.int(Scalar::U64, width));
        let position = ll.alloca(word);
        ll.store(position, start);
        for masked in [false, true].into_iter().filter(|&masked| if masked { has_tail } else { has_whole }) {
            let (head, after) = (ll.block(), ll.block());
            ll.jump(head);
            ll.position(head);
            let first = ll.load(word, position);
            let left = ll.binary(Code::Sub, end, first);
            ll.continue_if(ll.icmp(IntPredicate::UGE, left, if masked { ll.int(Scalar::U64, 1) } else { step }), after);
            let taken = if masked { ll.intrinsic("umin", &[left, step]) } else { step };
            let limit = ll.splat(ll.cast(Code::Trunc, taken, ll.ty(Scalar::I32, 1)), self.width);
            self.present =
                masked.then(|| ll.icmp(IntPredicate::SLT, ll.sequence(Scalar::I32, 0..self.width.into()), limit));
            self.lanes_body(body, first);
            ll.store(position, ll.binary(Code::Add, first, taken));
            ll.jump(if masked && (has_whole || fill == Fill::Single) { after } else { head });
            ll.position(after);
        }
        (self.divergence, self.mask, self.present, self.idle, self.staging, self.fill) = Default::default();
    }

    /// Whether lanes store to a local from outside their loop, which is what shared memory has become.
    fn fills_shared(&self, body: &Region) -> bool {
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

    fn lanes_body(&mut self, body: &Region, first: V<'c>) {
        let next = self.ll.block();
        (self.mask, self.idle) = (self.present, Some(next));
        self.define(&body.params, vec![Val::Affine { base: first, stride: self.ll.int(Scalar::U64, 1) }]);
        if self.region(body).is_some() {
            self.ll.jump(next);
        }
        self.ll.position(next);
    }

    /// The number of the lowest lane of a mask that is not empty, as a `u64`.
    fn first_lane(&self, bits: V<'c>) -> V<'c> {
        let ll = self.ll;
        ll.cast(Code::ZExt, ll.intrinsic("cttz", &[bits, ll.int(Scalar::Bool, 0)]), ll.ty(Scalar::U64, 1))
    }

    /// The lowest lane of a mask, or of all.
    pub(super) fn leader(&self, mask: Option<V<'c>>) -> V<'c> {
        let partial = mask.filter(|_| mask != self.present);
        partial.map_or(self.ll.int(Scalar::U64, 0), |mask| self.first_lane(self.ll.mask_bits(mask)))
    }

    /// Runs `body` for each active lane in turn. Scalar code has one.
    pub(super) fn for_each_lane(&mut self, body: impl FnOnce(&mut Self, V<'c>)) {
        if self.idle.is_none() {
            return body(self, self.leader(None));
        }
        let (ll, word) = (self.ll, self.ll.ty(Scalar::U32, 1));
        let (remaining, head, after) = (ll.alloca(word), ll.block(), ll.block());
        ll.store(remaining, ll.mask_bits(self.active()));
        ll.jump(head);
        ll.position(head);
        let bits = ll.load(word, remaining);
        body(self, self.first_lane(bits));
        let rest = ll.and(bits, ll.binary(Code::Sub, bits, ll.int(Scalar::U32, 1)));
        ll.store(remaining, rest);
        ll.branch(ll.icmp(IntPredicate::NE, rest, ll.int(Scalar::U32, 0)), head, after);
        ll.position(after);
    }

    /// What a region of pure statements yields, computed for one active lane at a time. Scalar code is
    /// several times as quick to compile.
    pub(super) fn lane_by_lane(&mut self, region: &Region) -> Vec<Val<'c>> {
        let (ll, yielded) = (self.ll, region.exit.values());
        let slots: Vec<_> = yielded
            .iter()
            .map(|&value| ll.ty(self.module.ty(value), self.width))
            .map(|ty| (ty, ll.alloca(ty)))
            .collect();
        slots.iter().for_each(|&(ty, slot)| _ = ll.store(slot, ty.const_zero()));
        self.for_each_lane(|this, lane| {
            let mut scalars = FxHashMap::default();
            let scalar = |this: &mut Self, scalars: &mut FxHashMap<Value, V<'c>>, value| {
                *scalars.entry(value).or_insert_with(|| this.recomputed(value, lane, 0))
            };
            for stmt in &region.stmts {
                let Op::Pure(op) = stmt.op else { continue };
                let args: Vec<V> = stmt.args.iter().map(|&arg| scalar(this, &mut scalars, arg)).collect();
                scalars.insert(stmt.results[0], this.operate(op, this.module.ty(stmt.args[args.len() - 1]), &args));
            }
            for (&value, &(ty, slot)) in yielded.iter().zip(&slots) {
                ll.store(slot, ll.insert(ll.load(ty, slot), scalar(this, &mut scalars, value), lane));
            }
        });
        slots.into_iter().map(|(ty, slot)| Val::Vector(ll.load(ty, slot))).collect()
    }

    pub(super) fn check(&mut self, site: Site, args: &[Value]) {
        let (ll, passed, failed) = (self.ll, self.ll.block(), self.ll.block());
        let mut ok = self.get(args[0]);
        if let Some((index, bound)) = self.module.operands(Pure::Lt, args[0])
            && self.fill != Some(Fill::Single)
            && let Some(all) = self.all_below(index, bound)
        {
            // One scalar test passes all the lanes. Only near the end is each looked at.
            let closely = ll.block();
            ll.expect(ll.branch(all, passed, closely));
            ll.position(closely);
            ok = self.pure(Pure::Lt, &[index, bound], args[0]);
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

    /// A scalar that implies `index < bound` in every lane, if the index has a small stride.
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
