//! Lowers a call of the maths library to one [`Op::Call`], which the pass `expand` replaces later.
//!
//! The function's body is lowered once for each choice of its constant arguments, however often it is called. A call
//! whose arguments are all constants is inlined instead, because the language promises that its result is a constant.

use std::rc::Rc;

use super::value::Val;
use super::{Flow, Lowerer, Unit};
use crate::{Callee, Const, Function, Loc, Op, Scalar, Value};

/// One specialisation of a function.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Specialisation {
    unit: *const Unit,
    /// The arguments that are constants.
    constants: Vec<Option<Const>>,
    /// The line of the call, if the body has checks. Their faults name that line.
    line: Option<Loc>,
}

/// A specialisation that has been lowered.
#[derive(Clone)]
pub(super) struct Lowering {
    callee: Callee,
    /// What the function returns, in terms of the values of its body.
    result: Val,
    /// The number of statements in its body.
    size: usize,
}

/// Returns the scalars of a number or of a tuple of numbers, or `None` for any other value.
fn scalars_of(value: &Val) -> Option<Vec<Value>> {
    let scalar = |value: &Val| if let Val::Scalar(scalar) = value { Some(*scalar) } else { None };
    match value {
        Val::Tuple(fields, _) => fields.iter().map(scalar).collect(),
        _ => Some(vec![scalar(value)?]),
    }
}

impl Lowerer<'_> {
    /// Lowers a call of an exact function. If that is a function of numbers alone, the call stays in the IR.
    pub(super) fn call_exact(&mut self, unit: &Rc<Unit>, args: Vec<Val>) -> Flow<Val> {
        let is_nested = self.calls.iter().any(|call| call.unit.is_library());
        let operands = scalars_of(&Val::Tuple(args[..].into(), None)).filter(|_| !is_nested && self.b.is_reachable());
        let Some(mut operands) = operands.filter(|all| all.iter().any(|&operand| self.b.as_const(operand).is_none()))
        else {
            return self.inline(unit, args);
        };
        let Some(Lowering { callee, result, size }) = self.specialise(unit, &operands) else {
            return self.inline(unit, args);
        };
        operands.retain(|&operand| self.b.as_const(operand).is_none());
        let returned = self.b.function(callee).body.exit.values().to_vec();
        let types = self.b.types(&returned);
        let results = self.b.add_stmt(Op::Call(callee), &operands, Vec::new(), &types);
        // The limit on a kernel's size is about what it will grow to.
        self.b.added += size;
        // A result such as that of `x.powi(0)` is a constant, whatever the operands are.
        let mut results = returned
            .into_iter()
            .zip(results)
            .map(|(inside, outside)| Val::Scalar(if self.b.as_const(inside).is_some() { inside } else { outside }));
        Ok(match result {
            Val::Tuple(_, record) => Val::Tuple(results.collect(), record),
            _ => results.next().expect("a number is one scalar"),
        })
    }

    /// Returns the specialisation of `unit` for `operands`, unless it does more than compute numbers.
    fn specialise(&mut self, unit: &Rc<Unit>, operands: &[Value]) -> Option<Lowering> {
        let constants = operands.iter().map(|&operand| self.b.as_const(operand)).collect();
        let anywhere = Specialisation { unit: Rc::as_ptr(unit), constants, line: None };
        let here = Specialisation { line: Some(self.b.loc), ..anywhere.clone() };
        if let Some(known) = self.specialisations.get(&anywhere).or(self.specialisations.get(&here)) {
            return known.clone();
        }
        let loc = self.b.loc;
        let added = self.b.added;
        let types: Vec<Scalar> =
            operands.iter().filter(|&&own| self.b.as_const(own).is_none()).map(|&own| self.b.ty(own)).collect();
        let mut params = self.b.open(&types).into_iter();
        let args =
            operands.iter().filter_map(|&own| if self.b.as_const(own).is_some() { Some(own) } else { params.next() });
        let args = args.map(Val::Scalar).collect();
        // If this is refused, the caller inlines the function and is refused in the same way.
        let result = self.inline(unit, args);
        let returned = result.as_ref().ok().and_then(scalars_of);
        let mut body = self.b.close(returned.as_deref().unwrap_or_default());
        self.b.loc = loc;
        self.b.added = added;

        let is_pure = returned.is_some() && !body.any(&|stmt| !stmt.op.is_allowed_in_function());
        let has_checks = body.any(&|stmt| matches!(stmt.op, Op::Check(_)));
        // The statements take the line of each call when they are expanded.
        body.walk_mut(&mut |stmt| stmt.loc = Loc::default());
        let lowering = result.ok().filter(|_| is_pure).map(|result| {
            let size = body.size();
            Lowering { callee: self.b.add_function(Function { name: unit.function.name.clone(), body }), result, size }
        });
        self.specialisations.insert(if has_checks { here } else { anywhere }, lowering.clone());
        lowering
    }
}
