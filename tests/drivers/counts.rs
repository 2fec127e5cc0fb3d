//! What kernels execute on the stand-in for CUDA. These are counts, and no times.

#[path = "../../benches/counts/mod.rs"]
#[expect(dead_code, reason = "the benchmarks print the counts")]
mod counting;

use quadrille::algorithms::{self, RadixSort, Scan};
use quadrille::prelude::*;
use quadrille::{Profiler, Result};

use self::counting::Counts;

const LEN: usize = 1 << 18;

fn count(device: &Device, work: impl FnOnce() -> Result<()>) -> Result<Counts> {
    device.sync()?;
    Counts::of(|| work().and_then(|()| device.sync()))
}

#[kernel]
fn strided(x: &mut Array<u32>, step: usize) {
    #[block_dim(32)]
    for t in 0..32 {
        let mut words = SharedArray::<u32>::new([32 * 32]);
        atomic::add(&mut words[t * step], 1);
        block::sync();
        x[t * step] = words[0];
    }
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn the_counts_follow_the_stride_of_the_lanes() -> Result<()> {
    let on = &Device::open("cuda")?;
    let mut x = Array::zeros(on, [32 * 32])?;
    // Each launch also loads one sector of the fault record.
    for (step, sectors, bank_conflicts) in [(1, 4, 0), (2, 8, 1), (31, 32, 0), (32, 32, 31)] {
        let counts = count(on, || strided(on, &mut x, step))?;
        assert_eq!((counts.sectors_moved - 1, counts.bank_conflicts), (sectors, bank_conflicts), "{step}");
        assert_eq!((counts.atomics, counts.launches), (32, 1));
    }
    Ok(())
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn a_sum_and_a_scan_read_their_input_once_in_wide_loads() -> Result<()> {
    let on = &Device::open("cuda")?;
    let mut values = Array::full(on, [LEN], 1.0f32)?;
    let (mut sum, mut scan) = (Array::zeros(on, [1])?, Scan::new(on)?);
    let sectors = (LEN * size_of::<f32>() / 32) as f64;
    let of_sum = count(on, || algorithms::sum(on, &values, &mut sum))?;
    let of_scan = count(on, || scan.inclusive_in_place(on, &mut values))?;
    assert!(of_sum.sectors_requested as f64 <= 1.1 * sectors && of_sum.launches == 2, "{of_sum:?}");
    assert!(of_scan.sectors_moved as f64 <= 1.1 * 2.0 * sectors && of_scan.launches == 2, "{of_scan:?}");
    Ok(())
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn a_small_sort_is_one_launch() -> Result<()> {
    let on = &Device::open("cuda")?;
    for (len, launches) in [(16, 1), (3_584, 1), (3_585, 12)] {
        let mut keys = Array::from_fn(on, [len], |[i]| (len - i) as u32)?;
        let mut sort = RadixSort::new(on, len)?;
        assert_eq!(count(on, || sort.sort(on, &mut keys))?.launches, launches, "of {len}");
        assert_eq!(keys.to_vec()?, (1..=len as u32).collect::<Vec<_>>());
    }
    Ok(())
}

#[kernel]
fn square(a: &Array<f32, 2>, out: &mut Array<f32, 2>) {
    #[independent]
    #[block_dim(128)]
    for _ in 0..128 {
        let mut given = SharedArray::<f32, 2>::new([128, 128]);
        let mut product = SharedArray::<f32, 2>::new([128, 128]);
        tile::load(&mut given, a);
        tile::multiply(&mut product, &given, &given, tile::Product::new(128, 128, 128).transpose_a());
        tile::store(out, &product);
    }
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn a_tile_product_is_mostly_multiply_adds_and_has_no_bank_conflict() -> Result<()> {
    let on = &Device::open("cuda")?;
    let (a, mut out) = (Array::full(on, [128, 128], 0.5)?, Array::zeros(on, [128, 128])?);
    let counts = count(on, || square(on, &a, &mut out))?;
    assert!(counts.bank_conflicts == 0 && counts.instructions < 3 * 128u64.pow(3) / 2, "{counts:?}");
    assert_eq!(out.to_vec()?, [32.0; 128 * 128]);
    Ok(())
}

#[kernel]
fn heavy(count: &Array<usize>, x: &mut Array<u32>) {
    for i in 0..x.len() {
        while x[i] < 3 {
            x[i] += 1;
        }
    }
    for i in 0..count[0] {
        while x[i] < 6 {
            x[i] += 1;
        }
    }
    if count[0] > 0 {
        for i in 0..x.len() {
            while x[i] < 9 {
                x[i] += 1;
            }
        }
    }
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn few_heavy_iterations_reach_every_multiprocessor() -> Result<()> {
    let on = &Device::open("cuda")?;
    let (count, mut x) = (Array::full(on, [1], 64)?, Array::zeros(on, [64])?);
    let profiler = Profiler::start(on)?;
    heavy(on, &count, &mut x)?;
    let profile = profiler.finish()?;
    // The stand-in has 16 multiprocessors, each of which holds 16 blocks of 128 threads.
    let blocks: Vec<_> = profile.kernels[0].loops.iter().map(|each| each.groups).collect();
    assert_eq!((blocks, x.to_vec()?), (vec![16, 16 * 16, 16], vec![9; 64]));
    Ok(())
}
