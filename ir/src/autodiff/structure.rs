//! Removes breaks, so that each region has one way out and can be gone through backwards.
//!
//! ```text
//! block 'a {                             store @left, false
//!   if %c { break 'a }          →        if %c { store @left, true }
//!   REST                                 if not load @left { REST }
//! }
//! ```
//!
//! A loop that something breaks out of tests the flags at the end of its body. That is the only break that remains,
//! and [`SerialLoop`] reads such a loop. Every value that leaves a region goes through a variable, for `mem2reg` to remove.
//!
//! The code has already run without a fault, so its checks and promises are dropped here.

use rustc_hash::FxHashMap;

use crate::builder::{Builder, Rewrite, rewrite};
use crate::{Buffer, Exit, Label, Module, Op, Pure, Region, Scalar, Stmt, Value};

/// Returns `region` with no breaks but those that end loops.
pub(super) fn remove_breaks(module: &mut Module, region: &Region) -> Region {
    let mut b = Builder::new(module, Default::default());
    Structure::default().stmts(&mut b, &region.stmts, &region.exit, &[]);
    b.finish()
}

/// Returns `region` with the exact form of each fast operation, so that it gives the same bits wherever it is copied.
pub(super) fn make_exact(module: &mut Module, region: &Region) -> Region {
    struct Exact;

    impl Rewrite for Exact {
        fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
            if let Op::Pure(op) = stmt.op { vec![b.pure(op.exact(), args)] } else { b.copy_stmt(self, stmt, args) }
        }
    }

    rewrite(module, region, &mut Exact)
}

#[derive(Default)]
struct Structure {
    /// For each block, the flag that says that a break has left it, and the variables for its results.
    blocks: FxHashMap<Label, (Buffer, Vec<Buffer>)>,
}

fn variables(b: &mut Builder, like: &[Value]) -> Vec<Buffer> {
    like.iter().map(|&value| b.local("value", b.ty(value), &[])).collect()
}

fn load_all(b: &mut Builder, variables: &[Buffer]) -> Vec<Value> {
    variables.iter().map(|&variable| b.load(variable, &[])).collect()
}

fn store_all(b: &mut Builder, variables: &[Buffer], values: &[Value]) {
    variables.iter().zip(values).for_each(|(&variable, &value)| b.store(variable, &[], value));
}

impl Structure {
    /// Adds `stmts` and then `exit`. The values that it yields are stored in `sink`.
    fn stmts(&mut self, b: &mut Builder, stmts: &[Stmt], exit: &Exit, sink: &[Buffer]) {
        for (k, stmt) in stmts.iter().enumerate() {
            b.loc = stmt.loc;
            let escapes = stmt.escapes();
            self.stmt(b, stmt, &escapes);
            if !escapes.is_empty() {
                b.loc = stmt.loc;
                let has_left = self.has_left(b, &escapes);
                let goes_on = b.not(has_left);
                return b.when(goes_on, |b| self.stmts(b, &stmts[k + 1..], exit, sink));
            }
        }
        let values = b.new_values(exit.values());
        match exit {
            Exit::Yield(_) => store_all(b, sink, &values),
            Exit::Break(label, _) => {
                let (flag, results) = &self.blocks[label];
                let yes = b.constant(true);
                b.store(*flag, &[], yes);
                store_all(b, results, &values);
            }
            Exit::Stop => {}
        }
    }

    fn region(&mut self, b: &mut Builder, region: &Region, params: &[Value], sink: &[Buffer]) {
        b.replace(&region.params, params);
        self.stmts(b, &region.stmts, &region.exit, sink);
    }

    /// Returns whether a break has left any of these blocks.
    fn has_left(&self, b: &mut Builder, labels: &[Label]) -> Value {
        let never = b.constant(false);
        labels.iter().fold(never, |any, label| {
            let flag = b.load(self.blocks[label].0, &[]);
            b.or(any, flag)
        })
    }

    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, escapes: &[Label]) {
        let args = b.new_values(&stmt.args);
        let results = match &stmt.op {
            Op::Check(_) | Op::Assume | Op::Uniform(_) => return,
            Op::If => {
                let results = variables(b, &stmt.results);
                b.branch(args[0], &[], |b, truth| {
                    self.region(b, &stmt.regions[usize::from(!truth)], &[], &results);
                    Vec::new()
                });
                load_all(b, &results)
            }
            Op::Block(label) => {
                let results = variables(b, &stmt.results);
                let flag = b.local("left", Scalar::Bool, &[]);
                let no = b.constant(false);
                b.store(flag, &[], no);
                self.blocks.insert(*label, (flag, results.clone()));
                self.region(b, &stmt.regions[0], &[], &results);
                load_all(b, &results)
            }
            Op::For | Op::Loop => self.repeated(b, stmt, &args, escapes),
            Op::Parallel(_) => {
                let params = b.open(&b.types(&stmt.regions[0].params));
                self.region(b, &stmt.regions[0], &params, &[]);
                let body = b.close(&[]);
                b.loc = stmt.loc;
                b.add_stmt(stmt.op.clone(), &args, vec![body], &[])
            }
            op => {
                // With a barrier of its own, a collective can be dropped if its results are not needed.
                if matches!(op, Op::Collective(collective) if collective.is_barrier()) {
                    b.effect(Op::Barrier, &[]);
                }
                b.copy_stmt(&mut (), stmt, &args)
            }
        };
        b.replace(&stmt.results, &results);
    }

    /// Adds a loop, and returns its results.
    fn repeated(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value], escapes: &[Label]) -> Vec<Value> {
        let body = &stmt.regions[0];
        let (count, initial) = if let Op::For = stmt.op { (Some(args[0]), &args[1..]) } else { (None, args) };
        let carried = variables(b, initial);
        store_all(b, &carried, initial);
        let round = |this: &mut Self, b: &mut Builder, counter: Option<Value>| {
            let params: Vec<Value> = counter.into_iter().chain(load_all(b, &carried)).collect();
            this.region(b, body, &params, &carried);
            b.loc = stmt.loc;
        };
        match count {
            Some(count) if escapes.is_empty() => b.for_each(count, |b, counter| round(self, b, Some(counter))),
            // Only a fault ends such a loop, so it is never reached.
            None if escapes.is_empty() => {}
            _ => {
                let runs = count.map_or(b.constant(true), |count| b.lt(b.zero, count));
                b.when(runs, |b| {
                    let done = b.begin_block();
                    b.forever(&[b.zero], |b, counter| {
                        let next = b.with(Pure::Add, counter[0], 1);
                        let mut is_last = b.constant(false);
                        if let Some(count) = count {
                            let is_within = b.lt(counter[0], count);
                            b.assume(is_within);
                            is_last = b.le(count, next);
                        }
                        round(self, b, count.map(|_| counter[0]));
                        let has_left = self.has_left(b, escapes);
                        let stops = b.or(has_left, is_last);
                        b.when(stops, |b| b.break_to(done.label, &[]));
                        vec![next]
                    });
                    b.end_block(done, &[]);
                });
            }
        }
        if count.is_some() { load_all(b, &carried) } else { Vec::new() }
    }
}

/// A serial loop of code that has been through [`remove_breaks`].
pub(super) struct SerialLoop<'a> {
    pub body: &'a [Stmt],
    /// The value that counts the rounds from 0, if the body uses one.
    pub counter: Option<Value>,
    /// The other parameters of the body, with what they start as and what each round passes on to them.
    pub carried: Vec<Carried>,
    /// The number of rounds, or the most rounds if the loop can stop early.
    pub count: Option<Value>,
    /// If the loop can stop early: the condition that ends it after a round, and the results that it then gives.
    pub stop: Option<(Option<Value>, &'a [Value])>,
}

/// A value that passes from one round of a loop to the next.
#[derive(Clone, Copy)]
pub(super) struct Carried {
    pub param: Value,
    pub initial: Value,
    pub next: Value,
}

impl<'a> SerialLoop<'a> {
    /// Returns the loop that `stmt` is, if it is a `for` or a block around a `loop`.
    pub fn of(module: &Module, stmt: &'a Stmt) -> Option<Self> {
        let carried = |params: &[Value], initial: &[Value], next: &[Value]| -> Vec<Carried> {
            (0..params.len()).map(|k| Carried { param: params[k], initial: initial[k], next: next[k] }).collect()
        };
        let region = stmt.regions.first()?;
        if let Op::For = stmt.op {
            let carried = carried(&region.params[1..], &stmt.args[1..], region.exit.values());
            let counter = Some(region.params[0]);
            return Some(Self { body: &region.stmts, counter, carried, count: Some(stmt.args[0]), stop: None });
        }
        let Op::Block(_) = stmt.op else { return None };
        let inner = region.stmts.last().expect("a block holds a loop");
        let region = &inner.regions[0];
        let (body, stop, next) = match (&region.exit, region.stmts.split_last()) {
            (Exit::Yield(next), Some((test, body))) => {
                (body, (Some(test.args[0]), test.regions[0].exit.values()), &next[..])
            }
            // The loop is certain to stop after its first round.
            (exit, _) => (&region.stmts[..], (None, exit.values()), &region.params[..]),
        };
        let promise = body.iter().find(|own| matches!(own.op, Op::Assume));
        let bound = promise.and_then(|own| module.operands(Pure::Lt, own.args[0]));
        let bound = bound.filter(|(counter, _)| region.params.contains(counter));
        let counter = bound.map(|(counter, _)| counter);
        let mut carried = carried(&region.params, &inner.args, next);
        carried.retain(|own| Some(own.param) != counter);
        Some(Self { body, counter, carried, count: bound.map(|(_, count)| count), stop: Some(stop) })
    }
}

/// Gives each access of `region` a number of its own, as its [`Loc::access`](crate::Loc::access).
pub(super) fn number_all_accesses(region: &mut Region) {
    let mut numbers = 1..;
    region.walk_mut(&mut |stmt| stmt.loc.access = stmt.op.access().and_then(|_| numbers.next()).unwrap_or(0));
}
