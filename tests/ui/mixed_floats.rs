use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<f32>, y: f64) {
    x[0] += 2 * y;
}

fn main() {}
