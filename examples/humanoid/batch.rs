//! A batch of environments. Each is one iteration, so on the CPU they are the lanes of a vector.

use quadrille::prelude::*;
use quadrille::random::Rng;
use quadrille::{Graph, Layout, Result};

use crate::model::{AXES, BODIES, Contact, Joint, Link, Model};
use crate::physics::{Body, ITERATIONS, Moving, STEP, SUBSTEPS};

/// The torso's height, rotation, velocity and angular velocity, and then each axis's angle and rate.
const OBSERVATIONS: usize = 11 + 2 * AXES;
const EPISODE_STEPS: u32 = 1000;

#[derive(Clone, Copy, KernelValue)]
pub struct Settings {
    pub gravity: f32,
    /// An episode starts this far above the ground, and ends once the torso is below `fallen`.
    pub clearance: f32,
    pub fallen: f32,
}

impl Settings {
    pub const STANDING: Self = Self { gravity: 9.81, clearance: 0.1, fallen: 0.9 };
}

/// The environment is the last axis of each array, and so the fastest.
#[derive(KernelArgs)]
pub struct Batch {
    links: Array<Link>,
    joints: Array<Joint>,
    contacts: Array<Contact>,
    settings: Settings,
    pub bodies: Array<Body, 2>,
    actions: Array<f32, 2>,
    pub observations: Array<f32, 2>,
    pub rewards: Array<f32>,
    /// How many steps its episode has had, and how many episodes it has started.
    ages: Array<u32>,
    pub episodes: Array<u32>,
}

/// Where a policy would go.
#[kernel]
fn act_at_random(batch: &mut Batch, step: u64) {
    for env in 0..batch.ages.len() {
        let mut rng = Rng::at(1, env as u64, step << 8);
        #[unroll]
        for axis in 0..AXES {
            batch.actions[[axis, env]] = 2.0 * rng.uniform::<f32>() - 1.0;
        }
    }
}

#[kernel(fast_math)]
fn simulate(batch: &mut Batch) {
    let Batch { links, joints, contacts, settings, bodies, actions, ages, .. } = batch;
    for env in 0..ages.len() {
        let mut moving = [Moving::new(bodies[[0, env]], links[0]); BODIES];
        for k in 1..links.len() {
            moving[k] = Moving::new(bodies[[k, env]], links[k]);
        }
        for _ in 0..SUBSTEPS {
            for k in 0..joints.len() {
                let joint = joints[k];
                let mut action = Vec3::ZERO;
                for axis in 0..3 {
                    if axis < joint.axes {
                        action[axis] = actions[[joint.first_axis + axis, env]];
                    }
                }
                let mut parent = moving[joint.parent];
                let mut child = moving[k + 1];
                joint.drive(&mut parent, &mut child, action);
                (moving[joint.parent].body.spin, moving[k + 1].body.spin) = (parent.body.spin, child.body.spin);
            }
            for k in 0..links.len() {
                moving[k].move_freely(settings.gravity);
                moving[k] = Moving::new(moving[k].body, links[k]);
            }
            for _ in 0..ITERATIONS {
                for k in 0..joints.len() {
                    let mut parent = moving[joints[k].parent];
                    let mut child = moving[k + 1];
                    joints[k].solve(&mut parent, &mut child);
                    (moving[joints[k].parent].body, moving[k + 1].body) = (parent.body, child.body);
                }
                for k in 0..contacts.len() {
                    contacts[k].solve(&mut moving[contacts[k].body]);
                }
            }
        }
        for k in 0..links.len() {
            bodies[[k, env]] = moving[k].body;
        }
        ages[env] += 1;
    }
}

/// Rewards the step, starts a new episode where one has ended, and observes.
#[kernel(fast_math)]
fn conclude(batch: &mut Batch) {
    let Batch { links, joints, settings, bodies, actions, observations, rewards, ages, episodes, .. } = batch;
    for env in 0..ages.len() {
        let effort: f32 = (0..AXES).map(|axis| actions[[axis, env]].powi(2)).sum();
        let has_fallen = bodies[[0, env]].position.z < settings.fallen;
        rewards[env] = 1.25 * bodies[[0, env]].velocity.x - 0.016 * effort + if has_fallen { 0.0 } else { 5.0 };
        if has_fallen || ages[env] == EPISODE_STEPS || episodes[env] == 0 {
            let mut rng = Rng::at(2, env as u64, u64::from(episodes[env]) << 8);
            let velocity = vec3(rng.uniform::<f32>() - 0.5, rng.uniform::<f32>() - 0.5, 0.0) * 0.2;
            for k in 0..links.len() {
                let position = links[k].home + Vec3::Z * settings.clearance;
                bodies[[k, env]] = Body { position, rotation: Quat::IDENTITY, velocity, spin: Vec3::ZERO };
            }
            ages[env] = 0;
            episodes[env] += 1;
        }

        let torso = Moving::new(bodies[[0, env]], links[0]);
        observations[[0, env]] = torso.body.position.z;
        observations[[1, env]] = torso.body.rotation.w;
        for axis in 0..3 {
            observations[[2 + axis, env]] = torso.body.rotation.xyz()[axis];
            observations[[5 + axis, env]] = torso.body.velocity[axis];
            observations[[8 + axis, env]] = torso.angular_velocity()[axis];
        }
        for k in 0..joints.len() {
            let joint = joints[k];
            let parent = Moving::new(bodies[[joint.parent, env]], links[joint.parent]);
            let child = Moving::new(bodies[[k + 1, env]], links[k + 1]);
            let sines = joint.bend(&parent.body, &child.body).xyz();
            let rates = (parent.body.rotation * joint.frame).conjugate()
                * (child.angular_velocity() - parent.angular_velocity());
            for axis in 0..joint.axes {
                observations[[11 + joint.first_axis + axis, env]] = 2.0 * sines[axis].clamp(-1.0, 1.0).asin();
                observations[[11 + AXES + joint.first_axis + axis, env]] = rates[axis];
            }
        }
    }
}

/// Raises `worst` to the greatest gap in a joint, angle past a limit, and depth in the ground. NaN counts as infinite.
#[kernel]
pub fn find_errors(batch: &Batch, worst: &mut Array<Vec3>) {
    let Batch { joints, contacts, bodies, ages, .. } = batch;
    let mut errors = worst[0];
    for env in 0..ages.len() {
        for k in 0..joints.len() {
            let parent = bodies[[joints[k].parent, env]];
            let child = bodies[[k + 1, env]];
            let found =
                vec3(joints[k].gap(&parent, &child).0.length(), joints[k].excess(&parent, &child).length(), 0.0);
            errors = errors.max(if found.is_nan() { Vec3::INFINITY } else { found });
        }
        for k in 0..contacts.len() {
            let body = bodies[[contacts[k].body, env]];
            errors = errors.max(vec3(0.0, 0.0, -(body.position.z + contacts[k].arm(&body).z)));
        }
    }
    worst[0] = errors;
}

/// A batch, and the graph of its step.
pub struct Simulation {
    pub batch: Batch,
    graph: Graph,
    steps: u64,
}

impl Simulation {
    pub fn new(device: &Device, model: &Model, envs: usize, settings: Settings) -> Result<Self> {
        let mut batch = Batch {
            links: Array::from_slice(device, [model.links.len()], &model.links)?,
            joints: Array::from_slice(device, [model.joints.len()], &model.joints)?,
            contacts: Array::from_slice(device, [model.contacts.len()], &model.contacts)?,
            settings,
            bodies: Array::zeros_with_layout(device, [BODIES, envs], Layout::row_major().planar())?,
            actions: Array::zeros(device, [AXES, envs])?,
            observations: Array::zeros(device, [OBSERVATIONS, envs])?,
            rewards: Array::zeros(device, [envs])?,
            ages: Array::zeros(device, [envs])?,
            episodes: Array::zeros(device, [envs])?,
        };
        conclude(device, &mut batch)?;
        Ok(Self { batch, graph: Graph::new(device)?, steps: 0 })
    }

    pub fn step(&mut self) -> Result<()> {
        self.steps += 1;
        self.graph.run(|on| {
            act_at_random(on, &mut self.batch, self.steps)?;
            simulate(on, &mut self.batch)?;
            conclude(on, &mut self.batch)
        })
    }

    pub fn seconds(&self) -> f32 {
        self.steps as f32 * STEP
    }
}
