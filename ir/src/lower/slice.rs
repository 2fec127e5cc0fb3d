//! Lowers the built-in methods of slices and of Rust's arrays, and builds an array from its items.

use std::rc::Rc;

use quadrille_syntax::builtin::SliceMethod;

use super::memory::TAKEN_APART;
use super::value::{Memory, Place, Val};
use super::{Flow, Lowerer};
use crate::{Pure, Type, Value};

impl Lowerer<'_> {
    /// Lowers a method of `[T]` or `[T; N]`, and returns its result. The receiver is `args[0]`, and has `len` items.
    /// `result` is the type that `map` gives.
    pub(super) fn slice_method(&mut self, method: SliceMethod, args: &[Val], len: Value, result: &Type) -> Flow<Val> {
        use SliceMethod as M;
        let array = &args[0].auto_deref();
        match method {
            M::Len => Ok(len.into()),
            M::IsEmpty => Ok(self.b.with(Pure::Eq, len, 0).into()),
            M::Iter | M::IterMut | M::IntoIter => self.iterator(args[0].clone()).map(Val::Iter),
            M::Fill => self.write_each(array, len, |_, _| Ok(args[1].clone())),
            M::CopyFromSlice => {
                let source = args[1].auto_deref();
                let other = self.first_extent(&source).ok_or_else(|| self.unsupported("copying this"))?;
                let same = self.b.eq(len, other);
                self.require(same, "the slices of `copy_from_slice` differ in length")?;
                self.write_each(array, len, |this, k| this.item(&source, k).and_then(|item| this.read(&item)))
            }
            M::Swap => {
                let indices = self.each_scalar(&args[1..])?;
                let first = self.index(array, &indices[..1], "array")?;
                let second = self.index(array, &indices[1..], "array")?;
                self.swap(&first, &second)
            }
            M::Map => self.generate(result, |this, k| {
                let item = this.item(array, k).and_then(|item| this.read(&item))?;
                this.apply(&args[1], vec![item])
            }),
        }
    }

    /// Emits a loop that writes `value(k)` to each item `k` of `array`, and returns `()`.
    fn write_each(&mut self, array: &Place, len: Value, value: impl Fn(&mut Self, Value) -> Flow<Val>) -> Flow<Val> {
        self.counted_loop(len, |this, k| {
            let value = value(this, k)?;
            let place = this.item(array, k)?;
            this.write(&place, &value)
        })?;
        Ok(Val::unit())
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
            item(this, k).and_then(|item| this.store(&memory.item(item_ty, &[k]), &item))
        })?;
        Ok(Val::Stored(Rc::new(Memory { frozen: true, ..memory })))
    }
}
