//! Brings every parallel loop to the top level, because each one becomes a launch of its own.
//!
//! ```text
//! if %c {                           %count: u64 = select %c, %n, 0
//!   store @x[0], 1           →      if %c { store @x[0], 1 }
//!   parallel %n, %n { .. }          parallel %count, %n { .. }
//! }
//! ```
//!
//! The branches and breaks around a parallel loop become a *guard*, which is a `bool` that says whether control would
//! have got there. A loop that must not run gets a count of 0, and any other statement with an effect goes under an
//! `if`. So exactly the same effects happen, in the same order. A serial loop around a parallel loop becomes an
//! [`Op::Repeat`], whose region is flattened in the same way.
//!
//! The pass runs before `mem2reg`, while no region around a parallel loop has results.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Outcome;
use crate::analysis::Loops;
use crate::builder::{Builder, Rewrite};
use crate::{Buffer, Exit, KernelIr, Label, Loc, Op, Pure, Region, Scalar, Stmt, Storage, Value};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let mut b = Builder::new(&mut kernel.module, Loc::default());
    let always = b.constant(true);
    Flatten::default().region(&mut b, &kernel.body, always);
    Ok(Some(b.finish()))
}

#[derive(Default)]
struct Flatten {
    /// For each block that is being dissolved, whether a break has left it so far.
    left: FxHashMap<Label, Value>,
}

impl Flatten {
    /// Adds a region that runs if `guard` holds, and returns whether control gets to its end.
    fn region(&mut self, b: &mut Builder, region: &Region, guard: Value) -> Value {
        let guard = self.stmts(b, &region.stmts, guard);
        self.exit(b, region, guard)
    }

    /// Adds statements that run if `guard` holds, and returns whether control gets past them.
    fn stmts<'s>(&mut self, b: &mut Builder, stmts: impl IntoIterator<Item = &'s Stmt>, mut guard: Value) -> Value {
        for stmt in stmts {
            if b.is_reachable() {
                b.loc = stmt.loc;
                guard = self.stmt(b, stmt, guard);
            }
        }
        guard
    }

    fn exit(&mut self, b: &mut Builder, region: &Region, guard: Value) -> Value {
        if let Exit::Break(label, _) = region.exit {
            self.leave(b, label, guard);
        }
        if region.exit.yielded().is_some() { guard } else { b.constant(false) }
    }

    /// Notes that a break leaves the dissolved block `label` if `taken` holds.
    fn leave(&mut self, b: &mut Builder, label: Label, taken: Value) {
        let left = self.left.get(&label).map_or(taken, |&earlier| b.or(earlier, taken));
        self.left.insert(label, left);
    }

    /// Adds a statement that runs if `guard` holds, and returns the guard of the next statement.
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, guard: Value) -> Value {
        let mut args = b.new_values(&stmt.args);
        let escapes = stmt.escapes();
        let dissolves = !escapes.is_empty() || stmt.has_parallel();
        let unguarded = match stmt.op {
            Op::If if dissolves => {
                let opposite = b.not(args[0]);
                let guards = [b.and(guard, args[0]), b.and(guard, opposite)];
                let ends = [0, 1].map(|arm| self.region(b, &stmt.regions[arm], guards[arm]));
                return if escapes.is_empty() { guard } else { b.or(ends[0], ends[1]) };
            }
            Op::Block(label) if dissolves => {
                let end = self.region(b, &stmt.regions[0], guard);
                let end = self.left.remove(&label).map_or(end, |left| b.or(left, end));
                return if escapes.is_empty() { guard } else { end };
            }
            Op::Loop if stmt.has_parallel() => return self.repeat(b, stmt, &escapes, guard),
            Op::For if stmt.has_parallel() => return self.counted_repeat(b, stmt, args[0], &escapes, guard),
            Op::Loop | Op::For if dissolves => return self.loop_with_exits(b, stmt, &args, &escapes, guard),
            Op::Parallel(_) => {
                let zero = b.constant(0u64);
                args[0] = b.select(guard, args[0], zero);
                true
            }
            Op::Check(_) | Op::Assume => {
                let skipped = b.not(guard);
                args[0] = b.or(args[0], skipped);
                true
            }
            Op::Load(buffer) => b.buffer(buffer).storage == Storage::Local && b.fixed_offset(buffer, &args).is_some(),
            Op::Pure(_) | Op::Declare(_) | Op::Cold => true,
            _ => false,
        };
        let condition = if unguarded { b.constant(true) } else { guard };
        let types = b.types(&stmt.results);
        let results =
            b.branch(
                condition,
                &types,
                |b, runs| if runs { b.copy_stmt(&mut (), stmt, &args) } else { b.zeros(&types) },
            );
        b.replace(&stmt.results, &results);
        guard
    }

    /// Copies a serial loop that breaks out of dissolved blocks, and has it set a flag for each such break instead.
    /// Returns the guard of the next statement.
    fn loop_with_exits(
        &mut self,
        b: &mut Builder,
        stmt: &Stmt,
        args: &[Value],
        escapes: &[Label],
        guard: Value,
    ) -> Value {
        let flags = break_flags(b, escapes);
        b.when(guard, |b| {
            let block = b.begin_block();
            b.copy_stmt(&mut Flags { flags: &flags, out: block.label }, stmt, args);
            b.end_block(block, &[]);
        });
        self.take_breaks(b, &flags, guard)
    }

    /// Notes the breaks that flags stand for, and returns whether none was taken and `guard` holds.
    fn take_breaks(&mut self, b: &mut Builder, flags: &[(Label, Buffer)], mut guard: Value) -> Value {
        for &(label, flag) in flags {
            let taken = b.load(flag, &[]);
            self.leave(b, label, taken);
            let stayed = b.not(taken);
            guard = b.and(guard, stayed);
        }
        guard
    }

    /// Builds the [`Op::Repeat`] for a loop around parallel loops, and returns the guard of the next statement.
    ///
    /// `loop { head; rest }`, in which `rest` starts with a parallel loop, becomes `head; while again { rest; head }`.
    /// So the parallel loops inside a `while` need no guard, and the host knows their counts.
    fn repeat(&mut self, b: &mut Builder, stmt: &Stmt, escapes: &[Label], guard: Value) -> Value {
        let body = &stmt.regions[0];
        let (head, rest) = body.stmts.split_at(body.stmts.iter().take_while(|stmt| !stmt.has_parallel()).count());
        let outer = std::mem::take(&mut self.left);
        let flags = break_flags(b, escapes);
        let again = b.local("again", Scalar::Bool, &[]);
        let (mut reloaded, mut cells) = (Vec::new(), Vec::new());
        for value in carried(stmt, head, rest) {
            match variable_holding(b, head, value) {
                Some(variable) => reloaded.push((value, variable)),
                None => cells.push((value, b.local("carried", b.ty(value), &[]))),
            }
        }
        let decide = |this: &mut Self, b: &mut Builder, goes_on: Value| {
            b.loc = stmt.loc;
            cells.iter().for_each(|&(value, cell)| b.store(cell, &[], b.new_value(value)));
            this.store_breaks(b, &flags);
            b.store(again, &[], goes_on);
        };
        let enters = self.stmts(b, head, guard);
        decide(self, b, enters);

        b.open(&[]);
        for &(value, cell) in cells.iter().chain(&reloaded) {
            let loaded = b.load(cell, &[]);
            b.replace(&[value], &[loaded]);
        }
        let always = b.constant(true);
        let end = self.stmts(b, rest, always);
        let end = self.exit(b, body, end);
        // The head's variables were declared by its first copy, and last into the next iteration.
        let goes_on = self.stmts(b, head.iter().filter(|stmt| !matches!(stmt.op, Op::Declare(_))), end);
        decide(self, b, goes_on);
        let region = b.close(&[]);
        b.add_stmt(Op::Repeat(again), &[], vec![region], &[]);

        self.left = outer;
        let never = b.constant(false);
        self.take_breaks(b, &flags, never)
    }

    /// Does what [`Self::repeat`] does for a counted loop, whose counter moves to memory. The region begins by loading
    /// that counter, which differentiation relies on.
    fn counted_repeat(&mut self, b: &mut Builder, stmt: &Stmt, count: Value, escapes: &[Label], guard: Value) -> Value {
        let body = &stmt.regions[0];
        let outer = std::mem::take(&mut self.left);
        let flags = break_flags(b, escapes);
        let again = b.local("again", Scalar::Bool, &[]);
        let counter = b.local("round", Scalar::U64, &[]);
        let count = b.select(guard, count, b.zero);
        let decide = |b: &mut Builder, next: Value, goes_on: Value| {
            b.loc = stmt.loc;
            b.store(counter, &[], next);
            let is_left = b.lt(next, count);
            let goes_on = b.and(goes_on, is_left);
            b.store(again, &[], goes_on);
        };
        let always = b.constant(true);
        decide(b, b.zero, always);

        b.open(&[]);
        let round = b.load(counter, &[]);
        let index = b.at_most(round, count);
        b.replace(&body.params, &[index]);
        let end = self.region(b, body, always);
        self.store_breaks(b, &flags);
        let next = b.with(Pure::Add, round, 1);
        decide(b, next, end);
        let region = b.close(&[]);
        // If nothing breaks out, the count alone says how often the region runs.
        let rounds = [if escapes.is_empty() { count } else { b.zero }, count];
        b.add_stmt(Op::Repeat(again), &rounds, vec![region], &[]);

        self.left = outer;
        self.take_breaks(b, &flags, guard)
    }

    /// Sets each of the `flags` to whether a break has left its block.
    fn store_breaks(&mut self, b: &mut Builder, flags: &[(Label, Buffer)]) {
        for &(label, flag) in flags {
            self.left.remove(&label).into_iter().for_each(|taken| b.store(flag, &[], taken));
        }
    }
}

/// Declares a flag for each label, which starts as false and says whether a break has left that block.
fn break_flags(b: &mut Builder, labels: &[Label]) -> Vec<(Label, Buffer)> {
    let flag = |&label: &Label| {
        let flag = b.local("left", Scalar::Bool, &[]);
        let no = b.constant(false);
        b.store(flag, &[], no);
        (label, flag)
    };
    labels.iter().map(flag).collect()
}

/// Returns the results of `head` that `rest` uses, and that can differ between the iterations of their loop.
fn carried(stmt: &Stmt, head: &[Stmt], rest: &[Stmt]) -> Vec<Value> {
    let loops = Loops::of_loop(stmt, &[]);
    let results = head.iter().flat_map(|stmt| stmt.results.iter().copied());
    let mut changing: FxHashSet<Value> = results.filter(|&result| !loops.is_invariant(result)).collect();
    let mut used = Vec::new();
    rest.iter().for_each(|stmt| stmt.uses(&mut |value| used.extend(changing.take(&value))));
    used
}

/// Returns the scalar variable that `head` loads `value` from and then leaves alone. Loading it again, instead of a
/// copy, lets later passes see that its other loads give the same number.
fn variable_holding(b: &Builder, head: &[Stmt], value: Value) -> Option<Buffer> {
    let at = head.iter().position(|stmt| stmt.results.contains(&value))?;
    let Op::Load(variable) = head[at].op else { return None };
    let mut is_changed = false;
    head[at..].iter().for_each(|stmt| stmt.walk(&mut |inner| is_changed |= inner.op.written() == Some(variable)));
    (head[at].args.is_empty() && b.buffer(variable).storage == Storage::Local && !is_changed).then_some(variable)
}

/// The rewrite that turns a break out of a dissolved block into setting its flag and breaking out of `out`.
struct Flags<'a> {
    flags: &'a [(Label, Buffer)],
    out: Label,
}

impl Rewrite for Flags<'_> {
    fn leave(&mut self, b: &mut Builder, label: Label, values: &[Value]) {
        match self.flags.iter().find(|flag| flag.0 == label) {
            Some(&(_, flag)) => {
                let yes = b.constant(true);
                b.store(flag, &[], yes);
                b.break_to(self.out, &[]);
            }
            None => b.break_to(b.new_label(label), values),
        }
    }
}
