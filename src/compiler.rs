//! Asks the compiler, from inside a kernel, what the host learns from a launcher and from an array's layout.

use quadrille_ir::source::{Fact, Query};

use crate::__private::{Call, Callee, calls};
use crate::{Array, KernelValue};

/// The owner of the questions. They have only shadow methods, and their answers are constants.
pub(crate) struct Compiler;

impl Compiler {
    /// `Compiler::is_gpu()` returns whether the kernel is compiled for a GPU.
    pub fn is_gpu_in_kernel() -> Call<impl Callee, bool> {
        calls(|| Fact::Query(Query::IsGpu))
    }

    /// `Compiler::axes(array)` returns the axes from the slowest in memory to the fastest.
    pub fn axes_in_kernel<T: KernelValue, const N: usize>(
        _: &Array<T, N>,
    ) -> Call<impl Callee + use<T, N>, [usize; N]> {
        calls(|| Fact::Query(Query::AxisOrder))
    }
}
