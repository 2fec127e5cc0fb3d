//! Refuses a parallel loop that changes an *outer variable*, which is declared outside it, other than as a reduction.
//!
//! ```text
//! let mut sum = 0.0;
//! for i in 0..n {
//!     sum += x[i];          // a reduction
//!     y[i] = sum;           // refused: the other iterations have not all added their terms
//! }
//! ```
//!
//! The pass `recognize-updates` has made an update of each store that is one. So any store that is left is refused. So
//! are a read of a scalar that the loop reduces into, and two different reductions of one scalar.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Outcome;
use crate::{Buffer, CompileError, KernelIr, Loc, Module, Op, Rmw, Stmt, Storage};

/// One way in which a loop uses a scalar of an outer variable.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Use {
    Read,
    Reduction(Rmw),
    /// An update that no reduction can do, and that atomics therefore do in place.
    InPlace,
}

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let mut loops = Vec::new();
    kernel.body.walk(&mut |stmt| loops.extend(matches!(stmt.op, Op::Parallel(_)).then_some(stmt)));
    loops.into_iter().try_for_each(|parallel| check(&kernel.module, parallel)).map(|()| None)
}

/// Returns the outer variables that a parallel loop changes.
pub(super) fn outer_variables(module: &Module, parallel: &Stmt) -> BTreeSet<Buffer> {
    super::mem2reg::changed_outer_buffers(parallel)
        .filter(|&own| module.buffer(own).storage == Storage::Local)
        .collect()
}

fn check(module: &Module, parallel: &Stmt) -> Result<(), CompileError> {
    let outer = outer_variables(module, parallel);
    let mut accesses = Vec::new();
    parallel.walk(&mut |stmt| {
        accesses.extend(stmt.op.access().filter(|own| outer.contains(&own.0)).map(|own| (own.0, stmt)))
    });
    if let Some(&(buffer, store)) = accesses.iter().find(|(_, stmt)| matches!(stmt.op, Op::Store(_))) {
        return Err(not_a_reduction(module, buffer, store.loc));
    }
    // The line at which each scalar is first used in each way. An offset of `None` may be any scalar.
    let mut uses: FxHashMap<Buffer, FxHashMap<(Option<u64>, Use), Loc>> = FxHashMap::default();
    for (buffer, stmt) in accesses {
        let offset = module.fixed_offset(buffer, stmt.index());
        let kind = match stmt.op {
            Op::Load(_) => Use::Read,
            Op::Update(_, Rmw::Sub) => Use::Reduction(Rmw::Add),
            Op::Update(_, op) => Use::Reduction(op),
            _ => Use::InPlace,
        };
        let uses = uses.entry(buffer).or_default();
        if uses.contains_key(&(offset, kind)) {
            continue;
        }
        let overlaps = |other: Option<u64>| offset.is_none() || other.is_none() || offset == other;
        let clashes = uses.iter().filter(|((other, way), _)| overlaps(*other) && *way != kind);
        if let Some((&(_, way), &earlier)) = clashes.min_by_key(|(_, loc)| loc.line) {
            let name = &module.buffer(buffer).name;
            let (message, help) = match [kind, way].contains(&Use::Read) {
                true => ("in this parallel loop, so it cannot also be read there", "read it after the loop"),
                false => ("in two different ways in one parallel loop", "use a variable for each"),
            };
            let error = CompileError::refused(format!("`{name}` is reduced {message}"), module.location(stmt.loc));
            return Err(error.help(help).note(format!("its other use is at {}", module.location(earlier))));
        }
        uses.insert((offset, kind), stmt.loc);
    }
    Ok(())
}

/// Returns the refusal of a change to an outer variable that is not a reduction.
pub(crate) fn not_a_reduction(module: &Module, variable: Buffer, loc: Loc) -> CompileError {
    let name = &module.buffer(variable).name;
    let message = format!("`{name}` is from outside this parallel loop, so it can change only as a reduction");
    let forms = format!("`{name} += x`, `-=`, `*=`, `|=`, `&=`, `^=`, `{name} = {name}.min(x)` or `.max(x)`");
    CompileError::refused(message, module.location(loc)).help(format!("write {forms}, or declare it inside the loop"))
}
