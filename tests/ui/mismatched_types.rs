use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<f32>, y: f64) {
    for i in 0..x.len() {
        x[i] = y;
    }
}

fn main() {}
