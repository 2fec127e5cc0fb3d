//! One step of trotting quadrupeds: kinematics, penalty contacts, PD control and the articulated-body algorithm.

use quadrille::prelude::*;

use crate::robot::{BODIES, EPISODE, JOINTS, LEGS, Link, PROBES, Probe, Robot, robot, start};
use crate::spatial::{Mat6, Pluecker, Spatial};

const OBSERVATIONS: usize = 9 + 2 * JOINTS + LEGS;
const DT: f32 = 0.001;
const GRAVITY: f32 = 9.81;
const KP: f32 = 60.0;
const KD: f32 = 1.5;
const MAX_TORQUE: f32 = 33.0;
const ARMATURE: f32 = 0.01;
const GROUND_STIFFNESS: f32 = 8000.0;
const GROUND_DAMPING: f32 = 80.0;
const SLIP_DAMPING: f32 = 100.0;

/// The height of the ground, and its normal.
#[func]
fn terrain(p: Vec3) -> (f32, Vec3) {
    let (sx, cx) = (3.0 * p.x).sin_cos();
    let (sy, cy) = (2.0 * p.y).sin_cos();
    (0.02 * sx * cy, vec3(-0.06 * cx * cy, 0.04 * sx * sy, 1.0).normalize())
}

#[func]
fn contact_force(depth: f32, normal: Vec3, velocity: Vec3, friction: f32) -> Vec3 {
    let approach = velocity.dot(normal);
    let pressure = (GROUND_STIFFNESS * depth - GROUND_DAMPING * approach).max(0.0);
    let slip = velocity - normal * approach;
    let speed = slip.length();
    if speed < 1e-6 {
        return normal * pressure;
    }
    normal * pressure - slip * ((SLIP_DAMPING * speed).min(friction * pressure) / speed)
}

/// A joint's offset from its rest angle in a trot.
#[func]
fn gait(joint: usize, phase: f32) -> f32 {
    let leg = joint / 3;
    let phase = if leg == 0 || leg == 3 { phase } else { phase + std::f32::consts::PI };
    let lift = phase.sin().max(0.0);
    match joint % 3 {
        0 => 0.0,
        1 => 0.12 * phase.cos() + 0.15 * lift,
        _ => -0.3 * lift,
    }
}

#[derive(KernelArgs)]
pub struct Sim {
    links: Array<Link, 2>,
    probes: Array<Probe, 2>,
    friction: Array<f32>,
    frequency: Array<f32>,
    home: Array<Vec3>,
    age: Array<u32>,
    position: Array<Vec3>,
    orientation: Array<Quat>,
    twist: Array<Spatial>,
    q: Array<f32, 2>,
    pub qd: Array<f32, 2>,
    torque: Array<f32, 2>,
    transform: Array<Pluecker, 2>,
    world_rotation: Array<Mat3, 2>,
    world_position: Array<Vec3, 2>,
    velocity: Array<Spatial, 2>,
    coriolis: Array<Spatial, 2>,
    acceleration: Array<Spatial, 2>,
    inertia: Array<Mat6, 2>,
    bias: Array<Spatial, 2>,
    u: Array<Spatial, 2>,
    d: Array<f32, 2>,
    drive: Array<f32, 2>,
    touch: Array<f32, 2>,
    observation: Array<f32, 2>,
    reward: Array<f32>,
}

#[kernel(fast_math)]
pub fn advance(s: &mut Sim) {
    for e in 0..s.age.len() {
        // Forward kinematics.
        s.world_rotation[[e, 0]] = Mat3::from_quat(s.orientation[e]);
        s.world_position[[e, 0]] = s.position[e];
        s.velocity[[e, 0]] = s.twist[e];
        for b in 1..BODIES {
            let link = s.links[[e, b]];
            let parent = link.parent as usize;
            let turn = Mat3::from_axis_angle(link.axis, s.q[[e, b - 1]]);
            let transform = Pluecker { rotation: turn.transpose(), offset: link.offset };
            let joint_velocity = Spatial::new(link.axis * s.qd[[e, b - 1]], Vec3::ZERO);
            let velocity = transform.motion_to_child(s.velocity[[e, parent]]) + joint_velocity;
            s.transform[[e, b]] = transform;
            s.world_rotation[[e, b]] = s.world_rotation[[e, parent]] * turn;
            s.world_position[[e, b]] = s.world_position[[e, parent]] + s.world_rotation[[e, parent]] * link.offset;
            s.velocity[[e, b]] = velocity;
            s.coriolis[[e, b]] = velocity.cross_motion(joint_velocity);
        }

        // Rigid inertias, and bias forces with gravity.
        for b in 0..BODIES {
            let link = s.links[[e, b]];
            let inertia = Mat6::rigid(link.mass, link.centre, link.moments);
            let velocity = s.velocity[[e, b]];
            let weight = s.world_rotation[[e, b]].transpose() * vec3(0.0, 0.0, -GRAVITY * link.mass);
            s.inertia[[e, b]] = inertia;
            s.bias[[e, b]] =
                velocity.cross_force(inertia.times(velocity)) - Spatial::new(link.centre.cross(weight), weight);
        }

        // Penalty contacts.
        for c in 0..PROBES {
            let probe = s.probes[[e, c]];
            let b = probe.body as usize;
            let rotation = s.world_rotation[[e, b]];
            let centre = s.world_position[[e, b]] + rotation * probe.at;
            let (height, normal) = terrain(centre);
            let depth = probe.radius - (centre.z - height) * normal.z;
            s.touch[[e, c]] = 0.0;
            if depth <= 0.0 {
                continue;
            }
            let body = s.velocity[[e, b]];
            let velocity = rotation * (body.linear + body.angular.cross(probe.at));
            let force = contact_force(depth, normal, velocity, s.friction[e]);
            let local = rotation.transpose() * force;
            s.bias[[e, b]] = s.bias[[e, b]] - Spatial::new(probe.at.cross(local), local);
            s.touch[[e, c]] = force.dot(normal);
        }

        // PD control, and soft joint limits.
        let phase = s.age[e] as f32 * DT * s.frequency[e];
        for j in 0..JOINTS {
            let link = s.links[[e, j + 1]];
            let bend = s.q[[e, j]] - link.rest;
            let mut torque = (KP * (gait(j, phase) - bend) - KD * s.qd[[e, j]]).clamp(-MAX_TORQUE, MAX_TORQUE);
            if bend > link.range {
                torque -= 200.0 * (bend - link.range);
            } else if bend < -link.range {
                torque -= 200.0 * (bend + link.range);
            }
            s.torque[[e, j]] = torque;
        }

        // Articulated inertias, from the feet to the trunk.
        for b in (1..BODIES).rev() {
            let link = s.links[[e, b]];
            let parent = link.parent as usize;
            let axis = Spatial::new(link.axis, Vec3::ZERO);
            let u = s.inertia[[e, b]].times(axis);
            let d = axis.dot(u) + ARMATURE;
            let drive = s.torque[[e, b - 1]] - axis.dot(s.bias[[e, b]]);
            s.u[[e, b]] = u;
            s.d[[e, b]] = d;
            s.drive[[e, b]] = drive;
            let articulated = s.inertia[[e, b]].minus_outer(u, 1.0 / d);
            let bias = s.bias[[e, b]] + articulated.times(s.coriolis[[e, b]]) + u * (drive / d);
            let transform = s.transform[[e, b]];
            s.inertia[[e, parent]].add_congruent(&articulated, &transform.matrix());
            s.bias[[e, parent]] = s.bias[[e, parent]] + transform.force_to_parent(bias);
        }

        // Accelerations, from the trunk to the feet, and semi-implicit Euler.
        s.acceleration[[e, 0]] = s.inertia[[e, 0]].solve(s.bias[[e, 0]] * -1.0);
        for b in 1..BODIES {
            let link = s.links[[e, b]];
            let carried =
                s.transform[[e, b]].motion_to_child(s.acceleration[[e, link.parent as usize]]) + s.coriolis[[e, b]];
            let qdd = (s.drive[[e, b]] - s.u[[e, b]].dot(carried)) / s.d[[e, b]];
            s.acceleration[[e, b]] = carried + Spatial::new(link.axis * qdd, Vec3::ZERO);
            s.qd[[e, b - 1]] += qdd * DT;
            s.q[[e, b - 1]] += s.qd[[e, b - 1]] * DT;
        }
        let twist = s.twist[e] + s.acceleration[[e, 0]] * DT;
        let rotation = s.world_rotation[[e, 0]];
        s.twist[e] = twist;
        s.position[e] += rotation * twist.linear * DT;
        s.orientation[e] = (s.orientation[e] * Quat::from_scaled_axis(twist.angular * DT)).normalize();

        // Observations and the reward.
        let up = rotation.transpose() * Vec3::Z;
        for k in 0..3 {
            s.observation[[e, k]] = twist.linear[k];
            s.observation[[e, 3 + k]] = twist.angular[k];
            s.observation[[e, 6 + k]] = up[k];
        }
        let mut power = 0.0;
        for j in 0..JOINTS {
            s.observation[[e, 9 + j]] = s.q[[e, j]] - s.links[[e, j + 1]].rest;
            s.observation[[e, 9 + JOINTS + j]] = 0.1 * s.qd[[e, j]];
            power += (s.torque[[e, j]] * s.qd[[e, j]]).abs();
        }
        for leg in 0..LEGS {
            s.observation[[e, 9 + 2 * JOINTS + leg]] = 0.01 * s.touch[[e, leg]];
        }
        let crashed = (LEGS..PROBES).any(|c| s.touch[[e, c]] > 0.0);
        s.reward[e] = (-4.0 * (twist.linear.x - 0.5).powi(2)).exp() - 1e-3 * power - if crashed { 1.0 } else { 0.0 };

        // Resets.
        s.age[e] += 1;
        if s.age[e] >= EPISODE || up.z < 0.5 {
            s.age[e] = 0;
            s.position[e] = s.home[e];
            s.orientation[e] = Quat::IDENTITY;
            s.twist[e] = Spatial::default();
            for j in 0..JOINTS {
                s.q[[e, j]] = s.links[[e, j + 1]].rest;
                s.qd[[e, j]] = 0.0;
            }
        }
    }
}

impl Sim {
    pub fn new(device: &Device, envs: usize) -> quadrille::Result<Self> {
        let r: Vec<Robot> = (0..envs).map(robot).collect();
        let bodies = [envs, BODIES];
        let joints = [envs, JOINTS];
        Ok(Self {
            links: Array::from_fn(device, bodies, |[e, b]| r[e].links[b])?,
            probes: Array::from_fn(device, [envs, PROBES], |[e, c]| r[e].probes[c])?,
            friction: Array::from_fn(device, [envs], |[e]| r[e].friction)?,
            frequency: Array::from_fn(device, [envs], |[e]| r[e].frequency)?,
            home: Array::from_fn(device, [envs], |[e]| start(e))?,
            age: Array::from_fn(device, [envs], |[e]| r[e].age)?,
            position: Array::from_fn(device, [envs], |[e]| start(e))?,
            orientation: Array::full(device, [envs], Quat::IDENTITY)?,
            twist: Array::zeros(device, [envs])?,
            q: Array::from_fn(device, joints, |[e, j]| r[e].links[j + 1].rest)?,
            qd: Array::zeros(device, joints)?,
            torque: Array::zeros(device, joints)?,
            transform: Array::zeros(device, bodies)?,
            world_rotation: Array::zeros(device, bodies)?,
            world_position: Array::zeros(device, bodies)?,
            velocity: Array::zeros(device, bodies)?,
            coriolis: Array::zeros(device, bodies)?,
            acceleration: Array::zeros(device, bodies)?,
            inertia: Array::zeros(device, bodies)?,
            bias: Array::zeros(device, bodies)?,
            u: Array::zeros(device, bodies)?,
            d: Array::zeros(device, bodies)?,
            drive: Array::zeros(device, bodies)?,
            touch: Array::zeros(device, [envs, PROBES])?,
            observation: Array::zeros(device, [envs, OBSERVATIONS])?,
            reward: Array::zeros(device, [envs])?,
        })
    }
}
