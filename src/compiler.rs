//! Asks the compiler, from inside a kernel, what the host learns from a launcher and from an array's layout. It also lets
//! the library make a promise.

use quadrille_ir::source::{Fact, Query};

use crate::__private::{Call, Callee, calls};
use crate::{Array, KernelValue};

/// The owner of the questions. Their answers in a kernel are constants.
pub(crate) struct Compiler;

impl Compiler {
    /// Gives the answer for a helper that the host calls.
    pub fn is_gpu() -> bool {
        false
    }

    /// `Compiler::is_gpu()` returns whether the kernel is compiled for a GPU.
    pub fn is_gpu_in_kernel() -> Call<impl Callee, bool> {
        calls(|| Fact::Query(Query::IsGpu))
    }

    /// `Compiler::assume(condition)` promises that `condition` holds, so that the checks which follow from it are removed.
    /// Memory safety rests on that promise. The checking device keeps those checks.
    pub fn assume_in_kernel(_: bool) -> Call<impl Callee, ()> {
        calls(|| Fact::Query(Query::Assume))
    }

    /// `Compiler::axes(array)` returns the axes from the slowest in memory to the fastest.
    pub fn axes_in_kernel<T: KernelValue, const N: usize>(
        _: &Array<T, N>,
    ) -> Call<impl Callee + use<T, N>, [usize; N]> {
        calls(|| Fact::Query(Query::AxisOrder))
    }
}
