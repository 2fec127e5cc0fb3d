//! Accesses in which each lane has an address of its own. Scalar instructions beat AVX2's gathers,
//! and a lane reads or writes the neighbouring scalars of a [`Bundle`] with one short vector.

use inkwell::IntPredicate;
use inkwell::values::{InstructionOpcode as Code, PointerValue};
use quadrille_ir::analysis::{BUNDLE, Bundle, Interval};
use quadrille_ir::{Buffer, Module, Op, Pure, Region, Scalar, Stmt, Storage, Value};

use super::llvm::V;
use super::{Emitter, Val};

/// A value plus a constant.
type Offset = (Value, i64);

/// Statements that access neighbouring scalars, each with how far it is from the first.
pub(super) struct Neighbours<'s>(Vec<(&'s Stmt, usize)>);

impl<'s> Neighbours<'s> {
    pub fn alone(stmt: &'s Stmt) -> Self {
        Self(vec![(stmt, 0)])
    }

    pub fn new(bundle: &Bundle, region: &'s Region) -> Self {
        Self(bundle.members.iter().map(|&(position, after)| (&region.stmts[position], after)).collect())
    }

    fn buffer(&self, k: usize) -> Buffer {
        self.0[k].0.op.access().expect("a member is an access").0
    }

    /// That of the first scalar, whose statement may be yet to come.
    fn offset(&self, module: &Module) -> Offset {
        module.displaced(self.0[0].0.index()[0])
    }

    fn span(&self) -> u32 {
        self.0[self.0.len() - 1].1 as u32 + 1
    }

    /// The one buffer that they are in, unless they are in several.
    fn only_buffer(&self) -> Option<Buffer> {
        Some(self.buffer(0)).filter(|&first| (1..self.0.len()).all(|k| self.buffer(k) == first))
    }
}

/// Whether `value`, read with its sign, is certain to be a multiple of `factor` as long as it has not wrapped.
fn is_multiple(module: &Module, value: Value, factor: u64, depth: u32) -> bool {
    let holds = |value| depth > 0 && is_multiple(module, value, factor, depth - 1);
    module.as_bits(value).is_some_and(|bits| bits.cast_signed().unsigned_abs().is_multiple_of(factor))
        || module.operands(Pure::Add, value).is_some_and(|(a, b)| holds(a) && holds(b))
        || module.operands(Pure::Mul, value).is_some_and(|(a, b)| holds(b) || holds(a))
}

impl<'c> Emitter<'c, '_> {
    /// The type that a buffer's offsets are computed in.
    fn offset_type(&self, buffer: Buffer) -> Scalar {
        if self.is_small(buffer) { Scalar::I32 } else { Scalar::I64 }
    }

    /// Part of an offset, as a scalar if it is uniform.
    fn term(&mut self, buffer: Buffer, value: Value) -> V<'c> {
        if self.is_small(buffer) { self.low(value) } else { self.whole(value) }
    }

    /// Each lane's offset, as a scalar plus a vector. The vector leaves out what is uniform, so
    /// that accesses which differ only in that can share it.
    fn parts(&mut self, buffer: Buffer, offset: Offset) -> (V<'c>, V<'c>) {
        let ll = self.ll;
        let ty = self.offset_type(buffer);
        let mut rest = offset.0;
        let mut uniform = Vec::new();
        uniform.push(ll.int(ty, offset.1));
        while let Some((a, b)) = self.module.operands(Pure::Add, rest)
            && let Some((same, other)) = [(b, a), (a, b)].into_iter().find(|parts| self.divergence.is_uniform(parts.0))
            && !self.divergence.is_uniform(other)
        {
            uniform.push(self.term(buffer, same));
            rest = other;
        }
        let vector = match self.get(rest) {
            Val::Affine { base, stride } => {
                uniform.push(ll.cast(Code::Trunc, base, ll.ty(ty, 1)));
                self.spread(ll.int(Scalar::U64, 0), stride, ty)
            }
            _ => self.term(buffer, rest),
        };
        let scalar = uniform.into_iter().rfold(ll.int(ty, 0), |sum, term| ll.binary(Code::Add, sum, term));
        if !self.is_private(buffer) {
            return (scalar, vector);
        }
        let [scalar, rows] =
            [scalar, vector].map(|part| ll.binary(Code::Mul, part, ll.int_like(ty, self.width.into(), part)));
        (scalar, ll.binary(Code::Add, rows, ll.sequence(ty, 0..self.width.into())))
    }

    /// The address of each lane, from `base`. A lane outside `mask` has that of one inside.
    fn addresses(
        &mut self,
        buffer: Buffer,
        base: PointerValue<'c>,
        offset: Offset,
        mask: Option<V<'c>>,
    ) -> Vec<PointerValue<'c>> {
        let ll = self.ll;
        let lanes = (0..self.width).map(|lane| self.ll.int(Scalar::U64, lane));
        if let (Val::Affine { .. }, None, false) = (self.get(offset.0), mask, self.is_private(buffer)) {
            let offsets: Vec<V> = lanes.map(|lane| self.lane_offset(buffer, offset, lane)).collect();
            return offsets.into_iter().map(|offset| self.advance(buffer, base, offset)).collect();
        }
        // Only whole offsets are known to fit their type, and so the distances between them.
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

    /// The offset of one active lane, as a `u64`.
    pub(super) fn lane_offset(&mut self, buffer: Buffer, offset: Offset, lane: V<'c>) -> V<'c> {
        let ll = self.ll;
        let val = self.get(offset.0);
        if matches!(val, Val::Scalar(_)) || (matches!(val, Val::Affine { .. }) && !self.is_private(buffer)) {
            return ll.binary(Code::Add, self.lane(val, lane), ll.int(Scalar::U64, offset.1));
        }
        let (scalar, vector) = self.parts(buffer, offset);
        ll.cast(Code::ZExt, ll.binary(Code::Add, scalar, ll.extract(vector, lane)), ll.ty(Scalar::U64, 1))
    }

    /// How many scalars a lane may read for a bundle: a whole short vector, if that stays in its element.
    fn readable(&self, group: &Neighbours) -> u32 {
        let data = self.module.buffer(group.buffer(0));
        let (root, at) = group.offset(self.module);
        let Storage::Array { layout, element, .. } = &data.storage else { return group.span() };
        let scalars = element / data.ty.bytes();
        // Wrapping keeps only a multiple of a power of two.
        let exact = scalars.is_power_of_two() || self.intervals.of(root) != Interval::ANY;
        let aligned = !layout.planar && exact && is_multiple(self.module, root, scalars, 8);
        let fits = aligned && at.rem_euclid(scalars.cast_signed()).cast_unsigned() + BUNDLE as u64 <= scalars;
        if fits && group.span() == 3 { BUNDLE as u32 } else { group.span() }
    }

    /// Whether the lanes' scalars are consecutive, and few enough to be sorted by shuffles.
    fn is_dense(&self, group: &Neighbours) -> bool {
        self.stride_of(group.offset(self.module).0) == Some(group.span().into())
            && group.span() < BUNDLE as u32
            && !self.is_private(group.buffer(0))
    }

    /// Defines the results of loads.
    pub(super) fn gather(&mut self, group: &Neighbours) {
        let ll = self.ll;
        let buffer = group.buffer(0);
        let width = self.width;
        let span = group.span();
        let ty = self.module.buffer(buffer).ty;
        let base = self.base(buffer);
        let only = group.only_buffer();
        let columns: Vec<V> = if self.is_dense(group) && self.mask.is_none() {
            let first = self.lane_offset(buffer, group.offset(self.module), ll.int(Scalar::U64, 0));
            let whole = self.read_as(ty, only, self.advance(buffer, base, first), span * width);
            (0..span).map(|k| ll.shuffle(whole, (0..width).map(|lane| (lane * span + k).into()))).collect()
        } else {
            let addresses = self.addresses(buffer, base, group.offset(self.module), self.mask);
            let len = self.readable(group);
            let rows = addresses.into_iter().map(|address| self.read_as(ty, only, address, len));
            match span {
                1 => vec![ll.vector_of(rows)],
                _ => self.columns(&rows.map(|row| ll.resize(row, BUNDLE as u32)).collect::<Vec<_>>()),
            }
        };
        for &(stmt, after) in &group.0 {
            self.values.insert(stmt.results[0], Val::Vector(self.decode(columns[after], ty)));
        }
    }

    /// Turns a short vector for each lane into a vector for each of their places.
    fn columns(&self, rows: &[V<'c>]) -> Vec<V<'c>> {
        let every_fourth = |first| self.ll.join(&rows.iter().copied().skip(first).step_by(BUNDLE).collect::<Vec<_>>());
        self.transposed([0, 1, 2, 3].map(every_fourth)).to_vec()
    }

    /// The inverse. A row of one place is a scalar.
    fn rows(&self, columns: &[V<'c>]) -> Vec<V<'c>> {
        let ll = self.ll;
        let len = columns.len() as i64;
        if let [column] = columns {
            return (0..self.width).map(|lane| ll.extract(*column, ll.int(Scalar::U64, lane))).collect();
        }
        let mixed = self.transposed([0, 1, 2, 3].map(|k| columns[k.min(columns.len() - 1)]));
        let row = |lane: i64| ll.shuffle(mixed[lane as usize % BUNDLE], (0..len).map(|k| lane / 4 * 4 + k));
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
        let [low, high] = [[0, 4, 1, 5], [2, 6, 3, 7]].map(|pattern| (mix(a, b, pattern), mix(c, d, pattern)));
        [(low, [0, 1, 4, 5]), (low, [2, 3, 6, 7]), (high, [0, 1, 4, 5]), (high, [2, 3, 6, 7])]
            .map(|((first, second), pattern)| mix(first, second, pattern))
    }

    /// Carries out stores, or [`Op::Scatter`]s.
    pub(super) fn scatter(&mut self, group: &Neighbours) {
        let ll = self.ll;
        let buffer = group.buffer(0);
        let op = &group.0[0].0.op;
        let ty = self.module.buffer(buffer).ty;
        let only = group.only_buffer();
        let span = group.span();
        let vals: Vec<Val> = group.0.iter().map(|(stmt, _)| self.get(stmt.args[0])).collect();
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
        if self.idle.is_some() && !self.divergence.is_uniform(group.offset(self.module).0) {
            // Most masks are full, and then no lane needs a test.
            let full = self.mask.map_or(alone, |mask| ll.and(alone, ll.all(mask)));
            let by_turns = ll.block();
            ll.continue_if(full, by_turns);
            let columns: Vec<V> = vals.iter().map(|&val| self.encode(self.widen(val), ty)).collect();
            if self.is_dense(group) && update.is_none() {
                let first = self.lane_offset(buffer, group.offset(self.module), ll.int(Scalar::U64, 0));
                let width = self.width;
                let mixed =
                    ll.shuffle(ll.join(&columns), (0..span * width).map(|k| (k % span * width + k / span).into()));
                self.write_as(ty, only, self.advance(buffer, base, first), mixed);
            } else {
                let addresses = self.addresses(buffer, base, group.offset(self.module), None);
                addresses.into_iter().zip(self.rows(&columns)).for_each(|(address, row)| put(self, address, row));
            }
            ll.jump(after);
            ll.position(by_turns);
        }
        self.for_each_lane(|this, lane| {
            let offset = this.lane_offset(buffer, group.offset(this.module), lane);
            let items: Vec<V> = vals.iter().map(|&val| this.encode(this.lane(val, lane), ty)).collect();
            let shared = ll.block();
            let done = ll.block();
            ll.continue_if(alone, shared);
            put(
                this,
                this.advance(buffer, base, offset),
                if span == 1 { items[0] } else { ll.vector_of(items.iter().copied()) },
            );
            ll.jump(done);
            ll.position(shared);
            for (k, (op, &item)) in update.into_iter().cycle().zip(&items).enumerate() {
                let address = this.address(buffer, ll.binary(Code::Add, offset, ll.int(Scalar::U64, k as u64)));
                this.scalar_atomic(group.buffer(k), &Op::Atomic(buffer, op), address, &[item]);
            }
            ll.jump(done);
            ll.position(done);
        });
        ll.jump(after);
        ll.position(after);
    }
}
