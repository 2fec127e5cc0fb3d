//! Solves `(M + Jᵀ diag(D) J) x = b` for each environment of a batch, as a Newton step of a constraint solver does.
//!
//! A [`Solver`] forms each Hessian `H`, factors it by Cholesky and solves, in one launch of the kernel that suits the
//! device. It is called as a kernel is, on any [`Launcher`]. It never waits, and a warm call allocates nothing.
//!
//! ```
//! use quadrille::hessian::{Solver, Status, Systems};
//! use quadrille::prelude::*;
//!
//! // Two environments have one degree of freedom and one constraint. The second has a negative `H`.
//! let device = Device::from_env()?;
//! let mass = Array::from_slice(&device, [2, 1, 1], &[1.0, -9.0])?;
//! let jacobian = Array::full(&device, [2, 1, 1], 1.0)?;
//! let weights = Array::full(&device, [2, 1], 3.0)?;
//! let b = Array::full(&device, [2, 1], 8.0)?;
//! let mut x = Array::zeros(&device, [2, 1])?;
//! let mut status = Array::zeros(&device, [2])?;
//!
//! let mut solver = Solver::<f32>::new(&device, 2, 1)?;
//! solver.solve(&device, &Systems { mass: &mass, jacobian: &jacobian, weights: &weights, b: &b }, &mut x, &mut status)?;
//! assert_eq!(x.to_vec()?, [2.0, 0.0]);
//! assert_eq!(status.to_vec()?, [Status::Solved, Status::NotPositiveDefinite]);
//! # Ok::<(), quadrille::Error>(())
//! ```

mod blocks;
mod derivative;
mod lanes;
mod method;
mod status;

use quadrille_runtime::{invalid_input, is_differentiating, is_gpu, limits_on};

pub use self::method::Method;
use self::method::Tuning;
use self::status::Rules;
pub use self::status::Status;
use crate::{Array, Device, Float, KernelArgs, Launcher, Result};

/// The inputs of a batch. The environment is the first axis of each array, and any layout will do.
#[derive(Clone, Copy, Debug, KernelArgs)]
pub struct Systems<'a, T: Float> {
    /// The symmetric `M`, of shape `[envs, dofs, dofs]`. Only its upper triangle counts.
    pub mass: &'a Array<T, 3>,
    /// `J`, of shape `[envs, constraints, dofs]`. The number of constraints can differ in each call, and can be zero.
    pub jacobian: &'a Array<T, 3>,
    /// `D`, of shape `[envs, constraints]`. An inactive constraint has the weight zero.
    pub weights: &'a Array<T, 2>,
    /// The right-hand sides, of shape `[envs, dofs]`.
    pub b: &'a Array<T, 2>,
}

/// Solves batches of one size. It holds the workspace that very large systems need, so make it once and keep it.
#[derive(Debug)]
pub struct Solver<T: Float> {
    envs: usize,
    dofs: usize,
    floor: Option<T>,
    /// It is empty unless the method is [`Method::Workspace`].
    workspace: Array<T, 3>,
    /// It is made by the first solve on a launcher that differentiates.
    scratch: Option<derivative::Scratch<T>>,
}

impl<T: Float> Solver<T> {
    /// Makes a solver for `envs` environments of `dofs` degrees of freedom each.
    ///
    /// # Errors
    /// If the systems need a workspace, and the device has too little memory for it.
    pub fn new(device: &Device, envs: usize, dofs: usize) -> Result<Self> {
        let method = Tuning::new::<T>(is_gpu(device), device.limits(), dofs).method;
        let shape = if method == Method::Workspace { [envs, dofs.saturating_add(1), dofs] } else { [0; 3] };
        Ok(Self { envs, dofs, floor: None, workspace: Array::zeros(device, shape)?, scratch: None })
    }

    /// Makes the solver raise each pivot that is under `floor`, instead of giving up on the environment.
    ///
    /// Stiff contacts need this: where `Jᵀ D J` is so large that `M` is lost in its rounding, the pivots that should
    /// come from `M` are noise. A pivot that is noise or is negative is raised further, to its entry of the diagonal of
    /// `H`, which keeps the noise out of `x`. The environment then has [`Status::Floored`]. No true pivot is under the
    /// least eigenvalue of `M`, so choose a floor below that.
    ///
    /// # Errors
    /// If `floor` is not positive and finite.
    pub fn with_pivot_floor(self, floor: T) -> Result<Self> {
        if floor > T::ZERO && floor.is_finite() {
            return Ok(Self { floor: Some(floor), ..self });
        }
        Err(invalid_input(format!("the floor for pivots must be positive and finite, but it is {floor}")))
    }

    /// Returns the kernel that [`solve`](Self::solve) launches on the solver's device.
    pub fn method(&self) -> Method {
        self.tuning(self.workspace.device()).method
    }

    /// Returns the shared memory that a block of that kernel needs, in bytes.
    pub fn shared_bytes(&self) -> usize {
        self.tuning(self.workspace.device()).shared_bytes
    }

    /// Leaves each environment's solution in `x`, of shape `[envs, dofs]`, and its [`Status`] in `status`, of shape
    /// `[envs]`.
    ///
    /// An environment that fails gets zeros in `x`. That is no error, and it does not affect the others.
    ///
    /// # Errors
    /// If an array has the wrong shape, or is on another device. Nothing is launched then.
    pub fn solve(
        &mut self,
        on: &impl Launcher,
        systems: &Systems<T>,
        x: &mut Array<T, 2>,
        status: &mut Array<Status>,
    ) -> Result<()> {
        let Self { envs, dofs, .. } = *self;
        let [_, constraints, _] = systems.jacobian.shape();
        self.require("mass", systems.mass.shape(), [envs, dofs, dofs])?;
        self.require("jacobian", systems.jacobian.shape(), [envs, constraints, dofs])?;
        self.require("weights", systems.weights.shape(), [envs, constraints])?;
        self.require("b", systems.b.shape(), [envs, dofs])?;
        self.require("x", x.shape(), [envs, dofs])?;
        self.require("status", status.shape(), [envs])?;
        if dofs == 0 {
            return crate::algorithms::fill(on, status, Status::Solved);
        }
        if is_differentiating(on) {
            return self.solve_with_derivative(on, systems, x, status);
        }
        self.launch(on, systems, x, status)
    }

    /// Launches the kernel of the solver's method, on arrays that have the right shapes.
    fn launch(
        &mut self,
        on: &impl Launcher,
        systems: &Systems<T>,
        x: &mut Array<T, 2>,
        status: &mut Array<Status>,
    ) -> Result<()> {
        let dofs = self.dofs;
        let rules = Rules::new(self.floor, dofs, systems.jacobian.shape()[1]);
        let Tuning { method, staged, columns, .. } = self.tuning(on);
        match method {
            Method::Lanes => lanes::hessian_in_lanes(on, systems, x, status, rules, dofs, columns),
            Method::Tile => blocks::hessian_in_tile(on, systems, x, status, rules, dofs, staged),
            Method::Workspace => blocks::hessian_in_workspace(on, systems, x, status, rules, &mut self.workspace, dofs),
        }
    }

    fn tuning(&self, on: &impl Launcher) -> Tuning {
        Tuning::new::<T>(is_gpu(on), limits_on(on, self.workspace.device()), self.dofs)
    }

    fn require<const N: usize>(&self, name: &str, shape: [usize; N], needed: [usize; N]) -> Result<()> {
        if shape == needed {
            return Ok(());
        }
        let Self { envs, dofs, .. } = self;
        Err(invalid_input(format!(
            "the Hessian solver for {envs} environments of {dofs} DOFs needs `{name}` to have the shape {needed:?}, \
             but it has {shape:?}"
        )))
    }
}
