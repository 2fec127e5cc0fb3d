//! Keeps an iteration's own elements of an array in variables, if it reads them after it has written them.
//!
//! ```text
//! for t in 0..steps { x[i] += f(x[i]); }     →     let mut own = x[i];
//!                                                  for t in 0..steps { own += f(own); }
//!                                                  x[i] = own;
//! ```
//!
//! An adjoint runs its primal again. With the left form, that takes a copy of the array to write in, and a log of the
//! values that it overwrites. With the right form, it only reads the array.
//!
//! An element is an iteration's own if its index holds each of the loop's indices, in the same way at every access of
//! the buffer. No other iteration then touches it, so it makes no difference when it is loaded and stored.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::formula::Formula;
use crate::builder::{Builder, Rewrite, rewrite};
use crate::{Buffer, Def, Module, Op, Pure, Region, Stmt, Value};

/// The most scalars of one buffer that an iteration keeps in variables.
const MOST_SCALARS: u64 = 64;

/// A part of an index, as a value plus a constant.
pub(super) type Offset = (Option<Value>, u64);

pub(super) fn offset_of(module: &Module, at: Value) -> Offset {
    let sum = module.operands(Pure::Add, at).and_then(|(base, step)| Some((Some(base), module.as_bits(step)?)));
    let difference = || {
        let (base, step) = module.operands(Pure::Sub, at)?;
        Some((Some(base), module.as_bits(step)?.wrapping_neg()))
    };
    module.as_bits(at).map(|bits| (None, bits)).or(sum).or_else(difference).unwrap_or((Some(at), 0))
}

/// Returns whether two indices are certain to differ, if each of their values is the same in both.
fn differ(module: &Module, first: &[Value], second: &[Value]) -> bool {
    first.iter().zip(second).any(|(&a, &b)| {
        let [a, b] = [a, b].map(|at| offset_of(module, at));
        a.0 == b.0 && a.1 != b.1
    })
}

/// Returns `piece` with variables for the own elements of its parallel loop, or of its serial code.
pub(super) fn promote_own_elements(module: &mut Module, piece: &Region) -> Region {
    let parallel = piece.stmts.last().filter(|stmt| matches!(stmt.op, Op::Parallel(_)));
    let (body, indices) = match parallel.map(|stmt| (&stmt.op, &stmt.regions[0])) {
        Some((Op::Parallel(info), _)) if info.block_dim.is_some() => return piece.clone(),
        Some((_, body)) => (body, &body.params[..]),
        None => (piece, &[][..]),
    };
    let mut accesses: BTreeMap<Buffer, Vec<&Stmt>> = BTreeMap::new();
    let mut is_read_back = FxHashSet::default();
    let mut written = FxHashSet::default();
    for stmt in &body.stmts {
        let is_loop = stmt.any(&|inner| inner.op.is_loop());
        stmt.walk(&mut |inner| written.extend(inner.op.written().filter(|_| is_loop)));
        stmt.walk(&mut |inner| {
            let Some((buffer, _)) = inner.op.access().filter(|own| module.is_users_array(own.0)) else { return };
            accesses.entry(buffer).or_default().push(inner);
            is_read_back.extend((matches!(inner.op, Op::Load(_)) && written.contains(&buffer)).then_some(buffer));
            written.extend(inner.op.written());
        });
    }
    let candidates = accesses.into_iter().filter(|(buffer, _)| is_read_back.contains(buffer));
    let elements = candidates.filter_map(|(buffer, own)| Some((buffer, own_elements(module, buffer, &own, indices)?)));
    let mut pass = Promote { elements: elements.collect(), variables: FxHashMap::default() };
    if pass.elements.is_empty() {
        return piece.clone();
    }
    if parallel.is_some() {
        return rewrite(module, piece, &mut pass);
    }
    let mut b = Builder::new(module, piece.stmts[0].loc);
    pass.body(&mut b, piece);
    b.finish()
}

/// Returns the indices of the elements that `accesses` touch, if those are the iteration's own and differ.
fn own_elements(module: &Module, buffer: Buffer, accesses: &[&Stmt], indices: &[Value]) -> Option<Vec<Vec<Value>>> {
    let data = module.buffer(buffer);
    let mut elements: Vec<&[Value]> = Vec::new();
    for access in accesses {
        let element = module.element_of(access).0;
        if !matches!(access.op, Op::Load(_) | Op::Store(_) | Op::Update(..)) {
            return None;
        }
        if !elements.contains(&element) {
            let has_room = (elements.len() as u64 + 1) * data.scalar_count() <= MOST_SCALARS;
            (has_room && elements.iter().all(|other| differ(module, element, other))).then_some(())?;
            elements.push(element);
        }
    }
    let on_host = |value: Value| Formula::of(module, value).is_some();
    let holds = |at: Value, index: Value| {
        at == index
            || module
                .operands(Pure::Add, at)
                .is_some_and(|(a, b)| (a == index && on_host(b)) || (b == index && on_host(a)))
    };
    let is_known = |&at: &Value| on_host(at) || indices.iter().any(|&index| holds(at, index));
    let tells = |&index: &Value| {
        (0..elements[0].len())
            .any(|axis| holds(elements[0][axis], index) && elements.iter().all(|own| own[axis] == elements[0][axis]))
    };
    let is_own = elements.iter().all(|element| element.iter().all(is_known)) && indices.iter().all(tells);
    is_own.then(|| elements.into_iter().map(<[Value]>::to_vec).collect())
}

struct Promote {
    elements: Vec<(Buffer, Vec<Vec<Value>>)>,
    /// The variable of each element, by its old index.
    variables: FxHashMap<(Buffer, Vec<Value>), Buffer>,
}

/// Computes an old value here, from the values that are not pure.
fn recompute(b: &mut Builder, value: Value) -> Value {
    let Def::Pure(op, args) = b.def(value).clone() else { return b.new_value(value) };
    let args: Vec<Value> = args.iter().map(|&arg| recompute(b, arg)).collect();
    b.pure(op, &args)
}

/// Copies each scalar of an element to or from its variable, if the element exists.
fn transfer(b: &mut Builder, buffer: Buffer, element: &[Value], variable: Buffer, is_load: bool) {
    let index: Vec<Value> = element.iter().map(|&at| recompute(b, at)).collect();
    let always = b.constant(true);
    let exists = index.iter().zip(b.shape(buffer)).fold(always, |all, (&at, extent)| {
        let is_within = b.lt(at, extent);
        b.and(all, is_within)
    });
    let data = b.buffer(buffer).clone();
    let dims: Vec<Value> = data.dims.iter().map(|&dim| b.constant(dim)).collect();
    b.when(exists, |b| {
        for k in 0..data.scalar_count() {
            let k = b.constant(k);
            let within = b.unflatten(k, &dims);
            let mut ends = [(buffer, [&index[..], &within].concat()), (variable, within)];
            ends.rotate_left(usize::from(!is_load));
            let value = b.load(ends[0].0, &ends[0].1);
            b.store(ends[1].0, &ends[1].1, value);
        }
    });
}

impl Promote {
    fn body(&mut self, b: &mut Builder, body: &Region) {
        let mut all = Vec::new();
        for (buffer, elements) in std::mem::take(&mut self.elements) {
            let data = b.buffer(buffer).clone();
            for element in elements {
                let variable = b.local(&data.name, data.ty, &data.dims);
                transfer(b, buffer, &element, variable, true);
                self.variables.insert((buffer, element.clone()), variable);
                all.push((buffer, element, variable));
            }
        }
        b.inline(self, body, &[]);
        for (buffer, element, variable) in all {
            if body.any(&|stmt| stmt.op.written() == Some(buffer) && b.element_of(stmt).0 == element) {
                transfer(b, buffer, &element, variable, false);
            }
        }
    }
}

impl Rewrite for Promote {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if let Op::Parallel(_) = stmt.op {
            let body = &stmt.regions[0];
            let params = b.open(&b.types(&body.params));
            b.replace(&body.params, &params);
            self.body(b, body);
            let body = b.close(&[]);
            b.loc = stmt.loc;
            return b.add_stmt(stmt.op.clone(), args, vec![body], &[]);
        }
        let element = b.element_of(stmt).0;
        let found = stmt.op.access().and_then(|(buffer, _)| self.variables.get(&(buffer, element.to_vec())));
        let Some(&variable) = found else { return b.copy_stmt(self, stmt, args) };
        let within = &args[args.len() - b.buffer(variable).dims.len()..];
        match stmt.op {
            Op::Load(_) => return vec![b.load(variable, within)],
            Op::Update(_, op) => _ = b.modify(variable, within, op, args[0]),
            _ => b.store(variable, within, args[0]),
        }
        Vec::new()
    }
}
