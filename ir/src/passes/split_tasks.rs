//! Splits a kernel into *tasks*: its parallel loops, and the serial stretches between them. Each task is launched
//! alone.
//!
//! ```text
//! %n: u64 = load @count[0]              task { %n: u64 = load @count[0]; store @value[0], %n }
//! parallel %n, %n { .. }         →      task { %m: u64 = load @value[0]; parallel %m, %m { .. } }
//! ```
//!
//! Nothing in a register outlasts a launch. So a value or a local buffer that passes from one task to another moves to
//! the *frame*, which is device memory that belongs to the kernel's call. The tasks run in order, so a load from the
//! frame always finds what an earlier task has stored.

use rustc_hash::FxHashMap;

use super::Outcome;
use crate::builder::Builder;
use crate::{Buffer, KernelIr, Module, Op, Region, Stmt, Storage, Value};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let KernelIr { module, body, frame_bytes, .. } = kernel;
    let mut stretches = Vec::new();
    find_stretches(module, &body.stmts, &mut stretches, frame_bytes);
    let imports = find_imports(module, &stretches, frame_bytes);
    let mut cells: FxHashMap<Value, Buffer> = FxHashMap::default();
    for &value in imports.iter().flatten() {
        cells.entry(value).or_insert_with(|| {
            let cell = module.add_buffer("value", module.ty(value), &[], Storage::Local);
            move_to_frame(module, cell, frame_bytes);
            cell
        });
    }
    let mut tasks = stretches.iter().zip(&imports).map(|(stretch, imports)| task(module, stretch, imports, &cells));
    // Every task has its effects already, so there is no dead code to remove.
    kernel.body = assemble(&body.stmts, &mut tasks);
    Ok(None)
}

/// Places a buffer at the end of a frame of `bytes`.
pub(crate) fn move_to_frame(module: &mut Module, buffer: Buffer, bytes: &mut u64) {
    module.buffer_mut(buffer).storage = Storage::Frame(*bytes);
    *bytes += module.buffer(buffer).bytes().max(1).next_multiple_of(8);
}

/// The statements of one task.
struct Stretch<'r> {
    stmts: &'r [Stmt],
    /// The condition of an [`Op::Repeat`], if the task ends by setting it.
    decides: Option<Buffer>,
}

/// Cuts `stmts` before and after each parallel loop and each repeat.
fn cut(stmts: &[Stmt]) -> impl Iterator<Item = &[Stmt]> {
    let is_serial = |stmt: &Stmt| !matches!(stmt.op, Op::Parallel(_) | Op::Repeat(_));
    stmts.chunk_by(move |a, b| is_serial(a) && is_serial(b))
}

/// Adds the stretches of `stmts` in order, and moves the condition of each repeat to the frame.
fn find_stretches<'r>(module: &mut Module, stmts: &'r [Stmt], found: &mut Vec<Stretch<'r>>, frame_bytes: &mut u64) {
    for stmts in cut(stmts) {
        let Op::Repeat(flag) = stmts[0].op else {
            found.push(Stretch { stmts, decides: None });
            continue;
        };
        // Flattening sets the flag just before the loop and at its end, unless a fault is certain there.
        let mark = |found: &mut [Stretch]| found.last_mut().into_iter().for_each(|last| last.decides = Some(flag));
        move_to_frame(module, flag, frame_bytes);
        mark(found);
        find_stretches(module, &stmts[0].regions[0].stmts, found, frame_bytes);
        mark(found);
    }
}

/// Returns the values that each stretch takes from earlier ones. It moves the buffers that pass between them to the
/// frame.
fn find_imports(module: &mut Module, stretches: &[Stretch], frame_bytes: &mut u64) -> Vec<Vec<Value>> {
    let mut homes = FxHashMap::default();
    let mut declared = FxHashMap::default();
    let mut imports = vec![Vec::new(); stretches.len()];
    for (task, (stretch, imports)) in stretches.iter().zip(&mut imports).enumerate() {
        for stmt in stretch.stmts {
            homes.extend(stmt.results.iter().map(|&result| (result, task)));
            if let Op::Declare(buffer) = stmt.op {
                declared.insert(buffer, task);
            }
            stmt.uses(&mut |value| imports.extend(homes.get(&value).filter(|&&home| home != task).map(|_| value)));
            stmt.walk(&mut |inner| {
                if let Some((buffer, _)) = inner.op.access()
                    && declared.get(&buffer).is_some_and(|&home| home != task)
                    && module.buffer(buffer).storage == Storage::Local
                {
                    move_to_frame(module, buffer, frame_bytes);
                }
            });
        }
        imports.sort_unstable();
        imports.dedup();
    }
    imports
}

/// Builds a task, which loads its `imports` from their `cells` and stores the values that later tasks need.
fn task(module: &mut Module, stretch: &Stretch, imports: &[Value], cells: &FxHashMap<Value, Buffer>) -> Stmt {
    let loc = stretch.stmts[0].loc;
    let mut b = Builder::new(module, loc);
    for value in imports {
        let loaded = b.load(cells[value], &[b.zero]);
        b.replace(&[*value], &[loaded]);
    }
    for stmt in stretch.stmts {
        if !matches!(stmt.op, Op::Declare(buffer) if b.buffer(buffer).storage != Storage::Local) {
            b.inline_stmts(&mut (), std::slice::from_ref(stmt));
        }
        for result in stmt.results.iter().filter(|result| cells.contains_key(result)) {
            let value = b.new_value(*result);
            b.store(cells[result], &[b.zero], value);
        }
    }
    Stmt { regions: vec![b.finish()], ..Stmt::new(Op::Task(stretch.decides), &[], &[], loc) }
}

/// Puts the `tasks` where the stretches of `stmts` were, and leaves out those that are empty.
fn assemble(stmts: &[Stmt], tasks: &mut impl Iterator<Item = Stmt>) -> Region {
    let mut region = Region::default();
    for stmts in cut(stmts) {
        region.stmts.extend(match stmts[0].op {
            Op::Repeat(flag) => {
                let regions = vec![assemble(&stmts[0].regions[0].stmts, tasks)];
                Some(Stmt { regions, ..Stmt::new(Op::Repeat(flag), &stmts[0].args, &[], stmts[0].loc) })
            }
            _ => tasks.next().filter(|task| !task.regions[0].stmts.is_empty()),
        });
    }
    region
}
