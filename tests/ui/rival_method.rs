use quadrille::prelude::*;

#[derive(Clone, Copy, KernelValue)]
struct Square(f32);

#[func]
impl Square {
    fn area(&self) -> f32 {
        self.0 * self.0
    }
}

// Rust tries `self` before `&self`, so the call below is of this method.
trait Shape {
    fn area(self) -> f32;
}

impl Shape for Square {
    fn area(self) -> f32 {
        0.0
    }
}

#[kernel]
fn subject(x: &mut Array<f32>) {
    x[0] = Square(2.0).area();
}

fn main() {}
