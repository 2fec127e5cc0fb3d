use quadrille::prelude::*;

#[kernel(fastmath)]
fn f(x: &mut Array<f32>) {
    x[0] = 1.0;
}

fn main() {}
