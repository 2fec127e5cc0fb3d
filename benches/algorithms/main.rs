//! Times the device algorithms on the device that `QUADRILLE_DEVICE` names, beside std on one core.

use std::hint::black_box;
use std::time::Instant;

use quadrille::Result;
use quadrille::algorithms::{self, HashGrid, RadixSort, Scan, Select};
use quadrille::prelude::*;
use quadrille::random::Rng;

const LEN: usize = 1 << 22;
const POINTS: usize = 1 << 18;

#[kernel]
fn draw(x: &mut Array<f32>) {
    for i in 0..x.len() {
        x[i] = Rng::new(0, i as u64).normal();
    }
}

#[kernel]
fn count_neighbours(grid: &HashGrid, points: &Array<Vec3>, counts: &mut Array<u32>) {
    for k in 0..points.len() {
        let i = grid.sorted_index(k);
        let mut count = 0;
        grid.for_each_within(points[i], 1.0, |_, _| count += 1);
        counts[i] = count;
    }
}

/// Prints the least time of several calls, the first of which compiles.
fn time(device: &Device, name: &str, len: usize, mut call: impl FnMut() -> Result<()>) -> Result<()> {
    let mut least = f64::INFINITY;
    for _ in 0..8 {
        let start = Instant::now();
        call().and_then(|()| device.sync())?;
        least = least.min(start.elapsed().as_secs_f64());
    }
    println!("{name:<28}{len:>9} elements {:>9.3} ms {:>8.2} ns each", least * 1e3, least * 1e9 / len as f64);
    Ok(())
}

fn main() -> Result<()> {
    let on = &Device::from_env()?;
    let mut rng = Rng::new(0, 0);
    println!("on {on}");
    let words: Vec<u32> = (0..LEN).map(|_| rng.next_u32()).collect();
    let values = Array::from_slice(on, [LEN], &words)?;
    let flags = Array::from_fn(on, [LEN], |[i]| words[i] & 1 == 0)?;
    let mut out = Array::zeros(on, [LEN])?;
    let mut payload = Array::<u32>::zeros(on, [LEN])?;
    let mut floats = Array::zeros(on, [LEN])?;
    let mut sum = Array::zeros(on, [1])?;
    let mut count = Array::zeros(on, [1])?;
    let mut host = words.clone();
    let mut scan = Scan::new(on)?;
    let mut select = Select::new(on)?;
    let mut sort = RadixSort::new(on, LEN)?;

    time(on, "fill", LEN, || algorithms::fill(on, &mut out, 1))?;
    time(on, "copy", LEN, || algorithms::copy(on, &values, &mut out))?;
    time(on, "normal draws", LEN, || draw(on, &mut floats))?;
    time(on, "sum", LEN, || algorithms::sum(on, &floats, &mut sum))?;
    time(on, "scan", LEN, || scan.inclusive(on, &values, &mut out))?;
    time(on, "  std", LEN, || {
        let mut sum = 0u32;
        for (out, word) in black_box(&mut host).iter_mut().zip(&words) {
            sum = sum.wrapping_add(*word);
            *out = sum;
        }
        Ok(())
    })?;
    time(on, "select", LEN, || select.flagged(on, &values, &flags, &mut out, &mut count))?;
    time(on, "  std", LEN, || {
        host.clear();
        black_box(&mut host).extend(words.iter().filter(|&word| word & 1 == 0));
        Ok(())
    })?;
    time(on, "copy and sort of u32 pairs", LEN, || {
        algorithms::copy(on, &values, &mut out).and_then(|()| sort.sort_by_key(on, &mut out, &mut payload))
    })?;
    time(on, "  std", LEN, || {
        black_box(&mut words.iter().map(|&word| (word, 0u32)).collect::<Vec<_>>()).sort_by_key(|pair| pair.0);
        Ok(())
    })?;

    // Eight points to a cell.
    let points = Array::from_fn(on, [POINTS], |_| Vec3::new(rng.uniform(), rng.uniform(), rng.uniform()) * 32.0)?;
    let mut grid = HashGrid::new(on, POINTS)?;
    time(on, "hash grid build", POINTS, || grid.build(on, &points, 1.0))?;
    time(on, "hash grid search", POINTS, || count_neighbours(on, &grid, &points, &mut out))
}
