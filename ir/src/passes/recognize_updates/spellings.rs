//! Finds the stores that only update what they overwrite. Below, `a` is the *old value*: a load of the same scalar,
//! which the iteration cannot have written since.
//!
//! | Spelling | What it becomes | Why that is the same |
//! |---|---|---|
//! | `a = a + x - y`, `a = x.min(a)` | An update for each operand | The operations are done in the same order |
//! | `a = a` | Nothing | It changes nothing |
//! | `a = if c { a + x } else { a }`, `a = a \|\| c` | An update by the value that `a` gets if it starts as the identity | The identity changes nothing |
//! | `if x < a { a = x }` | The same test against an earlier `a`, and then `min` | `a` only falls, so the test skips only what `min` would ignore |
//! | `a = true` | `a \|= true` | It gives the same `bool` |
//!
//! The test in the fourth row also keeps what the user's code does for NaN and for zeros, where `min` alone would
//! differ.

use rustc_hash::FxHashMap;

use crate::analysis::{Numbering, affine};
use crate::{Buffer, Def, Module, Op, Pure, Region, Rmw, Scalar, Stmt, Storage, Value};

/// The most operations in one update, and the most branches around the store of a minimum.
const MAX_STEPS: u32 = 32;
const MAX_BRANCHES: usize = 4;
/// The most writes to a buffer between a load and its store. A large struct or matrix has that many.
const MAX_WRITES_BETWEEN: usize = 1024;

/// What a store becomes. Its values are old ones.
pub(super) enum Action {
    /// These updates, in order.
    Updates(Vec<(Rmw, Value)>),
    /// A compare-and-swap loop, which stores `candidate` if it is below the scalar by `order`, or else above it.
    ReplaceIf { order: Pure, is_less: bool, candidate: Value },
}

/// What a load of the old value becomes, if the update still needs something in its place.
#[derive(Clone, Copy)]
pub(super) enum Substitute {
    Identity(Rmw),
    /// What the variable held before the parallel loop.
    Initial,
    /// An [`Op::Peek`].
    Recent,
}

/// A store that is an update.
pub(super) struct Spelling<'a> {
    pub store: &'a Stmt,
    pub buffer: Buffer,
    /// One of the loads of the old value.
    pub load: Option<&'a Stmt>,
    pub action: Action,
    pub substitutes: Vec<(Value, Substitute)>,
}

/// A load, with the state of the walk there.
struct Load<'a> {
    stmt: &'a Stmt,
    /// How many writes to its buffer came before it.
    writes: usize,
    stretch: Stretch,
}

/// The innermost loop around a statement, and how many barriers come before it.
type Stretch = (*const Region, usize);

struct Finder<'a, 'n> {
    module: &'a Module,
    numbering: &'n Numbering,
    uses: FxHashMap<Value, usize>,
    loads: FxHashMap<Value, Load<'a>>,
    /// The writes on the way here, for each buffer that is searched.
    writes: FxHashMap<Buffer, Vec<&'a Stmt>>,
    /// The condition and the two options of each result of an `if` that writes nothing.
    choices: FxHashMap<Value, [Value; 3]>,
    /// The `if`s around the statement at hand inside its loop, each with the arm that holds it.
    branches: Vec<(&'a Stmt, bool)>,
    stretch: Stretch,
    found: Vec<Spelling<'a>>,
}

/// Returns the updates among the stores of `parallel` to `buffers`.
pub(super) fn find<'a>(
    module: &'a Module,
    parallel: &'a Stmt,
    numbering: &Numbering,
    buffers: &[Buffer],
) -> Vec<Spelling<'a>> {
    let body = &parallel.regions[0];
    let mut finder = Finder {
        module,
        numbering,
        uses: FxHashMap::default(),
        loads: FxHashMap::default(),
        writes: buffers.iter().map(|&buffer| (buffer, Vec::new())).collect(),
        choices: FxHashMap::default(),
        branches: Vec::new(),
        stretch: (body, 0),
        found: Vec::new(),
    };
    parallel.uses(&mut |value| *finder.uses.entry(value).or_default() += 1);
    finder.region(body);
    finder.found
}

/// Returns the update that combines as `op` does, and whether its operands can change places.
fn update_of(op: Pure) -> Option<(Rmw, bool)> {
    let updates = [Rmw::Add, Rmw::Sub, Rmw::Mul, Rmw::Div, Rmw::Min, Rmw::Max, Rmw::And, Rmw::Or, Rmw::Xor];
    let update = updates.into_iter().find(|update| update.pure() == Some(op.exact()))?;
    Some((update, !matches!(update, Rmw::Sub | Rmw::Div)))
}

/// Returns the update that stands for `op` and its inverse. A series of those makes sense in any order.
fn family(op: Rmw, ty: Scalar) -> Rmw {
    match op {
        Rmw::Sub => Rmw::Add,
        Rmw::Div if ty.is_float() => Rmw::Mul,
        _ => op,
    }
}

/// Returns whether a statement does something that depends on how often it runs.
fn has_effect(stmt: &Stmt) -> bool {
    stmt.op.written().is_some() || stmt.op.gathers_block() || matches!(stmt.op, Op::Loop)
}

impl<'a> Finder<'a, '_> {
    fn region(&mut self, region: &'a Region) {
        for stmt in &region.stmts {
            match (&stmt.op, stmt.op.access().and_then(|(buffer, _)| Some((buffer, self.writes.get(&buffer)?.len())))) {
                (Op::Load(_), Some((_, writes))) => {
                    self.loads.insert(stmt.results[0], Load { stmt, writes, stretch: self.stretch });
                }
                (op, Some((buffer, _))) if op.written().is_some() => {
                    let spelling = matches!(op, Op::Store(_)).then(|| self.spelling(stmt, buffer)).flatten();
                    self.found.extend(spelling);
                    self.writes.entry(buffer).or_default().push(stmt);
                }
                (Op::If, _) => self.branch(stmt),
                (op, _) if op.is_loop() => {
                    let outer = std::mem::replace(&mut self.stretch.0, &stmt.regions[0]);
                    let branches = std::mem::take(&mut self.branches);
                    self.region(&stmt.regions[0]);
                    self.branches = branches;
                    self.stretch.0 = outer;
                }
                (op, _) if op.gathers_block() => self.stretch.1 += 1,
                _ => stmt.regions.iter().for_each(|inner| self.region(inner)),
            }
        }
    }

    /// Visits an `if`. The writes of its first arm are not on the way to its second.
    fn branch(&mut self, stmt: &'a Stmt) {
        let mut set_aside = Vec::new();
        let before: Vec<(Buffer, usize)> = self.writes.iter().map(|(&buffer, writes)| (buffer, writes.len())).collect();
        for (region, truth) in stmt.regions.iter().zip([true, false]) {
            self.branches.push((stmt, truth));
            self.region(region);
            self.branches.pop();
            for &(buffer, len) in &before {
                set_aside.extend(self.writes.entry(buffer).or_default().drain(len..).map(|write| (buffer, write)));
            }
        }
        set_aside.into_iter().for_each(|(buffer, write)| self.writes.entry(buffer).or_default().push(write));
        if let [Some(then @ [_, ..]), Some(otherwise)] = [0, 1].map(|arm| stmt.regions[arm].exit.yielded())
            && !stmt.any(&has_effect)
            && stmt.escapes().is_empty()
        {
            let options = then.iter().zip(otherwise).map(|(&first, &second)| [stmt.args[0], first, second]);
            self.choices.extend(stmt.results.iter().copied().zip(options));
        }
    }

    fn are_equal(&self, a: Value, b: Value) -> bool {
        self.numbering.of(a) == self.numbering.of(b)
    }

    /// Returns whether `value` is the old value of the scalar that `store` writes.
    fn is_old(&self, value: Value, store: &Stmt) -> bool {
        let Some((load, buffer)) = self.loads.get(&value).zip(store.op.written()) else { return false };
        let differ = |(&a, &b): (&Value, &Value)| {
            let [first, second] = [a, b].map(|at| affine::displaced(self.module, at));
            let constants = self.module.as_bits(a).zip(self.module.as_bits(b));
            constants.map_or(self.are_equal(first.0, second.0) && first.1 != second.1, |(a, b)| a != b)
        };
        let between = self.writes[&buffer].get(load.writes..).unwrap_or_default();
        matches!(load.stmt.op, Op::Load(own) if own == buffer)
            && load.stretch == self.stretch
            && self.numbering.of_all(load.stmt.index()) == self.numbering.of_all(store.index())
            && between.len() <= MAX_WRITES_BETWEEN
            && between.iter().all(|write| write.index().iter().zip(store.index()).any(differ))
    }

    fn choice(&self, value: Value) -> Option<[Value; 3]> {
        match self.module.def(value) {
            Def::Pure(Pure::Select, args) => Some([args[0], args[1], args[2]]),
            _ => self.choices.get(&value).copied(),
        }
    }

    fn spelling(&self, store: &'a Stmt, buffer: Buffer) -> Option<Spelling<'a>> {
        let stored = store.args[0];
        let spelling = |action, olds: &[Value], substitute: Option<Substitute>| Spelling {
            store,
            buffer,
            load: olds.first().map(|old| self.loads[old].stmt),
            action,
            substitutes: olds.iter().filter_map(|&old| Some((old, substitute?))).collect(),
        };
        if let Some((old, updates)) = self.chain(stored, store, MAX_STEPS) {
            return Some(spelling(Action::Updates(updates), &[old], None));
        }
        let mut parts = Vec::new();
        if let Some(Some(op)) = self.optional(stored, store, &mut parts, MAX_BRANCHES)
            && self.are_used_only_here(&parts)
        {
            parts.retain(|part| self.loads.contains_key(part));
            return Some(spelling(Action::Updates(vec![(op, stored)]), &parts, Some(Substitute::Identity(op))));
        }
        let data = self.module.buffer(buffer);
        let is_variable = data.storage == Storage::Local;
        if let Some(Extreme { order, is_less, olds }) =
            self.chosen_extreme(store).or_else(|| self.guarded_extreme(store))
        {
            let is_reduced = is_variable && self.module.fixed_offset(buffer, store.index()).is_some();
            // Of two equal floats, such as -0 and +0, `<=` takes the later and `min` takes the lesser.
            if (data.ty.is_float() && order == Pure::Le) || (is_variable && !is_reduced) {
                let action = Action::ReplaceIf { order, is_less, candidate: stored };
                return Some(spelling(action, &olds, Some(Substitute::Recent)));
            }
            let action = Action::Updates(vec![(if is_less { Rmw::Min } else { Rmw::Max }.on(data.ty), stored)]);
            return Some(spelling(
                action,
                &olds,
                Some(if is_reduced { Substitute::Initial } else { Substitute::Recent }),
            ));
        }
        let truth = self.module.as_bits(stored).filter(|_| is_variable && data.ty == Scalar::Bool)?;
        Some(spelling(Action::Updates(vec![(if truth == 1 { Rmw::Or } else { Rmw::And }, stored)]), &[], None))
    }

    /// Returns the ways to read `value` as an update of one of its operands by the other.
    fn steps(&self, value: Value) -> Vec<(Rmw, Value, Value)> {
        let (op, args) = match self.module.def(value) {
            // The minimum of two `f16`s is the first if they are equal.
            Def::Pure(Pure::Select, args)
                if let Def::Pure(op @ (Pure::Min | Pure::Max), inner) = self.module.def(args[2])
                    && self.module.operands(Pure::Eq, args[0]) == Some((inner[0], inner[1]))
                    && args[1] == inner[0] =>
            {
                (*op, inner)
            }
            Def::Pure(op, args) => (*op, args),
            _ => return Vec::new(),
        };
        let Some((op, commutes)) = update_of(op) else { return Vec::new() };
        let op = op.on(self.module.ty(value));
        [(op, args[0], args[1]), (op, args[1], args[0])][..1 + usize::from(commutes)].to_vec()
    }

    /// Returns the old value that `value` starts from, and the updates of one family that lead from there.
    fn chain(&self, value: Value, store: &Stmt, steps: u32) -> Option<(Value, Vec<(Rmw, Value)>)> {
        if self.is_old(value, store) {
            return Some((value, Vec::new()));
        }
        // A long sum leans to the left, so a step to the right may be followed by only a few more.
        self.steps(value).into_iter().zip([1, MAX_STEPS / 4]).find_map(|((op, inner, operand), cost)| {
            let (old, mut updates) = self.chain(inner, store, steps.checked_sub(cost)?)?;
            updates.push((op, operand));
            let ty = self.module.ty(value);
            (family(updates[0].0, ty) == family(op, ty)).then_some((old, updates))
        })
    }

    /// Matches a value that is the old value, or one update of it, whichever way some conditions go.
    ///
    /// It returns the update's family, or `Some(None)` for the old value itself. It adds a value to `parts` for each
    /// use of it that the match has followed.
    fn optional(&self, value: Value, store: &Stmt, parts: &mut Vec<Value>, depth: usize) -> Option<Option<Rmw>> {
        parts.push(value);
        if self.is_old(value, store) {
            return Some(None);
        }
        if let Some((op, old, _)) = self.steps(value).into_iter().find(|step| self.is_old(step.1, store)) {
            parts.push(old);
            return (op != Rmw::Div).then_some(Some(family(op, self.module.ty(value))));
        }
        let [condition, first, second] = self.choice(value)?;
        if self.is_old(condition, store) {
            parts.push(condition);
            return match [first, second].map(|option| self.module.as_bits(option)) {
                [Some(1), _] => Some(Some(Rmw::Or)),
                [_, Some(0)] => Some(Some(Rmw::And)),
                _ => None,
            };
        }
        let depth = depth.checked_sub(1)?;
        match (self.optional(first, store, parts, depth)?, self.optional(second, store, parts, depth)?) {
            (Some(one), Some(other)) if one != other => None,
            (one, other) => Some(one.or(other)),
        }
    }

    /// Returns whether `parts` lists each of its values as often as the loop uses it.
    fn are_used_only_here(&self, parts: &[Value]) -> bool {
        parts.iter().all(|part| self.uses[part] == parts.iter().filter(|own| *own == part).count())
    }

    /// Matches a condition that is `truth` where `candidate` is a new minimum, or a new maximum.
    fn extreme(&self, condition: Value, truth: bool, candidate: Value, store: &Stmt) -> Option<Extreme> {
        let Def::Pure(order @ (Pure::Lt | Pure::Le), args) = self.module.def(condition) else { return None };
        let at = (0..2).find(|&at| self.are_equal(args[at], candidate) && self.is_old(args[1 - at], store))?;
        // A comparison of floats that is false says nothing, as one of them may be NaN.
        (truth || !self.module.ty(candidate).is_float()).then(|| Extreme {
            order: *order,
            is_less: (at == 0) == truth,
            olds: vec![args[1 - at]],
        })
    }

    /// Matches `a = if x < a { x } else { a }`.
    fn chosen_extreme(&self, store: &Stmt) -> Option<Extreme> {
        let [condition, first, second] = self.choice(store.args[0])?;
        let truth = self.is_old(second, store);
        let (candidate, kept) = if truth { (first, second) } else { (second, first) };
        let mut extreme = self.extreme(condition, truth, candidate, store).filter(|_| self.is_old(kept, store))?;
        extreme.olds.push(kept);
        self.are_used_only_here(&[&extreme.olds[..], &[condition, store.args[0]]].concat()).then_some(extreme)
    }

    /// Matches such a condition for the value that `store` stores, also among the operands of `&&`. It adds the values
    /// on the way to `parts`.
    fn implied_extreme(&self, condition: Value, truth: bool, store: &Stmt, parts: &mut Vec<Value>) -> Option<Extreme> {
        parts.push(condition);
        let chosen = self.choice(condition).filter(|choice| self.module.as_bits(choice[2]) == Some(0));
        let operands = chosen.map(|[first, second, _]| (first, second)).or(self.module.operands(Pure::And, condition));
        let found = match operands.filter(|_| truth && parts.len() <= MAX_BRANCHES) {
            Some(operands) => {
                <[Value; 2]>::from(operands).into_iter().find_map(|own| self.implied_extreme(own, truth, store, parts))
            }
            None => self.extreme(condition, truth, store.args[0], store),
        };
        if found.is_none() {
            parts.pop();
        }
        found
    }

    /// Matches `if x < a { a = x }`, in which the `if` does nothing else.
    fn guarded_extreme(&self, store: &Stmt) -> Option<Extreme> {
        self.branches.iter().rev().take(MAX_BRANCHES).find_map(|&(branch, truth)| {
            let mut parts = Vec::new();
            let extreme = self.implied_extreme(branch.args[0], truth, store, &mut parts)?;
            parts.push(extreme.olds[0]);
            let does_more = branch.any(&|inner| has_effect(inner) && !std::ptr::eq(inner, store));
            let is_plain = !does_more && branch.results.is_empty() && branch.escapes().is_empty();
            (is_plain && self.are_used_only_here(&parts)).then_some(extreme)
        })
    }
}

/// A minimum or a maximum that is spelt with a comparison.
struct Extreme {
    order: Pure,
    /// Whether it is a minimum.
    is_less: bool,
    /// The loads of the old value.
    olds: Vec<Value>,
}
