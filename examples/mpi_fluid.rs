//! Splits a fluid's grid over MPI ranks. The fluid is a lattice Boltzmann model of Taylor-Green vortices.

use std::f32::consts::TAU;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use quadrille::mpi::{self, Reduction, Slab, World};
use quadrille::prelude::*;
use quadrille::{Layout, Result};

/// The steps from a cell to its neighbours, and the share of a fluid at rest that moves along each.
const STEPS: [[i32; 2]; 9] = [[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1], [1, 1], [-1, 1], [-1, -1], [1, -1]];
const WEIGHTS: [f32; 9] =
    [4.0 / 9.0, 1.0 / 9.0, 1.0 / 9.0, 1.0 / 9.0, 1.0 / 9.0, 1.0 / 36.0, 1.0 / 36.0, 1.0 / 36.0, 1.0 / 36.0];
const VISCOSITY: f32 = 0.1;
const SPEED: f32 = 0.02;

/// How much fluid moves along each of the `STEPS`.
type Cell = [f32; 9];

/// Simulates vortices in a periodic box, and checks the result against one process and against theory.
#[derive(Parser)]
#[command(name = "mpi_fluid")]
struct Options {
    /// The cells along a side of the box
    #[arg(long, default_value_t = 256, value_parser = clap::value_parser!(u32).range(16..))]
    side: u32,
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(2..))]
    steps: u32,
    /// Only measures the speed
    #[arg(long)]
    no_checks: bool,
}

#[func]
fn direction(k: usize) -> Vec2 {
    IVec2::from_array(STEPS[k]).as_vec2()
}

/// Returns a cell's density and velocity.
#[func]
fn moments(cell: Cell) -> (f32, Vec2) {
    let density: f32 = cell.iter().sum();
    (density, (0..9).map(|k| direction(k) * cell[k]).sum::<Vec2>() / density)
}

#[func]
fn equilibrium(density: f32, velocity: Vec2) -> Cell {
    std::array::from_fn(|k| {
        let along = 3.0 * direction(k).dot(velocity);
        WEIGHTS[k] * density * (1.0 + along + 0.5 * along * along - 1.5 * velocity.length_squared())
    })
}

/// Fills a part of the box. Row 1 of `grid` is the row `first` of the box, as row 0 is the halo.
#[kernel]
fn start(grid: &mut Array<Cell, 2>, first: usize) {
    let side = grid.shape()[1];
    for [row, column] in ndrange(grid.shape()) {
        let (sin_x, cos_x) = (TAU * ((first + row + side - 1) % side) as f32 / side as f32).sin_cos();
        let (sin_y, cos_y) = (TAU * column as f32 / side as f32).sin_cos();
        grid[[row, column]] = equilibrium(1.0, SPEED * vec2(sin_x * cos_y, -cos_x * sin_y));
    }
}

/// Streams and collides the rows `first..end`.
#[kernel]
fn advance(grid: &Array<Cell, 2>, next: &mut Array<Cell, 2>, first: usize, end: usize) {
    let side = grid.shape()[1];
    for [row, column] in ndrange([first..end, 0..side]) {
        let rows = [row + 1, row, row - 1];
        let columns =
            [if column + 1 == side { 0 } else { column + 1 }, column, if column == 0 { side - 1 } else { column - 1 }];
        let cell: Cell =
            std::array::from_fn(|k| grid[[rows[(STEPS[k][0] + 1) as usize], columns[(STEPS[k][1] + 1) as usize]]][k]);
        let (density, velocity) = moments(cell);
        let settled = equilibrium(density, velocity);
        next[[row, column]] = std::array::from_fn(|k| cell[k] + (settled[k] - cell[k]) / (3.0 * VISCOSITY + 0.5));
    }
}

/// Fills the halos of a grid that has the whole box.
#[kernel]
fn wrap(grid: &mut Array<Cell, 2>) {
    let side = grid.shape()[1];
    for column in 0..side {
        grid[[0, column]] = grid[[side, column]];
        grid[[side + 1, column]] = grid[[1, column]];
    }
}

/// Returns two grids of so many rows. The first has the box from its row `first` on.
fn grids(device: &Device, rows: usize, side: usize, first: usize) -> Result<[Array<Cell, 2>; 2]> {
    let mut grid = Array::zeros_with_layout(device, [rows, side], Layout::row_major().planar())?;
    start(device, &mut grid, first)?;
    Ok([grid.try_clone()?, grid])
}

/// Simulates this rank's slab. Returns the whole box on rank 0.
fn simulate_together(world: &World, device: &Device, side: usize, steps: u32) -> Result<Option<Array<Cell, 2>>> {
    let slab = Slab::new(world, side, 1)?.periodic();
    let last = slab.owned().len();
    let [mut grid, mut next] = grids(device, slab.local_rows(), side, slab.owned().start)?;
    let mut clock = Instant::now();
    for step in 0..steps {
        slab.exchange(&mut grid, |grid| advance(device, grid, &mut next, 2, last))?;
        advance(device, &grid, &mut next, 1, 2)?;
        advance(device, &grid, &mut next, last, last + 1)?;
        std::mem::swap(&mut grid, &mut next);
        // The first step compiles the kernels.
        if step == 0 {
            world.all_reduce_value(0u32, Reduction::Sum)?;
            clock = Instant::now();
        }
    }
    device.sync()?;
    let seconds = world.all_reduce_value(clock.elapsed().as_secs_f64(), Reduction::Max)?;
    if world.rank() == 0 {
        println!(
            "speed     {:.1} million cell steps a second",
            (side * side) as f64 * f64::from(steps - 1) / seconds / 1e6
        );
    }
    slab.gather(&grid)
}

/// Simulates the whole box with no MPI.
fn simulate_alone(device: &Device, side: usize, steps: u32) -> Result<Vec<Cell>> {
    let [mut grid, mut next] = grids(device, side + 2, side, 0)?;
    for _ in 0..steps {
        wrap(device, &mut grid)?;
        advance(device, &grid, &mut next, 1, side + 1)?;
        std::mem::swap(&mut grid, &mut next);
    }
    grid.read_range(1..=side)
}

fn main() -> ExitCode {
    let Options { side, steps, no_checks } = Options::parse();
    let side = side as usize;
    mpi::run(|world| {
        let device = world.device()?;
        println!("device    rank {} of {} has {device}", world.rank(), world.size());
        let Some(whole) = simulate_together(world, &device, side, steps)?.filter(|_| !no_checks) else { return Ok(()) };
        let cells = whole.to_vec()?;
        let bits = |cells: &[Cell]| cells.as_flattened().iter().map(|own| own.to_bits()).collect::<Vec<_>>();
        if bits(&cells) != bits(&simulate_alone(&device, side, steps)?) {
            return Err("the grid has other bits than in one process".into());
        }
        println!("ok        the grid has the same bits as in one process");

        let squares: f64 = cells.iter().map(|&cell| f64::from(moments(cell).1.length_squared())).sum();
        let speed = (2.0 * squares / cells.len() as f64).sqrt() as f32;
        let expected = SPEED * (-2.0 * VISCOSITY * (TAU / side as f32).powi(2) * steps as f32).exp();
        if (speed - expected).abs().total_cmp(&(0.03 * SPEED)).is_gt() {
            return Err(format!("the vortices have the speed {speed}, but theory gives {expected}").into());
        }
        println!("ok        the vortices have slowed to {speed:.5}, where theory gives {expected:.5}");
        Ok(())
    })
}
