//! The radix sort, against std's stable sort.

use std::cmp::Ordering;
use std::fmt::Debug;

use quadrille::Result;
use quadrille::algorithms::{RadixSort, SortKey};
use quadrille::prelude::*;

use crate::algorithms::{lengths, words};
use crate::harness::{array, assert_says};

cases! {
    fn a_sort_by_low_bits_is_stable(device) {
        let mut sort = RadixSort::new(device, 70_001)?;
        let by_length = lengths(device).into_iter().map(|len| (len, if len > 1_000 { 6 } else { 32 }));
        for (len, bits) in by_length.chain([(300, 11), (300, 0)]) {
            let mut pairs: Vec<(u32, u32)> = words(len).into_iter().zip(0..).collect();
            let (mut keys, mut values) = (array(device, &words(len)), Array::from_fn(device, [len], |[i]| i as u32)?);
            sort.sort_by_low_bits(device, &mut keys, &mut values, bits)?;
            pairs.sort_by_key(|pair| u64::from(pair.0) % (1 << bits));
            assert_eq!((keys.to_vec()?, values.to_vec()?), pairs.into_iter().unzip(), "{bits} bits of {len}");
        }
    }

    fn floats_sort_in_their_total_order_with_any_value(device) {
        let keys = [0.0, -0.0, f64::NAN, -1.5, f64::INFINITY, 5e-324, -f64::NAN, -1.5, f64::MIN, 1.0, -5e-324, 0.0];
        let mut pairs: Vec<(f64, (u8, [f32; 3]))> = keys.into_iter().zip(0..).map(|(key, k)| (key, (k, [k.into(); 3]))).collect();
        let (mut keys, mut values) = (array(device, &keys), Array::from_fn(device, [keys.len()], |[i]| pairs[i].1)?);
        RadixSort::new(device, pairs.len())?.sort_by_key(device, &mut keys, &mut values)?;
        pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let found = keys.to_vec()?.into_iter().map(f64::to_bits).zip(values.to_vec()?);
        assert_eq!(found.collect::<Vec<_>>(), pairs.into_iter().map(|(key, value)| (key.to_bits(), value)).collect::<Vec<_>>());
    }

    fn a_sort_names_what_does_not_fit(device) {
        let mut sort = RadixSort::new(device, 2)?;
        let [mut two, mut pair, mut three, mut more] = [2, 2, 3, 3].map(|len| array(device, &vec![0u8; len]));
        assert_says(sort.sort_by_key(device, &mut two, &mut three), &["`keys` has [2]", "`values` has [3]"]);
        assert_says(sort.sort_by_key(device, &mut three, &mut more), &["given 3 `keys`", "capacity of 2"]);
        assert_says(sort.sort_by_low_bits(device, &mut two, &mut pair, 9), &["9 `bits`", "a key has 8"]);
        assert_says(RadixSort::<u8>::new(device, 1 << 32).map(drop), &["at most 4294967295"]);
    }
}

fn sorts<K: SortKey + Debug>(device: &Device, from_bits: fn(u64) -> K, order: fn(&K, &K) -> Ordering) -> Result<()> {
    let random = words(400).into_iter().map(|word| u64::from(word).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let edges = (0..64).flat_map(|bit| [1 << bit, (1 << bit) - 1, u64::MAX << bit]);
    let mut expected: Vec<K> = random.chain(edges).map(from_bits).collect();
    let mut keys = array(device, &expected);
    RadixSort::new(device, expected.len())?.sort(device, &mut keys)?;
    expected.sort_by(order);
    assert_eq!(format!("{:?}", keys.to_vec()?), format!("{expected:?}"));
    Ok(())
}

/// Only the bits of a key differ by type, and arithmetic has cases of its own on each device.
#[test]
fn every_type_of_key_sorts() -> Result<()> {
    let device = Device::open("cpu,simd=off")?;
    macro_rules! integers {
        ($($ty:ty),*) => { $(sorts(&device, |bits| bits as $ty, Ord::cmp)?;)* };
    }
    integers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
    sorts(&device, |bits| f16::from_bits(bits as u16), f16::total_cmp)?;
    sorts(&device, |bits| f32::from_bits(bits as u32), f32::total_cmp)?;
    sorts(&device, f64::from_bits, f64::total_cmp)
}
