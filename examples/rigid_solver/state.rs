//! The state of a batch, and the file that holds it. The engine computes everything else from the state in each step.

use std::path::Path;

use quadrille::prelude::*;

use crate::common::Outcome;
use crate::description::Joint;
use crate::model::Model;
use crate::spatial::Pose;

/// The first axis of each array is the environment.
#[derive(KernelArgs)]
pub struct State {
    pub time: Array<f64>,
    /// The coordinates of all the joints, which MuJoCo calls `qpos`.
    pub position: Array<f64, 2>,
    /// The speed of each DOF, which MuJoCo calls `qvel`.
    pub velocity: Array<f64, 2>,
    /// The solver's last result. The solver starts from it, so it decides the last bits of the next result.
    pub acceleration: Array<f64, 2>,
}

impl State {
    /// Returns environments that are at rest in the model's zero position.
    pub fn new(device: &Device, model: &Model, envs: usize) -> quadrille::Result<Self> {
        let zero = model.zero_position.to_vec()?;
        Ok(Self {
            time: Array::zeros(device, [envs])?,
            position: Array::from_fn(device, [envs, zero.len()], |[_, coordinate]| zero[coordinate])?,
            velocity: Array::zeros(device, [envs, model.dof_count])?,
            acceleration: Array::zeros(device, [envs, model.dof_count])?,
        })
    }

    /// Replaces the state with a saved state, which must have the same model and number of environments.
    pub fn load(&mut self, model: &Model, path: &Path) -> Outcome {
        self.load_npz(path)?;
        self.validate(model).map_err(|error| format!("the state in `{}` is damaged: {error}", path.display()).into())
    }

    fn validate(&self, model: &Model) -> Outcome {
        let positions = self.position.to_vec()?;
        let numbers = [&self.time.to_vec()?, &positions, &self.velocity.to_vec()?, &self.acceleration.to_vec()?];
        if !numbers.into_iter().flatten().all(|number| number.is_finite()) {
            return Err("it has a number that is not finite".into());
        }
        let links = model.links.to_vec()?;
        for (env, position) in positions.chunks(model.zero_position.len()).enumerate() {
            let mut free = links.iter().filter(|link| matches!(link.joint, Joint::Free));
            if !free.all(|link| read_pose(&position[link.first_coordinate..]).rotation.is_normalized()) {
                return Err(format!("environment {env} has a quaternion whose length is not 1").into());
            }
        }
        Ok(())
    }
}

/// Returns the pose that the coordinates of a free joint give.
#[func]
pub fn read_pose(q: &[f64]) -> Pose {
    Pose::from_rotation_translation(DQuat::from_xyzw(q[4], q[5], q[6], q[3]), dvec3(q[0], q[1], q[2]))
}

#[func]
pub fn write_pose(q: &mut [f64], pose: Pose) {
    let [x, y, z, w] = pose.rotation.to_array();
    q[..3].copy_from_slice(&pose.translation.to_array());
    q[3..7].copy_from_slice(&[w, x, y, z]);
}
