//! Marks the arguments of a function that all the threads of a block call together, such as `tile::load`.
//!
//! A value is *uniform* if every thread of the block has the same value. Each thread does a share of such a function's
//! work, so if the threads passed different rows, each would load its share of a different row. Lowering therefore
//! marks every number that the arguments hold or lead to, and the pass that checks barriers refuses the kernel unless
//! those numbers are uniform.

use quadrille_syntax::Function;

use super::closure::Callable;
use super::value::{Memory, Place, Val};
use super::{Flow, Lowerer};
use crate::{Op, Storage, Value};

impl Lowerer<'_> {
    /// Marks each argument of a call of `function` as having to be uniform.
    pub(super) fn require_uniform(&mut self, function: &Function, args: &[Val]) {
        // A block of one thread is always uniform. If the loop has no blocks, the function's first barrier is refused.
        if self.parallel.as_ref().and_then(|state| state.blocks.as_ref()).is_none_or(|blocks| blocks.dim == 1) {
            return;
        }
        for (param, arg) in function.params.iter().zip(args) {
            let mut values = Vec::new();
            self.numbers_of(arg, &mut values);
            values.retain(|&value| self.b.as_const(value).is_none());
            if !values.is_empty() {
                let what = format!("the argument `{}` of `{}`", param.name, function.name);
                self.b.effect(Op::Uniform(what.into()), &values);
            }
        }
    }

    /// Refuses the built-in `name`, which tells threads apart, inside a closure of the user's that such a function
    /// calls.
    pub(super) fn forbid_in_uniform_call(&self, name: &str) -> Flow<()> {
        let mut calls = self.calls.iter().map(|call| &call.unit.function).skip_while(|function| !function.uniform);
        match calls.next() {
            Some(outer) if calls.any(|function| !function.library) => {
                let error = self
                    .refuse(format!("`{name}` could differ between the threads that call `{}` together", outer.name));
                Err(error.help("compute the entry from its row and its column").into())
            }
            _ => Ok(()),
        }
    }

    /// Appends to `values` every number that `value` holds or leads to.
    fn numbers_of(&mut self, value: &Val, values: &mut Vec<Value>) {
        match value {
            Val::Scalar(value) => values.push(*value),
            Val::Tuple(..) | Val::Array(..) | Val::Iter(_) | Val::Stream(_) => {
                value.parts().unwrap_or_default().iter().for_each(|part| self.numbers_of(part, values));
            }
            Val::Stored(memory) | Val::Field(memory) => self.numbers_in(memory, values),
            Val::Ref(place) => self.numbers_at(place, values),
            Val::Grid(grid) => {
                values.extend(grid.shape.iter().chain(grid.first.iter().flatten()));
                values.extend(grid.fixed.iter().map(|fixed| fixed.1));
                self.numbers_in(&grid.element, values);
            }
            Val::Callable(callable) => {
                if let Callable::Closure(_, _, captures) = &**callable {
                    captures.iter().for_each(|(_, place)| self.numbers_at(place, values));
                }
            }
            Val::Absent => {}
        }
    }

    /// Appends to `values` every number that `place` holds or is found by.
    fn numbers_at(&mut self, place: &Place, values: &mut Vec<Value>) {
        match place {
            Place::Value(value) => self.numbers_of(value, values),
            Place::Memory(memory) => self.numbers_in(memory, values),
            Place::Cell(cell) => self.read_cell(cell).into_iter().for_each(|value| self.numbers_of(&value, values)),
            Place::Choice(condition, options) => {
                values.push(*condition);
                options.iter().for_each(|option| self.numbers_at(option, values));
            }
        }
    }

    /// Appends to `values` the indices of `memory`, and the first scalar of each buffer that the thread owns. Such a
    /// buffer is uniform as a whole or not at all, so its first scalar stands for the rest.
    fn numbers_in(&mut self, memory: &Memory, values: &mut Vec<Value>) {
        values.extend(&memory.index);
        for &buffer in &memory.buffers {
            let info = self.b.buffer(buffer);
            if info.storage == Storage::Local && !info.dims.contains(&0) && !self.is_contended(buffer) {
                let index = vec![self.b.zero; info.dims.len()];
                values.push(self.b.load(buffer, &index));
            }
        }
    }
}
