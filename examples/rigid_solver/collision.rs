//! Finds the contacts between planes, spheres and capsules.
//!
//! A capsule is a sphere that can be anywhere on a line segment. So each test first chooses the spheres that come
//! closest, and then tests those.

use quadrille::prelude::*;

use crate::description::Shape;
use crate::kinematics::Kinematics;
use crate::model::Model;

/// The place where two shapes come closest.
#[derive(Clone, Copy, KernelValue)]
pub struct Touch {
    /// How far the shapes overlap. It is negative if they are apart.
    pub depth: f64,
    /// The point halfway between the two surfaces.
    pub point: DVec3,
    /// The direction from the first shape to the second.
    pub normal: DVec3,
}

#[derive(Clone, Copy, KernelValue)]
pub struct Contact {
    pub colliders: [usize; 2],
    pub touch: Touch,
    /// A direction at right angles to the normal. It sets how the pyramid of friction is turned.
    pub tangent: DVec3,
    pub friction: f64,
}

/// The first axis of each array is the environment.
#[derive(KernelArgs)]
pub struct Contacts {
    pub counts: Array<usize>,
    pub list: Array<Contact, 2>,
}

impl Contacts {
    pub fn new(device: &Device, max_contacts: usize, envs: usize) -> quadrille::Result<Self> {
        Ok(Self { counts: Array::zeros(device, [envs])?, list: Array::zeros(device, [envs, max_contacts])? })
    }
}

#[func]
impl Contact {
    /// Returns the four edges of the pyramid that stands in for the cone of friction. The contact's force on the
    /// second shape is a sum of these edges, with weights that are not negative.
    pub fn edges(&self) -> [DVec3; 4] {
        let normal = self.touch.normal;
        let along = self.tangent * self.friction;
        let across = normal.cross(along);
        [normal + along, normal - along, normal + across, normal - across]
    }
}

#[kernel]
pub fn find_contacts(model: &Model, kinematics: &Kinematics, contacts: &mut Contacts) {
    for env in 0..contacts.counts.len() {
        let mut bounds = LocalArray::full([model.collider_count], (DVec3::ZERO, 0.0));
        for k in 0..model.collider_count {
            bounds[k] = kinematics.shapes[[env, k]].bounds();
        }

        let list = contacts.list.row_mut(env);
        let mut count = 0;
        for &colliders in &model.pairs {
            // Most pairs are far apart, and this quick test rules them out.
            let [(centre, radius), (other_centre, other_radius)] = colliders.map(|k| bounds[k]);
            if centre.distance_squared(other_centre) > (radius + other_radius).powi(2) {
                continue;
            }
            let [first, second] = colliders.map(|k| kinematics.shapes[[env, k]]);
            for touch in touches(first, second) {
                let Some(touch) = touch.filter(|touch| touch.depth > 0.0) else { continue };
                assert!(count < list.len(), "environment {env} has more contacts than the model's `max_contacts`");
                let [a, b] = colliders.map(|k| model.colliders[k].friction);
                let tangent = tangent(first, second, touch.normal);
                list[count] = Contact { colliders, touch, tangent, friction: a.max(b) };
                count += 1;
            }
        }
        contacts.counts[env] = count;
    }
}

/// Returns where two shapes come closest. A capsule can touch a plane at both its ends.
#[func]
fn touches(first: Shape, second: Shape) -> [Option<Touch>; 2] {
    use Shape::{Capsule, Plane, Sphere};
    match (first, second) {
        (_, Plane { .. }) => unreachable!("a plane is always the first of its pair"),
        (Plane { point, normal }, Sphere { centre, radius }) => [Some(on_plane(point, normal, centre, radius)), None],
        (Plane { point, normal }, Capsule { ends, radius }) => {
            ends.map(|end| Some(on_plane(point, normal, end, radius)))
        }
        (Sphere { centre: a, radius: r }, Sphere { centre: b, radius: s }) => [Some(spheres(a, r, b, s)), None],
        (Sphere { centre, radius: r }, Capsule { ends, radius: s }) => {
            [Some(spheres(centre, r, nearest_point(ends, centre), s)), None]
        }
        (Capsule { ends, radius: r }, Sphere { centre, radius: s }) => {
            [Some(spheres(nearest_point(ends, centre), r, centre, s)), None]
        }
        (Capsule { ends: a, radius: r }, Capsule { ends: b, radius: s }) => {
            let (a, b) = nearest_points(a, b);
            [Some(spheres(a, r, b, s)), None]
        }
    }
}

#[func]
fn on_plane(point: DVec3, normal: DVec3, centre: DVec3, radius: f64) -> Touch {
    let depth = radius - (centre - point).dot(normal);
    Touch { depth, point: centre - normal * (radius - depth / 2.0), normal }
}

#[func]
fn spheres(centre: DVec3, radius: f64, other_centre: DVec3, other_radius: f64) -> Touch {
    let (normal, distance) = (other_centre - centre).normalize_and_length();
    let depth = radius + other_radius - distance;
    Touch { depth, point: centre + normal * (radius - depth / 2.0), normal }
}

/// Returns the point of a segment that is nearest to `point`.
#[func]
fn nearest_point([from, to]: [DVec3; 2], point: DVec3) -> DVec3 {
    let along = to - from;
    from + along * ((point - from).dot(along) / along.length_squared()).clamp(0.0, 1.0)
}

/// Returns the point of each segment that is nearest to the other segment.
#[func]
fn nearest_points(first: [DVec3; 2], second: [DVec3; 2]) -> (DVec3, DVec3) {
    let u = first[1] - first[0];
    let v = second[1] - second[0];
    let normal = u.cross(v);
    let are_parallel = normal.length_squared() <= f64::EPSILON * u.length_squared() * v.length_squared();
    // Start where the first segment is nearest to the whole line of the second.
    let share = if are_parallel { 0.5 } else { (second[0] - first[0]).cross(v).dot(normal) / normal.length_squared() };
    let on_second = nearest_point(second, first[0] + u * share.clamp(0.0, 1.0));
    (nearest_point(first, on_second), on_second)
}

/// Any tangent would do, but a pyramid is not round, so the choice changes the friction. This choice gives MuJoCo's
/// results: the tangent follows a capsule that lies on a plane, and otherwise follows the y or z axis.
#[func]
fn tangent(first: Shape, second: Shape, normal: DVec3) -> DVec3 {
    let axis = if normal.y.abs() < 0.5 { DVec3::Y } else { DVec3::Z };
    let usual = axis.reject_from_normalized(normal).normalize();
    match (first, second) {
        (Shape::Plane { .. }, Shape::Capsule { ends: [from, to], .. }) => {
            let along = (to - from).reject_from_normalized(normal);
            if along.length() > 1e-12 { along.normalize() } else { usual }
        }
        _ => usual,
    }
}
