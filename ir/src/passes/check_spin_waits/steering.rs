//! Finds what *steers* a loop: the values and the buffers on which its exits depend.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Buffer, Exit, Label, Op, Region, Stmt, Value};

/// What steers one loop.
pub(super) struct Steering<'r> {
    pub body: &'r Region,
    /// The values that the body carries from one iteration to the next, without the counter of a counted loop.
    pub carried: &'r [Value],
    /// The statement that defines each result of an access in the body.
    pub accesses: FxHashMap<Value, &'r Stmt>,
    /// The values that each value of the body is made from, in this iteration.
    sources: FxHashMap<Value, Vec<Value>>,
    /// The values that steer the loop.
    values: FxHashSet<Value>,
    /// The buffers that steer the loop.
    buffers: FxHashSet<Buffer>,
    /// The loop's own blocks that hold an exit.
    blocks: FxHashSet<Label>,
    /// The labels of the blocks outside the loop that it breaks out of.
    exits: Vec<Label>,
}

impl<'r> Steering<'r> {
    /// Finds what steers the loop `stmt`.
    pub fn new(stmt: &'r Stmt) -> Self {
        let body = &stmt.regions[0];
        let mut this = Self {
            body,
            carried: carried(stmt),
            accesses: FxHashMap::default(),
            sources: FxHashMap::default(),
            values: FxHashSet::default(),
            buffers: FxHashSet::default(),
            blocks: FxHashSet::default(),
            exits: stmt.escapes(),
        };
        this.link(body, &[], &[], &mut FxHashMap::default());
        let mut conditions = Vec::new();
        // A condition that comes after the last exit cannot skip an exit.
        let mut before_last_exit = 0;
        body.walk(&mut |inner| {
            if this.can_leave(inner) {
                this.blocks.extend(if let Op::Block(label) = inner.op { Some(label) } else { None });
                conditions.extend(inner.args.first().filter(|_| matches!(inner.op, Op::If | Op::For)));
                if inner.escapes().iter().any(|label| this.exits.contains(label)) {
                    before_last_exit = conditions.len();
                }
            }
        });
        // A `continue` can also skip an exit that has no condition of its own.
        let ends_in_exit = |region: &Region| region.exit.target().is_some_and(|label| this.exits.contains(&label));
        if !body.any(&|inner| matches!(inner.op, Op::Block(_)) && ends_in_exit(&inner.regions[0])) {
            conditions.truncate(before_last_exit);
        }
        this.add(conditions);
        this
    }

    /// Returns whether `stmt` can leave the loop, or skip a statement that can.
    pub fn can_leave(&self, stmt: &Stmt) -> bool {
        !stmt.regions.is_empty()
            && stmt.escapes().iter().any(|label| self.exits.contains(label) || self.blocks.contains(label))
    }

    /// Notes the sources of a region's values. The region yields to `receivers`, and `conditions` decide whether it
    /// runs.
    fn link(
        &mut self,
        region: &'r Region,
        receivers: &[Value],
        conditions: &[Value],
        blocks: &mut FxHashMap<Label, &'r [Value]>,
    ) {
        for stmt in &region.stmts {
            let mut inner_conditions = conditions.to_vec();
            inner_conditions.extend(stmt.args.first().filter(|_| matches!(stmt.op, Op::If | Op::For)));
            let own = if matches!(stmt.op, Op::For | Op::Loop) { carried(stmt) } else { &stmt.results[..] };
            if let Op::Block(label) = stmt.op {
                blocks.insert(label, &stmt.results);
            }
            if stmt.op.access().is_some() {
                self.accesses.extend(stmt.results.iter().map(|&result| (result, stmt)));
            }
            let given = if stmt.op.access().is_some() { stmt.index() } else { &stmt.args[..] };
            let params = stmt.regions.iter().flat_map(|inner| &inner.params);
            params.chain(&stmt.results).for_each(|&value| self.sources.entry(value).or_default().extend(given));
            if matches!(stmt.op, Op::For) {
                stmt.results
                    .iter()
                    .zip(own)
                    .for_each(|(&result, &last)| self.sources.entry(result).or_default().push(last));
            }
            stmt.regions.iter().for_each(|inner| self.link(inner, own, &inner_conditions, blocks));
        }
        let receivers = match region.exit {
            Exit::Break(label, _) => blocks.get(&label).copied().unwrap_or_default(),
            _ => receivers,
        };
        for (&receiver, &value) in receivers.iter().zip(region.exit.values()) {
            self.sources.entry(receiver).or_default().extend(conditions.iter().copied().chain([value]));
        }
    }

    /// Marks the `pending` values as steering the loop, with all that they depend on in this iteration or an earlier
    /// one.
    fn add(&mut self, mut pending: Vec<Value>) {
        while let Some(value) = pending.pop() {
            if !self.values.insert(value) {
                continue;
            }
            pending.extend(self.sources.get(&value).into_iter().flatten());
            let position = self.carried.iter().position(|&param| param == value);
            pending.extend(position.zip(self.body.exit.yielded()).map(|(position, next)| next[position]));
            let Some(&read) = self.accesses.get(&value) else { continue };
            pending.extend(&read.args);
            if let Some((buffer, _)) = read.op.access().filter(|access| self.buffers.insert(access.0)) {
                self.body
                    .walk(&mut |stmt| pending.extend(stmt.args.iter().filter(|_| stmt.op.written() == Some(buffer))));
            }
        }
    }

    /// Returns whether `value` steers the loop.
    pub fn has(&self, value: Value) -> bool {
        self.values.contains(&value)
    }

    /// Returns whether `stmt` itself writes a buffer that steers the loop.
    pub fn is_written_by(&self, stmt: &Stmt) -> bool {
        stmt.op.written().is_some_and(|buffer| self.buffers.contains(&buffer))
    }

    /// Returns the accesses whose results steer the loop, in order.
    pub fn reads(&self) -> impl Iterator<Item = &'r Stmt> {
        let mut reads: Vec<_> = self.accesses.iter().filter(|(result, _)| self.has(**result)).collect();
        reads.sort_by_key(|(result, _)| **result);
        reads.into_iter().map(|(_, &read)| read)
    }

    /// Returns whether the loop itself changes nothing that steers it.
    pub fn is_constant(&self) -> bool {
        !self.body.params.iter().any(|&param| self.has(param)) && !self.body.any(&|stmt| self.is_written_by(stmt))
    }

    /// Returns whether `value` is made from something that the loop carries.
    pub fn is_carried_into(&self, value: Value) -> bool {
        self.carried.iter().any(|&param| self.is_made_from(value, param))
    }

    /// Returns whether `value` is the same in every iteration.
    pub fn is_invariant(&self, value: Value) -> bool {
        self.body.params.iter().chain(self.accesses.keys()).all(|&source| !self.is_made_from(value, source))
    }

    /// Returns whether the operand of `write` is made from a carried value, or from a read of the same buffer.
    pub fn follows_memory(&self, write: &Stmt) -> bool {
        let buffer = |stmt: &Stmt| stmt.op.access().map(|access| access.0);
        let mut reads = self.accesses.iter().filter(|(_, read)| buffer(read) == buffer(write));
        self.is_carried_into(write.args[0]) || reads.any(|(&result, _)| self.is_made_from(write.args[0], result))
    }

    /// Returns whether `value` is made from `source` within one iteration. The result of a read counts as made from its
    /// index alone.
    pub fn is_made_from(&self, value: Value, source: Value) -> bool {
        let mut pending = vec![value];
        let mut seen = FxHashSet::default();
        while let Some(value) = pending.pop() {
            if seen.insert(value) {
                pending.extend(self.sources.get(&value).into_iter().flatten());
            }
        }
        seen.contains(&source)
    }
}

/// Returns the parameters of a loop's body that take what the body yields.
fn carried(stmt: &Stmt) -> &[Value] {
    &stmt.regions[0].params[usize::from(matches!(stmt.op, Op::For))..]
}
