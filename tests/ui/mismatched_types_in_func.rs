use quadrille::prelude::*;

#[func]
fn half(x: f32) -> f64 {
    x / 2.0
}

fn main() {}
