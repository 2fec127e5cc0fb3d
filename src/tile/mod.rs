//! Dense linear algebra that the threads of a [`block`](crate::block) do together, on *tiles*: the
//! top left of a [`SharedArray`](crate::SharedArray), with a size that need not be a constant.
//!
//! The whole block calls each function, and an argument that is not uniform is refused. Each begins and ends with a
//! [`block::sync`](crate::block::sync), and follows its rule. A size past the array's is a fault.
//! Any `block_dim` gives the same bits, and a multiple of [`subgroup::size`](crate::subgroup::size)
//! leaves no thread idle. These functions panic on the host.
//!
//! Symmetric and triangular matrices use their *upper* triangle, where a row's entries lie side by
//! side for neighbouring threads. In memory that is what LAPACK, by columns, calls the lower one.

pub(crate) mod cells;
pub(crate) mod cholesky;
pub(crate) mod copy;
mod corner;
pub(crate) mod panels;
pub(crate) mod patches;
mod plain;
mod product;
pub(crate) mod solve;

pub use self::cholesky::cholesky;
pub use self::copy::{fill, load, load_upper, load_vector, store, store_upper, store_vector};
pub use self::product::{Product, multiply, multiply_with};
pub use self::solve::{Factor, solve, solve_columns};
