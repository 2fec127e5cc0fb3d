//! The library's algorithms and its Hessian solve have derivatives.

use quadrille::algorithms::{self, HashGrid, RadixSort, Scan, Select};
use quadrille::hessian::{Solver, Systems};
use quadrille::prelude::*;

use super::noise;

launches_agree!(reductions_and_scans, noise(30, 70), |on, x, y| {
    #[kernel]
    fn combine(x: &mut Array<f64>, results: &[Array<f64>; 3]) {
        for i in 0..x.len() {
            x[i] = x[i] * results[0][0] + results[1][0] * results[2][0];
        }
    }

    let mut results = [(); 3].map(|()| Array::zeros(x.device(), [1]).unwrap());
    algorithms::sum(on, x, &mut results[0])?;
    algorithms::min(on, x, &mut results[1])?;
    algorithms::max(on, x, &mut results[2])?;
    combine(on, x, &results)?;
    let mut scan = Scan::new(x.device())?;
    scan.inclusive(on, x, y)?;
    scan.exclusive_in_place(on, x)
});

launches_agree!(sorts_and_selections, noise(31, 40), |on, x, y| {
    #[kernel]
    fn prepare(x: &Array<f64>, keys: &mut Array<f32>, flags: &mut Array<bool>) {
        for i in 0..x.len() {
            (keys[i], flags[i]) = (x[i] as f32, x[i] > -0.3);
        }
    }

    let device = &x.device().clone();
    let mut keys = Array::zeros(device, x.shape())?;
    let mut flags = Array::zeros(device, x.shape())?;
    prepare(on, x, &mut keys, &mut flags)?;
    RadixSort::new(device, x.len())?.sort_by_key(on, &mut keys, x)?;
    Select::new(device)?.flagged(on, x, &flags, y, &mut Array::zeros(device, [1])?)
});

launches_agree!(neighbours_in_a_grid, noise(32, 24), |on, x, y| {
    #[kernel]
    fn place(x: &Array<f64>, points: &mut Array<Vec3>) {
        for i in 0..x.len() {
            points[i] = vec3(x[i] as f32, 0.0, 0.0);
        }
    }

    #[kernel]
    fn density(grid: &HashGrid, points: &Array<Vec3>, x: &Array<f64>, y: &mut Array<f64>) {
        for i in 0..x.len() {
            grid.for_each_within(points[i], 0.3, |j, _| y[i] += (x[i] - x[j]).cos());
        }
    }

    let mut points = Array::zeros(x.device(), x.shape())?;
    let mut grid = HashGrid::new(x.device(), x.len())?;
    place(on, x, &mut points)?;
    grid.build(on, &points, 0.3)?;
    density(on, &grid, &points, x, y)
});

launches_agree!(the_batched_hessian_solve, noise(33, 36), |on, x, y| {
    #[kernel]
    fn pose(x: &Array<f64>, matrices: &mut [Array<f64, 3>; 2], vectors: &mut [Array<f64, 2>; 2]) {
        for [env, i, j] in ndrange([2, 3, 3]) {
            let own = x[env * 9 + i * 3 + j];
            matrices[0][[env, i, j]] = own + if i == j { 4.0 } else { 0.0 };
            matrices[1][[env, i, j]] = x[18 + env * 9 + i * 3 + j];
            if j < 2 {
                vectors[j][[env, i]] = own * own + 0.5;
            }
        }
    }

    #[kernel]
    fn hand_over(solution: &Array<f64, 2>, y: &mut Array<f64>) {
        for [env, i] in ndrange([2, 3]) {
            y[env * 3 + i] = solution[[env, i]];
        }
    }

    let device = x.device();
    let mut matrices = [(); 2].map(|()| Array::zeros(device, [2, 3, 3]).unwrap());
    let mut vectors = [(); 2].map(|()| Array::zeros(device, [2, 3]).unwrap());
    let mut solution = Array::zeros(device, [2, 3])?;
    pose(on, x, &mut matrices, &mut vectors)?;
    let systems = Systems { mass: &matrices[0], jacobian: &matrices[1], weights: &vectors[0], b: &vectors[1] };
    let mut solver = Solver::new(device, 2, 3)?;
    let mut status = Array::zeros(device, [2])?;
    solver.solve(on, &systems, &mut solution, &mut status)?;
    let first = solution.try_clone()?;
    solver.solve(on, &Systems { b: &first, ..systems }, &mut solution, &mut status)?;
    hand_over(on, &solution, y)
});
