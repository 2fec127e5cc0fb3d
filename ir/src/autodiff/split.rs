//! Cuts a kernel into *pieces*, which the runtime launches one by one so that it can save arrays between them.
//!
//! A piece is a parallel loop or a stretch of serial code. Values and variables pass from one piece to another through
//! the *frame*, which here is one more array. It has a twin and is saved like any other. A value that depends only on
//! the arguments is computed again by each piece that uses it.
//!
//! The host runs the loops around parallel loops, and passes the number of the round as a launch parameter.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::formula::Formula;
use crate::builder::{Builder, Rewrite};
use crate::lower::Lowered;
use crate::passes::{dead_code, run_early};
use crate::{
    ArrayLayout, Buffer, Channel, CompileError, Def, KernelIr, LaunchParam, Location, Module, Op, Outlook, Region,
    Scalar, Stmt, Storage, Value,
};

/// A kernel as pieces.
pub struct Split {
    /// The kernel's module and description. It has a body only if it has not been cut.
    pub(super) kernel: Lowered,
    /// The launch parameter of each array's address. The frame is the last, if there is one.
    pub arrays: Vec<LaunchParam>,
    /// The size of the frame, or 0 if there is none.
    pub frame_bytes: u64,
    /// The pieces, in the order of the code.
    pub pieces: Vec<Piece>,
    /// The order in which they run.
    pub steps: Vec<Step>,
}

/// A parallel loop, or serial code.
pub struct Piece {
    /// Its code. Before a parallel loop, that only computes values and loads them from the frame.
    pub(super) body: Region,
    /// The line of its loop, or else of its first statement.
    pub location: Location,
    /// The arrays that it accesses, by their positions in [`Split::arrays`].
    pub used: Vec<usize>,
    /// The arrays that it writes, each with the slab that holds all those writes if the host can tell one.
    pub written: Vec<(usize, Option<Slab>)>,
}

/// The elements of an array that have some indices on one axis, such as row `t + 1` of a history.
pub struct Slab {
    /// The axis.
    pub axis: usize,
    indices: Vec<Formula>,
}

impl Slab {
    /// Returns a range that has all the indices of a launch, on an axis of this `extent`.
    pub fn range(&self, launch_params: &[u64], extent: u64) -> Range<u64> {
        let indices = self.indices.iter().map(|index| index.eval(launch_params)).filter(|&index| index < extent);
        indices.map(|index| index..index + 1).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
    }
}

/// One step in the order of the pieces.
pub enum Step {
    /// The piece with this number runs.
    Run(usize),
    /// Some steps run again and again.
    Repeat(Rounds),
}

/// A loop around pieces.
pub struct Rounds {
    /// The launch parameter that takes the number of the round.
    pub round: LaunchParam,
    /// The most rounds, if the host can tell.
    pub most: Option<Formula>,
    /// The offset of the byte in the frame that says whether another round follows, unless `most` rounds always run.
    pub flag: Option<u64>,
    /// The steps of a round.
    pub body: Vec<Step>,
}

impl Split {
    /// Cuts a kernel whose arrays have their addresses in the launch parameters `arrays`. If the kernel is for a GPU, a
    /// piece does nothing after its loop has ended, so the host need not wait for the loop's flag.
    ///
    /// # Errors
    /// If the kernel is refused.
    pub fn new(mut kernel: Lowered, mut arrays: Vec<LaunchParam>) -> Result<Self, CompileError> {
        let mut code = KernelIr::new(kernel.clone(), Outlook { is_cautious: true, ..Outlook::default() });
        for pass in ["flatten", "unroll", "mem2reg", "mem2reg", "reuse-loads", "recognize-updates", "check-reductions"]
        {
            run_early(pass, &mut code)?;
            dead_code::remove(&code.module, &mut code.body);
        }
        let mut rounds = CountOnHost { next: kernel.first_free, params: FxHashMap::default() };
        code.body = code.rewritten(&mut rounds);
        dead_code::remove(&code.module, &mut code.body);

        let mut module = code.module;
        let mut cutter =
            Cutter { rounds: rounds.params, guards: kernel.options.is_gpu, stretches: Vec::new(), flags: Vec::new() };
        let mut steps = cutter.cut(&module, &code.body.stmts, None);
        let frame = Frame::new(&mut module, &cutter, rounds.next);
        place_flags(&mut steps, &mut cutter.flags.iter().map(|flag| frame.offsets[flag]));
        arrays.extend((frame.bytes > 0).then_some(rounds.next));
        let pieces = cutter.stretches.iter().map(|stretch| {
            let body = frame.piece(&mut module, stretch);
            Piece::new(&module, body, &arrays)
        });
        let pieces = pieces.collect();
        kernel.first_free = LaunchParam(rounds.next.0 + 1);
        (kernel.module, kernel.body, kernel.loops) = (module, Region::default(), Vec::new());
        Ok(Self { kernel, arrays, frame_bytes: frame.bytes, pieces, steps })
    }

    /// Returns a kernel as one piece, which can only be run, and has no derivative.
    pub fn whole(kernel: Lowered, arrays: Vec<LaunchParam>) -> Self {
        let pieces = vec![Piece::new(&kernel.module, kernel.body.clone(), &arrays)];
        Self { kernel, arrays, frame_bytes: 0, pieces, steps: vec![Step::Run(0)] }
    }

    /// Returns the number of launch parameters that a piece takes.
    pub fn launch_params(&self) -> usize {
        self.kernel.first_free.index()
    }

    /// Returns the type and the byte offset of each float in the frame.
    pub fn frame_floats(&self) -> Vec<(Scalar, u64)> {
        let frame = self.arrays.last().filter(|_| self.frame_bytes > 0);
        let mut floats = Vec::new();
        for (_, data) in self.kernel.module.buffers().filter(|(_, data)| data.ty.is_float()) {
            if let Storage::Array { base, channel, .. } = &data.storage
                && Some(base) == frame
            {
                floats.extend((0..data.scalar_count()).map(|k| (data.ty, channel.offset + k * data.ty.bytes())));
            }
        }
        floats
    }

    /// Returns the whole kernel's description.
    pub fn kernel(&self) -> &Lowered {
        &self.kernel
    }
}

/// Returns the position among `arrays` of the array that `buffer` is in.
pub(super) fn array_of(module: &Module, arrays: &[LaunchParam], buffer: Buffer) -> Option<usize> {
    let Storage::Array { base, .. } = module.buffer(buffer).storage else { return None };
    arrays.iter().position(|&own| own == base)
}

impl Piece {
    fn new(module: &Module, body: Region, arrays: &[LaunchParam]) -> Self {
        let mut used = BTreeSet::new();
        let mut writes: BTreeMap<usize, Vec<&Stmt>> = BTreeMap::new();
        body.walk(&mut |stmt| {
            let Some(array) = stmt.op.access().and_then(|(buffer, _)| array_of(module, arrays, buffer)) else { return };
            used.insert(array);
            if stmt.op.written().is_some() {
                writes.entry(array).or_default().push(stmt);
            }
        });
        let slab = |writes: &[&Stmt]| {
            (0..module.element_of(writes[0]).0.len()).find_map(|axis| {
                let indices: BTreeSet<Value> = writes.iter().map(|write| write.index()[axis]).collect();
                Some(Slab {
                    axis,
                    indices: indices.into_iter().map(|at| Formula::of(module, at)).collect::<Option<_>>()?,
                })
            })
        };
        let written = writes.into_iter().map(|(array, writes)| (array, slab(&writes))).collect();
        let shown = body.stmts.iter().find(|stmt| stmt.has_parallel()).or(body.stmts.first());
        let location = module.location(shown.map_or(Default::default(), |stmt| stmt.loc));
        Self { location, used: used.into_iter().collect(), written, body }
    }
}

/// The rewrite that takes the counter of each repeat from a launch parameter.
struct CountOnHost {
    next: LaunchParam,
    /// The launch parameter of each new repeat, by its flag.
    params: FxHashMap<Buffer, LaunchParam>,
}

impl Rewrite for CountOnHost {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let Op::Repeat(mut flag) = stmt.op else { return b.copy_stmt(self, stmt, args) };
        let round = self.next;
        self.next.0 += 1;
        let mut stmts = &stmt.regions[0].stmts[..];
        if let ([least, most], [counter, rest @ ..]) = (args, stmts)
            && matches!(counter.op, Op::Load(buffer) if b.buffer(buffer).name == "round")
        {
            let input = b.input(Scalar::U64, round);
            b.replace(&counter.results, &[input]);
            stmts = rest;
            // With a flag that nothing sets, the code that set the old one is dead.
            if least == most && Formula::of(b, *most).is_some() {
                flag = b.add_buffer("always", Scalar::Bool, &[], Storage::Record);
            }
        }
        self.params.insert(flag, round);
        b.open(&[]);
        b.inline_stmts(self, stmts);
        let body = b.close(&[]);
        b.loc = stmt.loc;
        b.add_stmt(Op::Repeat(flag), args, vec![body], &[])
    }
}

/// The statements of one piece.
struct Stretch<'a> {
    stmts: Vec<&'a Stmt>,
    /// The flag that must be set for it to do anything.
    guard: Option<Buffer>,
}

struct Cutter<'a> {
    rounds: FxHashMap<Buffer, LaunchParam>,
    guards: bool,
    stretches: Vec<Stretch<'a>>,
    /// The flags that the host may read, in the order of their loops.
    flags: Vec<Buffer>,
}

impl<'a> Cutter<'a> {
    fn cut(&mut self, module: &Module, stmts: &'a [Stmt], guard: Option<Buffer>) -> Vec<Step> {
        let mut steps = Vec::new();
        let mut serial: Vec<&Stmt> = Vec::new();
        let end = |this: &mut Self, steps: &mut Vec<Step>, stmts: Vec<&'a Stmt>| {
            if stmts.iter().any(|stmt| !matches!(stmt.op, Op::Declare(_) | Op::Assume | Op::Cold)) {
                steps.push(Step::Run(this.stretches.len()));
                this.stretches.push(Stretch { stmts, guard });
            }
        };
        for stmt in stmts {
            match stmt.op {
                Op::Pure(_) if Formula::of(module, stmt.results[0]).is_some() => {}
                Op::Parallel(_) => {
                    // Mere checks share the launch of the loop, unless they would have to be guarded.
                    let is_check =
                        |own: &&Stmt| matches!(own.op, Op::Check(_) | Op::Assume | Op::Cold | Op::Declare(_));
                    if guard.is_some() || !serial.iter().all(is_check) {
                        end(self, &mut steps, std::mem::take(&mut serial));
                    }
                    serial.push(stmt);
                    end(self, &mut steps, std::mem::take(&mut serial));
                }
                Op::Repeat(flag) => {
                    end(self, &mut steps, std::mem::take(&mut serial));
                    let is_read = module.buffer(flag).storage == Storage::Local;
                    self.flags.extend(is_read.then_some(flag));
                    let most = stmt.args.last().and_then(|&most| Formula::of(module, most));
                    let inner =
                        if is_read && self.guards && (most.is_some() || guard.is_some()) { Some(flag) } else { guard };
                    let body = self.cut(module, &stmt.regions[0].stmts, inner);
                    steps.push(Step::Repeat(Rounds {
                        round: self.rounds[&flag],
                        most,
                        flag: is_read.then_some(0),
                        body,
                    }));
                }
                _ => serial.push(stmt),
            }
        }
        end(self, &mut steps, serial);
        steps
    }
}

/// Gives the loops that have flags their `offsets`, in order.
fn place_flags(steps: &mut [Step], offsets: &mut impl Iterator<Item = u64>) {
    for step in steps {
        if let Step::Repeat(rounds) = step {
            rounds.flag = rounds.flag.and_then(|_| offsets.next());
            place_flags(&mut rounds.body, offsets);
        }
    }
}

/// What passes between the pieces.
struct Frame {
    bytes: u64,
    offsets: FxHashMap<Buffer, u64>,
    /// The buffer of each value that does.
    cells: FxHashMap<Value, Buffer>,
}

/// Returns the values from outside that `stmts` use, in the order of their definitions.
fn imports(module: &Module, stmts: &[&Stmt]) -> BTreeSet<Value> {
    let mut used = BTreeSet::new();
    stmts.iter().for_each(|stmt| stmt.uses(&mut |value| used.extend((!module.is_global(value)).then_some(value))));
    for stmt in stmts {
        stmt.walk(&mut |inner| {
            let params = inner.regions.iter().flat_map(|region| &region.params);
            inner.results.iter().chain(params).for_each(|value| _ = used.remove(value));
        });
    }
    used
}

impl Frame {
    /// Moves what passes between the stretches to an array whose address is in `base`.
    fn new(module: &mut Module, cutter: &Cutter, base: LaunchParam) -> Self {
        let mut moved: BTreeSet<Buffer> = cutter.flags.iter().copied().collect();
        let mut cells = FxHashMap::default();
        for Stretch { stmts, .. } in &cutter.stretches {
            // The variables of a parallel loop's own piece are outer variables too.
            let is_parallel = stmts.iter().any(|stmt| stmt.has_parallel());
            let mut declared = FxHashSet::default();
            for stmt in stmts.iter().filter(|stmt| !(is_parallel && matches!(stmt.op, Op::Declare(_)))) {
                stmt.walk(&mut |inner| match (&inner.op, inner.op.access()) {
                    (&Op::Declare(buffer), _) => _ = declared.insert(buffer),
                    (_, Some((buffer, _))) if module.buffer(buffer).storage == Storage::Local => {
                        moved.extend((!declared.contains(&buffer)).then_some(buffer));
                    }
                    _ => {}
                });
            }
            for value in imports(module, stmts) {
                if Formula::of(module, value).is_none() && !cells.contains_key(&value) {
                    let cell = module.add_buffer("value", module.ty(value), &[], Storage::Local);
                    cells.insert(value, cell);
                    moved.insert(cell);
                }
            }
        }
        let mut bytes = 0;
        let mut offsets = FxHashMap::default();
        for &buffer in &moved {
            offsets.insert(buffer, bytes);
            bytes += module.buffer(buffer).bytes().max(1).next_multiple_of(8);
        }
        for buffer in moved {
            let data = module.buffer_mut(buffer);
            let stride = |axis: usize| data.dims[axis + 1..].iter().product::<u64>() * data.ty.bytes();
            let axes = (0..data.dims.len()).map(|axis| (data.dims[axis], stride(axis))).collect();
            let channel = Channel { ty: data.ty, offset: offsets[&buffer], axes };
            let layout = ArrayLayout { order: Default::default(), planar: false };
            data.storage = Storage::Array { base, layout, element: bytes, channel };
        }
        Self { bytes, offsets, cells }
    }

    /// Gives an old value from another piece its new value here.
    fn import(&self, b: &mut Builder, value: Value) -> Value {
        let new = match (self.cells.get(&value), b.def(value).clone()) {
            _ if b.new_value(value) != value => return b.new_value(value),
            (Some(&cell), _) => b.load(cell, &[]),
            (None, Def::Pure(op, args)) => {
                let args: Vec<Value> = args.iter().map(|&arg| self.import(b, arg)).collect();
                b.pure(op, &args)
            }
            _ => value,
        };
        b.replace(&[value], &[new]);
        new
    }

    fn piece(&self, module: &mut Module, Stretch { stmts, guard }: &Stretch) -> Region {
        let imports = imports(module, stmts);
        let mut b = Builder::new(module, stmts[0].loc);
        imports.into_iter().for_each(|value| _ = self.import(&mut b, value));
        let runs = guard.map_or(b.constant(true), |flag| b.load(flag, &[]));
        let copy = |b: &mut Builder| {
            for &stmt in stmts {
                if matches!(stmt.op, Op::Declare(buffer) if self.offsets.contains_key(&buffer)) {
                    continue;
                }
                b.inline_stmts(&mut (), std::slice::from_ref(stmt));
                for (&result, &cell) in stmt.results.iter().filter_map(|result| Some((result, self.cells.get(result)?)))
                {
                    b.store(cell, &[], b.new_value(result));
                }
            }
        };
        match (guard, &stmts[..]) {
            (Some(_), [parallel @ Stmt { op: Op::Parallel(_), .. }]) => {
                let mut args = b.new_values(&parallel.args);
                args[0] = b.select(runs, args[0], b.zero);
                b.loc = parallel.loc;
                b.copy_stmt(&mut (), parallel, &args);
            }
            _ => b.when(runs, copy),
        }
        b.finish()
    }
}
