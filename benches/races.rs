//! Times what safety from races and repeatable results cost. `QUADRILLE_DEVICE` chooses the device.
//!
//! - The coloured edges of a mesh are relaxed through an index array, with the run-time check and with `#[independent]`.
//!   The benchmark fails if the check makes that take more than twice as long.
//! - Floats are scattered into a small array and into a large one, by default and with `deterministic=on`.

use std::process::ExitCode;

use quadrille::Result;
use quadrille::prelude::*;

use self::side_by_side::compare;

mod side_by_side;

/// The mesh is a square of this many vertices a side.
const SIDE: usize = 512;
const UPDATES: usize = 1 << 20;
const TARGET: f64 = 2.0;

/// Moves the ends of an edge towards a distance of 1.
#[func]
fn relax_edge([a, b]: [u32; 2], x: &mut Array<Vec3>) {
    let (a, b) = (a as usize, b as usize);
    let along = x[b] - x[a];
    let length = along.length();
    let pull = along * (0.5 * (length - 1.0) / length);
    x[a] += pull;
    x[b] -= pull;
}

#[kernel]
fn relax(edges: &Array<[u32; 2]>, x: &mut Array<Vec3>) {
    for e in 0..edges.len() {
        relax_edge(edges[e], x);
    }
}

#[kernel]
fn relax_on_trust(edges: &Array<[u32; 2]>, x: &mut Array<Vec3>) {
    #[independent]
    for e in 0..edges.len() {
        relax_edge(edges[e], x);
    }
}

#[kernel]
fn scatter(keys: &Array<u32>, values: &Array<f32>, sums: &mut Array<f32>) {
    for i in 0..keys.len() {
        sums[keys[i] as usize] += values[i].sin();
    }
}

/// Returns the edges of a triangulated square, in six colours.
fn colours() -> Vec<Vec<[u32; 2]>> {
    let colour = |([down, across], parity): ([usize; 2], usize)| {
        let starts =
            ndrange([SIDE - down, SIDE - across]).filter(|[i, j]| (if down == 1 { i } else { j }) % 2 == parity);
        starts.map(|[i, j]| [i * SIDE + j, (i + down) * SIDE + j + across].map(|end| end as u32)).collect()
    };
    [[0, 1], [1, 0], [1, 1]].into_iter().flat_map(|step| [(step, 0), (step, 1)]).map(colour).collect()
}

fn cost_of_the_check(device: &Device) -> Result<f64> {
    let colours =
        colours().iter().map(|edges| Array::from_slice(device, [edges.len()], edges)).collect::<Result<Vec<_>>>()?;
    let start = || {
        Array::from_fn(device, [SIDE * SIDE], |[k]| vec3((k / SIDE) as f32, (k % SIDE) as f32, (k % 7) as f32 * 0.1))
    };
    let [mut checked, mut trusted] = [start()?, start()?];
    let [with, without, ratio] = compare([
        &mut || colours.iter().try_for_each(|edges| relax(device, edges, &mut checked)).and_then(|()| device.sync()),
        &mut || {
            colours
                .iter()
                .try_for_each(|edges| relax_on_trust(device, edges, &mut trusted))
                .and_then(|()| device.sync())
        },
    ])?;
    assert!(checked.to_vec()? == trusted.to_vec()?);
    println!(
        "{device}: relaxing edges takes {with:.2} ms with the check and {without:.2} ms without: {ratio:.2}x (at most {TARGET}x)"
    );
    Ok(ratio)
}

fn cost_of_determinism(device: &Device, len: usize) -> Result<()> {
    let spec = std::env::var("QUADRILLE_DEVICE").unwrap_or(device.to_string());
    let job = |device: Device| -> Result<_> {
        let keys =
            Array::from_fn(&device, [UPDATES], |[i]| ((i.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % len) as u32)?;
        let values = Array::from_fn(&device, [UPDATES], |[i]| (i % 1000) as f32)?;
        let mut sums = Array::zeros(&device, [len])?;
        Ok(move || scatter(&device, &keys, &values, &mut sums).and_then(|()| device.sync()))
    };
    let [exact, usual, ratio] =
        compare([&mut job(Device::open(&format!("{spec},deterministic=on"))?)?, &mut job(device.clone())?])?;
    println!(
        "{device}: a scatter into {len} floats takes {exact:.2} ms with deterministic=on and {usual:.2} ms without: {ratio:.2}x"
    );
    Ok(())
}

fn main() -> Result<ExitCode> {
    let device = Device::from_env()?;
    let ratio = cost_of_the_check(&device)?;
    [1 << 12, 1 << 24].into_iter().try_for_each(|len| cost_of_determinism(&device, len))?;
    Ok(if ratio <= TARGET { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
