//! Which operations `fast_math` reaches: those that the user wrote, outside exact functions.

use super::value::Val;
use super::{Flow, Lowerer};
use crate::{Pure, Value};

impl Lowerer<'_> {
    /// `op`, in its fast form if it has one and that is allowed here.
    pub(super) fn relaxed(&mut self, op: Pure, args: &[Value]) -> Value {
        let fast = self.options.fast_math && self.b.ty(args[0]).is_float();
        self.b.pure(if fast { op.fast() } else { op }, args)
    }

    /// Runs `call`, with `fast_math` off if the callee is `exact`.
    pub(super) fn keeping_exact(
        &mut self,
        exact: bool,
        args: Vec<Val>,
        call: impl FnOnce(&mut Self, Vec<Val>) -> Flow<Val>,
    ) -> Flow<Val> {
        if !(exact && self.options.fast_math) {
            return call(self, args);
        }
        let args = args.into_iter().map(|arg| self.fence(arg)).collect();
        self.options.fast_math = false;
        let result = call(self, args);
        self.options.fast_math = true;
        Ok(self.fence(result?))
    }

    /// LLVM lets a fast operation absorb an exact operand: it makes `(x * 3) * 5` into `x * 15`.
    fn fence(&mut self, value: Val) -> Val {
        match value {
            Val::Scalar(scalar) if self.b.ty(scalar).is_float() => self.b.pure(Pure::Fence, &[scalar]).into(),
            Val::Tuple(fields, record) => {
                Val::Tuple(fields.iter().map(|field| self.fence(field.clone())).collect(), record)
            }
            other => other,
        }
    }
}
