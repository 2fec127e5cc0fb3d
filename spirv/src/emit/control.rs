//! Emits branches, blocks and loops. Values meet in variables, which the driver turns into phis.
//!
//! A block becomes a loop that runs once. SPIR-V lets a jump leave only the innermost loop, while a break can leave many, as every
//! bounds check does. Such a break notes its *destination* and leaves the innermost. A test after each loop then sends it on:
//!
//! ```text
//! block 'a {                        loop {
//!   for .. {                          loop {
//!     if bad { break 'a }      →        if bad { destination = 0; break }
//!   }                                 }
//!   ..                                if destination < 1 { break }
//! }                                   ..; break
//!                                   }
//!                                   destination = NOWHERE
//! ```

use quadrille_ir::{CompileError, Exit, Label, Op, Pure, Region, Scalar, Stmt, Value};
use rspirv::spirv::LoopControl;

use super::Emitter;
use crate::builder::{Loop, V, Variable};

/// The destination while no break is on its way.
const NOWHERE: u32 = u32::MAX;

/// The most early exits of a block that a driver may turn into nested branches. See [`disguise`](super::disguise).
const PLAIN_EXITS: usize = 2;

/// Returns how deep a driver may nest the branches or the loops of a region.
pub(super) fn depth(region: &Region) -> usize {
    let of_stmt = |stmt: &Stmt| {
        let own = if let Op::Block(_) = stmt.op { PLAIN_EXITS } else { 1 };
        stmt.regions.iter().map(|inner| own + depth(inner)).max()
    };
    region.stmts.iter().filter_map(of_stmt).max().unwrap_or(0)
}

/// A loop or a block that is being emitted.
pub(super) struct Construct {
    labels: Loop,
    /// The label, if it is a block.
    label: Option<Label>,
    results: Vec<Variable>,
    /// Whether control can go on after it.
    is_resumed: bool,
    /// The position of the outermost construct that a break through it leads to.
    outermost: usize,
    /// Whether a break of several levels ends at it.
    is_destination: bool,
    /// The number of places where it is left.
    exits: usize,
}

type Emitted = Result<Option<Vec<V>>, CompileError>;

impl Emitter<'_> {
    fn variables(&mut self, values: &[Value]) -> Vec<Variable> {
        values.iter().map(|&value| self.b.variable(self.code.module.ty(value))).collect()
    }

    fn set_all(&mut self, variables: &[Variable], values: &[V]) {
        variables.iter().zip(values).for_each(|(&variable, &value)| self.b.set(variable, value));
    }

    fn read_all(&mut self, variables: &[Variable]) -> Vec<V> {
        variables.iter().map(|&variable| self.b.get(variable)).collect()
    }

    /// Emits a region, and returns what it yields if control gets to its end.
    pub(super) fn region(&mut self, region: &Region) -> Emitted {
        Ok(if self.stmts(&region.stmts)? { self.exit(&region.exit) } else { None })
    }

    /// Emits the jump that ends a region, or else returns what the region yields.
    fn exit(&mut self, exit: &Exit) -> Option<Vec<V>> {
        let values = self.get_all(exit.values());
        match *exit {
            Exit::Yield(_) => return Some(values),
            Exit::Break(label, _) => {
                let position = self.constructs.iter().rposition(|construct| construct.label == Some(label));
                self.leave(position.expect("a break is inside its block"), &values);
            }
            Exit::Stop => {
                self.constructs.iter_mut().for_each(|construct| construct.exits += 1);
                self.b.stop();
            }
        }
        None
    }

    pub(super) fn branch(&mut self, stmt: &Stmt) -> Emitted {
        let condition = self.get(stmt.args[0]);
        let results = self.variables(&stmt.results);
        let otherwise = &stmt.regions[1];
        let has_else = !otherwise.stmts.is_empty() || otherwise.exit.yielded() != Some(&[]);
        let selection = self.b.begin_if(condition, has_else);
        let mut is_resumed = !has_else;
        for (arm, region) in stmt.regions.iter().enumerate().take(1 + usize::from(has_else)) {
            if arm == 1 {
                self.b.begin_else(&selection);
            }
            if let Some(values) = self.region(region)? {
                self.set_all(&results, &values);
                is_resumed = true;
            }
        }
        self.b.end_if(selection);
        if !is_resumed {
            self.b.unreachable();
        }
        Ok(is_resumed.then(|| self.read_all(&results)))
    }

    /// Emits a block, or the whole stage, which has no label.
    pub(super) fn block(&mut self, label: Option<Label>, body: &Region, results: &[Value]) -> Emitted {
        let position = self.open(label, results, LoopControl::NONE);
        if self.stmts(&body.stmts)? {
            let is_over = (self.constructs[position].exits > PLAIN_EXITS).then(|| self.disguised_truth());
            let selection = is_over.map(|is_over| self.b.begin_if(is_over, false));
            if let Some(values) = self.exit(&body.exit) {
                self.leave(position, &values);
            }
            selection.into_iter().for_each(|selection| self.b.end_if(selection));
        }
        Ok(self.close())
    }

    /// Emits a `loop` or a `for`.
    pub(super) fn serial_loop(&mut self, stmt: &Stmt) -> Emitted {
        let body = &stmt.regions[0];
        let counters = usize::from(matches!(stmt.op, Op::For));
        let carried = self.variables(&body.params[counters..]);
        let initial = self.get_all(&stmt.args[counters..]);
        self.set_all(&carried, &initial);
        let counter = (counters == 1).then(|| {
            let count = if stmt.attributes.narrow.is_some() { self.low(stmt.args[0]) } else { self.get(stmt.args[0]) };
            let counter = self.b.variable(count.ty);
            let zero = self.b.int(count.ty, 0);
            self.b.set(counter, zero);
            (counter, count)
        });
        // Unrolling would nest each round in the exits of the round before.
        let has_exits = body.any(&|stmt| stmt.regions.iter().any(|region| region.exit.yielded().is_none()));
        let position =
            self.open(None, &stmt.results, if has_exits { LoopControl::DONT_UNROLL } else { LoopControl::NONE });
        let values = self.read_all(&carried);
        if let Some((counter, count)) = counter {
            let round = self.b.get(counter);
            let is_over = self.b.pure(Pure::Le, &[count, round]);
            let selection = self.b.begin_if(is_over, false);
            self.leave(position, &values);
            self.b.end_if(selection);
            let next = self.b.with(Pure::Add, round, 1);
            self.b.set(counter, next);
            let whole = self.b.cast(round, Scalar::U64);
            self.values.insert(body.params[0], whole);
        }
        self.define(&body.params[counters..], values);
        if let Some(next) = self.region(body)? {
            self.set_all(&carried, &next);
        }
        Ok(self.close())
    }

    /// Begins a construct, and returns its position.
    fn open(&mut self, label: Option<Label>, results: &[Value], control: LoopControl) -> usize {
        let results = self.variables(results);
        let labels = self.b.begin_loop(control);
        let position = self.constructs.len();
        self.constructs.push(Construct {
            labels,
            label,
            results,
            is_resumed: false,
            outermost: position,
            is_destination: false,
            exits: 0,
        });
        position
    }

    /// Emits a jump to the end of the construct at `position`, whose results are `values`.
    fn leave(&mut self, position: usize, values: &[V]) {
        let innermost = self.constructs.len() - 1;
        let results = self.constructs[position].results.clone();
        self.set_all(&results, values);
        self.constructs[position].is_resumed = true;
        if position < innermost {
            self.set_destination(position as u32);
            self.constructs[position].is_destination = true;
        }
        self.pass_on(position);
    }

    /// Leaves the innermost construct, on the way to the end of one that is no further out than `position`.
    fn pass_on(&mut self, position: usize) {
        let innermost = self.constructs.last_mut().expect("a break has a destination");
        innermost.exits += 1;
        innermost.outermost = innermost.outermost.min(position);
        self.b.jump(innermost.labels.merge);
    }

    fn set_destination(&mut self, position: u32) {
        let b = &mut self.b;
        let destination = *self.destination.get_or_insert_with(|| {
            let variable = b.variable(Scalar::U32);
            let nowhere = b.int(Scalar::U32, NOWHERE);
            b.at_entry(|b| b.set(variable, nowhere));
            variable
        });
        let position = b.int(Scalar::U32, position);
        b.set(destination, position);
    }

    /// Ends the innermost construct, and returns its results if control can go on after it.
    fn close(&mut self) -> Option<Vec<V>> {
        let own = self.constructs.pop().expect("a construct is open");
        let position = self.constructs.len();
        self.b.end_loop(own.labels);
        match (self.destination.filter(|_| own.outermost < position), own.is_resumed) {
            (Some(destination), true) => {
                let destination = self.b.get(destination);
                let goes_further = self.b.with(Pure::Lt, destination, position as u32);
                let selection = self.b.begin_if(goes_further, false);
                self.pass_on(own.outermost);
                self.b.end_if(selection);
            }
            (Some(_), false) => self.pass_on(own.outermost),
            (None, true) => {}
            (None, false) => self.b.unreachable(),
        }
        if own.is_destination {
            self.set_destination(NOWHERE);
        }
        own.is_resumed.then(|| self.read_all(&own.results))
    }
}
