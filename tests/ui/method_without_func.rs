use quadrille::prelude::*;

#[derive(Clone, Copy, KernelValue)]
struct Point(f32);

impl Point {
    fn norm(self) -> f32 {
        self.0.abs()
    }
}

#[kernel]
fn f(x: &mut Array<f32>) {
    x[0] = Point(x[0]).norm();
}

fn main() {}
