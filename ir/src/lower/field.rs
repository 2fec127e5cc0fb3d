//! Lets a kernel change the values that the host lends it by `&mut`, such as the field in `self.time += dt`.
//!
//! Most kernels change none, so each such *field* is first lowered as a plain value. If the kernel turns out to change
//! a plain value, it is lowered again with each field in a local buffer. `ir/src/changes.rs` says how the new values
//! reach the host.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::value::{Memory, Val};
use super::{Flow, Lowered, Lowerer};
use crate::{Buffer, Changes, LaunchParam, Stmt};

/// What lowering keeps about a kernel's fields.
#[derive(Default)]
pub(super) struct Fields {
    /// Whether they are in memory.
    can_change: bool,
    /// Whether the kernel has any.
    exist: bool,
    /// Whether a change has been refused, which might have been that of a field.
    pub has_refused: bool,
    in_memory: Vec<Field>,
}

struct Field {
    first: LaunchParam,
    memory: Memory,
    /// The statements that copy it to the array of words.
    tail: Vec<Stmt>,
}

impl Fields {
    /// Returns the state for the second lowering.
    pub fn in_memory() -> Self {
        Self { can_change: true, ..Self::default() }
    }

    /// Returns whether a refused kernel should be lowered again, with its fields in memory.
    pub fn should_change(&self) -> bool {
        self.exist && self.has_refused && !self.can_change
    }

    /// Finds the fields that `kernel` changes, and arranges for the host to learn of them.
    pub fn hand_back(self, kernel: &mut Lowered) {
        if !self.can_change || kernel.body.exit.yielded().is_none() {
            return;
        }
        let mut writes = FxHashMap::<Buffer, u64>::default();
        kernel.body.walk(&mut |stmt| stmt.op.written().into_iter().for_each(|it| *writes.entry(it).or_default() += 1));
        // Each scalar has one store that gives it its first value.
        let is_changed = |Field { memory, .. }: &Field| {
            memory.buffers.iter().filter_map(|buffer| writes.get(buffer)).sum::<u64>() > memory.ty.scalar_count()
        };
        let changed: Vec<Field> = self.in_memory.into_iter().filter(is_changed).collect();
        if !changed.is_empty() {
            let values = changed.iter().map(|field| field.first).collect();
            let tail = changed.into_iter().flat_map(|field| field.tail).collect();
            let words = LaunchParam(kernel.first_free.0 - 2);
            kernel.changes = Some(Arc::new(Changes::new(kernel, tail, values, words)));
        }
    }
}

impl Lowerer<'_> {
    /// Returns a field that starts as `value`, whose launch parameters begin at `first`.
    pub(super) fn lent_field(&mut self, name: &str, value: Val, first: LaunchParam) -> Flow<Val> {
        self.fields.exist = true;
        let Some(ty) = value.ty(&self.b).filter(|_| self.fields.can_change) else { return Ok(value) };
        let memory = self.allocate(name, &ty)?;
        self.store(&memory, &value)?;
        self.fields.in_memory.push(Field { first, memory: memory.clone(), tail: Vec::new() });
        Ok(Val::Field(Rc::new(memory)))
    }

    /// Adds the array of words as a last argument, if the fields can change, and advances `next` past it.
    pub(super) fn words_argument(&mut self, next: &mut LaunchParam) -> Option<Buffer> {
        let words = self.fields.can_change.then(|| self.b.add_words("changes", *next))?;
        next.0 += 2;
        Some(words)
    }

    /// Makes the statements that copy each field to `words`. The kernel must have reached its end.
    pub(super) fn make_tails(&mut self, words: Buffer) -> Flow<()> {
        let mut fields = std::mem::take(&mut self.fields.in_memory);
        for field in &mut fields {
            self.b.open(&[]);
            let mut scalars = Vec::new();
            let value = self.load(&field.memory)?;
            self.list_scalars(&value, &mut scalars)?;
            for (at, scalar) in (u64::from(field.first.0)..).zip(scalars) {
                let at = self.b.constant(at);
                let word = self.word(scalar);
                self.b.store(words, &[at], word);
            }
            field.tail = self.b.close(&[]).stmts;
        }
        self.fields.in_memory = fields;
        Ok(())
    }
}
