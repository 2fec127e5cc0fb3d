//! Stores a reference in a [`Cell`], and loads it again.
//!
//! Two references have the same *form* if they differ only in values of the IR, as `&a[i]` and `&a[j]` do. A cell has
//! a number for each form that has been stored in it, and a buffer for each value of that form. A closure is stored as
//! a reference to it, and its values are those that it captures.

use std::cell::RefCell;
use std::rc::Rc;

use super::cell::{Cell, Owner};
use super::closure::Callable;
use super::index::SELECTED;
use super::value::{Grid, Memory, Place, Val};
use super::{Flow, Lowerer, Stop};
use crate::{Buffer, Pure, Scalar, Storage, Value};

/// The places that the reference in a cell may lead to.
pub(super) struct Referents {
    /// The buffer that holds the number of the present form.
    selector: Buffer,
    forms: RefCell<Vec<Form>>,
}

impl Referents {
    pub fn new(selector: Buffer) -> Self {
        Self { selector, forms: RefCell::default() }
    }
}

#[derive(Clone)]
struct Form {
    /// The first place of this form that was stored.
    place: Place,
    key: Vec<usize>,
    /// The buffer of each value in the place. If every store has had the same value there, that value comes with it.
    values: Vec<(Buffer, Option<Value>)>,
}

/// A walk over a place, which builds a copy of it that has other values.
struct Walk<'a> {
    owner: &'a Owner,
    /// Numbers that are equal for two places only if the places have the same form.
    key: Vec<usize>,
    /// The values that the walk has met, in order.
    values: Vec<Value>,
    /// The values that the copy gets in their place, if the walk is for a load.
    loaded: Option<Vec<Value>>,
}

impl Walk<'_> {
    fn value(&mut self, value: Value) -> Value {
        self.values.push(value);
        self.loaded.as_ref().map_or(value, |loaded| loaded[self.values.len() - 1])
    }

    /// Adds the name of a kind of part to the key, with the numbers that describe the part.
    fn note(&mut self, kind: u8, numbers: impl IntoIterator<Item = usize>) {
        self.key.extend(numbers.into_iter().chain([usize::MAX - usize::from(kind)]));
    }
}

impl Lowerer<'_> {
    /// Stores a reference or a closure in `cell`.
    pub(super) fn store_reference(&mut self, cell: &Cell, referents: &Referents, value: &Val) -> Flow<()> {
        let place = match value {
            Val::Ref(place) => (**place).clone(),
            Val::Callable(callable) if callable.has_state() => {
                let error = self.refuse("a `move` closure that captures a `mut` variable cannot be chosen at run time");
                return Err(error.help("make the choice inside one closure").into());
            }
            Val::Callable(_) => Place::Value(value.clone()),
            _ => return Err(self.unsupported("a choice between these values")),
        };
        if let Place::Choice(condition, options) = &place {
            let store = |this: &mut Self, truth: bool| {
                let option = Val::Ref(Rc::new(options[usize::from(!truth)].clone()));
                this.store_reference(cell, referents, &option).map(|()| Val::unit())
            };
            return self.branch(*condition, store).map(drop);
        }
        let owner = &*cell.owner;
        let mut walk = Walk { owner, key: Vec::new(), values: Vec::new(), loaded: None };
        let place = self.walk_place(&place, &mut walk)?;
        let mut forms = referents.forms.borrow_mut();
        if let Some(first) = forms.first() {
            self.check_alike(first.place.record(), place.record())?;
        }
        let number = forms.iter().position(|form| form.key == walk.key).unwrap_or(forms.len());
        if number == forms.len() {
            let buffer = |&value: &Value| {
                let is_in_scope = value < owner.first_value || self.b.is_global(value);
                (self.cell_buffer(owner, self.b.ty(value)), is_in_scope.then_some(value))
            };
            forms.push(Form { place, key: walk.key, values: walk.values.iter().map(buffer).collect() });
            self.note_change(cell);
        }
        let selected = self.b.int(Scalar::U32, number as i128);
        self.b.store(referents.selector, &[], selected);
        for ((buffer, same), value) in forms[number].values.iter_mut().zip(walk.values) {
            self.b.store(*buffer, &[], value);
            if same.take_if(|same| *same != value).is_some() {
                self.note_change(cell);
            }
        }
        Ok(())
    }

    /// Returns the reference that `cell` holds.
    pub(super) fn load_reference(&mut self, cell: &Cell, referents: &Referents) -> Flow<Val> {
        let forms = referents.forms.borrow().clone();
        let selected = (forms.len() > 1).then(|| self.b.load(referents.selector, &[]));
        let mut chosen = None;
        for (number, form) in (0u32..).zip(forms) {
            let load = |&(buffer, same): &(Buffer, Option<Value>)| same.unwrap_or_else(|| self.b.load(buffer, &[]));
            let loaded = Some(form.values.iter().map(load).collect());
            let mut walk = Walk { owner: &cell.owner, key: Vec::new(), values: Vec::new(), loaded };
            let place = self.walk_place(&form.place, &mut walk)?;
            chosen = Some(match chosen.zip(selected) {
                Some((earlier, selected)) => {
                    Place::Choice(self.b.with(Pure::Eq, selected, number), Rc::new([place, earlier]))
                }
                None => place,
            });
        }
        Ok(chosen.map_or(Val::Absent, |place| Val::Ref(Rc::new(place))))
    }

    fn walk_place(&mut self, place: &Place, walk: &mut Walk) -> Flow<Place> {
        Ok(match place {
            Place::Value(value) => match self.walk_value(value, walk)? {
                Val::Stored(memory) => Place::Memory((*memory).clone()),
                value => Place::Value(value),
            },
            // Nothing can tell a constant from its copy, and the copy outlives the loop that made the constant.
            Place::Memory(memory) if memory.frozen && walk.owner.is_variable && self.is_later(memory, walk) => {
                let value = self.load(memory)?;
                Place::Value(self.walk_value(&value, walk)?)
            }
            Place::Memory(memory) => Place::Memory(self.walk_memory(memory, walk)?),
            Place::Choice(condition, options) => {
                walk.note(0, []);
                let condition = walk.value(*condition);
                let options = [self.walk_place(&options[0], walk)?, self.walk_place(&options[1], walk)?];
                Place::Choice(condition, Rc::new(options))
            }
            Place::Cell(cell) if cell.owner.first_buffer >= walk.owner.first_buffer => return Err(self.outlives()),
            Place::Cell(cell) => {
                walk.note(1, [Rc::as_ptr(cell).addr()]);
                place.clone()
            }
        })
    }

    fn walk_value(&mut self, value: &Val, walk: &mut Walk) -> Flow<Val> {
        Ok(match value {
            Val::Absent => {
                walk.note(2, []);
                Val::Absent
            }
            Val::Scalar(scalar) => {
                walk.note(3, []);
                walk.value(*scalar).into()
            }
            Val::Ref(place) => {
                walk.note(4, []);
                Val::Ref(Rc::new(self.walk_place(place, walk)?))
            }
            Val::Stored(memory) => Val::Stored(Rc::new(self.walk_memory(memory, walk)?)),
            Val::Field(memory) => Val::Field(Rc::new(self.walk_memory(memory, walk)?)),
            Val::Array(items, copy)
                if items.len() > SELECTED
                    && walk.loaded.is_none()
                    && value.ty(&self.b).is_some()
                    && (value.is_constant(&self.b) || copy.as_ref().is_some_and(|copy| !self.is_later(copy, walk))) =>
            {
                let memory = self.array_memory(&Place::Value(value.clone()))?;
                Val::Stored(Rc::new(self.walk_memory(&memory, walk)?))
            }
            Val::Grid(grid) => Val::Grid(Rc::new(self.walk_grid(grid, walk)?)),
            Val::Callable(callable) => {
                walk.note(5, callable.key());
                let Callable::Closure(unit, position, captures) = &**callable else { return Ok(value.clone()) };
                let captures = captures.iter().map(|(variable, place)| Ok((*variable, self.walk_place(place, walk)?)));
                Val::Callable(Rc::new(Callable::Closure(unit.clone(), *position, captures.collect::<Flow<_>>()?)))
            }
            Val::Tuple(..) | Val::Array(..) | Val::Iter(_) | Val::Stream(_) => {
                let parts = value.parts().unwrap_or_default();
                let record = Place::Value(value.clone()).record().map(|record| std::ptr::from_ref(record).addr());
                walk.note(6, record.into_iter().chain([parts.len()]));
                value.with_parts(parts.iter().map(|part| self.walk_value(part, walk)).collect::<Flow<_>>()?)
            }
        })
    }

    fn walk_grid(&mut self, grid: &Grid, walk: &mut Walk) -> Flow<Grid> {
        walk.note(7, grid.fixed.iter().map(|fixed| fixed.0).chain([grid.shape.len(), grid.is_value.into()]));
        // A whole array counts as a sub-range of itself, so that `rest = &rest[1..]` keeps one form.
        let first = grid.first.or(grid.shape.first().map(|&whole| [self.b.zero, whole]));
        let first = first.map(|first| first.map(|value| walk.value(value)));
        let shape: Vec<Value> = grid.shape.iter().map(|&extent| walk.value(extent)).collect();
        let fixed = grid.fixed.iter().map(|&(axis, at)| (axis, walk.value(at))).collect();
        let first = first.filter(|&first| first != [self.b.zero, shape[0]]);
        Ok(Grid { shape, first, fixed, element: self.walk_memory(&grid.element, walk)?, ..grid.clone() })
    }

    fn walk_memory(&mut self, memory: &Memory, walk: &mut Walk) -> Flow<Memory> {
        if walk.loaded.is_none() && self.is_later(memory, walk) {
            if walk.owner.is_variable {
                return Err(self.outlives());
            }
            // The memory is declared again ahead of all the paths, so that it outlives the path that made it.
            self.cells.has_hoisted = true;
            walk.owner.buffers.borrow_mut().extend(&memory.buffers);
        }
        walk.note(8, memory.buffers.iter().map(|buffer| buffer.0 as usize).chain([memory.index.len()]));
        Ok(Memory { index: memory.index.iter().map(|&at| walk.value(at)).collect(), ..memory.clone() })
    }

    /// Returns whether `memory` is local, and was declared after the owner of the cell.
    fn is_later(&self, memory: &Memory, walk: &Walk) -> bool {
        memory.buffers.iter().any(|&buffer| {
            self.cells.origin(buffer) >= walk.owner.first_buffer && self.b.buffer(buffer).storage == Storage::Local
        })
    }

    fn outlives(&self) -> Stop {
        let error =
            self.refuse("a reference that is chosen at run time cannot lead to a variable that is declared later");
        error.help("declare the variable that it leads to first, or keep a copy of the value").into()
    }
}
