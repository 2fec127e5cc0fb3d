//! A struct that has every kind of field, for the tests of `.npz` files.

#![allow(missing_docs, reason = "the names are those of a simulation")]

use quadrille::prelude::*;
use quadrille::{Layout, Result};

#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
pub enum Shape {
    Point,
    Ball { radius: f32 },
    Rod(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
pub struct Body {
    pub id: u8,
    pub position: Vec3,
    pub inertia: Mat2,
    pub shape: Shape,
    pub parent: Option<u32>,
}

#[derive(KernelArgs)]
pub struct Grid {
    pub heat: Array<f32, 2>,
}

#[derive(KernelArgs)]
pub struct State {
    #[kernel_args(skip)]
    pub name: String,
    pub bodies: Array<Body>,
    pub grids: Vec<Grid>,
    pub forces: Option<Array<Vec3>>,
    pub step: u64,
    pub gravity: Vec3,
    #[comptime]
    pub substeps: u32,
}

impl State {
    /// Returns a state of zeros, whose grids have this layout. Its bodies are planar if the grids are.
    pub fn blank(device: &Device, layout: Layout<2>) -> Result<Self> {
        let grid = || Array::zeros_with_layout(device, [2, 3], layout).map(|heat| Grid { heat });
        let of_bodies = if layout.is_planar() { Layout::row_major().planar() } else { Layout::row_major() };
        Ok(Self {
            name: "blank".to_owned(),
            bodies: Array::zeros_with_layout(device, [3], of_bodies)?,
            grids: vec![grid()?, grid()?],
            forces: None,
            step: 0,
            gravity: Vec3::ZERO,
            substeps: 0,
        })
    }

    pub fn example(device: &Device) -> Result<Self> {
        let body = |i: usize| Body {
            id: i as u8,
            position: Vec3::new(i as f32, 0.5, -1.0),
            inertia: Mat2::from_rows([[1.0, 2.0], [3.0, 4.0]]),
            shape: [Shape::Point, Shape::Ball { radius: 0.25 }, Shape::Rod(0.1)][i],
            parent: (i as u32).checked_sub(1),
        };
        let mut state = Self::blank(device, Layout::row_major())?;
        state.bodies.copy_from_slice(&[0, 1, 2].map(body))?;
        state.grids[1].heat.copy_from_slice(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0])?;
        Ok(Self { name: "example".to_owned(), step: 5, gravity: -Vec3::Z, substeps: 4, ..state })
    }
}
