//! Splits a kernel into what the host computes, its parallel loops, and the serial stretches
//! between them. What passes from one task to another goes through the frame.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::builder::Builder;
use crate::{Buffer, BufferData, Count, Def, Flow, HostProgram, Loc, Module, Op, Region, Stmt, Storage, Task, Value};

/// Moves the top-level statements that need only the arguments into `host`.
pub(crate) fn hoist_to_host(module: &mut Module, body: &Region, host: &mut HostProgram) -> Region {
    let mut b = Builder::new(module, Loc::default());
    hoist(&mut b, &body.stmts, host, true);
    host.shapes = b.buffers().flat_map(BufferData::shape_registers).collect();
    for registers in [&mut host.shapes, &mut host.extents] {
        registers.sort_unstable();
        registers.dedup();
    }
    b.finish()
}

/// A check can move only while `certain`: it is sure to be reached, and nothing has printed.
fn hoist(b: &mut Builder, stmts: &[Stmt], host: &mut HostProgram, mut certain: bool) {
    for stmt in stmts {
        certain &= !b.can_print(stmt);
        let args = b.new_values(&stmt.args);
        let known = args.iter().all(|&arg| b.is_global(arg)) && b.is_reachable();
        if let Op::Parallel(_) = stmt.op {
            host.extents.extend(args.iter().filter_map(|&arg| b.as_input(arg)));
        }
        match stmt.op {
            Op::Pure(op) if known => {
                let ty = b.ty(stmt.results[0]);
                let input = host.compute(b, op, &args, ty);
                b.replace(&stmt.results, &[input]);
            }
            Op::Check(site) if known && certain => host.check(b, site, &args),
            Op::Repeat(flag) => {
                b.open(&[]);
                hoist(b, &stmt.regions[0].stmts, host, false);
                let region = b.close(&[]);
                b.loc = stmt.loc;
                b.add_stmt(Op::Repeat(flag), &[], vec![region], &[]);
            }
            _ => b.inline_stmts(&mut (), std::slice::from_ref(stmt)),
        }
    }
}

/// Places a buffer at the end of a frame of `bytes`.
pub(crate) fn move_to_frame(module: &mut Module, buffer: Buffer, bytes: &mut u64) {
    module.buffer_mut(buffer).storage = Storage::Frame(*bytes);
    *bytes += module.buffer(buffer).bytes().max(1).next_multiple_of(8);
}

/// The statements of one task.
struct Group<'r> {
    stmts: &'r [Stmt],
    decides: Option<Buffer>,
}

/// Adds the groups of some statements, and returns their order.
fn group<'r>(module: &mut Module, stmts: &'r [Stmt], groups: &mut Vec<Group<'r>>, frame_bytes: &mut u64) -> Vec<Flow> {
    let is_serial = |stmt: &Stmt| !matches!(stmt.op, Op::Parallel(_) | Op::Repeat(_));
    let mut flow = Vec::new();
    for stmts in stmts.chunk_by(|a, b| is_serial(a) && is_serial(b)) {
        let Op::Repeat(flag) = stmts[0].op else {
            flow.push(Flow::Run(groups.len()));
            groups.push(Group { stmts, decides: None });
            continue;
        };
        // Flattening sets the flag just before the loop and at its end, unless a fault is certain there.
        let mark = |groups: &mut [Group]| groups.last_mut().into_iter().for_each(|last| last.decides = Some(flag));
        let offset = *frame_bytes;
        move_to_frame(module, flag, frame_bytes);
        mark(groups);
        flow.push(Flow::Repeat(offset, group(module, &stmts[0].regions[0].stmts, groups, frame_bytes)));
        mark(groups);
    }
    flow
}

/// Gives the steps new numbers: any count of them for each old one.
pub(crate) fn renumber(flow: &[Flow], numbers: &[Range<usize>]) -> Vec<Flow> {
    let step = |step: &Flow| match step {
        Flow::Run(old) => numbers[*old].clone().map(Flow::Run).collect(),
        Flow::Repeat(flag, body) => vec![Flow::Repeat(*flag, renumber(body, numbers))],
    };
    flow.iter().flat_map(step).collect()
}

pub(crate) fn into_tasks(module: &mut Module, body: &Region, frame_bytes: &mut u64) -> (Vec<Task>, Vec<Flow>) {
    let mut groups = Vec::new();
    let flow = group(module, &body.stmts, &mut groups, frame_bytes);
    let mut homes = FxHashMap::default();
    let mut declared = FxHashMap::default();
    let mut cells: FxHashMap<Value, Buffer> = FxHashMap::default();
    let mut imports = vec![Vec::new(); groups.len()];
    for (task, stmt) in
        groups.iter().enumerate().flat_map(|(task, group)| group.stmts.iter().map(move |stmt| (task, stmt)))
    {
        homes.extend(stmt.results.iter().map(|&result| (result, task)));
        if let Op::Declare(buffer) = stmt.op {
            declared.insert(buffer, task);
        }
        stmt.uses(&mut |value| imports[task].extend(homes.get(&value).filter(|&&home| home != task).map(|_| value)));
        stmt.walk(&mut |inner| {
            if let Some((buffer, _)) = inner.op.access()
                && declared.get(&buffer).is_some_and(|&home| home != task)
                && module.buffer(buffer).storage == Storage::Local
            {
                move_to_frame(module, buffer, frame_bytes);
            }
        });
    }
    for values in &mut imports {
        values.sort_unstable();
        values.dedup();
        for &value in values.iter() {
            cells.entry(value).or_insert_with(|| {
                let cell = module.add_buffer("value", module.ty(value), &[], Storage::Local);
                move_to_frame(module, cell, frame_bytes);
                cell
            });
        }
    }
    let mut tasks = Vec::new();
    let mut numbers = Vec::new();
    for (group, imports) in groups.iter().zip(&imports) {
        let first = tasks.len();
        tasks.extend(Some(task(module, group, imports, &cells)).filter(|task| !task.body.stmts.is_empty()));
        numbers.push(first..tasks.len());
    }
    (tasks, renumber(&flow, &numbers))
}

fn task(module: &mut Module, group: &Group, imports: &[Value], cells: &FxHashMap<Value, Buffer>) -> Task {
    let &Group { stmts, decides } = group;
    let parallel = matches!(stmts[0].op, Op::Parallel(_)).then(|| stmts[0].args[0]);
    let count =
        parallel.map(|count| match (module.def(count), cells.get(&count).map(|&cell| &module.buffer(cell).storage)) {
            (Def::Const(count), _) => Count::Const(count.bits()),
            (Def::Input(register), _) => Count::Register(*register),
            (_, Some(Storage::Frame(offset))) => Count::Frame(*offset),
            _ => unreachable!("a loop's count comes from an earlier task"),
        });
    let mut b = Builder::new(module, stmts[0].loc);
    let zero = b.constant(0u64);
    for value in imports {
        let loaded = b.load(cells[value], &[zero]);
        b.replace(&[*value], &[loaded]);
    }
    for stmt in stmts {
        if !matches!(stmt.op, Op::Declare(buffer) if b.buffer(buffer).storage != Storage::Local) {
            b.inline_stmts(&mut (), std::slice::from_ref(stmt));
        }
        for result in stmt.results.iter().filter(|result| cells.contains_key(result)) {
            let value = b.new_value(*result);
            b.store(cells[result], &[zero], value);
        }
    }
    Task { body: b.finish(), count, decides }
}
