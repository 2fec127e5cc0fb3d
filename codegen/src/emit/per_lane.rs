//! Emits gathers and scatters, in which each lane has an address of its own, and interleaved access groups.
//!
//! Scalar instructions beat AVX2's gathers, so each lane makes its own access. In a group, that access is one short
//! vector of neighbouring scalars, and the short vectors are transposed.

use inkwell::IntPredicate;
use inkwell::values::{InstructionOpcode as Code, PointerValue};
use quadrille_ir::analysis::affine;
use quadrille_ir::{Access, AccessKind, Buffer, Module, Narrow, Op, Scalar, Stmt, Value};

use super::llvm::V;
use super::span::Span;
use super::{Emitter, Val};

/// The side of the squares in which lanes are transposed.
const SIDE: usize = Access::MAX_SPAN;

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

    /// Returns the address of each lane, counted from `base`. A lane outside `mask` gets the address of a lane inside
    /// it.
    fn addresses(
        &mut self,
        buffer: Buffer,
        base: PointerValue<'c>,
        offset: LaneOffset,
        mask: Option<V<'c>>,
    ) -> Vec<PointerValue<'c>> {
        let ll = self.ll;
        let lanes = (0..self.width).map(|lane| self.ll.int(Scalar::U64, lane));
        if let (Val::Affine { .. }, None, false) = (self.get(offset.root), mask, self.is_private(buffer)) {
            let offsets: Vec<V> = lanes.map(|lane| self.lane_offset(buffer, offset, lane)).collect();
            return offsets.into_iter().map(|offset| self.advance(buffer, base, offset)).collect();
        }
        // Only complete offsets are known to fit their type, and so are the distances between them. Their parts may not
        // fit.
        let (scalar, vector) = self.parts(buffer, offset);
        let word = ll.ty(Scalar::U64, 1);
        let leader = ll.extract(vector, self.leader(mask));
        let start = self.advance(buffer, base, ll.cast(Code::ZExt, ll.binary(Code::Add, scalar, leader), word));
        let apart = ll.binary(Code::Sub, vector, ll.splat(leader, self.width));
        let apart = mask.map_or(apart, |mask| ll.select(mask, apart, apart.get_type().const_zero()));
        let distance = |lane| {
            if mask.is_none() && lane == ll.int(Scalar::U64, 0) {
                lane
            } else {
                ll.cast(Code::SExt, ll.extract(apart, lane), word)
            }
        };
        lanes.map(|lane| self.advance(buffer, start, distance(lane))).collect()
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
        let columns: Vec<V> = if let AccessKind::PerLane(len) = self.kind_of(&group.members[0]) {
            let addresses = self.addresses(buffer, base, group.offset, self.mask);
            let rows = addresses.into_iter().map(|address| self.read_as(ty, only, address, len.into()));
            match span {
                1 => vec![ll.vector_of(rows)],
                _ => self.columns(&rows.map(|row| ll.resize(row, SIDE as u32)).collect::<Vec<_>>()),
            }
        } else {
            let first = self.lane_offset(buffer, group.offset, ll.int(Scalar::U64, 0));
            self.load_span(Span { buffer, only, first, stride: span.into(), each: span })
        };
        for stmt in group.members {
            self.values.insert(stmt.results[0], Val::Vector(self.decode(columns[group.distance(stmt)], ty)));
        }
    }

    /// Transposes a short vector for each lane into a vector across the lanes for each position in the short vectors.
    fn columns(&self, rows: &[V<'c>]) -> Vec<V<'c>> {
        let every_fourth = |first| self.ll.join(&rows.iter().copied().skip(first).step_by(SIDE).collect::<Vec<_>>());
        self.transposed([0, 1, 2, 3].map(every_fourth)).to_vec()
    }

    /// Undoes [`Emitter::columns`], giving a short vector for each lane. With a single column, each lane gets a scalar.
    fn rows(&self, columns: &[V<'c>]) -> Vec<V<'c>> {
        let ll = self.ll;
        let len = columns.len() as i64;
        if let [column] = columns {
            return (0..self.width).map(|lane| ll.extract(*column, ll.int(Scalar::U64, lane))).collect();
        }
        let mixed = self.transposed([0, 1, 2, 3].map(|k| columns[k.min(columns.len() - 1)]));
        let row = |lane: i64| ll.shuffle(mixed[lane as usize % SIDE], (0..len).map(|k| lane / 4 * 4 + k));
        (0..self.width.into()).map(row).collect()
    }

    /// Transposes each square of four lanes.
    fn transposed(&self, [a, b, c, d]: [V<'c>; 4]) -> [V<'c>; 4] {
        let width = i64::from(self.width);
        // The pattern counts through four lanes of the first vector, and then four of the second.
        let mix = |first, second, pattern: [i64; 4]| {
            let pick =
                |lane: i64| lane / 4 * 4 + pattern[lane as usize % 4] % 4 + pattern[lane as usize % 4] / 4 * width;
            self.ll.shuffle_two(first, second, (0..width).map(pick))
        };
        // A shuffle is cheap if it stays within 16 bytes, or moves 16 bytes together.
        let lane = a.into_vector_value().get_type().get_element_type();
        if [Scalar::F64, Scalar::U64].into_iter().any(|wide| lane == self.ll.ty(wide, 1)) {
            let [even, odd] = [[0, 4, 2, 6], [1, 5, 3, 7]].map(|pattern| (mix(a, b, pattern), mix(c, d, pattern)));
            return [(even, [0, 1, 4, 5]), (odd, [0, 1, 4, 5]), (even, [2, 3, 6, 7]), (odd, [2, 3, 6, 7])]
                .map(|((first, second), pattern)| mix(first, second, pattern));
        }
        let [low, high] = [[0, 4, 1, 5], [2, 6, 3, 7]].map(|pattern| (mix(a, b, pattern), mix(c, d, pattern)));
        [(low, [0, 1, 4, 5]), (low, [2, 3, 6, 7]), (high, [0, 1, 4, 5]), (high, [2, 3, 6, 7])]
            .map(|((first, second), pattern)| mix(first, second, pattern))
    }

    /// Emits the stores of `group` with no branch, as idle lanes store too.
    fn store_each_lane(&mut self, group: Group, vals: &[Val<'c>]) {
        let ll = self.ll;
        let buffer = group.buffer(0);
        let ty = self.module.buffer(buffer).ty;
        let base = self.base(buffer);
        let columns: Vec<V> = vals.iter().map(|&val| self.encode(self.widen(val), ty)).collect();
        let mut stores: Vec<_> =
            self.addresses(buffer, base, group.offset, self.mask).into_iter().zip(self.rows(&columns)).collect();
        let is_affine = matches!(self.get(group.offset.root), Val::Affine { .. });
        match self.mask {
            None => {}
            // The lanes past the loop's end have the address of the first lane, which overwrites what they store.
            Some(_) if self.mask == self.present && is_affine => stores.reverse(),
            Some(mask) => {
                let waste = *self.waste.get_or_insert_with(|| ll.alloca(ll.ty(Scalar::U64, SIDE as u32)));
                let bits = ll.mask_bits(mask);
                for (lane, (address, _)) in stores.iter_mut().enumerate() {
                    let own = ll.and(bits, ll.int(Scalar::U32, 1u32 << lane));
                    let is_active = ll.icmp(IntPredicate::NE, own, ll.int(Scalar::U32, 0));
                    *address = ll.select(is_active, (*address).into(), waste.into()).into_pointer_value();
                }
            }
        }
        stores.into_iter().for_each(|(address, row)| self.write_as(ty, group.only_buffer(), address, row));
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
            return self.store_each_lane(group, &vals);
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
        if self.idle.is_some() && !self.divergence.is_uniform(group.offset.root) {
            // Most masks are full, and then no lane needs a test.
            let full = self.mask.map_or(alone, |mask| ll.and(alone, ll.all(mask)));
            let by_turns = ll.block();
            ll.continue_if(full, by_turns);
            let columns: Vec<V> = vals.iter().map(|&val| self.encode(self.widen(val), ty)).collect();
            if self.kind_of(&group.members[0]) == AccessKind::Interleaved {
                let first = self.lane_offset(buffer, group.offset, ll.int(Scalar::U64, 0));
                let width = self.width;
                let mixed =
                    ll.shuffle(ll.join(&columns), (0..span * width).map(|k| (k % span * width + k / span).into()));
                self.write_as(ty, only, self.advance(buffer, base, first), mixed);
            } else {
                let addresses = self.addresses(buffer, base, group.offset, None);
                addresses.into_iter().zip(self.rows(&columns)).for_each(|(address, row)| put(self, address, row));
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
