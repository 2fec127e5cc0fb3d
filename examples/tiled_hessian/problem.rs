//! A batch of systems `(M + Jᵀ diag(D) J) x = b`, and the launches that solve it.

use quadrille::hessian::{self, Status, Systems};
use quadrille::prelude::*;

use super::kernels::{assemble, factor, factor_blocked, solve_with_library};

/// Repeatable random bits.
pub fn hash(seed: u32, position: usize) -> u32 {
    let mut x = (position as u32).wrapping_add(seed.wrapping_mul(0x9E37_79B9));
    x = (x ^ x >> 16).wrapping_mul(0x7FEB_352D);
    x = (x ^ x >> 15).wrapping_mul(0x846C_A68B);
    x ^ x >> 16
}

/// A repeatable number in `[0, 1)`.
pub fn unit(seed: u32, position: usize) -> f64 {
    f64::from(hash(seed, position) >> 8) / f64::from(1 << 24)
}

/// A repeatable number in `[-1, 1)`.
pub fn signed(seed: u32, position: usize) -> f64 {
    2.0 * unit(seed, position) - 1.0
}

/// How `H` is factored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// By the library's solver, which picks a kernel for the device.
    Auto,
    /// All of it in one shared tile.
    Tiled,
    /// In global memory, through a small shared tile.
    Blocked,
    /// In one shared tile, in which it is also formed, by the `tile` library.
    Library,
}

/// The arrays of a batch. The environment is the first axis of each.
pub struct Problem<T: Float> {
    pub mass: Array<T, 3>,
    pub jacobian: Array<T, 3>,
    pub weights: Array<T, 2>,
    pub b: Array<T, 2>,
    pub x: Array<T, 2>,
    /// What became of each environment. [`Method::Tiled`] and [`Method::Blocked`] do not find out, and leave it alone.
    pub status: Array<Status>,
}

/// A method, and what it keeps from one solve to the next.
#[expect(clippy::large_enum_variant, reason = "a run has only one")]
pub enum Solver<T: Float> {
    Auto(hessian::Solver<T>),
    Tiled { hessian: Array<T, 3> },
    Blocked { hessian: Array<T, 3> },
    Library,
}

impl<T: Float> Problem<T> {
    /// Random systems of `n` degrees of freedom. `M` is diagonally dominant, so `H` is positive definite.
    pub fn new(device: &Device, envs: usize, n: usize, constraints: usize) -> quadrille::Result<Self> {
        let mass = |[env, i, j]: [usize; 3]| match i == j {
            true => 1.5 + unit(2, env * n + i),
            false => signed(1, (env * n + i.max(j)) * n + i.min(j)) / n as f64,
        };
        Ok(Self {
            mass: Array::from_fn(device, [envs, n, n], |index| T::from_f64(mass(index)))?,
            jacobian: Array::from_fn(device, [envs, constraints, n], |[env, c, i]| {
                T::from_f64(signed(3, (env * constraints + c) * n + i))
            })?,
            weights: Array::from_fn(device, [envs, constraints], |[env, c]| {
                T::from_f64(0.5 + unit(4, env * constraints + c))
            })?,
            b: Array::from_fn(device, [envs, n], |[env, i]| T::from_f64(signed(5, env * n + i)))?,
            x: Array::zeros(device, [envs, n])?,
            status: Array::zeros(device, [envs])?,
        })
    }

    /// Makes the last entry of `H` negative in some environments, which must exist.
    pub fn make_indefinite(&mut self, device: &Device, envs: &[usize]) -> quadrille::Result<()> {
        let mut mass = self.mass.to_vec()?;
        let [_, constraints, n] = self.jacobian.shape();
        for env in envs {
            mass[(env + 1) * n * n - 1] = T::from_f64(-2.0 * constraints as f64 - 1.0);
        }
        self.mass = Array::from_slice(device, self.mass.shape(), &mass)?;
        Ok(())
    }

    /// Allocates what a method needs for this batch.
    pub fn solver(&self, method: Method) -> quadrille::Result<Solver<T>> {
        let device = self.b.device();
        let [envs, n] = self.b.shape();
        Ok(match method {
            Method::Auto => Solver::Auto(hessian::Solver::new(device, envs, n)?),
            Method::Tiled => Solver::Tiled { hessian: Array::zeros(device, [envs, n, n])? },
            Method::Blocked => Solver::Blocked { hessian: Array::zeros(device, [envs, n, n])? },
            Method::Library => Solver::Library,
        })
    }

    /// Launches the kernels that fill in `x`.
    pub fn solve(&mut self, on: &impl Launcher, solver: &mut Solver<T>) -> quadrille::Result<()> {
        let Self { mass, jacobian, weights, b, x, status } = self;
        let [_, n] = b.shape();
        match solver {
            Solver::Auto(solver) => solver.solve(on, &Systems { mass, jacobian, weights, b }, x, status),
            Solver::Tiled { hessian } => {
                assemble(on, mass, jacobian, weights, hessian, n)?;
                factor(on, hessian, b, x, n)
            }
            Solver::Blocked { hessian } => {
                assemble(on, mass, jacobian, weights, hessian, n)?;
                factor_blocked(on, hessian, b, x)
            }
            Solver::Library => solve_with_library(on, mass, jacobian, weights, b, x, status, n),
        }
    }
}
