//! An explicit step of a neo-Hookean cube of tetrahedra.

use quadrille::Result;
use quadrille::prelude::*;
use rayon::prelude::*;

use crate::{Program, components, signed_triple};

/// The cells along an edge of the cube.
const N: usize = 24;
const MU: f32 = 30.0;
const LAMBDA: f32 = 50.0;
const DT: f32 = 0.002;

twice! {
    types {
        #[derive(Clone, Copy)]
        pub struct Tetrahedron {
            pub corners: [u32; 4],
            /// The inverse of the matrix of its edges at rest.
            pub rest: Mat3,
            pub volume: f32,
        }
    }
    helpers {
        pub fn edges(x: [Vec3; 4]) -> Mat3 {
            Mat3::from_cols(x[0] - x[3], x[1] - x[3], x[2] - x[3])
        }

        pub fn corner_forces(tetrahedron: &Tetrahedron, x: [Vec3; 4]) -> [Vec3; 4] {
            let f = edges(x) * tetrahedron.rest;
            let inverse = f.inverse().transpose();
            let stress = (f - inverse) * MU + inverse * (LAMBDA * f.determinant().ln());
            let h = stress * tetrahedron.rest.transpose() * -tetrahedron.volume;
            [h.col(0), h.col(1), h.col(2), -(h.col(0) + h.col(1) + h.col(2))]
        }
    }
    host {
        /// Returns the tetrahedra, and the places of their corners.
        pub fn cube() -> (Vec<Tetrahedron>, Vec<Vec3>) {
            let strides = [(N + 1) * (N + 1), N + 1, 1];
            let count = (N + 1).pow(3);
            let rest = |i: usize| Vec3::from(strides.map(|stride| (i / stride % (N + 1)) as f32));
            let mut mesh = Vec::new();
            for first in (0..count).filter(|&i| rest(i).max_element() < N as f32) {
                for [a, b] in [[0, 1], [0, 2], [1, 0], [1, 2], [2, 0], [2, 1]] {
                    let corners = [0, strides[a], strides[a] + strides[b], strides.iter().sum()].map(|step| first + step);
                    let rest = edges(corners.map(rest)).inverse();
                    mesh.push(Tetrahedron { corners: corners.map(|i| i as u32), rest, volume: 1.0 / 6.0 });
                }
            }
            (mesh, (0..count).map(|i| rest(i) + Vec3::from(signed_triple(1, i)) * 0.1).collect())
        }
    }
}

#[kernel(fast_math)]
fn step(mesh: &Array<Tetrahedron>, x: &mut Array<Vec3>, v: &mut Array<Vec3>, forces: &mut Array<Vec3>) {
    for i in 0..forces.len() {
        forces[i] = Vec3::ZERO;
    }
    for tetrahedron in mesh {
        let own = corner_forces(tetrahedron, tetrahedron.corners.map(|i| x[i as usize]));
        for k in 0..4 {
            forces[tetrahedron.corners[k] as usize] += own[k];
        }
    }
    for i in 0..x.len() {
        v[i] = (v[i] + forces[i] * DT) * 0.999;
        x[i] += v[i] * DT;
    }
}

pub struct Fem {
    mesh: Array<Tetrahedron>,
    arrays: [Array<Vec3>; 3],
    twin_mesh: Vec<plain::Tetrahedron>,
    x: Vec<plain::Vec3>,
    v: Vec<plain::Vec3>,
    /// The forces that each thread has found.
    forces: Vec<Vec<plain::Vec3>>,
}

impl Fem {
    pub fn new(device: &Device) -> Result<Self> {
        let (mesh, x) = cube();
        let (twin_mesh, twin_x) = plain::cube();
        let count = x.len();
        Ok(Self {
            mesh: Array::from_slice(device, [mesh.len()], &mesh)?,
            arrays: [
                Array::from_slice(device, [count], &x)?,
                Array::zeros(device, [count])?,
                Array::zeros(device, [count])?,
            ],
            twin_mesh,
            x: twin_x,
            v: vec![plain::Vec3::ZERO; count],
            forces: vec![vec![plain::Vec3::ZERO; count]; rayon::current_num_threads()],
        })
    }
}

impl Program for Fem {
    fn step(&mut self, on: &impl Launcher) -> Result<()> {
        let [x, v, forces] = &mut self.arrays;
        step(on, &self.mesh, x, v, forces)
    }

    fn output(&self) -> Result<Vec<f32>> {
        Ok(components(&self.arrays[1].to_vec()?))
    }

    fn twin_step(&mut self) {
        let Self { twin_mesh: mesh, x, v, forces, .. } = self;
        mesh.par_chunks(mesh.len().div_ceil(forces.len())).zip(&mut *forces).for_each(|(part, forces)| {
            forces.fill(plain::Vec3::ZERO);
            for tetrahedron in part {
                let own = plain::corner_forces(tetrahedron, tetrahedron.corners.map(|i| x[i as usize]));
                for (corner, force) in tetrahedron.corners.into_iter().zip(own) {
                    forces[corner as usize] += force;
                }
            }
        });
        x.par_iter_mut().zip(v).enumerate().for_each(|(i, (x, v))| {
            *v = (*v + forces.iter().map(|own| own[i]).sum::<plain::Vec3>() * DT) * 0.999;
            *x += *v * DT;
        });
    }

    fn twin_output(&self) -> Vec<f32> {
        components(&self.v)
    }
}
