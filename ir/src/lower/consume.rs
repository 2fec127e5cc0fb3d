//! The built-ins that run a loop of their own: the methods of slices, and those that consume an iterator.

use std::rc::Rc;

use quadrille_syntax::Operator;

use super::iter::Iter;
use super::memory::TAKEN_APART;
use super::value::{Memory, Place, Val};
use super::{Flow, Lowerer};
use crate::{Pure, Rmw, Scalar, Type, Value};

impl Lowerer<'_> {
    /// An array of type `ty`, from its items in order.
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

    /// A method of `[T]` or `[T; N]`, whose length is `len`.
    pub(super) fn slice_method(&mut self, name: &str, args: &[Val], len: Value, result: &Type) -> Flow<Option<Val>> {
        let array = &Place::Value(args[0].clone()).auto_deref();
        let each = |this: &mut Self, value: &dyn Fn(&mut Self, Value) -> Flow<Val>| {
            let write = |this: &mut Self, k| {
                let value = value(this, k)?;
                let place = this.item(array, k)?;
                this.write(&place, &value)
            };
            this.counted_loop(len, write).map(|()| Val::unit())
        };
        Ok(Some(match (name, &args[1..]) {
            ("len", []) => len.into(),
            ("is_empty", []) => self.b.with(Pure::Eq, len, 0).into(),
            ("iter" | "iter_mut" | "into_iter", []) => Val::Iter(self.iterator(args[0].clone())?),
            ("fill", [item]) => each(self, &|_, _| Ok(item.clone()))?,
            ("copy_from_slice", [source]) => {
                let source = Place::Value(source.clone()).auto_deref();
                let other = self.first_extent(&source).ok_or_else(|| self.unsupported("copying this"))?;
                let same = self.b.eq(len, other);
                self.require(same, "the slices of `copy_from_slice` differ in length")?;
                each(self, &|this, k| this.item(&source, k).and_then(|item| this.read(&item)))?
            }
            ("swap", [Val::Scalar(i), Val::Scalar(j)]) => {
                let first = self.index(array, &[*i], "array")?;
                let second = self.index(array, &[*j], "array")?;
                self.swap(&first, &second)?
            }
            ("map", [function]) => self.generate(result, |this, k| {
                let item = this.item(array, k).and_then(|item| this.read(&item))?;
                this.apply(function, vec![item])
            })?,
            _ => return Ok(None),
        }))
    }

    /// A method that runs through an iterator, and gives a `result`.
    pub(super) fn consume(&mut self, name: &str, iter: &Iter, args: &[Val], result: &Type) -> Flow<Option<Val>> {
        let item = |this: &mut Self, k| this.nth(iter, k);
        Ok(Some(match (name, args, result) {
            ("for_each", [function], _) => self.fold(iter, Val::unit(), |this, _, k| {
                item(this, k).and_then(|item| this.apply(function, vec![item]))
            })?,
            ("fold", [initial, function], _) => self.fold(iter, initial.clone(), |this, so_far, k| {
                item(this, k).and_then(|item| this.apply(function, vec![so_far, item]))
            })?,
            ("any", [test], _) => self.search(iter, test, true)?.into(),
            ("all", [test], _) => self.search(iter, test, false).map(|found| self.b.not(found))?.into(),
            ("sum" | "product", [], &Type::Scalar(ty)) => {
                // `half` rounds only the total.
                let wide = if ty == Scalar::F16 { Scalar::F32 } else { ty };
                let (op, initial) = match name {
                    "sum" => (Operator::Add, self.b.constant(Rmw::Add.identity(wide))),
                    _ => (Operator::Mul, self.b.int(wide, 1)),
                };
                let total = self.fold(iter, initial.into(), |this, so_far, k| {
                    let so_far = this.scalar(so_far)?;
                    let item = item(this, k).and_then(|item| this.scalar(item))?;
                    let item = this.b.cast(item, wide);
                    this.arithmetic(op, so_far, item).map(Val::from)
                })?;
                self.scalar(total).map(|total| self.b.cast(total, ty).into())?
            }
            ("sum" | "product", ..) => {
                let error = self.refuse(format!("`{name}` in a kernel gives only a number"));
                return Err(error.help("use `fold`, or a loop").into());
            }
            _ => return Ok(None),
        }))
    }

    /// Whether `test` gives `wanted` for any item. It is not applied to the items after the first such.
    fn search(&mut self, iter: &Iter, test: &Val, wanted: bool) -> Flow<Value> {
        let no = self.b.constant(false);
        let found = self.mutable("found", no.into())?;
        // A short loop that has no exit can be unrolled, and keeps the lanes of a vector together.
        let leaves = self.b.as_bits(iter.count).is_none_or(|count| count > TAKEN_APART);
        let block = self.b.begin_block();
        let label = block.label;
        self.counted_loop(iter.count, |this, k| {
            let so_far = if leaves { no } else { this.read(&found).and_then(|so_far| this.scalar(so_far))? };
            let hit = this.branch(so_far, |this, truth| match truth {
                true => Ok(so_far.into()),
                false => {
                    let item = this.nth(iter, k)?;
                    let passed = this.apply(test, vec![item]).and_then(|passed| this.scalar(passed))?;
                    Ok(if wanted { passed } else { this.b.not(passed) }.into())
                }
            })?;
            this.write(&found, &hit)?;
            if leaves {
                let hit = this.scalar(hit)?;
                this.branch(hit, |this, truth| {
                    if truth {
                        this.b.break_to(label, &[]);
                    }
                    this.reachable().map(|()| Val::unit())
                })?;
            }
            Ok(())
        })?;
        self.b.end_block(block, &[]);
        self.read(&found).and_then(|found| self.scalar(found))
    }

    fn fold(&mut self, iter: &Iter, initial: Val, step: impl FnOnce(&mut Self, Val, Value) -> Flow<Val>) -> Flow<Val> {
        let so_far = self.mutable("accumulator", initial)?;
        self.counted_loop(iter.count, |this, k| {
            let next = this.read(&so_far).and_then(|old| step(this, old, k))?;
            this.write(&so_far, &next)
        })?;
        self.read(&so_far)
    }
}
