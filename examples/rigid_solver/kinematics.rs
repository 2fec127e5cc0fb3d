//! Forward kinematics: from the joints' positions and speeds to the bodies' poses and velocities.

use quadrille::prelude::*;

use crate::description::{Joint, Shape};
use crate::model::Model;
use crate::spatial::{Inertia, Motion, Pose};
use crate::state::{State, read_pose};

/// Everything here is in the world's frame. The first axis of each array is the environment.
#[derive(KernelArgs)]
pub struct Kinematics {
    pub poses: Array<Pose, 2>,
    pub inertias: Array<Inertia, 2>,
    pub velocities: Array<Motion, 2>,
    /// For each DOF, the velocity that a speed of 1 adds to the bodies that the DOF moves.
    pub axes: Array<Motion, 2>,
    /// The shape of each collider.
    pub shapes: Array<Shape, 2>,
}

impl Kinematics {
    pub fn new(device: &Device, model: &Model, envs: usize) -> quadrille::Result<Self> {
        Ok(Self {
            poses: Array::zeros(device, [envs, model.link_count])?,
            inertias: Array::zeros(device, [envs, model.link_count])?,
            velocities: Array::zeros(device, [envs, model.link_count])?,
            axes: Array::zeros(device, [envs, model.dof_count])?,
            shapes: Array::zeros(device, [envs, model.collider_count])?,
        })
    }
}

#[kernel]
pub fn place_bodies(model: &Model, state: &State, kinematics: &mut Kinematics) {
    for env in 0..state.time.len() {
        let position = state.position.row(env);
        let poses = kinematics.poses.row_mut(env);
        let velocities = kinematics.velocities.row_mut(env);
        let axes = kinematics.axes.row_mut(env);

        poses[0] = Pose::IDENTITY;
        for k in 1..model.link_count {
            let link = model.links[k];
            let mut pose = poses[link.parent] * link.offset;
            match link.joint {
                Joint::Fixed => {}
                Joint::Free => {
                    pose = read_pose(&position[link.first_coordinate..]);
                    for (i, direction) in DVec3::AXES.into_iter().enumerate() {
                        axes[link.first_dof + i] = Motion::sliding(direction);
                        axes[link.first_dof + 3 + i] = Motion::turning(pose.rotation * direction, pose.translation);
                    }
                }
                Joint::Hinge(axis) => {
                    pose.rotation *= DQuat::from_axis_angle(axis.direction, position[link.first_coordinate]);
                    axes[link.first_dof] = Motion::turning(pose.rotation * axis.direction, pose.translation);
                }
                Joint::Slide(axis) => {
                    let direction = pose.rotation * axis.direction;
                    pose.translation += direction * position[link.first_coordinate];
                    axes[link.first_dof] = Motion::sliding(direction);
                }
            }
            poses[k] = pose;
            kinematics.inertias[[env, k]] = link.inertia.moved(pose);
            velocities[k] = (link.first_dof..link.first_dof + link.joint.dofs())
                .fold(velocities[link.parent], |sum, dof| sum + axes[dof] * state.velocity[[env, dof]]);
        }

        for (k, collider) in model.colliders.iter().enumerate() {
            kinematics.shapes[[env, k]] = collider.shape.moved(poses[collider.link]);
        }
    }
}

/// Calls `visit` with `first`, and then with each DOF between that DOF and the world.
#[func]
pub fn towards_world(model: &Model, first: Option<usize>, mut visit: impl FnMut(usize)) {
    let mut next = first;
    while let Some(dof) = next {
        visit(dof);
        next = model.dofs[dof].parent;
    }
}
