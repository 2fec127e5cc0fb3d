//! A model as kernels read it: the tree of a `Description`, flattened into arrays that all environments share.
//!
//! Bodies, DOFs, geoms and motors are numbered depth first, as in MuJoCo. So body 0 is the world, and a parent always
//! comes before its children.

use quadrille::prelude::*;

use crate::common::Outcome;
use crate::description::{Body, Description, Geom, Joint, Motor, Settings, Shape};
use crate::spatial::{Inertia, Pose};

#[derive(KernelArgs)]
pub struct Model {
    pub settings: Settings,
    pub links: Array<Link>,
    pub dofs: Array<Dof>,
    pub colliders: Array<Collider>,
    /// The pairs of colliders that can touch. A plane is always the first of its pair.
    pub pairs: Array<[usize; 2]>,
    pub actuators: Array<Actuator>,
    /// The position at which every body is at its offset.
    pub zero_position: Array<f64>,
    /// These three are constants, so that they can give the shape of a local array.
    #[comptime]
    pub link_count: usize,
    #[comptime]
    pub dof_count: usize,
    #[comptime]
    pub collider_count: usize,
}

/// A body, and its place in the tree.
#[derive(Clone, Copy, KernelValue)]
pub struct Link {
    pub parent: usize,
    pub offset: Pose,
    pub joint: Joint,
    /// The inertia in the body's own frame.
    pub inertia: Inertia,
    /// The index at which the joint starts in a position. A free joint has 7 coordinates, but only 6 DOFs.
    pub first_coordinate: usize,
    /// The index at which the joint starts in a velocity.
    pub first_dof: usize,
    /// The last of the DOFs that move the body. `Dof::parent` leads to the others.
    pub last_dof: Option<usize>,
}

#[derive(Clone, Copy, KernelValue)]
pub struct Dof {
    pub link: usize,
    /// The next DOF on the way to the world.
    pub parent: Option<usize>,
    pub damping: f64,
    pub armature: f64,
}

/// A geom, and the body that it belongs to.
#[derive(Clone, Copy, KernelValue)]
pub struct Collider {
    pub link: usize,
    pub shape: Shape,
    pub friction: f64,
}

/// A motor, and the joint that it drives.
#[derive(Clone, Copy, KernelValue)]
pub struct Actuator {
    pub motor: Motor,
    pub coordinate: usize,
    pub dof: usize,
}

impl Model {
    pub fn new(device: &Device, description: &Description) -> Outcome<Self> {
        let mut tables = Tables::default();
        tables.add(&description.world, 0)?;
        Ok(Self {
            settings: description.settings,
            links: upload(device, &tables.links)?,
            dofs: upload(device, &tables.dofs)?,
            colliders: upload(device, &tables.colliders)?,
            pairs: upload(device, &tables.pairs())?,
            actuators: upload(device, &tables.actuators)?,
            zero_position: upload(device, &tables.zero_position)?,
            link_count: tables.links.len(),
            dof_count: tables.dofs.len(),
            collider_count: tables.colliders.len(),
        })
    }
}

pub fn upload<T: KernelValue>(device: &Device, values: &[T]) -> quadrille::Result<Array<T>> {
    Array::from_slice(device, [values.len()], values)
}

/// The arrays of a `Model`, while the host fills them.
#[derive(Default)]
struct Tables {
    links: Vec<Link>,
    dofs: Vec<Dof>,
    colliders: Vec<Collider>,
    actuators: Vec<Actuator>,
    zero_position: Vec<f64>,
}

impl Tables {
    /// Adds `body` and all its descendants.
    fn add(&mut self, body: &Body, parent: usize) -> Result<(), String> {
        let link = self.links.len();
        let mut inertia = Inertia::ZERO;
        for geom @ &Geom { shape, friction } in &body.geoms {
            inertia += geom.inertia();
            self.colliders.push(Collider { link, shape, friction });
        }
        if let Some(flaw) = flaw(body, link, parent, inertia.mass) {
            return Err(format!("body {link} of the model {flaw}"));
        }

        let first_coordinate = self.zero_position.len();
        match body.joint {
            Joint::Fixed => {}
            Joint::Free => {
                let [x, y, z, w] = body.offset.rotation.to_array();
                self.zero_position.extend(body.offset.translation.to_array());
                self.zero_position.extend([w, x, y, z]);
            }
            Joint::Hinge(_) | Joint::Slide(_) => self.zero_position.push(0.0),
        }

        let first_dof = self.dofs.len();
        let axis = body.joint.axis().unwrap_or_default();
        let mut last_dof = self.links.get(parent).and_then(|parent| parent.last_dof);
        for dof in first_dof..first_dof + body.joint.dofs() {
            self.dofs.push(Dof { link, parent: last_dof, damping: axis.damping, armature: axis.armature });
            last_dof = Some(dof);
        }
        if let Some(motor) = axis.motor {
            self.actuators.push(Actuator { motor, coordinate: first_coordinate, dof: first_dof });
        }

        let Body { offset, joint, .. } = *body;
        self.links.push(Link { parent, offset, joint, inertia, first_coordinate, first_dof, last_dof });
        body.children.iter().try_for_each(|child| self.add(child, link))
    }

    /// Returns the nearest body that has a joint, from `link` towards the world. The two bodies move as one.
    fn rigid_group(&self, link: usize) -> usize {
        self.links[link].last_dof.map_or(0, |dof| self.dofs[dof].link)
    }

    /// Returns the pairs of colliders that can touch. Two bodies that a joint connects cannot touch, because they
    /// usually overlap at the joint. The world is an exception, and can touch its children.
    fn pairs(&self) -> Vec<[usize; 2]> {
        let mut pairs = Vec::new();
        for (second, collider) in self.colliders.iter().enumerate() {
            let group = self.rigid_group(collider.link);
            let parent_group = self.rigid_group(self.links[group].parent);
            for (first, other) in self.colliders[..second].iter().enumerate() {
                let other_group = self.rigid_group(other.link);
                let other_parent_group = self.rigid_group(self.links[other_group].parent);
                let are_jointed = other_group == parent_group || group == other_parent_group;
                if group != other_group && (group == 0 || other_group == 0 || !are_jointed) {
                    pairs.push([first, second]);
                }
            }
        }
        pairs
    }
}

/// Returns the reason why the engine cannot simulate `body`, if there is one.
fn flaw(body: &Body, link: usize, parent: usize, mass: f64) -> Option<&'static str> {
    let of_geom = |geom: &Geom| match geom.shape {
        _ if geom.friction <= 0.0 => Some("has a geom whose friction is not positive"),
        Shape::Plane { .. } if link != 0 => Some("has a plane, which only the world can have"),
        Shape::Sphere { radius, .. } | Shape::Capsule { radius, .. } if radius <= 0.0 => {
            Some("has a geom with no radius")
        }
        Shape::Capsule { ends: [from, to], .. } if from == to => Some("has a capsule with no length"),
        _ => None,
    };
    body.geoms.iter().find_map(of_geom).or(match body.joint {
        Joint::Fixed => None,
        _ if link == 0 => Some("is the world, which cannot have a joint"),
        _ if mass <= 0.0 => Some("has a joint but no mass"),
        Joint::Free if parent != 0 => Some("is free, but is not a child of the world"),
        Joint::Hinge(axis) | Joint::Slide(axis) if !axis.direction.is_normalized() => {
            Some("has an axis that is not a unit vector")
        }
        Joint::Hinge(axis) | Joint::Slide(axis) if axis.limits.is_some_and(|[least, greatest]| least >= greatest) => {
            Some("has limits that leave its joint no room")
        }
        _ => None,
    })
}
