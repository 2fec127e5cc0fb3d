//! The differential suite trusts lowering, which its interpreter shares. These tests hold lowering,
//! and the macros before it, to what rustc makes of the same source.

#![cfg(test)]

use quadrille::Result;
use quadrille::prelude::*;

#[allow(warnings, clippy::all, reason = "nobody wrote these")]
mod kernels {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}

#[allow(warnings, unconditional_panic, clippy::all, reason = "nobody wrote these")]
mod programs {
    include!(concat!(env!("OUT_DIR"), "/programs.rs"));
}

/// Runs a program on the devices of `QUADRILLE_TEST_DEVICES`, or else on the CPU.
fn compare_program(
    kernel: impl Fn(&Device, &Array<(i64, i64)>, &mut Array<i64>) -> Result<()>,
    plain: fn((i64, i64)) -> i64,
) {
    let inputs: Vec<_> = (0..61).map(|k| (k * k % 47 - 5, k % 7 - 2)).collect();
    let expected: Vec<_> = inputs.iter().map(|&input| plain(input)).collect();
    for spec in std::env::var("QUADRILLE_TEST_DEVICES").as_deref().unwrap_or("cpu").split(';') {
        let device = Device::open(spec).unwrap();
        let mut found = Array::zeros(&device, [inputs.len()]).unwrap();
        let outcome = kernel(&device, &Array::from_slice(&device, [inputs.len()], &inputs).unwrap(), &mut found);
        outcome.unwrap_or_else(|error| panic!("on {spec}: {error}"));
        assert_eq!(found.to_vec().unwrap(), expected, "on {spec}");
    }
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
