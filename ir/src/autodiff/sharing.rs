//! Finds how the iterations of a parallel loop share the arrays, which decides how their derivatives can share them.
//!
//! The adjoint of a load is an update, that of an update is a load, and that of a store takes the adjoint and leaves
//! zero. So a loop that does not race has an adjoint that does not race, with these exceptions:
//!
//! - Several stores to one element are no race, but only the one that has won may take the adjoint. The derivative of a
//!   loop in which that may happen is checked for races, and faults if it does happen.
//! - A minimum, a maximum or a product that many iterations contribute to needs the work in `extremes.rs`.
//! - What an atomic returns depends on the order of the iterations. If the derivative needs it, the loop and its
//!   derivative both run in order, on one thread.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::phases::Phases;
use super::structure::remove_breaks;
use crate::analysis::{Between, Dependence, Loops, Meetings, Question};
use crate::builder::{Builder, Rewrite, rewrite};
use crate::passes::dead_code;
use crate::{Buffer, CompileError, HostProgram, Mode, Module, Op, Region, Rmw, Scalar, Stmt, Trust, Value};

/// What is known about the arrays and the shared arrays of one parallel loop. The default suits serial code.
#[derive(Default)]
pub(super) struct Sharing {
    /// The buffers in which two iterations may access one scalar.
    pub common: FxHashSet<Buffer>,
    /// The buffers in which two iterations may update one scalar.
    pub contended: FxHashSet<Buffer>,
    /// The buffers in which two blocks, or two iterations that have no blocks, may store one scalar.
    pub colliding: FxHashSet<Buffer>,
    /// The arrays in which two threads of one block may store one scalar.
    pub colliding_in_block: FxHashSet<Buffer>,
    /// The active buffers that only gather minima, maxima or products.
    pub extreme: BTreeSet<Buffer>,
    /// The updates and atomics that the derivative takes as a load and a store.
    exclusive: FxHashSet<*const Stmt>,
    /// Whether only the race check can show that such an update is its iteration's own.
    pub needs_check: bool,
    /// The line and the reason, if the loop has to run in order.
    pub in_order: Option<CompileError>,
    /// Whether two runs of the loop can differ by more than rounding.
    pub is_erratic: bool,
}

/// Returns the operation of an update or an atomic that is no more than one. `used` has the values that the loop uses.
fn accumulation(stmt: &Stmt, used: &FxHashSet<Value>) -> Option<Rmw> {
    match stmt.op {
        Op::Update(_, op) | Op::Atomic(_, op)
            if op != Rmw::Swap && !stmt.results.iter().any(|own| used.contains(own)) =>
        {
            Some(match op {
                Rmw::Sub => Rmw::Add,
                Rmw::Div => Rmw::Mul,
                op => op,
            })
        }
        _ => None,
    }
}

fn is_plain(stmt: &Stmt) -> bool {
    matches!(stmt.op, Op::Load(_) | Op::Store(_))
}

impl Sharing {
    /// Analyses a piece that ends with a parallel loop. `active` lists the arrays that have twins, and `is_active`
    /// tells the active buffers of any kind.
    pub fn of(
        module: &Module,
        host: &HostProgram,
        piece: &Region,
        active: &[Buffer],
        is_active: &dyn Fn(Buffer) -> bool,
    ) -> Self {
        let Some(parallel) = piece.stmts.last().filter(|stmt| matches!(stmt.op, Op::Parallel(_))) else {
            return Self::default();
        };
        let dependence = Dependence::new(module, parallel);
        let has_blocks = dependence.info().block_dim.is_some();
        let ask = |buffer: Buffer, between: Between, matters: fn(Mode, Mode) -> bool| -> Meetings {
            dependence.meetings([buffer].into_iter(), Question { between, matters, speculates: false }, host)
        };
        let both_update =
            |first, second| [first, second].iter().all(|&own| own == Mode::Update || own == Mode::AtomicRead);
        let both_store = |first, second| [first, second] == [Mode::Write; 2];
        let used = parallel.regions[0].used_values();
        let loops = Loops::of_loop(parallel, &[]);
        let phases = Phases::new(&parallel.regions[0]);
        let mut this = Self::default();
        let read = active.iter().copied().filter(|&buffer| !dependence.accesses(buffer).is_empty());
        this.common.extend(read.filter(|&buffer| !ask(buffer, Between::Iterations, |_, _| true).is_empty()));

        let mut erratic = FxHashSet::default();
        for buffer in dependence.written_arrays().chain(dependence.written_shared()) {
            let is_array = module.is_users_array(buffer);
            let accesses = dependence.accesses(buffer);
            let across = if is_array { ask(buffer, Between::Blocks, both_update) } else { Meetings::default() };
            let lists = if has_blocks { phases.lists(accesses) } else { Vec::new() };
            let question = Question { between: Between::Threads, matters: both_update, speculates: false };
            let within = dependence.meetings_among(lists.iter().map(Vec::as_slice), question, host);
            let (meeting, own): (Vec<&Stmt>, Vec<&Stmt>) = accesses
                .iter()
                .filter(|access| !is_plain(access))
                .partition(|access| across.has(access) || within.has(access));
            let is_sum = |access: &Stmt| accumulation(access, &used) == Some(Rmw::Add);
            this.exclusive.extend(own.into_iter().filter(|access| !is_sum(access)).map(std::ptr::from_ref));
            this.contended.extend((!meeting.is_empty()).then_some(buffer));
            let kinds: Vec<Option<Rmw>> = meeting
                .iter()
                .filter(|own| !matches!(own.op, Op::Peek(_)))
                .map(|own| accumulation(own, &used))
                .collect();
            if kinds.contains(&None) {
                erratic.insert(buffer);
            } else if is_active(buffer) && kinds.iter().any(|&kind| kind != Some(Rmw::Add)) {
                let is_checked = || {
                    let conflicts = ask(buffer, Between::Blocks, Mode::conflicts_with);
                    meeting.iter().all(|own| is_sum(own) || conflicts.has(own))
                };
                let is_one_kind = kinds.iter().all(|&kind| kind == kinds[0]) && meeting.len() == accesses.len();
                if is_array && is_one_kind && module.buffer(buffer).ty != Scalar::F16 {
                    this.extreme.insert(buffer);
                } else if is_array && within.is_empty() && is_checked() {
                    // The loop may also read or store those elements, so its iterations are meant to keep apart.
                    this.needs_check = true;
                    this.exclusive.extend(meeting.into_iter().filter(|own| !is_sum(own)).map(std::ptr::from_ref));
                } else {
                    let update = meeting.iter().find(|own| !is_sum(own)).expect("an update is no sum");
                    let refusal = in_order(module, update, "this update of an element that other threads may change");
                    this.in_order =
                        Some(refusal.help("if only one thread changes the element, write `a = a * b` for `a *= b`"));
                }
            }

            let stores = ask(buffer, Between::Blocks, both_store);
            let colliding: Vec<&Stmt> = accesses.iter().copied().filter(|own| is_array && stores.has(own)).collect();
            this.colliding.extend((!colliding.is_empty()).then_some(buffer));
            if is_array && has_blocks && !ask(buffer, Between::Threads, both_store).is_empty() {
                this.colliding_in_block.insert(buffer);
            }
            for store in colliding.into_iter().filter(|store| module.as_const(store.args[0]).is_none()) {
                let is_fixed = store.index().iter().all(|&at| loops.is_invariant(at));
                if is_active(buffer) && is_fixed && !has_blocks {
                    this.in_order = Some(in_order(module, store, "this store"));
                }
                this.is_erratic |= !is_active(buffer) && dependence.info().trust != Trust::Independent;
            }
        }

        this.is_erratic |= !erratic.is_empty();
        this.in_order = this.in_order.take().or_else(|| needed_access(module, piece, active, &erratic));
        this
    }

    /// Returns the piece with a load and a store for each update that only its own iteration makes, unless it is a sum.
    pub fn with_plain_updates(&self, module: &mut Module, piece: &Region) -> Region {
        rewrite(module, piece, &mut Plain(Some(&self.exclusive)))
    }
}

/// Returns the reason to run in order, if the `active` buffers depend on an atomic access to one of the `erratic`.
fn needed_access(
    module: &Module,
    piece: &Region,
    active: &[Buffer],
    erratic: &FxHashSet<Buffer>,
) -> Option<CompileError> {
    if erratic.is_empty() || active.is_empty() {
        return None;
    }
    let mut module = module.clone();
    let mut needed = remove_breaks(&mut module, piece);
    dead_code::slice(&module, &mut needed, active.iter().copied());
    let mut found = None;
    needed.walk(&mut |stmt| {
        let is_erratic = stmt.op.access().is_some_and(|(buffer, _)| erratic.contains(&buffer)) && !is_plain(stmt);
        found = found.or(is_erratic.then_some(stmt));
    });
    found.map(|access| in_order(&module, access, "code that uses this atomic"))
}

/// Returns the refusal of an access that makes its loop run in order. It is used if the loop has blocks, which cannot.
fn in_order(module: &Module, access: &Stmt, what: &str) -> CompileError {
    let message = format!("the derivative of {what} depends on the order of the threads, which a block does not fix");
    let help = "use `block::sum`, `block::min`, `block::max` or `block::scan`, or move it to a loop that has no blocks";
    CompileError::refused(message, module.location(access.loc)).help(help)
}

/// Returns the piece with serial loops in place of its parallel loop, which must have no blocks.
pub(super) fn serialise(module: &mut Module, piece: &Region) -> Region {
    rewrite(module, piece, &mut Plain(None))
}

/// The rewrite that makes plain accesses of the given atomics and updates, or else of all, and their loop serial.
struct Plain<'a>(Option<&'a FxHashSet<*const Stmt>>);

impl Rewrite for Plain<'_> {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if self.0.is_some_and(|chosen| !chosen.contains(&std::ptr::from_ref(stmt))) {
            return b.copy_stmt(self, stmt, args);
        }
        match stmt.op {
            Op::Update(buffer, op) | Op::Atomic(buffer, op) => vec![b.modify(buffer, &args[1..], op, args[0])],
            Op::CompareExchange(buffer) => vec![b.exchange(buffer, &args[2..], args[0], args[1])],
            Op::Peek(buffer) | Op::AtomicLoad(buffer) => vec![b.load(buffer, args)],
            Op::Parallel(_) => {
                b.for_each(args[0], |b, number| {
                    let index = b.unflatten(number, &args[1..]);
                    b.inline(self, &stmt.regions[0], &index);
                });
                Vec::new()
            }
            _ => b.copy_stmt(self, stmt, args),
        }
    }
}
