//! Casts a camera's rays at spheres, through a bounding volume hierarchy.

use quadrille::Result;
use quadrille::prelude::*;
use rayon::prelude::*;

use crate::{Program, signed_triple};

const SPHERES: usize = 16_384;
const RADIUS: f32 = 0.02;
const LEAF: usize = 4;
const PIXELS: usize = 256;
const FAR: f32 = 10.0;

twice! {
    types {
        /// A box around `count` spheres from `first` on. If `count` is 0, its children are the nodes `first` and `first + 1`.
        #[derive(Clone, Copy, Default)]
        pub struct Node {
            pub low: Vec3,
            pub high: Vec3,
            pub first: u32,
            pub count: u32,
        }
    }
    helpers {
        /// Returns the distance to the first sphere behind a pixel.
        pub fn cast(nodes: &[Node], centres: &[Vec3], i: usize, j: usize) -> f32 {
            let origin = vec3(0.0, 0.0, -3.0);
            let across = |pixel: usize| (pixel as f32 + 0.5) / PIXELS as f32 - 0.5;
            let direction = vec3(across(j), across(i), 1.2).normalize();
            let inverse = direction.recip();
            let mut nearest = FAR;
            let mut stack = [0u32; 32];
            let mut depth = 1;
            while depth > 0 {
                depth -= 1;
                let node = nodes[stack[depth] as usize];
                let to_low = (node.low - origin) * inverse;
                let to_high = (node.high - origin) * inverse;
                let enters = to_low.min(to_high).max_element().max(0.0);
                let leaves = to_low.max(to_high).min_element().min(nearest);
                if enters > leaves {
                    continue;
                }
                if node.count == 0 {
                    stack[depth] = node.first + 1;
                    stack[depth + 1] = node.first;
                    depth += 2;
                }
                for k in node.first..node.first + node.count {
                    let to_centre = centres[k as usize] - origin;
                    let along = to_centre.dot(direction);
                    let inside = RADIUS * RADIUS - (to_centre - direction * along).length_squared();
                    if inside > 0.0 {
                        nearest = nearest.min(along - inside.sqrt());
                    }
                }
            }
            nearest
        }
    }
    host {
        /// Fills in node `number` for `centres`, which start at `first`. It halves them along each axis in turn.
        fn split(nodes: &mut Vec<Node>, number: usize, centres: &mut [Vec3], first: usize, axis: usize) {
            let low = centres.iter().copied().fold(Vec3::MAX, Vec3::min) - Vec3::splat(RADIUS);
            let high = centres.iter().copied().fold(Vec3::MIN, Vec3::max) + Vec3::splat(RADIUS);
            nodes[number] = Node { low, high, first: first as u32, count: centres.len() as u32 };
            if centres.len() > LEAF {
                let children = nodes.len();
                nodes[number] = Node { low, high, first: children as u32, count: 0 };
                nodes.extend([Node::default(); 2]);
                centres.sort_by(|a, b| a[axis].total_cmp(&b[axis]));
                let (left, right) = centres.split_at_mut(centres.len() / 2);
                split(nodes, children, left, first, (axis + 1) % 3);
                split(nodes, children + 1, right, first + left.len(), (axis + 1) % 3);
            }
        }

        pub fn scene() -> (Vec<Node>, Vec<Vec3>) {
            let mut centres: Vec<Vec3> = (0..SPHERES).map(|i| Vec3::from(signed_triple(1, i))).collect();
            let mut nodes = vec![Node::default()];
            split(&mut nodes, 0, &mut centres, 0, 0);
            (nodes, centres)
        }
    }
}

#[kernel(fast_math)]
fn render(nodes: &Array<Node>, centres: &Array<Vec3>, depths: &mut Array<f32, 2>) {
    for [i, j] in ndrange(depths.shape()) {
        depths[[i, j]] = cast(nodes, centres, i, j);
    }
}

pub struct Rays {
    arrays: (Array<Node>, Array<Vec3>, Array<f32, 2>),
    nodes: Vec<plain::Node>,
    centres: Vec<plain::Vec3>,
    depths: Vec<f32>,
}

impl Rays {
    pub fn new(device: &Device) -> Result<Self> {
        let (nodes, centres) = scene();
        let depths = Array::zeros(device, [PIXELS; 2])?;
        let arrays = (
            Array::from_slice(device, [nodes.len()], &nodes)?,
            Array::from_slice(device, [centres.len()], &centres)?,
            depths,
        );
        let (nodes, centres) = plain::scene();
        Ok(Self { arrays, nodes, centres, depths: vec![0.0; PIXELS * PIXELS] })
    }
}

impl Program for Rays {
    fn step(&mut self, on: &impl Launcher) -> Result<()> {
        render(on, &self.arrays.0, &self.arrays.1, &mut self.arrays.2)
    }

    fn output(&self) -> Result<Vec<f32>> {
        self.arrays.2.to_vec()
    }

    fn twin_step(&mut self) {
        self.depths.par_chunks_mut(PIXELS).enumerate().for_each(|(i, row)| {
            row.iter_mut().enumerate().for_each(|(j, depth)| *depth = plain::cast(&self.nodes, &self.centres, i, j));
        });
    }

    fn twin_output(&self) -> Vec<f32> {
        self.depths.clone()
    }
}
