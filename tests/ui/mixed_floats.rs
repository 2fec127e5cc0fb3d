use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<f32>, y: f64) {
    x[0] += y * 2.0;
}

fn main() {}
