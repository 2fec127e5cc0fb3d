//! Flattens regions into instructions with jumps, so that a thread can pause at a barrier.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::accumulations;
use crate::{
    Buffer, Collective, Const, Def, Exit, Label, Loc, Module, Op, Pure, Region, Register, Rmw, Scalar, Site, Stmt,
    Storage, Value,
};

/// A position among a thread's values.
pub(super) type Slot = usize;

/// A parallel loop. Its body follows it.
#[derive(Debug)]
pub(super) struct Fork {
    pub args: Vec<Slot>,
    pub params: Vec<Slot>,
    pub block_dim: Option<u64>,
    /// The buffers that it can change. No race is possible in any other.
    pub written: FxHashSet<Buffer>,
    /// The instruction after its body.
    pub after: usize,
}

/// A collective, with its operands and results.
#[derive(Debug)]
pub(super) struct Exchange {
    pub collective: Collective,
    pub args: Vec<Slot>,
    pub results: Vec<Slot>,
}

/// A load, a store or an update.
#[derive(Debug)]
pub(super) struct Access {
    pub op: Op,
    pub args: Vec<Slot>,
    pub result: Option<Slot>,
    /// Whether it adds a float to a sum that nothing looks at until its parallel loop has ended.
    pub sums: bool,
}

#[derive(Debug)]
pub(super) enum Instruction {
    Pure(Pure, Vec<Slot>, Slot),
    /// Pairs of a source and a destination, all copied at once.
    Copy(Vec<(Slot, Slot)>),
    Jump(usize),
    JumpUnless(Slot, usize),
    Check(Site, Vec<Slot>),
    Declare(Buffer),
    /// Starts a round of the loop that declares this shared buffer, and so gives the thread a new one.
    Renew(Buffer),
    Access(Access),
    /// Waits for the block, and perhaps then exchanges values.
    Meet(Option<Exchange>),
    Fork(Fork),
    End,
}

#[derive(Debug, Default)]
pub(super) struct Code {
    pub instructions: Vec<(Instruction, Loc)>,
    /// What each slot starts as, unless it is loaded from a register.
    initial: Vec<(Const, Option<Register>)>,
}

struct Flattener<'m> {
    module: &'m Module,
    code: Code,
    slots: FxHashMap<Value, Slot>,
    /// The results of each open block, and the jumps to its end.
    blocks: FxHashMap<Label, (Vec<Value>, Vec<usize>)>,
    /// Those of the current parallel loop.
    accumulations: FxHashSet<*const Stmt>,
    loc: Loc,
}

impl Code {
    pub fn new(module: &Module, body: &Region) -> Self {
        let (code, slots, blocks, accumulations, loc) = Default::default();
        let mut flattener = Flattener { module, code, slots, blocks, accumulations, loc };
        flattener.region(body, &[]);
        flattener.push(Instruction::End);
        flattener.code
    }

    pub fn initial_values(&self, registers: &[u64]) -> Vec<Const> {
        let value = |&(value, register): &(Const, Option<Register>)| {
            register.map_or(value, |register| Const::from_bits(value.ty(), registers[register.index()]))
        };
        self.initial.iter().map(value).collect()
    }
}

impl Flattener<'_> {
    fn new_slot(&mut self, value: Const, register: Option<Register>) -> Slot {
        self.code.initial.push((value, register));
        self.code.initial.len() - 1
    }

    fn slot(&mut self, value: Value) -> Slot {
        if let Some(&slot) = self.slots.get(&value) {
            return slot;
        }
        let register = if let Def::Input(register) = self.module.def(value) { Some(*register) } else { None };
        let slot = self.new_slot(self.module.as_const(value).unwrap_or(Const::int(self.module.ty(value), 0)), register);
        *self.slots.entry(value).or_insert(slot)
    }

    fn all(&mut self, values: &[Value]) -> Vec<Slot> {
        values.iter().map(|&value| self.slot(value)).collect()
    }

    /// Returns the instruction's position.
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

    /// Makes an earlier instruction go on at the next one.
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
        self.loc = stmt.loc;
        let args = self.all(&stmt.args);
        let results = self.all(&stmt.results);
        match &stmt.op {
            Op::Assume | Op::Cold | Op::Clear(_) | Op::Uniform(_) => {}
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
            Op::For => self.counted(stmt, args[0]),
            Op::Parallel(info) => {
                let params = self.all(&stmt.regions[0].params);
                let mut written = FxHashSet::default();
                stmt.walk(&mut |inner| written.extend(inner.op.written()));
                self.accumulations = accumulations(self.module, &stmt.regions[0]);
                let fork = Fork { args, params, block_dim: info.block_dim, written, after: 0 };
                let fork = self.push(Instruction::Fork(fork));
                self.region(&stmt.regions[0], &[]);
                self.push(Instruction::End);
                self.land(fork);
            }
            op => {
                let Some((buffer, _)) = op.access() else { unreachable!("lowering makes no {op:?}") };
                let data = self.module.buffer(buffer);
                let adds = matches!(op, Op::Update(_, Rmw::Add | Rmw::Sub) | Op::Atomic(_, Rmw::Add));
                let unseen = data.storage == Storage::Local || self.accumulations.contains(&std::ptr::from_ref(stmt));
                let sums = adds && data.ty.is_float() && unseen;
                self.push(Instruction::Access(Access { op: op.clone(), args, result: results.first().copied(), sums }));
            }
        }
    }

    /// Renews the shared buffers that a loop's body declares outside its inner loops. That is done ahead of any
    /// branch, so that the threads of a block agree on which round has which buffer.
    fn renew_shared(&mut self, body: &Region) {
        for stmt in &body.stmts {
            match stmt.op {
                Op::Clear(buffer) => _ = self.push(Instruction::Renew(buffer)),
                Op::If | Op::Block(_) => stmt.regions.iter().for_each(|region| self.renew_shared(region)),
                _ => {}
            }
        }
    }

    fn counted(&mut self, stmt: &Stmt, count: Slot) {
        let body = &stmt.regions[0];
        let counter = self.slot(body.params[0]);
        let carried = &body.params[1..];
        let [zero, one, more] =
            [0u64.into(), 1u64.into(), Const::int(Scalar::Bool, 0)].map(|value| self.new_slot(value, None));
        self.push(Instruction::Copy(vec![(zero, counter)]));
        self.copy(&stmt.args[1..], carried);
        let head = self.push(Instruction::Pure(Pure::Lt, vec![counter, count], more));
        let exit = self.push(Instruction::JumpUnless(more, 0));
        self.renew_shared(body);
        self.region(body, carried);
        self.push(Instruction::Pure(Pure::Add, vec![counter, one], counter));
        self.push(Instruction::Jump(head));
        self.land(exit);
        self.copy(carried, &stmt.results);
    }
}
