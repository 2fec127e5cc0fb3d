use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<f32, 2>) {
    x[[0, 1, 2]] = 1.0;
}

fn main() {}
