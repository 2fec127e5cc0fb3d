//! Finds the loop in which each value changes. A value that does not change in a loop is *invariant* there.
//!
//! ```text
//! for $10 |%i: u64| {             // level 1
//!   %a: u64 = mul $10, 3          // level 0: invariant in both loops
//!   for $11 |%j: u64| {           // level 2
//!     %b: u64 = add %a, %i        // level 1: invariant in the inner loop
//!     %c: f32 = load @x[%b]       // level 2: memory may change between iterations
//!   }
//! }
//! ```
//!
//! The result of a pure operation has the highest level of its operands. Any other value has the level of the loop
//! that it is defined in.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::{Def, Module, Op, Region, Stmt, Value};

/// Where one value stands among the loops.
#[derive(Clone, Copy, Default)]
struct Position {
    /// The level of the innermost loop in which it changes.
    level: u32,
    /// The level of the innermost loop around its definition.
    depth: u32,
}

/// The loops of one region, and what changes in them. A value from outside the region has level 0.
#[derive(Default)]
pub struct Loops {
    positions: FxHashMap<Value, Position>,
    /// The level of each loop, by its body.
    levels: FxHashMap<*const Region, u32>,
    /// The value that each loop counter stays below.
    bounds: FxHashMap<Value, Value>,
    /// The answers that [`Loops::counters_of`] has given.
    counters: RefCell<FxHashMap<Value, Option<Rc<[Value]>>>>,
}

impl Loops {
    /// Analyses code that runs once.
    pub fn new(region: &Region) -> Self {
        let mut loops = Self::default();
        loops.visit(region, 0);
        loops
    }

    /// Analyses one loop, which has level 1. The parameters of its body that are listed in `fixed` count as invariant.
    pub fn of_loop(stmt: &Stmt, fixed: &[Value]) -> Self {
        let mut loops = Self::default();
        loops.enter(stmt, 1);
        fixed.iter().for_each(|value| _ = loops.positions.remove(value));
        loops.visit(&stmt.regions[0], 1);
        loops
    }

    /// Notes the parameters of a loop.
    fn enter(&mut self, stmt: &Stmt, level: u32) {
        let body = &stmt.regions[0];
        self.levels.insert(body, level);
        self.positions.extend(body.params.iter().map(|&param| (param, Position { level, depth: level })));
        let bounds = match stmt.op {
            Op::For => &stmt.args[..1],
            Op::Parallel(_) | Op::Lanes(_) => &stmt.args[1..],
            _ => &[],
        };
        self.bounds.extend(body.params.iter().copied().zip(bounds.iter().copied()));
    }

    fn visit(&mut self, region: &Region, depth: u32) {
        for stmt in &region.stmts {
            let level = match stmt.op {
                Op::Pure(_) => stmt.args.iter().map(|&arg| self.level(arg)).max().unwrap_or(0),
                _ => depth,
            };
            self.positions.extend(stmt.results.iter().map(|&result| (result, Position { level, depth })));
            if stmt.op.is_loop() {
                self.enter(stmt, depth + 1);
            }
            stmt.regions.iter().for_each(|inner| self.visit(inner, depth + u32::from(stmt.op.is_loop())));
        }
    }

    fn position(&self, value: Value) -> Position {
        self.positions.get(&value).copied().unwrap_or_default()
    }

    /// Returns the level of the innermost loop in which `value` changes, or 0 if it changes in none.
    pub fn level(&self, value: Value) -> u32 {
        self.position(value).level
    }

    /// Returns whether `value` changes in no loop of the analysed code.
    pub fn is_invariant(&self, value: Value) -> bool {
        self.level(value) == 0
    }

    /// Returns whether `value`, which is visible in the loop that has this `body`, can differ between its iterations.
    pub fn changes_in(&self, value: Value, body: &Region) -> bool {
        self.level(value) >= self.levels[&std::ptr::from_ref(body)]
    }

    /// Returns whether `value`, which is visible in the loop that has this `body`, is defined inside it.
    pub fn is_defined_in(&self, value: Value, body: &Region) -> bool {
        self.position(value).depth >= self.levels[&std::ptr::from_ref(body)]
    }

    /// Returns the value that `counter` stays below, if it is the counter of a loop or an index of a parallel loop.
    pub fn bound(&self, counter: Value) -> Option<Value> {
        self.bounds.get(&counter).copied()
    }

    /// Returns the loop counters that `value` is computed from, in order.
    ///
    /// It returns `None` if the value also depends on anything else that changes, such as a load or a carried value.
    pub fn counters_of(&self, module: &Module, value: Value) -> Option<Rc<[Value]>> {
        if self.is_invariant(value) {
            return Some(Rc::default());
        }
        if let Some(known) = self.counters.borrow().get(&value) {
            return known.clone();
        }
        let found = match module.def(value) {
            Def::Pure(_, args) => self.counters_of_all(module, args).map(Rc::from),
            _ => self.bound(value).map(|_| Rc::from([value])),
        };
        self.counters.borrow_mut().insert(value, found.clone());
        found
    }

    /// Returns what [`Loops::counters_of`] gives for all of `values` together.
    pub fn counters_of_all(&self, module: &Module, values: &[Value]) -> Option<Vec<Value>> {
        let mut counters = Vec::new();
        for &value in values {
            counters.extend_from_slice(&self.counters_of(module, value)?);
        }
        counters.sort_unstable();
        counters.dedup();
        Some(counters)
    }
}
