use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<f32>, i: f32) {
    x[i] = 1.0;
}

fn main() {}
