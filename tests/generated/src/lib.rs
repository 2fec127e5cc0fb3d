//! The differential suite trusts lowering, which its interpreter shares. These tests hold lowering,
//! and the macros before it, to what rustc makes of the same source.

#![cfg(test)]

use quadrille::Result;
use quadrille::prelude::*;

#[allow(warnings, clippy::all, reason = "nobody wrote these")]
mod kernels {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}

fn compare(
    [n, inputs, owned, cells]: [usize; 4],
    kernel: impl Fn(&Device, &Array<usize>, usize, &mut Array<usize>, &mut Array<usize>) -> Result<()>,
    plain: fn(&[usize], usize, &mut [usize], &mut [usize]),
) -> Result<()> {
    let input: Vec<usize> = (0..inputs).map(|k| k.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (k % 5 * 15)).collect();
    let mut expected = (vec![0; owned], vec![0; cells]);
    plain(&input, n, &mut expected.0, &mut expected.1);
    let device = Device::open("cpu")?;
    let mut found = (Array::zeros(&device, [owned])?, Array::zeros(&device, [cells])?);
    kernel(&device, &Array::from_slice(&device, [inputs], &input)?, n, &mut found.0, &mut found.1)?;
    assert_eq!((found.0.to_vec()?, found.1.to_vec()?), expected);
    Ok(())
}
