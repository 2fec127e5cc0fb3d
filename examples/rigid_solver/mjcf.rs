//! Writes a model in MJCF, which is MuJoCo's format.
//!
//! The file has no masses or inertias. MuJoCo works those out from the geoms, so a comparison tests our values too.

use std::fmt::{self, Display, Formatter};

use quadrille::prelude::*;

use crate::description::{Axis, Body, DENSITY, Description, Geom, Joint, Motor, Shape, Softness};

/// Prints as MJCF.
pub struct Mjcf<'a>(pub &'a Description);

impl Display for Mjcf<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Description { settings, world, .. } = self.0;
        writeln!(f, "<mujoco>")?;
        writeln!(f, r#"  <compiler angle="radian"/>"#)?;
        let method = r#"integrator="Euler" solver="Newton" cone="pyramidal""#;
        writeln!(f, r#"  <option timestep="{}" gravity="{}" {method}/>"#, settings.time_step, xyz(settings.gravity))?;
        writeln!(f, "  <default>")?;
        writeln!(f, r#"    <geom density="{DENSITY}" {}/>"#, softness(settings.contacts, ""))?;
        writeln!(f, "    <joint {}/>", softness(settings.limits, "limit"))?;
        writeln!(f, "  </default>")?;

        let mut axes = Vec::new();
        writeln!(f, "  <worldbody>")?;
        write_contents(f, world, "    ", &mut axes)?;
        writeln!(f, "  </worldbody>")?;

        writeln!(f, "  <actuator>")?;
        for (k, axis) in axes.iter().enumerate() {
            match axis.motor {
                None => {}
                Some(Motor::Direct { gear }) => writeln!(f, r#"    <motor joint="axis{k}" gear="{gear}"/>"#)?,
                Some(Motor::Servo { stiffness, max_force: max }) => {
                    writeln!(f, r#"    <position joint="axis{k}" kp="{stiffness}" forcerange="-{max} {max}"/>"#)?;
                }
            }
        }
        writeln!(f, "  </actuator>")?;
        writeln!(f, "</mujoco>")
    }
}

/// Writes a body's joint, geoms and descendants, and appends their hinges and slides to `axes`.
fn write_contents(f: &mut Formatter, body: &Body, indent: &str, axes: &mut Vec<Axis>) -> fmt::Result {
    match body.joint {
        Joint::Fixed => {}
        Joint::Free => writeln!(f, r#"{indent}<freejoint align="false"/>"#)?,
        Joint::Hinge(axis) => writeln!(f, "{indent}{}", joint("hinge", axis, axes.len()))?,
        Joint::Slide(axis) => writeln!(f, "{indent}{}", joint("slide", axis, axes.len()))?,
    }
    axes.extend(body.joint.axis());
    for each in &body.geoms {
        writeln!(f, "{indent}{}", geom(each))?;
    }
    for child in &body.children {
        let [x, y, z, w] = child.offset.rotation.to_array();
        writeln!(f, r#"{indent}<body pos="{}" quat="{w} {x} {y} {z}">"#, xyz(child.offset.translation))?;
        write_contents(f, child, &format!("{indent}  "), axes)?;
        writeln!(f, "{indent}</body>")?;
    }
    Ok(())
}

fn joint(kind: &str, Axis { direction, limits, damping, armature, .. }: Axis, number: usize) -> String {
    let axis = xyz(direction);
    let range = limits.map(|[least, greatest]| format!(r#" range="{least} {greatest}""#)).unwrap_or_default();
    format!(
        r#"<joint name="axis{number}" type="{kind}" axis="{axis}" damping="{damping}" armature="{armature}"{range}/>"#
    )
}

fn geom(Geom { shape, friction }: &Geom) -> String {
    let shape = match *shape {
        Shape::Plane { point, normal } => {
            format!(r#"type="plane" size="0 0 1" pos="{}" zaxis="{}""#, xyz(point), xyz(normal))
        }
        Shape::Sphere { centre, radius } => format!(r#"type="sphere" size="{radius}" pos="{}""#, xyz(centre)),
        Shape::Capsule { ends: [from, to], radius } => {
            format!(r#"type="capsule" size="{radius}" fromto="{} {}""#, xyz(from), xyz(to))
        }
    };
    format!(r#"<geom {shape} friction="{friction}"/>"#)
}

fn softness(softness: Softness, suffix: &str) -> String {
    let Softness { time_constant, damping_ratio, impedance: [low, high], width, midpoint, power } = softness;
    format!(
        r#"solref{suffix}="{time_constant} {damping_ratio}" solimp{suffix}="{low} {high} {width} {midpoint} {power}""#
    )
}

fn xyz(v: DVec3) -> String {
    format!("{} {} {}", v.x, v.y, v.z)
}
