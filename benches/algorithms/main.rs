//! Times the device algorithms on the device that `QUADRILLE_DEVICE` names. On the CPU they stand beside std on one core,
//! and with `--cub` beside CUB, whose integer results they must match.

#[path = "../counts/mod.rs"]
mod counts;
mod cub;
#[path = "../timing/mod.rs"]
mod timing;

use std::hint::black_box;
use std::path::PathBuf;

use clap::Parser;
use quadrille::Result;
use quadrille::algorithms::{self, HashGrid, RadixSort, Scan, Select};
use quadrille::prelude::*;
use quadrille::random::Rng;

use self::counts::Counts;
use self::cub::Cub;

#[derive(Parser)]
struct Options {
    /// The numbers of elements to time
    #[arg(default_values_t = [1 << 22])]
    lengths: Vec<usize>,
    /// The library that `gpu_code.py` builds from `cub.cu`
    #[arg(long)]
    cub: Option<PathBuf>,
    /// Time nothing, and print what the stand-in for CUDA executes in a call
    #[arg(long, conflicts_with = "cub")]
    count: bool,
    /// What `cargo bench` passes
    #[arg(long, hide = true)]
    bench: bool,
}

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

struct Bench<'a> {
    on: &'a Device,
    cub: Option<&'a Cub>,
    counts: bool,
    len: usize,
}

impl Bench<'_> {
    /// Prints the time of a call, less `overhead`, and returns it. With `--count` it prints the counts, and returns 0.
    fn measure(
        &self,
        name: &str,
        overhead: f64,
        theirs: Option<f64>,
        mut call: impl FnMut() -> Result<()>,
    ) -> Result<f64> {
        let Self { on, len, .. } = *self;
        if self.counts {
            on.sync()?;
            println!("{}", Counts::of(|| call().and_then(|()| on.sync()))?.report(name, 1));
            return Ok(0.0);
        }
        let seconds = timing::seconds(call, || on.sync())? - overhead;
        let ratio = theirs.map(|theirs| format!(", CUB {:.4} ms: {:.2}x as fast", theirs * 1e3, theirs / seconds));
        let each = seconds * 1e9 / len as f64;
        println!(
            "{name:<20}{len:>9} elements {:>9.4} ms {each:>8.3} ns each{}",
            seconds * 1e3,
            ratio.unwrap_or_default()
        );
        Ok(seconds)
    }

    fn time(&self, name: &str, call: impl FnMut() -> Result<()>) -> Result<()> {
        self.measure(name, 0.0, None, call).map(drop)
    }

    /// Times an algorithm that CUB has too.
    fn compare(&self, name: &str, overhead: f64, call: impl FnMut() -> Result<()>) -> Result<()> {
        self.measure(name, overhead, self.cub.map(|cub| cub.seconds(name)).transpose()?, call).map(drop)
    }

    /// Panics unless CUB's latest result starts as the first `len` of `own` do.
    fn check(&self, own: &Array<u32>, len: usize) -> Result<()> {
        let Some(cub) = self.cub else { return Ok(()) };
        assert!(own.to_vec()?[..len] == cub.result(len), "the result differs from CUB's");
        Ok(())
    }

    fn time_std(&self, mut call: impl FnMut()) -> Result<()> {
        if !self.on.to_string().starts_with("cpu") {
            return Ok(());
        }
        self.time("  std", || {
            call();
            Ok(())
        })
    }

    fn arrays(&self) -> Result<()> {
        let Self { on, len, .. } = *self;
        let mut rng = Rng::new(0, 0);
        let words: Vec<u32> = (0..len).map(|_| rng.next_u32()).collect();
        let values = Array::from_slice(on, [len], &words)?;
        let flags = Array::from_fn(on, [len], |[i]| words[i] & 1 == 0)?;
        let mut out = Array::zeros(on, [len])?;
        let mut payload = Array::<u32>::zeros(on, [len])?;
        let mut floats = Array::zeros(on, [len])?;
        let mut float_sums = Array::zeros(on, [len])?;
        let mut sum = Array::zeros(on, [1])?;
        let mut count = Array::zeros(on, [1])?;
        let mut host = words.clone();
        let mut scan = Scan::new(on)?;
        let mut float_scan = Scan::new(on)?;
        let mut select = Select::new(on)?;
        let mut sort = RadixSort::new(on, len)?;

        self.time("fill", || algorithms::fill(on, &mut out, 1))?;
        let copy = self.measure("copy", 0.0, None, || algorithms::copy(on, &values, &mut out))?;
        self.time("normal draws", || draw(on, &mut floats))?;
        if let Some(cub) = self.cub {
            cub.prepare(&words, &floats.to_vec()?, &flags.to_vec()?);
        }
        self.compare("sum", 0.0, || algorithms::sum(on, &floats, &mut sum))?;
        self.compare("scan of floats", 0.0, || float_scan.inclusive(on, &floats, &mut float_sums))?;
        self.compare("scan", 0.0, || scan.inclusive(on, &values, &mut out))?;
        self.check(&out, len)?;
        self.time_std(|| {
            let mut sum = 0u32;
            for (out, word) in black_box(&mut host).iter_mut().zip(&words) {
                sum = sum.wrapping_add(*word);
                *out = sum;
            }
        })?;
        self.compare("select", 0.0, || select.flagged(on, &values, &flags, &mut out, &mut count))?;
        self.check(&out, count.to_vec()?[0])?;
        self.time_std(|| {
            host.clear();
            black_box(&mut host).extend(words.iter().filter(|&word| word & 1 == 0));
        })?;
        // The sort works in place, so each call starts with a copy of the keys, whose time is taken off.
        self.compare("sort of u32 pairs", copy, || {
            algorithms::copy(on, &values, &mut out).and_then(|()| sort.sort_by_key(on, &mut out, &mut payload))
        })?;
        self.check(&out, len)?;
        self.time_std(|| {
            black_box(&mut words.iter().map(|&word| (word, 0u32)).collect::<Vec<_>>()).sort_by_key(|pair| pair.0);
        })
    }

    fn hash_grid(&self) -> Result<()> {
        let Self { on, len, .. } = *self;
        let mut rng = Rng::new(0, 0);
        // Eight points to a cell.
        let side = (len as f32 / 8.0).cbrt();
        let points = Array::from_fn(on, [len], |_| Vec3::new(rng.uniform(), rng.uniform(), rng.uniform()) * side)?;
        let mut counts = Array::zeros(on, [len])?;
        let mut grid = HashGrid::new(on, len)?;
        self.time("hash grid build", || grid.build(on, &points, 1.0))?;
        self.time("hash grid search", || count_neighbours(on, &grid, &points, &mut counts))
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let on = &Device::from_env()?;
    let cub = options.cub.as_deref().map(Cub::load);
    println!("on {on}");
    options.lengths.into_iter().try_for_each(|len| {
        let bench = Bench { on, cub: cub.as_ref(), counts: options.count, len };
        bench.arrays()?;
        Bench { len: len.div_ceil(16), ..bench }.hash_grid()
    })
}
