//! A batch of quadrupeds that are rewarded for walking forwards. The whole step runs on the device, resets included.

use std::f64::consts::TAU;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use quadrille::prelude::*;
use quadrille::python::PyArray;
use quadrille::random::Rng;

use crate::simulation::Simulation;
use crate::state::{State, read_pose};
use crate::{device, quadruped, require_shape};

const MOTORS: usize = 12;
/// The coordinates of the torso, which come before those of the motors.
const TORSO: usize = 7;
/// The torso's height and rotation, the joints' angles, all the speeds, and the sine and the cosine of a clock.
const OBSERVATIONS: usize = 5 + MOTORS + 6 + MOTORS + 2;
const CLOCK_HERTZ: f64 = 3.0;
/// The engine's steps in one step of an environment, which then lasts 0.02 s.
const SUBSTEPS: usize = 5;
/// The radians by which an action of 1 moves a motor's target.
const REACH: f64 = 0.4;
const EPISODE_SECONDS: f64 = 5.0;
const LOWEST_TORSO: f64 = 0.15;

/// What a step tells the learner about each environment.
#[derive(KernelArgs)]
struct Feedback {
    observations: Array<f32, 2>,
    rewards: Array<f32>,
    terminated: Array<bool>,
    truncated: Array<bool>,
}

/// Where the episodes start from.
#[derive(KernelArgs)]
struct Starts {
    position: Array<f64>,
    seed: u64,
    /// How many episodes each environment has had.
    episodes: Array<u64>,
}

#[kernel]
fn aim_motors(actions: &Array<f32, 2>, starts: &Starts, controls: &mut Array<f64, 2>) {
    for [env, motor] in ndrange(controls.shape()) {
        let action = actions[[env, motor]];
        assert!(action.is_finite(), "environment {env} was given the action {action}");
        controls[[env, motor]] = starts.position[TORSO + motor] + REACH * f64::from(action.clamp(-1.0, 1.0));
    }
}

/// Fills in the feedback. It first restarts each environment whose episode ended in the step before, or all of them.
#[kernel]
fn observe(restarts_all: bool, starts: &mut Starts, state: &mut State, feedback: &mut Feedback) {
    for env in 0..state.time.len() {
        let restarts = restarts_all || feedback.terminated[env] || feedback.truncated[env];
        if restarts {
            starts.episodes[env] = if restarts_all { 0 } else { starts.episodes[env] + 1 };
            let mut rng = Rng::new(starts.seed, starts.episodes[env] << 32 | env as u64);
            state.time[env] = 0.0;
            state.position.row_mut(env).copy_from(&starts.position);
            state.acceleration.row_mut(env).fill(0.0);
            for speed in state.velocity.row_mut(env).iter_mut() {
                *speed = 0.2 * (rng.uniform::<f64>() - 0.5);
            }
        }
        let position = state.position.row(env);
        let velocity = state.velocity.row(env);
        let clock = <[f64; 2]>::from((TAU * CLOCK_HERTZ * state.time[env]).sin_cos());
        let mut k = 0;
        for &number in position.iter().skip(2).chain(velocity.iter()).chain(clock.iter()) {
            feedback.observations[[env, k]] = number as f32;
            k += 1;
        }
        let torso = read_pose(position);
        let is_upright = torso.translation.z > LOWEST_TORSO && (torso.rotation * DVec3::Z).z > 0.5;
        feedback.rewards[env] = if restarts { 0.0 } else { velocity[0] as f32 };
        feedback.terminated[env] = !is_upright;
        feedback.truncated[env] = state.time[env] >= EPISODE_SECONDS;
    }
}

/// Quadrupeds on a floor. Its arrays are the simulator's own memory, which each step overwrites.
#[pyclass(module = "quadrille_example._native")]
pub struct Quadrupeds {
    simulation: Simulation,
    starts: Starts,
    feedback: Feedback,
}

#[pymethods]
impl Quadrupeds {
    #[classattr]
    const MOTORS: usize = MOTORS;
    #[classattr]
    const OBSERVATIONS: usize = OBSERVATIONS;

    #[new]
    fn new(envs: usize) -> PyResult<Self> {
        let device = device()?;
        let scene = quadruped::stand();
        let start = scene.start.unwrap_or_default();
        let simulation = Simulation::new(device, &scene.description, envs).map_err(|error| {
            error
                .downcast::<quadrille::Error>()
                .map_or_else(|other| PyValueError::new_err(other.to_string()), |own| (*own).into())
        })?;
        let position = Array::from_slice(device, [start.len()], &start)?;
        let feedback = Feedback {
            observations: Array::zeros(device, [envs, OBSERVATIONS])?,
            rewards: Array::zeros(device, [envs])?,
            terminated: Array::zeros(device, [envs])?,
            truncated: Array::zeros(device, [envs])?,
        };
        let mut this = Self {
            simulation,
            starts: Starts { position, seed: 0, episodes: Array::zeros(device, [envs])? },
            feedback,
        };
        this.reset(0).map(|()| this)
    }

    /// Starts a new episode in every environment.
    fn reset(&mut self, seed: u64) -> PyResult<()> {
        self.starts.seed = seed;
        Ok(observe(device()?, true, &mut self.starts, &mut self.simulation.state, &mut self.feedback)?)
    }

    /// Takes one step. An environment whose episode has ended restarts instead.
    fn step(&mut self, py: Python, actions: &Bound<PyAny>) -> PyResult<()> {
        let device = device()?;
        let actions = Array::<f32, 2>::borrow_python(device, actions)?;
        require_shape("actions", actions.shape(), [self.simulation.envs(), MOTORS])?;
        // Each launch would release the GIL by itself. Releasing it once saves taking it back in between.
        py.detach(|| {
            aim_motors(device, &actions, &self.starts, &mut self.simulation.controls)?;
            (0..SUBSTEPS).try_for_each(|_| self.simulation.step())?;
            Ok(observe(device, false, &mut self.starts, &mut self.simulation.state, &mut self.feedback)?)
        })
    }

    #[getter]
    fn observations(&mut self) -> quadrille::Result<PyArray> {
        self.feedback.observations.share()
    }

    #[getter]
    fn rewards(&mut self) -> quadrille::Result<PyArray> {
        self.feedback.rewards.share()
    }

    #[getter]
    fn terminated(&mut self) -> quadrille::Result<PyArray> {
        self.feedback.terminated.share()
    }

    #[getter]
    fn truncated(&mut self) -> quadrille::Result<PyArray> {
        self.feedback.truncated.share()
    }
}
