//! Random numbers: the published answers, the same bits on every device, and their distributions.

use quadrille::prelude::*;
use quadrille::random::{Rng, philox4x32};

use crate::algorithms::REFERENCE;
use crate::harness::{array, assert_says};

/// A counter and a key.
type Input = ([u32; 4], [u32; 2]);

/// Random123's known answers for Philox4x32-10.
const KNOWN: [(Input, [u32; 4]); 3] = [
    (([0; 4], [0; 2]), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]),
    (([u32::MAX; 4], [u32::MAX; 2]), [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]),
    (
        ([0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344], [0xa4093822, 0x299f31d0]),
        [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
    ),
];

#[kernel]
fn first_words(inputs: &Array<Input>, blocks: &mut Array<[u32; 4]>, odd: &mut Array<u32>) {
    for i in 0..inputs.len() {
        blocks[i] = philox4x32(inputs[i].0, inputs[i].1);
    }
    for seed in 0..4_096 {
        odd[0] += Rng::new(seed, 0).next_u32() & 1;
    }
}

type Draws = ((u64, i8, u64, f32, f64), (f32, f32));

#[func]
fn draws(rng: &mut Rng, high: u64) -> Draws {
    ((rng.next_u64(), rng.range(-100, 101), rng.range(5, high), rng.uniform(), rng.uniform()), rng.normal_pair())
}

#[kernel]
fn draw_each(rngs: &mut Array<Rng>, highs: &Array<u64>, out: &mut Array<Draws>) {
    for i in 0..rngs.len() {
        let mut rng = rngs[i];
        out[i] = draws(&mut rng, highs[i]);
        rngs[i] = rng;
    }
}

cases! {
    fn philox_gives_the_published_answers(device) {
        let (mut blocks, mut odd) = (Array::zeros(device, [3])?, Array::zeros(device, [1])?);
        run!(device, first_words(&array(device, &KNOWN.map(|known| known.0)), &mut blocks, &mut odd))?;
        assert_eq!(blocks.to_vec()?, KNOWN.map(|known| known.1));
        assert!(odd.to_vec()?[0].abs_diff(2_048) <= 160);
    }

    fn draws_have_the_same_bits_on_every_device(device) {
        let mut rngs: Vec<Rng> = (0..70).map(|k| Rng::at(k << 30, !k, u64::MAX - k)).collect();
        let highs: Vec<u64> = (0..70).map(|k| [6, 3 << 30, (1 << 32) + 5, (1 << 32) + 6, u64::MAX][k % 5]).collect();
        let [found, reference] = [device, &REFERENCE].map(|device| {
            let (mut rngs, highs, mut out) = (array(device, &rngs), array(device, &highs), Array::zeros(device, [70])?);
            (0..2).try_for_each(|_| draw_each(device, &mut rngs, &highs, &mut out)).and_then(|()| out.to_vec())
        });
        let found = found?;
        assert_eq!(found, reference?);
        for ((rng, &high), found) in rngs.iter_mut().zip(&highs).zip(found) {
            let (_, (exact, (first, second))) = (draws(rng, high), draws(rng, high));
            assert_eq!(found.0, exact);
            assert!((found.1.0 - first).abs() + (found.1.1 - second).abs() < 1e-5);
        }
        let empty = draw_each(device, &mut array(device, &rngs[..1]), &array(device, &[5]), &mut Array::zeros(device, [1])?);
        assert_says(empty.and_then(|()| device.sync()), &["the empty range 5..5"]);
    }
}

#[test]
fn a_stream_is_the_words_of_consecutive_counters() {
    let (seed, stream) = (0x299f31d0_a4093822, 0x03707344_13198a2e);
    let expected = [7, 8].map(|low| philox4x32([low, 9, 0x13198a2e, 0x03707344], [0xa4093822, 0x299f31d0])).concat();
    for skipped in 0..8 {
        let mut rng = Rng::at(seed, stream, 4 * ((9 << 32) + 7) + skipped as u64);
        assert_eq!((skipped..8).map(|_| rng.next_u32()).collect::<Vec<_>>(), expected[skipped..]);
    }
}

const SAMPLES: usize = 30_000;

/// Requires draws to fall in bins with these chances, by Pearson's test at about 4 standard deviations.
#[track_caller]
fn assert_distributed(chances: &[f64], mut bin: impl FnMut(&mut Rng) -> usize) {
    let mut counts = vec![0.0; chances.len()];
    (0..SAMPLES).for_each(|k| counts[bin(&mut Rng::new(k as u64 % 100, k as u64 / 100))] += 1.0);
    let expected = chances.iter().map(|chance| chance * SAMPLES as f64);
    let statistic: f64 = counts.iter().zip(expected).map(|(count, mean)| (count - mean).powi(2) / mean).sum();
    let freedom = chances.len() as f64 - 1.0;
    assert!(statistic < freedom + 4.0 * (2.0 * freedom).sqrt() + 6.0, "{statistic} for {counts:?}");
}

/// These run on the host, whose bits the cases above tie to those of the devices.
#[test]
fn draws_follow_their_distributions() {
    assert_distributed(&[1.0 / 64.0; 64], |rng| {
        (rng.uniform::<f32>() * 8.0) as usize * 8 + (rng.uniform::<f64>() * 8.0) as usize
    });
    assert_distributed(&[1.0 / 8.0; 8], |rng| (rng.uniform::<f64>() * 2f64.powi(53)) as usize % 8);
    assert_distributed(&[1.0 / 255.0; 255], |rng| rng.range(i8::MIN, i8::MAX).abs_diff(i8::MIN).into());
    // Over such ranges, a remainder favours the first third, and a product the multiples of 3.
    assert_distributed(&[1.0 / 9.0; 9], |rng| {
        Some(rng.range(0, 3u32 << 30)).map_or(0, |x| (x >> 30) * 3 + x % 3) as usize
    });
    assert_distributed(&[1.0 / 9.0; 9], |rng| {
        Some(rng.range(0, 3u64 << 62)).map_or(0, |x| (x >> 62) * 3 + x % 3) as usize
    });

    let half = [0.001_350, 0.021_400, 0.135_905, 0.341_345];
    let chances: Vec<f64> = half.into_iter().chain(half.into_iter().rev()).collect();
    let bin = |z: f64| (z + 4.0).clamp(0.0, 7.0) as usize;
    assert_distributed(&chances, |rng| bin(rng.normal::<f32>().into()));
    // The sum is normal with variance 2 only if the two are independent.
    assert_distributed(&chances, |rng| Some(rng.normal_pair::<f64>()).map_or(0, |(a, b)| bin((a + b) / 2f64.sqrt())));
}
