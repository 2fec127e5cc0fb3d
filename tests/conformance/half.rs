//! `f16` means what it does in the `half` crate.

use quadrille::prelude::*;

use crate::harness::{array, assert_each, pairs};

fn edges() -> Vec<f16> {
    let plain = [0.0, 0.1, 0.333, 1.0, 3.0, 255.5, 2047.0, 2048.0].map(f16::from_f32);
    let special = [f16::MAX, f16::INFINITY, f16::MIN_POSITIVE, f16::MIN_POSITIVE_SUBNORMAL, f16::MAX_SUBNORMAL];
    plain.into_iter().chain(special).flat_map(|value| [value, -value]).chain([f16::NAN]).collect()
}

/// Values at, and on both sides of, ties between neighbouring `f16`s.
fn ties() -> impl Iterator<Item = f64> {
    let tie = |bits: u16| f16::from_bits(bits).to_f64().midpoint(f16::from_bits(bits + 1).to_f64()) as f32;
    let ties = (0..0xfbff).step_by(331).map(tie).chain([65520.0, f32::MAX, f32::INFINITY, f32::NAN, -1e-40]);
    ties.flat_map(|tie| [tie.next_down(), tie, tie.next_up()]).map(f64::from)
}

same_as_host!(operators, pairs(&edges(), &edges()), |(a, b): (f16, f16)| -> ([f16; 14], [bool; 12]) {
    let (mut changed, mut least) = (a, a);
    changed *= b;
    changed -= f16::PI;
    least = least.min(b);
    let sign = if b.is_nan() { f16::NEG_ONE } else { b };
    (
        [
            a + b,
            a - b,
            a * b,
            a / b,
            a % b,
            -a,
            a * b + a,
            changed,
            least,
            a.min(b),
            a.max(b),
            a.signum(),
            a.copysign(sign),
            a.clamp(f16::NEG_ONE, f16::E + f16::ONE),
        ],
        [
            a == b,
            a != b,
            a < b,
            a <= b,
            a > b,
            a >= b,
            a.is_nan(),
            a.is_finite(),
            a.is_infinite(),
            a.is_normal(),
            a.is_sign_negative(),
            a.is_sign_positive(),
        ],
    )
});

cases! {
    // On Arm, `half` itself rounds after each term, and starts a product at zero. So it is no reference for these.
    fn sums_and_products_are_rounded_once(device) {
        #[kernel]
        fn combine(inputs: &Array<(f16, f16)>, outputs: &mut Array<[f16; 2]>) {
            for i in 0..inputs.len() {
                let (a, b) = inputs[i];
                outputs[i] = [[a, b, b, -a].iter().sum(), [a, b, b].into_iter().product()];
            }
        }

        let inputs = pairs(&edges(), &edges());
        let mut found = Array::zeros(device, [inputs.len()])?;
        run!(device, combine(&array(device, &inputs), &mut found))?;
        assert_each(&inputs, &found.to_vec()?, |(a, b)| {
            let (a, b) = (a.to_f32(), b.to_f32());
            [[a, b, b, -a].iter().sum(), a * b * b].map(f16::from_f32)
        });
    }
}

same_as_host!(
    conversions,
    ties().zip((0..=u16::MAX).step_by(107)),
    |(x, bits): (f64, u16)| -> ([f16; 7], [f32; 3], [f64; 2], u16) {
        let (half, single) = (f16::from_bits(bits), x as f32);
        let from_byte: f16 = (bits as u8).into();
        (
            [
                f16::from_f32(single),
                f16::from_f64(x),
                f16::from_f32_const(single * 1.1),
                f16::from(bits as i8),
                from_byte,
                f16::default(),
                [f16::ONE, f16::E, f16::PI, f16::MAX, f16::MIN][bits as usize % 5],
            ],
            [half.to_f32(), f32::from(half), f16::from_f32(single).to_f32_const()],
            [half.to_f64(), half.into()],
            (-half).to_bits(),
        )
    }
);

#[kernel(fast_math)]
fn gather(x: &Array<f16>, step: f16, #[comptime] scale: f16, cells: &mut Array<f16>, totals: &mut Array<[f16; 3]>) {
    let (mut sum, mut least, mut most) = (f16::ZERO, f16::INFINITY, f16::NEG_INFINITY);
    for i in 0..x.len() {
        sum += x[i] * scale;
        least = least.min(x[i]);
        most = most.max(x[i]);
        cells[i % 2] += step;
        cells[2] -= step * step;
        atomic::max(&mut cells[3], x[i]);
        atomic::add(&mut cells[4], f16::ONE);
    }
    totals[0] = [sum, least, most];
}

#[kernel]
fn count_in_blocks(counts: &mut Array<f16>) {
    #[block_dim(48)]
    for k in 0..counts.len() * 48 {
        let mut cells = SharedArray::<f16>::new([3]);
        if block::thread_idx() < 3 {
            cells[block::thread_idx()] = f16::ZERO;
        }
        block::sync();
        cells[k % 3] += f16::ONE;
        block::sync();
        let total = block::broadcast(cells[0] + cells[1] * cells[2]) + block::sum(f16::ONE);
        if block::thread_idx() == 47 {
            counts[block::idx()] = total;
        }
    }
}

cases! {
    // Every partial sum is exact, so the order cannot matter.
    fn arguments_atomics_and_reductions(device) {
        let x: Vec<f16> = (0..300).map(|k| f16::from((k % 7 - 2) as i8)).collect();
        let (mut cells, mut totals) = (Array::zeros(device, [5])?, Array::zeros(device, [1])?);
        run!(device, gather(&array(device, &x), f16::from_f32(0.5), f16::from(2u8), &mut cells, &mut totals))?;
        assert_each(&[75.0, 75.0, -75.0, 4.0, 300.0], &cells.to_vec()?, f16::from_f32);
        assert_each(&[594.0, -2.0, 4.0], &totals.to_vec()?[0], f16::from_f32);
    }

    fn shared_arrays(device) {
        let mut counts = Array::zeros(device, [3])?;
        run!(device, count_in_blocks(&mut counts))?;
        assert_each(&[320.0; 3], &counts.to_vec()?, f16::from_f32);
    }
}
