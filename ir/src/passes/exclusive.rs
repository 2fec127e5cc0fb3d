//! Finds the buffers in which each element is written by one iteration of a parallel loop at most.
//!
//! That is so if the element tells which iteration wrote it. Each of the loop's indices must be recoverable from some
//! axis, by the same steps at every write to the buffer. For `a[(i + first) * 3 + 1]`, the steps are to divide by 3
//! and to subtract `first`.
//!
//! Indices wrap, so each step must undo its operation on all 64-bit words, or else on the words that can occur:
//!
//! - A sum and a product by an odd number lose nothing.
//! - A product by an even number loses the top bits. The search counts the bits that are left, and the loop's index
//!   must fit in those. Nothing is left of `i * 65536 * 65536 * 65536 * 65536`.
//! - `high * scale + low` can be taken apart if `low` is below `scale`. Unless `scale` is a power of two, an interval
//!   must also show that the sum does not wrap.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::Interval;
use crate::{Buffer, Def, Module, Op, ParallelLoop, Pure, Register, Scalar, Stmt, Storage, Value};

/// The bits of an iteration's number. A parallel loop with more iterations never ends, and so has no result to spoil.
const ITERATION_BITS: u32 = 48;
/// How many operations deep an index is followed.
const DEPTH: u32 = 8;

/// Returns the buffers that `parallel` updates, and in which each element has one writer.
///
/// If `small` is given, a proof may assume that an argument is within [`crate::limits::SMALL_COUNT`], and then adds
/// its register there.
pub(super) fn buffers(
    module: &Module,
    parallel: &Stmt,
    info: &ParallelLoop,
    small: Option<&mut Vec<Register>>,
) -> FxHashSet<Buffer> {
    let body = &parallel.regions[0];
    let (indices, ids) = body.params.split_at(info.extents.len());
    let mut writes: FxHashMap<Buffer, Vec<&[Value]>> = FxHashMap::default();
    let mut updated = FxHashSet::default();
    body.walk(&mut |stmt| {
        let Some(buffer) = stmt.op.written() else { return };
        writes.entry(buffer).or_default().push(stmt.index());
        updated.extend(matches!(stmt.op, Op::Update(..)).then_some(buffer));
    });

    let mut in_loop = Recovery::new(module, parallel, &[], small.is_some());
    let mut in_block = None;
    // In one block, the last index differs between threads unless it starts again.
    let mut thread_ids = ids.iter().skip(1).copied().collect::<Vec<_>>();
    if let Some(dim) = info.block_dim {
        let last = info.extents[indices.len() - 1];
        thread_ids.extend(indices.last().filter(|_| indices.len() == 1 || last.is_some_and(|extent| extent >= dim)));
        let uniform = [&indices[..info.uniform_axes().map_or(0, |axes| axes.0)], &ids[..1]].concat();
        in_block = Some(Recovery::new(module, parallel, &uniform, small.is_some()));
    }
    updated.retain(|buffer| match (&module.buffer(*buffer).storage, &mut in_block) {
        (Storage::Array { .. }, _) => {
            let mut all =
                |ids: &[Value]| !ids.is_empty() && ids.iter().all(|&id| in_loop.recovers(&writes[buffer], id));
            all(indices) || all(ids)
        }
        (Storage::Shared(_), Some(in_block)) => thread_ids.iter().any(|&id| in_block.recovers(&writes[buffer], id)),
        _ => false,
    });
    if let Some(small) = small {
        small.extend([in_loop].into_iter().chain(in_block).flat_map(|recovery| recovery.small).flatten());
    }
    updated
}

/// One step from an array's index towards a loop's. Its operand is the same in every iteration.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Subtract(Value),
    Add(Value),
    SubtractFrom(Value),
    /// Undoes a product that may have wrapped, but for the top bits.
    Unwrap(Value),
    /// Takes the `high` of `high * scale + low`.
    Quotient(Value),
    /// Takes the `low`.
    Remainder(Value),
}

/// What is searched for.
#[derive(Clone, Copy)]
struct Goal {
    /// The loop's index.
    id: Value,
    /// How many low bits of the value at hand follow from the array's index.
    bits: u32,
    depth: u32,
}

impl Goal {
    /// The goal behind a product by `factor`, which may wrap.
    fn behind(self, factor: u64) -> Self {
        Self { bits: self.bits.saturating_sub(factor.trailing_zeros()), ..self }
    }
}

/// Works out how to get a loop's index back from an array's index.
struct Recovery<'m> {
    module: &'m Module,
    /// The indices of the parallel loop, then its block and its thread.
    ids: &'m [Value],
    /// The values that differ between the threads in question, or over time.
    changing: FxHashSet<Value>,
    /// The value that each loop counter is below.
    bounds: FxHashMap<Value, Value>,
    /// For a value that does not change, the first that is computed in the same way.
    twins: FxHashMap<Value, Value>,
    /// The arguments that have been assumed to be small, if that is allowed.
    small: Option<Vec<Register>>,
}

impl<'m> Recovery<'m> {
    fn new(module: &'m Module, parallel: &'m Stmt, fixed: &[Value], may_assume: bool) -> Self {
        let mut this = Self {
            module,
            ids: &parallel.regions[0].params,
            changing: FxHashSet::default(),
            bounds: FxHashMap::default(),
            twins: FxHashMap::default(),
            small: may_assume.then(Vec::new),
        };
        let mut computed = FxHashMap::default();
        parallel.walk(&mut |stmt| {
            this.changing
                .extend(stmt.regions.iter().flat_map(|region| &region.params).filter(|param| !fixed.contains(param)));
            match stmt.op {
                Op::Pure(op) if !stmt.args.iter().any(|arg| this.changing.contains(arg)) => {
                    let args: Vec<Value> = stmt.args.iter().map(|&arg| this.twin(arg)).collect();
                    this.twins.insert(stmt.results[0], *computed.entry((op, args)).or_insert(stmt.results[0]));
                    return;
                }
                Op::For => drop(this.bounds.insert(stmt.regions[0].params[0], stmt.args[0])),
                Op::Parallel(_) => {
                    this.bounds.extend(stmt.regions[0].params.iter().copied().zip(stmt.args[1..].iter().copied()))
                }
                _ => {}
            }
            this.changing.extend(&stmt.results);
        });
        this
    }

    fn twin(&self, value: Value) -> Value {
        self.twins.get(&value).copied().unwrap_or(value)
    }

    fn unchanging(&self, value: Value) -> Option<Value> {
        (!self.changing.contains(&value)).then(|| self.twin(value))
    }

    fn recovers(&mut self, writes: &[&[Value]], id: Value) -> bool {
        let goal = Goal { id, bits: u64::BITS, depth: DEPTH };
        (0..writes[0].len()).any(|axis| {
            let first = self.steps(writes[0][axis], goal);
            first.is_some() && writes[1..].iter().all(|index| self.steps(index[axis], goal) == first)
        })
    }

    /// Returns the steps from `value` to the goal, with the last one first.
    fn steps(&mut self, value: Value, goal: Goal) -> Option<Vec<Step>> {
        if value == goal.id {
            return (goal.bits >= ITERATION_BITS || self.interval(value, DEPTH).1 >> goal.bits == 0).then(Vec::new);
        }
        let Def::Pure(op, args) = self.module.def(value) else { return None };
        let goal = Goal { depth: goal.depth.checked_sub(1)?, ..goal };
        match (op, &args[..]) {
            (Pure::Add, &[a, b]) => self.of_sum(value, [a, b], goal).or_else(|| self.of_sum(value, [b, a], goal)),
            (Pure::Sub, &[a, b]) => match self.unchanging(b) {
                Some(b) => self.after(Step::Add(b), a, goal),
                None => self.after(Step::SubtractFrom(self.unchanging(a)?), b, goal),
            },
            (Pure::Mul, &[a, b]) => {
                let factor = self.module.as_bits(b)?;
                if !factor.is_power_of_two() && self.is_exact(value, goal) {
                    self.after(Step::Quotient(b), a, Goal { bits: u64::BITS, ..goal })
                } else {
                    let step = if factor.is_power_of_two() { Step::Quotient(b) } else { Step::Unwrap(b) };
                    self.after(step, a, goal.behind(factor))
                }
            }
            _ => None,
        }
    }

    /// Returns the steps that begin with `step`, which leads to `inner`.
    fn after(&mut self, step: Step, inner: Value, goal: Goal) -> Option<Vec<Step>> {
        let mut steps = self.steps(inner, goal)?;
        steps.push(step);
        Some(steps)
    }

    fn of_sum(&mut self, sum: Value, [a, b]: [Value; 2], goal: Goal) -> Option<Vec<Step>> {
        self.of_digits(sum, [a, b], goal).or_else(|| self.after(Step::Subtract(self.unchanging(b)?), a, goal))
    }

    /// Takes `high * scale + low` apart.
    fn of_digits(&mut self, sum: Value, [product, low]: [Value; 2], goal: Goal) -> Option<Vec<Step>> {
        let (high, scale) = self.scaled(product).filter(|&(_, scale)| self.is_below(low, scale))?;
        let [for_high, for_low] = match self.module.as_bits(scale).filter(|scale| scale.is_power_of_two()) {
            Some(scale) => [goal.behind(scale), goal],
            None if self.is_position([high, low], scale, goal)
                || (self.is_natural(scale) && self.is_exact(sum, goal)) =>
            {
                [Goal { bits: u64::BITS, ..goal }; 2]
            }
            None => return None,
        };
        self.after(Step::Quotient(scale), high, for_high).or_else(|| self.after(Step::Remainder(scale), low, for_low))
    }

    /// Whether two of the loop's indices are the digits of a row-major position, which is below the loop's count.
    fn is_position(&self, [high, low]: [Value; 2], scale: Value, goal: Goal) -> bool {
        let extent = |index| self.bounds.get(&index).filter(|_| self.ids.contains(&index)).copied();
        high != low && extent(high).is_some() && extent(low) == Some(scale) && goal.bits > ITERATION_BITS
    }

    fn is_natural(&mut self, value: Value) -> bool {
        self.interval(value, DEPTH).0 >= 0
    }

    /// Whether nothing wraps in `value`, and the bits that are left hold it with its sign.
    fn is_exact(&mut self, value: Value, goal: Goal) -> bool {
        let Interval(least, most) = self.interval(value, DEPTH);
        let size = least.unsigned_abs().max(most.unsigned_abs());
        size.checked_ilog2().map_or(0, |log| log + 1) < goal.bits
    }

    fn interval(&mut self, value: Value, depth: u32) -> Interval {
        let ty = self.module.ty(value);
        match (self.module.def(value), depth.checked_sub(1)) {
            (Def::Const(constant), _) => Interval::of_const(*constant),
            (Def::Input(register), _) if let (Scalar::U64, Some(small)) = (ty, &mut self.small) => {
                small.push(*register);
                Interval::SMALL
            }
            (_, Some(depth)) if let Some(end) = self.end_of_range(value) => match self.interval(end, depth) {
                Interval(0.., most) => Interval(0, most),
                _ => Interval::ANY,
            },
            (Def::Pure(op, args), Some(depth)) => {
                let intervals: Vec<Interval> = args.iter().map(|&arg| self.interval(arg, depth)).collect();
                Interval::of_pure(*op, self.module.ty(args[args.len() - 1]), &intervals)
            }
            (Def::Opaque, depth) => {
                let bound = self.bounds.get(&value).copied().zip(depth);
                let counted = bound.map_or(Interval::of_type(ty), |(bound, depth)| self.interval(bound, depth).below());
                let iterations = Interval(0, (1 << ITERATION_BITS) - 1);
                if self.ids.contains(&value) && !counted.within(iterations) { iterations } else { counted }
            }
            _ => Interval::of_type(ty),
        }
    }

    /// The `end` of a range whose count is `value`, which is `end - start` if `start < end`, and otherwise 0.
    fn end_of_range(&self, value: Value) -> Option<Value> {
        let Def::Pure(Pure::Select, args) = self.module.def(value) else { return None };
        let (start, end) = self.module.operands(Pure::Lt, args[0])?;
        let is_count =
            self.module.operands(Pure::Sub, args[1]) == Some((end, start)) && self.module.as_bits(args[2]) == Some(0);
        (is_count && self.module.ty(end) == Scalar::U64).then_some(end)
    }

    /// The factors of a product of which the second does not change.
    fn scaled(&self, value: Value) -> Option<(Value, Value)> {
        let (a, b) = self.module.operands(Pure::Mul, value)?;
        self.unchanging(b).map(|scale| (a, scale)).or_else(|| Some((b, self.unchanging(a)?)))
    }

    fn is_below(&self, value: Value, limit: Value) -> bool {
        let bound = self.bounds.get(&value).copied();
        let least_bound = match self.module.as_bits(value) {
            Some(value) => value.checked_add(1),
            None => bound.and_then(|bound| self.module.as_bits(bound)),
        };
        bound.and_then(|bound| self.unchanging(bound)) == Some(limit)
            || least_bound.zip(self.module.as_bits(limit)).is_some_and(|(bound, limit)| bound <= limit)
    }
}
