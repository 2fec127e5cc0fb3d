//! Finds the place of a field or of an indexed item, and emits the bounds checks.
//!
//! A short array lives in SSA values rather than in memory, so how it is indexed depends on the index. A constant index
//! picks an item directly. Any other index selects among the items of a very short array, and otherwise loads from a
//! copy in memory.

use std::rc::Rc;

use quadrille_syntax::Passing;

use super::value::{Grid, Memory, Place, Val};
use super::{Flow, Lowerer};
use crate::{FaultKind, Pure, Scalar, Shape, Type, Value};

/// The greatest length of an array of scalars for which a run-time index becomes selects rather than a load.
pub(super) const SELECTED: usize = 4;

/// An index whose bounds are to be checked.
struct Subscript<'a> {
    at: &'a [Value],
    /// The name that a fault uses for a Rust array.
    name: &'a str,
    /// Whether a fault must show the index as signed numbers.
    is_signed: bool,
}

impl Subscript<'_> {
    fn fault(&self, name: &str, shape: Shape) -> FaultKind {
        FaultKind::Bounds(name.to_owned(), if self.is_signed { Shape::Signed(shape.into()) } else { shape })
    }
}

impl Lowerer<'_> {
    /// Returns the place of field `k` of a tuple, a struct or an enum, in order to read it.
    pub(super) fn field(&mut self, place: &Place, k: usize) -> Flow<Place> {
        self.field_for(place, k, Passing::Shared)
    }

    /// Returns the place of field `k`. `passing` says whether the caller may change it.
    pub(super) fn field_for(&mut self, place: &Place, k: usize, passing: Passing) -> Flow<Place> {
        self.whole_field(place, k).and_then(|field| self.settle(field, passing))
    }

    /// Returns the place of field `k`, which may be a cell.
    pub(super) fn whole_field(&self, place: &Place, k: usize) -> Flow<Place> {
        self.check_not_skipped(place, k)?;
        let field = match place {
            Place::Value(Val::Tuple(fields, _)) => fields.get(k).cloned().map(Val::place),
            Place::Memory(memory) => memory.field(k).map(Place::Memory),
            Place::Choice(condition, options) => {
                Some(Place::either(*condition, [self.whole_field(&options[0], k)?, self.whole_field(&options[1], k)?]))
            }
            Place::Cell(cell) => cell.part(k).map(Place::Cell),
            Place::Value(_) => None,
        };
        field.ok_or_else(|| self.unsupported("this field"))
    }

    /// Returns the place of field `k` of a tuple, or of item `k` of an array.
    pub(super) fn part(&mut self, place: &Place, k: usize) -> Flow<Place> {
        if place.field_count().is_some() {
            return self.field(place, k);
        }
        let k = self.b.constant(k as u64);
        self.index(place, &[k], "array")
    }

    /// Returns the shape of the [`Grid`] that `place` holds, or `None` if it holds something else.
    pub(super) fn grid_shape(&mut self, place: &Place) -> Option<Vec<Value>> {
        match place {
            Place::Value(Val::Grid(grid)) => Some(grid.shape.clone()),
            Place::Choice(condition, options) => {
                let first = self.grid_shape(&options[0])?;
                let second = self.grid_shape(&options[1])?;
                Some(first.iter().zip(second).map(|(&a, b)| self.b.select(*condition, a, b)).collect())
            }
            _ => None,
        }
    }

    /// Returns the shape of any kind of array, or `None` if `place` holds no array.
    pub(super) fn shape(&mut self, place: &Place) -> Option<Vec<Value>> {
        self.grid_shape(place).or_else(|| Some(vec![self.first_extent(place)?]))
    }

    /// Checks the bounds of `place[index]`, and returns its place. The index can have any integer type. A fault calls a
    /// Rust array `name`.
    pub(super) fn index(&mut self, place: &Place, index: &[Value], name: &str) -> Flow<Place> {
        let skipped = self.b.constant(false);
        let is_signed = index.iter().any(|&at| self.b.ty(at).is_signed() && !self.is_natural(at));
        let at = self.positions(index);
        self.index_unless(skipped, place, &Subscript { at: &at, name, is_signed })
    }

    fn is_natural(&self, value: Value) -> bool {
        self.b.as_const(value).is_some_and(|constant| constant.as_int() >= 0)
    }

    /// Converts an index to `usize`s. A negative number becomes larger than any extent.
    pub(super) fn positions(&mut self, index: &[Value]) -> Vec<Value> {
        index.iter().map(|&at| self.convert(at, Scalar::U64)).collect()
    }

    /// Does the work of [`Self::index`]. `skipped` is true at run time if `place` is an option of a [`Place::Choice`]
    /// that was not taken, and so must not fault.
    fn index_unless(&mut self, skipped: Value, place: &Place, index: &Subscript) -> Flow<Place> {
        match place {
            Place::Choice(condition, options) => {
                let other = self.b.not(*condition);
                let skip_first = self.b.or(skipped, other);
                let skip_second = self.b.or(skipped, *condition);
                let first = self.index_unless(skip_first, &options[0], index)?;
                let second = self.index_unless(skip_second, &options[1], index)?;
                Ok(Place::either(*condition, [first, second]))
            }
            Place::Value(Val::Grid(grid)) => {
                let element = self.element(skipped, grid, index)?;
                index.at.first().map_or(Ok(()), |&at| self.guard_sub_range(skipped, place, at)).map(|()| element)
            }
            _ => {
                let len = place.array_len().ok_or_else(|| self.unsupported("this index"))?;
                let &[at] = index.at else { return Err(self.unsupported("this index")) };
                let within = self.b.with(Pure::Lt, at, len);
                let ok = self.b.or(within, skipped);
                self.check(ok, || index.fault(index.name, Shape::Fixed(vec![len])), index.at)?;
                self.item(place, at)
            }
        }
    }

    /// Checks each axis of `grid[index]` unless `skipped` holds, and returns the element's place.
    fn element(&mut self, skipped: Value, grid: &Grid, index: &Subscript) -> Flow<Place> {
        let fixed: Option<Vec<u64>> = grid.shape.iter().map(|&extent| self.b.as_bits(extent)).collect();
        let details = if fixed.is_some() { index.at.to_vec() } else { [index.at, &grid.shape].concat() };
        for (&at, &extent) in index.at.iter().zip(&grid.shape) {
            let within = self.b.lt(at, extent);
            let ok = self.b.or(within, skipped);
            let shape = || fixed.clone().map_or(Shape::Dynamic(index.at.len()), Shape::Fixed);
            self.check(ok, || index.fault(grid.name(), shape()), &details)?;
        }
        Ok(self.unchecked_element(grid, index.at))
    }

    fn unchecked_element(&mut self, grid: &Grid, index: &[Value]) -> Place {
        let mut index = index.to_vec();
        if let Some(first) = index.first_mut() {
            *first = self.shifted(grid, *first);
        }
        grid.fixed.iter().rev().for_each(|&(axis, at)| index.insert(axis, at));
        Place::Memory(grid.element.item(&grid.element.ty, &index))
    }

    /// Returns the place of an element of an array of any rank. The caller knows that `index` is in bounds.
    pub(super) fn known_element(&mut self, place: &Place, index: &[Value]) -> Flow<Place> {
        match (place, index) {
            (_, &[at]) => self.item(place, at),
            (Place::Value(Val::Grid(grid)), _) => Ok(self.unchecked_element(grid, index)),
            (Place::Choice(condition, options), _) => {
                let options = [self.known_element(&options[0], index)?, self.known_element(&options[1], index)?];
                Ok(Place::Choice(*condition, Rc::new(options)))
            }
            _ => Err(self.unsupported("this index")),
        }
    }

    /// Returns the place of an item of an array that has one axis. The caller knows that `at` is in bounds.
    pub(super) fn item(&mut self, place: &Place, at: Value) -> Flow<Place> {
        match place {
            Place::Choice(condition, options) => {
                let options = [self.item(&options[0], at)?, self.item(&options[1], at)?];
                return Ok(Place::either(*condition, options));
            }
            Place::Value(Val::Array(items, _)) if items.is_empty() => return Ok(Place::Value(Val::Absent)),
            Place::Value(Val::Grid(grid)) => return Ok(self.unchecked_element(grid, &[at])),
            Place::Value(Val::Array(items, copy)) => {
                if let Some(item) = self.b.as_bits(at).and_then(|at| items.get(at as usize)) {
                    return Ok(Place::Value(item.clone()));
                }
                match (copy, items.split_last()) {
                    (None, Some((Val::Scalar(last), rest))) if items.len() <= SELECTED => {
                        return self.select_item(at, rest, *last);
                    }
                    (None, Some(_)) if items.iter().any(|item| item.ty(&self.b).is_none()) => {
                        return Ok(self.choose_item(at, items, 0));
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        let memory = self.array_memory(place)?;
        match &memory.ty {
            Type::Array(ty, _) => Ok(Place::Memory(memory.item(ty, &[at]))),
            _ => Err(self.unsupported("this index")),
        }
    }

    /// Returns the memory of the Rust array in `place`. An array that is not in memory yet is copied there.
    pub(super) fn array_memory(&mut self, place: &Place) -> Flow<Memory> {
        match place {
            Place::Memory(memory) => Ok(memory.clone()),
            Place::Value(Val::Stored(memory) | Val::Array(_, Some(memory))) => Ok((**memory).clone()),
            Place::Value(whole @ Val::Array(..)) => self.freeze(whole),
            _ => Err(self.unsupported("this index")),
        }
    }

    /// Returns item `at` by a binary search. `items` are those from `first` on.
    fn choose_item(&mut self, at: Value, items: &[Val], first: u64) -> Place {
        if let [only] = items {
            return Place::Value(only.clone());
        }
        let (lower, upper) = items.split_at(items.len() / 2);
        let middle = first + lower.len() as u64;
        let options = [self.choose_item(at, lower, first), self.choose_item(at, upper, middle)];
        Place::Choice(self.b.with(Pure::Lt, at, middle), Rc::new(options))
    }

    /// Returns item `at` by a chain of selects. `chosen` is the array's last item, and `items` are the others.
    fn select_item(&mut self, at: Value, items: &[Val], mut chosen: Value) -> Flow<Place> {
        for (k, item) in (0u64..).zip(items) {
            let item = self.scalar(item.clone())?;
            let here = self.b.with(Pure::Eq, at, k);
            chosen = self.b.select(here, item, chosen);
        }
        Ok(Place::Value(chosen.into()))
    }
}
