//! Walks a parallel loop once, and notes what the proofs need: the path to each access, and what each value depends on.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use crate::analysis::{Loops, Numbering, affine};
use crate::{Def, Module, Op, Pure, Region, Stmt, Value};

/// The most sources that are tracked for one value. A value that has more counts as a source itself.
const MAX_SOURCES: usize = 10;
/// The most guards of one path that are looked at, and the most checks among them.
const MAX_GUARDS: usize = 256;
const MAX_CHECKS: usize = 48;

/// Something that holds whenever control is at a certain point.
#[derive(Clone, Copy)]
pub(super) enum Guard {
    /// A condition has this value.
    Branch(Value, bool),
    /// The counter of a serial loop is below its count.
    Counter(Value, Value),
    /// A condition has been promised.
    Assumed(Value),
    /// A condition has been checked.
    Checked(Value),
    /// Control has entered a block, which says nothing.
    Entered,
    /// Control gets here only under some condition that is not tracked.
    Unknown,
}

/// A guard, with links to those before it.
struct Link {
    guard: Guard,
    previous: Option<usize>,
    /// The latest link before this one that is not a check.
    previous_scope: Option<usize>,
}

/// Where a statement stands.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    /// The latest link on the path to it.
    link: Option<usize>,
    /// The latest link that is not a check. Of two statements that agree in this, the first has run if the second runs.
    pub scope: Option<usize>,
    /// A number that is the same for statements that no barrier or collective stands between.
    pub segment: u32,
}

impl Position {
    /// Returns whether the path to this position is a part of the path to `other`, which has the same scope.
    pub fn is_before(self, other: Self) -> bool {
        self.link < other.link
    }
}

/// A carried value that grows by the same amount in each iteration of its loop.
pub(super) struct Induction {
    pub initial: Value,
    /// The terms of the amount, with their factors.
    pub step: Vec<(Value, i64)>,
    /// The loop's counter, if it has one.
    pub counter: Option<Value>,
}

/// The values that a value is computed from, among those that differ between iterations and that no pure operation
/// gives. They are counters, carried values and loads, for example.
pub(super) type Sources = SmallVec<[Value; 3]>;

/// What one walk of a parallel loop has found.
pub(super) struct Survey {
    links: Vec<Link>,
    /// The position of each access.
    pub positions: FxHashMap<*const Stmt, Position>,
    sources: FxHashMap<Value, Sources>,
    /// The indices of the parallel loop, and the counters of the serial loops in it.
    pub counters: FxHashSet<Value>,
    pub inductions: FxHashMap<Value, Induction>,
    /// The condition and the two options of each result of an `if`.
    choices: FxHashMap<Value, [Value; 3]>,
    segment: u32,
}

/// What the walk reads.
struct Code<'a> {
    module: &'a Module,
    numbering: &'a Numbering,
    loops: Loops,
}

impl Survey {
    pub fn new(module: &Module, parallel: &Stmt, numbering: &Numbering) -> Self {
        let body = &parallel.regions[0];
        let mut this = Self {
            links: Vec::new(),
            positions: FxHashMap::default(),
            sources: FxHashMap::default(),
            counters: body.params.iter().copied().collect(),
            inductions: FxHashMap::default(),
            choices: FxHashMap::default(),
            segment: 0,
        };
        this.region(&Code { module, numbering, loops: Loops::of_loop(parallel, &[]) }, body, Position::default());
        this
    }

    /// Returns the sources of `value`. It has none if it is the same in every iteration.
    pub fn sources(&self, value: Value) -> &[Value] {
        self.sources.get(&value).map_or(&[], |sources| sources)
    }

    fn sources_of_all(&self, values: &[Value]) -> Sources {
        let mut sources: Sources = values.iter().flat_map(|&value| self.sources(value)).copied().collect();
        sources.sort_unstable();
        sources.dedup();
        sources
    }

    /// Returns the condition and the two options of a value that a select or an `if` gives.
    pub fn choice(&self, module: &Module, value: Value) -> Option<[Value; 3]> {
        match module.def(value) {
            Def::Pure(Pure::Select, args) => Some([args[0], args[1], args[2]]),
            _ => self.choices.get(&value).copied(),
        }
    }

    /// Returns the guards on the path to a position, with the outermost first. A very long path loses its start.
    pub fn guards(&self, position: Position) -> Vec<Guard> {
        let mut guards = Vec::new();
        let mut next = position.link;
        while let Some(link) = next.map(|at| &self.links[at]) {
            if guards.len() == MAX_GUARDS {
                guards.push(Guard::Unknown);
                break;
            }
            guards.push(link.guard);
            next = if guards.len() < MAX_CHECKS { link.previous } else { link.previous_scope };
        }
        guards.reverse();
        guards
    }

    /// Returns the position that follows `at` once `guard` holds.
    fn after(&mut self, at: Position, guard: Guard) -> Position {
        let link = Some(self.links.len());
        self.links.push(Link { guard, previous: at.link, previous_scope: at.scope });
        Position { link, scope: if let Guard::Checked(_) = guard { at.scope } else { link }, ..at }
    }

    fn region(&mut self, code: &Code, region: &Region, mut at: Position) {
        self.sources.extend(region.params.iter().map(|&param| (param, smallvec![param])));
        for stmt in &region.stmts {
            self.note_sources(code, stmt);
            match stmt.op {
                Op::Check(_) => at = self.after(at, Guard::Checked(stmt.args[0])),
                Op::Assume => at = self.after(at, Guard::Assumed(stmt.args[0])),
                Op::Barrier | Op::Collective(_) => self.segment += 1,
                _ if stmt.op.access().is_some() => {
                    self.positions.insert(stmt, Position { segment: self.segment, ..at });
                }
                _ if !stmt.regions.is_empty() => at = self.compound(code, stmt, at),
                _ => {}
            }
        }
    }

    fn note_sources(&mut self, code: &Code, stmt: &Stmt) {
        let mut sources = self.sources_of_all(&stmt.args);
        for &result in &stmt.results {
            let own = match stmt.op {
                Op::Pure(_) if sources.len() <= MAX_SOURCES => std::mem::take(&mut sources),
                Op::Load(buffer) if sources.is_empty() && code.numbering.is_constant(buffer) => continue,
                _ => smallvec![code.numbering.of(result)],
            };
            self.sources.extend((!own.is_empty()).then_some((result, own)));
        }
    }

    /// Visits a branch, a block or a loop, and returns the position after it.
    fn compound(&mut self, code: &Code, stmt: &Stmt, at: Position) -> Position {
        let leaves = stmt.any(&|inner| inner.regions.iter().any(|region| region.exit.yielded().is_none()));
        let escapes = leaves && !stmt.escapes().is_empty();
        let gathers = stmt.any(&|inner| inner.op.gathers_block());
        for (arm, region) in stmt.regions.iter().enumerate() {
            let mut inside = match stmt.op {
                Op::If => self.after(at, Guard::Branch(stmt.args[0], arm == 0)),
                Op::For => self.after(at, Guard::Counter(region.params[0], stmt.args[0])),
                _ => self.after(at, Guard::Entered),
            };
            if stmt.op.is_loop() {
                self.note_inductions(code, stmt);
                inside =
                    if escapes || matches!(stmt.op, Op::Loop) { self.after(inside, Guard::Unknown) } else { inside };
            }
            self.segment += u32::from(gathers);
            self.region(code, region, inside);
        }
        self.segment += u32::from(gathers);
        let Op::If = stmt.op else { return if escapes { self.after(at, Guard::Unknown) } else { at } };
        self.note_choices(stmt);
        let Some(stays) = (0..2).find(|&arm| stmt.regions[1 - arm].exit.yielded().is_none()) else {
            return if escapes { self.after(at, Guard::Unknown) } else { at };
        };
        let at = self.after(at, Guard::Branch(stmt.args[0], stays == 0));
        if stmt.regions[stays].stmts.is_empty() { at } else { self.after(at, Guard::Unknown) }
    }

    fn note_inductions(&mut self, code: &Code, stmt: &Stmt) {
        let body = &stmt.regions[0];
        let counter = matches!(stmt.op, Op::For).then(|| body.params[0]);
        self.counters.extend(counter);
        let first = usize::from(counter.is_some());
        let yielded = body.exit.yielded().unwrap_or_default();
        for ((&carried, &initial), &next) in body.params[first..].iter().zip(&stmt.args[first..]).zip(yielded) {
            let mut step = affine::terms(code.module, next, 2);
            let Some(own) = step.iter().position(|&term| term == (carried, 1)) else { continue };
            step.remove(own);
            if code.module.ty(carried).is_int() && step.iter().all(|term| !code.loops.changes_in(term.0, body)) {
                self.inductions.insert(carried, Induction { initial, step, counter });
            }
        }
    }

    /// Notes that the results of an `if` are computed from its condition and from what its arms yield.
    fn note_choices(&mut self, stmt: &Stmt) {
        let [Some(then), Some(otherwise)] = [0, 1].map(|arm| stmt.regions[arm].exit.yielded()) else { return };
        for ((&result, &first), &second) in stmt.results.iter().zip(then).zip(otherwise) {
            let operands = [stmt.args[0], first, second];
            self.choices.insert(result, operands);
            let sources = self.sources_of_all(&operands);
            if sources.len() <= MAX_SOURCES {
                self.sources.insert(result, sources);
            }
        }
    }
}
