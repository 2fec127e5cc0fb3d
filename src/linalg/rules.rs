//! The derivatives of lengths, solves and factorisations. Each function here takes the code that computes the value.
//!
//! That code is not differentiated. It pivots, rounds small entries to zero and iterates, so its own derivative would be
//! wrong at special matrices, and slow at all others.

use super::cholesky::Cholesky;
use super::public::{Matrix, Vector};
use super::steps::Steps;
use crate::compiler::Compiler;
use crate::{Float, func};

type Square<T, const N: usize> = Matrix<T, N, N>;
type Svd<T, const N: usize> = (Square<T, N>, Vector<T, N>, Square<T, N>);

/// Returns the length whose square is given. The derivative of a length is zero at the zero vector.
#[func]
pub(super) fn length<T: Float>(square: T) -> T {
    if !Compiler::is_differentiating() {
        return square.sqrt();
    }
    let slope = |length: T| if length == T::ZERO { T::ZERO } else { T::from_f64(0.5) * length.recip() };
    Compiler::with_rule(square, |square: T| square.sqrt(), |_: T, length: T, change: T| change * slope(length))
}

/// `solve` returns the solution, and a flag that is passed on.
#[func]
pub(super) fn solve<T: Float, const N: usize>(
    m: Square<T, N>,
    b: Vector<T, N>,
    solve: impl Fn(Square<T, N>, Vector<T, N>) -> (Vector<T, N>, bool),
) -> (Vector<T, N>, bool) {
    Compiler::with_rule(
        (m, b),
        |(m, b): (Square<T, N>, Vector<T, N>)| solve(m, b),
        |(m, _): (Square<T, N>, Vector<T, N>),
         (x, flag): (Vector<T, N>, bool),
         (dm, db): (Square<T, N>, Vector<T, N>)| { (m.solve(db - dm * x), flag) },
    )
}

/// `invert` returns the inverse, and a flag that is passed on.
#[func]
pub(super) fn inverse<T: Float, const N: usize>(
    m: Square<T, N>,
    invert: impl Fn(Square<T, N>) -> (Square<T, N>, bool),
) -> (Square<T, N>, bool) {
    Compiler::with_rule(m, invert, |_: Square<T, N>, (y, flag): (Square<T, N>, bool), dm: Square<T, N>| {
        (-(y * dm * y), flag)
    })
}

/// The derivative by each entry is its cofactor, which a singular matrix has too.
#[func]
pub(super) fn determinant<T: Float, const N: usize>(m: Square<T, N>, determinant: impl Fn(Square<T, N>) -> T) -> T {
    Compiler::with_rule(m, determinant, |m: Square<T, N>, _: T, dm: Square<T, N>| cofactors(m).dot(dm))
}

#[func]
fn cofactors<T: Float, const N: usize>(m: Square<T, N>) -> Square<T, N> {
    if N == 2 {
        Matrix::from_fn(|row, col| if row == col { m[[1 - row, 1 - col]] } else { -m[[1 - row, 1 - col]] })
    } else if N == 3 {
        let entry = |row: usize, col: usize| m[[row % 3, col % 3]];
        Matrix::from_fn(|row, col| {
            entry(row + 1, col + 1) * entry(row + 2, col + 2) - entry(row + 1, col + 2) * entry(row + 2, col + 1)
        })
    } else {
        let (u, sigma, v) = m.svd_signed();
        let others = Vector::<T, N>::from_fn(|k| {
            Vector::<T, N>::from_fn(|j| if j == k { T::ONE } else { sigma.0[j] }).element_product()
        });
        u.mul_diagonal_scale(others) * v.transpose()
    }
}

/// `dL = L Φ(L⁻¹ dA L⁻ᵀ)`, where `Φ` keeps the lower triangle and halves the diagonal.
#[func]
pub(super) fn cholesky<T: Float, const N: usize>(
    m: Square<T, N>,
    factor: impl Fn(Square<T, N>) -> Square<T, N>,
) -> Square<T, N> {
    Compiler::with_rule(m, factor, |_: Square<T, N>, l: Square<T, N>, dm: Square<T, N>| {
        let factor = Cholesky { l };
        let divided = |m: Square<T, N>| {
            Square::<T, N>::from_each_col(|col| factor.forward(m.0[col], |x: T, k: usize| x / l.0[k].0[k]))
        };
        let whole = divided(divided(dm.mirror_lower()).transpose());
        let weight = |row: usize, col: usize| {
            T::from_f64(if row > col {
                1.0
            } else if row == col {
                0.5
            } else {
                0.0
            })
        };
        l * Square::<T, N>::from_fn(|row, col| whole[[row, col]] * weight(row, col))
    })
}

/// The rotation `R` of `A = R S` changes by `R W`, where `W S + S W = Rᵀ dA - dAᵀ R`. That equation divides only by sums
/// of two singular values, so equal ones do no harm.
#[func]
pub(super) fn nearest_rotation<T: Float, const N: usize>(
    m: Square<T, N>,
    rotation: impl Fn(Square<T, N>) -> Square<T, N>,
) -> Square<T, N> {
    Compiler::with_rule(m, rotation, |m: Square<T, N>, r: Square<T, N>, dm: Square<T, N>| {
        let s = r.transpose() * m;
        let turned = r.transpose() * dm;
        let skew = turned - turned.transpose();
        let spin = if N == 2 {
            skew * s.trace().recip()
        } else if N == 3 {
            let shifted = Square::<T, N>::IDENTITY * s.trace() - s;
            let adjugate = cofactors(shifted);
            let axial = Vector::<T, N>::from_fn(|k| skew[[(k + 2) % 3, (k + 1) % 3]]);
            let w = adjugate * axial * shifted.col(0).dot(adjugate.col(0)).recip();
            Square::<T, N>::from_fn(|row, col| {
                if row == col {
                    T::ZERO
                } else if (row + 1) % 3 == col {
                    -w.0[(row + 2) % 3]
                } else {
                    w.0[(row + 1) % 3]
                }
            })
        } else {
            let (values, q) = s.sym_eig();
            q * off_diagonal(q.transpose() * skew * q, |row, col| values.0[row] + values.0[col]) * q.transpose()
        };
        r * spin
    })
}

/// Returns `m` with zeros on its diagonal, and each other entry divided by its `divisor`.
#[func]
fn off_diagonal<T: Float, const N: usize>(m: Square<T, N>, divisor: impl Fn(usize, usize) -> T) -> Square<T, N> {
    Matrix::from_fn(|row, col| if row == col { T::ZERO } else { m[[row, col]] * divisor(row, col).recip() })
}

/// Returns what has to be added to ascending `values` to set them apart.
///
/// The derivative of a vector of the factorisation divides by the differences of the values. Where two are equal, a
/// function of the whole factorisation can have a derivative all the same, which is a limit of such quotients. So if
/// the vectors' derivatives are used at all, the derivative is taken at a nearby matrix whose values differ. The gap
/// balances the error of that move against the rounding of the quotients.
#[func]
fn separation<T: Float, const N: usize>(values: Vector<T, N>) -> Vector<T, N> {
    let values = Compiler::detach(values);
    let size = values.abs().max_element();
    let gap = T::EPSILON.sqrt() * if size > T::ZERO { size } else { T::ONE };
    let mut apart = values;
    Steps::<N>::over(1, N, |k| apart.0[k] = apart.0[k].max(apart.0[k - 1] + gap));
    apart - values
}

/// Returns a matrix of zeros, by which `probe` learns that the derivative of whatever it is added to is used.
#[func]
fn sensor<T: Float, const N: usize>(probe: T) -> Square<T, N> {
    Matrix::from_fn(|_, _| probe - Compiler::detach(probe))
}

#[func]
pub(super) fn sym_eig<T: Float, const N: usize>(
    m: Square<T, N>,
    factor: impl Fn(Square<T, N>) -> (Vector<T, N>, Square<T, N>),
) -> (Vector<T, N>, Square<T, N>) {
    if !Compiler::is_differentiating() {
        return factor(m);
    }
    let probe = Compiler::probe(m.dot(m));
    let (values, q) = Compiler::with_rule(
        m,
        factor,
        |_: Square<T, N>, (values, q): (Vector<T, N>, Square<T, N>), dm: Square<T, N>| {
            let p = q.transpose() * dm * q;
            let apart = values + separation(values);
            (p.diagonal(), q * off_diagonal(p, |row, col| apart.0[col] - apart.0[row]) + sensor(probe))
        },
    );
    (values + separation(values) * Compiler::detach(probe).min(T::ONE), q)
}

/// Does what [`separation`] does for singular values, which descend. The last can be negative.
#[func]
fn singular_separation<T: Float, const N: usize>(sigma: Vector<T, N>) -> Vector<T, N> {
    let shifts = separation(Vector::<T, N>::from_fn(|k| sigma.0[N - 1 - k].abs()));
    Vector::from_fn(|k| shifts.0[N - 1 - k])
}

#[func]
pub(super) fn svd<T: Float, const N: usize>(m: Square<T, N>, factor: impl Fn(Square<T, N>) -> Svd<T, N>) -> Svd<T, N> {
    if !Compiler::is_differentiating() {
        return factor(m);
    }
    let probe = Compiler::probe(m.dot(m));
    let (u, sigma, v) =
        Compiler::with_rule(m, factor, |_: Square<T, N>, (u, sigma, v): Svd<T, N>, dm: Square<T, N>| {
            let p = u.transpose() * dm * v;
            let apart = (sigma + singular_separation(sigma)) * T::from_f64(2.0);
            // Both factors turn by the first of these, and they turn opposite ways by the second.
            let together = off_diagonal(p + p.transpose(), |row, col| apart.0[col] - apart.0[row]);
            let opposite = off_diagonal(p - p.transpose(), |row, col| apart.0[col] + apart.0[row]);
            (u * (together + opposite) + sensor(probe), p.diagonal(), v * (together - opposite) + sensor(probe))
        });
    (u, sigma + singular_separation(sigma) * Compiler::detach(probe).min(T::ONE), v)
}
