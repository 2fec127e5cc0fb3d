//! Tries each path through one iteration of a loop, to find a path that *stalls*. Such a path leads to the next
//! iteration, and may have changed nothing that steers the loop.

use rustc_hash::FxHashMap;

use super::steering::Steering;
use crate::{Const, Def, Exit, Label, Module, Op, Pure, Region, Rmw, Scalar, Stmt, Storage, Value};

/// The most paths that are followed at once. A loop with more is taken not to wait.
const MAX_PATHS: usize = 1 << 10;
/// How many operations deep values are compared.
const DEPTH: u32 = 8;

/// Returns whether the loop can repeat for ever while no other thread acts.
pub(super) fn can_stall(module: &Module, steering: &Steering) -> bool {
    let mut iteration = Iteration { module, steering, left: FxHashMap::default() };
    let paths = iteration.region(steering.body, &[], vec![Path::default()]);
    let stalls: Vec<bool> = paths.into_iter().filter_map(|path| iteration.stalls(path)).collect();
    // If the threads of a block meet in each iteration, they all move on when any of them does. So every path must
    // stall.
    if steering.body.any(&|stmt| stmt.op.gathers_block()) {
        !stalls.is_empty() && !stalls.contains(&false)
    } else {
        stalls.contains(&true)
    }
}

/// One path through an iteration, up to some point.
#[derive(Clone, Default)]
struct Path<'r> {
    /// The values that are the same as others on this path.
    aliases: FxHashMap<Value, Value>,
    /// The conditions that have been decided.
    decided: Vec<(Value, bool)>,
    /// The writes to buffers that steer the loop.
    writes: Vec<&'r Stmt>,
}

/// Follows the paths through one iteration of the loop that may wait.
struct Iteration<'a, 'r> {
    module: &'a Module,
    steering: &'a Steering<'r>,
    /// The paths that have broken out of each block, with their values.
    left: FxHashMap<Label, Vec<(Path<'r>, &'r [Value])>>,
}

impl<'r> Iteration<'_, 'r> {
    /// Follows `paths` through a region that yields to `receivers`, and returns those that get to its end.
    fn region(&mut self, region: &'r Region, receivers: &[Value], mut paths: Vec<Path<'r>>) -> Vec<Path<'r>> {
        for stmt in &region.stmts {
            paths = self.stmt(stmt, paths);
            paths.truncate(MAX_PATHS);
        }
        match &region.exit {
            Exit::Yield(values) => return paths.into_iter().map(|path| path.passing(values, receivers)).collect(),
            Exit::Break(label, values) => {
                self.left.entry(*label).or_default().extend(paths.into_iter().map(|path| (path, &values[..])));
            }
            Exit::Stop => {}
        }
        Vec::new()
    }

    fn stmt(&mut self, stmt: &'r Stmt, mut paths: Vec<Path<'r>>) -> Vec<Path<'r>> {
        let steering = self.steering;
        let matters = stmt.results.iter().any(|&result| steering.has(result))
            || stmt.any(&|inner| steering.is_written_by(inner))
            || steering.can_leave(stmt);
        match stmt.op {
            _ if !matters => paths,
            Op::If => {
                let arms = stmt.regions.iter().zip([true, false]);
                arms.flat_map(|(arm, truth)| {
                    self.region(arm, &stmt.results, self.deciding(&paths, stmt.args[0], truth))
                })
                .collect()
            }
            Op::Pure(Pure::Select) => {
                let arms = stmt.args[1..].iter().zip([true, false]);
                arms.flat_map(|(&chosen, truth)| {
                    let paths = self.deciding(&paths, stmt.args[0], truth);
                    paths.into_iter().map(move |path| path.passing(&[chosen], &stmt.results))
                })
                .collect()
            }
            Op::Block(label) => {
                let mut ends = self.region(&stmt.regions[0], &stmt.results, paths);
                let broken = self.left.remove(&label).unwrap_or_default();
                ends.extend(broken.into_iter().map(|(path, values)| path.passing(values, &stmt.results)));
                ends
            }
            _ => {
                // An inner loop may do any of its writes, and may end by any of its exits.
                let mut writes = Vec::new();
                stmt.walk(&mut |inner| writes.extend(steering.is_written_by(inner).then_some(inner)));
                paths.iter_mut().for_each(|path| path.writes.extend(&writes));
                for label in stmt.escapes() {
                    self.left.entry(label).or_default().extend(paths.iter().map(|path| (path.clone(), &[][..])));
                }
                paths
            }
        }
    }

    /// Returns the `paths` on which `condition` can be `truth`, each with that decision added.
    fn deciding(&self, paths: &[Path<'r>], condition: Value, truth: bool) -> Vec<Path<'r>> {
        let mut paths: Vec<Path> =
            paths.iter().filter(|path| self.truth(path, condition, DEPTH) != Some(!truth)).cloned().collect();
        paths.iter_mut().for_each(|path| self.decide(path, condition, truth));
        paths
    }

    /// Notes on `path` that `condition` is `truth`. A condition made with `!`, `&` or `|` is taken apart where
    /// possible.
    fn decide(&self, path: &mut Path, condition: Value, truth: bool) {
        let condition = self.resolve(path, condition);
        match (self.module.def(condition), truth) {
            (Def::Pure(Pure::Not, args), _) => self.decide(path, args[0], !truth),
            (Def::Pure(Pure::And, args), true) | (Def::Pure(Pure::Or, args), false) => {
                args.iter().for_each(|&part| self.decide(path, part, truth));
            }
            _ if path.decided.contains(&(condition, truth)) => {}
            _ => path.decided.push((condition, truth)),
        }
    }

    /// Returns whether a path to the next iteration stalls, or `None` if the path can be taken only after another
    /// thread has acted.
    fn stalls(&self, mut path: Path<'r>) -> Option<bool> {
        let Steering { body, carried, .. } = *self.steering;
        // A loop that is steered by its own counter moves on in every iteration.
        if body.params[..body.params.len() - carried.len()].iter().any(|&counter| self.steering.has(counter)) {
            return Some(false);
        }
        // Assume that the carried values do not change. A value that is computed from its old self counts as progress.
        let mut flags = Vec::new();
        for (&param, &next) in carried.iter().zip(body.exit.values()).filter(|(param, _)| self.steering.has(**param)) {
            match self.resolve(&path, next) {
                next if next == param => {}
                next if self.module.ty(param) == Scalar::Bool => flags.push([param, next]),
                next if self.steering.is_made_from(next, param) => return Some(false),
                next => drop(path.aliases.insert(param, next)),
            }
        }
        if path.writes.iter().any(|write| self.changes_memory(&path, write)) {
            return Some(false);
        }
        // A swap that changes nothing finds its own operand.
        let swaps = path.writes.iter().filter(|write| matches!(write.op, Op::Atomic(_, Rmw::Swap)));
        path.aliases.extend(swaps.map(|swap| (swap.results[0], swap.args[0])));
        let is_refuted = |&(condition, truth): &(Value, bool)| self.computed(&path, condition, DEPTH) == Some(!truth);
        let flips = |flag: &[Value; 2]| {
            let [before, after] = flag.map(|value| self.truth(&path, value, DEPTH));
            before.zip(after).is_some_and(|(before, after)| before != after)
        };
        (!path.decided.iter().any(is_refuted) && !flags.iter().any(flips)).then_some(true)
    }

    /// Returns whether `write` is likely to leave something new in memory each time that it runs.
    fn changes_memory(&self, path: &Path, write: &Stmt) -> bool {
        let operand = self.resolve(path, write.args[0]);
        let constant = self.module.as_const(operand);
        match write.op {
            Op::Store(buffer) if self.module.buffer(buffer).storage == Storage::Local => true,
            Op::Store(_) => constant.is_none() && !self.steering.accesses.contains_key(&operand),
            Op::Update(_, Rmw::Add | Rmw::Sub) | Op::Atomic(_, Rmw::Add) => {
                let takes_back =
                    |other: &&Stmt| !std::ptr::eq(*other, write) && self.is_same_place(path, write, other, DEPTH);
                // A number that is taken from a counter is compared by its order. A lock is compared with one value.
                let is_lock =
                    self.comparisons(path).any(|(pair, _)| pair.iter().any(|side| write.results.contains(side)));
                // A count of failed tries may well lie in the same array as the lock.
                let is_watched = self.steering.reads().any(|read| self.is_same_place(path, write, read, DEPTH));
                is_watched && !self.is_zero(operand) && !is_lock && !path.writes.iter().any(takes_back)
            }
            Op::CompareExchange(_) => {
                let new = self.resolve(path, write.args[1]);
                let succeeds = self.are_equal(path, write.results[0], operand).unwrap_or(constant.is_none());
                // If each iteration expects what it last saw and writes the same value, a second iteration changes
                // nothing.
                let repeats = constant.is_none() && self.steering.is_invariant(new);
                succeeds && !repeats && !self.is_same(path, new, operand, DEPTH) && !self.may_be_set_already(path, new)
            }
            // If the loop chooses a bit from what it has seen, it chooses a different bit each time.
            _ => self.steering.follows_memory(write),
        }
    }

    fn is_zero(&self, value: Value) -> bool {
        self.module.as_const(value).is_some_and(|constant| constant == Const::int(constant.ty(), 0))
    }

    /// Returns whether `new` only sets bits, and the path has not found any bit to be clear.
    fn may_be_set_already(&self, path: &Path, new: Value) -> bool {
        let finds_clear = |([bits, zero], equal): ([Value; 2], bool)| {
            equal && self.is_zero(zero) && self.module.operands(Pure::And, bits).is_some()
        };
        self.module.operands(Pure::Or, new).is_some() && !self.comparisons(path).any(finds_clear)
    }

    /// Returns the pairs of values that `path` has compared, each with whether it found them equal.
    fn comparisons(&self, path: &Path) -> impl Iterator<Item = ([Value; 2], bool)> {
        path.decided.iter().filter_map(|&(condition, truth)| match self.module.def(condition) {
            Def::Pure(op @ (Pure::Eq | Pure::Ne), args) => Some(([args[0], args[1]], truth == (*op == Pure::Eq))),
            _ => None,
        })
    }

    /// Returns the value that `value` stands for on `path`. The result has the same bits, but may have another type.
    fn resolve(&self, path: &Path, mut value: Value) -> Value {
        // The number of steps is bounded, because two carried values can stand for each other.
        for _ in 0..path.aliases.len() + DEPTH as usize {
            value = match (path.aliases.get(&value), self.module.def(value)) {
                (Some(&alias), _) => alias,
                (_, Def::Pure(Pure::Bitcast(_) | Pure::Fence, args)) => args[0],
                _ => break,
            };
        }
        value
    }

    /// Returns whether two values are certain to be the same, if memory does not change.
    fn is_same(&self, path: &Path, a: Value, b: Value, depth: u32) -> bool {
        let [a, b] = [a, b].map(|value| self.resolve(path, value));
        let Some(depth) = depth.checked_sub(1).filter(|_| a != b) else { return a == b };
        match ([a, b].map(|value| self.module.def(value)), [a, b].map(|value| self.steering.accesses.get(&value))) {
            ([Def::Pure(op, args), Def::Pure(other, others)], _) => {
                op == other && self.are_same(path, args, others, depth)
            }
            (_, [Some(read), Some(other)]) => self.is_same_place(path, read, other, depth),
            _ => false,
        }
    }

    fn are_same(&self, path: &Path, values: &[Value], others: &[Value], depth: u32) -> bool {
        values.iter().zip(others).all(|(&a, &b)| self.is_same(path, a, b, depth))
    }

    fn is_same_place(&self, path: &Path, a: &Stmt, b: &Stmt, depth: u32) -> bool {
        let buffer = |stmt: &Stmt| stmt.op.access().map(|access| access.0);
        buffer(a) == buffer(b) && self.are_same(path, a.index(), b.index(), depth)
    }

    /// Returns whether two values are equal, if that follows from their definitions or from what the path has decided.
    fn are_equal(&self, path: &Path, a: Value, b: Value) -> Option<bool> {
        let is_about = |pair: &[Value; 2]| [[a, b], [b, a]].iter().any(|own| self.are_same(path, pair, own, DEPTH));
        let decision = self.comparisons(path).find(|(pair, _)| is_about(pair));
        decision.map(|(_, equal)| equal).or(self.is_same(path, a, b, DEPTH).then_some(true))
    }

    /// Returns the constant that `value` is on `path`, if that is known.
    fn constant(&self, path: &Path, value: Value, depth: u32) -> Option<Const> {
        let ty = self.module.ty(value);
        if ty == Scalar::Bool {
            return self.truth(path, value, depth).map(Const::from);
        }
        let found = match self.module.def(self.resolve(path, value)) {
            Def::Const(constant) => *constant,
            Def::Pure(op, args) => self.evaluate(path, *op, args, depth.checked_sub(1)?)?,
            _ => return None,
        };
        Some(Const::from_bits(ty, found.bits()))
    }

    fn evaluate(&self, path: &Path, op: Pure, args: &[Value], depth: u32) -> Option<Const> {
        let args: Option<Vec<Const>> = args.iter().map(|&arg| self.constant(path, arg, depth)).collect();
        Some(op.eval(&args?))
    }

    /// Returns whether `condition` holds on `path`, if that is known.
    fn truth(&self, path: &Path, condition: Value, depth: u32) -> Option<bool> {
        let condition = self.resolve(path, condition);
        let decision = path.decided.iter().find(|decision| decision.0 == condition);
        decision.map(|decision| decision.1).or_else(|| self.computed(path, condition, depth))
    }

    /// Returns the truth of `condition` as computed from its operands, ignoring any decision about the condition
    /// itself.
    fn computed(&self, path: &Path, condition: Value, depth: u32) -> Option<bool> {
        let (op, args) = match self.module.def(self.resolve(path, condition)) {
            Def::Const(constant) => return Some(constant.bits() != 0),
            Def::Pure(op, args) => (*op, args),
            _ => return None,
        };
        let depth = depth.checked_sub(1)?;
        let truth = |k: usize| self.truth(path, args[k], depth);
        match op {
            Pure::Not => truth(0).map(|truth| !truth),
            Pure::And | Pure::Or => {
                let decisive = op == Pure::Or;
                let parts = [truth(0), truth(1)];
                if parts.contains(&Some(decisive)) { Some(decisive) } else { parts[0].and(parts[1]) }
            }
            Pure::Eq | Pure::Le if self.is_same(path, args[0], args[1], depth) => Some(true),
            Pure::Ne | Pure::Lt if self.is_same(path, args[0], args[1], depth) => Some(false),
            _ => self.evaluate(path, op, args, depth).map(|truth| truth.bits() != 0),
        }
    }
}

impl Path<'_> {
    /// Returns this path with `values` assigned to `receivers`.
    fn passing(mut self, values: &[Value], receivers: &[Value]) -> Self {
        self.aliases.extend(receivers.iter().copied().zip(values.iter().copied()));
        self
    }
}
