//! Emits the loop whose iterations are SIMD lanes, and the code that visits the active lanes one by one.

use inkwell::IntPredicate;
use inkwell::values::InstructionOpcode as Code;
use quadrille_ir::analysis::Divergence;
use quadrille_ir::{LanesCopies, Region, Scalar, Stmt, TailStrategy, Value};

use super::llvm::V;
use super::{Emitter, Val};

impl<'c> Emitter<'c, '_> {
    /// Emits a lanes loop: first a loop over whole vectors, and then a masked copy, as far as `tail` needs each.
    pub(super) fn lanes_loop(&mut self, tail: TailStrategy, stmt: &Stmt) {
        let ll = self.ll;
        let body = &stmt.regions[0];
        let width = u64::from(self.width);
        let start = self.scalar(stmt.args[0]);
        let end = self.scalar(stmt.args[1]);
        let LanesCopies { whole: has_whole, masked: has_tail } = stmt.lanes_copies(self.module, tail, self.width);
        self.divergence = Divergence::in_lanes(self.module, body);
        self.tail = Some(tail);
        let word = ll.ty(Scalar::U64, 1);
        let step = ll.int(Scalar::U64, width);
        let position = ll.alloca(word);
        ll.store(position, start);
        for masked in [false, true].into_iter().filter(|&masked| if masked { has_tail } else { has_whole }) {
            let head = ll.block();
            let after = ll.block();
            ll.jump(head);
            ll.position(head);
            let first = ll.load(word, position);
            let left = ll.binary(Code::Sub, end, first);
            ll.continue_if(ll.icmp(IntPredicate::UGE, left, if masked { ll.int(Scalar::U64, 1) } else { step }), after);
            let taken = if masked { ll.intrinsic("umin", &[left, step]) } else { step };
            let limit = ll.splat(ll.cast(Code::Trunc, taken, ll.ty(Scalar::I32, 1)), self.width);
            self.present =
                masked.then(|| ll.icmp(IntPredicate::SLT, ll.sequence(Scalar::I32, 0..self.width.into()), limit));
            self.present_count = Some(taken);
            self.lanes_body(body, first);
            ll.store(position, ll.binary(Code::Add, first, taken));
            ll.jump(if masked && (has_whole || tail == TailStrategy::Single) { after } else { head });
            ll.position(after);
        }
        self.divergence = Divergence::default();
        self.mask = None;
        self.present = None;
        self.present_count = None;
        self.idle = None;
        self.tail = None;
    }

    fn lanes_body(&mut self, body: &Region, first: V<'c>) {
        let next = self.ll.block();
        self.mask = self.present;
        self.idle = Some(next);
        self.define(&body.params, vec![Val::Affine { base: first, stride: self.ll.int(Scalar::U64, 1) }]);
        if self.region(body).is_some() {
            self.ll.jump(next);
        }
        self.ll.position(next);
    }

    /// Returns the number of the lowest lane in the `bits` of a mask, as a `u64`. The mask must not be empty.
    pub(super) fn first_lane(&self, bits: V<'c>) -> V<'c> {
        let ll = self.ll;
        ll.cast(Code::ZExt, ll.intrinsic("cttz", &[bits, ll.int(Scalar::Bool, 0)]), ll.ty(Scalar::U64, 1))
    }

    /// Returns the number of the lowest lane of `mask`, which is 0 if there is no mask.
    pub(super) fn leader(&self, mask: Option<V<'c>>) -> V<'c> {
        let partial = mask.filter(|_| mask != self.present);
        partial.map_or(self.ll.int(Scalar::U64, 0), |mask| self.first_lane(self.ll.mask_bits(mask)))
    }

    /// Returns the greatest `count` among the active lanes.
    pub(super) fn greatest(&mut self, count: Value) -> Val<'c> {
        let ll = self.ll;
        let counts = self.vector(count);
        let counts = ll.select(self.active(), counts, counts.get_type().const_zero());
        Val::Scalar(ll.call_for("llvm.vector.reduce.umax", &[counts.get_type()], &[counts], ll.ty(Scalar::U64, 1)))
    }

    /// Emits a loop that runs `body` for each active lane in turn. Scalar code has a single lane.
    pub(super) fn for_each_lane(&mut self, body: impl FnOnce(&mut Self, V<'c>)) {
        if self.idle.is_none() {
            return body(self, self.leader(None));
        }
        let ll = self.ll;
        let word = self.ll.ty(Scalar::U32, 1);
        let remaining = ll.alloca(word);
        let head = ll.block();
        let after = ll.block();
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
}
