use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<f32>) {
    let values = vec![1.0; 3];
    x[0] = values[0];
}

fn main() {}
