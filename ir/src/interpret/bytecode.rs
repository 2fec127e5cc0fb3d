//! Flattens regions into instructions with jumps, so that a thread can pause at a barrier.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::{Dependence, Interval, affine};
use crate::{
    Buffer, Collective, Const, Def, Exit, KernelIr, Label, LaunchParam, Loc, Module, Narrow, NarrowOperation, Op, Pure,
    Region, Rmw, Site, Stmt, Storage, Trust, Value,
};

/// A position among a thread's values.
pub(super) type Cell = usize;

/// A parallel loop. Its body follows it.
#[derive(Debug)]
pub(super) struct Fork {
    pub args: Vec<Cell>,
    pub params: Vec<Cell>,
    pub block_dim: Option<u64>,
    pub has_barrier: bool,
    pub is_independent: bool,
    /// The buffers that it can change. No race is possible in any other.
    pub written: FxHashSet<Buffer>,
    /// The instruction after its body.
    pub after: usize,
}

/// A collective, with its operands and results.
#[derive(Debug)]
pub(super) struct Exchange {
    pub collective: Collective,
    pub args: Vec<Cell>,
    pub results: Vec<Cell>,
}

/// A load, a store or an update.
#[derive(Debug)]
pub(super) struct Access {
    pub op: Op,
    pub args: Vec<Cell>,
    pub result: Option<Cell>,
    /// Whether it adds a float to a sum that nothing looks at until its parallel loop has ended.
    pub sums: bool,
}

#[derive(Debug)]
pub(super) enum Instruction {
    Pure(Pure, Vec<Cell>, Cell),
    /// Copies values from cell to cell. The pairs of a source and a destination are all copied at once.
    Copy(Vec<(Cell, Cell)>),
    Jump(usize),
    JumpUnless(Cell, usize),
    Check(Site, Vec<Cell>),
    Declare(Buffer),
    /// Fills a shared buffer with zeros.
    Clear(Buffer),
    /// Gives the number of the thread in its block.
    Thread(Cell),
    /// Tests that the narrow form of an operation is right for these operands.
    TestNarrow(Pure, Vec<Cell>, NarrowOperation),
    /// Tests that a value which has been narrowed lies in an interval.
    TestWithin(Cell, Interval),
    /// Starts an iteration of the loop that declares this shared buffer, and so gives the thread a new instance of the
    /// buffer.
    Renew(Buffer),
    Access(Access),
    /// Waits for the block, and perhaps then exchanges values.
    Meet(Option<Exchange>),
    Fork(Fork),
    /// Stands for an operation of a GPU stage that the interpreter does not have.
    Unsupported,
    End,
}

#[derive(Debug, Default)]
pub(super) struct Bytecode {
    pub instructions: Vec<(Instruction, Loc)>,
    /// The shared buffers that start as zeros. What any other shared buffer holds is unspecified until it is written.
    pub zeroed: FxHashSet<Buffer>,
    /// The constant that each cell starts as, and the launch parameter that it is loaded from instead, if any.
    initial: Vec<(Const, Option<LaunchParam>)>,
}

/// Turns regions into [`Bytecode`].
struct Flattener<'m> {
    module: &'m Module,
    code: Bytecode,
    cells: FxHashMap<Value, Cell>,
    /// The results of each open block, and the jumps to its end.
    blocks: FxHashMap<Label, (Vec<Value>, Vec<usize>)>,
    /// The accumulations of the current parallel loop.
    accumulations: FxHashSet<*const Stmt>,
    loc: Loc,
    /// The line of the call whose function is being flattened.
    call: Option<Loc>,
}

impl Bytecode {
    /// Flattens a kernel. A stage becomes the body of a parallel loop that has one block.
    pub fn new(kernel: &KernelIr) -> Self {
        let mut flattener = Flattener {
            module: &kernel.module,
            code: Self::default(),
            cells: FxHashMap::default(),
            blocks: FxHashMap::default(),
            accumulations: FxHashSet::default(),
            loc: Loc::default(),
            call: None,
        };
        if kernel.form.is_stage() {
            let threads = u64::from(kernel.grid.threads);
            let count = flattener.new_cell(threads.into(), None);
            flattener.fork(vec![count], Some(threads), Trust::Nothing, &kernel.body);
        } else {
            flattener.region(&kernel.body, &[]);
        }
        flattener.push(Instruction::End);
        flattener.code
    }

    pub fn initial_values(&self, launch_params: &[u64]) -> Vec<Const> {
        let value = |&(value, launch_param): &(Const, Option<LaunchParam>)| {
            launch_param.map_or(value, |launch_param| Const::from_bits(value.ty(), launch_params[launch_param.index()]))
        };
        self.initial.iter().map(value).collect()
    }
}

impl Flattener<'_> {
    fn new_cell(&mut self, value: Const, launch_param: Option<LaunchParam>) -> Cell {
        self.code.initial.push((value, launch_param));
        self.code.initial.len() - 1
    }

    fn cell(&mut self, value: Value) -> Cell {
        if let Some(&cell) = self.cells.get(&value) {
            return cell;
        }
        let launch_param =
            if let Def::Input(launch_param) = self.module.def(value) { Some(*launch_param) } else { None };
        let cell =
            self.new_cell(self.module.as_const(value).unwrap_or(Const::int(self.module.ty(value), 0)), launch_param);
        *self.cells.entry(value).or_insert(cell)
    }

    fn all(&mut self, values: &[Value]) -> Vec<Cell> {
        values.iter().map(|&value| self.cell(value)).collect()
    }

    /// Appends an instruction, and returns its position.
    fn push(&mut self, instruction: Instruction) -> usize {
        self.code.instructions.push((instruction, self.loc));
        self.code.instructions.len() - 1
    }

    fn copy(&mut self, from: &[Value], to: &[Value]) {
        if !from.is_empty() {
            let moves = self.all(from).into_iter().zip(self.all(to)).collect();
            self.push(Instruction::Copy(moves));
        }
    }

    /// Points the earlier jump at position `jump` to the instruction that is added next.
    fn land(&mut self, jump: usize) {
        let here = self.code.instructions.len();
        if let Instruction::Jump(target)
        | Instruction::JumpUnless(_, target)
        | Instruction::Fork(Fork { after: target, .. }) = &mut self.code.instructions[jump].0
        {
            *target = here;
        }
    }

    fn region(&mut self, region: &Region, receivers: &[Value]) {
        region.stmts.iter().for_each(|stmt| self.stmt(stmt));
        match &region.exit {
            Exit::Yield(values) => self.copy(values, receivers),
            Exit::Break(label, values) => {
                self.copy(values, &self.blocks[label].0.clone());
                let jump = self.push(Instruction::Jump(0));
                self.blocks.entry(*label).or_default().1.push(jump);
            }
            Exit::Stop => _ = self.push(Instruction::End),
        }
    }

    fn stmt(&mut self, stmt: &Stmt) {
        self.loc = self.call.unwrap_or(stmt.loc);
        self.test_narrowing(stmt);
        let args = self.all(&stmt.args);
        let results = self.all(&stmt.results);
        match &stmt.op {
            Op::Assume | Op::Cold | Op::Uniform(_) => {}
            Op::DeclareShared(buffer) => _ = self.code.zeroed.insert(*buffer),
            Op::Clear(buffer) => _ = self.push(Instruction::Clear(*buffer)),
            Op::Thread => _ = self.push(Instruction::Thread(results[0])),
            // There is one group, and every cell starts as 0.
            Op::Group => {}
            // The lanes take turns, so one is active.
            Op::Greatest => self.copy(&stmt.args, &stmt.results),
            Op::Call(callee) => {
                let body = &self.module.function(*callee).body;
                self.call = Some(self.loc);
                self.copy(&stmt.args, &body.params);
                self.region(body, &stmt.results);
                self.call = None;
            }
            Op::Task(_) => self.region(&stmt.regions[0], &[]),
            &Op::Repeat(flag) => self.repeat(flag, &stmt.regions[0]),
            Op::Pure(op) => _ = self.push(Instruction::Pure(*op, args, results[0])),
            Op::Declare(buffer) => _ = self.push(Instruction::Declare(*buffer)),
            Op::Check(site) => _ = self.push(Instruction::Check(*site, args)),
            Op::Barrier => _ = self.push(Instruction::Meet(None)),
            &Op::Collective(collective) => {
                _ = self.push(Instruction::Meet(Some(Exchange { collective, args, results })))
            }
            Op::If => {
                let to_else = self.push(Instruction::JumpUnless(args[0], 0));
                self.region(&stmt.regions[0], &stmt.results);
                let to_end = self.push(Instruction::Jump(0));
                self.land(to_else);
                self.region(&stmt.regions[1], &stmt.results);
                self.land(to_end);
            }
            Op::Block(label) => {
                self.blocks.insert(*label, (stmt.results.to_vec(), Vec::new()));
                self.region(&stmt.regions[0], &stmt.results);
                self.blocks.remove(label).unwrap_or_default().1.into_iter().for_each(|jump| self.land(jump));
            }
            Op::Loop => {
                let body = &stmt.regions[0];
                self.copy(&stmt.args, &body.params);
                let head = self.code.instructions.len();
                self.renew_shared(body);
                self.region(body, &body.params);
                self.push(Instruction::Jump(head));
            }
            Op::For => {
                let zero = self.new_cell(0u64.into(), None);
                self.counted(stmt, [zero, args[0]], &stmt.args[1..]);
            }
            // The lanes take turns.
            Op::Lanes(_) => self.counted(stmt, [args[0], args[1]], &[]),
            Op::Parallel(info) => {
                self.accumulations = Dependence::new(self.module, stmt).accumulations();
                self.fork(args, info.block_dim, info.trust, &stmt.regions[0]);
            }
            Op::Differentiate(_) | Op::Threads | Op::BarrierAny | Op::SubgroupBarrier | Op::Shuffle | Op::Ballot => {
                _ = self.push(Instruction::Unsupported)
            }
            op @ (Op::Load(buffer)
            | Op::Peek(buffer)
            | Op::AtomicLoad(buffer)
            | Op::Store(buffer)
            | Op::Update(buffer, _)
            | Op::Atomic(buffer, _)
            | Op::Scatter(buffer, ..)
            | Op::CompareExchange(buffer)) => {
                let data = self.module.buffer(*buffer);
                let adds = matches!(op, Op::Update(_, Rmw::Add | Rmw::Sub) | Op::Atomic(_, Rmw::Add));
                let unseen = matches!(data.storage, Storage::Local | Storage::Frame(_))
                    || self.accumulations.contains(&std::ptr::from_ref(stmt));
                let sums = adds && data.ty.is_float() && unseen;
                self.push(Instruction::Access(Access { op: op.clone(), args, result: results.first().copied(), sums }));
            }
        }
    }

    fn fork(&mut self, args: Vec<Cell>, block_dim: Option<u64>, trust: Trust, body: &Region) {
        let params = self.all(&body.params);
        let mut written = FxHashSet::default();
        body.walk(&mut |inner| written.extend(inner.op.written()));
        let has_barrier = body.any(&|inner| inner.op.gathers_block());
        let is_independent = trust == Trust::Independent;
        let fork = Fork { args, params, block_dim, has_barrier, is_independent, written, after: 0 };
        let fork = self.push(Instruction::Fork(fork));
        self.region(body, &[]);
        self.push(Instruction::End);
        self.land(fork);
    }

    fn repeat(&mut self, flag: Buffer, body: &Region) {
        let [zero, again] = [0u64.into(), false.into()].map(|value| self.new_cell(value, None));
        let load = Access { op: Op::Load(flag), args: vec![zero], result: Some(again), sums: false };
        let head = self.push(Instruction::Access(load));
        let exit = self.push(Instruction::JumpUnless(again, 0));
        self.region(body, &[]);
        self.push(Instruction::Jump(head));
        self.land(exit);
    }

    /// Adds a test of what the pass `narrow` has claimed about a statement.
    fn test_narrowing(&mut self, stmt: &Stmt) {
        const NATURAL: Interval = Interval(0, i32::MAX as i64);
        let test = match (stmt.attributes.narrow, &stmt.op) {
            (Some(Narrow::Operation(narrow)), Op::Pure(op)) => {
                Instruction::TestNarrow(*op, self.all(&stmt.args), narrow)
            }
            (Some(Narrow::Counter(most)), _) => {
                Instruction::TestWithin(self.cell(stmt.args[0]), most.map_or(NATURAL, |most| Interval(0, most.into())))
            }
            (Some(Narrow::LaneOffsets), _) => Instruction::TestWithin(self.cell(stmt.index()[0]), NATURAL),
            (Some(Narrow::Offset { terms, signed, scaled }), _) => {
                let (start, _) = affine::split_last_terms(self.module, stmt.index()[0], terms.into());
                let start =
                    if scaled { affine::scaled_index(self.module, start).map_or(start, |it| it.0) } else { start };
                Instruction::TestWithin(self.cell(start), if signed { Interval::I32 } else { NATURAL })
            }
            _ => return,
        };
        self.push(test);
    }

    /// Renews the shared buffers that a loop's body declares outside its inner loops. That is done ahead of any branch,
    /// so that the threads of a block agree on which iteration has which instance of a buffer.
    fn renew_shared(&mut self, body: &Region) {
        for stmt in &body.stmts {
            match stmt.op {
                Op::DeclareShared(buffer) => _ = self.push(Instruction::Renew(buffer)),
                Op::If | Op::Block(_) => stmt.regions.iter().for_each(|region| self.renew_shared(region)),
                _ => {}
            }
        }
    }

    /// Flattens a loop whose counter runs from `start` to `end`, and whose carried values start as `initial`.
    fn counted(&mut self, stmt: &Stmt, [start, end]: [Cell; 2], initial: &[Value]) {
        let body = &stmt.regions[0];
        let counter = self.cell(body.params[0]);
        let carried = &body.params[1..];
        let [one, more] = [1u64.into(), false.into()].map(|value| self.new_cell(value, None));
        self.push(Instruction::Copy(vec![(start, counter)]));
        self.copy(initial, carried);
        let head = self.push(Instruction::Pure(Pure::Lt, vec![counter, end], more));
        let exit = self.push(Instruction::JumpUnless(more, 0));
        self.renew_shared(body);
        self.region(body, carried);
        self.push(Instruction::Pure(Pure::Add, vec![counter, one], counter));
        self.push(Instruction::Jump(head));
        self.land(exit);
        self.copy(carried, &stmt.results);
    }
}
