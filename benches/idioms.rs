//! Times kernels that use std's iterators and slices against the same loops written by hand. `QUADRILLE_DEVICE` chooses
//! the device. The benchmark fails if the two forms give different results, or if an idiom takes much longer.

use std::process::ExitCode;

use quadrille::prelude::*;
use quadrille::{Layout, Result};

use self::side_by_side::compare;

mod side_by_side;

const ROWS: usize = 4096;
const COLUMNS: usize = 96;
/// The most time that an idiom may take, as a multiple of the loop's time.
const TARGET: f64 = 1.25;

type Kernel = fn(&Device, &Array<f32, 2>, &mut Array<f32>) -> Result<()>;

/// Makes two kernels from the two ways to compute a number from the row `$row`, which has `$n` items.
macro_rules! pairs {
    (|$row:ident, $n:ident| $($name:literal: $idiom:block $by_hand:block)*) => {
        [$(($name, [pairs!(@kernel $row $n $idiom), pairs!(@kernel $row $n $by_hand)])),*]
    };
    (@kernel $row:ident $n:ident $body:block) => {{
        #[kernel]
        #[allow(unused_variables, reason = "an idiom seldom needs the length")]
        fn each_row(rows: &Array<f32, 2>, out: &mut Array<f32>) {
            for (i, out) in out.iter_mut().enumerate() {
                let $row = rows.row(i);
                let $n = $row.len();
                *out = $body;
            }
        }
        (|device, rows, out| each_row(device, rows, out)) as Kernel
    }};
}

fn kernels() -> [(&'static str, [Kernel; 2]); 8] {
    pairs! { |row, n|
        "zip": { row.iter().zip(row.iter().rev()).map(|(a, b)| a * b).sum() } {
            let mut sum = 0.0;
            for k in 0..n {
                sum += row[k] * row[n - 1 - k];
            }
            sum
        }
        "filter": { row.iter().filter(|x| **x > 0.5).map(|x| x.sqrt()).sum() } {
            let mut sum = 0.0;
            for k in 0..n {
                if row[k] > 0.5 {
                    sum += row[k].sqrt();
                }
            }
            sum
        }
        "windows": { row.windows(2).map(|pair| (pair[1] - pair[0]).abs()).sum() } {
            let mut sum = 0.0;
            for k in 1..n {
                sum += (row[k] - row[k - 1]).abs();
            }
            sum
        }
        "chunks_exact": { row.chunks_exact(3).map(|v| Vec3::from_slice(v).length()).fold(0.0, f32::max) } {
            let mut longest = 0.0f32;
            for k in 0..n / 3 {
                longest = longest.max(vec3(row[3 * k], row[3 * k + 1], row[3 * k + 2]).length());
            }
            longest
        }
        "flat_map": { (0..n / 8).flat_map(|a| (0..8).map(move |b| row[a] * row[n - 1 - b])).sum() } {
            let mut sum = 0.0;
            for a in 0..n / 8 {
                for b in 0..8 {
                    sum += row[a] * row[n - 1 - b];
                }
            }
            sum
        }
        "min_by": { row.iter().enumerate().min_by(|a, b| a.1.total_cmp(b.1)).map_or(0, |(at, _)| at) as f32 } {
            let mut at = 0;
            let mut least = f32::INFINITY;
            for k in 0..n {
                if row[k].total_cmp(&least).is_lt() {
                    at = k;
                    least = row[k];
                }
            }
            at as f32
        }
        "position": { row.iter().position(|x| *x > 0.99).unwrap_or(n) as f32 } {
            let mut at = n;
            for k in 0..n {
                if row[k] > 0.99 {
                    at = k;
                    break;
                }
            }
            at as f32
        }
        "take_while": { row.iter().skip(1).take_while(|x| **x < 0.99).sum() } {
            let mut sum = 0.0;
            for k in 1..n {
                if row[k] >= 0.99 {
                    break;
                }
                sum += row[k];
            }
            sum
        }
    }
}

fn main() -> Result<ExitCode> {
    let device = Device::from_env()?;
    let mut random = fastrand::Rng::with_seed(1);
    let mut worst = 0.0f64;
    for (name, layout) in [("row-major", Layout::row_major()), ("column-major", Layout::column_major())] {
        let rows = Array::from_fn_with_layout(&device, [ROWS + 8, COLUMNS], layout, |_| random.f32())?;
        for (idiom, [with_std, by_hand]) in kernels() {
            let mut first = Array::zeros(&device, [ROWS])?;
            let mut second = Array::zeros(&device, [ROWS])?;
            let [own, plain, ratio] =
                compare([&mut || with_std(&device, &rows, &mut first).and_then(|()| device.sync()), &mut || {
                    by_hand(&device, &rows, &mut second).and_then(|()| device.sync())
                }])?;
            assert!(first.to_vec()? == second.to_vec()?, "{idiom} gives other results than its loop");
            println!("{device}, {name}: `{idiom}` takes {own:.3} ms, and its loop {plain:.3} ms: {ratio:.2}x");
            worst = worst.max(ratio);
        }
    }
    Ok(if worst <= TARGET { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
