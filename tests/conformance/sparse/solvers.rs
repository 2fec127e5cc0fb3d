//! A `Solver` converges, or says why it has not.

use quadrille::prelude::*;
use quadrille::sparse::{Identity, Jacobi, Operator, Solver, SparseMatrix, Status};
use quadrille::{Graph, forbid_waits};

use crate::harness::array;

const LEN: usize = 6;

/// A matrix with the same three diagonals in each row.
#[derive(KernelArgs)]
struct Band([f32; 3]);

#[func]
impl Operator<f32> for Band {
    #[kernel]
    fn apply(&self, x: &Array<f32>, y: &mut Array<f32>) {
        for i in 0..x.len() {
            y[i] = (0..3).map(|k| self.0[k] * x.get(i as i32 + k as i32 - 1).copied().unwrap_or(0.0)).sum();
        }
    }
}

cases! {
    fn a_solve_with_no_matrix_ends_with_its_status(device) {
        for (solver, band) in [(Solver::conjugate_gradients(device, LEN)?, [-1.0, 3.0, -1.0]), (Solver::bicgstab(device, LEN)?, [-2.0, 4.0, 0.5])] {
            let mut solver = solver.with_max_rounds(8);
            assert_eq!(solver.read_report()?.status, Status::NotRun);
            let solve = |solver: &mut Solver<f32>, band: [f32; 3], scale: f32| {
                let solution: Vec<f32> = (0..LEN).map(|i| scale * (i as f32).sin()).collect();
                let [mut b, mut x] = [(); 2].map(|()| Array::full(device, [LEN], scale.abs().max(1e-35)).unwrap());
                Band(band).apply(device, &array(device, &solution), &mut b).unwrap();
                if band == [0.0; 3] {
                    b.fill(1.0).unwrap();
                }
                let guard = forbid_waits();
                Graph::new(device).unwrap().run(|on| solver.solve(on, &Band(band), &Identity, &b, &mut x)).unwrap();
                drop(guard);
                let is_solved = x.to_vec().unwrap().iter().zip(solution).all(|(found, expected)| (found - expected).abs() <= 1e-4 * scale);
                let report = solver.read_report().unwrap();
                assert_eq!(is_solved, report.residual <= 1e-4, "{report:?}");
                (report.status, report.rounds)
            };
            for scale in [1.0, 1e25, 1e-25] {
                assert!(matches!(solve(&mut solver, band, scale), (Status::Converged, 4..=8)));
            }
            assert_eq!(solve(&mut solver, band, 0.0), (Status::Converged, 0));
            assert_eq!(solve(&mut solver, band, f32::NAN), (Status::NotFinite, 0));
            assert_eq!(solve(&mut solver, [0.0; 3], 1.0), (Status::Breakdown, 0));
            assert_eq!(solve(&mut solver.with_max_rounds(2), band, 1.0), (Status::OutOfRounds, 2));
        }
    }

    fn block_jacobi_solves_a_diagonal_of_blocks_at_once(device) {
        #[kernel]
        fn rounds(solver: &mut Solver<DVec2>, jacobi: &mut Jacobi<DMat2>, a: &SparseMatrix<DMat2>, b: &Array<DVec2>, x: &mut Array<DVec2>) -> u32 {
            jacobi.update(a);
            x.fill(DVec2::ZERO);
            solver.solve(a, jacobi, b, x);
            assert!(solver.report()[0].status == Status::Converged);
            solver.report()[0].rounds
        }

        let blocks = [1.0, 2.0].map(|k| DMat2::from_rows([[3.0 * k, 1.0], [1.0, 2.0]]));
        let mut a = SparseMatrix::new(device, [2, 2], 2)?;
        a.assemble(device, &array(device, &[0, 1]), &array(device, &[0, 1]), &array(device, &blocks))?;
        let b = array(device, &blocks.map(|block| block * DVec2::ONE));
        let mut solver = Solver::conjugate_gradients(device, 2)?.with_max_rounds(6);
        let mut x = Array::zeros(device, [2])?;
        for (mut jacobi, expected) in [(Jacobi::blocks(device, 2)?, 1), (Jacobi::new(device, 2)?, 4)] {
            assert_eq!(rounds(device, &mut solver, &mut jacobi, &a, &b, &mut x)?, expected);
            assert!(x.to_vec()?.iter().all(|own| own.abs_diff_eq(DVec2::ONE, 1e-9)));
        }
    }
}
