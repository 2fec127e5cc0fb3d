//! Decides which operations `fast_math` applies to.
//!
//! It applies to the float operations that the user wrote, but not inside an *exact* function. The maths library's
//! functions are exact, because their accuracy depends on how each operation rounds. The IR has a fast form of each
//! operation, so that one kernel can hold both kinds.

use super::value::Val;
use super::{Flow, Lowerer};
use crate::{Pure, Scalar, Value};

impl Lowerer<'_> {
    /// Emits `op`, in its fast form if it has such a form and `fast_math` applies here.
    pub(super) fn relaxed(&mut self, op: Pure, args: &[Value]) -> Value {
        let fast = self.options.fast_math && matches!(self.b.ty(args[0]), Scalar::F32 | Scalar::F64);
        self.b.pure(if fast { op.fast() } else { op }, args)
    }

    /// Runs `call` on `args`. If the callee is `exact`, `fast_math` is off during the call, and the arguments and the
    /// result are fenced.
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

    /// Puts a fence on each float of `value`, so that operations are not combined across it. Without a fence, LLVM lets
    /// a fast operation absorb an exact operand, and turns `(x * 3) * 5` into `x * 15`.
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
