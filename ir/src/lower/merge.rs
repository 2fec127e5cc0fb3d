//! Joins the values that several paths give to one expression, by way of local buffers.

use std::rc::Rc;

use super::value::{Grid, Memory, Place, Val};
use super::{Flow, Lowerer, Stop};
use crate::{Buffer, Pure, Record, Scalar, Storage, Value};

/// The result of an `if` or a labelled block that is being lowered.
pub(super) struct Merge {
    slot: Option<Slot>,
    /// What the owner must declare ahead of all the paths.
    pub buffers: Vec<Buffer>,
    first_inner: Buffer,
}

enum Slot {
    Data(Memory),
    Tuple(Vec<Slot>, Option<&'static Record>),
    /// Which path was taken, and the place of each with the cells that hold its indices.
    Ref(Buffer, Vec<(Place, Vec<Buffer>)>),
}

impl Lowerer<'_> {
    pub(super) fn new_merge(&self) -> Merge {
        Merge { slot: None, buffers: Vec::new(), first_inner: self.b.next_buffer() }
    }

    /// Makes `value` the result, on the path that is being lowered.
    pub(super) fn merge_in(&mut self, merge: &mut Merge, value: &Val) -> Flow<()> {
        let mut slot = match merge.slot.take() {
            Some(slot) => slot,
            None => self.slot_for(merge, value)?,
        };
        self.fill_slot(merge, &mut slot, value)?;
        merge.slot = Some(slot);
        Ok(())
    }

    /// The result, after the paths have joined.
    pub(super) fn merged(&mut self, merge: &Merge) -> Flow<Val> {
        self.reachable()?;
        merge.slot.as_ref().map_or(Ok(Val::unit()), |slot| self.read_slot(slot))
    }

    fn merge_cell(&mut self, merge: &mut Merge, ty: Scalar) -> Buffer {
        let cell = self.b.add_buffer("reference", ty, &[], Storage::Local);
        merge.buffers.push(cell);
        cell
    }

    fn slot_for(&mut self, merge: &mut Merge, value: &Val) -> Flow<Slot> {
        match (value.ty(&self.b), value) {
            (Some(ty), _) => {
                let memory = self.reserve("result", &ty)?;
                merge.buffers.extend(&memory.buffers);
                Ok(Slot::Data(memory))
            }
            (_, Val::Tuple(fields, record)) => {
                Ok(Slot::Tuple(fields.iter().map(|field| self.slot_for(merge, field)).collect::<Flow<_>>()?, *record))
            }
            (_, Val::Ref(_)) => Ok(Slot::Ref(self.merge_cell(merge, Scalar::U32), Vec::new())),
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

    fn fill_slot(&mut self, merge: &mut Merge, slot: &mut Slot, value: &Val) -> Flow<()> {
        match (slot, value) {
            (Slot::Data(memory), _) => self.store(memory, value),
            (Slot::Tuple(slots, _), Val::Tuple(fields, _)) => {
                slots.iter_mut().zip(fields.iter()).try_for_each(|(slot, field)| self.fill_slot(merge, slot, field))
            }
            (Slot::Ref(selector, options), Val::Ref(place)) => {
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

    fn read_slot(&mut self, slot: &Slot) -> Flow<Val> {
        match slot {
            Slot::Data(memory) => self.load(memory),
            Slot::Tuple(slots, record) => {
                Ok(Val::Tuple(slots.iter().map(|slot| self.read_slot(slot)).collect::<Flow<_>>()?, *record))
            }
            Slot::Ref(selector, options) => {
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

    /// Replaces each value in a place that is not visible everywhere. Local buffers from
    /// `first_inner` on would not outlive the path, and are refused.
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
