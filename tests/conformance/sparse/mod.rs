//! Sparse matrices, solvers and grids.

mod grids;
mod matrices;
mod solvers;
