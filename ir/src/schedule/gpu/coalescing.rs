//! Says how the threads of a subgroup reach global memory at each access of a loop. Only reports use this.
//!
//! It looks at the loop before it is scheduled, where the indices are still plain to see.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::affine;
use crate::analysis::{Divergence, Variation};
use crate::schedule::LoopTask;
use crate::{Location, Module, Op, Program, Region, Stmt, Storage};

/// How the addresses of neighbouring threads lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// They are the same.
    Uniform,
    /// They leave no gaps.
    Coalesced,
    /// They are whole rows apart.
    AcrossRows,
    /// They are this many bytes apart, of which a thread uses only some.
    WithGaps(u64),
    /// The compiler cannot tell.
    Irregular,
}

/// A load or a store of an array in a GPU's loop.
#[derive(Clone, Debug)]
pub struct GlobalAccess {
    /// The position of its loop among the kernel's parallel loops.
    pub loop_number: usize,
    /// Where it stands.
    pub location: Location,
    /// The array's name.
    pub array: String,
    /// How the addresses lie.
    pub pattern: Pattern,
    /// Whether that holds where a subgroup shares each iteration, rather than where each has one thread.
    pub is_shared: bool,
}

/// Returns the loads and stores of arrays in each parallel loop of `program`.
pub fn global_accesses(program: &Program) -> Vec<GlobalAccess> {
    let module = &program.kernel.module;
    let mut found = Vec::new();
    for task in program.tasks.iter().filter_map(LoopTask::new) {
        let divergence = Divergence::along_last_axis(module, task.body(), task.info.extents.len());
        let loop_number = task.info.number;
        for (divergence, is_shared) in [(divergence, false), (Divergence::default(), true)] {
            survey(module, task.body(), &divergence, is_shared, &mut |stmt, array, pattern| {
                found.push(GlobalAccess {
                    loop_number,
                    location: module.location(stmt.loc),
                    array,
                    pattern,
                    is_shared,
                });
            });
        }
    }
    found
}

/// Calls `report` with each load and store of an array in `region`, the array's name, and the pattern. If the
/// iteration `is_shared`, the lanes run along its inner loops.
fn survey(
    module: &Module,
    region: &Region,
    divergence: &Divergence,
    is_shared: bool,
    report: &mut impl FnMut(&Stmt, String, Pattern),
) {
    // The accesses whose offsets differ only by a constant, each with its name and that constant.
    let mut groups: BTreeMap<_, Vec<(&Stmt, &str, i64)>> = BTreeMap::new();
    for stmt in &region.stmts {
        for inner in &stmt.regions {
            let along_row = (is_shared && matches!(stmt.op, Op::For)).then(|| Divergence::in_lanes(module, inner));
            survey(module, inner, along_row.as_ref().unwrap_or(divergence), is_shared, report);
        }
        let (Op::Load(buffer) | Op::Store(buffer)) = stmt.op else { continue };
        let data = module.buffer(buffer);
        if matches!(data.storage, Storage::Array { .. }) && !module.is_lent(buffer) && module.log != Some(buffer) {
            let (root, displacement) = affine::displaced(module, stmt.index()[0]);
            let key = (data.base(), stmt.op.written().is_some(), root, data.ty.bytes());
            groups.entry(key).or_default().push((stmt, &data.name, displacement));
        }
    }
    for ((.., root, size), members) in groups {
        let scalars = members.iter().map(|&(.., displacement)| displacement).collect::<BTreeSet<_>>().len() as u64;
        let pattern = match divergence.of(root) {
            Variation::Uniform => Pattern::Uniform,
            Variation::Affine(Some(stride)) if stride.unsigned_abs() <= scalars => Pattern::Coalesced,
            Variation::Affine(Some(stride)) => Pattern::WithGaps(stride.unsigned_abs().saturating_mul(size)),
            Variation::Affine(None) => Pattern::AcrossRows,
            Variation::Varying => Pattern::Irregular,
        };
        members.into_iter().for_each(|(stmt, name, _)| report(stmt, name.to_owned(), pattern));
    }
}
