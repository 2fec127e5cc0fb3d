use quadrille::prelude::*;

trait Sign {
    fn signum(self) -> Self;
}

impl Sign for i32 {
    fn signum(self) -> Self {
        77
    }
}

#[kernel]
fn subject(x: &mut Array<i32>) {
    // Its type is not inferred yet, so Rust calls the trait's method.
    let k = -3;
    x[0] = k.signum();
}

fn main() {}
