//! Update recognition. It finds the updates that are spelt as a load and a store, so that they become atomic or
//! reductions just as `+=` does.
//!
//! ```text
//! bins[k] = bins[k] + 1                     →      update.add @bins[k], 1
//! if x < least[k] { least[k] = x }          →      if x < peek @least[k] { update.min @least[k], x }
//! ```
//!
//! [`spellings`] lists the forms, and says why each means what the load and the store meant. This file chooses the
//! stores to change. It changes every such store to a variable from outside the loop. It changes a store to an array
//! only if another iteration may meet it, since the load and the store are as right and as fast otherwise.
//! [`marks`] finds one more form, in which a test guards a store of a fixed value.
//!
//! The threads of a block often share elements in ways that only barriers keep apart, which the analysis does not see.
//! So a store that stays within its block is changed only if its index comes from memory, or if it is certain to race.

mod marks;
mod spellings;

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use self::spellings::{Action, Spelling, Substitute};
use super::Outcome;
use super::check_reductions::outer_variables;
use crate::analysis::{Between, Dependence, Question};
use crate::builder::{Builder, Rewrite, rewrite};
use crate::{Buffer, HostProgram, KernelIr, Mode, Module, Op, Pure, Rmw, Stmt, Storage, Value};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let mut pass = Recognize::default();
    kernel.body.walk(&mut |stmt| {
        if let Op::Parallel(_) = stmt.op {
            let dependence = Dependence::new(&kernel.module, stmt);
            pass.marks.extend(choose_marks(&kernel.module, &kernel.host, stmt, &dependence).map(std::ptr::from_ref));
            for Spelling { store, action, substitutes, .. } in choose(&kernel.module, &kernel.host, stmt, &dependence) {
                pass.actions.insert(store, action);
                pass.substitutes.extend(substitutes);
            }
        }
    });
    Ok((!pass.actions.is_empty() || !pass.marks.is_empty())
        .then(|| rewrite(&mut kernel.module, &kernel.body, &mut pass)))
}

/// Returns the accesses to the arrays that one parallel loop only marks, and in which its iterations may meet.
fn choose_marks<'a>(
    module: &Module,
    host: &HostProgram,
    parallel: &'a Stmt,
    dependence: &Dependence<'a>,
) -> impl Iterator<Item = &'a Stmt> {
    let may_meet = |accesses: &Vec<&Stmt>| {
        let buffers: BTreeSet<Buffer> = accesses.iter().filter_map(|own| own.op.written()).collect();
        let question = Question { between: Between::Iterations, matters: Mode::conflicts_with, speculates: true };
        !dependence.meetings(buffers.into_iter(), question, host).is_empty()
    };
    let found = if dependence.has_barrier() { Vec::new() } else { marks::find(module, parallel, dependence) };
    found.into_iter().filter(may_meet).flatten()
}

/// Returns the updates of one parallel loop that are to be changed.
fn choose<'a>(
    module: &'a Module,
    host: &HostProgram,
    parallel: &'a Stmt,
    dependence: &Dependence<'a>,
) -> Vec<Spelling<'a>> {
    let outer = outer_variables(module, parallel);
    let is_stored = |&buffer: &Buffer| dependence.writes(buffer).any(|stmt| matches!(stmt.op, Op::Store(_)));
    let is_loaded = |&buffer: &Buffer| dependence.accesses(buffer).iter().any(|stmt| matches!(stmt.op, Op::Load(_)));
    let common = dependence.written_arrays().chain(dependence.written_shared()).filter(is_loaded);
    let buffers: Vec<Buffer> = common.chain(outer.iter().copied()).filter(is_stored).collect();
    if buffers.is_empty() {
        return Vec::new();
    }
    let mut found = spellings::find(module, parallel, dependence.numbering(), &buffers);
    let meetings = |between, among: &[&Spelling]| {
        let asked = buffers.iter().copied().filter(|&buffer| among.iter().any(|spelling| spelling.buffer == buffer));
        dependence.meetings(asked, Question { between, matters: Mode::conflicts_with, speculates: true }, host)
    };
    let in_arrays: Vec<_> = found.iter().filter(|spelling| module.is_users_array(spelling.buffer)).collect();
    let between_blocks = meetings(Between::Blocks, &in_arrays);
    let is_suspect = |spelling: &&Spelling| {
        let pair = || [spelling.load.into_iter().chain([spelling.store]).collect()];
        dependence.info().block_dim.is_some()
            && !outer.contains(&spelling.buffer)
            && !between_blocks.has(spelling.store)
            && (!dependence.is_regular(spelling.store) || dependence.certain_race(&pair()).is_some())
    };
    let suspects: Vec<_> = found.iter().filter(is_suspect).collect();
    let in_block = meetings(Between::Threads, &suspects);
    let contended: Vec<_> = suspects.iter().map(|own| own.store).filter(|store| in_block.has(store)).collect();
    found.retain(|Spelling { store, buffer, .. }| {
        outer.contains(buffer) || between_blocks.has(store) || contended.iter().any(|own| std::ptr::eq(*own, *store))
    });
    found
}

#[derive(Default)]
struct Recognize {
    actions: FxHashMap<*const Stmt, Action>,
    /// What each load is replaced by, by its result.
    substitutes: FxHashMap<Value, Substitute>,
    /// The loads and the stores that mark elements.
    marks: FxHashSet<*const Stmt>,
}

impl Rewrite for Recognize {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let substitute = stmt.results.first().and_then(|result| self.substitutes.get(result));
        // A store that is also an update, such as a minimum with a constant, stays that update.
        let is_mark =
            self.marks.contains(&std::ptr::from_ref(stmt)) && !self.actions.contains_key(&std::ptr::from_ref(stmt));
        match (&stmt.op, substitute) {
            (Op::Parallel(_), _) => self.load_initial_values(b, stmt),
            (&Op::Load(buffer), _) if is_mark => return vec![b.value(Op::Peek(buffer), args, b.buffer(buffer).ty)],
            (&Op::Store(buffer), _) if is_mark => {
                b.value(Op::Atomic(buffer, Rmw::Swap), args, b.buffer(buffer).ty);
                return Vec::new();
            }
            (&Op::Load(buffer), Some(substitute)) => {
                let ty = b.buffer(buffer).ty;
                return vec![match *substitute {
                    Substitute::Identity(op) => b.constant(op.identity(ty)),
                    Substitute::Initial => b.new_value(stmt.results[0]),
                    Substitute::Recent => b.value(Op::Peek(buffer), args, ty),
                }];
            }
            (&Op::Store(buffer), _) if let Some(action) = self.actions.get(&std::ptr::from_ref(stmt)) => {
                update(b, buffer, &args[1..], action);
                return Vec::new();
            }
            _ => {}
        }
        b.copy_stmt(self, stmt, args)
    }
}

impl Recognize {
    /// Makes the loads of a parallel loop that [`Substitute::Initial`] moves ahead of it.
    fn load_initial_values(&self, b: &mut Builder, parallel: &Stmt) {
        parallel.walk(&mut |stmt| {
            if let Op::Load(buffer) = stmt.op
                && let Some(Substitute::Initial) = self.substitutes.get(&stmt.results[0])
            {
                let initial = b.load(buffer, &stmt.args);
                b.replace(&stmt.results, &[initial]);
            }
        });
    }
}

/// Builds what replaces a store.
fn update(b: &mut Builder, buffer: Buffer, index: &[Value], action: &Action) {
    let ty = b.buffer(buffer).ty;
    match *action {
        Action::Updates(ref updates) => {
            for &(op, operand) in updates {
                let args = [&[b.new_value(operand)], index].concat();
                // A variable cannot be reduced by division, so it is divided in place.
                if op == Rmw::Div && b.buffer(buffer).storage == Storage::Local {
                    b.value(Op::Atomic(buffer, op), &args, ty);
                } else {
                    b.effect(Op::Update(buffer, op), &args);
                }
            }
        }
        Action::ReplaceIf { order, is_less, candidate } => {
            let candidate = b.new_value(candidate);
            let first = b.value(Op::AtomicLoad(buffer), index, ty);
            let done = b.begin_block();
            b.forever(&[first], |b, seen| {
                let operands = if is_less { [candidate, seen[0]] } else { [seen[0], candidate] };
                let wins = b.pure(order, &operands);
                let loses = b.not(wins);
                b.when(loses, |b| b.break_to(done.label, &[]));
                let found = b.value(Op::CompareExchange(buffer), &[&[seen[0], candidate], index].concat(), ty);
                let [before, after] = [seen[0], found].map(|own| b.pure(Pure::Bitcast(ty.unsigned()), &[own]));
                let is_stored = b.eq(before, after);
                b.when(is_stored, |b| b.break_to(done.label, &[]));
                vec![found]
            });
            b.end_block(done, &[]);
        }
    }
}
