//! Brings every parallel loop to the top level. The branches and breaks around one become a guard:
//! a loop that must not run gets a count of 0, and other statements go under an `if`.
//!
//! It runs before promotion, while no region has results.

use rustc_hash::FxHashMap;

use crate::builder::{Builder, Rewrite};
use crate::{Buffer, Exit, Label, Loc, Module, Op, Region, Scalar, Stmt, Storage, Value};

pub(crate) fn run(module: &mut Module, body: &Region) -> Region {
    let mut b = Builder::new(module, Loc::default());
    let always = b.constant(true);
    Flatten::default().region(&mut b, body, always);
    b.finish()
}

#[derive(Default)]
struct Flatten {
    /// For each block that is being dissolved, whether a break has left it so far.
    left: FxHashMap<Label, Value>,
}

impl Flatten {
    /// Adds a region that runs if `guard` holds, and returns whether control gets to its end.
    fn region(&mut self, b: &mut Builder, region: &Region, mut guard: Value) -> Value {
        for stmt in &region.stmts {
            if b.is_reachable() {
                b.loc = stmt.loc;
                guard = self.stmt(b, stmt, guard);
            }
        }
        if let Exit::Break(label, _) = region.exit {
            self.leave(b, label, guard);
        }
        if region.exit.yielded().is_some() { guard } else { b.constant(false) }
    }

    fn leave(&mut self, b: &mut Builder, label: Label, taken: Value) {
        let left = self.left.get(&label).map_or(taken, |&earlier| b.or(earlier, taken));
        self.left.insert(label, left);
    }

    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, guard: Value) -> Value {
        let (mut args, escapes) = (b.new_values(&stmt.args), stmt.escapes());
        let dissolves = !escapes.is_empty() || stmt.any(&|inner| matches!(inner.op, Op::Parallel(_)));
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
        let (condition, types) = (if unguarded { b.constant(true) } else { guard }, b.types(&stmt.results));
        let results =
            b.branch(
                condition,
                &types,
                |b, runs| if runs { b.copy_stmt(&mut (), stmt, &args) } else { b.zeros(&types) },
            );
        b.replace(&stmt.results, &results);
        guard
    }

    /// A serial loop that breaks out of dissolved blocks sets a flag for each instead.
    fn loop_with_exits(
        &mut self,
        b: &mut Builder,
        stmt: &Stmt,
        args: &[Value],
        escapes: &[Label],
        mut guard: Value,
    ) -> Value {
        let no = b.constant(false);
        let flags: Vec<(Label, Buffer)> =
            escapes.iter().map(|&label| (label, b.local("left", Scalar::Bool, &[]))).collect();
        flags.iter().for_each(|&(_, flag)| b.store(flag, &[], no));
        b.when(guard, |b| {
            let block = b.begin_block();
            b.copy_stmt(&mut Flags { flags: &flags, out: block.label }, stmt, args);
            b.end_block(block, &[]);
        });
        for (label, flag) in flags {
            let taken = b.load(flag, &[]);
            self.leave(b, label, taken);
            let stayed = b.not(taken);
            guard = b.and(guard, stayed);
        }
        guard
    }
}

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
