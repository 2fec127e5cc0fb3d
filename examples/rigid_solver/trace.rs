//! Records a run as JSON, so that another engine can repeat it. `tests/examples/test_mujoco.py` reads the record.

use std::path::Path;

use serde_json::{Value, json};

use crate::common::Outcome;
use crate::description::Description;
use crate::mjcf::Mjcf;
use crate::scene::Run;
use crate::simulation::by_env;

/// Takes `steps` steps, and writes the model and what each environment computed in each step.
pub fn record(description: &Description, run: &mut Run, steps: usize, path: &Path) -> Outcome {
    let mut envs = vec![Vec::new(); run.simulation.envs()];
    for _ in 0..steps {
        for (history, step) in envs.iter_mut().zip(record_step(run)?) {
            history.push(step);
        }
    }
    let mut record = json!({ "mjcf": Mjcf(description).to_string() });
    record["envs"] = envs.into();
    std::fs::write(path, record.to_string())
        .map_err(|error| format!("writing `{}` failed: {error}", path.display()).into())
}

/// Takes a step. For each environment, returns the state before the step and what the engine computed from that state.
fn record_step(run: &mut Run) -> Outcome<Vec<Value>> {
    let position = by_env(&run.simulation.state.position)?;
    let velocity = by_env(&run.simulation.state.velocity)?;
    run.step()?;
    let simulation = &run.simulation;
    let controls = by_env(&simulation.controls)?;
    let mass = by_env(&simulation.dynamics.mass)?;
    let bias = by_env(&simulation.dynamics.bias)?;
    let acceleration = by_env(&simulation.state.acceleration)?;
    let contacts = simulation.contact_forces()?;
    let of_env = |env: usize| {
        let contacts = contacts[env].iter().map(|(contact, force)| {
            json!({
                "geoms": contact.colliders,
                "point": contact.touch.point.to_array(),
                "depth": contact.touch.depth,
                "force": force.to_array(),
            })
        });
        json!({
            "position": position[env],
            "velocity": velocity[env],
            "controls": controls[env],
            "mass": mass[env],
            "bias": bias[env],
            "acceleration": acceleration[env],
            "contacts": Value::from_iter(contacts),
        })
    };
    Ok((0..simulation.envs()).map(of_env).collect())
}
