//! The first kernel: `y += a * x`, on the device that `QUADRILLE_DEVICE` names, or else the best there is.

use quadrille::prelude::*;

#[kernel]
fn saxpy(a: f32, x: &Array<f32>, y: &mut Array<f32>) {
    for i in 0..x.len() {
        y[i] += a * x[i];
    }
}

fn main() -> quadrille::Result<()> {
    let device = Device::from_env()?;
    let x = Array::from_slice(&device, [3], &[1.0, 2.0, 3.0])?;
    let mut y = Array::zeros(&device, [3])?;
    saxpy(&device, 2.0, &x, &mut y)?;
    let y = y.to_vec()?;
    println!("{y:?} on {device}");
    assert_eq!(y, [2.0, 4.0, 6.0]);
    Ok(())
}
