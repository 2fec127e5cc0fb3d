//! Watches every step of a run on the device, and checks what it saw once the run is over.

use quadrille::prelude::*;

use crate::collision::Contacts;
use crate::common::{Checks, worst};
use crate::kinematics::Kinematics;
use crate::model::Model;
use crate::newton::Solution;
use crate::state::State;

/// The body that follows the world, which in a quadruped is the torso.
const TORSO: usize = 1;

/// What one environment has been through.
#[derive(Clone, Copy, KernelValue)]
pub struct Summary {
    deepest_contact: f64,
    farthest_past_limit: f64,
    greatest_residual: f64,
    greatest_tilt: f64,
    /// How far the torso has moved in the direction that it faces.
    progress: f64,
    pub iterations: u64,
}

/// Adds the last step to each environment's summary.
#[kernel]
pub fn watch(
    model: &Model,
    state: &State,
    kinematics: &Kinematics,
    contacts: &Contacts,
    solution: &Solution,
    summaries: &mut Array<Summary>,
) {
    for env in 0..summaries.len() {
        let seen = &mut summaries[env];
        for contact in &contacts.list.row(env)[..contacts.counts[env]] {
            seen.deepest_contact = seen.deepest_contact.max(contact.touch.depth);
        }
        for link in &model.links {
            if let Some([least, greatest]) = link.joint.axis().and_then(|axis| axis.limits) {
                let position = state.position[[env, link.first_coordinate]];
                seen.farthest_past_limit = seen.farthest_past_limit.max(least - position).max(position - greatest);
            }
        }

        let report = solution.reports[env];
        // `max` would ignore a NaN.
        let residual = if report.residual.is_nan() { f64::INFINITY } else { report.residual };
        seen.greatest_residual = seen.greatest_residual.max(residual);
        seen.iterations += u64::from(report.iterations);

        let torso = kinematics.poses[[env, TORSO]];
        let velocity = kinematics.velocities[[env, TORSO]].at(torso.translation);
        seen.greatest_tilt = seen.greatest_tilt.max((torso.rotation * DVec3::Z).angle_between(DVec3::Z));
        seen.progress += velocity.dot(torso.rotation * DVec3::X) * model.settings.time_step;
    }
}

pub fn check_constraints(summaries: &[Summary], checks: &mut Checks) {
    let greatest = |field: fn(&Summary) -> f64| worst(summaries.iter().map(field));
    checks.at_most("the depth of a contact, in metres", greatest(|it| it.deepest_contact), 0.02);
    checks.at_most("a joint past its limit, in radians or metres", greatest(|it| it.farthest_past_limit), 0.05);
    checks.at_most("the share of the force that the solver left unbalanced", greatest(|it| it.greatest_residual), 1e-9);
}

/// Checks that every quadruped stayed upright in a trot of so many seconds, and moved forwards.
pub fn check_trot(summaries: &[Summary], seconds: f64, checks: &mut Checks) {
    checks.at_most("the tilt of a torso, in radians", worst(summaries.iter().map(|it| it.greatest_tilt)), 0.3);
    let paces = summaries.iter().map(|it| seconds / it.progress.max(0.0));
    checks.at_most("the time to trot a metre, in seconds", worst(paces), 10.0);
}
