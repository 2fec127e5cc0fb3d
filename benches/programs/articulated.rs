//! A step of robots with 12 hinges and a fixed base, in one loop over environments.
//!
//! It finds the bias forces by Newton and Euler's recursion, and the mass matrix from composite bodies. Everything is in
//! the world's frame, and in arrays that the host has made.

use quadrille::Result;
use quadrille::prelude::*;
use rayon::prelude::*;

use crate::{Program, signed, signed_triple};

const LINKS: usize = 12;
const DT: f32 = 0.002;

twice! {
    types {
        #[derive(Clone, Copy)]
        pub struct Link {
            /// The number of its parent, or -1 for the base.
            pub parent: i32,
            pub offset: Vec3,
            pub axis: Vec3,
            pub centre: Vec3,
            pub mass: f32,
            /// Its moments of inertia about its own axes.
            pub moments: Vec3,
        }

        /// A motion or a force about the world's origin.
        #[derive(Clone, Copy, Default)]
        pub struct Spatial {
            pub angular: Vec3,
            pub linear: Vec3,
        }

        #[derive(Clone, Copy, Default)]
        pub struct Inertia {
            pub mass: f32,
            pub moment: Vec3,
            pub rotational: Mat3,
        }

        #[derive(Clone, Copy, Default)]
        pub struct Body {
            pub position: Vec3,
            pub rotation: Quat,
            pub axis: Spatial,
            pub velocity: Spatial,
            pub acceleration: Spatial,
            pub force: Spatial,
            pub inertia: Inertia,
        }
    }
    helpers {
        impl Spatial {
            fn plus(self, other: Self, factor: f32) -> Self {
                Self { angular: self.angular + other.angular * factor, linear: self.linear + other.linear * factor }
            }

            fn dot(self, other: Self) -> f32 {
                self.angular.dot(other.angular) + self.linear.dot(other.linear)
            }

            fn cross_motion(self, m: Self) -> Self {
                let linear = self.angular.cross(m.linear) + self.linear.cross(m.angular);
                Self { angular: self.angular.cross(m.angular), linear }
            }

            fn cross_force(self, f: Self) -> Self {
                let angular = self.angular.cross(f.angular) + self.linear.cross(f.linear);
                Self { angular, linear: self.angular.cross(f.linear) }
            }
        }

        impl Inertia {
            fn of(link: Link, position: Vec3, rotation: Quat) -> Self {
                let turn = Mat3::from_quat(rotation);
                let c = position + turn * link.centre;
                let shift = Mat3::IDENTITY * c.length_squared() - Mat3::from_cols(c * c.x, c * c.y, c * c.z);
                let rotational = turn * Mat3::from_diagonal(link.moments) * turn.transpose() + shift * link.mass;
                Self { mass: link.mass, moment: c * link.mass, rotational }
            }

            fn plus(self, other: Self) -> Self {
                let rotational = self.rotational + other.rotational;
                Self { mass: self.mass + other.mass, moment: self.moment + other.moment, rotational }
            }

            fn times(self, m: Spatial) -> Spatial {
                let angular = self.rotational * m.angular + self.moment.cross(m.linear);
                Spatial { angular, linear: m.linear * self.mass - self.moment.cross(m.angular) }
            }
        }

        /// Places the bodies, and finds the force that each needs if no joint changes its speed.
        pub fn move_outwards(links: &[Link], q: &[f32], qd: &[f32], bodies: &mut [Body]) {
            for (k, &link) in links.iter().enumerate() {
                let upwards = Spatial { angular: Vec3::ZERO, linear: vec3(0.0, 0.0, 9.81) };
                let base = Body { rotation: Quat::IDENTITY, acceleration: upwards, ..Body::default() };
                let parent = if link.parent < 0 { base } else { bodies[link.parent as usize] };
                let position = parent.position + parent.rotation * link.offset;
                let rotation = parent.rotation * Quat::from_axis_angle(link.axis, q[k]);
                let direction = rotation * link.axis;
                let axis = Spatial { angular: direction, linear: position.cross(direction) };
                let velocity = parent.velocity.plus(axis, qd[k]);
                let acceleration = parent.acceleration.plus(velocity.cross_motion(axis), qd[k]);
                let inertia = Inertia::of(link, position, rotation);
                let mut force = inertia.times(acceleration).plus(velocity.cross_force(inertia.times(velocity)), 1.0);
                if position.z < -0.35 {
                    let push = vec3(0.0, 0.0, 200.0 * (-0.35 - position.z));
                    force = force.plus(Spatial { angular: position.cross(push), linear: push }, -1.0);
                }
                bodies[k] = Body { position, rotation, axis, velocity, acceleration, force, inertia };
            }
        }

        /// Takes one robot's step. `mass` is a row-major matrix.
        pub fn advance(links: &[Link], q: &mut [f32], qd: &mut [f32], bodies: &mut [Body], mass: &mut [f32], qdd: &mut [f32]) {
            let n = links.len();
            move_outwards(links, q, qd, bodies);
            mass.fill(0.0);
            for i in (0..n).rev() {
                qdd[i] = (-20.0 * q[i] - 0.5 * qd[i]).clamp(-30.0, 30.0) - bodies[i].axis.dot(bodies[i].force);
                let force = bodies[i].inertia.times(bodies[i].axis);
                let mut j = i as i32;
                while j >= 0 {
                    mass[i * n + j as usize] = bodies[j as usize].axis.dot(force);
                    j = links[j as usize].parent;
                }
                mass[i * n + i] += 0.01;
                if links[i].parent >= 0 {
                    let parent = links[i].parent as usize;
                    bodies[parent].force = bodies[parent].force.plus(bodies[i].force, 1.0);
                    bodies[parent].inertia = bodies[parent].inertia.plus(bodies[i].inertia);
                }
            }
            for i in 0..n {
                for j in 0..=i {
                    let rest = mass[i * n + j] - (0..j).map(|k| mass[i * n + k] * mass[j * n + k]).sum::<f32>();
                    mass[i * n + j] = if i == j { rest.sqrt() } else { rest / mass[j * n + j] };
                }
                qdd[i] = (qdd[i] - (0..i).map(|k| mass[i * n + k] * qdd[k]).sum::<f32>()) / mass[i * n + i];
            }
            for i in (0..n).rev() {
                qdd[i] = (qdd[i] - (i + 1..n).map(|k| mass[k * n + i] * qdd[k]).sum::<f32>()) / mass[i * n + i];
                qd[i] += qdd[i] * DT;
                q[i] += qd[i] * DT;
            }
        }
    }
    host {
        pub fn links() -> Vec<Link> {
            let link = |k: usize| Link {
                parent: if k.is_multiple_of(3) { -1 } else { k as i32 - 1 },
                offset: if k.is_multiple_of(3) { Vec3::from(signed_triple(1, k)) * 0.1 } else { vec3(0.0, 0.0, -0.2) },
                axis: if k.is_multiple_of(3) { Vec3::X } else { Vec3::Y },
                centre: vec3(0.0, 0.0, -0.1),
                mass: 1.0,
                moments: vec3(0.01, 0.012, 0.002),
            };
            (0..LINKS).map(link).collect()
        }
    }
}

#[derive(KernelArgs)]
struct Batch {
    q: Array<f32, 2>,
    qd: Array<f32, 2>,
    bodies: Array<Body, 2>,
    mass: Array<f32, 2>,
    qdd: Array<f32, 2>,
}

#[kernel]
fn step(links: &Array<Link>, b: &mut Batch) {
    for env in 0..b.q.shape()[0] {
        let (q, qd) = (b.q.row_mut(env), b.qd.row_mut(env));
        advance(links, q, qd, b.bodies.row_mut(env), b.mass.row_mut(env), b.qdd.row_mut(env));
    }
}

/// One robot of the twin.
struct Robot {
    q: Vec<f32>,
    qd: Vec<f32>,
    bodies: Vec<plain::Body>,
    mass: Vec<f32>,
    qdd: Vec<f32>,
}

pub struct Robots {
    links: Array<Link>,
    batch: Batch,
    twin_links: Vec<plain::Link>,
    robots: Vec<Robot>,
}

impl Robots {
    pub fn new(device: &Device, envs: usize) -> Result<Self> {
        let q: Vec<f32> = (0..envs * LINKS).map(|k| signed(2, k)).collect();
        let batch = Batch {
            q: Array::from_slice(device, [envs, LINKS], &q)?,
            qd: Array::zeros(device, [envs, LINKS])?,
            bodies: Array::zeros(device, [envs, LINKS])?,
            mass: Array::zeros(device, [envs, LINKS * LINKS])?,
            qdd: Array::zeros(device, [envs, LINKS])?,
        };
        let robot = |q: &[f32]| Robot {
            q: q.to_vec(),
            qd: vec![0.0; LINKS],
            bodies: vec![plain::Body::default(); LINKS],
            mass: vec![0.0; LINKS * LINKS],
            qdd: vec![0.0; LINKS],
        };
        let robots = q.chunks(LINKS).map(robot).collect();
        Ok(Self { links: Array::from_slice(device, [LINKS], &links())?, batch, twin_links: plain::links(), robots })
    }
}

impl Program for Robots {
    fn step(&mut self, on: &impl Launcher) -> Result<()> {
        step(on, &self.links, &mut self.batch)
    }

    fn output(&self) -> Result<Vec<f32>> {
        self.batch.qd.to_vec()
    }

    fn twin_step(&mut self) {
        let step = |r: &mut Robot| {
            plain::advance(&self.twin_links, &mut r.q, &mut r.qd, &mut r.bodies, &mut r.mass, &mut r.qdd)
        };
        self.robots.par_iter_mut().for_each(step);
    }

    fn twin_output(&self) -> Vec<f32> {
        self.robots.iter().flat_map(|robot| robot.qd.iter().copied()).collect()
    }
}
