//! Finds the values and buffers that have derivatives.
//!
//! A value is *varied* if it depends on an input, and *useful* if an output depends on it. It is *active* if it is a
//! float and is both. A dependence through a comparison, an index or a rounding does not count, as its derivative is
//! zero. One through the bits of a float does count, so that it can be refused.
//!
//! The analysis ignores the order of statements. A buffer that is active anywhere is active everywhere.

use rustc_hash::{FxHashMap, FxHashSet};

use super::markers::is_of_level;
use crate::{Buffer, CompileError, Exit, Label, Module, Op, Pure, Region, Scalar, Stmt, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    Value(Value),
    Buffer(Buffer),
}

/// The ways in which a derivative of one level can pass through some code.
pub(super) struct Flows<'m> {
    module: &'m Module,
    level: u8,
    /// For each node, the nodes that it affects, and then the nodes that affect it.
    edges: [FxHashMap<Node, Vec<Node>>; 2],
    blocks: FxHashMap<Label, &'m [Value]>,
}

/// Returns whether the result of a pure statement can change with its operand `k`, as far as `level` is concerned.
pub(super) fn depends_on(module: &Module, stmt: &Stmt, k: usize, level: u8) -> bool {
    let Op::Pure(op) = stmt.op else { return false };
    match op {
        _ if module.ty(stmt.results[0]) == Scalar::Bool => false,
        Pure::Floor | Pure::Ceil | Pure::Trunc | Pure::RoundEven | Pure::Detach => false,
        Pure::Cast(to) => to.is_float() || !module.ty(stmt.args[0]).is_float(),
        Pure::Select => k > 0,
        Pure::CopySign => k == 0,
        Pure::Follow => k == usize::from(is_of_level(module, &stmt.args, level)),
        Pure::Probe => k == 0 && is_of_level(module, &stmt.args, level),
        _ => true,
    }
}

impl<'m> Flows<'m> {
    pub fn new(module: &'m Module, regions: impl IntoIterator<Item = &'m Region>, level: u8) -> Self {
        let mut flows = Self { module, level, edges: Default::default(), blocks: FxHashMap::default() };
        regions.into_iter().for_each(|region| flows.region(region, &[]));
        flows
    }

    fn edge(&mut self, from: Node, to: Node) {
        self.edges[0].entry(from).or_default().push(to);
        self.edges[1].entry(to).or_default().push(from);
    }

    fn pass(&mut self, sources: &[Value], receivers: &[Value]) {
        sources.iter().zip(receivers).for_each(|(&from, &to)| self.edge(Node::Value(from), Node::Value(to)));
    }

    fn region(&mut self, region: &'m Region, receivers: &[Value]) {
        region.stmts.iter().for_each(|stmt| self.stmt(stmt));
        match &region.exit {
            Exit::Yield(values) => self.pass(values, receivers),
            Exit::Break(label, values) => self.pass(values, self.blocks[label]),
            Exit::Stop => {}
        }
    }

    fn stmt(&mut self, stmt: &'m Stmt) {
        match stmt.op {
            Op::Pure(_) => {
                for k in 0..stmt.args.len() {
                    if depends_on(self.module, stmt, k, self.level) {
                        self.pass(&stmt.args[k..=k], &stmt.results);
                    }
                }
            }
            Op::Call(_) => stmt.args.iter().for_each(|&arg| self.pass(&vec![arg; stmt.results.len()], &stmt.results)),
            Op::Collective(_) => self.pass(&stmt.args, &stmt.results),
            Op::For | Op::Loop => {
                let counted = usize::from(matches!(stmt.op, Op::For));
                let carried = &stmt.regions[0].params[counted..];
                self.pass(&stmt.args[counted..], carried);
                self.pass(carried, &stmt.results);
                self.region(&stmt.regions[0], carried);
            }
            // What a peek reads is only compared.
            Op::Peek(_) => {}
            _ if let Some((buffer, operands)) = stmt.op.access() => {
                let written = stmt.args[..operands].last();
                written.into_iter().for_each(|&value| self.edge(Node::Value(value), Node::Buffer(buffer)));
                stmt.results.iter().for_each(|&result| self.edge(Node::Buffer(buffer), Node::Value(result)));
            }
            _ => {
                if let Op::Block(label) = stmt.op {
                    self.blocks.insert(label, &stmt.results);
                }
                stmt.regions.iter().for_each(|region| self.region(region, &stmt.results));
            }
        }
    }

    fn reach(&self, way: usize, start: impl IntoIterator<Item = Buffer>) -> FxHashSet<Node> {
        let mut pending: Vec<Node> = start.into_iter().map(Node::Buffer).collect();
        let mut found: FxHashSet<Node> = pending.iter().copied().collect();
        while let Some(node) = pending.pop() {
            pending.extend(self.edges[way].get(&node).into_iter().flatten().filter(|&&next| found.insert(next)));
        }
        found
    }

    /// Returns the buffers that depend on `inputs`, those included.
    pub fn varied_buffers(&self, inputs: impl IntoIterator<Item = Buffer>) -> impl Iterator<Item = Buffer> {
        self.reach(0, inputs).into_iter().filter_map(|node| if let Node::Buffer(own) = node { Some(own) } else { None })
    }

    /// Returns what is active between `inputs` and `outputs`, which must be buffers of floats.
    pub fn activity(&self, inputs: &[Buffer], outputs: &[Buffer]) -> Activity {
        Activity {
            varied: self.reach(0, inputs.iter().copied()),
            useful: self.reach(1, outputs.iter().copied()),
            level: self.level,
        }
    }
}

/// What is active in some code.
#[derive(Default)]
pub(super) struct Activity {
    varied: FxHashSet<Node>,
    useful: FxHashSet<Node>,
    pub level: u8,
}

impl Activity {
    fn has(&self, node: Node) -> bool {
        self.varied.contains(&node) && self.useful.contains(&node)
    }

    pub fn of(&self, module: &Module, value: Value) -> bool {
        module.ty(value).is_float() && self.has(Node::Value(value))
    }

    pub fn of_buffer(&self, module: &Module, buffer: Buffer) -> bool {
        module.buffer(buffer).ty.is_float() && self.has(Node::Buffer(buffer))
    }

    /// Returns whether `stmt`, or a statement inside it, gives an active value or writes an active buffer.
    pub fn is_in(&self, module: &Module, stmt: &Stmt) -> bool {
        stmt.any(&|own| {
            own.results.iter().any(|&result| self.of(module, result))
                || own.op.written().is_some_and(|buffer| self.of_buffer(module, buffer))
        })
    }

    /// Returns whether `stmt` is a probe that gives 1.
    pub fn is_probed(&self, module: &Module, stmt: &Stmt) -> bool {
        matches!(stmt.op, Op::Pure(Pure::Probe)) && self.of(module, stmt.results[0])
    }

    /// Refuses code in which a derivative would have to pass through something that has none. `outlasts` tells the
    /// buffers that other code may read.
    pub fn check(
        &self,
        module: &Module,
        region: &Region,
        outlasts: &dyn Fn(Buffer) -> bool,
    ) -> Result<(), CompileError> {
        let mut refusal = None;
        region.walk(&mut |stmt| refusal = refusal.take().or_else(|| self.refusal(module, stmt, outlasts)));
        refusal.map_or(Ok(()), Err)
    }

    fn refusal(&self, module: &Module, stmt: &Stmt, outlasts: &dyn Fn(Buffer) -> bool) -> Option<CompileError> {
        const DETACH: &str = "if no derivative is wanted there, pass the float through `autodiff::detach` first";
        let is_varied = |value: Value| self.varied.contains(&Node::Value(value));
        let is_useful = stmt.results.iter().any(|&result| self.useful.contains(&Node::Value(result)));
        let (message, help) = match stmt.op {
            Op::Pure(Pure::Cast(to) | Pure::Bitcast(to))
                if to.is_float() && !module.ty(stmt.args[0]).is_float() && is_useful && is_varied(stmt.args[0]) =>
            {
                ("this float is made from the bits of another, so its derivative is not known".to_owned(), DETACH)
            }
            Op::Pure(Pure::Follow)
                if is_useful && is_varied(stmt.args[0]) && is_of_level(module, &stmt.args, self.level) =>
            {
                let message = "a function that has a rule captures a value that has a derivative, which the rule lacks";
                (message.to_owned(), "pass that value in the first argument of `with_rule`, or detach it")
            }
            Op::Call(callee) if is_useful && stmt.args.iter().any(|&arg| is_varied(arg)) => {
                let message = format!("a rule passes its `dx` to `{}`", module.function(callee).name);
                (message, "a rule must be linear in its last argument")
            }
            _ => {
                let buffer = stmt.op.written().filter(|&buffer| outlasts(buffer))?;
                let data = module.buffer(buffer);
                let value = stmt.args[stmt.op.access()?.1 - 1];
                if data.ty.is_float() || !is_varied(value) {
                    return None;
                }
                (format!("`{}` gets the bits of a float, whose derivative would be lost", data.name), DETACH)
            }
        };
        Some(CompileError::refused(message, module.location(stmt.loc)).help(help))
    }
}
