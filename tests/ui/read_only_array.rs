use quadrille::prelude::*;

#[kernel]
fn f(x: &Array<f32>) {
    x[0] = 1.0;
}

fn main() {}
