//! Holds a value that only the running kernel knows, and that may be more than plain data.
//!
//! The IR has no pointers, so a reference cannot be stored. A [`Cell`] lists the places that the reference may lead to,
//! and stores only the number of the place and its indices. For example,
//!
//! ```text
//! let mut nearest = &a[0];
//! if c { nearest = &b[j] }
//! ```
//!
//! stores a 1 and `j` in the branch. A later use of `nearest` loads them, and gets a [`Place::Choice`] between the two
//! elements. Iterators, and tuples that hold references, have a cell for each of their parts.
//!
//! A mutable variable's cell takes no memory until it changes, so its constants stay constants. If a loop reads a cell
//! and then changes what it can hold, the read was lowered with too little knowledge, and [`Lowerer::loop_region`]
//! lowers the loop again.

use std::cell::{self, RefCell};
use std::rc::Rc;

use quadrille_syntax::Passing;
use rustc_hash::{FxHashMap, FxHashSet};

use super::control::completed;
use super::referent::Referents;
use super::value::{Memory, Place, Val};
use super::{Flow, Lowerer};
use crate::{Buffer, Loc, Op, Record, Region, Scalar, Stmt, Storage, Value, limits};

/// A variable or the result of a branch, with the memory that all its cells need.
pub(super) struct Owner {
    name: String,
    /// The first value and the first buffer that were made after it. Only earlier ones are in scope wherever it is.
    pub first_value: Value,
    pub first_buffer: Buffer,
    /// Whether it is a variable. The declaration of `first_buffer` then marks where the variable's memory begins.
    pub is_variable: bool,
    /// The buffers of its cells.
    pub buffers: RefCell<Vec<Buffer>>,
    /// The statements that give those buffers their first values.
    initial: RefCell<Vec<Stmt>>,
    /// The time at which it was made.
    made: usize,
}

/// A variable or the result of a branch, or a part of either.
pub(super) struct Cell {
    pub owner: Rc<Owner>,
    content: RefCell<Content>,
    /// The time of the latest read.
    read: cell::Cell<usize>,
}

#[derive(Clone)]
enum Content {
    /// The first value, which nothing has changed. If that is [`Val::Absent`], the cell has no value yet.
    Unchanged(Val),
    /// Plain data.
    Data(Memory),
    /// A value that is like this one, with a cell for each part.
    Parts(Val, Rc<[Rc<Cell>]>),
    /// A reference or a closure.
    Reference(Rc<Referents>),
}

/// What lowering keeps about all the cells of a kernel.
#[derive(Default)]
pub(super) struct Cells {
    /// A count that puts reads, new owners and the starts of loops in order.
    time: usize,
    /// For each cell that has come to hold more than it did: when its owner was made, and when the cell was last read.
    changes: Vec<(usize, usize)>,
    /// The variables, by the buffer that marks their declaration.
    variables: FxHashMap<Buffer, Rc<Owner>>,
    /// The buffer that marks the declaration, for each buffer of a variable.
    marks: FxHashMap<Buffer, Buffer>,
    /// Whether a buffer has been declared a second time, further out, so that it outlives a branch.
    pub has_hoisted: bool,
}

impl Cells {
    fn tick(&mut self) -> usize {
        self.time += 1;
        self.time
    }

    /// Returns the buffer that was new when `buffer` came into scope. That is `buffer`, unless it belongs to a cell.
    pub fn origin(&self, buffer: Buffer) -> Buffer {
        self.marks.get(&buffer).copied().unwrap_or(buffer)
    }

    /// Puts the memory of each variable in place of its mark, and keeps only the outermost declaration of a buffer.
    pub fn declare(&self, body: &mut Region) {
        if self.has_hoisted || !self.variables.is_empty() {
            self.declare_in(body, &mut FxHashSet::default());
        }
    }

    fn declare_in(&self, region: &mut Region, declared: &mut FxHashSet<Buffer>) {
        for mut stmt in std::mem::take(&mut region.stmts) {
            let Op::Declare(buffer) = stmt.op else {
                stmt.regions.iter_mut().for_each(|inner| self.declare_in(inner, declared));
                region.stmts.push(stmt);
                continue;
            };
            let owner = self.variables.get(&buffer);
            let mut buffers = owner.map_or(vec![buffer], |owner| owner.buffers.take());
            buffers.retain(|&buffer| declared.insert(buffer));
            region.stmts.extend(buffers.into_iter().map(|buffer| Stmt::new(Op::Declare(buffer), &[], &[], stmt.loc)));
            region.stmts.extend(owner.into_iter().flat_map(|owner| owner.initial.take()));
        }
    }
}

impl Cell {
    fn new(owner: Rc<Owner>, value: Val, read: usize) -> Rc<Self> {
        Rc::new(Self { owner, content: Content::Unchanged(value).into(), read: read.into() })
    }

    fn content(&self) -> Content {
        self.content.borrow().clone()
    }

    /// Returns a place that shows the type of what the cell holds, and that must not be read.
    pub fn example(&self) -> Place {
        match self.content() {
            Content::Unchanged(value) | Content::Parts(value, _) => Place::Value(value),
            Content::Data(memory) => Place::Memory(memory),
            Content::Reference(_) => Place::Value(Val::Absent),
        }
    }

    /// Returns the cell of part `k`, if the value has such a part.
    pub fn part(&self, k: usize) -> Option<Rc<Self>> {
        if let Content::Unchanged(value) = self.content() {
            self.split(&value, true)?;
        }
        if let Content::Parts(_, parts) = self.content() { parts.get(k).cloned() } else { None }
    }

    /// Gives each part of a value like `like` a cell of its own, which holds that part if `is_held` is set.
    fn split(&self, like: &Val, is_held: bool) -> Option<()> {
        let cell = |part: &Val| {
            Self::new(self.owner.clone(), if is_held { part.clone() } else { Val::Absent }, self.read.get())
        };
        self.content.replace(Content::Parts(like.clone(), like.parts()?.iter().map(cell).collect()));
        Some(())
    }
}

impl Lowerer<'_> {
    /// Returns a cell for the result of some paths, which begin at this point.
    pub(super) fn result_cell(&mut self) -> Rc<Cell> {
        Cell::new(self.new_owner("result", false), Val::Absent, 0)
    }

    /// Returns the cell of a variable that is declared at this point.
    pub(super) fn variable_cell(&mut self, name: &str, value: Val) -> Rc<Cell> {
        let owner = self.new_owner(name, true);
        let mark = self.b.local(name, Scalar::Bool, &[]);
        self.cells.variables.insert(mark, owner.clone());
        Cell::new(owner, value, 0)
    }

    fn new_owner(&mut self, name: &str, is_variable: bool) -> Rc<Owner> {
        Rc::new(Owner {
            name: name.to_owned(),
            first_value: self.b.next_value(),
            first_buffer: self.b.next_buffer(),
            is_variable,
            buffers: RefCell::default(),
            initial: RefCell::default(),
            made: self.cells.tick(),
        })
    }

    /// Returns a new buffer for one scalar of a reference.
    pub(super) fn cell_buffer(&mut self, owner: &Owner, ty: Scalar) -> Buffer {
        let buffer = self.b.add_buffer("reference", ty, &[], Storage::Local);
        self.adopt(owner, &[buffer]);
        buffer
    }

    fn adopt(&mut self, owner: &Owner, buffers: &[Buffer]) {
        owner.buffers.borrow_mut().extend(buffers);
        if owner.is_variable {
            self.cells.marks.extend(buffers.iter().map(|&buffer| (buffer, owner.first_buffer)));
        }
    }

    /// Notes that `cell` can hold more than its reads so far have assumed.
    pub(super) fn note_change(&mut self, cell: &Cell) {
        self.cells.changes.extend((cell.read.get() > 0).then_some((cell.owner.made, cell.read.get())));
    }

    /// Returns what a cell stands for, if `place` is one: the memory of plain data, or the value of a reference. Only
    /// a value that has parts of its own stays a cell. `passing` says whether the caller may change the place.
    pub(super) fn settle(&mut self, place: Place, passing: Passing) -> Flow<Place> {
        let cell = match &place {
            Place::Cell(cell) => cell,
            Place::Choice(condition, options) if matches!(place.any_option(), Place::Cell(_)) => {
                let options = [self.settle(options[0].clone(), passing)?, self.settle(options[1].clone(), passing)?];
                return Ok(Place::Choice(*condition, Rc::new(options)));
            }
            _ => return Ok(place),
        };
        let has_fields = |value: &Val| matches!(value, Val::Tuple(..) | Val::Iter(_) | Val::Stream(_));
        match cell.content() {
            Content::Data(memory) => Ok(Place::Memory(memory)),
            Content::Unchanged(value) if passing == Passing::Mutable && value.ty(&self.b).is_some() => {
                self.give_memory(cell, &value, &value)?;
                self.settle(place, passing)
            }
            Content::Unchanged(value) if passing == Passing::Mutable && has_fields(&value) => Ok(place),
            Content::Parts(like, _) if has_fields(&like) => Ok(place),
            _ => self.read_cell(cell).map(Place::Value),
        }
    }

    /// Returns the value that `cell` holds. A closure in it shares its state with the cell.
    pub(super) fn read_cell(&mut self, cell: &Cell) -> Flow<Val> {
        cell.read.set(self.cells.tick());
        match cell.content() {
            Content::Unchanged(value) => Ok(value),
            Content::Data(memory) => self.load(&memory),
            Content::Parts(like, cells) => {
                let parts = cells.iter().map(|part| self.read_cell(part)).collect::<Flow<Rc<[Val]>>>()?;
                Ok(match (&like, &parts[..]) {
                    (Val::Tuple(_, Some(record)), [_, Val::Absent]) if *record == Record::OPTION => {
                        self.option(false, Val::Absent)
                    }
                    _ => like.with_parts(parts),
                })
            }
            Content::Reference(referents) => self.load_reference(cell, &referents),
        }
    }

    /// Stores `value` in `cell`.
    pub(super) fn write_cell(&mut self, cell: &Cell, value: &Val) -> Flow<()> {
        match (cell.content(), value) {
            (Content::Data(memory), _) => self.store(&memory, value),
            (_, Val::Absent) => Ok(()),
            (Content::Unchanged(old), _) => {
                self.give_memory(cell, &old, value)?;
                self.write_cell(cell, value)
            }
            (Content::Parts(like, cells), _) => self.write_parts(&like, &cells, value),
            (Content::Reference(_), _) if cell.owner.is_variable && self.is_outer(cell.owner.first_buffer) => {
                let name = &cell.owner.name;
                let error = self.refuse(format!("`{name}` holds a reference, so a parallel loop cannot change it"));
                Err(error.help("keep an index in an array, or mark the loop `#[serial]`").into())
            }
            (Content::Reference(referents), _) => self.store_reference(cell, &referents, value),
        }
    }

    fn write_parts(&mut self, like: &Val, cells: &[Rc<Cell>], value: &Val) -> Flow<()> {
        let is_alike = match (like, value) {
            (Val::Iter(like), Val::Iter(iter)) => like.is_like(iter),
            (Val::Stream(like), Val::Stream(stream)) => like.is_like(stream),
            _ => std::mem::discriminant(like) == std::mem::discriminant(value),
        };
        let Some(parts) = value.parts().filter(|parts| is_alike && parts.len() == cells.len()) else {
            return Err(self.unsupported("a choice between these values"));
        };
        match (value, &parts[..]) {
            // The payload of a `None` may refer to an element that does not exist.
            (Val::Tuple(_, Some(record)), [tag @ Val::Scalar(is_some), payload]) if *record == Record::OPTION => {
                self.write_cell(&cells[0], tag)?;
                self.when(*is_some, |this| this.write_cell(&cells[1], payload))
            }
            _ => cells.iter().zip(&*parts).try_for_each(|(cell, part)| self.write_cell(cell, part)),
        }
    }

    /// Lets a cell that holds `old` change, by giving it memory or parts. If it has no value yet, `new` shows the type.
    fn give_memory(&mut self, cell: &Cell, old: &Val, new: &Val) -> Flow<()> {
        let is_held = !matches!(old, Val::Absent);
        let like = if is_held { old } else { new };
        let content = match (like.ty(&self.b), like) {
            (Some(ty), _) => {
                let memory = self.reserve(&cell.owner.name, &ty)?;
                self.adopt(&cell.owner, &memory.buffers);
                Content::Data(memory)
            }
            (_, Val::Ref(_) | Val::Callable(_)) => {
                Content::Reference(Rc::new(Referents::new(self.cell_buffer(&cell.owner, Scalar::U32))))
            }
            _ => {
                if cell.split(like, is_held).is_none() {
                    let error = self.refuse("a shared or local array cannot be chosen or replaced at run time");
                    return Err(error.help("choose between references to arrays").into());
                }
                if !is_held {
                    self.note_change(cell);
                }
                return Ok(());
            }
        };
        self.note_change(cell);
        cell.content.replace(content.clone());
        if is_held {
            self.b.open(&[]);
            let stored = match &content {
                Content::Reference(referents) => self.store_reference(cell, referents, old),
                _ => self.write_cell(cell, old),
            };
            cell.owner.initial.borrow_mut().extend(self.b.close(&[]).stmts);
            stored?;
        }
        Ok(())
    }

    /// Returns the region of a loop, whose parameters have these `types`. It lowers `body` again for as long as that
    /// changes what a cell from outside can hold, after having read the cell.
    pub(super) fn loop_region(
        &mut self,
        types: &[Scalar],
        mut body: impl FnMut(&mut Self, &[Value]) -> Flow<()>,
    ) -> Flow<Region> {
        let loc: Loc = self.b.loc;
        for _ in 0..limits::LOOP_LOWERINGS {
            let start = self.cells.tick();
            let known = self.cells.changes.len();
            let before = (self.loops.len(), self.unrolled, self.parallel.clone());
            let params = self.b.open(types);
            completed(body(self, &params))?;
            let region = self.b.close(&[]);
            self.b.loc = loc;
            if !self.cells.changes[known..].iter().any(|&(made, read)| made < start && start < read) {
                return Ok(region);
            }
            self.loops.truncate(before.0);
            (_, self.unrolled, self.parallel) = before;
        }
        let error = self.refuse("the references that this loop changes can lead to too many different places");
        Err(error.help("keep indices in the variables instead").into())
    }
}
