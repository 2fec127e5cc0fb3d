use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<f32>) {
    x[0] = x.chunks_exact(2).remainder()[0];
}

fn main() {}
