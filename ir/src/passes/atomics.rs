//! Decides whether each `+=` on an array needs to be atomic.
//!
//! It does not if the element that the loop writes tells which iteration wrote it. For that, each
//! of the loop's indices must be recoverable from some axis, in the same way at every write to the
//! buffer. Loads elsewhere do not matter: they cannot tell an aligned store from a relaxed atomic.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::builder::{Builder, Rewrite, rewrite};
use crate::{Buffer, Def, Module, Op, ParallelLoop, Pure, Region, Rmw, Stmt, Storage, Value};

/// Multiplying by no more than this wraps only after more iterations than can ever run.
const SMALL_FACTOR: u64 = 1 << 16;

pub(crate) fn run(module: &mut Module, body: &Region) -> Region {
    rewrite(module, body, &mut Demote::default())
}

#[derive(Default)]
struct Demote {
    /// The buffers in which each element has one writer, in the current loop.
    exclusive: FxHashSet<Buffer>,
}

impl Rewrite for Demote {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if let Op::Parallel(info) = &stmt.op {
            self.exclusive = exclusive_buffers(b, stmt, info);
        }
        let Op::Update(buffer, mut op) = stmt.op else { return b.copy_stmt(self, stmt, args) };
        if self.exclusive.contains(&buffer) {
            b.modify(buffer, &args[1..], op, args[0]);
            return Vec::new();
        }
        let mut args = args.to_vec();
        if op == Rmw::Sub {
            (op, args[0]) = (Rmw::Add, b.pure(Pure::Neg, &args[..1]));
        }
        if b.buffer(buffer).storage == Storage::Local {
            b.effect(Op::Update(buffer, op), &args);
        } else {
            b.value(Op::Atomic(buffer, op), &args, b.ty(args[0]));
        }
        Vec::new()
    }
}

fn exclusive_buffers(module: &Module, parallel: &Stmt, info: &ParallelLoop) -> FxHashSet<Buffer> {
    let body = &parallel.regions[0];
    let (indices, ids) = body.params.split_at(info.extents.len());
    let mut writes: FxHashMap<Buffer, Vec<&[Value]>> = FxHashMap::default();
    body.walk(&mut |stmt| {
        stmt.op.written().into_iter().for_each(|buffer| writes.entry(buffer).or_default().push(stmt.index()))
    });

    let (mut in_loop, mut in_block) = (Recovery::new(module, parallel, &[]), None);
    // In one block, the last index differs between threads unless it starts again.
    let mut thread_ids = ids.iter().skip(1).copied().collect::<Vec<_>>();
    if let Some(dim) = info.block_dim {
        let last = info.extents[indices.len() - 1];
        thread_ids.extend(indices.last().filter(|_| indices.len() == 1 || last.is_some_and(|extent| extent >= dim)));
        let uniform = [&indices[..info.uniform_axes().map_or(0, |axes| axes.0)], &ids[..1]].concat();
        in_block = Some(Recovery::new(module, parallel, &uniform));
    }
    let mut is_exclusive = |buffer: Buffer, writes: &[&[Value]]| match (&module.buffer(buffer).storage, &mut in_block) {
        (Storage::Array { .. }, _) => {
            let mut all = |ids: &[Value]| !ids.is_empty() && ids.iter().all(|&id| in_loop.recovers(writes, id));
            all(indices) || all(ids)
        }
        (Storage::Shared(_), Some(in_block)) => thread_ids.iter().any(|&id| in_block.recovers(writes, id)),
        _ => false,
    };
    writes.iter().filter(|(buffer, writes)| is_exclusive(**buffer, writes)).map(|(&buffer, _)| buffer).collect()
}

/// Works out how to get a loop's index back from an array's index.
struct Recovery<'m> {
    module: &'m Module,
    /// The values that differ between the threads in question, or over time.
    changing: FxHashSet<Value>,
    /// The value that each loop counter is below.
    bounds: FxHashMap<Value, Value>,
    /// For a value that does not change, the first that is computed in the same way.
    twins: FxHashMap<Value, Value>,
}

/// The operations that lead from an array's index to a loop's, each with an unchanging operand.
type Steps = Vec<(Pure, Value)>;

impl<'m> Recovery<'m> {
    fn new(module: &'m Module, parallel: &Stmt, fixed: &[Value]) -> Self {
        let mut this =
            Self { module, changing: FxHashSet::default(), bounds: FxHashMap::default(), twins: FxHashMap::default() };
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
        (0..writes[0].len()).any(|axis| {
            let first = self.steps(writes[0][axis], id, 8);
            first.is_some() && writes[1..].iter().all(|index| self.steps(index[axis], id, 8) == first)
        })
    }

    fn steps(&self, value: Value, id: Value, depth: u32) -> Option<Steps> {
        if value == id {
            return Some(Vec::new());
        }
        let (Def::Pure(op, args), depth) = (self.module.def(value), depth.checked_sub(1)?) else { return None };
        let then = |inner, op, operand| Some([vec![(op, operand)], self.steps(inner, id, depth)?].concat());
        let either_way = |(a, b): (Value, Value)| match op {
            Pure::Add => {
                let digits = self.scaled(a).filter(|&(_, scale)| self.is_below(b, scale));
                let by_digits =
                    digits.and_then(|(high, scale)| then(high, Pure::Div, scale).or_else(|| then(b, Pure::Rem, scale)));
                by_digits.or_else(|| then(a, Pure::Sub, self.unchanging(b)?))
            }
            Pure::Mul => self
                .module
                .as_bits(b)
                .filter(|factor| factor % 2 == 1 || *factor <= SMALL_FACTOR)
                .and_then(|_| then(a, Pure::Div, b)),
            _ => None,
        };
        match (op, &args[..]) {
            (Pure::Sub, &[a, b]) => self
                .unchanging(b)
                .and_then(|b| then(a, Pure::Add, b))
                .or_else(|| then(b, Pure::Neg, self.unchanging(a)?)),
            (_, &[a, b]) => either_way((a, b)).or_else(|| either_way((b, a))),
            _ => None,
        }
    }

    /// The factors of a product of which the second does not change.
    fn scaled(&self, value: Value) -> Option<(Value, Value)> {
        let (a, b) = self.module.operands(Pure::Mul, value)?;
        self.unchanging(b).map(|scale| (a, scale)).or_else(|| Some((b, self.unchanging(a)?)))
    }

    fn is_below(&self, value: Value, limit: Value) -> bool {
        let bound = self.bounds.get(&value).copied();
        let least_bound = self
            .module
            .as_bits(value)
            .map(|value| value.saturating_add(1))
            .or(bound.and_then(|bound| self.module.as_bits(bound)));
        bound.and_then(|bound| self.unchanging(bound)) == Some(limit)
            || least_bound.zip(self.module.as_bits(limit)).is_some_and(|(bound, limit)| bound <= limit)
    }
}
