use quadrille::prelude::*;

#[func]
trait Force {
    fn at(&self, x: f32) -> f32;
}

#[func]
fn total(force: &dyn Force) -> f32 {
    force.at(0.0)
}

fn main() {}
