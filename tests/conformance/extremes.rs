//! Chains of `min` and `max`, from which the CPU's back end leaves out the tests that cannot matter.

use quadrille::prelude::*;

use crate::harness::{array, assert_each};

const SIGNALLING: f32 = f32::from_bits(0x7fa0_0000);
const SPECIAL: [f32; 8] = [f32::NAN, -f32::NAN, SIGNALLING, 0.0, -0.0, -1.5, 2.0, f32::INFINITY];

/// Gives the results of each chain, with `least` and `most` as its operations.
#[func]
fn chains(
    [a, b, c]: [f32; 3],
    least: impl Fn(f32, f32) -> f32,
    most: impl Fn(f32, f32) -> f32,
) -> ([f32; 9], [bool; 2]) {
    let mut nearest = 1.0;
    for k in 0..(c == 2.0) as usize + 2 {
        nearest = least(if k == 0 { a } else { b }, nearest);
    }
    let values = [
        least(least(a, b), c),
        most(a, most(b, c)),
        most(most(most(a, b), c), 0.0),
        least(least(b, -0.0), a),
        least(most(a, c), most(b, 1.0)),
        most(most(c, (a > 0.0) as i32 as f32), b),
        least(least(c, f32::NAN), b * 2.0),
        least(c, nearest),
        most(if a > 0.0 { SIGNALLING } else { -b.abs() }, c * 2.0),
    ];
    (values, [most(most(a * 2.0, b), 0.0) > least(c, nearest * 2.0), least(a + a, c) == most(b + b, c)])
}

#[kernel]
fn each_chain(inputs: &Array<[f32; 3]>, outputs: &mut Array<([f32; 9], [bool; 2])>) {
    for i in 0..inputs.len() {
        outputs[i] = chains(inputs[i], f32::min, f32::max);
    }
}

/// Chooses as the manual says. The host's own `min` and `max` may give either zero.
fn choose(wanted: std::cmp::Ordering) -> impl Fn(f32, f32) -> f32 {
    move |a, b| if a.is_nan() || (!b.is_nan() && b.total_cmp(&a) == wanted) { b } else { a }
}

cases! {
    fn chains_ignore_nan_and_order_zeros(device) {
        let inputs = Vec::from_iter(ndrange([SPECIAL.len(); 3]).map(|index| index.map(|k| SPECIAL[k])));
        let mut outputs = Array::zeros(device, [inputs.len()])?;
        each_chain(device, &array(device, &inputs), &mut outputs)?;
        let expected = |input| chains(input, choose(std::cmp::Ordering::Less), choose(std::cmp::Ordering::Greater));
        assert_each(&inputs, &outputs.to_vec()?, expected);
    }
}
