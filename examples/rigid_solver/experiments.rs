//! Small experiments whose results the laws of physics give.

use quadrille::prelude::*;

use crate::common::{Checks, Outcome, worst};
use crate::description::{Axis, Body, Joint};
use crate::kinematics::place_bodies;
use crate::scene::Scene;
use crate::simulation::{Simulation, by_env};
use crate::spatial::Force;
use crate::{quadruped, toys};

/// An experiment has at most this many environments.
const SAMPLE: usize = 16;

/// Throws limp quadrupeds into space, where they must keep their energy and their momentum. An error in the mass matrix
/// or in the bias would change those. So does the Euler step, and the time step is short to keep its share small.
pub fn check_free_flight(device: &Device, envs: usize, steps: usize, checks: &mut Checks) -> Outcome {
    let mut scene = Scene { jolt: 2.0, ..quadruped::stand() };
    scene.description.settings.gravity = DVec3::ZERO;
    scene.description.settings.time_step = 1e-4;
    scene.description.world.geoms.clear();
    make_limp(&mut scene.description.world);

    let mut run = scene.start(device, envs.min(SAMPLE))?;
    let before = energies_and_momenta(device, &mut run.simulation)?;
    (0..steps.min(500)).try_for_each(|_| run.step())?;
    let after = energies_and_momenta(device, &mut run.simulation)?;

    let pairs = || before.iter().zip(&after);
    let energy = worst(pairs().map(|((before, _), (after, _))| (after / before - 1.0).abs()));
    checks.at_most("the relative change of energy in free flight", energy, 1e-4);
    let change = |before: DVec3, after: DVec3| before.distance(after) / before.length();
    let momentum = pairs().flat_map(|((_, before), (_, after))| {
        [change(before.linear, after.linear), change(before.angular, after.angular)]
    });
    checks.at_most("the relative change of momentum in free flight", worst(momentum), 1e-4);
    Ok(())
}

/// Takes the motors, the damping and the limits out of every hinge.
fn make_limp(body: &mut Body) {
    if let Joint::Hinge(axis) = &mut body.joint {
        *axis = Axis { direction: axis.direction, ..Axis::default() };
    }
    body.children.iter_mut().for_each(make_limp);
}

/// Returns each environment's kinetic energy and momentum. They are sums over the bodies, and use no mass matrix.
fn energies_and_momenta(device: &Device, simulation: &mut Simulation) -> Outcome<Vec<(f64, Force)>> {
    place_bodies(device, &simulation.model, &simulation.state, &mut simulation.kinematics)?;
    let inertias = by_env(&simulation.kinematics.inertias)?;
    let velocities = by_env(&simulation.kinematics.velocities)?;
    let mut totals = vec![(0.0, Force::default()); simulation.envs()];
    for (env, (energy, momentum)) in totals.iter_mut().enumerate() {
        for (&inertia, &velocity) in inertias[env].iter().zip(&velocities[env]) {
            *energy += velocity.dot(inertia * velocity) / 2.0;
            *momentum += inertia * velocity;
        }
    }
    Ok(totals)
}

/// Lets quadrupeds come to rest. The floor must then carry their weight, and their feet must not have sunk into it.
pub fn check_standing(device: &Device, envs: usize, checks: &mut Checks) -> Outcome {
    let mut run = quadruped::stand().start(device, envs.min(SAMPLE))?;
    (0..1000).try_for_each(|_| run.step())?;
    let model = &run.simulation.model;
    let weight = model.settings.gravity * model.links.to_vec()?.iter().map(|link| link.inertia.mass).sum::<f64>();
    let contacts = run.simulation.contact_forces()?;
    let errors = contacts.iter().map(|contacts| {
        let support: DVec3 = contacts.iter().map(|&(_, force)| force).sum();
        (support + weight).length() / weight.length()
    });
    checks.at_most("the share of a standing robot's weight that the floor does not balance", worst(errors), 1e-3);
    let depths = contacts.iter().flatten().map(|(contact, _)| contact.touch.depth);
    checks.at_most("the depth of a standing robot's foot, in metres", worst(depths), 0.002);
    Ok(())
}

/// Slides a ball along the floor. Whatever the friction is, the ball must end up rolling at 5/7 of its first speed.
pub fn check_rolling(device: &Device, checks: &mut Checks) -> Outcome {
    let mut run = toys::lone_ball(0.1).start(device, 1)?;
    run.simulation.state.velocity.copy_from_slice(&[0.8, 0.6, 0.0, 0.0, 0.0, 0.0])?;
    (0..500).try_for_each(|_| run.step())?;
    let velocity = run.simulation.state.velocity.to_vec()?;
    let error = dvec2(velocity[0], velocity[1]).distance(dvec2(0.8, 0.6) * 5.0 / 7.0);
    checks.at_most("the error in the speed at which a sliding ball ends up rolling, in m/s", error, 0.005);
    Ok(())
}
