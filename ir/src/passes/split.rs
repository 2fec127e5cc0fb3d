//! Splits a kernel into what the host computes, its parallel loops, and the serial stretches
//! between them. What passes from one task to another goes through the frame.

use rustc_hash::FxHashMap;

use crate::builder::Builder;
use crate::{Buffer, BufferData, Count, Def, HostProgram, Loc, Module, Op, Region, Stmt, Storage, Task, Value};

/// Moves the top-level statements that need only the arguments into `host`.
pub(crate) fn hoist_to_host(module: &mut Module, body: &Region, host: &mut HostProgram) -> Region {
    let (mut b, mut printed) = (Builder::new(module, Loc::default()), false);
    for stmt in &body.stmts {
        printed |= b.can_print(stmt);
        let args = b.new_values(&stmt.args);
        let known = args.iter().all(|&arg| b.is_global(arg)) && b.is_reachable();
        if let Op::Parallel(_) = stmt.op {
            host.extents.extend(args.iter().filter_map(|&arg| b.as_input(arg)));
        }
        match stmt.op {
            Op::Pure(op) if known => {
                let ty = b.ty(stmt.results[0]);
                let input = host.compute(&mut b, op, &args, ty);
                b.replace(&stmt.results, &[input]);
            }
            Op::Check(site) if known && !printed => host.check(&b, site, &args),
            _ => b.inline_stmts(&mut (), std::slice::from_ref(stmt)),
        }
    }
    host.shapes = b.buffers().flat_map(BufferData::shape_registers).collect();
    for registers in [&mut host.shapes, &mut host.extents] {
        registers.sort_unstable();
        registers.dedup();
    }
    b.finish()
}

/// Places a buffer at the end of a frame of `bytes`.
pub(crate) fn move_to_frame(module: &mut Module, buffer: Buffer, bytes: &mut u64) {
    module.buffer_mut(buffer).storage = Storage::Frame(*bytes);
    *bytes += module.buffer(buffer).bytes().max(1).next_multiple_of(8);
}

pub(crate) fn into_tasks(module: &mut Module, body: &Region, frame_bytes: &mut u64) -> Vec<Task> {
    let is_loop = |stmt: &Stmt| matches!(stmt.op, Op::Parallel(_));
    let groups: Vec<&[Stmt]> = body.stmts.chunk_by(|a, b| !is_loop(a) && !is_loop(b)).collect();
    let (mut homes, mut declared) = (FxHashMap::default(), FxHashMap::default());
    let mut cells: FxHashMap<Value, Buffer> = FxHashMap::default();
    let mut imports = vec![Vec::new(); groups.len()];
    for (task, stmt) in groups.iter().enumerate().flat_map(|(task, group)| group.iter().map(move |stmt| (task, stmt))) {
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
    let tasks = groups.iter().zip(&imports).map(|(group, imports)| task(module, group, imports, &cells));
    tasks.filter(|task| !task.body.stmts.is_empty()).collect()
}

fn task(module: &mut Module, stmts: &[Stmt], imports: &[Value], cells: &FxHashMap<Value, Buffer>) -> Task {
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
    Task { body: b.finish(), count }
}
