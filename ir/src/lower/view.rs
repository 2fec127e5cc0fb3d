//! Lowers rows and sub-ranges of arrays, and the creation of a `LocalArray`.
//!
//! A view copies nothing. It is a [`Grid`] over the same buffers: `a.row(i)` fixes the first index, `a[i..j]` adds an
//! offset to it, and `a.index_axis(1, j)` fixes a later index. The view's bounds are checked when it is made, and each
//! later index is checked against the view's own shape.

use std::rc::Rc;

use super::range::Bounds;
use super::value::{Grid, Place, Val};
use super::{Flow, Lowerer};
use crate::{FaultKind, Op, Pure, Shape, Type, Value, limits};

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

    /// Returns the start and the end of `place[bounds]`, and two conditions that hold if it is in bounds.
    pub(super) fn range_within(&mut self, len: Value, bounds: Bounds) -> ([Value; 2], [Value; 2]) {
        let start = bounds.start.unwrap_or(self.b.zero);
        let last = bounds.end.unwrap_or(len);
        let end = if bounds.is_inclusive { self.b.with(Pure::Add, last, 1) } else { last };
        let within = self.b.pure(if bounds.is_inclusive { Pure::Lt } else { Pure::Le }, &[last, len]);
        ([start, end], [within, self.b.le(start, end)])
    }

    /// Checks the bounds of `place[bounds]`, and returns its place. A fault calls a Rust array `name`.
    pub(super) fn sub_range(&mut self, place: &Place, bounds: Bounds, name: &str) -> Flow<Place> {
        let len = self.first_extent(place).ok_or_else(|| self.unsupported("a range of this"))?;
        let ([start, end], conditions) = self.range_within(len, bounds);
        let name = own_name(place, name);
        for ok in conditions {
            self.check(ok, || FaultKind::Range(name.clone()), &[start, end, len])?;
        }
        let count = self.b.sub(end, start);
        self.known_range(place, [start, count], &name, false)
    }

    /// Returns the place of `count` items from `start` on, which the caller knows to exist. `is_value` says that the
    /// place has a type `[T; N]`.
    pub(super) fn known_range(
        &mut self,
        place: &Place,
        [start, count]: [Value; 2],
        name: &str,
        is_value: bool,
    ) -> Flow<Place> {
        if let (Place::Value(whole @ Val::Array(items, _)), Some(start), Some(count)) =
            (place, self.b.as_bits(start), self.b.as_bits(count))
            && (is_value || whole.ty(&self.b).is_none())
            && let Some(items) = items.get(start as usize..start.saturating_add(count) as usize)
        {
            return Ok(Place::Value(Val::array(items.iter().cloned())));
        }
        self.view(place, &format!("{}[..]", own_name(place, name)), &|this, mut grid| {
            let whole = grid.first.map_or(grid.shape[0], |[_, whole]| whole);
            grid.shape[0] = count;
            Grid { first: Some([this.shifted(&grid, start), whole]), is_value, ..grid }
        })
    }

    /// Checks the bounds of `place.index_axis(axis, index)`, and returns its place.
    pub(super) fn index_axis(&mut self, place: &Place, axis: Value, index: Value) -> Flow<Place> {
        let shape = self.grid_shape(place).ok_or_else(|| self.unsupported("`index_axis` of this"))?;
        let axis = self.known(axis, "the axis of `index_axis`")? as usize;
        let name = own_name(place, "array");
        if axis >= shape.len() {
            return Err(self.refuse(format!("`{name}` has {} axes, so it has no axis {axis}", shape.len())).into());
        }
        if axis == 0 {
            return self.row(place, index);
        }
        let ok = self.b.lt(index, shape[axis]);
        self.check(
            ok,
            || FaultKind::Bounds(format!("{name}.index_axis({axis}, ..)"), Shape::Dynamic(1)),
            &[index, shape[axis]],
        )?;
        self.view(place, &format!("{name}.index_axis({axis}, ..)"), &|_, mut grid| {
            grid.shape.remove(axis);
            let position = grid.fixed.partition_point(|fixed| fixed.0 <= axis);
            grid.fixed[position..].iter_mut().for_each(|fixed| fixed.0 -= 1);
            grid.fixed.insert(position, (axis, index));
            grid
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
            let (next, later) = grid.fixed.split_at(grid.fixed.partition_point(|fixed| fixed.0 == 1));
            let leading: Vec<_> =
                [this.shifted(&grid, index)].into_iter().chain(next.iter().map(|next| next.1)).collect();
            let fixed = later.iter().map(|&(axis, at)| (axis - 1, at)).collect();
            Grid { fixed, ..Grid::new(grid.shape[1..].to_vec(), grid.element.item(&grid.element.ty, &leading)) }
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

    /// Returns a new `LocalArray`, whose element at each index is `value(index)` and has type `ty`.
    pub(super) fn local_array(
        &mut self,
        extents: &[Value],
        ty: &Type,
        value: impl Fn(&mut Self, &[Value]) -> Flow<Val>,
    ) -> Flow<Val> {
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
            self.each_index(extents, &[], &mut |this, at| {
                value(this, at).and_then(|value| this.store(&element.item(ty, at), &value))
            })?;
        }
        Ok(Val::Grid(Rc::new(Grid::new(extents.to_vec(), element))))
    }
}

/// Returns the name of the grid in `place`, or `otherwise` for a Rust array.
fn own_name(place: &Place, otherwise: &str) -> String {
    let name = if let Place::Value(Val::Grid(grid)) = place { grid.name() } else { otherwise };
    name.to_owned()
}
