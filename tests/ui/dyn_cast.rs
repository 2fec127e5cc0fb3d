use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<f32>) {
    let twice = |v: f32| v * 2.0;
    x[0] = (&twice as &dyn Fn(f32) -> f32)(1.0);
}

fn main() {}
