//! Forward mode. It computes the tangent of each active value beside the value itself.
//!
//! ```text
//! %x: f32 = load @x[%i]                %x: f32 = load @x[%i]
//! %y: f32 = mul %x, $9f32      →       %dx: f32 = load @twin[%i]
//!                                      %y: f32 = mul %x, $9f32
//!                                      %dy: f32 = mul %dx, $9f32
//! ```
//!
//! The control flow stays as it is. A branch, a block or a loop passes on a tangent after each of its active values.

use rustc_hash::FxHashMap;

use super::activity::depends_on;
use super::context::{Context, Iteration};
use super::partials::only_if;
use crate::builder::{Builder, Rewrite, rewrite};
use crate::{Buffer, Collective, CollectiveKind, Label, Module, Op, Region, Rmw, Stmt, Value};

/// Returns `region` with its tangents.
pub(super) fn with_tangents(module: &mut Module, context: &mut Context, region: &Region) -> Region {
    rewrite(module, region, &mut Tangents { context, tangents: FxHashMap::default(), blocks: FxHashMap::default() })
}

struct Tangents<'a> {
    context: &'a mut Context,
    /// The tangent of each old value. One that is missing is zero.
    tangents: FxHashMap<Value, Value>,
    /// The old results of each block.
    blocks: FxHashMap<Label, Vec<Value>>,
}

impl Tangents<'_> {
    fn of(&self, b: &mut Builder, old: Value) -> Value {
        self.tangents.get(&old).copied().unwrap_or_else(|| b.zeros(&b.types(&[old]))[0])
    }

    fn active(&self, module: &Module, values: &[Value]) -> Vec<Value> {
        values.iter().copied().filter(|&value| self.context.activity.of(module, value)).collect()
    }

    /// Returns the new `sources`, followed by the tangent of each whose receiver is active.
    fn pack(&self, b: &mut Builder, sources: &[Value], receivers: &[Value]) -> Vec<Value> {
        let mut packed = b.new_values(sources);
        for (&source, &receiver) in sources.iter().zip(receivers) {
            if self.context.activity.of(b, receiver) {
                packed.push(self.of(b, source));
            }
        }
        packed
    }

    /// Notes the tangents that [`Tangents::pack`] has appended, and returns the values before them.
    fn unpack(&mut self, b: &Builder, packed: &[Value], receivers: &[Value]) -> Vec<Value> {
        let (values, tangents) = packed.split_at(receivers.len().min(packed.len()));
        self.tangents.extend(self.active(b, receivers).into_iter().zip(tangents.iter().copied()));
        values.to_vec()
    }

    /// Adds the statements and the exit of a region, and returns what it yields to `receivers`.
    fn region(&mut self, b: &mut Builder, region: &Region, receivers: &[Value]) -> Vec<Value> {
        b.inline_stmts(self, &region.stmts);
        match (region.exit.yielded(), region.exit.target()) {
            (Some(values), _) => return self.pack(b, values, receivers),
            (_, Some(label)) => {
                let values = self.pack(b, region.exit.values(), &self.blocks[&label]);
                b.break_to(b.new_label(label), &values);
            }
            _ => b.stop(),
        }
        Vec::new()
    }

    fn compound(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let body = &stmt.regions[0];
        let counted = usize::from(matches!(stmt.op, Op::For));
        let carried = &body.params[counted..];
        let round = |this: &mut Self, b: &mut Builder, packed: &[Value]| {
            let values = this.unpack(b, packed, carried);
            b.replace(carried, &values);
            this.region(b, body, carried)
        };
        match stmt.op {
            Op::If => {
                let types = b.types(&[&stmt.results[..], &self.active(b, &stmt.results)].concat());
                let packed = b.branch(args[0], &types, |b, truth| {
                    self.region(b, &stmt.regions[usize::from(!truth)], &stmt.results)
                });
                self.unpack(b, &packed, &stmt.results)
            }
            Op::Block(label) => {
                let block = b.begin_block();
                b.replace_label(label, block.label);
                self.blocks.insert(label, stmt.results.to_vec());
                let values = self.region(b, body, &stmt.results);
                b.loc = stmt.loc;
                let packed = b.end_block(block, &values);
                self.unpack(b, &packed, &stmt.results)
            }
            Op::For => {
                let initial = self.pack(b, &stmt.args[1..], carried);
                let packed = b.for_loop(args[0], &initial, |b, counter, packed| {
                    b.replace(&body.params[..1], &[counter]);
                    round(self, b, packed)
                });
                let values = self.unpack(b, &packed, carried);
                for (param, &result) in carried.iter().zip(&stmt.results) {
                    self.tangents.extend(self.tangents.get(param).map(|&tangent| (result, tangent)));
                }
                values
            }
            _ => {
                let initial = self.pack(b, &stmt.args, carried);
                b.forever(&initial, |b, packed| round(self, b, packed));
                Vec::new()
            }
        }
    }

    /// Adds the tangent of an access to a buffer whose twin is `twin`.
    fn access(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value], buffer: Buffer, twin: Buffer) {
        let (Op::Store(_) | Op::Update(..) | Op::Atomic(..)) = stmt.op else {
            let tangent = b.load(twin, &args[args.len() - stmt.index().len()..]);
            self.tangents.insert(stmt.results[0], tangent);
            return;
        };
        let index = &args[1..];
        let tangent = self.of(b, stmt.args[0]);
        let is_active = self.tangents.contains_key(&stmt.args[0]);
        let update = |b: &mut Builder, op, value| b.effect(Op::Update(twin, op), &[&[value], index].concat());
        match (&stmt.op, self.context.extremes.get(&buffer).copied().zip(self.context.iteration)) {
            (&(Op::Update(_, op) | Op::Atomic(_, op)), Some((extreme, _))) if extreme.is_product => {
                let partial = extreme.partial(b, op, args);
                let share = self.context.arithmetic.times(b, tangent, partial);
                update(b, Rmw::Add, share);
            }
            (_, Some((extreme, iteration))) => {
                let is_elected = extreme.is_elected(b, iteration, args);
                b.when(is_elected, |b| b.store(twin, index, tangent));
            }
            (&(Op::Update(_, op) | Op::Atomic(_, op)), _) if is_active => update(b, op, tangent),
            (Op::Store(_), _) => {
                b.store(twin, index, tangent);
                // An update makes the race check notice another iteration's store, which might win only in the twin.
                if is_active && self.context.sharing.colliding.contains(&buffer) {
                    let nothing = Rmw::Add.identity(b.ty(tangent));
                    let nothing = b.constant(nothing);
                    update(b, Rmw::Add, nothing);
                }
            }
            _ => {}
        }
    }

    fn collective(&mut self, b: &mut Builder, collective: Collective, stmt: &Stmt, args: &[Value], results: &[Value]) {
        for (k, &old) in stmt.results.iter().enumerate() {
            if !self.context.activity.of(b, old) {
                continue;
            }
            let given = self.of(b, stmt.args[k]);
            let tangent = if let CollectiveKind::Reduce(Rmw::Min | Rmw::Max) = collective.kind {
                let wins = self.context.wins(b, collective.scope, args[k], results[k]);
                let share = only_if(b, wins, true, given);
                self.context.collective(b, CollectiveKind::Reduce(Rmw::Add), Some(collective.scope), share)
            } else {
                b.value(Op::Collective(collective), &[&[given], &args[results.len()..]].concat(), b.ty(given))
            };
            self.tangents.insert(old, tangent);
        }
    }
}

impl Rewrite for Tangents<'_> {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        match &stmt.op {
            Op::If | Op::Block(_) | Op::For | Op::Loop => return self.compound(b, stmt, args),
            Op::Parallel(info) => {
                let params = b.open(&b.types(&stmt.regions[0].params));
                self.context.iteration = Some(Iteration::new(b, info, args, &params));
                b.inline(self, &stmt.regions[0], &params);
                let body = b.close(&[]);
                b.loc = stmt.loc;
                return b.add_stmt(stmt.op.clone(), args, vec![body], &[]);
            }
            _ if self.context.activity.is_probed(b, stmt) => {
                let ty = b.ty(args[0]);
                return vec![b.int(ty, 1)];
            }
            _ => {}
        }
        let results = b.copy_stmt(self, stmt, args);
        match stmt.op {
            Op::Pure(op) if self.context.activity.of(b, stmt.results[0]) => {
                let Context { arithmetic, ref activity, .. } = *self.context;
                let ty = b.ty(results[0]);
                let mut sum = None;
                for (k, old) in stmt.args.iter().enumerate() {
                    if let Some(&given) = self.tangents.get(old).filter(|_| depends_on(b, stmt, k, activity.level)) {
                        let share = arithmetic.through(b, op, args, results[0], k, given);
                        let share = b.cast(share, ty);
                        sum = Some(sum.map_or(share, |sum| arithmetic.add(b, sum, share)));
                    }
                }
                self.tangents.extend(sum.map(|sum| (stmt.results[0], sum)));
            }
            Op::Declare(buffer) if let Some(twin) = self.context.twin(b, buffer) => b.effect(Op::Declare(twin), &[]),
            Op::DeclareShared(buffer) if let Some(twin) = self.context.twin(b, buffer) => {
                b.effect(Op::DeclareShared(twin), &[]);
            }
            Op::Collective(collective) => self.collective(b, collective, stmt, args, &results),
            Op::Peek(_) => {}
            _ if let Some((buffer, _)) = stmt.op.access()
                && let Some(twin) = self.context.twin(b, buffer) =>
            {
                self.access(b, stmt, args, buffer, twin);
            }
            _ => {}
        }
        results
    }
}
