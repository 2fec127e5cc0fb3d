//! Solves linear systems by iteration. `methods.rs` has the rounds, and `derivative.rs` has the adjoint system.

mod derivative;
mod methods;

use quadrille_runtime::{invalid_input, is_differentiating};

use self::methods::{bicgstab, conjugate_gradients, map};
use super::{Operator, Unknown};
use crate::Result;
use crate::prelude::*;

/// A solve counts as inaccurate if its true residual is more than this many times the tolerance.
const SLACK: f64 = 10.0;

/// How a solve has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, KernelValue)]
#[non_exhaustive]
pub enum Status {
    /// Nothing has been solved yet.
    NotRun,
    /// The residual has reached the tolerance.
    Converged,
    /// The method's own estimate has reached the tolerance, but the true residual is over 10 times that. Rounding allows no
    /// better, so use `f64` or a wider tolerance.
    Inaccurate,
    /// It has used up its rounds.
    OutOfRounds,
    /// The method would have had to divide by zero. The matrix may be singular, or may not suit the method.
    Breakdown,
    /// It has met a NaN or an infinity.
    NotFinite,
}

/// What a solve has found out about itself.
#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
#[non_exhaustive]
pub struct Report {
    /// How it has ended.
    pub status: Status,
    /// The rounds that it has taken.
    pub rounds: u32,
    /// The length of `b - A x` over that of `b`, for the `x` that it has left.
    pub residual: f64,
}

/// Solves `A x = b` by conjugate gradients or by BiCGSTAB. It holds the vectors that it works in, so make it once and keep it.
///
/// A solve that fails is no error, since the host does not wait for it. Its [`Report`] tells.
#[derive(Debug, KernelArgs)]
pub struct Solver<V: Unknown> {
    work: Work<V>,
    /// It is made by the first solve on a launcher that differentiates.
    #[kernel_args(skip)]
    scratch: Option<derivative::Scratch<V>>,
}

#[derive(Debug, KernelArgs)]
struct Work<V: Unknown> {
    #[comptime]
    is_symmetric: bool,
    tolerance: f64,
    max_rounds: u32,
    /// The residual, and then those of the method.
    vectors: Vec<Array<V>>,
    report: Array<Report>,
}

impl<V: Unknown> Solver<V> {
    fn new(device: &Device, len: usize, is_symmetric: bool) -> Result<Self> {
        let work = Work {
            is_symmetric,
            tolerance: if V::PRECISION > f64::EPSILON { 1e-5 } else { 1e-10 },
            max_rounds: 1000,
            vectors: (0..if is_symmetric { 3 } else { 6 })
                .map(|_| Array::zeros(device, [len]))
                .collect::<Result<_>>()?,
            report: Array::full(device, [1], Report { status: Status::NotRun, rounds: 0, residual: f64::NAN })?,
        };
        Ok(Self { work, scratch: None })
    }

    /// Returns a solver for `len` rows. The matrix and the preconditioner must be symmetric and positive definite.
    ///
    /// # Errors
    /// If the device has too little memory.
    pub fn conjugate_gradients(device: &Device, len: usize) -> Result<Self> {
        Self::new(device, len, true)
    }

    /// Returns a solver for `len` rows, whose matrix need not be symmetric. A round takes two products instead of one.
    ///
    /// # Errors
    /// If the device has too little memory.
    pub fn bicgstab(device: &Device, len: usize) -> Result<Self> {
        Self::new(device, len, false)
    }

    /// Sets the [residual](Report::residual) at which a solve stops. The default is 10⁻⁵ for `f32`, and 10⁻¹⁰ for `f64`.
    ///
    /// # Errors
    /// If `tolerance` is negative or is not finite.
    pub fn with_tolerance(mut self, tolerance: f64) -> Result<Self> {
        if !(0.0..f64::INFINITY).contains(&tolerance) {
            return Err(invalid_input(format!("a tolerance must be finite and not negative, but it is {tolerance}")));
        }
        self.work.tolerance = tolerance;
        Ok(self)
    }

    /// Sets the most rounds of a solve. The default is 1,000.
    ///
    /// A GPU that cannot loop by itself is sent the launches of every round, needed or not. For over 4,096 rounds, the host
    /// waits for it in each round instead.
    #[must_use]
    pub fn with_max_rounds(mut self, rounds: u32) -> Self {
        self.work.max_rounds = rounds;
        self
    }

    /// Improves `x`, which starts as a guess, until it solves `a x = b`. `preconditioner` is a quick estimate of the inverse
    /// of `a`, such as a [`Jacobi`](super::Jacobi), or else [`Identity`](super::Identity).
    ///
    /// On a tape, the gradient comes from one more solve, with the transpose of `a`.
    ///
    /// # Errors
    /// If an array is on another device. One of the wrong length is a fault.
    #[track_caller]
    pub fn solve(
        &mut self,
        on: &impl Launcher,
        a: &impl Operator<V>,
        preconditioner: &impl Operator<V>,
        b: &Array<V>,
        x: &mut Array<V>,
    ) -> Result<()> {
        if is_differentiating(on) {
            return self.solve_with_derivative(on, a, preconditioner, b, x);
        }
        self.work.solve(on, a, preconditioner, b, x, false)
    }

    /// Returns the array whose only element is the report of the latest solve.
    pub fn report(&self) -> &Array<Report> {
        &self.work.report
    }

    /// Waits for the report of the latest solve.
    ///
    /// # Errors
    /// If that solve has faulted.
    #[track_caller]
    pub fn read_report(&self) -> Result<Report> {
        Ok(self.work.report.to_vec()?[0])
    }
}

/// The same methods as a kernel calls them.
#[func(__shadows_only)]
impl<V: Unknown> Solver<V> {
    #[kernel]
    #[track_caller]
    pub fn solve<A: Operator<V> + KernelArgs, P: Operator<V> + KernelArgs>(
        &mut self,
        a: &A,
        preconditioner: &P,
        b: &Array<V>,
        x: &mut Array<V>,
    ) {
        self.work.solve(a, preconditioner, b, x, false);
    }

    pub fn report(&self) -> &Array<Report> {
        &self.work.report
    }
}

#[func]
impl<V: Unknown> Work<V> {
    /// Solves with `a`, or with its transpose.
    #[kernel]
    #[track_caller]
    fn solve<A: Operator<V> + KernelArgs, P: Operator<V> + KernelArgs>(
        &mut self,
        a: &A,
        preconditioner: &P,
        b: &Array<V>,
        x: &mut Array<V>,
        #[comptime] is_transposed: bool,
    ) {
        let len = self.vectors[0].len();
        assert!(
            b.len() == len && x.len() == len,
            "a `Solver` of {len} rows was given {} in `b` and {} in `x`",
            b.len(),
            x.len()
        );
        let mut whole = 0.0;
        for i in 0..len {
            whole += V::inner(b[i], b[i]);
        }
        if whole == 0.0 {
            for i in 0..len {
                x[i] = V::NOTHING;
            }
        }
        let goal = self.tolerance * self.tolerance * whole;
        let squares = find_residual(a, b, x, &mut self.vectors[0], is_transposed);
        let (status, rounds) = if self.is_symmetric {
            conjugate_gradients(a, preconditioner, x, &mut self.vectors, squares, goal, self.max_rounds)
        } else {
            bicgstab(a, preconditioner, x, &mut self.vectors, squares, goal, self.max_rounds, is_transposed)
        };
        let squares = find_residual(a, b, x, &mut self.vectors[0], is_transposed);
        let status = if !squares.is_finite() || !whole.is_finite() {
            Status::NotFinite
        } else if squares <= goal {
            Status::Converged
        } else if status == Status::Converged && squares > SLACK * SLACK * goal {
            Status::Inaccurate
        } else {
            status
        };
        let residual = if squares == 0.0 { 0.0 } else { (squares / whole).sqrt() };
        self.report[0] = Report { status, rounds, residual: crate::autodiff::detach(residual) };
    }
}

/// Sets `residual` to `b - a x`, and returns the square of its length.
#[kernel]
fn find_residual<V: Unknown, A: Operator<V> + KernelArgs>(
    a: &A,
    b: &Array<V>,
    x: &Array<V>,
    residual: &mut Array<V>,
    #[comptime] is_transposed: bool,
) -> f64 {
    map(a, x, residual, is_transposed);
    let mut squares = 0.0;
    for i in 0..residual.len() {
        residual[i] = b[i] - residual[i];
        squares += V::inner(residual[i], residual[i]);
    }
    squares
}
