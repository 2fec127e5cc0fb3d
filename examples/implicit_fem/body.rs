//! A soft body of tetrahedra, which is stepped by backward Euler. Its forces and its stiffness both come from its energy.

use quadrille::Result;
use quadrille::autodiff::{gradient, hessian};
use quadrille::prelude::*;
use quadrille::sparse::{Jacobi, Solver, SparseMatrix};

pub const DT: f64 = 1.0 / 30.0;
pub const GRAVITY: DVec3 = DVec3::new(0.0, 0.0, -9.81);
/// Lamé's parameters, for a density of 1.
const MU: f64 = 1500.0;
const LAMBDA: f64 = 3000.0;
/// The rate at which the air slows a point down.
const DRAG: f64 = 2.0;
/// The rounds of Newton's method in a step.
const NEWTON_ROUNDS: usize = 3;
/// The blocks of the matrix that one tetrahedron adds to.
const BLOCKS: usize = 16;

/// The four corners of a tetrahedron, one after another.
type Corners = Vector<f64, 12>;

#[derive(Clone, Copy, KernelValue)]
struct Tetrahedron {
    corners: [u32; 4],
    /// The inverse of the matrix of its edges at rest.
    inverse: DMat3,
    volume: f64,
}

#[func]
fn edges(x: Corners) -> DMat3 {
    DMat3::from_fn(|axis, edge| x[3 * (edge + 1) + axis] - x[axis])
}

#[func]
impl Tetrahedron {
    /// Returns its energy in a Neo-Hookean model that is defined even when it is turned inside out.
    fn energy(self, x: Corners) -> f64 {
        let f = edges(x) * self.inverse;
        let growth = f.determinant() - 1.0;
        self.volume * (0.5 * MU * (f.dot(f) - 3.0) - MU * growth + 0.5 * (LAMBDA + MU) * growth * growth)
    }

    fn place(self, x: &Array<DVec3>) -> Corners {
        Corners::from_fn(|k| x[self.corners[k / 3]][k % 3])
    }
}

#[derive(KernelArgs)]
pub struct Body {
    tetrahedra: Array<Tetrahedron>,
    pub mass: Array<f64>,
    pub is_clamped: Array<bool>,
    pub x: Array<DVec3>,
    pub v: Array<DVec3>,
    /// The force on each point that nothing balances, even its inertia. At a clamped point, that is the force on the clamp.
    pub unbalanced: Array<DVec3>,
    /// Where each point was before the step, and where it would go if no force acted.
    before: Array<DVec3>,
    coasting: Array<DVec3>,
    /// The blocks of each tetrahedron, and then the mass of each point.
    triplets: Array<DMat3>,
    matrix: SparseMatrix<DMat3>,
    jacobi: Jacobi<DMat3>,
    b: Array<DVec3>,
    change: Array<DVec3>,
    pub solver: Solver<DVec3>,
}

impl Body {
    /// Returns a body at rest, whose points are clamped where their `x` is 0.
    pub fn new(device: &Device, points: &[DVec3], cells: &[[u32; 4]]) -> Result<Self> {
        let len = points.len();
        let tetrahedron = |&corners: &[u32; 4]| {
            let edges = edges(Corners::from_fn(|k| points[corners[k / 3] as usize][k % 3]));
            Tetrahedron { corners, inverse: edges.inverse(), volume: edges.determinant().abs() / 6.0 }
        };
        let tetrahedra: Vec<Tetrahedron> = cells.iter().map(tetrahedron).collect();
        let mut mass = vec![0.0; len];
        for own in &tetrahedra {
            own.corners.iter().for_each(|&corner| mass[corner as usize] += own.volume / 4.0);
        }

        let count = BLOCKS * cells.len() + len;
        let place = |k: usize, corner: usize| {
            cells.get(k / BLOCKS).map_or_else(|| (k - BLOCKS * cells.len()) as u32, |own| own[corner])
        };
        let rows = Array::from_fn(device, [count], |[k]| place(k, k / 4 % 4))?;
        let columns = Array::from_fn(device, [count], |[k]| place(k, k % 4))?;
        let triplets = Array::zeros(device, [count])?;
        let mut matrix = SparseMatrix::new(device, [len; 2], count)?;
        matrix.assemble(device, &rows, &columns, &triplets)?;
        let zeros = || Array::zeros(device, [len]);
        Ok(Self {
            tetrahedra: Array::from_slice(device, [cells.len()], &tetrahedra)?,
            mass: Array::from_slice(device, [len], &mass)?,
            is_clamped: Array::from_fn(device, [len], |[i]| points[i].x == 0.0)?,
            x: Array::from_slice(device, [len], points)?,
            v: zeros()?,
            unbalanced: zeros()?,
            before: zeros()?,
            coasting: zeros()?,
            triplets,
            matrix,
            jacobi: Jacobi::blocks(device, len)?,
            b: zeros()?,
            change: zeros()?,
            solver: Solver::conjugate_gradients(device, len)?
                .with_tolerance(1e-4)?
                .with_max_rounds((3 * len).min(1000) as u32 + 30),
        })
    }

    /// Takes one step, which is one launch and never waits.
    #[kernel]
    pub fn step(&mut self) {
        for i in 0..self.x.len() {
            self.before[i] = self.x[i];
            self.coasting[i] = self.x[i] + DT * self.v[i] / (1.0 + DT * DRAG);
        }
        for _ in 0..NEWTON_ROUNDS {
            self.find_forces();
            self.find_matrix();
            for i in 0..self.x.len() {
                self.b[i] = if self.is_clamped[i] { DVec3::ZERO } else { self.unbalanced[i] };
                self.change[i] = DVec3::ZERO;
            }
            self.solver.solve(&self.matrix, &self.jacobi, &self.b, &mut self.change);
            for i in 0..self.x.len() {
                self.x[i] += self.change[i];
            }
        }
        self.find_forces();
        for i in 0..self.x.len() {
            self.v[i] = (self.x[i] - self.before[i]) / DT;
        }
    }

    #[kernel]
    fn find_forces(&mut self) {
        for i in 0..self.x.len() {
            self.unbalanced[i] = self.mass[i] * (GRAVITY - (self.x[i] - self.coasting[i]) / (DT * DT));
        }
        for &tetrahedron in &self.tetrahedra {
            let forces = -gradient(|x| tetrahedron.energy(x), tetrahedron.place(&self.x));
            for corner in 0..4 {
                self.unbalanced[tetrahedron.corners[corner]] += DVec3::from_fn(|axis| forces[3 * corner + axis]);
            }
        }
    }

    /// A clamped point keeps only its mass, so that it does not move and the matrix stays symmetric.
    #[kernel]
    fn find_matrix(&mut self) {
        let count = self.tetrahedra.len();
        for k in 0..count {
            let tetrahedron = self.tetrahedra[k];
            let stiffness = hessian(|x| tetrahedron.energy(x), tetrahedron.place(&self.x));
            for [row, column] in ndrange([4, 4]) {
                let is_held = self.is_clamped[tetrahedron.corners[row]] || self.is_clamped[tetrahedron.corners[column]];
                let block = DMat3::from_fn(|i, j| stiffness[[3 * row + i, 3 * column + j]]);
                self.triplets[BLOCKS * k + 4 * row + column] = if is_held { DMat3::ZERO } else { block };
            }
        }
        for i in 0..self.x.len() {
            self.triplets[BLOCKS * count + i] = DMat3::IDENTITY * (self.mass[i] / (DT * DT));
        }
        self.matrix.refill(&self.triplets);
        self.jacobi.update(&self.matrix);
    }

    /// Returns the sum of its kinetic, potential and elastic energies.
    #[kernel]
    pub fn energy(&self) -> f64 {
        let mut sum = 0.0;
        for i in 0..self.x.len() {
            sum += self.mass[i] * (0.5 * self.v[i].length_squared() - GRAVITY.dot(self.x[i]));
        }
        for &tetrahedron in &self.tetrahedra {
            sum += tetrahedron.energy(tetrahedron.place(&self.x));
        }
        sum
    }
}
