//! Products as reductions and as atomics, and atomic loads and stores.

use quadrille::Result;
use quadrille::prelude::*;

use crate::harness::array;

#[kernel]
fn products<T: Number>(factors: &Array<T>, keys: &Array<u32>, out: &mut Array<T>) {
    let mut product = out[0];
    for i in 0..factors.len() {
        product *= factors[i];
        atomic::mul(&mut out[1], factors[i]);
    }
    for i in 0..factors.len() {
        atomic::mul(&mut out[2 + keys[i] as usize], factors[i]);
    }
    out[0] = product;
}

/// Every product here is exact, in any order.
fn check_products<T: Number>(device: &Device) -> Result<()> {
    let factors: Vec<T> =
        (0..700).map(|i| T::from_i64([(i % 233 == 5) as i64 + 1, 3][usize::from(i == 699)])).collect();
    let keys: Vec<u32> = (0..700).map(|i| i % 2).collect();
    let mut out = array(device, &[T::from_i64(5); 4]);
    run!(device, products(&array(device, &factors), &array(device, &keys), &mut out))?;
    assert_eq!(out.to_vec()?.into_iter().map(T::to_i64).collect::<Vec<_>>(), [120, 120, 10, 60]);
    Ok(())
}

/// Each product finds what another has left, so the old values are all the powers of 3.
#[kernel]
fn powers(cell: &mut Array<u32>, olds: &mut Array<u32>) {
    for i in 0..olds.len() {
        olds[i] = atomic::mul(&mut cell[0], 3);
    }
}

/// Follows links to a root, and shortens the path on the way, as a union-find does.
#[kernel]
fn find_roots(parents: &mut Array<u32>, roots: &mut Array<u32>) {
    for i in 0..parents.len() {
        let mut at = i as u32;
        loop {
            let parent = atomic::load(&parents[at as usize]);
            if parent == at {
                break;
            }
            at = parent;
        }
        atomic::store(&mut parents[i], at);
        roots[i] = at;
    }
}

#[kernel]
fn through_shared(x: &mut Array<f32>) {
    #[block_dim(8)]
    for i in 0..x.len() {
        let mut cells = SharedArray::<f32>::new([2]);
        atomic::store(&mut cells[0], 1.0);
        block::sync();
        atomic::mul(&mut cells[0], x[i]);
        block::sync();
        x[i] = atomic::load(if i % 2 == 0 { &cells[0] } else { &cells[1] });
    }
}

cases! {
    fn products_of_every_width(device) {
        check_products::<u8>(device)?;
        check_products::<i32>(device)?;
        check_products::<u64>(device)?;
        check_products::<f16>(device)?;
        check_products::<f32>(device)?;
        check_products::<f64>(device)?;
    }

    fn an_atomic_product_wraps_and_gives_the_old_value(device) {
        let mut cell = array(device, &[1]);
        let mut olds = Array::zeros(device, [150])?;
        run!(device, powers(&mut cell, &mut olds))?;
        let mut found = olds.to_vec()?;
        let mut expected: Vec<u32> = (0..150).map(|k| 3u32.wrapping_pow(k)).collect();
        found.sort_unstable();
        expected.sort_unstable();
        assert_eq!((found, cell.to_vec()?[0]), (expected, 3u32.wrapping_pow(150)));
    }

    fn atomic_loads_and_stores_do_not_race(device) {
        let links: Vec<u32> = (0..200).map(|i| if i % 50 == 0 { i } else { i - 1 }).collect();
        let mut parents = array(device, &links);
        let mut roots = Array::zeros(device, [200])?;
        run!(device, find_roots(&mut parents, &mut roots))?;
        let expected: Vec<u32> = (0..200).map(|i| i / 50 * 50).collect();
        assert_eq!([parents.to_vec()?, roots.to_vec()?], [expected.clone(), expected]);
    }

    fn they_work_on_shared_arrays(device) {
        let mut x = array(device, &[2.0; 11]);
        run!(device, through_shared(&mut x))?;
        assert_eq!(x.to_vec()?, [256.0, 0.0, 256.0, 0.0, 256.0, 0.0, 256.0, 0.0, 8.0, 0.0, 8.0]);
    }
}
