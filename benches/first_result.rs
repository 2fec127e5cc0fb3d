//! The least that a program can do with a kernel. `compare.py` times the whole process.

use quadrille::prelude::*;

#[kernel]
fn count(a: &mut Array<f32>) {
    for i in 0..a.len() {
        a[i] += 1.0;
    }
}

fn main() -> quadrille::Result<()> {
    let device = Device::open("cpu")?;
    let mut a = Array::zeros(&device, [16])?;
    count(&device, &mut a)?;
    println!("{}", a.to_vec()?[0]);
    Ok(())
}
