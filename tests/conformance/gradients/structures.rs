//! Derivatives pass through meshes, neighbours, sparse matrices, solves and sparse grids.

use quadrille::geometry::{Mesh, Neighbours};
use quadrille::prelude::*;
use quadrille::sparse::{Jacobi, Solver, SparseGrid, SparseMatrix};

use super::noise;

#[kernel]
fn gather(x: &Array<f64>, points: &mut Array<DVec3>) {
    for i in 0..points.len() {
        points[i] = DVec3::from_slice(&x[3 * i..3 * i + 3]);
    }
}

launches_agree!(queries_of_a_mesh_and_of_neighbours, noise(60, 24), |on, x, y| {
    #[kernel]
    fn query(mesh: &Mesh<f64>, neighbours: &Neighbours<f64>, points: &Array<DVec3>, y: &mut Array<f64>) {
        for i in 4..8 {
            let point = 0.5 * points[i];
            let closest = mesh.signed_distance(point, 9.0).unwrap();
            y[i] = closest.distance + closest.position.x * closest.normal.y;
            let middle = 0.25 * (points[0] + points[1] + points[2] + points[3]);
            let hit = mesh.cast_ray(middle, point, 1e9).unwrap();
            y[4 + i] = hit.distance + hit.barycentric.x * hit.normal.z;
            let mut sum = 0.0;
            neighbours.for_each_within(point, 1.0, |_, other| sum += (-other.distance_squared(point)).exp());
            let mut nearest = [(0, 0.0); 2];
            neighbours.nearest(point, 9.0, &mut nearest);
            y[8 + i] = sum + nearest[1].1;
        }
    }

    let device = &x.device().clone();
    let mut points = Array::zeros(device, [8])?;
    let mut mesh = Mesh::new(device, &points, &array(device, &[[0, 2, 1], [0, 1, 3], [1, 2, 3], [2, 0, 3]]))?;
    let mut neighbours = Neighbours::new(device, 8)?;
    neighbours.build(device, &points)?;
    gather(on, x, &mut points)?;
    mesh.refit(on, &points)?;
    neighbours.refit(on, &points)?;
    query(on, &mesh, &neighbours, &points, y)
});

launches_agree!(a_sparse_product_and_a_solve, noise(61, 9), |on, x, y| {
    #[kernel]
    fn pose(x: &Array<f64>, values: &mut Array<f64>, b: &mut Array<f64>) {
        for k in 0..9 {
            values[k] = x[k] + if k < 3 { 4.0 } else { 0.0 };
            b[k % 3] += x[k] * x[k];
        }
    }

    #[kernel]
    fn hand_over(solution: &Array<f64>, product: &Array<f64>, y: &mut Array<f64>) {
        for k in 0..3 {
            (y[k], y[3 + k]) = (solution[k], product[k]);
        }
    }

    let device = &x.device().clone();
    let mut values = Array::zeros(device, [9])?;
    let [mut b, mut solution, mut product] = [(); 3].map(|()| Array::zeros(device, [3]).unwrap());
    let mut a = SparseMatrix::new(device, [3, 3], 9)?;
    a.assemble(
        device,
        &array(device, &[0, 1, 2, 0, 0, 1, 2, 2, 2]),
        &array(device, &[0, 1, 2, 1, 1, 2, 0, 1, 2]),
        &values,
    )?;
    let mut jacobi = Jacobi::new(device, 3)?;
    pose(on, x, &mut values, &mut b)?;
    a.refill(on, &values)?;
    jacobi.update(on, &a)?;
    Solver::bicgstab(device, 3)?.with_tolerance(1e-14)?.with_max_rounds(5).solve(on, &a, &jacobi, &b, &mut solution)?;
    a.multiply_transposed(on, &solution, &mut product)?;
    hand_over(on, &solution, &product, y)
});

launches_agree!(sums_in_a_sparse_grid, noise(62, 12), |on, x, y| {
    #[kernel]
    fn smooth(grid: &mut SparseGrid<f64, 2>, x: &Array<f64>, y: &mut Array<f64>) {
        let cell = |i: usize| IVec2::new((x[i] * 2.0).floor() as i32 * 100, 0);
        for i in 0..x.len() {
            *grid.activate(cell(i)) += x[i] * x[i];
        }
        for i in 0..x.len() {
            y[i] = grid.get(cell(i)) * x[i];
        }
    }

    smooth(on, &mut SparseGrid::new(x.device(), 4, 0.0)?, x, y)
});
