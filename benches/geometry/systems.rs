//! Poisson's equation on a cube of cells, as a sparse matrix.

use quadrille::Result;
use quadrille::prelude::*;
use quadrille::sparse::{Identity, Solver, SparseMatrix};

use crate::hash::unit;
use crate::{Options, Work, checksum};

const ROUNDS: u32 = 30;

fn poisson(device: &Device, side: usize) -> Result<SparseMatrix<f64>> {
    let len = side.pow(3);
    let mut triplets = Vec::new();
    for row in 0..len {
        triplets.push((row, row, 6.0));
        for stride in [1, side, side * side].into_iter().filter(|stride| row / stride % side > 0) {
            triplets.extend([(row, row - stride, -1.0), (row - stride, row, -1.0)]);
        }
    }
    let shape = [triplets.len()];
    let rows = Array::from_fn(device, shape, |[k]| triplets[k].0 as u32)?;
    let columns = Array::from_fn(device, shape, |[k]| triplets[k].1 as u32)?;
    let mut matrix = SparseMatrix::new(device, [len; 2], triplets.len())?;
    matrix.assemble(device, &rows, &columns, &Array::from_fn(device, shape, |[k]| triplets[k].2)?)?;
    Ok(matrix)
}

pub fn time(options: &Options, device: &Device, work: Work) -> Result<()> {
    let matrix = poisson(device, (100.0 * (options.scale as f64).cbrt()).round() as usize)?;
    let [len, _] = matrix.shape();
    let b = Array::from_fn(device, [len], |[i]| unit(5, i))?;
    let solver = Solver::conjugate_gradients(device, len)?.with_tolerance(0.0)?.with_max_rounds(ROUNDS);
    let run = |(solver, x): &mut (Solver<f64>, Array<f64>)| match work {
        Work::Product => matrix.multiply(device, &b, x),
        _ => x.fill(0.0).and_then(|()| solver.solve(device, &matrix, &Identity, &b, x)),
    };
    options.time(device, (solver, Array::zeros(device, [len])?), run, |(_, x)| Ok(checksum(x.to_vec()?)))
}
