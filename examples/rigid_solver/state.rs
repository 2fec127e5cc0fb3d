//! The state of a batch, and the files that hold it. The engine computes everything else from the state in each step.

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

    pub fn save(&self, folder: &Path) -> Outcome {
        std::fs::create_dir_all(folder).map_err(|error| format!("creating `{}` failed: {error}", folder.display()))?;
        self.time.save_npy(folder.join("time.npy"))?;
        self.position.save_npy(folder.join("position.npy"))?;
        self.velocity.save_npy(folder.join("velocity.npy"))?;
        Ok(self.acceleration.save_npy(folder.join("acceleration.npy"))?)
    }

    /// Replaces the state with a saved state, which must have the same model and number of environments.
    pub fn load(&mut self, model: &Model, folder: &Path) -> Outcome {
        load_array(&mut self.time, &folder.join("time.npy"))?;
        load_array(&mut self.position, &folder.join("position.npy"))?;
        load_array(&mut self.velocity, &folder.join("velocity.npy"))?;
        load_array(&mut self.acceleration, &folder.join("acceleration.npy"))?;
        self.validate(model).map_err(|error| format!("the state in `{}` is damaged: {error}", folder.display()).into())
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

fn load_array<const N: usize>(array: &mut Array<f64, N>, path: &Path) -> Outcome {
    let loaded = Array::load_npy(array.device(), path)?;
    let found = loaded.shape();
    let needed = array.shape();
    if found != needed {
        let path = path.display();
        return Err(format!("`{path}` has the shape {found:?}, but --envs and --scene call for {needed:?}").into());
    }
    *array = loaded;
    Ok(())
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
