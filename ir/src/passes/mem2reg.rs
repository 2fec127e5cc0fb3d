//! Turns a local buffer into plain values, if it is accessed only at constant indices.
//!
//! Lowering makes a buffer of each `let mut`. The analyses can follow only values, so this pass comes before them.
//!
//! ```text
//! store @sum, 0                              %sum: u64 = for $9, 0 |%i: u64, %old: u64| {
//! for $9 |%i: u64| {                           %new: u64 = add %old, %i
//!   %old: u64 = load @sum             →        yield %new
//!   %new: u64 = add %old, %i                 }
//!   store @sum, %new
//! }
//! ```
//!
//! Each scalar of such a buffer is a *cell*. The pass tracks what every cell holds, and a branch or a loop takes and
//! yields the cells that it writes. No other thread can see a local, so no other access can come between. A buffer
//! stays in memory if a parallel loop or an [`Op::Repeat`] changes it from inside.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Outcome;
use crate::builder::{Builder, Rewrite};
use crate::{Buffer, KernelIr, Label, Module, Op, Region, Stmt, Value};

/// One scalar of a buffer, by its offset.
type Cell = (Buffer, u64);

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let KernelIr { module, body, .. } = kernel;
    let mut promoted = FxHashSet::default();
    let mut pinned = FxHashSet::default();
    body.walk(&mut |stmt| match (&stmt.op, stmt.op.access()) {
        (&Op::Declare(buffer), _) => drop(promoted.insert(buffer)),
        (&Op::Repeat(flag), _) => pinned.extend(changed_outer_buffers(stmt).chain([flag])),
        (Op::Parallel(_), _) => pinned.extend(changed_outer_buffers(stmt)),
        (Op::Load(_) | Op::Store(_), Some((buffer, _))) if module.fixed_offset(buffer, stmt.index()).is_some() => {}
        (_, Some((buffer, _))) => drop(pinned.insert(buffer)),
        _ => {}
    });
    promoted.retain(|buffer| !pinned.contains(buffer));
    Ok(Some(kernel.rewritten(&mut Promote { promoted, contents: FxHashMap::default(), blocks: FxHashMap::default() })))
}

/// Returns the buffers that `stmt` writes but does not declare.
pub(super) fn changed_outer_buffers(stmt: &Stmt) -> impl Iterator<Item = Buffer> {
    let mut own = FxHashSet::default();
    let mut changed = Vec::new();
    stmt.walk(&mut |inner| match inner.op {
        Op::Declare(buffer) => drop(own.insert(buffer)),
        _ => changed.extend(inner.op.written().filter(|buffer| !own.contains(buffer))),
    });
    changed.into_iter()
}

struct Promote {
    promoted: FxHashSet<Buffer>,
    /// What each promoted buffer holds at this point, by offset. A cell that is missing holds zero.
    contents: FxHashMap<Buffer, FxHashMap<u64, Value>>,
    /// The cells that become results of each block.
    blocks: FxHashMap<Label, Vec<Cell>>,
}

impl Promote {
    /// Returns the cell that `stmt` accesses, if its buffer is promoted.
    fn cell(&self, module: &Module, stmt: &Stmt) -> Option<Cell> {
        let (buffer, _) = stmt.op.access().filter(|(buffer, _)| self.promoted.contains(buffer))?;
        Some((buffer, module.fixed_offset(buffer, stmt.index())?))
    }

    /// Returns the cells from outside `stmt` that it may write.
    fn written(&self, module: &Module, stmt: &Stmt) -> Vec<Cell> {
        let mut own = FxHashSet::default();
        let mut cells = Vec::new();
        stmt.walk(&mut |inner| match inner.op {
            Op::Declare(buffer) => drop(own.insert(buffer)),
            Op::Store(buffer) if !own.contains(&buffer) => cells.extend(self.cell(module, inner)),
            _ => {}
        });
        cells.sort_unstable();
        cells.dedup();
        cells
    }

    /// Returns `values`, followed by what `cells` hold now.
    fn with_contents(&self, b: &mut Builder, values: &[Value], cells: &[Cell]) -> Vec<Value> {
        let contents = cells.iter().map(|&(buffer, offset)| {
            let known = self.contents.get(&buffer).and_then(|cells| cells.get(&offset));
            let ty = b.buffer(buffer).ty;
            known.copied().unwrap_or_else(|| b.int(ty, 0))
        });
        values.iter().copied().chain(contents).collect()
    }

    /// Puts the last of `values` in `cells`, and returns the rest. This is the inverse of [`Promote::with_contents`].
    fn take_contents(&mut self, values: &[Value], cells: &[Cell]) -> Vec<Value> {
        let (rest, contents) = values.split_at(values.len().saturating_sub(cells.len()));
        for (&(buffer, offset), &value) in cells.iter().zip(contents) {
            self.contents.entry(buffer).or_default().insert(offset, value);
        }
        rest.to_vec()
    }

    fn region(&mut self, b: &mut Builder, region: &Region, params: &[Value], cells: &[Cell]) -> Vec<Value> {
        let params = self.take_contents(params, cells);
        let values = b.inline(self, region, &params);
        self.with_contents(b, &values, cells)
    }

    /// Copies a branch, a block or a loop, with the cells that it writes as extra results or carried values.
    fn compound(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let cells = self.written(b, stmt);
        let body = &stmt.regions[0];
        let before = self.with_contents(b, &[], &cells);
        let results = match stmt.op {
            Op::If => {
                let types = b.types(&[&stmt.results[..], &before].concat());
                b.branch(args[0], &types, |b, truth| {
                    self.region(b, &stmt.regions[usize::from(!truth)], &before, &cells)
                })
            }
            Op::Block(label) => {
                let block = b.begin_block();
                b.replace_label(label, block.label);
                self.blocks.insert(label, cells.clone());
                let values = self.region(b, body, &before, &cells);
                b.loc = stmt.loc;
                b.end_block(block, &values)
            }
            Op::For => b.for_loop(args[0], &[&args[1..], &before].concat(), |b, counter, carried| {
                self.region(b, body, &[&[counter], carried].concat(), &cells)
            }),
            _ => {
                b.forever(&[args, &before].concat(), |b, carried| self.region(b, body, carried, &cells));
                Vec::new()
            }
        };
        self.take_contents(&results, &cells)
    }
}

impl Rewrite for Promote {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        match (&stmt.op, self.cell(b, stmt)) {
            (Op::Declare(buffer), _) if self.promoted.contains(buffer) => {
                self.contents.remove(buffer);
                Vec::new()
            }
            (Op::Load(_), Some(cell)) => self.with_contents(b, &[], &[cell]),
            (Op::Store(_), Some(cell)) => self.take_contents(&args[..1], &[cell]),
            (Op::If | Op::Block(_) | Op::Loop | Op::For, _) => self.compound(b, stmt, args),
            _ => b.copy_stmt(self, stmt, args),
        }
    }

    fn leave(&mut self, b: &mut Builder, label: Label, values: &[Value]) {
        let values = self.with_contents(b, values, &self.blocks[&label]);
        b.break_to(b.new_label(label), &values);
    }
}
