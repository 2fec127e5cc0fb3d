//! Allocates local memory, and reads and writes places.
//!
//! A buffer of the IR holds scalars of one type, so a value in memory has one buffer for each *channel* of its type.
//! For example, `[(f32, i32); 4]` has two channels, and so is a buffer of four `f32`s and a buffer of four `i32`s. A
//! load or a store of a whole value is a load or a store of each scalar, with a loop for a long array.

use std::rc::Rc;
use std::sync::Arc;

use quadrille_syntax::Passing;

use super::value::{Memory, Place, Val};
use super::{Flow, Lowerer, Stop};
use crate::{Buffer, Const, Op, Storage, Type, Value, limits};

/// The most scalars of an array that are loaded and stored one by one, rather than in a loop.
pub(super) const TAKEN_APART: u64 = 64;
/// The most scalars that one iteration copies, in the loop that copies an array that is too large for registers.
const COPIED_AT_ONCE: u64 = 16;

impl Lowerer<'_> {
    /// Returns new local memory for a value of `ty`. The caller must declare its buffers before they are used.
    pub(super) fn reserve(&mut self, name: &str, ty: &Type) -> Flow<Memory> {
        self.check_local_size(name, ty.size())?;
        Ok(self.buffers_for(name, ty, &[]))
    }

    /// Refuses a local variable that is larger than the limit.
    pub(super) fn check_local_size(&self, name: &str, bytes: u64) -> Flow<()> {
        if bytes > limits::LOCAL_BYTES {
            let limit = limits::LOCAL_BYTES;
            let error =
                self.refuse(format!("`{name}` takes {bytes} bytes, and the limit of a local variable is {limit}"));
            return Err(error.help("pass an `Array` to work in").into());
        }
        Ok(())
    }

    /// Returns new local buffers for an array of `shape` whose elements have type `ty`.
    pub(super) fn buffers_for(&mut self, name: &str, ty: &Type, shape: &[u64]) -> Memory {
        let buffers = ty.channels().into_iter().map(|channel| {
            let dims: Vec<u64> = shape.iter().copied().chain(channel.axes.iter().map(|axis| axis.0)).collect();
            self.b.add_buffer(name, channel.ty, &dims, Storage::Local)
        });
        Memory::new(ty.clone(), buffers.collect())
    }

    /// Returns new local memory for a value of `ty`, which is declared at this point.
    pub(super) fn allocate(&mut self, name: &str, ty: &Type) -> Flow<Memory> {
        let memory = self.reserve(name, ty)?;
        memory.buffers.iter().for_each(|&buffer| self.b.effect(Op::Declare(buffer), &[]));
        Ok(memory)
    }

    /// Returns a place that starts as `value` and can change.
    pub(super) fn mutable(&mut self, name: &str, value: Val) -> Flow<Place> {
        let Some(ty) = value.ty(&self.b) else {
            let value = match &value {
                Val::Grid(_) => return Ok(Place::Value(value)),
                // A loop that narrows the reference to a sub-range needs the items in memory that outlives the loop.
                Val::Ref(place) if matches!(&**place, Place::Value(array @ Val::Array(_, None)) if array.ty(&self.b).is_some()) => {
                    Val::reference(Place::Memory(self.array_memory(place)?))
                }
                _ => value,
            };
            return Ok(Place::Cell(self.variable_cell(name, value)));
        };
        let memory = self.allocate(name, &ty)?;
        self.store(&memory, &value)?;
        Ok(Place::Memory(memory))
    }

    /// Returns memory that holds a copy of `value` and never changes.
    pub(super) fn freeze(&mut self, value: &Val) -> Flow<Memory> {
        let Some(ty) = value.ty(&self.b) else {
            return Err(self.unsupported("a range of an array of references, whose ends are not constants,"));
        };
        let mut memory = if value.is_constant(&self.b) { self.table(&ty, value) } else { self.allocate("array", &ty)? };
        if !memory.frozen {
            self.store(&memory, value)?;
            memory.frozen = true;
        }
        Ok(memory)
    }

    /// Returns read-only buffers that hold a constant. Equal constants share their buffers.
    fn table(&mut self, ty: &Type, value: &Val) -> Memory {
        let channels = ty.channels();
        let mut columns = vec![Vec::new(); channels.len()];
        self.fill_columns(value, ty, &mut columns);
        let buffers = channels.iter().zip(columns).map(|(channel, column)| {
            let column: Arc<[Const]> = column.into();
            let dims: Vec<u64> = channel.axes.iter().map(|axis| axis.0).collect();
            let known = self.tables.get(&column).copied().filter(|&table| self.b.buffer(table).dims == dims);
            known.unwrap_or_else(|| {
                let table = self.b.add_buffer("constant", channel.ty, &dims, Storage::Table(column.clone()));
                self.tables.insert(column, table);
                table
            })
        });
        Memory { frozen: true, ..Memory::new(ty.clone(), buffers.collect()) }
    }

    /// Appends each scalar of a constant to the column of its channel.
    fn fill_columns(&self, value: &Val, ty: &Type, mut columns: &mut [Vec<Const>]) {
        match (value, ty) {
            (Val::Scalar(value), _) => columns[0].extend(self.b.as_const(*value)),
            (Val::Array(items, _), Type::Array(ty, _)) => {
                items.iter().for_each(|item| self.fill_columns(item, ty, columns))
            }
            (Val::Tuple(fields, _), Type::Tuple(types, _)) => {
                for (field, ty) in fields.iter().zip(types) {
                    let (own, rest) = columns.split_at_mut(ty.channel_count());
                    self.fill_columns(field, ty, own);
                    columns = rest;
                }
            }
            _ => {}
        }
    }

    /// Returns a copy of the value in `place`.
    pub(super) fn read(&mut self, place: &Place) -> Flow<Val> {
        match place {
            Place::Value(Val::Grid(grid)) if grid.is_value => {
                let len = self.known(grid.shape[0], "the length of an array")?;
                let ty = Type::Array(Box::new(grid.element.ty.clone()), len);
                self.generate(&ty, |this, k| this.item(place, k).and_then(|item| this.read(&item)))
            }
            Place::Value(value) => self.owned(value),
            Place::Cell(cell) => self.read_cell(cell).and_then(|value| self.owned(&value)),
            Place::Memory(memory) => self.load(memory),
            Place::Choice(condition, options) => {
                self.branch(*condition, |this, truth| this.read(&options[usize::from(!truth)]))
            }
        }
    }

    /// Returns a copy of the value in `memory`.
    pub(super) fn load(&mut self, memory: &Memory) -> Flow<Val> {
        Ok(match &memory.ty {
            Type::Scalar(_) => self.b.load(memory.buffers[0], &memory.index).into(),
            Type::Tuple(fields, record) => {
                let fields = (0..fields.len()).filter_map(|k| memory.field(k));
                Val::Tuple(fields.map(|field| self.load(&field)).collect::<Flow<_>>()?, *record)
            }
            Type::Array(item, len) if memory.ty.scalar_count().max(*len) <= TAKEN_APART => {
                let mut item = |k: u64| {
                    let k = self.b.constant(k);
                    self.load(&memory.item(item, &[k]))
                };
                Val::Array(
                    (0..*len).map(&mut item).collect::<Flow<_>>()?,
                    memory.frozen.then(|| Rc::new(memory.clone())),
                )
            }
            Type::Array(..) if memory.frozen => Val::Stored(Rc::new(memory.clone())),
            Type::Array(..) => {
                let copy = self.allocate("array", &memory.ty)?;
                self.copy(memory, &copy)?;
                Val::Stored(Rc::new(Memory { frozen: true, ..copy }))
            }
        })
    }

    /// Applies `change` to the memory that `place` stands for, and returns its result. A place that is not in writable
    /// memory is refused.
    pub(super) fn change(&mut self, place: &Place, change: &impl Fn(&mut Self, &Memory) -> Flow<Val>) -> Flow<Val> {
        match place {
            Place::Memory(memory) if !memory.frozen => change(self, memory),
            Place::Choice(condition, options) => {
                self.branch(*condition, |this, truth| this.change(&options[usize::from(!truth)], change))
            }
            Place::Cell(_) => match self.settle(place.clone(), Passing::Mutable)? {
                Place::Cell(_) => Err(self.unsupported("this change")),
                settled => self.change(&settled, change),
            },
            _ => {
                self.fields.has_refused = true;
                let (what, help) = match place {
                    Place::Value(value) if value.ty(&self.b).is_none() => {
                        ("this array handle, reference or iterator", "keep it in a `let mut` variable of its own")
                    }
                    _ => (
                        "a value that is `#[comptime]`, or in an array beside references,",
                        "work on a copy from `let mut`",
                    ),
                };
                Err(self.refuse(format!("{what} cannot change in a kernel")).help(help).into())
            }
        }
    }

    /// Stores `value` in `place`.
    pub(super) fn write(&mut self, place: &Place, value: &Val) -> Flow<()> {
        match place {
            Place::Cell(cell) => self.write_cell(cell, value),
            Place::Value(Val::Grid(grid)) if grid.is_value => {
                let source = Place::Value(value.clone());
                self.write_each(place, |this, at| this.item(&source, at[0]).and_then(|item| this.read(&item))).map(drop)
            }
            Place::Value(Val::Tuple(fields, _))
                if matches!(value, Val::Tuple(..)) && fields.iter().all(Val::is_field) =>
            {
                let source = Place::Value(value.clone());
                (0..fields.len()).try_for_each(|k| {
                    let value = self.field(&source, k).and_then(|field| self.read(&field))?;
                    self.whole_field(place, k).and_then(|field| self.write(&field, &value))
                })
            }
            Place::Choice(condition, options) => {
                let write = |this: &mut Self, truth: bool| this.write(&options[usize::from(!truth)], value);
                self.branch(*condition, |this, truth| write(this, truth).map(|()| Val::unit())).map(drop)
            }
            _ => self.change(place, &|this, memory| this.store(memory, value).map(|()| Val::unit())).map(drop),
        }
    }

    /// Exchanges the values in two places, and returns `()`.
    pub(super) fn swap(&mut self, first: &Place, second: &Place) -> Flow<Val> {
        // The host's arrays stay where they are, so their elements are exchanged instead.
        if matches!(first.any_option(), Place::Value(Val::Grid(grid)) if !grid.is_value) {
            self.require_same_shape(first, second, "the arrays that a kernel swaps differ in shape")?;
            return self.each_element(first, |this, at| {
                let first = this.known_element(first, at)?;
                let second = this.known_element(second, at)?;
                this.swap(&first, &second).map(drop)
            });
        }
        let a = self.read(first)?;
        let b = self.read(second)?;
        self.write(first, &b)?;
        self.write(second, &a).map(|()| Val::unit())
    }

    /// Stores `value` in `memory`.
    pub(super) fn store(&mut self, memory: &Memory, value: &Val) -> Flow<()> {
        match (value, &memory.ty) {
            (Val::Scalar(value), Type::Scalar(ty)) if self.b.ty(*value) == *ty => {
                self.b.store(memory.buffers[0], &memory.index, *value);
            }
            (Val::Tuple(fields, record), Type::Tuple(_, expected)) => {
                self.check_alike(*record, *expected)?;
                for (field, value) in (0..).map_while(|k| memory.field(k)).zip(fields.iter()) {
                    self.store(&field, value)?;
                }
            }
            (Val::Array(..), Type::Array(..))
                if memory.ty.scalar_count() > limits::IN_REGISTERS && value.is_constant(&self.b) =>
            {
                let table = self.table(&memory.ty, value);
                self.copy(&table, memory)?;
            }
            (Val::Array(items, _), Type::Array(ty, _)) => {
                for (k, item) in (0u64..).zip(items.iter()) {
                    let k = self.b.constant(k);
                    self.store(&memory.item(ty, &[k]), item)?;
                }
            }
            (Val::Absent, ty) => {
                let zeros = self.constant(ty, &[]);
                self.store(memory, &zeros)?;
            }
            (Val::Stored(source), Type::Array(..)) => self.copy(source, memory)?,
            _ => return Err(self.unsupported("storing a value of this kind")),
        }
        Ok(())
    }

    /// Copies an array from one memory to another, in a loop.
    fn copy(&mut self, from: &Memory, to: &Memory) -> Flow<()> {
        let Type::Array(ty, len) = &to.ty else { return Err(self.unsupported("copying a value of this kind")) };
        if to.ty.scalar_count() > limits::IN_REGISTERS {
            return self.copy_in_loops(from, to);
        }
        let count = self.b.constant(*len);
        self.counted_loop(count, |this, k| {
            let item = this.load(&from.item(ty, &[k]))?;
            this.store(&to.item(ty, &[k]), &item)
        })
    }

    /// Copies any value from one memory to another, with a loop for each array in it that is not short.
    fn copy_in_loops(&mut self, from: &Memory, to: &Memory) -> Flow<()> {
        match &to.ty {
            Type::Array(ty, len) if to.ty.scalar_count() > COPIED_AT_ONCE => {
                let count = self.b.constant(*len);
                self.counted_loop(count, |this, k| this.copy_in_loops(&from.item(ty, &[k]), &to.item(ty, &[k])))
            }
            Type::Tuple(..) if to.ty.scalar_count() > COPIED_AT_ONCE => (0..)
                .map_while(|k| from.field(k).zip(to.field(k)))
                .try_for_each(|(from, to)| self.copy_in_loops(&from, &to)),
            _ => self.load(from).and_then(|value| self.store(to, &value)),
        }
    }

    /// Returns the buffer of `memory`, which must hold one scalar of the same type as `operand`.
    pub(super) fn cell(&self, memory: &Memory, operand: Value) -> Result<Buffer, Stop> {
        match memory.ty {
            Type::Scalar(ty) if ty == self.b.ty(operand) => Ok(memory.buffers[0]),
            _ => Err(self.unsupported("this update of a value that is not a number")),
        }
    }
}
