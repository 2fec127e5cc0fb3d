//! Carries a thread's values from one segment to another. Each value is either computed again, or kept in a per-thread
//! buffer, which is called a *cell*.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Splitter;
use crate::{Buffer, Def, Loc, Op, Pure, Stmt, Value};

/// The deepest expression of the thread's number that is computed again, rather than kept.
const RECOMPUTED: u32 = 4;

impl Splitter<'_> {
    /// Adds a collective to the skeleton. Each operand gets a cell of its own, which the collective may change.
    pub(super) fn collective(&mut self, stmt: &Stmt, out: &mut Vec<Stmt>, region: usize) {
        let mut operands = Vec::new();
        for &arg in &stmt.args {
            let ty = self.module.ty(arg);
            let operand = self.module.fresh(ty);
            let cell = self.new_cell(ty);
            self.cells.insert(operand, cell);
            self.open.stmts.push(self.store(cell, arg));
            operands.push(operand);
        }
        self.pass(&stmt.results, &stmt.results);
        self.flush(out, region);
        out.push(Stmt { args: operands.into(), ..stmt.clone() });
    }

    /// Stores a loop's next carried value where it is computed, if no later segment needs the current value. That saves
    /// a copy of an accumulator in each iteration.
    pub(super) fn carry_in_place(&mut self) {
        for last in 0..self.segments.len() {
            for position in (0..self.segments[last].stmts.len()).rev() {
                if let Some(home) = self.earlier_home(last, &self.segments[last].stmts[position]) {
                    let store = self.segments[last].stmts.remove(position);
                    self.segments[home].stmts.push(store);
                }
            }
        }
    }

    /// Returns the earlier segment that a store in segment `last` can move to, if it stores a loop's carried value.
    fn earlier_home(&self, last: usize, store: &Stmt) -> Option<usize> {
        let region = self.segments[last].region;
        let cell = store.op.written().filter(|cell| self.carried.get(cell) == Some(&region))?;
        let defines =
            |home: &usize| self.segments[*home].stmts.iter().any(|stmt| stmt.results.contains(&store.args[0]));
        let home = (0..last).rev().find(defines).filter(|&home| self.segments[home].region == region)?;
        let between = &self.segments[home + 1..=last];
        let mut needed = false;
        let mut note = |value: Value| needed |= self.cells.get(&value) == Some(&cell);
        between.iter().flat_map(|segment| &segment.stmts).for_each(|stmt| stmt.uses(&mut note));
        between.iter().flat_map(|segment| segment.exit.values()).for_each(|&value| note(value));
        (!needed).then_some(home)
    }

    /// Declares each varying local in the segment that uses it, if only one does. Otherwise the local is kept per
    /// thread.
    pub(super) fn place_locals(&mut self) {
        let mut users: FxHashMap<Buffer, FxHashSet<usize>> = FxHashMap::default();
        for (number, segment) in self.segments.iter().enumerate() {
            let mut note = |inner: &Stmt| {
                inner
                    .op
                    .access()
                    .into_iter()
                    .for_each(|(buffer, _)| _ = users.entry(buffer).or_default().insert(number))
            };
            segment.stmts.iter().for_each(|stmt| stmt.walk(&mut note));
        }
        for &(buffer, region) in &self.locals {
            match users.get(&buffer).map_or(Vec::new(), |users| users.iter().copied().collect())[..] {
                [only] if self.segments[only].region == region => {
                    self.segments[only].stmts.insert(0, Stmt::new(Op::Declare(buffer), &[], &[], Loc::default()));
                }
                _ if self.per_thread.contains(&buffer) => {}
                _ => self.per_thread.push(buffer),
            }
        }
    }

    /// Gives each segment the varying values that it uses from other segments.
    pub(super) fn connect(&mut self) {
        let mut homes: FxHashMap<Value, usize> = FxHashMap::default();
        let mut saved: FxHashMap<Value, Buffer> = FxHashMap::default();
        let mut imports = Vec::new();
        for (number, segment) in self.segments.iter().enumerate() {
            homes.extend(segment.stmts.iter().flat_map(|stmt| &stmt.results).map(|&result| (result, number)));
            let mut used = segment.exit.values().to_vec();
            segment.stmts.iter().for_each(|stmt| stmt.uses(&mut |value| used.push(value)));
            used.retain(|value| self.cells.contains_key(value) || homes.get(value).is_some_and(|&home| home != number));
            imports.push(used);
        }
        let mut prologues = Vec::new();
        for values in imports {
            let mut prologue = Vec::new();
            let mut known = FxHashSet::default();
            values.into_iter().for_each(|value| self.import(value, &mut prologue, &mut known, &mut saved));
            prologues.push(prologue);
        }
        for (number, mut stmts) in prologues.into_iter().enumerate() {
            for stmt in std::mem::take(&mut self.segments[number].stmts) {
                let stores: Vec<_> =
                    stmt.results.iter().filter_map(|result| Some(self.store(*saved.get(result)?, *result))).collect();
                stmts.push(stmt);
                stmts.extend(stores);
            }
            self.segments[number].stmts = stmts;
        }
    }

    /// Returns whether `value` is cheap to compute again from the thread's number and from uniform values.
    fn is_recomputed(&self, value: Value, depth: u32) -> bool {
        match self.module.def(value) {
            _ if value == self.thread || self.divergence.is_uniform(value) => true,
            Def::Pure(op, args) if depth > 0 => {
                let cheap = !matches!(op.exact(), Pure::Div | Pure::Rem | Pure::Sqrt)
                    || self.module.as_const(args[args.len() - 1]).is_some();
                cheap && args.iter().all(|&arg| self.is_recomputed(arg, depth - 1))
            }
            _ => false,
        }
    }

    /// Adds to `out` the statements that make `value` available in a segment, by computing it again or loading it. A
    /// value that needs a new cell is noted in `saved`.
    fn import(
        &mut self,
        value: Value,
        out: &mut Vec<Stmt>,
        known: &mut FxHashSet<Value>,
        saved: &mut FxHashMap<Value, Buffer>,
    ) {
        if value == self.thread || self.divergence.is_uniform(value) || !known.insert(value) {
            return;
        }
        if let Def::Pure(op, args) = self.module.def(value).clone()
            && self.is_recomputed(value, RECOMPUTED)
        {
            args.iter().for_each(|&arg| self.import(arg, out, known, saved));
            return out.push(Stmt::new(Op::Pure(op), &args, &[value], Loc::default()));
        }
        let cell = self.cells.get(&value).or(saved.get(&value)).copied().unwrap_or_else(|| {
            let cell = self.new_cell(self.module.ty(value));
            saved.insert(value, cell);
            cell
        });
        out.push(Stmt::new(Op::Load(cell), &[self.zero], &[value], Loc::default()));
    }
}
