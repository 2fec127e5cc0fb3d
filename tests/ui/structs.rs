use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<f32>) {
    let found = Some(x[0]);
}

fn main() {}
