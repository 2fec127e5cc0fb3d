//! A batch of environments, and the kernels that make up its step. Start reading the engine here.
//!
//! In every kernel, one iteration of the parallel loop does the work of one environment.

use quadrille::Graph;
use quadrille::prelude::*;

use crate::collision::{Contact, Contacts, find_contacts};
use crate::common::Outcome;
use crate::constraints::{Constraints, Mobility, build_rows};
use crate::description::Description;
use crate::dynamics::{Dynamics, find_applied_forces, find_bias, find_mass_matrix, integrate};
use crate::kinematics::{Kinematics, place_bodies};
use crate::model::Model;
use crate::newton::{Solution, solve_constraints};
use crate::state::State;

/// After a step, `state` is the new state. The fields below `controls` describe the state before that step.
pub struct Simulation {
    pub model: Model,
    pub state: State,
    /// The input of each motor, by environment and then by motor.
    pub controls: Array<f64, 2>,
    pub kinematics: Kinematics,
    pub dynamics: Dynamics,
    pub contacts: Contacts,
    pub solution: Solution,
    constraints: Constraints,
    mobility: Mobility,
    graph: Graph,
}

impl Simulation {
    /// Returns environments that are at rest in the model's zero position.
    pub fn new(device: &Device, description: &Description, envs: usize) -> Outcome<Self> {
        let model = Model::new(device, description)?;
        let constraints = Constraints::new(device, &model, description.max_contacts, envs)?;
        let state = State::new(device, &model, envs)?;
        let mut kinematics = Kinematics::new(device, &model, envs)?;
        let mut dynamics = Dynamics::new(device, &model, envs)?;
        place_bodies(device, &model, &state, &mut kinematics)?;
        find_mass_matrix(device, &model, &kinematics, &mut dynamics.mass)?;
        Ok(Self {
            controls: Array::zeros(device, [envs, model.actuators.len()])?,
            contacts: Contacts::new(device, description.max_contacts, envs)?,
            solution: Solution::new(device, &constraints)?,
            mobility: Mobility::new(device, &model, &kinematics, &dynamics)?,
            graph: Graph::new(device)?,
            model,
            state,
            kinematics,
            dynamics,
            constraints,
        })
    }

    pub fn envs(&self) -> usize {
        self.state.time.len()
    }

    /// Advances every environment by one time step. On a GPU, this does not wait.
    pub fn step(&mut self) -> quadrille::Result<()> {
        let Self { model, state, controls, kinematics, dynamics, contacts, solution, constraints, mobility, graph } =
            self;
        graph
            .run(|on| step(on, model, mobility, controls, state, kinematics, dynamics, contacts, constraints, solution))
    }

    /// Returns each environment's contacts in the last step, each with its force on the second collider.
    pub fn contact_forces(&self) -> quadrille::Result<Vec<Vec<(Contact, DVec3)>>> {
        let counts = self.contacts.counts.to_vec()?;
        let contacts = by_env(&self.contacts.list)?;
        let forces = by_env(&self.solution.forces)?;
        let with_force = |(contact, forces): (&Contact, &[f64])| {
            (*contact, contact.edges().into_iter().zip(forces).map(|(edge, &force)| edge * force).sum())
        };
        let of_env =
            |env: usize| contacts[env][..counts[env]].iter().zip(forces[env].chunks(4)).map(with_force).collect();
        Ok((0..self.envs()).map(of_env).collect())
    }
}

/// The step is one kernel that calls the others. A CPU can then take a few environments through all of them at a time.
#[kernel]
fn step(
    model: &Model,
    mobility: &Mobility,
    controls: &Array<f64, 2>,
    state: &mut State,
    kinematics: &mut Kinematics,
    dynamics: &mut Dynamics,
    contacts: &mut Contacts,
    constraints: &mut Constraints,
    solution: &mut Solution,
) {
    place_bodies(model, state, kinematics);
    find_mass_matrix(model, kinematics, &mut dynamics.mass);
    find_bias(model, state, kinematics, &mut dynamics.bias);
    find_applied_forces(model, state, controls, &mut dynamics.applied);
    find_contacts(model, kinematics, contacts);
    build_rows(model, mobility, state, kinematics, contacts, constraints);
    solve_constraints(model, dynamics, constraints, &mut state.acceleration, solution);
    integrate(model, dynamics, state);
}

/// Copies an array to the host, as a list of each environment's elements.
pub fn by_env<T: KernelValue, const N: usize>(array: &Array<T, N>) -> quadrille::Result<Vec<Vec<T>>> {
    let elements = array.to_vec()?;
    let envs = array.shape()[0];
    let each = elements.len() / envs;
    Ok((0..envs).map(|env| elements[env * each..][..each].to_vec()).collect())
}
