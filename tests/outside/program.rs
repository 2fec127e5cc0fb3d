//! A user's program. `scripts/try-install` builds it outside the workspace, under the strictest settings.
#![forbid(unsafe_code)]
#![deny(warnings, missing_docs, clippy::all, clippy::pedantic)]

use quadrille::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
enum Shape {
    Point,
    Ball { radius: f32 },
}

#[derive(KernelArgs)]
struct Scene {
    shapes: Array<Shape>,
    total: Array<f32>,
    #[comptime]
    scale: f32,
}

#[func]
impl Shape {
    fn width(self) -> f32 {
        match self {
            Self::Point => 0.0,
            Self::Ball { radius } => twice(radius),
        }
    }
}

#[func]
fn twice<T: Float>(x: T) -> T {
    x + x
}

#[func]
fn length(v: Vec3) -> f32 {
    v.length()
}

#[kernel]
fn add_widths(scene: &mut Scene, count: usize) {
    let mut total = 0.0;
    for i in 0..count {
        assert!(scene.shapes[i].width() >= 0.0, "shape {i} is inside out");
        total += scene.shapes[i].width() * length(vec3(scene.scale, 0.0, 0.0));
    }
    scene.total[0] = total;
}

fn main() -> quadrille::Result<()> {
    let device = Device::from_env()?;
    let shapes = Array::from_slice(&device, [2], &[Shape::Point, Shape::Ball { radius: 1.5 }])?;
    let mut scene = Scene { shapes, total: Array::zeros(&device, [1])?, scale: 2.0 };
    let fault = add_widths(&device, &mut scene, 3).and_then(|()| device.sync());
    add_widths(&device, &mut scene, 2)?;
    println!("{:?} {}", scene.total.to_vec()?, matches!(fault, Err(quadrille::Error::Fault { .. })));
    Ok(())
}
