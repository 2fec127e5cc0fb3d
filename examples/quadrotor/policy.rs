//! A neural network of one hidden layer, from the state straight to the four motors.

use quadrille::prelude::*;

use crate::craft::{Craft, HOVER};

const INPUTS: usize = 16;
const HIDDEN: usize = 16;
/// Each hidden unit has its weights in, a bias, and its weights out.
const UNIT: usize = INPUTS + 1 + 4;
pub const WEIGHTS: usize = HIDDEN * UNIT;

/// What it senses, in its own frame, scaled to be about 1.
#[func]
fn observe(craft: &Craft) -> [f32; INPUTS] {
    let to_own = Mat3::from_quat(craft.rotation).transpose();
    let position = to_own * craft.position * 2.0;
    let velocity = to_own * craft.velocity;
    let up = (to_own.z_axis - Vec3::Z) * 2.0;
    let rates = craft.angular_velocity * 0.3;
    let rotors = (craft.rotors - HOVER) * 5.0;
    let parts = [position, velocity, up, rates];
    std::array::from_fn(|k| if k < 12 { parts[k / 3][k % 3] } else { rotors[k - 12] })
}

#[func]
pub fn commands(weights: &[f32; WEIGHTS], craft: &Craft) -> Vec4 {
    let inputs = observe(craft);
    let mut outputs = Vec4::ZERO;
    for unit in 0..HIDDEN {
        let first = unit * UNIT;
        let sum = weights[first + INPUTS] + (0..INPUTS).map(|k| weights[first + k] * inputs[k]).sum::<f32>();
        outputs += Vec4::from_fn(|k| weights[first + INPUTS + 1 + k]) * (sum / (1.0 + sum.abs()));
    }
    outputs * 0.2 + HOVER
}
