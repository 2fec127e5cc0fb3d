use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<f32>, y: f64) {
    x[0] = 0.5 * y;
}

fn main() {}
