use quadrille::prelude::*;

#[derive(Clone, Copy, KernelValue)]
struct Point(f32);

#[kernel]
fn f(x: &mut Array<Point>) {
    x[0] = x[1] + x[2];
}

fn main() {}
