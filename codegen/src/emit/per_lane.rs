//! Emits gathers and scatters, in which each lane has an address of its own, and interleaved access groups.
//!
//! This file finds the addresses, and [`rows`](super::rows) moves the scalars.

use inkwell::IntPredicate;
use inkwell::values::{BasicValue, InstructionOpcode as Code, PointerValue};
use quadrille_ir::analysis::affine;
use quadrille_ir::{AccessKind, Buffer, Module, Narrow, Op, Rmw, Scalar, Stmt, TailStrategy, Value};

use super::llvm::V;
use super::memory::stored;
use super::rows::{Action, Places, Rows};
use super::span::Span;
use super::{Emitter, Val};

/// An offset that differs between lanes: a value plus a constant.
#[derive(Clone, Copy)]
pub(super) struct LaneOffset {
    root: Value,
    constant: i64,
    /// The type that it is computed in.
    ty: Scalar,
}

impl LaneOffset {
    pub fn new(access: &Stmt, (root, constant): (Value, i64)) -> Self {
        let ty = if access.attributes.narrow == Some(Narrow::LaneOffsets) { Scalar::I32 } else { Scalar::I64 };
        Self { root, constant, ty }
    }
}

/// The statements of an interleaved access group, or one access that stands alone.
#[derive(Clone, Copy)]
pub(super) struct Group<'s> {
    module: &'s Module,
    members: &'s [Stmt],
    /// The offset of the first member.
    offset: LaneOffset,
}

impl<'s> Group<'s> {
    pub fn new(module: &'s Module, members: &'s [Stmt]) -> Self {
        Self { module, members, offset: LaneOffset::new(&members[0], affine::displaced(module, members[0].index()[0])) }
    }

    pub fn alone(module: &'s Module, stmt: &'s Stmt) -> Self {
        Self::new(module, std::slice::from_ref(stmt))
    }

    fn buffer(self, k: usize) -> Buffer {
        self.members[k].op.access().expect("a member is an access").0
    }

    /// Returns how many scalars `member` lies after the first member.
    fn distance(self, member: &Stmt) -> usize {
        affine::displaced(self.module, member.index()[0]).1.abs_diff(self.offset.constant) as usize
    }

    /// Returns the number of scalars from the first member to the last.
    fn span(self) -> u32 {
        self.distance(&self.members[self.members.len() - 1]) as u32 + 1
    }

    /// Returns the one buffer that the members are in, unless they are in several.
    fn only_buffer(self) -> Option<Buffer> {
        Some(self.buffer(0)).filter(|&first| (1..self.members.len()).all(|k| self.buffer(k) == first))
    }
}

impl<'c> Emitter<'c, '_> {
    /// Returns part of an offset in the type `ty`. It is a scalar if it is uniform.
    fn term(&mut self, ty: Scalar, value: Value) -> V<'c> {
        if ty == Scalar::I32 { self.low(value) } else { self.whole(value) }
    }

    /// Returns each lane's offset, as a scalar plus a vector. The vector leaves out what is uniform, so that accesses
    /// which differ only in that part can share the vector.
    fn parts(&mut self, buffer: Buffer, offset: LaneOffset) -> (V<'c>, V<'c>) {
        let ll = self.ll;
        let ty = offset.ty;
        let mut rest = offset.root;
        let mut uniform = Vec::new();
        uniform.push(ll.int(ty, offset.constant));
        while let Some((a, b)) = affine::summands(self.module, rest)
            && let Some((same, other)) = [(b, a), (a, b)].into_iter().find(|parts| self.divergence.is_uniform(parts.0))
            && !self.divergence.is_uniform(other)
        {
            uniform.push(self.term(ty, same));
            rest = other;
        }
        let vector = match self.get(rest) {
            Val::Affine { base, stride } => {
                uniform.push(ll.cast(Code::Trunc, base, ll.ty(ty, 1)));
                self.spread(ll.int(Scalar::U64, 0), stride, ty)
            }
            _ => self.term(ty, rest),
        };
        let scalar = uniform.into_iter().rfold(ll.int(ty, 0), |sum, term| ll.binary(Code::Add, sum, term));
        if !self.is_private(buffer) {
            return (scalar, vector);
        }
        let [scalar, rows] =
            [scalar, vector].map(|part| ll.binary(Code::Mul, part, ll.int_like(ty, self.width.into(), part)));
        (scalar, ll.binary(Code::Add, rows, ll.sequence(ty, 0..self.width.into())))
    }

    /// Has each lane of `mask` carry out the accesses of a group, counted from `base`. It takes the `columns` to write, or
    /// returns those that are loaded, as memory holds them.
    fn move_rows(
        &mut self,
        group: Group,
        action: Action,
        base: PointerValue<'c>,
        mask: Option<V<'c>>,
        columns: &[V<'c>],
    ) -> Vec<V<'c>> {
        let ty = self.module.buffer(group.buffer(0)).ty;
        let len =
            if let AccessKind::PerLane(len) = self.kind_of(&group.members[0]) { len.into() } else { group.span() };
        let rows = Rows { action, ty: stored(ty), width: self.width, len, routine_bits: self.platform.routine_bits() };
        let places = self.places(group, rows, base, mask);
        rows.emit(self.ll, places, columns, &|access| self.describe(access, ty, group.only_buffer()))
    }

    /// Returns where the lanes' `rows` lie. The buffer is at least as long as a row, since some lane is active.
    fn places(&mut self, group: Group, rows: Rows, base: PointerValue<'c>, mask: Option<V<'c>>) -> Places<'c> {
        let ll = self.ll;
        let buffer = group.buffer(0);
        let count = match mask {
            None => Some(ll.int(Scalar::U64, self.width)),
            Some(_) if self.tail == Some(TailStrategy::Single) => None,
            Some(_) => self.present_count.filter(|_| mask == self.present && rows.is_call()),
        };
        if let (Val::Affine { stride, .. }, Some(count), false) =
            (self.get(group.offset.root), count, self.is_private(buffer))
        {
            let first = self.lane_offset(buffer, group.offset, ll.int(Scalar::U64, 0));
            // LLVM would search for the best counters for the addresses of all the lanes, which can take a third of a second.
            let first = if stride.is_const() { first } else { ll.through_register(first, "r") };
            return Places::Strided { first: self.advance(buffer, base, first), stride, count, ty: group.offset.ty };
        }
        let offsets = self.offsets(group);
        Places::listed(ll, rows.action, base, offsets, mask)
    }

    /// Returns the offset of the first member of a group, in each lane.
    fn offsets(&mut self, group: Group) -> V<'c> {
        // Only complete offsets are known to fit their type. Their parts may not fit.
        let (scalar, vector) = self.parts(group.buffer(0), group.offset);
        self.ll.binary(Code::Add, vector, self.ll.splat(scalar, self.width))
    }

    /// Emits an access of the kind [`AccessKind::LikelyContiguous`]. It stores the `columns`, or if there are none returns
    /// what it loads. Both are as memory holds them.
    pub(super) fn likely_contiguous(&mut self, group: Group, columns: &[V<'c>]) -> Vec<V<'c>> {
        let ll = self.ll;
        let buffer = group.buffer(0);
        let offsets = self.offsets(group);
        let firsts = ll.binary(Code::Sub, offsets, ll.sequence(group.offset.ty, 0..self.width.into()));
        // Few CPUs can mask an access to narrow scalars, so those need every lane.
        let mask = self.mask.filter(|_| self.module.buffer(buffer).ty.bytes() >= 4);
        let first = ll.extract(firsts, self.leader(mask));
        let differs = ll.icmp(IntPredicate::NE, firsts, ll.splat(first, self.width));
        let misfits =
            mask.map_or_else(|| ll.binary(Code::Or, differs, ll.not(self.active())), |mask| ll.and(mask, differs));
        let base = self.base(buffer);
        let start = self.advance(buffer, base, ll.cast(Code::SExt, first, ll.ty(Scalar::U64, 1)));
        ll.usually(ll.not(ll.any(misfits)), |is_contiguous| match (is_contiguous, columns) {
            (true, []) => vec![self.read_vector(buffer, start, mask)],
            (true, _) => {
                self.write_vector(buffer, start, columns[0], mask);
                Vec::new()
            }
            (false, []) => self.move_rows(group, Action::Load, base, self.mask, &[]),
            (false, _) => self.move_rows(group, Action::Store, base, self.mask, columns),
        })
    }

    /// Returns the offset of one active lane, as a `u64`.
    pub(super) fn lane_offset(&mut self, buffer: Buffer, offset: LaneOffset, lane: V<'c>) -> V<'c> {
        let ll = self.ll;
        let val = self.get(offset.root);
        if matches!(val, Val::Scalar(_)) || (matches!(val, Val::Affine { .. }) && !self.is_private(buffer)) {
            return ll.binary(Code::Add, self.lane(val, lane), ll.int(Scalar::U64, offset.constant));
        }
        let (scalar, vector) = self.parts(buffer, offset);
        ll.cast(Code::ZExt, ll.binary(Code::Add, scalar, ll.extract(vector, lane)), ll.ty(Scalar::U64, 1))
    }

    /// Emits the loads of `group`, and defines their results.
    pub(super) fn gather(&mut self, group: Group) {
        let ll = self.ll;
        let buffer = group.buffer(0);
        let span = group.span();
        let ty = self.module.buffer(buffer).ty;
        let base = self.base(buffer);
        let only = group.only_buffer();
        let columns: Vec<V> = if let AccessKind::PerLane(_) = self.kind_of(&group.members[0]) {
            self.move_rows(group, Action::Load, base, self.mask, &[])
        } else {
            let first = self.lane_offset(buffer, group.offset, ll.int(Scalar::U64, 0));
            self.load_span(Span { buffer, only, first, stride: span.into(), each: span })
        };
        for stmt in group.members {
            self.values.insert(stmt.results[0], Val::Vector(self.decode(columns[group.distance(stmt)], ty)));
        }
    }

    /// Returns `vals` as vectors, in the form in which memory holds them.
    fn encoded(&self, vals: &[Val<'c>], ty: Scalar) -> Vec<V<'c>> {
        vals.iter().map(|&val| self.encode(self.widen(val), ty)).collect()
    }

    /// Emits the stores or the [`Op::Scatter`]s of `group`.
    pub(super) fn scatter(&mut self, group: Group) {
        let ll = self.ll;
        let buffer = group.buffer(0);
        let op = &group.members[0].op;
        let ty = self.module.buffer(buffer).ty;
        let only = group.only_buffer();
        let span = group.span();
        let vals: Vec<Val> = group.members.iter().map(|stmt| self.get(stmt.args[0])).collect();
        // Where lanes diverge, a test of whether the mask is full would often be mispredicted.
        let is_by_lane = matches!(self.kind_of(&group.members[0]), AccessKind::PerLane(_)) || self.waiting > 0;
        if matches!(op, Op::Store(_)) && is_by_lane && !self.divergence.is_uniform(group.offset.root) {
            let base = self.base(buffer);
            self.move_rows(group, Action::Store, base, self.mask, &self.encoded(&vals, ty));
            return;
        }
        // `alone` holds where a plain store will do. An `Op::Scatter` with no memory of its own needs the journal, or
        // atomics.
        let (base, update, alone) = match *op {
            Op::Scatter(_, op, target) => {
                let address = ll.at_entry(|| self.platform.input(ll, target, Scalar::U64));
                let alone = ll.icmp(IntPredicate::NE, address, ll.int(Scalar::U64, 0));
                (ll.cast(Code::IntToPtr, address, ll.pointer(0)).into_pointer_value(), Some(op), alone)
            }
            _ => (self.base(buffer), None, ll.int(Scalar::Bool, 1)),
        };
        let put = |this: &Self, address, row| {
            let combined = update.map(|op| this.combine(op, ty, this.read_as(ty, only, address, span), row));
            this.write_as(ty, only, address, combined.unwrap_or(row));
        };
        let after = ll.block();
        let is_dense = self.kind_of(&group.members[0]) == AccessKind::Interleaved;
        let adds = update == Some(Rmw::Add) && ty != Scalar::F16;
        if self.idle.is_some() && !self.divergence.is_uniform(group.offset.root) && (is_dense || adds) {
            // Most masks are full, and then no lane needs a test.
            let full = self.mask.map_or(alone, |mask| ll.and(alone, ll.all(mask)));
            let by_turns = ll.block();
            ll.continue_if(full, by_turns);
            let columns = self.encoded(&vals, ty);
            if is_dense {
                let first = self.lane_offset(buffer, group.offset, ll.int(Scalar::U64, 0));
                let width = self.width;
                let mixed =
                    ll.shuffle(ll.join(&columns), (0..span * width).map(|k| (k % span * width + k / span).into()));
                self.write_as(ty, only, self.advance(buffer, base, first), mixed);
            } else {
                self.move_rows(group, Action::Add, base, None, &columns);
            }
            ll.jump(after);
            ll.position(by_turns);
        }
        self.for_each_lane(|this, lane| {
            let offset = this.lane_offset(buffer, group.offset, lane);
            let items: Vec<V> = vals.iter().map(|&val| this.encode(this.lane(val, lane), ty)).collect();
            let shared = ll.block();
            let done = ll.block();
            let branch = ll.continue_if(alone, shared);
            if update.is_some() {
                ll.expect(branch);
            }
            put(
                this,
                this.advance(buffer, base, offset),
                if span == 1 { items[0] } else { ll.vector_of(items.iter().copied()) },
            );
            ll.jump(done);
            ll.position(shared);
            let offsets = (0..).map(|k| ll.binary(Code::Add, offset, ll.int(Scalar::U64, k)));
            match *op {
                Op::Scatter(_, op, target) if op.rounds(ty) => this.append_to_journal(buffer, target, &items, offsets),
                Op::Scatter(_, op, _) => {
                    for (k, (&item, offset)) in items.iter().zip(offsets).enumerate() {
                        let address = this.address(buffer, offset);
                        this.scalar_atomic(group.buffer(k), &Op::Atomic(buffer, op), address, &[item]);
                    }
                }
                _ => {}
            }
            ll.jump(done);
            ll.position(done);
        });
        ll.jump(after);
        ll.position(after);
    }
}
