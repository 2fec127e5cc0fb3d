//! Shows that compile time grows about in step with a kernel. It fails if twice the size takes
//! three times as long.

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

type Launch = fn(&Device, &mut Array<f32>) -> Result<()>;

/// A first launch on a new device, in milliseconds.
fn compile_time(launch: Launch) -> Result<f64> {
    let device = Device::open("cpu")?;
    let mut x = Array::zeros(&device, [8])?;
    let start = Instant::now();
    launch(&device, &mut x).map(|()| start.elapsed().as_secs_f64() * 1e3)
}

/// The least time of each in seven turns.
fn side_by_side(first: Launch, second: Launch) -> Result<(f64, f64)> {
    (0..7).try_fold((f64::INFINITY, f64::INFINITY), |least, _| {
        Ok((least.0.min(compile_time(first)?), least.1.min(compile_time(second)?)))
    })
}

fn main() -> Result<ExitCode> {
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("QUADRILLE_CACHE", "off") };
    let pairs: [(&str, Launch, Launch); 4] = [
        (
            "call chain of 48",
            |on, x| chain::<FortyEight<()>>(on, x),
            |on, x| chain::<FortyEight<FortyEight<()>>>(on, x),
        ),
        ("local array of 32", |on, x| local_array::<32>(on, x), |on, x| local_array::<64>(on, x)),
        ("local array of 128", |on, x| local_array::<128>(on, x), |on, x| local_array::<256>(on, x)),
        ("local array of 4096", |on, x| local_array::<4096>(on, x), |on, x| local_array::<8192>(on, x)),
    ];
    let mut code = ExitCode::SUCCESS;
    for (name, single, double) in pairs {
        let (single, double) = side_by_side(single, double)?;
        println!("{name:<22}{single:6.1} ms to compile, and {:.2}x that at twice the size", double / single);
        if double >= 3.0 * single {
            code = ExitCode::FAILURE;
        }
    }
    Ok(code)
}
