//! Sparse matrices, the iterative solvers of linear systems, and a sparse grid.
//!
//! Their methods are kernels. The host calls those on any launcher, and they never wait. Other kernels call them with no
//! launcher. An array of the wrong size is a fault.
//!
//! ```
//! use quadrille::prelude::*;
//! use quadrille::sparse::{Identity, Solver, SparseMatrix, Status};
//!
//! let device = Device::from_env()?;
//! let rows = Array::from_slice(&device, [3], &[0, 1, 1])?;
//! let mut a = SparseMatrix::<f64>::new(&device, [2, 2], 3)?;
//! a.assemble(&device, &rows, &rows, &Array::full(&device, [3], 2.0)?)?;
//!
//! let mut x = Array::zeros(&device, [2])?;
//! let mut solver = Solver::conjugate_gradients(&device, 2)?;
//! solver.solve(&device, &a, &Identity, &Array::full(&device, [2], 8.0)?, &mut x)?;
//! assert_eq!(solver.read_report()?.status, Status::Converged);
//! assert!((x.to_vec()?[1] - 2.0).abs() < 1e-9);
//! # Ok::<(), quadrille::Error>(())
//! ```

mod entry;
mod grid;
mod matrix;
mod operator;
mod solver;

pub use self::entry::{Entry, SquareEntry, Unknown};
pub use self::grid::SparseGrid;
pub use self::matrix::SparseMatrix;
pub use self::operator::{Identity, Jacobi, Operator};
pub use self::solver::{Report, Solver, Status};
