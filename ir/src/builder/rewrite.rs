//! Copies a region through a builder. Most passes are written this way.
//!
//! A pass implements [`Rewrite`], handles the statements that it changes, and leaves the rest to
//! [`Builder::copy_stmt`]. The builder keeps track of what each *old* value of the source has become, so a pass is
//! handed *new* values as a statement's arguments.

use super::Builder;
use crate::{Exit, Label, Loc, Module, Op, Region, Stmt, Value};

/// A pass that builds a new copy of the code. By default every statement is copied as it is.
pub(crate) trait Rewrite: Sized {
    /// Builds what replaces `stmt`, whose arguments have become `args`, and returns the results.
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        b.copy_stmt(self, stmt, args)
    }

    /// Builds what replaces a break out of the old block `label`, with new `values`.
    fn leave(&mut self, b: &mut Builder, label: Label, values: &[Value]) {
        b.break_to(b.new_label(label), values);
    }
}

/// The pass that changes nothing.
impl Rewrite for () {}

/// Runs `pass` over a region that takes and yields nothing.
pub(crate) fn rewrite(module: &mut Module, region: &Region, pass: &mut impl Rewrite) -> Region {
    let mut b = Builder::new(module, Loc::default());
    b.inline(pass, region, &[]);
    b.finish()
}

impl Builder<'_> {
    /// Returns what an old value has become. A value that has not been replaced stands for itself.
    pub fn new_value(&self, old: Value) -> Value {
        self.values.get(&old).copied().unwrap_or(old)
    }

    pub fn new_values(&self, old: &[Value]) -> Vec<Value> {
        old.iter().map(|&value| self.new_value(value)).collect()
    }

    /// Notes that each of the `old` values has become the corresponding `new` value.
    pub fn replace(&mut self, old: &[Value], new: &[Value]) {
        self.values.extend(old.iter().copied().zip(new.iter().copied()));
    }

    pub fn new_label(&self, old: Label) -> Label {
        self.labels.get(&old).copied().unwrap_or(old)
    }

    pub fn replace_label(&mut self, old: Label, new: Label) {
        self.labels.insert(old, new);
    }

    /// Rewrites `stmts` into the open region.
    pub fn inline_stmts(&mut self, pass: &mut impl Rewrite, stmts: &[Stmt]) {
        for stmt in stmts {
            if !self.is_reachable() {
                break;
            }
            self.loc = stmt.loc;
            let args = self.new_values(&stmt.args);
            let results = pass.stmt(self, stmt, &args);
            self.replace(&stmt.results, &results);
        }
    }

    /// Rewrites `region` into the open region, with `params` for its parameters, and returns what it yields. The result
    /// is meaningless if control does not get to the region's end.
    pub fn inline(&mut self, pass: &mut impl Rewrite, region: &Region, params: &[Value]) -> Vec<Value> {
        self.replace(&region.params, params);
        self.inline_stmts(pass, &region.stmts);
        let values = self.new_values(region.exit.values());
        match region.exit {
            _ if !self.is_reachable() => {}
            Exit::Yield(_) => return values,
            Exit::Break(label, _) => pass.leave(self, label, &values),
            Exit::Stop => self.stop(),
        }
        Vec::new()
    }

    /// Builds `stmt` again on `args`, with its regions rewritten by `pass`.
    pub fn copy_stmt(&mut self, pass: &mut impl Rewrite, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let loc = self.loc;
        let types = self.types(&stmt.results);
        match &stmt.op {
            Op::Pure(op) => return vec![self.pure(*op, args)],
            Op::Load(buffer) => return vec![self.load(*buffer, args)],
            Op::Check(site) => self.check(args[0], *site, &args[1..]),
            Op::Assume => self.assume(args[0]),
            Op::If => {
                return self
                    .branch(args[0], &types, |b, truth| b.inline(pass, &stmt.regions[usize::from(!truth)], &[]));
            }
            Op::Block(label) => {
                let block = self.begin_block();
                self.replace_label(*label, block.label);
                let values = self.inline(pass, &stmt.regions[0], &[]);
                self.loc = loc;
                return self.end_block(block, &values);
            }
            Op::Loop => self.forever(args, |b, carried| b.inline(pass, &stmt.regions[0], carried)),
            Op::For => {
                return self.for_loop(args[0], &args[1..], |b, counter, carried| {
                    b.inline(pass, &stmt.regions[0], &[&[counter], carried].concat())
                });
            }
            op => {
                let regions = stmt.regions.iter().map(|region| self.copy_body(pass, region)).collect();
                self.loc = loc;
                return self.add_stmt(op.clone(), args, regions, &types);
            }
        }
        Vec::new()
    }

    /// Returns a copy of a region, as `pass` rewrites it.
    pub fn copy_body(&mut self, pass: &mut impl Rewrite, region: &Region) -> Region {
        let params = self.open(&self.types(&region.params));
        let values = self.inline(pass, region, &params);
        self.close(&values)
    }
}
