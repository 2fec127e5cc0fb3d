//! The verifier. It holds a region to these invariants:
//!
//! 1. A value is defined once, and used only where it is visible.
//! 2. Every operation has the arguments, regions and results that [`Op`] gives it, with their types.
//! 3. A yield carries what the statement around it expects.
//! 4. A break names an enclosing block, carries its results, and leaves no concurrent region.
//! 5. A local buffer is accessed only where its declaration is visible, and a table is never written.
//! 6. An index has a `u64` for each axis, or is one offset once tasks are split.

use rustc_hash::FxHashSet;

use crate::{Buffer, CollectiveKind, CompileError, Exit, Label, Module, Op, Region, Scalar, Stmt, Storage, Value};

/// Which form indices take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Indices {
    PerAxis,
    Offsets,
}

struct Verifier<'m> {
    module: &'m Module,
    indices: Indices,
    defined: FxHashSet<Value>,
    visible: FxHashSet<Value>,
    declared: Vec<Buffer>,
    blocks: Vec<(Label, Vec<Scalar>)>,
}

type Verdict = Result<(), String>;

/// Checks a region that takes and yields nothing. `after` names the pass that made it.
pub(crate) fn verify(module: &Module, region: &Region, indices: Indices, after: &str) -> Result<(), CompileError> {
    let mut verifier = Verifier {
        module,
        indices,
        defined: FxHashSet::default(),
        visible: FxHashSet::default(),
        declared: Vec::new(),
        blocks: Vec::new(),
    };
    let verdict = verifier.region(region, &[], &[]);
    verdict.map_err(|problem| CompileError::Internal(format!("invalid IR after {after}: {problem}")))
}

fn ensure(holds: bool, problem: &str) -> Verdict {
    if holds { Ok(()) } else { Err(problem.to_owned()) }
}

impl Verifier<'_> {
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

    fn region(&mut self, region: &Region, params: &[Scalar], yields: &[Scalar]) -> Verdict {
        ensure(self.types(&region.params) == params, "a region has the wrong parameters")?;
        self.define(&region.params)?;
        let declared = self.declared.len();
        for stmt in &region.stmts {
            self.stmt(stmt).map_err(|problem| match problem.contains(" at line ") {
                true => problem,
                false => format!("{problem}, in {:?} at line {}", stmt.op, stmt.loc.line),
            })?;
            self.define(&stmt.results)?;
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

    fn stmt(&mut self, stmt: &Stmt) -> Verdict {
        use Scalar::{Bool, U32, U64};
        self.uses(&stmt.args)?;
        let args = self.types(&stmt.args);
        let results = self.types(&stmt.results);
        let regions = match stmt.op {
            Op::If => 2,
            Op::Block(_) | Op::Loop | Op::For | Op::Parallel(_) | Op::Repeat(_) | Op::Threads | Op::Lanes(_) => 1,
            _ => 0,
        };
        ensure(stmt.regions.len() == regions, "the wrong number of regions")?;
        let takes = |expected: &[Scalar], gives: &[Scalar]| ensure(args == expected && results == gives, "wrong types");
        match &stmt.op {
            Op::Pure(op) => ensure(op.result(&args).is_some_and(|ty| results == [ty]), "wrong types"),
            Op::Declare(buffer) => {
                self.declared.push(*buffer);
                takes(&[], &[])
            }
            Op::Clear(buffer) => {
                ensure(
                    matches!(self.module.buffer(*buffer).storage, Storage::Shared(_)),
                    "a buffer that is not shared",
                )?;
                takes(&[], &[])
            }
            Op::Store(_) | Op::Update(..) | Op::Scatter(..) => self.access(stmt, &args, &results, 0),
            Op::Load(_) | Op::Poll(_) | Op::Atomic(..) | Op::CompareExchange(_) => {
                self.access(stmt, &args, &results, 1)
            }
            Op::Check(site) => {
                ensure((site.0 as usize) < self.module.sites.len(), "an unknown site")?;
                takes(&[vec![Bool], vec![U64; args.len().saturating_sub(1)]].concat(), &[])
            }
            Op::Assume => takes(&[Bool], &[]),
            Op::Uniform(_) => takes(&args, &[]),
            Op::Barrier | Op::Cold => takes(&[], &[]),
            Op::BarrierAny => takes(&[Bool], &[Bool]),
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
                ensure(self.declared.contains(flag) && self.module.buffer(*flag).ty == Bool, "a wrong flag")?;
                takes(&[], &[]).and_then(|()| self.concurrent(stmt, 0))
            }
            Op::Threads => takes(&[], &[]).and_then(|()| self.concurrent(stmt, 1)),
            Op::Lanes(_) => takes(&[U64, U64], &[]).and_then(|()| self.concurrent(stmt, 1)),
        }
    }

    fn concurrent(&mut self, stmt: &Stmt, params: usize) -> Verdict {
        let outer = std::mem::take(&mut self.blocks);
        self.region(&stmt.regions[0], &vec![Scalar::U64; params], &[])?;
        self.blocks = outer;
        Ok(())
    }

    fn access(&self, stmt: &Stmt, args: &[Scalar], results: &[Scalar], result_count: usize) -> Verdict {
        let Some((buffer, operands)) = stmt.op.access() else { return Ok(()) };
        let data = self.module.buffer(buffer);
        let axes = match &data.storage {
            _ if self.indices == Indices::Offsets => 1,
            Storage::Array { layout, .. } => layout.order.len() + data.dims.len(),
            _ => data.dims.len(),
        };
        ensure(*args == [vec![data.ty; operands], vec![Scalar::U64; axes]].concat(), "wrong operands")?;
        ensure(*results == vec![data.ty; result_count], "wrong results")?;
        if let Op::Update(_, op) | Op::Atomic(_, op) | Op::Scatter(_, op, _) = stmt.op {
            ensure(op.pure().is_none_or(|op| op.result(&[data.ty; 2]).is_some()), "a wrong operation for the type")?;
        }
        match data.storage {
            Storage::Local | Storage::Lanes => {
                ensure(self.declared.iter().rev().any(|&b| b == buffer), "an undeclared buffer")
            }
            Storage::Table(_) => ensure(operands == 0, "a write to a table"),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::builder::Builder;
    use crate::{Loc, Pure, Register};

    fn problem(build: impl FnOnce(&mut Builder, Value)) -> String {
        let mut module = Module::default();
        let mut b = Builder::new(&mut module, Loc::default());
        let input = b.input(Scalar::U64, Register::ARGUMENTS);
        build(&mut b, input);
        let region = b.finish();
        verify(&module, &region, Indices::PerAxis, "a test").expect_err("the IR is invalid").to_string()
    }

    #[test]
    fn a_value_cannot_outlive_its_region() {
        let problem = problem(|b, input| {
            let mut leaked = input;
            b.for_each(input, |_, counter| leaked = counter);
            b.add(leaked, input);
        });
        assert!(problem.contains("not visible"), "{problem}");
    }

    #[test]
    fn operands_must_have_the_right_types() {
        let problem = problem(|b, input| _ = b.value(Op::Pure(Pure::Sqrt), &[input], Scalar::U64));
        assert!(problem.contains("wrong types"), "{problem}");
    }

    #[test]
    fn a_break_needs_its_block() {
        let problem = problem(|b, _| {
            let label = b.add_label();
            b.break_to(label, &[]);
        });
        assert!(problem.contains("fits no block"), "{problem}");
    }

    #[test]
    fn a_local_must_be_declared_and_fully_indexed() {
        let undeclared = problem(|b, _| {
            let buffer = b.add_buffer("x", Scalar::F32, &[], Storage::Local);
            b.load(buffer, &[]);
        });
        assert!(undeclared.contains("undeclared"), "{undeclared}");
        let short = problem(|b, input| {
            let buffer = b.local("x", Scalar::F32, &[2, 2]);
            b.load(buffer, &[input]);
        });
        assert!(short.contains("wrong operands"), "{short}");
    }
}
