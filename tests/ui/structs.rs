use quadrille::prelude::*;

#[derive(Clone, Copy)]
struct Point {
    x: f32,
}

#[kernel]
fn f(x: &mut Array<f32>) {
    x[0] = Point { x: 1.0 }.x;
}

fn main() {}
