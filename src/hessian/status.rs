//! What can become of an environment, and the rules that decide it. Every kernel follows the same rules.

use crate::linalg::definite::tolerance;
use crate::{Float, KernelValue, func};

/// What became of one environment. The zeros of a new array are [`Status::Unsolved`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, KernelValue)]
#[non_exhaustive]
pub enum Status {
    /// No solver has written this status yet.
    Unsolved,
    /// `x` solves the system.
    Solved,
    /// The solver has a floor for pivots, and `H` had a pivot under it or is singular to working precision. `x` solves a
    /// positive definite system that differs from `H` by rounding and by what was added to its diagonal.
    Floored,
    /// `H` is not positive definite to working precision, as [`Matrix::cholesky`](crate::Matrix::cholesky) defines that.
    /// `x` is zero.
    NotPositiveDefinite,
    /// An input is NaN or infinite, or a result overflows. `x` is zero.
    NotFinite,
}

#[func]
impl Status {
    /// Returns whether `x` holds a solution, which it does for [`Status::Solved`] and [`Status::Floored`].
    pub fn has_solution(self) -> bool {
        (self == Status::Solved) | (self == Status::Floored)
    }

    /// Records a finding, if it holds. The first failure stays, since it causes the later ones.
    pub(super) fn note(&mut self, holds: bool, finding: Status) {
        *self = if holds & self.has_solution() { finding } else { *self };
    }
}

/// How pivots are judged.
#[derive(Clone, Copy, KernelValue)]
pub(super) struct Rules<T: Float> {
    /// It is zero if the solver has no floor.
    floor: T,
    /// The rounding error of an eigenvalue, relative to the diagonal of `H`.
    pub tolerance: T,
}

impl<T: Float> Rules<T> {
    pub fn new(floor: Option<T>, dofs: usize, constraints: usize) -> Self {
        // The constraints are added in groups, so each one rounds much less than a step of the factorisation does.
        Self { floor: floor.unwrap_or(T::ZERO), tolerance: tolerance(dofs + constraints / 8) }
    }
}

#[func]
impl<T: Float> Rules<T> {
    /// Returns the pivot to factor with, and notes what is wrong with `pivot`. `diagonal` is its entry of `H`.
    ///
    /// A pivot that is lost in rounding stands over a column of noise. Dividing that by a small floor would magnify it at
    /// every step, until it overflows. So such a pivot becomes `diagonal`, which makes its column harmless.
    pub fn accept(self, status: &mut Status, pivot: T, diagonal: T) -> T {
        let is_lost = pivot <= diagonal.abs() * self.tolerance;
        status.note(!pivot.is_finite(), Status::NotFinite);
        self.note_singular(status, is_lost | (pivot < self.floor));
        self.floor.max(if is_lost { diagonal } else { pivot })
    }

    /// Notes that `H` is not positive definite to working precision, if that holds.
    pub fn note_singular(self, status: &mut Status, holds: bool) {
        status.note(holds, if self.floor > T::ZERO { Status::Floored } else { Status::NotPositiveDefinite });
    }
}
