use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<f32>, values: &Vec<f32>) {
    x[0] = values[0];
}

fn main() {}
