//! A batch of systems `(M + Jᵀ diag(D) J) x = b`, and the launches that solve it.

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
    /// Whether each `H` is positive definite. Only [`Method::Library`] finds out.
    pub definite: Array<bool>,
    /// Where the other methods form `H`.
    pub hessian: Array<T, 3>,
}

impl<T: Float> Problem<T> {
    /// Random systems of `n` degrees of freedom. `M` is diagonally dominant, so `H` is positive definite.
    pub fn new(device: &Device, envs: usize, n: usize, constraints: usize) -> quadrille::Result<Self> {
        let mass = |[env, i, j]: [usize; 3]| match i == j {
            true => 1.5 + unit(2, env * n + i),
            false => signed(1, (env * n + i.max(j)) * n + i.min(j)) / n as f64,
        };
        Ok(Self {
            hessian: Array::zeros(device, [envs, n, n])?,
            mass: Array::from_fn(device, [envs, n, n], |index| T::from_f64(mass(index)))?,
            jacobian: Array::from_fn(device, [envs, constraints, n], |[env, c, i]| {
                T::from_f64(signed(3, (env * constraints + c) * n + i))
            })?,
            weights: Array::from_fn(device, [envs, constraints], |[env, c]| {
                T::from_f64(0.5 + unit(4, env * constraints + c))
            })?,
            b: Array::from_fn(device, [envs, n], |[env, i]| T::from_f64(signed(5, env * n + i)))?,
            x: Array::zeros(device, [envs, n])?,
            definite: Array::full(device, [envs], true)?,
        })
    }

    /// Makes the last entry of `H` negative in some environments, which must exist.
    pub fn make_indefinite(&mut self, device: &Device, envs: &[usize]) -> quadrille::Result<()> {
        let (mut mass, [_, constraints, n]) = (self.mass.to_vec()?, self.jacobian.shape());
        for env in envs {
            mass[(env + 1) * n * n - 1] = T::from_f64(-2.0 * constraints as f64 - 1.0);
        }
        self.mass = Array::from_slice(device, self.mass.shape(), &mass)?;
        Ok(())
    }

    /// Launches the kernels that fill in `x`.
    pub fn solve(&mut self, on: &impl Launcher, method: Method) -> quadrille::Result<()> {
        let Self { mass, jacobian, weights, b, x, definite, hessian } = self;
        let [_, n] = b.shape();
        if method == Method::Library {
            return solve_with_library(on, mass, jacobian, weights, b, x, definite, n);
        }
        assemble(on, mass, jacobian, weights, hessian, n)?;
        if method == Method::Tiled { factor(on, hessian, b, x, n) } else { factor_blocked(on, hessian, b, x) }
    }
}
