//! Handles *outer variables*: the local variables that are declared outside a parallel loop.
//!
//! The iterations of the loop run at once, so they may change an outer variable only as a reduction, such as `sum += x`
//! or `least = least.min(x)`. This file recognises the reductions by `min` and `max`. It refuses any other write, a
//! read of a variable that is being reduced, and two different reductions of one variable.

use quadrille_syntax::builtin::{Methods, NumberMethod};
use quadrille_syntax::{Expr, ExprKind, Passing};

use super::value::{Memory, Place, Val};
use super::{Flow, Lowerer};
use crate::source::Fact;
use crate::{Buffer, Op, Rmw, Storage, Value};

impl Lowerer<'_> {
    /// Returns whether `buffer` belongs to an outer variable of the current parallel loop.
    pub(super) fn is_outer(&self, buffer: Buffer) -> bool {
        self.parallel.as_ref().is_some_and(|state| buffer < state.first_buffer)
            && self.b.buffer(buffer).storage == Storage::Local
    }

    /// Returns whether other iterations of the current parallel loop can reach `buffer`.
    pub(super) fn is_contended(&self, buffer: Buffer) -> bool {
        self.parallel.is_some() && (self.is_outer(buffer) || self.b.buffer(buffer).storage != Storage::Local)
    }

    /// Refuses a plain write to `buffer` if it belongs to an outer variable.
    pub(super) fn forbid_outer_write(&self, buffer: Buffer) -> Flow<()> {
        if !self.is_outer(buffer) {
            return Ok(());
        }
        let name = &self.b.buffer(buffer).name;
        let error =
            self.refuse(format!("`{name}` is from outside this parallel loop, so it can change only as a reduction"));
        let forms = format!("`{name} += x`, `-=`, `*=`, `|=`, `&=`, `^=`, `{name} = {name}.min(x)` or `.max(x)`");
        Err(error.help(format!("write {forms}, or declare it inside the loop")).into())
    }

    /// Records an access to an outer variable, and refuses it if it clashes with an earlier access. The access is a
    /// read if `reduction` is `None`.
    pub(super) fn note_access(&mut self, buffer: Buffer, index: &[Value], reduction: Option<Rmw>) -> Flow<()> {
        if !self.is_outer(buffer) {
            return Ok(());
        }
        let part = self.b.fixed_offset(buffer, index);
        let loc = self.b.loc;
        let Some(state) = &mut self.parallel else { return Ok(()) };
        let uses = state.outer_uses.entry(buffer).or_default();
        if uses.contains_key(&(part, reduction)) {
            return Ok(());
        }
        let overlaps = |other: Option<u64>| part.is_none() || other.is_none() || part == other;
        let clashes = uses.iter().filter(|((other, kind), _)| overlaps(*other) && *kind != reduction);
        let Some((&(_, kind), &earlier)) = clashes.min_by_key(|(_, loc)| loc.line) else {
            uses.insert((part, reduction), loc);
            return Ok(());
        };
        let name = &self.b.buffer(buffer).name;
        let error = match kind.and(reduction) {
            Some(_) => self
                .refuse(format!("`{name}` is reduced in two different ways in one parallel loop"))
                .help("use a variable for each"),
            None => self
                .refuse(format!("`{name}` is reduced in this parallel loop, so it cannot also be read there"))
                .help("read it after the loop"),
        };
        Err(error.note(format!("its other use is at {}", self.b.location(earlier))).into())
    }

    /// Lowers `target = source` if it may be the reduction `s = s.min(x)` or `s = s.max(x)`. Returns whether it has
    /// lowered the assignment. If not, the caller lowers it.
    pub(super) fn reduce_extreme(&mut self, target: &Expr, source: &Expr) -> Flow<bool> {
        let ExprKind::Call(call) = &source.kind else { return Ok(false) };
        let [receiver, operand] = &call.args[..] else { return Ok(false) };
        let op = match Methods::named(&call.name).number {
            Some(NumberMethod::Min) if self.parallel.is_some() => Rmw::Min,
            Some(NumberMethod::Max) if self.parallel.is_some() => Rmw::Max,
            _ => return Ok(false),
        };
        match self.fact(call.callee).clone() {
            Fact::Method(..) => {}
            Fact::Func(describe) if self.unit(describe)?.function.componentwise => {
                return self.reduce_components(op, [target, receiver, operand]);
            }
            _ => return Ok(false),
        }
        let receiver = self.place(receiver)?.auto_deref();
        let outer = match &receiver {
            Place::Memory(memory) if !memory.frozen && memory.buffers.iter().any(|&buffer| self.is_outer(buffer)) => {
                Some(memory)
            }
            _ => None,
        };
        // Rust reads the receiver before it evaluates the operand. An outer variable is read later, if at all, which
        // makes no difference because nothing in the loop can change it.
        let early = outer.is_none().then(|| self.read(&receiver)).transpose()?;
        let operand = self.scalar_of(operand)?;
        let place = self.place_for(target, Passing::Mutable)?;
        match (outer, &place) {
            (Some(memory), Place::Memory(written)) if memory == written => self.reduce(memory, op, operand)?,
            _ => {
                let old = early.map_or_else(|| self.read(&receiver), Ok)?;
                let old = self.scalar(old)?;
                let new = self.extreme(op, old, operand);
                self.write(&place, &new.into())?;
            }
        }
        Ok(true)
    }

    /// Does the work of [`Self::reduce_extreme`] for a vector, whose components are each reduced.
    fn reduce_components(&mut self, op: Rmw, [target, receiver, operand]: [&Expr; 3]) -> Flow<bool> {
        fn is_path(expr: &Expr) -> bool {
            match &expr.kind {
                ExprKind::Field(base, _) | ExprKind::Deref(base) => is_path(base),
                kind => matches!(kind, ExprKind::Variable(_)),
            }
        }
        if !is_path(target) || !is_path(receiver) {
            return Ok(false);
        }
        let target = self.place(target)?;
        let receiver = self.place(receiver)?.auto_deref();
        let Place::Memory(written) = &target else { return Ok(false) };
        let Place::Memory(read) = &receiver else { return Ok(false) };
        let is_outer = written.buffers.iter().any(|&buffer| self.is_outer(buffer));
        if written != read || !is_outer {
            return Ok(false);
        }
        let operand = Place::Value(self.value(operand)?);
        let cells = self.field(&target, 0)?;
        let operands = self.field(&operand, 0)?;
        for k in 0..cells.array_len().unwrap_or(0) as usize {
            let operand =
                self.part(&operands, k).and_then(|part| self.read(&part)).and_then(|part| self.scalar(part))?;
            let cell = self.part(&cells, k)?;
            self.change(&cell, &|this, memory| this.reduce(memory, op, operand).map(|()| Val::unit()))?;
        }
        Ok(true)
    }

    /// Emits the reduction of `operand` into the scalar in `memory`.
    fn reduce(&mut self, memory: &Memory, op: Rmw, operand: Value) -> Flow<()> {
        let buffer = self.cell(memory, operand)?;
        self.note_access(buffer, &memory.index, Some(op))?;
        self.b.effect(Op::Update(buffer, op), &[&[operand], &memory.index[..]].concat());
        Ok(())
    }
}
