use quadrille::prelude::*;

#[kernel]
fn f(x: &Array<f32>) -> quadrille::Result<f32> {
    x[0]
}

fn main() {}
