use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<f32>) {
    let twice = |v: f32| v * 2.0;
    x[0] = twice(1.0);
}

fn _caller(device: &Device, x: &mut Array<f32>) -> quadrille::Result<()> {
    f(device, x)
}

fn main() {}
