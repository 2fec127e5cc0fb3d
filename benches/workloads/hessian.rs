//! `hessian_cholesky_32` and `hessian_cholesky_111`, on the inputs of `examples/tiled_hessian`.

#[path = "../../examples/tiled_hessian/kernels.rs"]
mod kernels;
#[expect(dead_code, reason = "only definite problems are timed")]
#[path = "../../examples/tiled_hessian/problem.rs"]
pub mod problem;

use quadrille::Result;
use quadrille::prelude::*;

use self::kernels::{assemble, factor, solve_with_library};
use self::problem::Problem;
use crate::case::{Case, Checksums, On, Setup, checksum};

type Batch<const N: usize> = Array<f32, N>;

/// The constraints that are added to `H` at a time.
const STAGED: usize = 32;

/// Entries `3 t` to `3 t + 2` of a row of `n`, and zeros past its end.
#[func]
fn triple(n: usize, t: usize, entry: impl Fn(usize) -> f32) -> Vec3 {
    if t < n / 3 {
        Vec3::from_fn(|k| entry(3 * t + k))
    } else {
        Vec3::from_fn(|k| if k < n % 3 { entry(3 * t + k) } else { 0.0 })
    }
}

/// Where tile `[i, j]` of a lower triangle is.
#[func]
fn at(i: usize, j: usize) -> usize {
    i * (i + 1) / 2 + j
}

/// The inverse of the Cholesky factor of `s`, of which only the first `size` rows count.
#[func]
fn inverse_factor(s: Mat3, size: usize) -> Mat3 {
    let scale = |k: usize, pivot: f32| if k < size { pivot.sqrt().recip() } else { 0.0 };
    let a = scale(0, s[[0, 0]]);
    let (l10, l20) = (s[[1, 0]] * a, s[[2, 0]] * a);
    let b = scale(1, s[[1, 1]] - l10 * l10);
    let l21 = (s[[2, 1]] - l20 * l10) * b;
    let c = scale(2, s[[2, 2]] - l20 * l20 - l21 * l21);
    let ab = -l10 * a * b;
    Mat3::from_rows([[a, 0.0, 0.0], [ab, b, 0.0], [-(l20 * a + l21 * ab) * c, -l21 * b * c, c]])
}

in_each_mode! {
    /// One iteration for each environment, on tiles of 3 by 3. Those on the diagonal of `L` are kept inverted.
    fn each_alone(
        mass: &Batch<3>, jacobian: &Batch<3>, weights: &Batch<2>, b: &Batch<2>, x: &mut Batch<2>,
        #[comptime] n: usize,
    ) {
        let ([envs, constraints, _], tiles) = (jacobian.shape(), n.div_ceil(3));
        for e in 0..envs {
            let mut h = LocalArray::<Mat3>::full([at(tiles, 0)], Mat3::ZERO);
            for row in 0..n {
                for j in 0..=row / 3 {
                    h[at(row / 3, j)].set_row(row % 3, triple(n, j, |column| mass[[e, row, column]]));
                }
            }
            let mut rows = LocalArray::<Vec3, 2>::full([tiles, STAGED], Vec3::ZERO);
            let (mut scales, mut scaled) = ([0.0; STAGED], [Vec3::ZERO; STAGED]);
            for first in (0..constraints).step_by(STAGED) {
                let count = STAGED.min(constraints - first);
                for c in 0..count {
                    scales[c] = weights[[e, first + c]];
                    for t in 0..tiles {
                        rows[[t, c]] = triple(n, t, |column| jacobian[[e, first + c, column]]);
                    }
                }
                for i in 0..tiles {
                    for c in 0..count {
                        scaled[c] = rows[[i, c]] * scales[c];
                    }
                    for j in 0..=i {
                        let mut sum = h[at(i, j)];
                        for c in 0..count {
                            sum += scaled[c].outer(rows[[j, c]]);
                        }
                        h[at(i, j)] = sum;
                    }
                }
            }
            let mut y = LocalArray::<Vec3>::full([tiles], Vec3::ZERO);
            for i in 0..tiles {
                let mut rest = triple(n, i, |row| b[[e, row]]);
                for j in 0..=i {
                    let mut s = h[at(i, j)];
                    for [k, column] in ndrange([j, 3]) {
                        s -= h[at(i, k)].col(column).outer(h[at(j, k)].col(column));
                    }
                    if j < i {
                        h[at(i, j)] = s * h[at(j, j)].transpose();
                        rest -= h[at(i, j)] * y[j];
                    } else {
                        h[at(i, i)] = inverse_factor(s, n - 3 * i);
                    }
                }
                y[i] = h[at(i, i)] * rest;
            }
            for i in (0..tiles).rev() {
                y[i] = h[at(i, i)].transpose() * y[i];
                for k in 0..i {
                    y[k] = y[k] - h[at(i, k)].transpose() * y[i];
                }
            }
            for row in 0..n {
                x[[e, row]] = y[row / 3][row % 3];
            }
        }
    }
}

in_each_mode! {
    fn library(
        mass: &Batch<3>, jacobian: &Batch<3>, weights: &Batch<2>, b: &Batch<2>,
        x: &mut Batch<2>, definite: &mut Array<bool>, #[comptime] n: usize,
    ) {
        solve_with_library(mass, jacobian, weights, b, x, definite, n);
    }
}

in_each_mode! {
    fn tiled(
        mass: &Batch<3>, jacobian: &Batch<3>, weights: &Batch<2>, b: &Batch<2>,
        x: &mut Batch<2>, hessian: &mut Batch<3>, #[comptime] n: usize,
    ) {
        assemble(mass, jacobian, weights, hessian, n);
        factor(hessian, b, x, n);
    }
}

/// Which kernels solve them.
#[derive(Clone, Copy)]
pub enum Form {
    /// The fastest on the CPU.
    EachAlone,
    /// The example's, with the `tile` library.
    Library,
    /// The example's hand-written block kernels.
    Tiled,
}

struct Hessians {
    problem: Problem<f32>,
    form: Form,
}

/// The workload with `n` of 32 or of 111.
pub fn new(setup: &Setup, n: usize, form: Form) -> Result<Box<dyn Case>> {
    let (envs, constraints) = if n == 32 { (1024, 64) } else { (128, 128) };
    Ok(Box::new(Hessians { problem: Problem::new(&setup.device, envs * setup.scale, n, constraints)?, form }))
}

impl Case for Hessians {
    fn step(&mut self, on: On, _: usize) -> Result<()> {
        let Problem { mass, jacobian, weights, b, x, definite, hessian } = &mut self.problem;
        let [_, n] = b.shape();
        match self.form {
            Form::EachAlone => each_alone(on, mass, jacobian, weights, b, x, n),
            Form::Library => library(on, mass, jacobian, weights, b, x, definite, n),
            Form::Tiled => tiled(on, mass, jacobian, weights, b, x, hessian, n),
        }
    }

    fn checksums(&self) -> Checksums {
        Ok(vec![("x", checksum(self.problem.x.to_vec()?))])
    }
}
