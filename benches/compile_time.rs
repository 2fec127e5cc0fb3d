//! Shows that compile time grows in step with a kernel. It fails if ten times the size takes more than 12 times as long,
//! or if a kernel takes more than 5 s. Its arguments, if there are any, are parts of the names of the rows to time.

use std::process::ExitCode;
use std::time::Instant;

use quadrille::Result;
use quadrille::prelude::*;

/// A call chain as deep as the type.
#[func]
trait Chain {
    fn step(x: f32) -> f32;
}

#[func]
impl Chain for () {
    fn step(x: f32) -> f32 {
        x
    }
}

#[func]
impl<Inner: Chain> Chain for (Inner,) {
    fn step(x: f32) -> f32 {
        let next = Inner::step(x * 0.5 + 1.0);
        if next > x { next.sqrt() } else { next - x }
    }
}

type Four<T> = ((((T,),),),);
type Sixteen<T> = Four<Four<Four<Four<T>>>>;
type FortyEight<T> = Sixteen<Sixteen<Sixteen<T>>>;

#[kernel]
fn chain<C: Chain>(x: &mut Array<f32>) {
    for i in 0..x.len() {
        x[i] = C::step(x[i]);
    }
}

#[kernel]
fn local_array<const N: usize>(x: &mut Array<f32>) {
    for i in 0..x.len() {
        let mut items = [x[i]; N];
        for k in 1..N {
            items[k] += items[k - 1] * 0.5;
        }
        let copy = items;
        x[i] = copy[i % N];
    }
}

#[kernel]
fn compare<const N: usize>(x: &mut Array<f32>, rows: &Array<[u32; N]>) {
    for i in 0..x.len() {
        x[i] = (rows[i] == rows[0]) as u32 as f32;
    }
}

#[kernel]
fn long_argument<const N: usize>(x: &mut Array<f32>, table: [f32; N]) {
    for i in 0..x.len() {
        x[i] = table[i % N];
    }
}

#[kernel]
fn gathers<const N: usize>(x: &mut Array<f32>, table: &Array<f32>, keys: &Array<u32>) {
    for i in 0..x.len() {
        let mut sum = 0.0;
        #[unroll]
        for k in 0..N {
            sum += table[keys[i] as usize + 7 * k];
        }
        x[i] = sum;
    }
}

#[kernel]
fn many_arrays<const N: usize>(x: &mut Array<f32>, tables: &[Array<f32>; N]) {
    for i in 0..x.len() {
        x[i] = tables[i % N][i];
    }
}

#[kernel]
fn print<const N: usize>(x: &mut Array<f32>, rows: &Array<[f32; N]>) {
    for i in 0..x.len() {
        if x[i] > 1.0 {
            println!("{:?}", rows[i]);
        }
    }
}

#[kernel]
fn product<const N: usize>(x: &mut Array<f32>, matrices: &mut Array<Matrix<f32, N, N>>) {
    for i in 0..x.len() {
        matrices[i] = matrices[i] * matrices[i];
    }
}

#[kernel]
fn unrolled<const N: usize>(x: &mut Array<f32>) {
    for i in 0..x.len() {
        let mut value = x[i];
        #[unroll]
        for k in 0..N {
            value = value * 0.5 + k as f32;
        }
        x[i] = value;
    }
}

const LEN: usize = 64;
const MOST_RATIO: f64 = 12.0;
const MOST_SECONDS: f64 = 5.0;

type Launch = fn(&Device, &mut Array<f32>) -> Result<()>;

/// Makes a row: a name, and a launch at two sizes. In the launch, the size is `$n`.
macro_rules! row {
    ($name:literal, $n:ident in [$($size:literal),*], $launch:expr) => {
        ($name, [$({ const $n: usize = $size; ($n, $launch) }),*])
    };
}

/// Returns the seconds of a first launch on a new device.
fn compile_time(launch: Launch) -> Result<f64> {
    let device = Device::open("cpu")?;
    let mut x = Array::zeros(&device, [LEN])?;
    let start = Instant::now();
    launch(&device, &mut x).map(|()| start.elapsed().as_secs_f64())
}

/// Returns the least time of each, in turns that take about a second in all.
fn side_by_side(first: Launch, second: Launch) -> Result<[f64; 2]> {
    let start = Instant::now();
    let mut least = [f64::INFINITY; 2];
    while start.elapsed().as_secs() == 0 {
        least = [least[0].min(compile_time(first)?), least[1].min(compile_time(second)?)];
    }
    Ok(least)
}

/// Returns the side of a cube that has this `volume`.
const fn side(volume: usize) -> usize {
    let mut side = 1;
    while side * side * side < volume {
        side += 1;
    }
    side
}

fn zeros<T: KernelValue>(device: &Device) -> Array<T> {
    Array::zeros(device, [LEN]).expect("the array is small")
}

fn main() -> Result<ExitCode> {
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("QUADRILLE_CACHE", "off") };
    let rows: [(&str, [(usize, Launch); 2]); 11] = [
        (
            "a chain of calls",
            [(16, |on, x| chain::<Sixteen<()>>(on, x)), (96, |on, x| chain::<FortyEight<FortyEight<()>>>(on, x))],
        ),
        row!("a short local array", N in [6, 64], |on, x| local_array::<N>(on, x)),
        row!("a long local array", N in [819, 8192], |on, x| local_array::<N>(on, x)),
        row!("`==` of arrays", N in [409, 4096], |on, x| compare::<N>(on, x, &zeros(on))),
        row!("a long argument", N in [409, 4096], |on, x| long_argument(on, x, [0.0; N])),
        row!("unrolled gathers", N in [30, 300], |on, x| {
            gathers::<N>(on, x, &Array::zeros(on, [7 * N])?, &zeros(on))
        }),
        row!("an array of arrays", N in [12, 128], |on, x| many_arrays(on, x, &[(); N].map(|()| zeros(on)))),
        row!("a print", N in [1638, 16_384], |on, x| print::<N>(on, x, &zeros(on))),
        // The size of a product is the number of its multiply-adds.
        row!("a product of matrices", N in [125, 1728], |on, x| product::<{ side(N) }>(on, x, &mut zeros(on))),
        row!("a product of large matrices", N in [2197, 262_144], |on, x| product::<{ side(N) }>(on, x, &mut zeros(on))),
        row!("an unrolled multiply-add", N in [1638, 16_384], |on, x| unrolled::<N>(on, x)),
    ];
    let wanted: Vec<String> = std::env::args().skip(1).filter(|part| part != "--bench").collect();
    let mut code = ExitCode::SUCCESS;
    for (name, [(few, small), (many, large)]) in rows {
        if !wanted.is_empty() && !wanted.iter().any(|part| name.contains(part)) {
            continue;
        }
        let [small, large] = side_by_side(small, large)?;
        let ratio = large / small;
        let misses = ratio > MOST_RATIO * many as f64 / few as f64 / 10.0 || large > MOST_SECONDS;
        let mark = if misses { "!" } else { "" };
        println!("{name:<28}{few:>5}: {small:6.3} s {many:>6}: {large:6.3} s {ratio:6.1}x{mark}");
        code = if misses { ExitCode::FAILURE } else { code };
    }
    Ok(code)
}
