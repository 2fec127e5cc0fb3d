//! Small vectors, matrices and rotations, written in the language and so callable on the host too.
//!
//! Components are built with `array::from_fn` or in `#[unroll]` loops, so that every index is a constant and values
//! stay in registers. A large matrix is in local memory instead, and its methods are loops. No index depends on data,
//! which would make gathers of it in SIMD lanes.

mod affine;
mod aliases;
mod camera;
mod cholesky;
mod constructors;
mod convert;
pub(crate) mod definite;
mod determinant;
mod eigen;
mod element;
mod euler;
mod fields;
mod float_ext;
mod forward;
mod geometry;
mod host;
mod integer;
mod lu;
mod mask;
mod matrix;
mod matrix_sizes;
mod matrix_transforms;
mod operators;
mod plane;
mod products;
mod quat;
mod references;
mod rigid;
mod rotation;
mod rules;
mod steps;
mod svd;
mod swizzles;
mod totals;
mod vector;
mod vector_float;
mod vector_sizes;
#[cfg(feature = "glam")]
mod with_glam;
#[cfg(feature = "nalgebra")]
mod with_nalgebra;

pub(crate) use self::element::Element;

/// What the crate's root and its prelude both offer.
pub(crate) mod public {
    pub use super::affine::{AffineTransform2, AffineTransform3};
    pub use super::aliases::*;
    pub use super::cholesky::Cholesky;
    pub use super::euler::EulerRot;
    pub use super::float_ext::FloatExt;
    pub use super::matrix::Matrix;
    pub use super::quat::Quat;
    pub use super::rigid::RigidTransform;
    pub use super::vector::Vector;
}
