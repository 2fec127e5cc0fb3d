use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<f32>) {
    x[0] = vec![1.0][0];
}

fn main() {}
