//! Builds branches, blocks and loops, leaving out those that turn out not to be needed.

use super::Builder;
use crate::{Buffer, Exit, Label, Loc, Op, Pure, Region, Scalar, Stmt, TailStrategy, Value};

/// The most pure statements that an `if` may hold and still become a select.
const SPECULATED: usize = 8;

/// A block whose statements are being added to the open region. They move into a region of their
/// own only if something breaks out of them.
pub(crate) struct OpenBlock {
    pub label: Label,
    first_stmt: usize,
    first_value: Value,
    facts: usize,
    reachable: bool,
}

impl Builder<'_> {
    /// Ends the open region with [`Exit::Stop`], unless control has already left it.
    pub fn stop(&mut self) {
        self.frame().exit.get_or_insert(Exit::Stop);
    }

    /// Ends the open region with a break out of the block `label`, unless control has already left it.
    pub fn break_to(&mut self, label: Label, values: &[Value]) {
        if self.is_reachable() {
            self.breaks.entry(label).or_default().push(values.to_vec());
            self.frame().exit = Some(Exit::Break(label, values.to_vec()));
        }
    }

    /// Returns the statements that the open region has so far.
    pub fn open_stmts(&mut self) -> &[Stmt] {
        &self.frame().stmts
    }

    /// Returns whether something has broken out of the open block `label`.
    pub fn is_broken(&self, label: Label) -> bool {
        self.breaks.contains_key(&label)
    }

    /// Returns the number of statements in the open region.
    pub fn position(&mut self) -> usize {
        self.frame().stmts.len()
    }

    /// Gives the current line to each operation on `f64` since `position` whose file `is_hidden`.
    pub fn relocate_doubles(&mut self, position: usize, is_hidden: impl Fn(Loc) -> bool) {
        let mut stmts = std::mem::take(&mut self.frame().stmts);
        let mut relocate = |stmt: &mut Stmt| {
            let has_double = || stmt.args.iter().chain(&stmt.results).any(|&value| self.ty(value) == Scalar::F64);
            if matches!(stmt.op, Op::Pure(_)) && has_double() && is_hidden(stmt.loc) {
                stmt.loc = self.loc;
            }
        };
        for stmt in stmts.iter_mut().skip(position) {
            relocate(stmt);
            stmt.regions.iter_mut().for_each(|region| region.walk_mut(&mut relocate));
        }
        self.frame().stmts = stmts;
    }

    /// Starts a block that breaks can leave. Pass the result to [`Builder::end_block`].
    pub fn begin_block(&mut self) -> OpenBlock {
        OpenBlock {
            label: self.add_label(),
            first_stmt: self.frame().stmts.len(),
            first_value: self.next_value(),
            facts: self.facts.mark(),
            reachable: self.is_reachable(),
        }
    }

    /// Declares a local buffer ahead of the innermost open block.
    pub fn declare_before(&mut self, block: &mut OpenBlock, buffer: Buffer) {
        let declare = Stmt::new(Op::Declare(buffer), &[], &[], self.loc);
        self.frame().stmts.insert(block.first_stmt, declare);
        block.first_stmt += 1;
    }

    /// Ends a block that yields `values` if control gets here, and returns its results.
    pub fn end_block(&mut self, block: OpenBlock, values: &[Value]) -> Vec<Value> {
        let Some(mut incoming) = self.breaks.remove(&block.label).filter(|_| block.reachable) else {
            return values.to_vec();
        };
        let exit = match self.frame().exit.take() {
            Some(Exit::Break(label, values)) if label == block.label && incoming.len() == 1 => return values,
            Some(Exit::Break(label, values)) if label == block.label => Exit::Yield(values),
            Some(exit) => exit,
            None => {
                incoming.push(values.to_vec());
                Exit::Yield(values.to_vec())
            }
        };
        let stmts = self.frame().stmts.split_off(block.first_stmt);
        self.facts.forget(block.facts);
        let types = self.types(&incoming[0]);
        let body = Region { params: Vec::new(), stmts, exit };
        let mut results = self.add_stmt(Op::Block(block.label), &[], vec![body], &types);
        // If every way out gives the same value from outside the block, that value stands in for the result.
        for (k, result) in results.iter_mut().enumerate() {
            let first = incoming[0][k];
            let visible = first < block.first_value || self.is_global(first);
            if visible && incoming.iter().all(|values| values[k] == first) {
                *result = first;
            }
        }
        results
    }

    /// Adds an `if` of two closed regions, and returns its results. An `if` with short, cheap and pure arms becomes
    /// selects.
    pub fn add_if(&mut self, condition: Value, then: Region, otherwise: Region, types: &[Scalar]) -> Vec<Value> {
        let yields = [&then, &otherwise].map(|arm| arm.exit.yielded().map(<[Value]>::to_vec));
        let mut stmts = then.stmts.iter().chain(&otherwise.stmts);
        if let [Some(a), Some(b)] = &yields
            && then.stmts.len() + otherwise.stmts.len() <= SPECULATED
            && stmts.all(|stmt| matches!(stmt.op, Op::Pure(op) if !is_slow(op)))
        {
            then.stmts.into_iter().chain(otherwise.stmts).for_each(|stmt| self.push(stmt));
            return a.iter().zip(b).map(|(&a, &b)| self.select(condition, a, b)).collect();
        }
        match (then.exit.target(), otherwise.exit.target(), &yields) {
            (_, Some(_), [Some(values), _]) => return self.add_guard(condition, true, then.stmts, values, otherwise),
            (Some(_), _, [_, Some(values)]) => return self.add_guard(condition, false, otherwise.stmts, values, then),
            _ => {}
        }
        let mut results = self.add_stmt(Op::If, &[condition], vec![then, otherwise], types);
        match &yields {
            [Some(a), Some(b)] => {
                for k in (0..results.len()).filter(|&k| a[k] == b[k]) {
                    results[k] = a[k];
                }
            }
            [None, None] => self.stop(),
            _ => {}
        }
        results
    }

    /// Adds an `if` in which the arm `leaves` breaks. The other arm, which is taken when `condition` equals `stays`,
    /// has its `stmts` placed after the `if`. Its `values` then need no merging, and stay as uniform as they were.
    fn add_guard(
        &mut self,
        condition: Value,
        stays: bool,
        stmts: Vec<Stmt>,
        values: &[Value],
        leaves: Region,
    ) -> Vec<Value> {
        let arms = if stays { vec![Region::default(), leaves] } else { vec![leaves, Region::default()] };
        self.add_stmt(Op::If, &[condition], arms, &[]);
        // These statements were counted when they were first built.
        self.added -= stmts.len().min(self.added);
        stmts.into_iter().for_each(|stmt| self.push(stmt));
        values.to_vec()
    }

    /// Builds an `if` whose arms give values of `types`. A constant condition builds one arm.
    pub fn branch(
        &mut self,
        condition: Value,
        types: &[Scalar],
        mut arm: impl FnMut(&mut Self, bool) -> Vec<Value>,
    ) -> Vec<Value> {
        if let Some(truth) = self.as_bits(condition) {
            return arm(self, truth != 0);
        }
        let loc = self.loc;
        let [then, otherwise] = [true, false].map(|truth| {
            self.open(&[]);
            let values = arm(self, truth);
            self.close(&values)
        });
        self.loc = loc;
        self.add_if(condition, then, otherwise, types)
    }

    /// Builds an `if` with no `else` and no results.
    pub fn when(&mut self, condition: Value, body: impl FnOnce(&mut Self)) {
        let mut body = Some(body);
        self.branch(condition, &[], |b, truth| {
            if let Some(body) = body.take_if(|_| truth) {
                body(b);
            }
            Vec::new()
        });
    }

    /// Builds a counted loop, and returns the last carried values. `body` takes the counter and the carried values, and
    /// returns the carried values of the next iteration.
    pub fn for_loop(
        &mut self,
        count: Value,
        initial: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        match self.as_bits(count) {
            Some(0) => return initial.to_vec(),
            Some(1) => {
                let zero = self.constant(0u64);
                return body(self, zero, initial);
            }
            _ => {}
        }
        let loc = self.loc;
        let args = [&[count], initial].concat();
        let types = self.types(&args);
        let params = self.open(&types);
        let next = body(self, params[0], &params[1..]);
        let region = self.close(&next);
        self.loc = loc;
        self.add_stmt(Op::For, &args, vec![region], &types[1..])
    }

    /// Builds a counted loop that carries nothing.
    pub fn for_each(&mut self, count: Value, body: impl FnOnce(&mut Self, Value)) {
        self.for_loop(count, &[], |b, counter, _| {
            body(b, counter);
            Vec::new()
        });
    }

    /// Builds a loop whose indices from `start` to `end` are SIMD lanes.
    pub fn lanes(&mut self, tail: TailStrategy, start: Value, end: Value, body: impl FnOnce(&mut Self, Value)) {
        let loc = self.loc;
        let index = self.open(&[Scalar::U64])[0];
        body(self, index);
        let region = self.close(&[]);
        self.loc = loc;
        self.add_stmt(Op::Lanes(tail), &[start, end], vec![region], &[]);
    }

    /// Builds a loop that only a break leaves.
    pub fn forever(&mut self, initial: &[Value], body: impl FnOnce(&mut Self, &[Value]) -> Vec<Value>) {
        let loc = self.loc;
        let types = self.types(initial);
        let params = self.open(&types);
        let next = body(self, &params);
        let region = self.close(&next);
        self.loc = loc;
        self.add_stmt(Op::Loop, initial, vec![region], &[]);
        self.stop();
    }

    /// Builds a `while` loop whose carried values start as `initial`, and returns the values that they have at its end.
    pub fn repeat_while(
        &mut self,
        initial: &[Value],
        condition: impl FnOnce(&mut Self, &[Value]) -> Value,
        body: impl FnOnce(&mut Self, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let block = self.begin_block();
        self.forever(initial, |b, state| {
            let more = condition(b, state);
            let done = b.not(more);
            b.when(done, |b| b.break_to(block.label, state));
            body(b, state)
        });
        self.end_block(block, initial)
    }
}

/// Returns whether `op` costs too much to compute where its result may not be needed.
fn is_slow(op: Pure) -> bool {
    matches!(op.exact(), Pure::Div | Pure::Rem | Pure::Sqrt)
}
