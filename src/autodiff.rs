//! Derivatives inside a kernel, and the ways to steer any derivative. [`Tape`](crate::Tape) differentiates whole launches.
//!
//! ```
//! use quadrille::autodiff::gradient;
//! use quadrille::prelude::*;
//!
//! #[kernel]
//! fn forces(x: &Array<Vec2>, force: &mut Array<Vec2>) {
//!     for i in 0..x.len() {
//!         force[i] = -gradient(|x: Vec2| (x.length() - 1.0).powi(2), x[i]);
//!     }
//! }
//!
//! let device = Device::from_env()?;
//! let mut force = Array::zeros(&device, [1])?;
//! forces(&device, &Array::full(&device, [1], vec2(0.0, 2.0))?, &mut force)?;
//! assert_eq!(force.to_vec()?, [vec2(0.0, -2.0)]);
//! # Ok::<(), quadrille::Error>(())
//! ```
//!
//! An argument can be any value, such as a tuple, a struct or a matrix. Its derivative has the same type, and whatever
//! is not a float in it is copied. What a closure captures counts as constant. The functions that take a derivative
//! panic on the host.

use crate::compiler::Compiler;
use crate::{Float, KernelValue, Matrix, Vector, func};

/// Returns the gradient of `function` at `x`, by reverse mode.
#[func]
pub fn gradient<X: KernelValue, T: Float>(function: impl Fn(X) -> T, x: X) -> X {
    Compiler::gradient(function, x).1
}

/// Returns `function(x)`, and the gradient of `function` at `x`.
#[func]
pub fn value_and_gradient<X: KernelValue, T: Float>(function: impl Fn(X) -> T, x: X) -> (T, X) {
    Compiler::gradient(function, x)
}

/// Returns how fast `function(x)` changes as `x` moves along `direction`, by forward mode.
#[func]
pub fn derivative<X: KernelValue, Y: KernelValue>(function: impl Fn(X) -> Y, x: X, direction: X) -> Y {
    Compiler::directional(function, x, direction).1
}

/// Returns the matrix of the second derivatives of `function` at `x`. Each column is the [`derivative`] of the
/// [`gradient`] along one axis.
#[func]
pub fn hessian<T: Float, const N: usize>(function: impl Fn(Vector<T, N>) -> T, x: Vector<T, N>) -> Matrix<T, N, N> {
    let mut columns = Matrix::<T, N, N>::ZERO;
    for axis in 0..N {
        let direction = Vector::<T, N>::from_fn(|k| if k == axis { T::ONE } else { T::ZERO });
        *columns.col_mut(axis) = derivative(|x| gradient(&function, x), x, direction);
    }
    columns
}

/// Returns `x` as a constant, through which no derivative passes.
#[func]
pub fn detach<X: KernelValue>(x: X) -> X {
    Compiler::detach(x)
}

/// Returns `function(x)`, whose derivative is given by `rule` instead of by its code.
///
/// `rule(x, y, dx)` returns how much the result `y` changes if `x` changes by a small `dx`. It must be linear in `dx`.
/// Reverse mode and second derivatives follow from that one rule. `function` may not capture anything that has a
/// derivative, so pass all such values in `x`, as a tuple.
///
/// ```
/// use quadrille::autodiff::with_rule;
/// use quadrille::prelude::*;
///
/// /// Solves `y³ + y = x` by Newton's method. Its derivative needs none of the rounds.
/// #[func]
/// fn root(x: f32) -> f32 {
///     let solve = |x: f32| (0..30).fold(x, |y, _| y - (y * y * y + y - x) / (3.0 * y * y + 1.0));
///     with_rule(x, solve, |_, y, dx| dx / (3.0 * y * y + 1.0))
/// }
///
/// assert_eq!(root(10.0), 2.0);
/// ```
#[func]
pub fn with_rule<X: KernelValue, Y: KernelValue>(x: X, function: impl Fn(X) -> Y, rule: impl Fn(X, Y, X) -> Y) -> Y {
    Compiler::with_rule(x, function, rule)
}
