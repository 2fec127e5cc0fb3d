//! A quadrotor of the size of a Crazyflie, in an X, whose rotors lag behind their commands.

use quadrille::prelude::*;
use quadrille::random::Rng;

/// The period of both the controller and the integrator.
pub const DT: f32 = 0.01;
pub const GRAVITY: f32 = 9.81;
/// The time constant of a rotor's speed.
pub const LAG: f32 = 0.06;
/// The speed at which it hovers, as a share of the most. Full thrust is twice its weight.
pub const HOVER: f32 = std::f32::consts::FRAC_1_SQRT_2;
const MASS: f32 = 0.027;
const INERTIA: Vec3 = vec3(1.66e-5, 1.66e-5, 2.93e-5);
/// A rotor's distance from the centre, along x and along y.
const ARM: f32 = 0.0325;
/// A rotor's torque for each newton of its thrust.
const DRAG: f32 = 0.006;
const FULL_THRUST: f32 = MASS * GRAVITY / (4.0 * HOVER * HOVER);

/// The target is the origin.
#[derive(Clone, Copy, KernelValue)]
pub struct Craft {
    pub position: Vec3,
    pub velocity: Vec3,
    pub rotation: Quat,
    /// In its own frame.
    pub angular_velocity: Vec3,
    /// From 0 to 1.
    pub rotors: Vec4,
}

#[func]
fn direction(rng: &mut Rng) -> Vec3 {
    let z = 2.0 * rng.uniform::<f32>() - 1.0;
    let angle = std::f32::consts::TAU * rng.uniform::<f32>();
    (Vec2::from_angle(angle) * (1.0 - z * z).sqrt()).extend(z)
}

#[func]
impl Craft {
    pub fn hovering() -> Self {
        let rotors = Vec4::splat(HOVER);
        Self {
            position: Vec3::ZERO,
            velocity: Vec3::ZERO,
            rotation: Quat::IDENTITY,
            angular_velocity: Vec3::ZERO,
            rotors,
        }
    }

    /// Anywhere within 0.5 m, tilted by up to 45 degrees, with any heading, and drifting and turning a little.
    pub fn thrown(rng: &mut Rng) -> Self {
        let position = direction(rng) * (0.5 * rng.uniform::<f32>().cbrt());
        let tilt = Quat::from_rotation_x(std::f32::consts::FRAC_PI_4 * rng.uniform::<f32>().sqrt());
        let [before, after] = [rng.uniform::<f32>(), rng.uniform::<f32>()]
            .map(|turn| Quat::from_rotation_z(std::f32::consts::TAU * turn));
        let velocity = direction(rng) * 0.2;
        let angular_velocity = direction(rng) * 0.5;
        Self { position, velocity, rotation: after * tilt * before, angular_velocity, rotors: Vec4::splat(HOVER) }
    }

    /// The commands are rotor speeds, and are held to 0 to 1.
    pub fn step(&mut self, commands: Vec4) {
        self.rotors += (commands.max(Vec4::ZERO).min(Vec4::ONE) - self.rotors) * (DT / (LAG + 0.5 * DT));
        let thrusts = self.rotors * self.rotors * FULL_THRUST;
        let torque = vec3(
            thrusts.dot(vec4(-ARM, -ARM, ARM, ARM)),
            thrusts.dot(vec4(-ARM, ARM, ARM, -ARM)),
            thrusts.dot(vec4(-DRAG, DRAG, -DRAG, DRAG)),
        );
        let rates = self.angular_velocity;
        self.angular_velocity += (torque - rates.cross(rates * INERTIA)) / INERTIA * DT;
        self.velocity += (self.rotation * Vec3::Z * (thrusts.element_sum() / MASS) - Vec3::Z * GRAVITY) * DT;
        self.position += self.velocity * DT;
        let half = self.angular_velocity * (0.5 * DT);
        self.rotation = (self.rotation * Quat::from_xyzw(half.x, half.y, half.z, 1.0)).normalize();
    }
}
