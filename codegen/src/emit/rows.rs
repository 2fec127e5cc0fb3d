//! Moves a short *row* of neighbouring scalars for each lane, between memory and *columns*, which are vectors across the
//! lanes.
//!
//! Scalar instructions beat the CPUs' own gathers, so each lane makes its own access, and the rows are transposed. That
//! takes some fifty instructions. Where calls are cheap, all the accesses of one shape share them as a function. That
//! runs as fast, and a stage with many gathers compiles in less than half the time.

use inkwell::IntPredicate;
use inkwell::values::{InstructionOpcode as Code, InstructionValue, PointerValue};
use quadrille_ir::{Access, Scalar};

use super::llvm::{Llvm, Ty, V, instruction};
use super::routines::{self, Effect};

/// The side of the squares in which lanes are transposed.
const SIDE: usize = Access::MAX_SPAN;

/// What is done with each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Load,
    Store,
    /// Adds to what the row holds. The lanes take turns, so their rows may overlap.
    Add,
}

/// Where the rows lie.
#[derive(Clone, Copy)]
pub(super) enum Places<'c> {
    /// The rows are `stride` scalars apart. Only the first `count` lanes have one, and the distances between those fit `ty`.
    Strided { first: PointerValue<'c>, stride: V<'c>, count: V<'c>, ty: Scalar },
    /// Each row is so many scalars after `base`. If `has_idle`, a lane with a negative offset writes nothing.
    Listed { base: PointerValue<'c>, offsets: V<'c>, has_idle: bool },
}

impl<'c> Places<'c> {
    /// Returns the places at these `offsets`, for the lanes of `mask`. Any other lane loads from `base`, where a row must be
    /// readable, and writes nothing.
    pub fn listed(
        ll: &Llvm<'c, '_>,
        action: Action,
        base: PointerValue<'c>,
        offsets: V<'c>,
        mask: Option<V<'c>>,
    ) -> Self {
        let has_idle = mask.is_some() && action != Action::Load;
        let idle = ll.splat(offset_type(offsets).into_int_type().const_all_ones().into(), ll.lanes(offsets));
        let idle = if has_idle { idle } else { offsets.get_type().const_zero() };
        Self::Listed { base, offsets: mask.map_or(offsets, |mask| ll.select(mask, offsets, idle)), has_idle }
    }
}

/// The shape of a gather or a scatter.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub action: Action,
    /// The type of the scalars, as memory holds them.
    pub ty: Scalar,
    /// The number of lanes, and so of rows.
    pub width: u32,
    /// The number of scalars in a row.
    pub len: u32,
    /// The bits of a vector register, if the platform has [`routines`].
    pub routine_bits: Option<u32>,
}

/// Is given each instruction that accesses the rows.
pub(super) type Describe<'a, 'c> = &'a dyn Fn(InstructionValue<'c>);

impl Rows {
    /// Returns whether the accesses are a call. Its columns must fit in the registers for arguments.
    pub fn is_call(self) -> bool {
        let registers = |bits| self.len * (self.width * self.ty.bits()).div_ceil(bits);
        self.routine_bits.is_some_and(|bits| registers(bits) <= routines::VECTOR_ARGUMENTS)
    }

    /// Emits the accesses. It takes the `columns` to write, or returns those that are loaded.
    pub fn emit<'c>(
        self,
        ll: &Llvm<'c, '_>,
        places: Places<'c>,
        columns: &[V<'c>],
        describe: Describe<'_, 'c>,
    ) -> Vec<V<'c>> {
        // The copy of a light loop for whole vectors has few constant strides, and each is worth a routine of its own.
        let whole_stride = match places {
            Places::Strided { stride, count, .. } if count == ll.int(Scalar::U64, self.width) => Some(stride),
            _ => None,
        };
        let fixed_stride = whole_stride.and_then(|stride| stride.into_int_value().get_zero_extended_constant());
        let (kind, pointers) = match places {
            Places::Strided { first, .. } if let Some(stride) = fixed_stride => {
                (format!("by{stride}"), vec![first.into()])
            }
            Places::Strided { first, stride, count, ty } => {
                (format!("strided{}", ty.bits()), vec![first.into(), stride, count])
            }
            Places::Listed { base, offsets, has_idle } => {
                // Lanes leave a vector faster through memory than by extraction. Unless the accesses are volatile, LLVM
                // extracts them after all.
                let table = ll.scratch(ll.ty(Scalar::U64, self.width));
                let _ = ll.store(table, offsets).set_volatile(true);
                let bits = offset_type(offsets).into_int_type().get_bit_width();
                (format!("listed{bits}{}", if has_idle { "_masked" } else { "" }), vec![base.into(), table.into()])
            }
        };
        let body = |shape: Self, ll: &Llvm<'c, '_>, args: &[V<'c>], describe: Describe<'_, 'c>| {
            let (columns, rest) = args.split_at(columns.len());
            let mover = Mover { shape, ll, columns, describe };
            match places {
                Places::Strided { stride, count, ty, .. } if fixed_stride.is_some() => {
                    mover.strided(rest[0].into_pointer_value(), stride, count, ty)
                }
                Places::Strided { ty, .. } => mover.strided(rest[0].into_pointer_value(), rest[1], rest[2], ty),
                Places::Listed { offsets, has_idle, .. } => {
                    let [base, table] = [rest[0], rest[1]].map(V::into_pointer_value);
                    mover.listed(base, table, offset_type(offsets), has_idle)
                }
            }
        };
        // Inside the loop itself, the multiples of any other stride are computed only once.
        if !self.is_call() || (whole_stride.is_some() && fixed_stride.is_none()) {
            return body(self, ll, &[columns, &pointers].concat(), describe);
        }
        // Integers move as floats, so that they need no routines of their own.
        let ty = match self.ty.bytes() {
            4 if self.action != Action::Add => Scalar::F32,
            8 if self.action != Action::Add => Scalar::F64,
            _ => self.ty,
        };
        let column = ll.ty(ty, self.width);
        let args: Vec<V> = columns.iter().map(|&own| ll.bitcast(own, column)).chain(pointers).collect();
        let (results, effect) = match self.action {
            Action::Load => (vec![column; self.len as usize], Effect::Reads),
            _ => (Vec::new(), Effect::Writes),
        };
        let name = format!("{:?}_{kind}", self.action).to_lowercase();
        let (call, loaded) = routines::call(ll, &name, effect, &args, &results, |ll, params| {
            body(Self { ty, ..self }, ll, params, &|access| _ = access.set_alignment(ty.bytes() as u32))
        });
        describe(call);
        loaded.into_iter().map(|own| ll.bitcast(own, ll.ty(self.ty, self.width))).collect()
    }
}

fn offset_type(offsets: V<'_>) -> Ty<'_> {
    offsets.into_vector_value().get_type().get_element_type()
}

/// Builds the instructions of one gather or scatter.
struct Mover<'a, 'c> {
    shape: Rows,
    ll: &'a Llvm<'c, 'a>,
    /// What is written.
    columns: &'a [V<'c>],
    describe: Describe<'a, 'c>,
}

impl<'c> Mover<'_, 'c> {
    fn advance(&self, address: PointerValue<'c>, scalars: V<'c>) -> PointerValue<'c> {
        self.ll.offset(address, self.ll.ty(self.shape.ty, 1), scalars)
    }

    /// Moves the rows of [`Places::Strided`]. If some lanes have none, it lists the offsets of the others, in the type `ty`.
    fn strided(&self, first: PointerValue<'c>, stride: V<'c>, count: V<'c>, ty: Scalar) -> Vec<V<'c>> {
        let ll = self.ll;
        let Rows { action, width, .. } = self.shape;
        let all = ll.int(Scalar::U64, width);
        let whole =
            || self.each_lane(|lane| self.advance(first, ll.binary(Code::Mul, stride, ll.int(Scalar::U64, lane))));
        let partial = || {
            let last = ll.binary(Code::Mul, stride, ll.binary(Code::Sub, count, ll.int(Scalar::U64, 1)));
            let lowest = ll.intrinsic("smin", &[last, ll.int(Scalar::U64, 0)]);
            let [stride, lowest_each, count] =
                [stride, lowest, count].map(|word| ll.splat(ll.cast(Code::Trunc, word, ll.ty(ty, 1)), width));
            let lanes = ll.sequence(ty, 0..width.into());
            let offsets = ll.binary(Code::Sub, ll.binary(Code::Mul, stride, lanes), lowest_each);
            let mask = ll.icmp(IntPredicate::SLT, lanes, count);
            let places = Places::listed(ll, action, self.advance(first, lowest), offsets, Some(mask));
            self.shape.emit(ll, places, self.columns, &|_| {})
        };
        if count == all {
            return whole();
        }
        ll.usually(ll.icmp(IntPredicate::EQ, count, all), |is_whole| if is_whole { whole() } else { partial() })
    }

    /// Moves the rows of [`Places::Listed`], whose offsets are in `table` and have the type `entry`.
    fn listed(&self, base: PointerValue<'c>, table: PointerValue<'c>, entry: Ty<'c>, has_idle: bool) -> Vec<V<'c>> {
        let ll = self.ll;
        let Rows { ty, width, .. } = self.shape;
        let word = ll.ty(Scalar::U64, 1);
        let read = |ty, index: u32| {
            let value = ll.load(ty, ll.offset(table, ty, ll.int(Scalar::U64, index)));
            let _ = instruction(value).set_volatile(true);
            value
        };
        if !has_idle {
            return self.each_lane(|lane| self.advance(base, ll.cast(Code::ZExt, read(entry, lane), word)));
        }
        let offsets = read(entry.into_int_type().vec_type(width).into(), 0);
        let in_each_lane = |address: PointerValue<'c>| ll.splat(ll.cast(Code::PtrToInt, address.into(), word), width);
        let wide = ll.cast(Code::SExt, offsets, ll.ty(Scalar::U64, width));
        let bytes = ll.binary(Code::Mul, wide, ll.int_like(Scalar::U64, ty.bytes().into(), wide));
        let is_idle = ll.icmp(IntPredicate::SLT, offsets, offsets.get_type().const_zero());
        let waste = in_each_lane(ll.scratch(ll.array(Scalar::U64, SIDE as u32)));
        let addresses = ll.select(is_idle, waste, ll.binary(Code::Add, in_each_lane(base), bytes));
        let _ = ll.store(table, addresses).set_volatile(true);
        self.each_lane(|lane| read(ll.pointer(0), lane).into_pointer_value())
    }

    /// Moves every lane's row. `address` emits the address of one.
    fn each_lane(&self, address: impl Fn(u32) -> PointerValue<'c>) -> Vec<V<'c>> {
        if self.shape.action == Action::Load {
            return self.gather(address);
        }
        self.scatter(address);
        Vec::new()
    }

    fn load(&self, address: PointerValue<'c>) -> V<'c> {
        let row = self.ll.load(self.ll.ty(self.shape.ty, self.shape.len), address);
        (self.describe)(instruction(row));
        row
    }

    fn gather(&self, address: impl Fn(u32) -> PointerValue<'c>) -> Vec<V<'c>> {
        let ll = self.ll;
        let Rows { ty, width, len, routine_bits, .. } = self.shape;
        if len == 1 {
            return vec![ll.vector_of((0..width).map(|lane| self.load(address(lane))))];
        }
        let padded = |lane| {
            // With AVX-512, three scalars are one masked load.
            if len != 3 || routine_bits != Some(512) {
                return ll.resize(self.load(address(lane)), SIDE as u32);
            }
            let vector = ll.ty(ty, SIDE as u32);
            let args = [address(lane).into(), ll.sequence(Scalar::Bool, [1, 1, 1, 0].into_iter()), vector.const_zero()];
            let row = ll.call_for("llvm.masked.load", &[vector, ll.pointer(0)], &args, vector);
            (self.describe)(instruction(row));
            row
        };
        let every_fourth = |first| ll.join(&(first..width).step_by(SIDE).map(padded).collect::<Vec<_>>());
        self.transposed([0, 1, 2, 3].map(every_fourth))[..len as usize].to_vec()
    }

    fn scatter(&self, address: impl Fn(u32) -> PointerValue<'c>) {
        let ll = self.ll;
        let Rows { action, width, len, .. } = self.shape;
        let mixed = (len > 1).then(|| {
            let mixed = self.transposed([0, 1, 2, 3].map(|k| self.columns[k.min(self.columns.len() - 1)]));
            // LLVM would take the transposition apart, and build each row of three from single scalars.
            mixed.map(|own| if len == 3 && self.shape.is_call() { ll.through_register(own, "v") } else { own })
        });
        for lane in 0..width {
            let row = match mixed {
                Some(mixed) => ll.shuffle(mixed[lane as usize % SIDE], (0..len).map(|k| (lane / 4 * 4 + k).into())),
                None => ll.extract(self.columns[0], ll.int(Scalar::U64, lane)),
            };
            let address = address(lane);
            match (action, len) {
                // Lanes often add to the same row, and each then waits for the last. Joining three scalars would add to the wait.
                (Action::Add, 3) => {
                    let two = ll.int(Scalar::U64, 2);
                    self.add(address, ll.resize(row, 2));
                    self.add(self.advance(address, two), ll.extract(row, two));
                }
                (Action::Add, _) => self.add(address, row),
                _ => (self.describe)(ll.store(address, row)),
            }
        }
    }

    fn add(&self, address: PointerValue<'c>, terms: V<'c>) {
        let ll = self.ll;
        let old = ll.load(terms.get_type(), address);
        (self.describe)(instruction(old));
        let sum = ll.binary(if self.shape.ty.is_float() { Code::FAdd } else { Code::Add }, old, terms);
        (self.describe)(ll.store(address, sum));
    }

    /// Transposes each square of four lanes.
    fn transposed(&self, [a, b, c, d]: [V<'c>; 4]) -> [V<'c>; 4] {
        let width = i64::from(self.shape.width);
        // The pattern counts through four lanes of the first vector, and then four of the second.
        let mix = |first, second, pattern: [i64; 4]| {
            let pick =
                |lane: i64| lane / 4 * 4 + pattern[lane as usize % 4] % 4 + pattern[lane as usize % 4] / 4 * width;
            self.ll.shuffle_two(first, second, (0..width).map(pick))
        };
        // A shuffle is cheap if it stays within 16 bytes, or moves 16 bytes together.
        if self.shape.ty.bytes() == 8 {
            let [even, odd] = [[0, 4, 2, 6], [1, 5, 3, 7]].map(|pattern| (mix(a, b, pattern), mix(c, d, pattern)));
            return [(even, [0, 1, 4, 5]), (odd, [0, 1, 4, 5]), (even, [2, 3, 6, 7]), (odd, [2, 3, 6, 7])]
                .map(|((first, second), pattern)| mix(first, second, pattern));
        }
        let [low, high] = [[0, 4, 1, 5], [2, 6, 3, 7]].map(|pattern| (mix(a, b, pattern), mix(c, d, pattern)));
        [(low, [0, 1, 4, 5]), (low, [2, 3, 6, 7]), (high, [0, 1, 4, 5]), (high, [2, 3, 6, 7])]
            .map(|((first, second), pattern)| mix(first, second, pattern))
    }
}
