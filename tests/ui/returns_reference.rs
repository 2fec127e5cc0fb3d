use quadrille::prelude::*;

#[kernel]
fn f(x: &Array<f32>) -> &f32 {
    &x[0]
}

fn main() {}
