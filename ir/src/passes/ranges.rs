//! Removes the checks that the loops and conditions around them make redundant, and moves those
//! that cannot change out of their loops.

use rustc_hash::FxHashSet;

use crate::builder::{Builder, Rewrite};
use crate::{Loc, Module, Op, Pure, Region, Stmt, Value};

pub(crate) fn run(module: &mut Module, body: &Region) -> Region {
    let mut b = Builder::new(module, Loc::default());
    b.use_ranges = true;
    b.inline(&mut Hoist, body, &[]);
    b.finish()
}

struct Hoist;

impl Rewrite for Hoist {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let early = if let Op::For = stmt.op { invariant_checks(b, &stmt.regions[0]) } else { Vec::new() };
        if early.is_empty() {
            return b.copy_stmt(self, stmt, args);
        }
        // The first iteration's checks go ahead of the loop, which makes those in it redundant.
        let runs = b.with(Pure::Ne, args[0], 0);
        let types = b.types(&stmt.results);
        b.branch(runs, &types, |b, runs| {
            if !runs {
                return args[1..].to_vec();
            }
            let first = [&[b.constant(0u64)], &args[1..]].concat();
            b.replace(&stmt.regions[0].params, &first);
            b.inline_stmts(&mut (), &early);
            b.loc = stmt.loc;
            b.copy_stmt(self, stmt, args)
        })
    }
}

/// The checks that every iteration starts with and that are the same in each, with the pure
/// statements before them. Stores may lie between, as a fault leaves arrays unspecified.
fn invariant_checks(module: &Module, body: &Region) -> Vec<Stmt> {
    let mut changing: FxHashSet<Value> = body.params.iter().copied().collect();
    let mut unknown = FxHashSet::<Value>::default();
    let mut early = Vec::new();
    let mut needed = 0;
    for stmt in &body.stmts {
        let computable = !stmt.args.iter().any(|arg| unknown.contains(arg));
        match stmt.op {
            Op::Pure(_) if computable => early.push(stmt.clone()),
            Op::Check(_) if computable && !changing.contains(&stmt.args[0]) => {
                early.push(stmt.clone());
                needed = early.len();
            }
            _ if !stmt.escapes().is_empty() || module.can_print(stmt) => break,
            _ => unknown.extend(&stmt.results),
        }
        if !matches!(stmt.op, Op::Pure(_)) || stmt.args.iter().any(|arg| changing.contains(arg)) {
            changing.extend(&stmt.results);
        }
    }
    early.truncate(needed);
    early
}
