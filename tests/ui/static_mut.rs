use quadrille::prelude::*;

static mut GRAVITY: f32 = 9.8;

#[kernel]
fn subject(x: &mut Array<f32>) {
    x[0] = unsafe { GRAVITY };
}

fn main() {}
