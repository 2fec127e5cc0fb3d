use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<f32>) {
    x[0] = *Box::new(1.0);
}

fn main() {}
