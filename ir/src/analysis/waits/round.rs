//! Tries each way through one round of a loop, to find one that *stalls*: it leads to the next round, and may have
//! changed nothing that steers the loop.

use rustc_hash::FxHashMap;

use super::steering::Steering;
use crate::{Const, Def, Exit, Label, Module, Op, Pure, Region, Rmw, Scalar, Stmt, Storage, Value};

/// The most ways that are followed at once. A loop with more is taken not to wait.
const MAX_WAYS: usize = 1 << 10;
/// How many operations deep values are compared.
const DEPTH: u32 = 8;

/// Whether the loop can go round for ever while no other iteration acts.
pub(super) fn can_stall(module: &Module, steering: &Steering) -> bool {
    let mut round = Round { module, steering, left: FxHashMap::default() };
    let ways = round.region(steering.body, &[], vec![Way::default()]);
    let stalls: Vec<bool> = ways.into_iter().filter_map(|way| round.stalls(way)).collect();
    // The threads of a block that meet in each round move on together, if one of them does.
    if steering.body.any(&|stmt| stmt.op.gathers_block()) {
        !stalls.is_empty() && !stalls.contains(&false)
    } else {
        stalls.contains(&true)
    }
}

/// One way through a round, up to some point.
#[derive(Clone, Default)]
struct Way<'r> {
    /// The values that are the same as others on this way.
    aliases: FxHashMap<Value, Value>,
    /// The conditions that have been decided.
    decided: Vec<(Value, bool)>,
    /// The writes to buffers that steer the loop.
    writes: Vec<&'r Stmt>,
}

struct Round<'a, 'r> {
    module: &'a Module,
    steering: &'a Steering<'r>,
    /// The ways that have broken out of each block, with their values.
    left: FxHashMap<Label, Vec<(Way<'r>, &'r [Value])>>,
}

impl<'r> Round<'_, 'r> {
    /// Follows `ways` through a region that yields to `receivers`, and returns those that get to its end.
    fn region(&mut self, region: &'r Region, receivers: &[Value], mut ways: Vec<Way<'r>>) -> Vec<Way<'r>> {
        for stmt in &region.stmts {
            ways = self.stmt(stmt, ways);
            ways.truncate(MAX_WAYS);
        }
        match &region.exit {
            Exit::Yield(values) => return ways.into_iter().map(|way| way.passing(values, receivers)).collect(),
            Exit::Break(label, values) => {
                self.left.entry(*label).or_default().extend(ways.into_iter().map(|way| (way, &values[..])));
            }
            Exit::Stop => {}
        }
        Vec::new()
    }

    fn stmt(&mut self, stmt: &'r Stmt, mut ways: Vec<Way<'r>>) -> Vec<Way<'r>> {
        let steering = self.steering;
        let matters = stmt.results.iter().any(|&result| steering.has(result))
            || stmt.any(&|inner| steering.is_written_by(inner))
            || steering.can_leave(stmt);
        match stmt.op {
            _ if !matters => ways,
            Op::If => {
                let arms = stmt.regions.iter().zip([true, false]);
                arms.flat_map(|(arm, truth)| self.region(arm, &stmt.results, self.deciding(&ways, stmt.args[0], truth)))
                    .collect()
            }
            Op::Pure(Pure::Select) => {
                let arms = stmt.args[1..].iter().zip([true, false]);
                arms.flat_map(|(&chosen, truth)| {
                    let ways = self.deciding(&ways, stmt.args[0], truth);
                    ways.into_iter().map(move |way| way.passing(&[chosen], &stmt.results))
                })
                .collect()
            }
            Op::Block(label) => {
                let mut ends = self.region(&stmt.regions[0], &stmt.results, ways);
                let broken = self.left.remove(&label).unwrap_or_default();
                ends.extend(broken.into_iter().map(|(way, values)| way.passing(values, &stmt.results)));
                ends
            }
            _ => {
                // An inner loop may do any of its writes, and may end in any of its ways.
                let mut writes = Vec::new();
                stmt.walk(&mut |inner| writes.extend(steering.is_written_by(inner).then_some(inner)));
                ways.iter_mut().for_each(|way| way.writes.extend(&writes));
                for label in stmt.escapes() {
                    self.left.entry(label).or_default().extend(ways.iter().map(|way| (way.clone(), &[][..])));
                }
                ways
            }
        }
    }

    /// Those of `ways` on which `condition` can be `truth`, once they have decided that it is.
    fn deciding(&self, ways: &[Way<'r>], condition: Value, truth: bool) -> Vec<Way<'r>> {
        let mut ways: Vec<Way> =
            ways.iter().filter(|way| self.truth(way, condition, DEPTH) != Some(!truth)).cloned().collect();
        ways.iter_mut().for_each(|way| self.decide(way, condition, truth));
        ways
    }

    fn decide(&self, way: &mut Way, condition: Value, truth: bool) {
        let condition = self.resolve(way, condition);
        match (self.module.def(condition), truth) {
            (Def::Pure(Pure::Not, args), _) => self.decide(way, args[0], !truth),
            (Def::Pure(Pure::And, args), true) | (Def::Pure(Pure::Or, args), false) => {
                args.iter().for_each(|&part| self.decide(way, part, truth));
            }
            _ if way.decided.contains(&(condition, truth)) => {}
            _ => way.decided.push((condition, truth)),
        }
    }

    /// Whether a way to the next round stalls. It is `None` if the way can be taken only after another iteration
    /// has acted.
    fn stalls(&self, mut way: Way<'r>) -> Option<bool> {
        let Steering { body, carried, .. } = *self.steering;
        if body.params[..body.params.len() - carried.len()].iter().any(|&counter| self.steering.has(counter)) {
            return Some(false);
        }
        let mut flags = Vec::new();
        for (&param, &next) in carried.iter().zip(body.exit.values()).filter(|(param, _)| self.steering.has(**param)) {
            match self.resolve(&way, next) {
                next if next == param => {}
                next if self.module.ty(param) == Scalar::Bool => flags.push([param, next]),
                next if self.steering.is_made_from(next, param) => return Some(false),
                next => drop(way.aliases.insert(param, next)),
            }
        }
        if way.writes.iter().any(|write| self.changes_memory(&way, write)) {
            return Some(false);
        }
        // A swap that changes nothing finds its own operand.
        let swaps = way.writes.iter().filter(|write| matches!(write.op, Op::Atomic(_, Rmw::Swap)));
        way.aliases.extend(swaps.map(|swap| (swap.results[0], swap.args[0])));
        let is_refuted = |&(condition, truth): &(Value, bool)| self.computed(&way, condition, DEPTH) == Some(!truth);
        let flips = |flag: &[Value; 2]| {
            let [before, after] = flag.map(|value| self.truth(&way, value, DEPTH));
            before.zip(after).is_some_and(|(before, after)| before != after)
        };
        (!way.decided.iter().any(is_refuted) && !flags.iter().any(flips)).then_some(true)
    }

    /// Whether a write is likely to leave something new in memory, each time that it runs.
    fn changes_memory(&self, way: &Way, write: &Stmt) -> bool {
        let operand = self.resolve(way, write.args[0]);
        let constant = self.module.as_const(operand);
        match write.op {
            Op::Store(buffer) if self.module.buffer(buffer).storage == Storage::Local => true,
            Op::Store(_) => constant.is_none() && !self.steering.accesses.contains_key(&operand),
            Op::Update(_, Rmw::Add | Rmw::Sub) | Op::Atomic(_, Rmw::Add) => {
                let takes_back =
                    |other: &&Stmt| !std::ptr::eq(*other, write) && self.is_same_place(way, write, other, DEPTH);
                // A number that is taken from a counter is compared by its order. A lock is compared with one value.
                let is_lock =
                    self.comparisons(way).any(|(pair, _)| pair.iter().any(|side| write.results.contains(side)));
                // A count of failed tries may well lie in the same array as the lock.
                let is_watched = self.steering.reads().any(|read| self.is_same_place(way, write, read, DEPTH));
                is_watched && !self.is_zero(operand) && !is_lock && !way.writes.iter().any(takes_back)
            }
            Op::CompareExchange(_) => {
                let new = self.resolve(way, write.args[1]);
                let succeeds = self.are_equal(way, write.results[0], operand).unwrap_or(constant.is_none());
                // If each round expects what it last saw and writes the same value, the second changes nothing.
                let repeats = constant.is_none() && self.steering.is_invariant(new);
                succeeds && !repeats && !self.is_same(way, new, operand, DEPTH) && !self.may_be_set_already(way, new)
            }
            // A bit that is chosen from what the loop has seen is another one each time.
            _ => self.steering.follows_memory(write),
        }
    }

    fn is_zero(&self, value: Value) -> bool {
        self.module.as_const(value).is_some_and(|constant| constant == Const::int(constant.ty(), 0))
    }

    /// Whether `new` only sets bits, and the way has not found any to be clear.
    fn may_be_set_already(&self, way: &Way, new: Value) -> bool {
        let finds_clear = |([bits, zero], equal): ([Value; 2], bool)| {
            equal && self.is_zero(zero) && self.module.operands(Pure::And, bits).is_some()
        };
        self.module.operands(Pure::Or, new).is_some() && !self.comparisons(way).any(finds_clear)
    }

    /// The pairs of values that a way has compared, and whether it has found them equal.
    fn comparisons(&self, way: &Way) -> impl Iterator<Item = ([Value; 2], bool)> {
        way.decided.iter().filter_map(|&(condition, truth)| match self.module.def(condition) {
            Def::Pure(op @ (Pure::Eq | Pure::Ne), args) => Some(([args[0], args[1]], truth == (*op == Pure::Eq))),
            _ => None,
        })
    }

    /// The value that `value` stands for on a way. Its bits may have another type.
    fn resolve(&self, way: &Way, mut value: Value) -> Value {
        // Two carried values can stand for each other.
        for _ in 0..way.aliases.len() + DEPTH as usize {
            value = match (way.aliases.get(&value), self.module.def(value)) {
                (Some(&alias), _) => alias,
                (_, Def::Pure(Pure::Bitcast(_) | Pure::Fence, args)) => args[0],
                _ => break,
            };
        }
        value
    }

    /// Whether two values are certain to be the same, if memory does not change.
    fn is_same(&self, way: &Way, a: Value, b: Value, depth: u32) -> bool {
        let [a, b] = [a, b].map(|value| self.resolve(way, value));
        let Some(depth) = depth.checked_sub(1).filter(|_| a != b) else { return a == b };
        match ([a, b].map(|value| self.module.def(value)), [a, b].map(|value| self.steering.accesses.get(&value))) {
            ([Def::Pure(op, args), Def::Pure(other, others)], _) => {
                op == other && self.are_same(way, args, others, depth)
            }
            (_, [Some(read), Some(other)]) => self.is_same_place(way, read, other, depth),
            _ => false,
        }
    }

    fn are_same(&self, way: &Way, values: &[Value], others: &[Value], depth: u32) -> bool {
        values.iter().zip(others).all(|(&a, &b)| self.is_same(way, a, b, depth))
    }

    fn is_same_place(&self, way: &Way, a: &Stmt, b: &Stmt, depth: u32) -> bool {
        let buffer = |stmt: &Stmt| stmt.op.access().map(|access| access.0);
        buffer(a) == buffer(b) && self.are_same(way, a.index(), b.index(), depth)
    }

    /// Whether two values are equal, if that follows from what they are or from what the way has decided.
    fn are_equal(&self, way: &Way, a: Value, b: Value) -> Option<bool> {
        let is_about = |pair: &[Value; 2]| [[a, b], [b, a]].iter().any(|own| self.are_same(way, pair, own, DEPTH));
        let decision = self.comparisons(way).find(|(pair, _)| is_about(pair));
        decision.map(|(_, equal)| equal).or(self.is_same(way, a, b, DEPTH).then_some(true))
    }

    /// The constant that a value is on a way, if that is known.
    fn constant(&self, way: &Way, value: Value, depth: u32) -> Option<Const> {
        let ty = self.module.ty(value);
        if ty == Scalar::Bool {
            return self.truth(way, value, depth).map(Const::from);
        }
        let found = match self.module.def(self.resolve(way, value)) {
            Def::Const(constant) => *constant,
            Def::Pure(op, args) => self.evaluate(way, *op, args, depth.checked_sub(1)?)?,
            _ => return None,
        };
        Some(Const::from_bits(ty, found.bits()))
    }

    fn evaluate(&self, way: &Way, op: Pure, args: &[Value], depth: u32) -> Option<Const> {
        let args: Option<Vec<Const>> = args.iter().map(|&arg| self.constant(way, arg, depth)).collect();
        Some(op.eval(&args?))
    }

    /// What a condition is on a way, if that is known.
    fn truth(&self, way: &Way, condition: Value, depth: u32) -> Option<bool> {
        let condition = self.resolve(way, condition);
        let decision = way.decided.iter().find(|decision| decision.0 == condition);
        decision.map(|decision| decision.1).or_else(|| self.computed(way, condition, depth))
    }

    /// What a condition comes to from its operands, whatever has been decided of it.
    fn computed(&self, way: &Way, condition: Value, depth: u32) -> Option<bool> {
        let (op, args) = match self.module.def(self.resolve(way, condition)) {
            Def::Const(constant) => return Some(constant.bits() != 0),
            Def::Pure(op, args) => (*op, args),
            _ => return None,
        };
        let depth = depth.checked_sub(1)?;
        let truth = |k: usize| self.truth(way, args[k], depth);
        match op {
            Pure::Not => truth(0).map(|truth| !truth),
            Pure::And | Pure::Or => {
                let decisive = op == Pure::Or;
                let parts = [truth(0), truth(1)];
                if parts.contains(&Some(decisive)) { Some(decisive) } else { parts[0].and(parts[1]) }
            }
            Pure::Eq | Pure::Le if self.is_same(way, args[0], args[1], depth) => Some(true),
            Pure::Ne | Pure::Lt if self.is_same(way, args[0], args[1], depth) => Some(false),
            _ => self.evaluate(way, op, args, depth).map(|truth| truth.bits() != 0),
        }
    }
}

impl Way<'_> {
    /// The same way, on which `receivers` have been given `values`.
    fn passing(mut self, values: &[Value], receivers: &[Value]) -> Self {
        self.aliases.extend(receivers.iter().copied().zip(values.iter().copied()));
        self
    }
}
