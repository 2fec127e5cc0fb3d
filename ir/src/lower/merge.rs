//! Joins the values that several paths give to one expression, such as the arms of an `if`.
//!
//! Each path stores its value in local buffers, which are loaded after the paths have joined. A later pass turns those
//! buffers into SSA values.
//!
//! A reference cannot be stored, because the IR has no pointers. For `if c { &a[i] } else { &b[j] }`, each path stores
//! its own number and its index instead. The result is a [`Place::Choice`] between the two elements, and every use of
//! it branches on the number.

use std::rc::Rc;

use super::value::{Grid, Memory, Place, Val};
use super::{Flow, Lowerer, Stop};
use crate::{Buffer, Pure, Record, Scalar, Storage, Value};

/// The result of an `if` or a labelled block that is being lowered.
pub(super) struct Merge {
    /// The storage of the result, which the first path to give a value creates.
    storage: Option<Joined>,
    /// The buffers that the owner must declare ahead of all the paths.
    pub buffers: Vec<Buffer>,
    /// The first buffer that was created inside the paths.
    first_inner: Buffer,
}

/// The storage of a result, or of a part of a result.
enum Joined {
    /// Plain data, which memory can hold.
    Data(Memory),
    /// A tuple or a struct that has references among its fields.
    Tuple(Vec<Joined>, Option<&'static Record>),
    /// A reference. The buffer holds the number of the path that was taken. The list has each path's place, with the
    /// buffers that hold the indices of that place.
    Ref(Buffer, Vec<(Place, Vec<Buffer>)>),
}

impl Lowerer<'_> {
    /// Returns a result to which no path has given a value yet.
    pub(super) fn new_merge(&self) -> Merge {
        Merge { storage: None, buffers: Vec::new(), first_inner: self.b.next_buffer() }
    }

    /// Makes `value` the result, on the path that is being lowered.
    pub(super) fn merge_in(&mut self, merge: &mut Merge, value: &Val) -> Flow<()> {
        let mut storage = match merge.storage.take() {
            Some(storage) => storage,
            None => self.storage_for(merge, value)?,
        };
        self.store_joined(merge, &mut storage, value)?;
        merge.storage = Some(storage);
        Ok(())
    }

    /// Returns the result, after the paths have joined.
    pub(super) fn merged(&mut self, merge: &Merge) -> Flow<Val> {
        self.reachable()?;
        merge.storage.as_ref().map_or(Ok(Val::unit()), |storage| self.load_joined(storage))
    }

    fn merge_cell(&mut self, merge: &mut Merge, ty: Scalar) -> Buffer {
        let cell = self.b.add_buffer("reference", ty, &[], Storage::Local);
        merge.buffers.push(cell);
        cell
    }

    fn storage_for(&mut self, merge: &mut Merge, value: &Val) -> Flow<Joined> {
        match (value.ty(&self.b), value) {
            (Some(ty), _) => {
                let memory = self.reserve("result", &ty)?;
                merge.buffers.extend(&memory.buffers);
                Ok(Joined::Data(memory))
            }
            (_, Val::Tuple(fields, record)) => Ok(Joined::Tuple(
                fields.iter().map(|field| self.storage_for(merge, field)).collect::<Flow<_>>()?,
                *record,
            )),
            (_, Val::Ref(_)) => Ok(Joined::Ref(self.merge_cell(merge, Scalar::U32), Vec::new())),
            _ => Err(self.cannot_choose(value)),
        }
    }

    fn cannot_choose(&self, value: &Val) -> Stop {
        let (what, help) = match value {
            Val::Absent => ("whether an `Option` holds a reference", "make it hold a value or an index"),
            Val::Callable(_) => ("a function or a closure", "make the choice inside one closure"),
            Val::Iter(_) => ("an iterator", "choose between the bounds of a range"),
            _ => ("a shared or local array, or an array of references,", "choose between references to arrays"),
        };
        self.refuse(format!("{what} cannot be chosen at run time")).help(help).into()
    }

    fn store_joined(&mut self, merge: &mut Merge, storage: &mut Joined, value: &Val) -> Flow<()> {
        match (storage, value) {
            (Joined::Data(memory), _) => self.store(memory, value),
            (Joined::Tuple(parts, _), Val::Tuple(fields, _)) => parts
                .iter_mut()
                .zip(fields.iter())
                .try_for_each(|(storage, field)| self.store_joined(merge, storage, field)),
            (Joined::Ref(selector, options), Val::Ref(place)) => {
                if let Some((first, _)) = options.first() {
                    self.check_alike(first.record(), place.record())?;
                }
                let number = self.b.int(Scalar::U32, options.len() as i128);
                self.b.store(*selector, &[], number);
                let mut cells = Vec::new();
                let first_inner = merge.first_inner;
                self.map_place(place, first_inner, &mut |this, value| {
                    let cell = this.merge_cell(merge, this.b.ty(value));
                    this.b.store(cell, &[], value);
                    cells.push(cell);
                    value
                })?;
                options.push(((**place).clone(), cells));
                Ok(())
            }
            (_, Val::Absent) => Err(self.cannot_choose(value)),
            _ => Err(self.unsupported("a choice between these values")),
        }
    }

    fn load_joined(&mut self, storage: &Joined) -> Flow<Val> {
        match storage {
            Joined::Data(memory) => self.load(memory),
            Joined::Tuple(parts, record) => {
                Ok(Val::Tuple(parts.iter().map(|storage| self.load_joined(storage)).collect::<Flow<_>>()?, *record))
            }
            Joined::Ref(selector, options) => {
                let taken = self.b.load(*selector, &[]);
                let mut chosen = None;
                for (number, (place, cells)) in (0u32..).zip(options) {
                    let mut cells = cells.iter();
                    let mut reload = |this: &mut Self, old| cells.next().map_or(old, |&cell| this.b.load(cell, &[]));
                    let place = self.map_place(place, self.b.next_buffer(), &mut reload)?;
                    chosen = Some(match chosen {
                        None => place,
                        Some(earlier) => Place::Choice(self.b.with(Pure::Eq, taken, number), Rc::new([place, earlier])),
                    });
                }
                Ok(chosen.map_or_else(Val::unit, |place| Val::Ref(Rc::new(place))))
            }
        }
    }

    /// Returns `place` with `map` applied to each IR value in it that is not visible everywhere. It refuses a place in
    /// a local buffer from `first_inner` on, because that buffer would not outlive its path.
    fn map_place(
        &mut self,
        place: &Place,
        first_inner: Buffer,
        map: &mut dyn FnMut(&mut Self, Value) -> Value,
    ) -> Flow<Place> {
        let mut each = |this: &mut Self, value: Value| if this.b.is_global(value) { value } else { map(this, value) };
        Ok(match place {
            Place::Value(Val::Absent) => place.clone(),
            Place::Value(Val::Ref(inner)) => Place::Value(Val::reference(self.map_place(inner, first_inner, map)?)),
            Place::Value(Val::Grid(grid)) => {
                let shape = grid.shape.iter().map(|&extent| each(self, extent)).collect();
                let first = grid.first.map(|first| first.map(|value| each(self, value)));
                let element = self.map_memory(&grid.element, first_inner, &mut each)?;
                Place::Value(Val::Grid(Rc::new(Grid { name: grid.name.clone(), shape, element, first })))
            }
            Place::Value(Val::Scalar(value)) => Place::Value(each(self, *value).into()),
            Place::Value(Val::Stored(memory)) => {
                self.map_place(&Place::Memory((**memory).clone()), first_inner, map)?
            }
            Place::Value(whole @ (Val::Tuple(parts, _) | Val::Array(parts, _))) => {
                let mut part = |part: &Val| {
                    let place = self.map_place(&Place::Value(part.clone()), first_inner, map)?;
                    Ok(match place {
                        Place::Memory(memory) => Val::Stored(Rc::new(memory)),
                        place => self.read(&place)?,
                    })
                };
                let parts = parts.iter().map(&mut part).collect::<Flow<_>>()?;
                Place::Value(if let Val::Tuple(_, record) = whole {
                    Val::Tuple(parts, *record)
                } else {
                    Val::Array(parts, None)
                })
            }
            Place::Value(_) => return Err(self.unsupported("a choice between references to closures or iterators")),
            Place::Memory(memory) => Place::Memory(self.map_memory(memory, first_inner, &mut each)?),
            Place::Choice(condition, options) => {
                let condition = each(self, *condition);
                let options =
                    [self.map_place(&options[0], first_inner, map)?, self.map_place(&options[1], first_inner, map)?];
                Place::Choice(condition, Rc::new(options))
            }
        })
    }

    fn map_memory(
        &mut self,
        memory: &Memory,
        first_inner: Buffer,
        map: &mut dyn FnMut(&mut Self, Value) -> Value,
    ) -> Flow<Memory> {
        if memory.buffers.iter().any(|&buffer| buffer >= first_inner && self.b.buffer(buffer).storage == Storage::Local)
        {
            return Err(self.unsupported("a choice between references to temporaries"));
        }
        Ok(Memory { index: memory.index.iter().map(|&value| map(self, value)).collect(), ..memory.clone() })
    }
}
