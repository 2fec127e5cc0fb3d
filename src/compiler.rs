//! Asks the compiler, from inside a kernel, what the host learns from a launcher and from an array's layout. It also lets
//! the library make a promise.

use quadrille_ir::source::{DerivativeFn, Fact, Query};
use quadrille_runtime::host_call;

use crate::__private::{Call, Callee, calls};
use crate::{Array, Float, KernelValue};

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

/// The functions behind the module `autodiff`. [`DerivativeFn`] says what each means in a kernel.
impl Compiler {
    pub fn gradient<X, T>(_: impl Fn(X) -> T, _: X) -> (T, X) {
        host_call("a function of `autodiff` that takes a derivative")
    }

    pub fn gradient_in_kernel<X, T, F: Fn(X) -> T>(_: F, _: X) -> Call<impl Callee + use<X, T, F>, (T, X)> {
        calls(|| Fact::Query(Query::Derivative(DerivativeFn::Gradient)))
    }

    pub fn directional<X, Y>(_: impl Fn(X) -> Y, _: X, _: X) -> (Y, Y) {
        host_call("a function of `autodiff` that takes a derivative")
    }

    pub fn directional_in_kernel<X, Y, F: Fn(X) -> Y>(_: F, _: X, _: X) -> Call<impl Callee + use<X, Y, F>, (Y, Y)> {
        calls(|| Fact::Query(Query::Derivative(DerivativeFn::Directional)))
    }

    pub fn detach<X>(x: X) -> X {
        x
    }

    pub fn detach_in_kernel<X>(_: X) -> Call<impl Callee + use<X>, X> {
        calls(|| Fact::Query(Query::Derivative(DerivativeFn::Detach)))
    }

    pub fn with_rule<X, Y>(x: X, function: impl Fn(X) -> Y, _: impl Fn(X, Y, X) -> Y) -> Y {
        function(x)
    }

    pub fn with_rule_in_kernel<X, Y, F: Fn(X) -> Y, R: Fn(X, Y, X) -> Y>(
        _: X,
        _: F,
        _: R,
    ) -> Call<impl Callee + use<X, Y, F, R>, Y> {
        calls(|| Fact::Query(Query::Derivative(DerivativeFn::WithRule)))
    }

    pub fn probe<T: Float>(_: T) -> T {
        T::ZERO
    }

    pub fn probe_in_kernel<T: Float>(_: T) -> Call<impl Callee + use<T>, T> {
        calls(|| Fact::Query(Query::Derivative(DerivativeFn::Probe)))
    }

    pub fn is_differentiating() -> bool {
        false
    }

    pub fn is_differentiating_in_kernel() -> Call<impl Callee, bool> {
        calls(|| Fact::Query(Query::Derivative(DerivativeFn::IsTaken)))
    }
}
