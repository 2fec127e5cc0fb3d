//! Times kernels that do not suit vectors, on default layouts, with the mapping that the compiler picks
//! and as scalar code. It fails if that choice ever loses more than 10%.

use std::process::ExitCode;
use std::time::Instant;

use quadrille::Result;
use quadrille::prelude::*;

const SIDE: usize = 500;
const LEN: usize = SIDE * SIDE;
const MOST_LOSS: f64 = 1.1;

#[derive(Clone, Copy, KernelValue)]
struct Body {
    position: Vec3,
    velocity: Vec3,
    mass: f64,
    alive: bool,
}

#[derive(KernelArgs)]
struct Data {
    /// Each is less than `LEN`.
    random: Array<u32>,
    x: Array<f32>,
    y: Array<f32>,
    a: Array<f32, 2>,
    b: Array<f32, 2>,
    words: Array<u64>,
    bytes: Array<u8>,
    bodies: Array<Body>,
}

type Launch = fn(&Device, &mut Data) -> Result<()>;

macro_rules! kernels {
    ($(fn $name:ident($data:ident) $body:block)*) => {
        $(#[kernel(fast_math)]
        fn $name($data: &mut Data) $body)*
        const KERNELS: &[(&str, Launch)] = &[$((stringify!($name), |device, data| $name(device, data))),*];
    };
}

kernels! {
    fn gather(d) {
        for i in 0..d.x.len() {
            d.y[i] = d.x[d.random[i] as usize];
        }
    }

    fn histogram(d) {
        for i in 0..d.x.len() {
            d.y[d.random[i] as usize % 256] += d.x[i];
        }
    }

    fn sparse_rows(d) {
        for row in 0..d.x.len() / 16 {
            let mut sum = 0.0;
            for k in 16 * row..16 * row + d.random[row] as usize % 17 {
                sum += d.x[k] * d.x[d.random[k] as usize];
            }
            d.y[row] = sum;
        }
    }

    fn binary_search(d) {
        for i in 0..d.x.len() / 8 {
            let mut low = 0;
            let mut high = d.x.len();
            while low < high {
                let middle = (low + high) / 2;
                if d.x[middle] < d.random[i] as f32 { low = middle + 1 } else { high = middle }
            }
            d.words[i] = low as u64;
        }
    }

    fn mix_words(d) {
        for i in 0..d.words.len() {
            let word = (d.words[i] ^ i as u64).wrapping_mul(0xBF58_476D_1CE4_E5B9);
            d.words[i] = (word ^ word >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        }
    }

    fn remainders(d) {
        for i in 0..d.words.len() {
            d.words[i] = (i as u64 * 7919) % (u64::from(d.random[i]) + 1) + d.words[i] / 10;
        }
    }

    fn transpose(d) {
        for [i, j] in ndrange(d.b.shape()) {
            d.b[[i, j]] = d.a[[j, i]];
        }
    }

    fn row_products(d) {
        for i in 0..d.a.shape()[0] {
            let mut sum = 0.0;
            for j in 0..d.a.shape()[1] {
                sum += d.a[[i, j]] * d.x[j];
            }
            d.y[i] = sum;
        }
    }

    fn running_sums(d) {
        for i in 0..d.a.shape()[0] {
            let mut sum = 0.0;
            for j in 0..d.a.shape()[1] {
                sum += d.a[[i, j]];
                d.b[[i, j]] = sum;
            }
        }
    }

    fn short_rows(d) {
        for [i, k] in ndrange([d.x.len() / 3, d.a.shape()[0].min(3)]) {
            d.y[3 * i + k] = d.x[3 * i + k] * d.x[i];
        }
    }

    fn sort_each(d) {
        for i in 0..d.x.len() / 32 {
            let mut items = [0; 24];
            for k in 0..24 {
                let item = d.random[32 * i + k];
                let mut at = k;
                while at > 0 && items[at - 1] > item {
                    items[at] = items[at - 1];
                    at -= 1;
                }
                items[at] = item;
            }
            d.words[i] = items[12].into();
        }
    }

    fn rare_work(d) {
        for i in 0..d.x.len() {
            if d.random[i] % 64 == 0 {
                for k in 0..32 {
                    d.y[i] += d.x[d.random[(i + k) % LEN] as usize];
                }
            }
        }
    }

    fn some_bytes(d) {
        for i in 0..d.bytes.len() {
            if d.random[i] & 15 != 0 {
                d.bytes[i] = d.bytes[i].wrapping_mul(3) ^ 1;
            }
        }
    }

    fn move_bodies(d) {
        for i in 0..d.bodies.len() {
            let body = &mut d.bodies[i];
            if !body.alive {
                body.position += body.velocity * (body.mass as f32);
            }
        }
    }
}

fn open(spec: &str) -> Result<(Device, Data)> {
    let device = Device::open(spec)?;
    let mut random = fastrand::Rng::with_seed(1);
    let data = Data {
        random: Array::from_fn(&device, [LEN], |_| random.u32(..LEN as u32))?,
        x: Array::from_fn(&device, [LEN], |[i]| i as f32)?,
        y: Array::zeros(&device, [LEN])?,
        a: Array::full(&device, [SIDE, SIDE], 1.0)?,
        b: Array::zeros(&device, [SIDE, SIDE])?,
        words: Array::zeros(&device, [LEN])?,
        bytes: Array::zeros(&device, [LEN])?,
        bodies: Array::zeros(&device, [LEN / 4])?,
    };
    Ok((device, data))
}

fn main() -> Result<ExitCode> {
    let mut sides = [open("cpu,threads=1")?, open("cpu,threads=1,simd=off")?];
    let mut code = ExitCode::SUCCESS;
    for (name, launch) in KERNELS {
        let mut ratios = Vec::new();
        for _ in 0..101 {
            let [chosen, scalar] = sides.each_mut().map(|(device, data)| {
                let start = Instant::now();
                launch(device, data).map(|()| start.elapsed().as_secs_f64())
            });
            ratios.push(scalar? / chosen?);
        }
        ratios.sort_by(f64::total_cmp);
        let ratio = ratios[ratios.len() / 2];
        println!("{name:<22}{ratio:6.2}x as fast as scalar code");
        if ratio * MOST_LOSS < 1.0 {
            code = ExitCode::FAILURE;
        }
    }
    Ok(code)
}
