//! The equation of motion, and the step in time.
//!
//! The joints' acceleration `a` satisfies `M a = applied - bias + constraint forces`. This file finds the mass matrix
//! `M`, the bias and the applied forces. `newton.rs` then finds `a`.

use quadrille::prelude::*;

use crate::dense::{dot, factor, local_copy, solve};
use crate::description::{Joint, Motor};
use crate::kinematics::{Kinematics, towards_world};
use crate::model::Model;
use crate::spatial::{Force, Inertia, Motion};
use crate::state::{State, read_pose, write_pose};

/// The first axis of each array is the environment, and the other axes are DOFs.
#[derive(KernelArgs)]
pub struct Dynamics {
    pub mass: Array<f64, 3>,
    /// The forces that would keep every DOF at its speed, against gravity and the Coriolis and centrifugal forces.
    pub bias: Array<f64, 2>,
    /// The forces of the motors and of the joints' damping.
    pub applied: Array<f64, 2>,
}

impl Dynamics {
    pub fn new(device: &Device, model: &Model, envs: usize) -> quadrille::Result<Self> {
        Ok(Self {
            mass: Array::zeros(device, [envs, model.dof_count, model.dof_count])?,
            bias: Array::zeros(device, [envs, model.dof_count])?,
            applied: Array::zeros(device, [envs, model.dof_count])?,
        })
    }
}

/// The composite-rigid-body algorithm. When only one DOF accelerates, all the bodies beyond it move as one rigid body.
/// The force that this takes is felt by each DOF on the way to the world. All other entries of `M` stay zero.
#[kernel]
pub fn find_mass_matrix(model: &Model, kinematics: &Kinematics, mass: &mut Array<f64, 3>) {
    for env in 0..mass.shape()[0] {
        let mut composites = LocalArray::full([model.link_count], Inertia::ZERO);
        for k in (1..model.link_count).rev() {
            composites[k] += kinematics.inertias[[env, k]];
            let composite = composites[k];
            composites[model.links[k].parent] += composite;
        }

        let axes = kinematics.axes.row(env);
        for (i, dof) in model.dofs.iter().enumerate() {
            let force = composites[dof.link] * axes[i];
            mass[[env, i, i]] = axes[i].dot(force) + dof.armature;
            towards_world(model, dof.parent, |j| {
                mass[[env, i, j]] = axes[j].dot(force);
                mass[[env, j, i]] = mass[[env, i, j]];
            });
        }
    }
}

/// The recursive Newton-Euler algorithm. A pass from the world outwards finds the force on each body, if no DOF
/// changes its speed. A pass back then adds up the forces that each joint carries.
#[kernel]
pub fn find_bias(model: &Model, state: &State, kinematics: &Kinematics, bias: &mut Array<f64, 2>) {
    for env in 0..state.time.len() {
        let velocities = kinematics.velocities.row(env);
        // Gravity has the same effect as a world that accelerates upwards.
        let mut accelerations = LocalArray::full([model.link_count], Motion::sliding(-model.settings.gravity));
        let mut forces = LocalArray::full([model.link_count], Force::default());
        for k in 1..model.link_count {
            let link = model.links[k];
            // A joint's axes move with its body, except for the three sliding axes of a free joint.
            let fixed_axes = if let Joint::Free = link.joint { 3 } else { 0 };
            let mut acceleration = accelerations[link.parent];
            for dof in link.first_dof + fixed_axes..link.first_dof + link.joint.dofs() {
                acceleration =
                    acceleration + velocities[k].cross(kinematics.axes[[env, dof]]) * state.velocity[[env, dof]];
            }
            accelerations[k] = acceleration;
            let inertia = kinematics.inertias[[env, k]];
            forces[k] = inertia * acceleration + velocities[k].cross_force(inertia * velocities[k]);
        }

        for k in (1..model.link_count).rev() {
            let force = forces[k];
            forces[model.links[k].parent] += force;
        }
        for (i, dof) in model.dofs.iter().enumerate() {
            bias[[env, i]] = kinematics.axes[[env, i]].dot(forces[dof.link]);
        }
    }
}

#[kernel]
pub fn find_applied_forces(model: &Model, state: &State, controls: &Array<f64, 2>, applied: &mut Array<f64, 2>) {
    for env in 0..state.time.len() {
        for (i, dof) in model.dofs.iter().enumerate() {
            applied[[env, i]] = -dof.damping * state.velocity[[env, i]];
        }
        for (actuator, control) in model.actuators.iter().zip(controls.row(env)) {
            applied[[env, actuator.dof]] += match actuator.motor {
                Motor::Direct { gear } => gear * control,
                Motor::Servo { stiffness, max_force } => {
                    (stiffness * (control - state.position[[env, actuator.coordinate]])).clamp(-max_force, max_force)
                }
            };
        }
    }
}

/// Takes a semi-implicit Euler step: the velocity changes first, and the new velocity moves the joints.
///
/// Damping acts on the new velocity, so that no amount of it is unstable. With a time step `h` and the damping `D`, the
/// velocity therefore changes by `h (M + h D)⁻¹ M a`.
#[kernel]
pub fn integrate(model: &Model, dynamics: &Dynamics, state: &mut State) {
    let h = model.settings.time_step;
    for env in 0..state.time.len() {
        let mut matrix = local_copy(dynamics.mass.row(env), model.dof_count);
        let mut impulse = LocalArray::full([model.dof_count], 0.0);
        for (i, dof) in model.dofs.iter().enumerate() {
            impulse[i] = h * dot(matrix.row(i), state.acceleration.row(env));
            matrix[[i, i]] += h * dof.damping;
        }
        factor(&mut matrix);
        let change = solve(&matrix, &impulse);
        for i in 0..model.dof_count {
            state.velocity[[env, i]] += change[i];
        }

        for link in &model.links {
            let q = &mut state.position.row_mut(env)[link.first_coordinate..];
            let v = &state.velocity.row(env)[link.first_dof..];
            match link.joint {
                Joint::Fixed => {}
                Joint::Free => {
                    let mut pose = read_pose(q);
                    pose.translation += dvec3(v[0], v[1], v[2]) * h;
                    pose.rotation = (pose.rotation * DQuat::from_scaled_axis(dvec3(v[3], v[4], v[5]) * h)).normalize();
                    write_pose(q, pose);
                }
                Joint::Hinge(_) | Joint::Slide(_) => q[0] += v[0] * h,
            }
        }
        state.time[env] += h;
    }
}
