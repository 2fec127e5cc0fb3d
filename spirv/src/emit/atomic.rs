//! Emits atomics. An update that has no instruction becomes a compare-and-swap loop, on the whole word if its scalar is narrower.
//!
//! Apple's GPUs have no 64-bit atomics, so the runtime's own words are changed through their halves.

use quadrille_ir::{Buffer, CompileError, Op, Pure, Rmw, Scalar, Stmt, Storage, record};
use rspirv::spirv::{self, Capability, MemorySemantics, Scope, Word};

use super::Emitter;
use crate::builder::{Builder, V, ids};

/// The least size of an `f32` whose sum with any other is the same if denormals are flushed, as bits. That is 2⁻¹⁰⁰.
const HARMLESS_ADDEND: u32 = (127 - 100) << 23;
/// The value at which a counter of the log of prints stops, which is far past the log's end.
const FULL_LOG: u32 = 1 << 31;
/// The most that a thread adds to such a counter blindly. Two million threads at once could not make it wrap.
const BLIND_ADDEND: u64 = 1 << 10;

/// A scalar that atomics can reach.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    pointer: Word,
    scope: Scope,
    /// The scalar's unsigned type.
    ty: Scalar,
    /// The number of its lowest bit in its word, if it is narrower than 32 bits.
    shift: Option<V>,
}

impl Cell {
    pub fn whole(pointer: Word, scope: Scope, ty: Scalar) -> Self {
        Self { pointer, scope, ty, shift: None }
    }

    /// Returns the cell of a narrow scalar. `pointer` leads to its word, and `bytes` is its address or its offset.
    pub fn part(b: &mut Builder, pointer: Word, scope: Scope, ty: Scalar, bytes: V) -> Self {
        let bytes = b.cast(bytes, Scalar::U32);
        let within = b.with(Pure::And, bytes, 3);
        Self { pointer, scope, ty, shift: Some(b.with(Pure::Mul, within, 8)) }
    }

    /// Returns the cell at an address in device memory.
    fn at(b: &mut Builder, address: V, ty: Scalar) -> Self {
        if ty.bits() >= 32 {
            return Self::whole(b.pointer(address, ty, 1), Scope::QueueFamily, ty);
        }
        let aligned = b.with(Pure::And, address, -4);
        let pointer = b.pointer(aligned, Scalar::U32, 1);
        Self::part(b, pointer, Scope::QueueFamily, ty, address)
    }

    /// Emits one relaxed instruction on the whole word, and returns the old word.
    fn apply(self, b: &mut Builder, code: spirv::Op, operands: &[V]) -> V {
        let ty = if self.shift.is_some() { Scalar::U32 } else { self.ty };
        if ty.bits() == 64 {
            b.require(Capability::Int64Atomics);
        }
        let scope = b.int(Scalar::U32, self.scope as u32).id;
        let relaxed = b.int(Scalar::U32, 0).id;
        let semantics = vec![relaxed; 1 + usize::from(code == spirv::Op::AtomicCompareExchange)];
        b.value(
            code,
            ty,
            ids([self.pointer, scope].into_iter().chain(semantics).chain(operands.iter().map(|own| own.id))),
        )
    }

    fn extract(self, b: &mut Builder, word: V) -> V {
        let lowest = self.shift.map_or(word, |shift| b.pure(Pure::Shr, &[word, shift]));
        b.cast(lowest, self.ty)
    }

    pub fn load(self, b: &mut Builder) -> V {
        let word = self.apply(b, spirv::Op::AtomicLoad, &[]);
        self.extract(b, word)
    }

    /// Emits a compare-and-swap loop that replaces the bits by what `change` makes of them, and returns the old bits.
    pub fn update(self, b: &mut Builder, change: impl FnOnce(&mut Builder, V) -> V) -> V {
        let first = self.apply(b, spirv::Op::AtomicLoad, &[]);
        let seen = b.variable(first.ty);
        b.set(seen, first);
        let again = b.begin_loop(spirv::LoopControl::NONE);
        let word = b.get(seen);
        let old = self.extract(b, word);
        let new = change(b, old);
        let is_settled = b.pure(Pure::Eq, &[new, old]);
        b.when(is_settled, |b| b.jump(again.merge));
        let changed = self.shift.map_or(new, |shift| {
            let difference = b.pure(Pure::Xor, &[new, old]);
            let difference = b.cast(difference, Scalar::U32);
            let in_place = b.pure(Pure::Shl, &[difference, shift]);
            b.pure(Pure::Xor, &[word, in_place])
        });
        let found = self.apply(b, spirv::Op::AtomicCompareExchange, &[changed, word]);
        b.set(seen, found);
        let is_stored = b.pure(Pure::Eq, &[found, word]);
        b.when(is_stored, |b| b.jump(again.merge));
        b.end_loop(again);
        let word = b.get(seen);
        self.extract(b, word)
    }

    /// Emits an atomic operation on a scalar of type `ty`, and returns the old bits.
    fn operate(self, b: &mut Builder, op: &Op, ty: Scalar, operands: &[V]) -> V {
        use spirv::Op::*;
        let code = match *op {
            Op::AtomicLoad(_) => return self.load(b),
            _ if self.shift.is_some() => None,
            Op::Atomic(_, Rmw::Swap) => Some(AtomicExchange),
            Op::Atomic(..) if ty.is_float() => None,
            Op::Atomic(_, Rmw::Add) => Some(AtomicIAdd),
            Op::Atomic(_, Rmw::Min) => Some(if ty.is_signed() { AtomicSMin } else { AtomicUMin }),
            Op::Atomic(_, Rmw::Max) => Some(if ty.is_signed() { AtomicSMax } else { AtomicUMax }),
            Op::Atomic(_, Rmw::And) => Some(AtomicAnd),
            Op::Atomic(_, Rmw::Or) => Some(AtomicOr),
            Op::Atomic(_, Rmw::Xor) => Some(AtomicXor),
            Op::Atomic(..) => None,
            _ => Some(AtomicCompareExchange),
        };
        match code {
            Some(code) => {
                // SPIR-V takes the new value before the expected one.
                let bits: Vec<V> = operands.iter().rev().map(|&operand| b.encode(operand)).collect();
                self.apply(b, code, &bits)
            }
            None => self.update(b, |b, old| {
                let old = b.decode(old, ty);
                let new = outcome(b, op, old, operands);
                b.encode(new)
            }),
        }
    }
}

/// Returns what an atomic operation leaves in a scalar that held `old`.
fn outcome(b: &mut Builder, op: &Op, old: V, operands: &[V]) -> V {
    match op {
        Op::Atomic(_, op) => op.on(old.ty).pure().map_or(operands[0], |op| b.pure(op, &[old, operands[0]])),
        Op::CompareExchange(_) => {
            let bits = [old, operands[0]].map(|value| b.encode(value));
            let is_expected = b.pure(Pure::Eq, &bits);
            b.select(is_expected, operands[1], old)
        }
        _ => old,
    }
}

/// Emits a barrier that orders this thread's atomics on device memory.
fn fence(b: &mut Builder, order: MemorySemantics) {
    let scope = b.int(Scalar::U32, Scope::QueueFamily as u32);
    let semantics = b.int(Scalar::U32, (order | MemorySemantics::UNIFORM_MEMORY).bits());
    b.effect(spirv::Op::MemoryBarrier, ids([scope.id, semantics.id]));
}

/// Returns the cells of the low and the high half of a `u64`.
fn halves(b: &mut Builder, address: V) -> [Cell; 2] {
    [0, 4].map(|offset| {
        let address = b.with(Pure::Add, address, offset);
        Cell::at(b, address, Scalar::U32)
    })
}

/// Adds to a counter of the log of prints, which stops at [`FULL_LOG`], and returns its old value.
fn count(b: &mut Builder, counter: Cell, amount: V, is_small: bool) -> V {
    if !is_small {
        return counter.update(b, |b, old| {
            let sum = b.pure(Pure::Add, &[old, amount]);
            b.with(Pure::Min, sum, FULL_LOG)
        });
    }
    let seen = counter.load(b);
    let has_room = b.with(Pure::Lt, seen, FULL_LOG);
    b.choose(
        has_room,
        Scalar::U32,
        |b, has_room| if has_room { counter.apply(b, spirv::Op::AtomicIAdd, &[amount]) } else { seen },
    )
}

/// Adds to an `f32` in device memory, and returns the old bits. The instruction may flush denormals, so a tiny addend takes a loop.
fn add_single(b: &mut Builder, op: &Op, address: V, addend: V) -> V {
    b.require_from("SPV_EXT_shader_atomic_float_add", Capability::AtomicFloat32AddEXT);
    let bits = b.encode(addend);
    let size = b.with(Pure::And, bits, i32::MAX);
    let is_tiny = b.with(Pure::Lt, size, HARMLESS_ADDEND);
    b.choose(is_tiny, Scalar::U32, |b, is_tiny| {
        if is_tiny {
            return Cell::at(b, address, Scalar::U32).operate(b, op, Scalar::F32, &[addend]);
        }
        let old = Cell::at(b, address, Scalar::F32).apply(b, spirv::Op::AtomicFAddEXT, &[addend]);
        b.encode(old)
    })
}

impl Emitter<'_> {
    /// Emits an atomic operation, and returns the old value.
    pub(super) fn atomic(&mut self, buffer: Buffer, stmt: &Stmt) -> Result<V, CompileError> {
        let module = self.code.module;
        let data = module.buffer(buffer);
        let ty = data.ty;
        let op = &stmt.op;
        let features = self.b.features;
        let operands = self.get_all(&stmt.args[..stmt.args.len() - 1]);
        if matches!(op, Op::Atomic(_, rmw) if *rmw != Rmw::Swap) {
            self.require_arithmetic(ty, stmt.loc)?;
        }
        let bits = match data.storage {
            Storage::Local => {
                let old = self.load(buffer, stmt);
                let new = outcome(&mut self.b, op, old, &operands);
                self.store_value(buffer, stmt, new);
                return Ok(old);
            }
            Storage::Record if operands.is_empty() => self.read_record(buffer, stmt),
            Storage::Record if module.as_bits(stmt.index()[0]) == Some(record::LATEST as u64) => {
                self.write_record(buffer, stmt, operands[0])
            }
            Storage::Record => self.on_low_half(buffer, stmt, &operands),
            _ if Some(buffer) == module.log => self.on_low_half(buffer, stmt, &operands),
            _ if ty.bits() == 64 && !features.has_wide_atomics => {
                if Some(buffer) != module.shadow {
                    let message = format!("this needs a 64-bit atomic on `{}`, which the device lacks", data.name);
                    return Err(CompileError::refused(message, module.location(stmt.loc))
                        .note("an update such as `+=` is atomic if several iterations can make it to one element")
                        .help("use `u32` or `i32`, or choose the type by `device.limits().has_wide_atomics`"));
                }
                self.on_low_half(buffer, stmt, &operands)
            }
            Storage::Shared(_) => {
                let offset = self.low(stmt.index()[0]);
                self.shared.cell(&mut self.b, buffer, offset).operate(&mut self.b, op, ty, &operands)
            }
            _ => {
                let address = self.address(buffer, stmt);
                if ty == Scalar::F32 && features.has_float_atomics && matches!(op, Op::Atomic(_, Rmw::Add)) {
                    add_single(&mut self.b, op, address, operands[0])
                } else {
                    Cell::at(&mut self.b, address, ty.unsigned()).operate(&mut self.b, op, ty, &operands)
                }
            }
        };
        Ok(self.b.decode(bits, ty))
    }

    /// Emits an atomic on one of the runtime's words that never needs more than 32 bits. Those are the site in the fault record,
    /// the counters of the log, and the shadow of a kernel that was compiled for narrow atomics.
    fn on_low_half(&mut self, buffer: Buffer, stmt: &Stmt, operands: &[V]) -> V {
        let address = self.address(buffer, stmt);
        let b = &mut self.b;
        let low = Cell::at(b, address, Scalar::U32);
        let operands: Vec<V> = operands.iter().map(|&operand| b.cast(operand, Scalar::U32)).collect();
        let old = if Some(buffer) == self.code.module.log {
            let is_small = self.code.module.as_bits(stmt.args[0]).is_some_and(|amount| amount <= BLIND_ADDEND);
            count(b, low, operands[0], is_small)
        } else {
            low.operate(b, &stmt.op, Scalar::U32, &operands)
        };
        b.cast(old, Scalar::U64)
    }

    /// Writes the sequence number of a faulting stage, whose other threads may be reading it. The high half is never 0 and is
    /// written last, so no thread takes half a number for another stage's. It returns `number`, as nothing uses the old one.
    fn write_record(&mut self, buffer: Buffer, stmt: &Stmt, number: V) -> V {
        let address = self.address(buffer, stmt);
        let b = &mut self.b;
        let [low, high] = halves(b, address);
        let upper = b.with(Pure::Shr, number, 32);
        let [lower, upper] = [number, upper].map(|half| b.cast(half, Scalar::U32));
        low.apply(b, spirv::Op::AtomicExchange, &[lower]);
        fence(b, MemorySemantics::RELEASE);
        high.apply(b, spirv::Op::AtomicExchange, &[upper]);
        number
    }

    /// Reads what [`Emitter::write_record`] writes.
    pub(super) fn read_record(&mut self, buffer: Buffer, stmt: &Stmt) -> V {
        let address = self.address(buffer, stmt);
        let b = &mut self.b;
        let [low, high] = halves(b, address);
        let upper = high.load(b);
        let is_written = b.with(Pure::Ne, upper, 0);
        b.choose(is_written, Scalar::U64, |b, is_written| {
            if !is_written {
                return b.int(Scalar::U64, 0);
            }
            fence(b, MemorySemantics::ACQUIRE);
            let lower = low.load(b);
            let [lower, upper] = [lower, upper].map(|half| b.cast(half, Scalar::U64));
            let upper = b.with(Pure::Shl, upper, 32);
            b.pure(Pure::Or, &[upper, lower])
        })
    }
}
