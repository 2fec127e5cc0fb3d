//! Guesses how many iterations each loop of a stage runs, for the estimate of its cost.
//!
//! A loop must get the same guess under every schedule, wherever the passes have left its checks.

use rustc_hash::FxHashMap;

use crate::analysis::{Interval, Ranges};
use crate::{Def, KernelIr, Module, Op, Pure, Stmt, Value};

/// The iterations assumed of a loop whose count is not known.
pub(super) const UNKNOWN_TRIPS: f64 = 64.0;
/// The same where the sizes are known. Such a count then comes from the data, as a solver's iterations do.
const DATA_TRIPS: f64 = 6.0;
/// How many operations deep an index is searched for a loop's counter.
const DEPTH: u32 = 4;

/// What is known of the counts of a stage's loops.
pub(super) struct Trips<'m> {
    module: &'m Module,
    /// The bounds of the counts, if the extents of the arrays are known.
    ranges: Option<Ranges<'m>>,
    /// The counts that would fail a check if they exceeded a constant, each with that constant.
    limits: FxHashMap<Value, u64>,
    /// The counts that are the greatest among their lanes, each with a lane's own count.
    aligned: FxHashMap<Value, Value>,
}

impl<'m> Trips<'m> {
    pub fn new(stage: &'m KernelIr, knows_sizes: bool) -> Self {
        let module = &stage.module;
        let mut counts = FxHashMap::default();
        let mut limits = FxHashMap::default();
        let mut aligned = FxHashMap::default();
        stage.body.walk(&mut |stmt| match stmt.op {
            Op::For => _ = counts.insert(stmt.regions[0].params[0], (counts.len(), stmt.args[0])),
            Op::Greatest => _ = aligned.insert(stmt.results[0], stmt.args[0]),
            Op::Check(_) => {
                if let Some((index, extent)) = module.operands(Pure::Lt, stmt.args[0])
                    && let Some(limit) = module.as_bits(extent)
                    && let Some(count) = limited_count(module, &counts, index)
                {
                    limits.entry(*aligned.get(&count).unwrap_or(&count)).or_insert(limit);
                }
            }
            _ => {}
        });
        Self { module, ranges: knows_sizes.then(|| Ranges::new(stage)), limits, aligned }
    }

    /// Returns whether the extents of the arrays are known.
    pub fn knows_sizes(&self) -> bool {
        self.ranges.is_some()
    }

    /// Returns whether a statement is a loop that runs for the greatest count of its lanes.
    pub fn is_aligned(&self, stmt: &Stmt) -> bool {
        matches!(stmt.op, Op::For) && self.aligned.contains_key(&stmt.args[0])
    }

    /// Returns the count that each lane has for a `for` loop.
    pub fn own_count(&self, stmt: &Stmt) -> Option<Value> {
        matches!(stmt.op, Op::For).then(|| *self.aligned.get(&stmt.args[0]).unwrap_or(&stmt.args[0]))
    }

    /// Guesses the iterations of a loop. `is_chunk` says that it is one of those that run over the chunk.
    pub fn of(&self, stmt: &Stmt, is_chunk: bool) -> f64 {
        let count = match stmt.op {
            Op::Lanes(_) => stmt.args.get(1).copied().filter(|_| self.module.as_bits(stmt.args[0]).is_some()),
            _ => self.own_count(stmt),
        };
        let Some(ranges) = self.ranges.as_ref().filter(|_| !is_chunk) else {
            let bound = count.map(|count| self.module.operands(Pure::Min, count).map_or(count, |(_, bound)| bound));
            return bound.and_then(|bound| self.module.as_bits(bound)).map_or(UNKNOWN_TRIPS, |trips| trips as f64);
        };
        let Some(count) = count else { return DATA_TRIPS };
        match (ranges.of(count), self.limits.get(&count)) {
            (Interval(least @ 0.., most @ ..=65_536), _) if stmt.escapes().is_empty() => (least + most) as f64 / 2.0,
            (Interval(0.., most @ ..=65_536), _) => (most as f64 / 2.0).min(DATA_TRIPS),
            (_, Some(&limit)) => DATA_TRIPS.max(limit as f64 / 3.0).min(limit as f64),
            (_, None) => DATA_TRIPS,
        }
    }
}

/// Returns the terms of a sum or a difference, without their signs.
fn terms(module: &Module, value: Value, depth: u32) -> Vec<Value> {
    let parts = match module.def(value) {
        _ if depth == 0 => return vec![value],
        Def::Pure(Pure::Add | Pure::Sub, args) => &args[..],
        Def::Pure(Pure::AtMost | Pure::Cast(_), args) => &args[..1],
        Def::Pure(Pure::Mul, args) if module.as_const(args[1]).is_some_and(|by| by.as_int() as i64 == -1) => &args[..1],
        _ => return vec![value],
    };
    parts.iter().flat_map(|&part| terms(module, part, depth - 1)).collect()
}

/// Returns the count of the innermost loop that moves `index` up or down by one in each iteration. `loops` has each
/// counter's loop: its number, which is higher for an inner loop, and its count.
fn limited_count(module: &Module, loops: &FxHashMap<Value, (usize, Value)>, index: Value) -> Option<Value> {
    let terms = terms(module, index, DEPTH);
    // The extent of a flattened matrix says little about the length of its rows.
    if terms.iter().any(|&term| module.operands(Pure::Mul, term).is_some()) {
        return None;
    }
    let innermost = || terms.iter().filter_map(|term| loops.get(term)).max().map(|&(_, count)| count);
    terms.iter().find_map(|&term| hoisted_count(module, term)).or_else(innermost)
}

/// Returns `n`, if `index` is `min(n - 1, ..)`. That is the index of a check that `hoist-vector-checks` has moved out of a loop.
fn hoisted_count(module: &Module, mut index: Value) -> Option<Value> {
    index = module.operands(Pure::Min, index)?.0;
    while let Some((first, _)) = module.operands(Pure::Min, index) {
        index = first;
    }
    module.operands(Pure::Sub, index).filter(|&(_, one)| module.as_bits(one) == Some(1)).map(|(count, _)| count)
}
