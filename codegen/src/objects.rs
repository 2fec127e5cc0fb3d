//! Compiles the stages of a large CPU kernel side by side, into several object files.
//!
//! The stages are dealt out by their sizes alone, so the code is the same for any number of cores.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use quadrille_ir::CompileError;
use quadrille_ir::backend::{Compiled, Listing};
use quadrille_ir::limits::COMPILER_STACK_BYTES;
use quadrille_ir::schedule::Schedule;
use quadrille_targets::Architecture;
use rustc_hash::FxHashMap;

use crate::compile::{Part, internal};
use crate::cpu_linker;
use crate::emit::routines;

/// The most object files of one kernel, and the statements that make another file worth its fixed cost.
const MAX_OBJECTS: usize = 8;
const LEAST_STMTS: usize = 150;

/// Returns what each object file holds. The largest stages come first, and the routines last. A duplicate goes with
/// its original.
fn deal(architecture: Architecture, schedule: &Schedule) -> Vec<Part> {
    let all = schedule.stages();
    let originals = || (0..all.len()).filter(|&number| all[number].duplicate.is_none());
    let mut stages: Vec<(usize, usize)> = originals().map(|number| (all[number].body.size(), number)).collect();
    stages.sort_by_key(|&(size, _)| std::cmp::Reverse(size));
    let others: usize = stages.iter().skip(1).map(|stage| stage.0).sum();
    let mut objects = vec![(0, Vec::new()); (1 + others / LEAST_STMTS).min(MAX_OBJECTS).min(stages.len().max(1))];
    let mut homes = FxHashMap::default();
    for (size, number) in stages {
        let place = (0..objects.len()).min_by_key(|&place| objects[place].0).expect("there is an object");
        let (total, numbers) = &mut objects[place];
        *total += size.max(1);
        numbers.push(number);
        homes.insert(number, place);
    }
    for (number, stage) in all.iter().enumerate() {
        stage.duplicate.iter().for_each(|duplicate| objects[homes[&duplicate.original]].1.push(number));
    }
    objects.iter_mut().for_each(|object| object.1.sort_unstable());
    let may_call = |&number: &usize| {
        let stage = &all[number];
        stage.body.any(&|stmt| routines::may_call(stmt) && (stage.grid.width > 1 || stmt.op.access().is_none()))
    };
    let callers: Vec<usize> = originals().filter(may_call).collect();
    let routines = (routines::exist_on(architecture) && !callers.is_empty()).then_some(Part::Routines(callers));
    objects.into_iter().map(|object| Part::Stages(object.1)).chain(routines).collect()
}

/// Compiles a schedule on every core, and links it. `compile` makes one object file.
pub(crate) fn compile_side_by_side(
    architecture: Architecture,
    schedule: &Schedule,
    compile: impl Fn(&Part) -> Result<Compiled, CompileError> + Sync,
) -> Result<Compiled, CompileError> {
    let objects = deal(architecture, schedule);
    let outcomes: Vec<_> = objects.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let work = || {
        while let number = next.fetch_add(1, Relaxed)
            && let Some(part) = objects.get(number)
        {
            outcomes[number].get_or_init(|| compile(part));
        }
    };
    thread::scope(|scope| {
        for _ in (1..objects.len()).take_while(|&k| thread::available_parallelism().is_ok_and(|cores| k < cores.get()))
        {
            // If a thread cannot be started, the others do its share.
            let helper = thread::Builder::new().name("quadrille compiler".to_owned()).stack_size(COMPILER_STACK_BYTES);
            drop(helper.spawn_scoped(scope, work));
        }
        work();
    });

    let mut files = Vec::new();
    let mut stages = Vec::new();
    let mut listings = Vec::new();
    for (part, outcome) in objects.into_iter().zip(outcomes) {
        let object = outcome.into_inner().expect("every object has been taken")?;
        files.push(object.code);
        stages.extend(part.stages().iter().copied().zip(object.stages));
        listings.extend(object.listing);
    }
    stages.sort_by_key(|stage| stage.0);
    let mut stages: Vec<_> = stages.into_iter().map(|stage| stage.1).collect();
    for (number, stage) in schedule.stages().iter().enumerate() {
        stage.duplicate.iter().for_each(|own| stages[number].scratch_bytes = stages[own.original].scratch_bytes);
    }
    let code = cpu_linker::link(architecture, &files, &stages).map_err(internal)?;
    Ok(Compiled { code, stages, listing: listings.into_iter().reduce(joined) })
}

fn joined(mut first: Listing, second: Listing) -> Listing {
    first.assembly += &second.assembly;
    first.files.iter_mut().zip(second.files).for_each(|(file, more)| file.1.extend(more.1));
    first
}
