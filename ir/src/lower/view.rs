//! Lowers rows and sub-ranges of arrays, and the creation of a `LocalArray`.
//!
//! A view copies nothing. It is a [`Grid`] over the same buffers: `a.row(i)` fixes the first index, and `a[i..j]` adds
//! an offset to it. The view's bounds are checked when it is made, and each later index is checked against the view's
//! own shape.

use std::rc::Rc;

use super::iter::Items;
use super::value::{Grid, Memory, Place, Val};
use super::{Flow, Lowerer};
use crate::{FaultKind, Op, Pure, Shape, Type, Value, limits};

/// The start and the end of a range, and whether it includes the end.
type Bounds = (Option<Value>, Option<Value>, bool);

impl Lowerer<'_> {
    /// Returns the extent of the first axis of any kind of array, or `None` if `place` holds no array.
    pub(super) fn first_extent(&mut self, place: &Place) -> Option<Value> {
        match place {
            Place::Value(Val::Grid(grid)) => grid.shape.first().copied(),
            Place::Choice(condition, options) => {
                let first = self.first_extent(&options[0])?;
                let second = self.first_extent(&options[1])?;
                Some(self.b.select(*condition, first, second))
            }
            _ => place.array_len().map(|len| self.b.constant(len)),
        }
    }

    /// Returns the place of `place[range]`, where `range` is the value of a range.
    pub(super) fn range_index(&mut self, place: &Place, range: &Val, name: &str) -> Flow<Place> {
        let Val::Iter(iter) = range else { return Err(self.unsupported("this index")) };
        let Items::Range(start, end, inclusive) = iter.items else { return Err(self.unsupported("this index")) };
        self.sub_range(place, (Some(start), Some(end), inclusive), name)
    }

    /// Checks the bounds of `place[start..end]`, and returns its place. A fault calls a Rust array `name`.
    pub(super) fn sub_range(&mut self, place: &Place, (start, end, inclusive): Bounds, name: &str) -> Flow<Place> {
        let len = self.first_extent(place).ok_or_else(|| self.unsupported("a range of this"))?;
        let start = start.unwrap_or(self.b.zero);
        let last = end.unwrap_or(len);
        let end = if inclusive { self.b.with(Pure::Add, last, 1) } else { last };
        let name = own_name(place, name);
        let within = self.b.pure(if inclusive { Pure::Lt } else { Pure::Le }, &[last, len]);
        for ok in [within, self.b.le(start, end)] {
            self.check(ok, || FaultKind::Range(name.clone()), &[start, end, len])?;
        }
        if let Some(part) = self.sub_list(place, start, end)? {
            return Ok(part);
        }
        let count = self.b.sub(end, start);
        self.view(place, &format!("{name}[..]"), &|this, mut grid| {
            let whole = grid.first.map_or(grid.shape[0], |[_, whole]| whole);
            grid.shape[0] = count;
            Grid { first: Some([this.shifted(&grid, start), whole]), ..grid }
        })
    }

    /// Checks the bounds of `place.row(index)`, and returns its place.
    pub(super) fn row(&mut self, place: &Place, index: Value) -> Flow<Place> {
        let shape = self.grid_shape(place).ok_or_else(|| self.unsupported("a row of this"))?;
        let name = own_name(place, "array");
        let ok = self.b.lt(index, shape[0]);
        self.check(ok, || FaultKind::Bounds(name.clone(), Shape::Row(shape.len())), &[&[index], &shape[..]].concat())?;
        let skipped = self.b.constant(false);
        self.guard_sub_range(skipped, place, index)?;
        self.view(place, &format!("{name}.row(..)"), &|this, grid| {
            let element = grid.element.item(&grid.element.ty, &[this.shifted(&grid, index)]);
            Grid::new(grid.shape[1..].to_vec(), element)
        })
    }

    /// Converts an index on a grid's first axis into an index into its memory, by adding the start of a sub-range.
    pub(super) fn shifted(&mut self, grid: &Grid, index: Value) -> Value {
        grid.first.map_or(index, |[first, _]| self.b.add(first, index))
    }

    /// Checks an index into a sub-range against the whole array too, unless `skipped` holds.
    ///
    /// Only a loop that has blocks needs this. A GPU thread that has faulted still runs its block's uniform loads, and
    /// the check of the range's end may not be uniform, so it does not protect those loads.
    pub(super) fn guard_sub_range(&mut self, skipped: Value, place: &Place, index: Value) -> Flow<()> {
        match place {
            _ if self.parallel.as_ref().is_none_or(|state| state.blocks.is_none()) => Ok(()),
            Place::Choice(condition, options) => {
                [self.b.not(*condition), *condition].into_iter().zip(&**options).try_for_each(|(other, option)| {
                    let skipped = self.b.or(skipped, other);
                    self.guard_sub_range(skipped, option, index)
                })
            }
            Place::Value(Val::Grid(grid)) => {
                let Some([_, whole]) = grid.first else { return Ok(()) };
                let at = self.shifted(grid, index);
                let within = self.b.lt(at, whole);
                let ok = self.b.or(within, skipped);
                self.check(ok, || FaultKind::Bounds(grid.name().to_owned(), Shape::Dynamic(1)), &[at, whole])
            }
            _ => Ok(()),
        }
    }

    /// Returns the view that `narrow` makes of the array in `place`, under the name `name`.
    fn view(&mut self, place: &Place, name: &str, narrow: &dyn Fn(&mut Self, Grid) -> Grid) -> Flow<Place> {
        let whole = match place {
            Place::Choice(condition, options) => {
                let options = [self.view(&options[0], name, narrow)?, self.view(&options[1], name, narrow)?];
                return Ok(Place::Choice(*condition, Rc::new(options)));
            }
            Place::Value(Val::Grid(grid)) => (**grid).clone(),
            _ => {
                let memory = self.array_memory(place)?;
                let Type::Array(item, len) = &memory.ty else { return Err(self.unsupported("a range of this")) };
                Grid::new(vec![self.b.constant(*len)], memory.item(item, &[]))
            }
        };
        Ok(Place::Value(Val::Grid(Rc::new(Grid { name: name.to_owned().into(), ..narrow(self, whole) }))))
    }

    /// Lowers `LocalArray::full(shape, value)`, whose elements have type `ty`.
    pub(super) fn local_array(&mut self, shape: &Val, ty: &Type, value: &Val) -> Flow<Val> {
        let extents = self.scalars(shape.clone())?;
        let known = extents.iter().map(|&extent| self.known(extent, "the shape of a `LocalArray`"));
        let shape = known.collect::<Flow<Vec<u64>>>()?;
        if shape.len() > limits::RANK {
            return Err(self.refuse(format!("a `LocalArray` has at most {} axes", limits::RANK)).into());
        }
        let bytes = shape.iter().fold(ty.size(), |bytes, &extent| bytes.saturating_mul(extent));
        self.check_local_size("LocalArray", bytes)?;
        let element = self.buffers_for("LocalArray", ty, &shape);
        element.buffers.iter().for_each(|&buffer| self.b.effect(Op::Declare(buffer), &[]));
        if bytes > 0 {
            self.fill_axes(&element, &extents, value)?;
        }
        Ok(Val::Grid(Rc::new(Grid::new(extents, element))))
    }

    /// Emits a loop for each of `extents`, which together store `value` in every element.
    fn fill_axes(&mut self, element: &Memory, extents: &[Value], value: &Val) -> Flow<()> {
        let Some((&extent, rest)) = extents.split_first() else { return self.store(element, value) };
        self.counted_loop(extent, |this, k| this.fill_axes(&element.item(&element.ty, &[k]), rest, value))
    }
}

/// Returns the name of the grid in `place`, or `otherwise` for a Rust array.
fn own_name(place: &Place, otherwise: &str) -> String {
    let name = if let Place::Value(Val::Grid(grid)) = place { grid.name() } else { otherwise };
    name.to_owned()
}
