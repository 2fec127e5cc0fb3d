//! Decides whether a recursive call can be inlined.
//!
//! A kernel has no call stack, so recursion has to end while the kernel is compiled. It does end if a branch on a
//! constant leads past the recursive call, as in this function when `levels` is a list:
//!
//! ```text
//! fn cycle(levels: &mut [Level], k: usize) {
//!     if k + 1 < levels.len() { cycle(levels, k + 1) }
//! }
//! ```
//!
//! Only the constants in a call's arguments decide what lowering does with it. So a call that has the same constants
//! as a call around it would be inlined for ever, and is refused at once. Any other recursion is followed up to a
//! limit.

use std::rc::Rc;

use super::value::{Place, Val};
use super::{Activation, Flow, Lowerer, Unit};
use crate::{Value, limits};

impl Lowerer<'_> {
    /// Refuses a call of `unit` if it is recursive, and constants do not end the recursion.
    pub(super) fn check_recursion(&self, unit: &Rc<Unit>, args: &[Val]) -> Flow<()> {
        // A function that is entered again through a closure that it was given is not recursive, so the search stops at
        // the nearest closure.
        let around = self.calls.iter().rev().take_while(|call| call.closure.is_none());
        let earlier: Vec<&Activation> = around.filter(|call| Rc::ptr_eq(&call.unit, unit)).collect();
        let name = &unit.function.name;
        // Half the limit of nesting leaves room to say that recursion is the cause, before that limit is reached.
        let is_too_deep = self.calls.len() > limits::CALL_DEPTH || self.b.depth() > limits::NESTING / 2;
        let problem = if earlier.iter().any(|call| self.have_same_constants(&call.args, args)) {
            format!("`{name}` is recursive, and no constant ends the recursion")
        } else if is_too_deep && !earlier.is_empty() {
            format!("`{name}` is recursive, and no constant has ended the recursion after {} calls", earlier.len())
        } else {
            return Ok(());
        };
        let error = self.refuse(problem).note("a kernel has no call stack, so every call is inlined");
        Err(error
            .help("write it as a loop, or stop at a constant depth, such as a `#[comptime]` parameter gives")
            .into())
    }

    /// Returns whether two lists of values have the same form, and the same constants in the same places.
    fn have_same_constants(&self, first: &[Val], second: &[Val]) -> bool {
        first.len() == second.len() && first.iter().zip(second).all(|(a, b)| self.are_alike(a, b))
    }

    fn are_alike(&self, first: &Val, second: &Val) -> bool {
        let same = |a: Value, b: Value| self.b.as_bits(a) == self.b.as_bits(b);
        match (first, second) {
            (Val::Scalar(a), Val::Scalar(b)) => same(*a, *b),
            (Val::Tuple(a, _), Val::Tuple(b, _)) | (Val::Array(a, _), Val::Array(b, _)) => {
                Rc::ptr_eq(a, b) || self.have_same_constants(a, b)
            }
            (Val::Grid(a), Val::Grid(b)) => a.shape.iter().zip(&b.shape).all(|(&a, &b)| same(a, b)),
            (Val::Iter(a), Val::Iter(b)) => self.have_same_constants(&a.parts(), &b.parts()),
            (Val::Ref(a), Val::Ref(b)) => match (a.any_option(), b.any_option()) {
                (Place::Value(a), Place::Value(b)) => self.are_alike(a, b),
                (a, b) => matches!((a, b), (Place::Memory(_), Place::Memory(_)) | (Place::Cell(_), Place::Cell(_))),
            },
            (Val::Callable(a), Val::Callable(b)) => Rc::ptr_eq(a, b),
            _ => std::mem::discriminant(first) == std::mem::discriminant(second),
        }
    }
}
