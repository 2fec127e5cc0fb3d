//! Proves that a shared buffer is read only where it has been written, if the block fills its first `n` elements and
//! `n` is known only at run time:
//!
//! ```text
//! for k in (t..n).step_by(block::thread_count()) {
//!     row[k] = x[k];
//! }
//! block::sync();
//! ```
//!
//! Each thread's `row[t] = ..` is such a fill too, of as many elements as the block has threads. The loops and the
//! conditions around each read after the barrier must then show that its index is below `n`.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Block;
use crate::analysis::Conditions;
use crate::analysis::affine::{self, Linear};
use crate::builder::{Builder, Rewrite};
use crate::passes::conditional::Conditional;
use crate::{Buffer, Loc, Module, Op, Pure, Stmt, Value};

/// Returns the shared buffers of `block` for which the proof holds.
pub(super) fn read_only_where_filled(module: &mut Module, block: &Block) -> FxHashSet<Buffer> {
    let mut regions = vec![block.body];
    block.body.walk(&mut |stmt| regions.extend(&stmt.regions));
    let mut filled = FxHashMap::default();
    for region in regions {
        for (position, stmt) in region.stmts.iter().enumerate() {
            let Op::DeclareShared(buffer) = stmt.op else { continue };
            let life = &region.stmts[position + 1..];
            if reads(life, buffer) == reads(&block.body.stmts, buffer) && !declares(life, buffer) {
                filled.extend(filled_length(module, block, life, buffer).map(|lengths| (buffer, lengths)));
            }
        }
    }
    if !filled.is_empty() {
        // What this builds is thrown away. It is built for the conditions that are found on the way.
        let mut b = Builder::new(module, Loc::default());
        let mut conditions = Conditions::default();
        let dim = b.constant(block.dim);
        block.threads.iter().for_each(|&thread| conditions.learn_order(&b, thread, dim, true));
        b.inline(&mut Reads { block, filled: &mut filled, conditions }, block.body, &block.body.params);
    }
    filled.into_keys().collect()
}

/// Returns whether `stmt` is any access to `buffer` other than a store.
fn is_read(stmt: &Stmt, buffer: Buffer) -> bool {
    !matches!(stmt.op, Op::Store(_)) && stmt.op.access().is_some_and(|access| access.0 == buffer)
}

/// Returns how many statements read `buffer`.
fn reads(stmts: &[Stmt], buffer: Buffer) -> usize {
    let mut count = 0;
    stmts.iter().for_each(|stmt| stmt.walk(&mut |inner| count += usize::from(is_read(inner, buffer))));
    count
}

fn declares(stmts: &[Stmt], buffer: Buffer) -> bool {
    stmts.iter().any(|stmt| stmt.any(&|inner| matches!(inner.op, Op::DeclareShared(own) if own == buffer)))
}

/// If `stmts` fill the start of `buffer` and pass a barrier before they read it, returns the values that are the
/// filled length.
fn filled_length(module: &Module, block: &Block, stmts: &[Stmt], buffer: Buffer) -> Option<Vec<Value>> {
    let unread = stmts.iter().take_while(|stmt| !stmt.any(&|inner| is_read(inner, buffer))).count();
    let is_barrier = |stmt: &Stmt| match stmt.op {
        Op::Collective(collective) => collective.is_barrier(),
        _ => matches!(stmt.op, Op::Barrier),
    };
    let published = &stmts[..stmts[..unread].iter().rposition(is_barrier)?];
    if stores_whole_element(module, published, buffer, |at| block.threads.contains(&at)) {
        return Some(block.sizes.clone());
    }
    published.iter().find_map(|stmt| {
        let [body] = &stmt.regions[..] else { return None };
        let share = Share::new(module, block, stmt)?;
        let is_own = |at| {
            affine::summands(module, at).is_some_and(|(first, offset)| {
                let counter = body.params[0];
                let scaled = module.as_bits(share.step).map(|step| Linear::Scaled(counter, step.cast_signed()));
                first == share.thread
                    && Linear::of(module, offset) == scaled.or(Some(Linear::Product(counter, share.step)))
            })
        };
        (stmt.escapes().is_empty() && stores_whole_element(module, &body.stmts, buffer, is_own))
            .then(|| vec![share.end])
    })
}

/// Returns whether `stmts` themselves store every scalar of an element whose first index satisfies `is_own`.
fn stores_whole_element(module: &Module, stmts: &[Stmt], buffer: Buffer, is_own: impl Fn(Value) -> bool) -> bool {
    let Some((_, inner)) = module.buffer(buffer).dims.split_first() else { return false };
    let stores =
        stmts.iter().filter(|stmt| matches!(stmt.op, Op::Store(own) if own == buffer) && is_own(stmt.index()[0]));
    let within = |(&at, &dim): (&Value, &u64)| module.as_bits(at).filter(|&at| at < dim);
    let scalars: FxHashSet<Vec<u64>> =
        stores.filter_map(|stmt| stmt.index()[1..].iter().zip(inner).map(within).collect()).collect();
    scalars.len() as u64 == inner.iter().fold(1, |count: u64, &dim| count.saturating_mul(dim))
}

/// The parts of `(thread..end).step_by(step)`, where the threads of a block share out `0..end`.
struct Share {
    thread: Value,
    end: Value,
    step: Value,
}

impl Share {
    /// Recognises a loop by its count, which is `(end - thread - 1) / step + 1` if `thread < end`, and otherwise 0.
    fn new(module: &Module, block: &Block, stmt: &Stmt) -> Option<Self> {
        let by_one = |op, value| module.operands(op, value).filter(|&(_, one)| module.as_bits(one) == Some(1));
        let (runs, count) = module.guarded_count(*stmt.args.first().filter(|_| matches!(stmt.op, Op::For))?)?;
        let (thread, end) = module.operands(Pure::Lt, runs)?;
        let (last, step) = module.operands(Pure::Div, by_one(Pure::Add, count)?.0)?;
        let (_, last) = module.guarded_count(last).filter(|&(condition, _)| condition == runs)?;
        let spans = module.operands(Pure::Sub, by_one(Pure::Sub, last)?.0)? == (end, thread);
        let shares = block.threads.contains(&thread) && block.sizes.contains(&step) && block.divergence.is_uniform(end);
        (spans && shares).then_some(Self { thread, end, step })
    }
}

/// Drops each buffer from `filled` that may be read past its filled length.
struct Reads<'a> {
    block: &'a Block<'a>,
    filled: &'a mut FxHashMap<Buffer, Vec<Value>>,
    conditions: Conditions,
}

impl Conditional for Reads<'_> {
    fn conditions(&mut self) -> &mut Conditions {
        &mut self.conditions
    }
}

impl Rewrite for Reads<'_> {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if let Some((buffer, operands)) = stmt.op.access().filter(|access| is_read(stmt, access.0))
            && let Some(lengths) = self.filled.get(&buffer)
        {
            let is_within = |&length: &Value| {
                let length = b.new_value(length);
                // A remainder by 0 has faulted.
                self.conditions.proves_order(b, args[operands], length, true)
                    || b.operands(Pure::Rem, args[operands]).is_some_and(|(_, by)| by == length)
            };
            if !lengths.iter().any(is_within) {
                self.filled.remove(&buffer);
            }
        }
        let results = self.copy(b, stmt, args);
        if stmt.results.first().is_some_and(|result| self.block.sizes.contains(result)) {
            let last = b.with(Pure::Sub, results[0], 1);
            self.conditions.learn_order(b, last, results[0], true);
            self.block.threads.iter().for_each(|&thread| self.conditions.learn_order(b, thread, last, false));
        }
        results
    }
}
