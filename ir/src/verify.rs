//! The verifier. It checks that a kernel keeps these rules, and names the statement that breaks one:
//!
//! 1. A value is defined once, and used only where it is visible.
//! 2. Every operation is one that the kernel's [`Form`] allows, and stands where that form wants it.
//! 3. Every operation has the arguments, regions and results that `docs/ir.md` gives it, with their types.
//! 4. A yield carries what the statement around it expects.
//! 5. A break names an enclosing block, carries its results, and leaves no concurrent region.
//! 6. A local buffer is accessed only where its declaration is visible, and a table is never written.
//! 7. An index has a `u64` for each axis, or is one offset if the form has offsets.
//! 8. Only a stage has attributes, and each suits its statement.

use rustc_hash::FxHashSet;

use crate::{
    Attributes, Buffer, CollectiveKind, CompileError, Exit, Form, KernelIr, Label, Module, Narrow, Op, Region, Rmw,
    Scalar, Stmt, Storage, Value,
};

struct Verifier<'m> {
    module: &'m Module,
    form: Form,
    defined: FxHashSet<Value>,
    visible: FxHashSet<Value>,
    declared: Vec<Buffer>,
    blocks: Vec<(Label, Vec<Scalar>)>,
    /// The operations of the statements around the current one, from the outermost.
    around: Vec<&'m Op>,
    /// The innermost statement that has been found to break a rule.
    culprit: Option<&'m Stmt>,
}

type Verdict = Result<(), &'static str>;

impl KernelIr {
    /// Checks that the kernel keeps the rules of the IR. `after` names the step that made it, for the message.
    ///
    /// # Errors
    /// The first rule that is broken, and where.
    pub fn verify(&self, after: &str) -> Result<(), CompileError> {
        let mut verifier = Verifier {
            module: &self.module,
            form: self.form,
            defined: FxHashSet::default(),
            visible: FxHashSet::default(),
            declared: Vec::new(),
            blocks: Vec::new(),
            around: Vec::new(),
            culprit: None,
        };
        let functions = self.module.functions.iter().try_for_each(|function| verifier.function(&function.body));
        functions.and_then(|()| verifier.region(&self.body, &[], &[])).map_err(|problem| {
            let place =
                verifier.culprit.map(|stmt| format!(", in {}", crate::text::describe(stmt))).unwrap_or_default();
            CompileError::Internal(format!("invalid IR after {after}: {problem}{place}"))
        })
    }
}

fn ensure(holds: bool, problem: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(problem) }
}

impl<'m> Verifier<'m> {
    fn types(&self, values: &[Value]) -> Vec<Scalar> {
        values.iter().map(|&value| self.module.ty(value)).collect()
    }

    fn define(&mut self, values: &[Value]) -> Verdict {
        self.visible.extend(values);
        ensure(values.iter().all(|&value| self.defined.insert(value)), "a value is defined twice")
    }

    fn uses(&self, values: &[Value]) -> Verdict {
        let visible = |value: &Value| self.module.is_global(*value) || self.visible.contains(value);
        ensure(values.iter().all(visible), "a value is used where it is not visible")
    }

    fn function(&mut self, body: &'m Region) -> Verdict {
        ensure(!body.any(&|stmt| !stmt.op.is_allowed_in_function()), "a function does more than compute")?;
        self.region(body, &self.types(&body.params), &self.types(body.exit.values()))
    }

    fn region(&mut self, region: &'m Region, params: &[Scalar], yields: &[Scalar]) -> Verdict {
        ensure(self.types(&region.params) == params, "a region has the wrong parameters")?;
        self.define(&region.params)?;
        let declared = self.declared.len();
        for stmt in &region.stmts {
            let verdict = self.placement(stmt).and_then(|()| self.attributes(stmt)).and_then(|()| {
                self.around.push(&stmt.op);
                self.stmt(stmt)?;
                self.around.pop();
                self.define(&stmt.results)
            });
            verdict.inspect_err(|_| self.culprit = self.culprit.or(Some(stmt)))?;
        }
        self.uses(region.exit.values())?;
        let carried = self.types(region.exit.values());
        match region.exit {
            Exit::Yield(_) => ensure(carried == yields, "a yield carries the wrong values")?,
            Exit::Break(label, _) => ensure(self.blocks.contains(&(label, carried)), "a break fits no block")?,
            Exit::Stop => {}
        }
        self.declared.truncate(declared);
        for value in region.params.iter().chain(region.stmts.iter().flat_map(|stmt| &stmt.results)) {
            self.visible.remove(value);
        }
        Ok(())
    }

    /// Checks that the form allows a statement, and allows it here.
    fn placement(&self, stmt: &Stmt) -> Verdict {
        ensure(self.form.allows(&stmt.op), "the form does not allow the operation")?;
        let is_inside = |test: fn(&Op) -> bool| self.around.iter().copied().any(test);
        let is_top_level = || self.around.iter().all(|op| matches!(op, Op::Repeat(_)));
        let is_in_block = || is_inside(|op| matches!(op, Op::Parallel(info) if info.block_dim.is_some()));
        match stmt.op {
            Op::Task(_) | Op::Repeat(_) => ensure(is_top_level(), "the operation must stand at the top level"),
            _ if self.form == Form::Tasks && is_top_level() => Err("the operation stands outside every task"),
            Op::Parallel(_) if self.form == Form::Tasks => {
                ensure(matches!(self.around.last(), Some(Op::Task(_))), "a parallel loop must stand directly in a task")
            }
            Op::Parallel(_) if self.form >= Form::Flat => {
                ensure(is_top_level(), "the operation must stand at the top level")
            }
            Op::Parallel(_) | Op::Lanes(_) => {
                ensure(!is_inside(|op| matches!(op, Op::Parallel(_) | Op::Lanes(_))), "concurrent loops are nested")
            }
            Op::Update(..) => ensure(is_inside(|op| matches!(op, Op::Parallel(_))), "an update is in no parallel loop"),
            Op::Barrier | Op::Collective(_) | Op::DeclareShared(_) | Op::Clear(_) if !self.form.is_stage() => {
                ensure(is_in_block(), "the operation needs a parallel loop that has blocks")
            }
            _ => Ok(()),
        }
    }

    fn attributes(&self, stmt: &Stmt) -> Verdict {
        let Attributes { access, prefetch, narrow } = stmt.attributes;
        ensure(self.form.is_stage() || stmt.attributes == Attributes::default(), "only a stage has attributes")?;
        let has_kind = matches!(stmt.op, Op::Load(_) | Op::Store(_) | Op::Scatter(..))
            || (self.form == Form::Gpu && matches!(stmt.op, Op::Atomic(_, crate::Rmw::Add)));
        let narrow_suits = match narrow {
            None => true,
            Some(Narrow::Operation(_)) => matches!(stmt.op, Op::Pure(_)),
            Some(Narrow::Counter(_)) => matches!(stmt.op, Op::For),
            Some(Narrow::LaneOffsets | Narrow::Offset { .. }) => stmt.op.access().is_some(),
        };
        ensure(
            narrow_suits && (has_kind || (access.is_none() && !prefetch)),
            "an attribute does not suit the operation",
        )
    }

    fn stmt(&mut self, stmt: &'m Stmt) -> Verdict {
        use Scalar::{Bool, U32, U64};
        self.uses(&stmt.args)?;
        let args = self.types(&stmt.args);
        let results = self.types(&stmt.results);
        let regions = match stmt.op {
            Op::If => 2,
            Op::Block(_) | Op::Task(_) | Op::Threads => 1,
            _ if stmt.op.is_loop() => 1,
            _ => 0,
        };
        ensure(stmt.regions.len() == regions, "the wrong number of regions")?;
        let takes = |expected: &[Scalar], gives: &[Scalar]| ensure(args == expected && results == gives, "wrong types");
        match &stmt.op {
            Op::Pure(op) => ensure(op.result(&args).is_some_and(|ty| results == [ty]), "wrong types"),
            Op::Call(callee) => {
                let body = &self.module.functions.get(callee.0 as usize).ok_or("an unknown function")?.body;
                takes(&self.types(&body.params), &self.types(body.exit.values()))
            }
            Op::Declare(buffer) => {
                self.declared.push(*buffer);
                takes(&[], &[])
            }
            Op::DeclareShared(buffer) | Op::Clear(buffer) => {
                ensure(
                    matches!(self.module.buffer(*buffer).storage, Storage::Shared(_)),
                    "a buffer that is not shared",
                )?;
                takes(&[], &[])
            }
            Op::Store(_) | Op::Update(..) | Op::Scatter(..) => self.access(stmt, &args, &results, 0),
            Op::Load(_) | Op::Peek(_) | Op::AtomicLoad(_) | Op::Atomic(..) | Op::CompareExchange(_) => {
                self.access(stmt, &args, &results, 1)
            }
            Op::Check(site) => {
                ensure((site.0 as usize) < self.module.sites.len(), "an unknown site")?;
                takes(&[vec![Bool], vec![U64; args.len().saturating_sub(1)]].concat(), &[])
            }
            Op::Assume => takes(&[Bool], &[]),
            Op::Uniform(_) => takes(&args, &[]),
            Op::Barrier | Op::Cold => takes(&[], &[]),
            Op::SubgroupBarrier => takes(&[U64], &[]),
            Op::BarrierAny => takes(&[Bool], &[Bool]),
            Op::Greatest => takes(&[U64], &[U64]),
            Op::Group | Op::Thread => takes(&[], &[U64]),
            Op::Shuffle => takes(&[U32, U32], &[U32]),
            Op::Ballot => takes(&[Bool], &[U64]),
            Op::Collective(collective) => match collective.kind {
                CollectiveKind::Shuffle => takes(&[&results[..], &[U32]].concat(), &results),
                CollectiveKind::Ballot => takes(&[Bool], &[U64]),
                _ => takes(&results, &results),
            },
            Op::If => {
                takes(&[Bool], &results)?;
                stmt.regions.iter().try_for_each(|arm| self.region(arm, &[], &results))
            }
            Op::Block(label) => {
                takes(&[], &results)?;
                self.blocks.push((*label, results.clone()));
                self.region(&stmt.regions[0], &[], &results)?;
                self.blocks.pop();
                Ok(())
            }
            Op::Loop => {
                takes(&args, &[])?;
                self.region(&stmt.regions[0], &args, &args)
            }
            Op::For => {
                takes(&[&[U64], &results[..]].concat(), &results)?;
                self.region(&stmt.regions[0], &args, &results)
            }
            Op::Parallel(info) => {
                takes(&vec![U64; 1 + info.extents.len()], &[])?;
                self.concurrent(stmt, info.extents.len() + 2 * usize::from(info.block_dim.is_some()))
            }
            Op::Repeat(flag) => {
                let exists = self.form == Form::Tasks || self.declared.contains(flag);
                ensure(exists && self.module.buffer(*flag).ty == Bool, "a wrong flag")?;
                takes(if args.is_empty() { &[] } else { &[U64; 2] }, &[]).and_then(|()| self.concurrent(stmt, 0))
            }
            Op::Task(_) => takes(&[], &[]).and_then(|()| self.concurrent(stmt, 0)),
            Op::Differentiate(_) => Err("a derivative has not been taken"),
            Op::Threads => takes(&[], &[]).and_then(|()| self.concurrent(stmt, 1)),
            Op::Lanes(_) => takes(&[U64, U64], &[]).and_then(|()| self.concurrent(stmt, 1)),
        }
    }

    /// Checks a region that takes `params` `u64`s, and that no break may leave.
    fn concurrent(&mut self, stmt: &'m Stmt, params: usize) -> Verdict {
        let outer = std::mem::take(&mut self.blocks);
        self.region(&stmt.regions[0], &vec![Scalar::U64; params], &[])?;
        self.blocks = outer;
        Ok(())
    }

    fn access(&self, stmt: &Stmt, args: &[Scalar], results: &[Scalar], result_count: usize) -> Verdict {
        let Some((buffer, operands)) = stmt.op.access() else { return Ok(()) };
        let data = self.module.buffer(buffer);
        let axes = match &data.storage {
            _ if self.form.has_offsets() => 1,
            Storage::Array { layout, .. } => layout.order.len() + data.dims.len(),
            _ => data.dims.len(),
        };
        ensure(*args == [vec![data.ty; operands], vec![Scalar::U64; axes]].concat(), "wrong operands")?;
        ensure(*results == vec![data.ty; result_count], "wrong results")?;
        if let Op::Update(_, op) | Op::Atomic(_, op) | Op::Scatter(_, op, _) = stmt.op {
            ensure(op.pure().is_none_or(|op| op.result(&[data.ty; 2]).is_some()), "a wrong operation for the type")?;
        }
        if self.form.has_offsets() {
            let is_unselected = matches!(stmt.op, Op::Update(_, op) if op == Rmw::Sub || matches!(data.storage, Storage::Array { .. } | Storage::Shared(_)));
            ensure(!is_unselected, "an update has become neither an atomic nor a reduction")?;
        }
        match data.storage {
            Storage::Shared(offset) => {
                ensure(offset.is_some() || !self.form.has_offsets(), "a shared buffer has no place")
            }
            Storage::Local | Storage::Lanes => {
                ensure(self.declared.iter().rev().any(|&b| b == buffer), "an undeclared buffer")
            }
            Storage::Table(_) => ensure(operands == 0, "a write to a table"),
            _ => Ok(()),
        }
    }
}
