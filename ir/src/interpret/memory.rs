//! Interprets loads, stores and updates, in every kind of memory.

use rustc_hash::FxHashMap;

use super::bytecode::Access;
use super::{Arrays, Run, Thread, nan, races};
use crate::{Buffer, BufferData, Const, Loc, Mode, Module, Op, Pure, Rmw, Scalar, Storage};

/// What shared memory holds where nothing has cleared or written it.
const GARBAGE: u64 = 0x5A5A_5A5A_5A5A_5A5A;

/// The contents of buffers that only the kernel sees, such as the locals of a thread.
#[derive(Clone, Default)]
pub(super) struct Store(FxHashMap<Buffer, Vec<u64>>);

impl Store {
    pub fn declare(&mut self, module: &Module, buffer: Buffer) {
        self.cells(module, buffer).fill(0);
    }

    fn cells(&mut self, module: &Module, buffer: Buffer) -> &mut [u64] {
        self.0.entry(buffer).or_insert_with(|| vec![0; module.buffer(buffer).scalar_count() as usize])
    }
}

/// How many times a thread has renewed each shared buffer that is declared in a loop.
pub(super) type Rounds = FxHashMap<Buffer, u64>;

/// The scalars of a block's shared buffers that have been accessed.
///
/// Between two barriers, one thread can be many iterations of a loop ahead of the next. So each iteration's instance of
/// a buffer has positions of its own, after those of the iteration before.
#[derive(Default)]
pub(super) struct Shared(FxHashMap<(Buffer, u64), u64>);

impl Shared {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn fill_with_zeros(&mut self, module: &Module, buffer: Buffer) {
        self.0.extend((0..module.buffer(buffer).scalar_count()).map(|position| ((buffer, position), 0)));
    }

    /// Forgets the buffers of the iterations that the whole block has left behind.
    pub fn keep_only(&mut self, module: &Module, rounds: &Rounds) {
        self.0.retain(|&(buffer, position), _| position >= first_position(module, rounds, buffer));
    }
}

/// Returns the position at which the current instance of a shared buffer starts.
fn first_position(module: &Module, rounds: &Rounds, buffer: Buffer) -> u64 {
    rounds.get(&buffer).map_or(0, |round| round * module.buffer(buffer).scalar_count())
}

/// Returns what an operation leaves in memory, if it writes. It gives the panic's message if an integer update
/// overflows.
fn written(op: &Op, old: Const, operands: &[Const]) -> Result<Option<Const>, &'static str> {
    let exact = |new: Const, exact: i128, message| {
        if old.ty().is_int() && new.as_int() != exact { Err(message) } else { Ok(Some(new)) }
    };
    match *op {
        Op::Store(_) => Ok(Some(operands[0])),
        Op::Update(_, Rmw::Add) => exact(
            Pure::Add.eval(&[old, operands[0]]),
            old.as_int() + operands[0].as_int(),
            "attempt to add with overflow",
        ),
        Op::Update(_, Rmw::Sub) => exact(
            Pure::Sub.eval(&[old, operands[0]]),
            old.as_int() - operands[0].as_int(),
            "attempt to subtract with overflow",
        ),
        Op::Update(_, Rmw::Mul) => exact(
            Pure::Mul.eval(&[old, operands[0]]),
            old.as_int().saturating_mul(operands[0].as_int()),
            "attempt to multiply with overflow",
        ),
        Op::Update(_, op) | Op::Atomic(_, op) | Op::Scatter(_, op, _) => {
            Ok(Some(op.pure().map_or(operands[0], |op| op.eval(&[old, operands[0]]))))
        }
        Op::CompareExchange(_) => Ok((old == operands[0]).then_some(operands[1])),
        _ => Ok(None),
    }
}

impl<A: Arrays> Run<'_, A> {
    /// Returns the address of a scalar of an array argument, or the scalar's offset in any other buffer.
    fn position(&self, data: &BufferData, index: &[u64]) -> u64 {
        if self.kernel.form.has_offsets() {
            let Storage::Array { base, .. } = data.storage else { return index[0] };
            return self.launch_params[base.index()] + index[0] * data.ty.bytes();
        }
        let Storage::Array { base, layout, element, channel } = &data.storage else {
            return index.iter().zip(&data.dims).fold(0, |offset, (at, dim)| offset * dim + at);
        };
        let address = self.launch_params[base.index()];
        let shape = &self.launch_params[base.index() + 1..][..layout.order.len()];
        let which =
            layout.order.iter().map(|&axis| usize::from(axis)).fold(0, |which, axis| which * shape[axis] + index[axis]);
        let within = channel.offset
            + index[shape.len()..].iter().zip(&channel.axes).map(|(at, (_, stride))| at * stride).sum::<u64>();
        address
            + if layout.planar {
                within * layout.room(shape.iter().product()) + which * data.ty.bytes()
            } else {
                which * element + within
            }
    }

    /// Performs an access, and returns the old value or the message of a finding.
    pub(super) fn access(
        &mut self,
        thread: &mut Thread,
        access: &Access,
        args: &[Const],
        loc: Loc,
    ) -> Result<Const, String> {
        let op = &access.op;
        let kernel = self.kernel;
        let (buffer, operands) = op.access().expect("the operation is an access");
        let module = &kernel.module;
        let data = kernel.module.buffer(buffer);
        let index: smallvec::SmallVec<[u64; 4]> = args[operands..].iter().map(|at| at.bits()).collect();
        let size = data.ty.bytes() as usize;
        let name = &data.name;
        let in_array = matches!(data.storage, Storage::Array { .. });
        let shared = matches!(data.storage, Storage::Shared(_));
        let first = if shared { first_position(module, &thread.rounds, buffer) } else { 0 };
        let position = first + self.position(data, &index);
        let mode = kernel.modes.as_ref().map_or(Some(Mode::of(op)), |modes| modes.get(&loc.access()).copied());
        if let Some((races, mode)) = self.races.as_mut().zip(mode).filter(|_| in_array || shared) {
            races
                .note(buffer, shared, position, races::Access { who: thread.who, mode, loc })
                .map_err(|race| race.message(module, name, &index))?;
        }
        let cell = match &data.storage {
            Storage::Table(table) => return Ok(table[position as usize]),
            Storage::Array { .. } => None,
            Storage::Shared(_) => {
                let initial = || if kernel.code.zeroed.contains(&buffer) { 0 } else { GARBAGE };
                Some(self.shared.0.entry((buffer, position)).or_insert_with(initial))
            }
            Storage::Frame(_) | Storage::Record => Some(&mut self.frame.cells(module, buffer)[position as usize]),
            _ if thread.locals.0.contains_key(&buffer) => {
                Some(&mut thread.locals.cells(module, buffer)[position as usize])
            }
            _ => Some(&mut self.outer.cells(module, buffer)[position as usize]),
        };
        let bits = match &cell {
            Some(bits) => **bits,
            None => self.arrays.bytes(position, size).iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)),
        };
        let old = if data.ty == Scalar::Bool { (bits != 0).into() } else { Const::from_bits(data.ty, bits) };
        let Some(mut new) = written(op, old, &args[..operands])? else { return Ok(old) };
        if access.sums {
            let term = if let Op::Update(_, Rmw::Sub) = op { -args[0].as_float() } else { args[0].as_float() };
            let sum = self.sums.add((buffer, position), old, term, in_array.then_some(thread.who.iteration));
            // A NaN that is summed keeps the payload that traces it.
            new = sum.filter(|sum| !(sum.as_float().is_nan() && new.as_float().is_nan())).unwrap_or(new);
        }
        if kernel.stop_at_nan
            && in_array
            && let Some(origin) = nan::origin(new)
        {
            let made = origin.checked_sub(1).and_then(|instruction| kernel.code.instructions.get(instruction));
            let cause = match made {
                _ if origin == nan::LOST => "cannot be traced through an `f16`".to_owned(),
                Some((_, loc)) => format!("was made at {}", module.location(*loc)),
                None => "was not made by this kernel's arithmetic".to_owned(),
            };
            return Err(format!("a NaN is stored in `{name}` at {index:?}; it {cause}"));
        }
        match cell {
            Some(cell) => *cell = new.bits(),
            None => self.arrays.bytes_mut(position, size).copy_from_slice(&new.bits().to_le_bytes()[..size]),
        }
        Ok(old)
    }
}
