//! Turns the atomics of a parallel loop into reductions, where every iteration updates the same
//! elements and none looks at them. `total[0] += x` then costs what `total += x` does.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::builder::{Builder, Rewrite, rewrite};
use crate::{Buffer, Module, Op, Region, Rmw, Scalar, Stmt, Value};

/// The most elements that one loop reduces into. Each takes a register of every thread.
const MAX_TOTALS: usize = 32;

pub(crate) fn run(module: &mut Module, body: &Region) -> Region {
    rewrite(module, body, &mut Totals::default())
}

type Element = (Buffer, Vec<Value>);

#[derive(Default)]
struct Totals {
    /// The variable that stands for each element, in the current loop.
    variables: FxHashMap<Element, Buffer>,
}

impl Rewrite for Totals {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        match stmt.op {
            Op::Parallel(_) => self.parallel(b, stmt, args),
            Op::Atomic(buffer, op) if let Some(&variable) = self.variables.get(&(buffer, stmt.index().to_vec())) => {
                b.effect(Op::Update(variable, op), &args[..1]);
            }
            _ => return b.copy_stmt(self, stmt, args),
        }
        Vec::new()
    }
}

impl Totals {
    fn parallel(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) {
        let (invariants, elements) = fixed_elements(b, &stmt.regions[0]);
        for (element, op) in &elements {
            let data = b.buffer(element.0).clone();
            let (variable, identity) = (b.local(&data.name, data.ty, &[]), b.constant(op.identity(data.ty)));
            b.store(variable, &[], identity);
            self.variables.insert(element.clone(), variable);
        }
        b.copy_stmt(self, stmt, args);
        if elements.is_empty() {
            return;
        }
        b.inline_stmts(&mut (), &invariants);
        b.loc = stmt.loc;
        for (element, op) in elements {
            // If the index is out of bounds and yet nothing has faulted, no iteration got to it.
            let (data, index) = (b.buffer(element.0).clone(), b.new_values(&element.1));
            let mut extents: Vec<Value> = data.shape_registers().map(|extent| b.input(Scalar::U64, extent)).collect();
            extents.extend(data.dims.iter().map(|&dim| b.constant(dim)));
            let exists = index.iter().zip(extents).fold(b.constant(true), |exists, (&at, extent)| {
                let within = b.lt(at, extent);
                b.and(exists, within)
            });
            let total = b.load(self.variables[&element], &[]);
            b.when(exists, |b| _ = b.modify(element.0, &index, op, total));
        }
        self.variables.clear();
    }
}

/// The pure statements of a loop that are the same in every iteration, and the elements to reduce into.
fn fixed_elements(module: &Module, body: &Region) -> (Vec<Stmt>, BTreeMap<Element, Rmw>) {
    let mut buffers = body.only_accumulated(module);
    let mut changing: FxHashSet<Value> = body.params.iter().copied().collect();
    let (mut invariants, mut elements) = (Vec::new(), BTreeMap::new());
    body.walk(&mut |stmt| {
        if matches!(stmt.op, Op::Pure(_)) && !stmt.args.iter().any(|arg| changing.contains(arg)) {
            return invariants.push(stmt.clone());
        }
        changing.extend(stmt.regions.iter().flat_map(|region| &region.params).chain(&stmt.results));
        if let Op::Atomic(buffer, op) = stmt.op {
            if stmt.index().iter().any(|at| changing.contains(at)) {
                buffers.remove(&buffer);
            }
            elements.insert((buffer, stmt.index().to_vec()), op);
        }
    });
    elements.retain(|element, _| buffers.contains_key(&element.0));
    if elements.len() > MAX_TOTALS {
        elements.clear();
    }
    (invariants, elements)
}
