use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<f32>) {
    x[0] = x[1].sqroot();
}

fn main() {}
