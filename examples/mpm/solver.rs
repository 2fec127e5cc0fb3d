//! The moving least squares material point method (Hu and others, 2018), in a unit cube.

use quadrille::prelude::*;

pub const GRAVITY: Vec3 = vec3(0.0, 0.0, -9.81);
/// The cells at each side that are wall.
pub const WALL: usize = 3;
/// Lamé's parameters, for a density of 1, a Young's modulus of 500 and a Poisson's ratio of 0.2.
const MU: f32 = 500.0 / 2.4;
const LAMBDA: f32 = 500.0 * 0.2 / (1.2 * 0.6);

#[derive(Clone, Copy, KernelValue)]
pub enum Material {
    Water,
    Jelly,
    Snow,
}

#[derive(Clone, Copy, KernelValue)]
pub struct Particle {
    pub position: Vec3,
    pub velocity: Vec3,
    /// The gradient of the velocity around it.
    pub affine: Mat3,
    /// The elastic part of its deformation, and the volume of the plastic part.
    pub deformation: Mat3,
    pub plastic_volume: f32,
    pub material: Material,
}

#[derive(KernelArgs)]
pub struct World {
    pub particles: Array<Particle>,
    /// A node holds momentum, which becomes velocity, and then mass. The unit of mass is a particle's.
    pub grid: Array<Vec4, 3>,
    /// All the momentum that the walls have given.
    pub wall_impulse: Array<DVec3>,
    pub dt: f32,
}

#[func]
impl Particle {
    /// Lets it flow or yield as its material does, and gives its Kirchhoff stress.
    fn stress(&mut self) -> Mat3 {
        if let Material::Water = self.material {
            // It keeps no shape, and bears little tension.
            let volume = self.deformation.determinant().min(1.02);
            self.deformation = Mat3::from_diagonal(vec3(volume, 1.0, 1.0));
            return Mat3::IDENTITY * (3.0 * LAMBDA * volume * (volume - 1.0));
        }
        let (u, mut stretch, v) = self.deformation.svd_signed();
        let mut hardness = 0.3;
        if let Material::Snow = self.material {
            let elastic = stretch.max(Vec3::splat(1.0 - 0.025)).min(Vec3::splat(1.0 + 0.0045));
            self.plastic_volume =
                (self.plastic_volume * stretch.element_product() / elastic.element_product()).clamp(0.5, 2.0);
            (stretch, hardness) = (elastic, (10.0 * (1.0 - self.plastic_volume)).exp().clamp(0.1, 3.0));
            self.deformation = u * Mat3::from_diagonal(stretch) * v.transpose();
        }
        let volume = stretch.element_product();
        let principal = 2.0 * MU * (stretch - 1.0) * stretch + LAMBDA * volume * (volume - 1.0);
        u * Mat3::from_diagonal(principal * hardness) * u.transpose()
    }
}

/// Calls `visit` with each of the 27 nodes around a point, its weight, and the way to it.
#[func]
fn each_node(position: Vec3, cells: f32, mut visit: impl FnMut([usize; 3], f32, Vec3)) {
    let corner = (position * cells - 0.5).floor();
    let inside = position * cells - corner;
    let first = corner.cast::<i32>().cast::<usize>();
    let weights = [
        0.5 * (1.5 - inside) * (1.5 - inside),
        0.75 - (inside - 1.0) * (inside - 1.0),
        0.5 * (inside - 0.5) * (inside - 0.5),
    ];
    for [i, j, k] in ndrange([3, 3, 3]) {
        let way = (vec3(i as f32, j as f32, k as f32) - inside) / cells;
        visit([first.x + i, first.y + j, first.z + k], weights[i].x * weights[j].y * weights[k].z, way);
    }
}

#[kernel(fast_math)]
pub fn substep(world: &mut World) {
    let World { particles, grid, wall_impulse, dt } = world;
    let dt = *dt;
    let side = grid.shape()[0];
    let cells = side as f32;
    let mut impulse = Vec3::ZERO;
    for node in ndrange(grid.shape()) {
        grid[node] = Vec4::ZERO;
    }
    for p in 0..particles.len() {
        let mut particle = particles[p];
        let affine = particle.affine - particle.stress() * (4.0 * dt * cells * cells);
        (particles[p].deformation, particles[p].plastic_volume) = (particle.deformation, particle.plastic_volume);
        // Particles share nodes, so this `+=` is atomic.
        each_node(particle.position, cells, |node, weight, way| {
            grid[node] += weight * (particle.velocity + affine * way).extend(1.0)
        });
    }
    for node in ndrange(grid.shape()) {
        let mass = grid[node].w;
        if mass > 0.0 {
            let free = grid[node].truncate() / mass + GRAVITY * dt;
            let velocity = Vec3::from_fn(|axis| {
                let is_blocked = if free[axis] < 0.0 { node[axis] < WALL } else { node[axis] + WALL > side };
                if is_blocked { 0.0 } else { free[axis] }
            });
            impulse += (velocity - free) * mass;
            grid[node] = velocity.extend(mass);
        }
    }
    wall_impulse[0] += impulse.cast::<f64>();
    for p in 0..particles.len() {
        let particle = particles[p];
        let mut velocity = Vec3::ZERO;
        let mut affine = Mat3::ZERO;
        each_node(particle.position, cells, |node, weight, way| {
            let share = weight * grid[node].truncate();
            velocity += share;
            affine += share.outer(way);
        });
        affine *= 4.0 * cells * cells;
        let position = particle.position + velocity * dt;
        let deformation = particle.deformation + affine * particle.deformation * dt;
        particles[p] = Particle { position, velocity, affine, deformation, ..particle };
    }
}
