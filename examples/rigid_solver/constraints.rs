//! Turns contacts and joint limits into the rows of MuJoCo's soft constraints.
//!
//! A *row* is a direction in which the model can be pushed but not pulled. A limit has one row, and a contact has a row
//! for each edge of its pyramid. The row's Jacobian `J` gives the acceleration `J a` in that direction. If that falls
//! short of the row's target, the row pushes with the force `weight * (target - J a)`.

use quadrille::prelude::*;

use crate::collision::Contacts;
use crate::dense::{dot, factor, local_copy, solve};
use crate::description::Softness;
use crate::dynamics::Dynamics;
use crate::kinematics::{Kinematics, towards_world};
use crate::model::Model;
use crate::state::State;

#[derive(Clone, Copy, KernelValue)]
pub struct Row {
    pub target: f64,
    pub weight: f64,
}

/// The first axis of each array is the environment. The rows of the contacts come first, and those of the limits last.
#[derive(KernelArgs)]
pub struct Constraints {
    pub counts: Array<usize>,
    pub rows: Array<Row, 2>,
    pub jacobian: Array<f64, 3>,
}

/// The acceleration that a unit force gives each body and each DOF, in the model's zero position. Dividing by it makes
/// a constraint about as soft for a light body as for a heavy body.
#[derive(KernelArgs)]
pub struct Mobility {
    /// The mean over the three directions, at the body's centre of mass.
    links: Array<f64>,
    dofs: Array<f64>,
}

impl Constraints {
    pub fn new(device: &Device, model: &Model, max_contacts: usize, envs: usize) -> quadrille::Result<Self> {
        let limited = model.links.to_vec()?.into_iter().filter_map(|link| link.joint.axis()?.limits).count();
        let max_rows = 4 * max_contacts + limited;
        Ok(Self {
            counts: Array::zeros(device, [envs])?,
            rows: Array::zeros(device, [envs, max_rows])?,
            jacobian: Array::zeros(device, [envs, max_rows, model.dof_count])?,
        })
    }
}

impl Mobility {
    /// Measures environment 0, which must be in the zero position.
    pub fn new(
        device: &Device,
        model: &Model,
        kinematics: &Kinematics,
        dynamics: &Dynamics,
    ) -> quadrille::Result<Self> {
        let links = Array::zeros(device, [model.link_count])?;
        let mut mobility = Self { links, dofs: Array::zeros(device, [model.dof_count])? };
        measure_mobility(device, model, kinematics, dynamics, &mut mobility)?;
        Ok(mobility)
    }
}

#[kernel]
fn measure_mobility(model: &Model, kinematics: &Kinematics, dynamics: &Dynamics, mobility: &mut Mobility) {
    let n = model.dof_count;
    let mut mass = local_copy(dynamics.mass.row(0), n);
    factor(&mut mass);
    // Returns `J M⁻¹ Jᵀ`.
    let response = |jacobian: &[f64]| dot(jacobian, &solve(&mass, jacobian));

    for dof in 0..n {
        let mut jacobian = LocalArray::full([n], 0.0);
        jacobian[dof] = 1.0;
        mobility.dofs[dof] = response(&jacobian);
    }
    for link in 0..model.link_count {
        let centre = kinematics.inertias[[0, link]].centre();
        for direction in DVec3::AXES {
            let mut jacobian = LocalArray::full([n], 0.0);
            add_jacobian(model, kinematics, 0, link, centre, direction, &mut jacobian);
            mobility.links[link] += response(&jacobian) / 3.0;
        }
    }
}

/// For each DOF, adds the speed along `direction` that the DOF gives to a point of a body.
#[func]
fn add_jacobian(
    model: &Model,
    kinematics: &Kinematics,
    env: usize,
    link: usize,
    point: DVec3,
    direction: DVec3,
    jacobian: &mut [f64],
) {
    towards_world(model, model.links[link].last_dof, |dof| {
        jacobian[dof] += kinematics.axes[[env, dof]].at(point).dot(direction);
    });
}

#[func]
impl Softness {
    fn impedance_at(&self, depth: f64) -> f64 {
        let x = (depth / self.width).min(1.0);
        let rise = if x < self.midpoint {
            self.midpoint * (x / self.midpoint).powf(self.power)
        } else {
            1.0 - (1.0 - self.midpoint) * ((1.0 - x) / (1.0 - self.midpoint)).powf(self.power)
        };
        self.impedance[0] + rise * (self.impedance[1] - self.impedance[0])
    }

    /// Returns the row for an overlap of `depth` that shrinks at `speed`. Its target is that of a damped spring.
    fn row(&self, depth: f64, speed: f64, mobility: f64, time_step: f64) -> Row {
        // A faster spring would be unstable.
        let time_constant = self.time_constant.max(2.0 * time_step);
        let damping = 2.0 / (self.impedance[1] * time_constant);
        let stiffness = (self.impedance[1] * time_constant * self.damping_ratio).powi(-2);
        let impedance = self.impedance_at(depth);
        Row {
            target: stiffness * impedance * depth - damping * speed,
            weight: impedance / ((1.0 - impedance) * mobility),
        }
    }
}

#[kernel]
pub fn build_rows(
    model: &Model,
    mobility: &Mobility,
    state: &State,
    kinematics: &Kinematics,
    contacts: &Contacts,
    constraints: &mut Constraints,
) {
    let settings = model.settings;
    for env in 0..state.time.len() {
        let velocity = state.velocity.row(env);
        let rows = constraints.rows.row_mut(env);
        let jacobians = constraints.jacobian.row_mut(env);
        let mut count = 0;

        for contact in &contacts.list.row(env)[..contacts.counts[env]] {
            let [first, second] = contact.colliders.map(|k| model.colliders[k].link);
            // This factor makes the pyramid about as soft as the round cone that it stands in for.
            let squared = contact.friction.powi(2);
            let mobility = (mobility.links[first] + mobility.links[second]) * 2.0 * squared * (1.0 + squared);
            for edge in contact.edges() {
                let jacobian = jacobians.row_mut(count);
                jacobian.fill(0.0);
                add_jacobian(model, kinematics, env, first, contact.touch.point, -edge, jacobian);
                add_jacobian(model, kinematics, env, second, contact.touch.point, edge, jacobian);
                let speed = dot(jacobian, velocity);
                rows[count] = settings.contacts.row(contact.touch.depth, speed, mobility, settings.time_step);
                count += 1;
            }
        }

        for link in &model.links {
            let Some([least, greatest]) = link.joint.axis().and_then(|axis| axis.limits) else { continue };
            let position = state.position[[env, link.first_coordinate]];
            let excess = position - position.clamp(least, greatest);
            if excess != 0.0 {
                let dof = link.first_dof;
                let inwards = -excess.signum();
                jacobians.row_mut(count).fill(0.0);
                jacobians[[count, dof]] = inwards;
                let speed = inwards * velocity[dof];
                rows[count] = settings.limits.row(excess.abs(), speed, mobility.dofs[dof], settings.time_step);
                count += 1;
            }
        }
        constraints.counts[env] = count;
    }
}
