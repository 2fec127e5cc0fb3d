//! Lowers the built-in methods of arrays of every kind, and builds an array from its items.

use std::rc::Rc;

use quadrille_syntax::builtin::ArrayMethod;

use super::memory::TAKEN_APART;
use super::range::Bounds;
use super::value::{Memory, Place, Val};
use super::{Flow, Lowerer};
use crate::{Pure, Type, Value};

impl Lowerer<'_> {
    /// Lowers a method of an array, and returns its result. The receiver is `args[0]`, and has this `shape`. `result`
    /// is the type that `map` gives.
    pub(super) fn array_method(
        &mut self,
        method: ArrayMethod,
        args: &[Val],
        shape: &[Value],
        result: &Type,
    ) -> Flow<Val> {
        use ArrayMethod as M;
        let array = &args[0].auto_deref();
        match method {
            M::Shape => Ok(Val::array(shape.iter().map(|&extent| extent.into()))),
            M::Len => Ok(self.product(shape).into()),
            M::IsEmpty => {
                let len = self.product(shape);
                Ok(self.b.with(Pure::Eq, len, 0).into())
            }
            M::Iter | M::IterMut => self.sequence(args[0].clone()),
            M::Get | M::GetMut => self.get(array, shape, &args[1]),
            M::Fill => self.write_each(array, |_, _| Ok(args[1].clone())),
            M::CopyFrom | M::CopyFromSlice => {
                let source = args[1].auto_deref();
                let message = match method {
                    M::CopyFrom => "the arrays of `copy_from` differ in shape",
                    _ => "the slices of `copy_from_slice` differ in length",
                };
                self.require_same_shape(array, &source, message)?;
                self.write_each(array, |this, at| this.known_element(&source, at).and_then(|item| this.read(&item)))
            }
            M::Swap => {
                let indices = self.each_scalar(&args[1..])?;
                let first = self.index(array, &indices[..1], "array")?;
                let second = self.index(array, &indices[1..], "array")?;
                self.swap(&first, &second)
            }
            M::Part | M::Chunk => {
                let start = self.scalar(args[1].clone())?;
                let count = self.scalar(args[2].clone())?;
                self.known_range(array, [start, count], "array", method == M::Chunk).map(Val::reference)
            }
            M::Map => self.generate(result, |this, k| {
                let item = this.item(array, k).and_then(|item| this.read(&item))?;
                this.apply(&args[1], vec![item])
            }),
        }
    }

    /// Returns `array.get(index)`, where the index may be a range.
    fn get(&mut self, array: &Place, shape: &[Value], index: &Val) -> Flow<Val> {
        if let Some(bounds) = Bounds::of(index) {
            let ([start, end], [within, is_ordered]) = self.range_within(shape[0], bounds);
            let exists = self.b.and(within, is_ordered);
            let count = self.b.sub(end, start);
            return self
                .some_if(exists, |this| this.known_range(array, [start, count], "array", false).map(Val::reference));
        }
        let index = self.scalars(index.clone())?;
        let index = self.positions(&index);
        let mut exists = self.b.constant(true);
        for (&at, &extent) in index.iter().zip(shape) {
            let within = self.b.lt(at, extent);
            exists = self.b.and(exists, within);
        }
        self.some_if(exists, |this| this.known_element(array, &index).map(Val::reference))
    }

    /// Emits a check that faults with `message` unless two arrays have the same shape.
    pub(super) fn require_same_shape(&mut self, first: &Place, second: &Place, message: &'static str) -> Flow<()> {
        let shapes = self.shape(first).zip(self.shape(second)).ok_or_else(|| self.unsupported("copying this"))?;
        std::iter::zip(shapes.0, shapes.1).try_for_each(|(a, b)| {
            let same = self.b.eq(a, b);
            self.require(same, message)
        })
    }

    /// Emits a loop that writes `value(index)` to each element of `array`, and returns `()`.
    pub(super) fn write_each(&mut self, array: &Place, value: impl Fn(&mut Self, &[Value]) -> Flow<Val>) -> Flow<Val> {
        self.each_element(array, |this, at| {
            let value = value(this, at)?;
            let place = this.known_element(array, at)?;
            this.write(&place, &value)
        })
    }

    /// Emits a loop over the indices of `array`, whose iterations must be independent, and returns `()`. The loop is
    /// parallel if a `for` at this point would be.
    pub(super) fn each_element(
        &mut self,
        array: &Place,
        mut write: impl FnMut(&mut Self, &[Value]) -> Flow<()>,
    ) -> Flow<Val> {
        let shape = self.shape(array).ok_or_else(|| self.unsupported("writing to this"))?;
        if self.is_at_top_level() && !shape.is_empty() && self.is_device_array(array) {
            let count = self.product(&shape);
            self.parallel_loop(count, &shape, None, true, write)?;
        } else {
            self.each_index(&shape, &[], &mut write)?;
        }
        Ok(Val::unit())
    }

    fn is_device_array(&self, place: &Place) -> bool {
        match place {
            Place::Value(Val::Grid(grid)) => self.is_on_device(&grid.element.buffers),
            Place::Choice(_, options) => options.iter().all(|option| self.is_device_array(option)),
            _ => false,
        }
    }

    /// Returns an array of type `ty` whose item `k` is `item(k)`. A short array is unrolled, and a long array is filled
    /// in memory by a loop.
    pub(super) fn generate(&mut self, ty: &Type, mut item: impl FnMut(&mut Self, Value) -> Flow<Val>) -> Flow<Val> {
        let &Type::Array(ref item_ty, len) = ty else { return Err(self.unsupported("making this array")) };
        if len > 0 && ty.scalar_count().max(len) <= TAKEN_APART {
            let mut nth = |k: u64| {
                let k = self.b.constant(k);
                item(self, k)
            };
            return Ok(Val::Array((0..len).map(&mut nth).collect::<Flow<_>>()?, None));
        }
        let memory = self.allocate("array", ty)?;
        let count = self.b.constant(len);
        self.counted_loop(count, |this, k| {
            let item = item(this, k)?;
            if matches!(item, Val::Ref(_)) {
                let error = this.refuse(format!("an array of references has at most {TAKEN_APART} items, not {len}"));
                return Err(error.help("make an array of indices").into());
            }
            this.store(&memory.item(item_ty, &[k]), &item)
        })?;
        Ok(Val::Stored(Rc::new(Memory { frozen: true, ..memory })))
    }
}
