//! A motor with a load, under PD control. The kernels and the host both use these.

use quadrille::prelude::*;
use quadrille::random::Rng;

pub const HISTORY: usize = 10;
pub const DT: f32 = 0.005;
/// The period of the commanded motion, in steps.
pub const PERIOD: u32 = 200;
const INERTIA: f32 = 0.05;
const STIFFNESS: f32 = 40.0;
const DAMPING: f32 = 2.0;
const MAX_TORQUE: f32 = 30.0;
/// How many steps an episode lasts on average.
const EPISODE: u32 = 100;

/// If an environment is reset at this step, its new lag.
#[func]
pub fn reset(env: usize, step: u32) -> Option<u32> {
    let mut rng = Rng::at(1, env as u64, u64::from(step) << 8);
    if rng.range(0, EPISODE) == 0 || step == 0 { Some(rng.range(0, HISTORY as u32 + 1)) } else { None }
}

/// The angle and the speed that a joint is told to have, and the torque that would give them: a wave of parabolas.
#[func]
pub fn command(joint: usize, step: u32) -> [f32; 3] {
    let phase = ((step + 7 * joint as u32) % PERIOD) as f32 / PERIOD as f32 * 2.0 - 1.0;
    let frequency = 2.0 / (PERIOD as f32 * DT);
    let acceleration = -8.0 * phase.signum() * frequency * frequency;
    [4.0 * phase * (1.0 - phase.abs()), (4.0 - 8.0 * phase.abs()) * frequency, INERTIA * acceleration]
}

/// The angle and the speed after one step.
#[func]
pub fn drive(state: Vec2, [angle, speed, effort]: [f32; 3]) -> Vec2 {
    let torque = STIFFNESS * (angle - state.x) + DAMPING * (speed - state.y) + effort;
    let speed = state.y + torque.clamp(-MAX_TORQUE, MAX_TORQUE) * (DT / INERTIA);
    vec2(state.x + speed * DT, speed)
}
