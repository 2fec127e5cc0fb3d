//! Blocks, shared arrays, collectives and tiles have derivatives.

use quadrille::prelude::*;

use super::noise;

kernel_agrees!(a_tree_of_products_in_shared_memory, noise(20, 48), |x, y, n| {
    #[block_dim(16)]
    for [row, t] in ndrange([n / 16, 16]) {
        let mut own = SharedArray::<f64>::new([16]);
        own[t] = 1.0 + 0.5 * x[row * 16 + t];
        block::sync();
        let mut half = n / 6;
        while half > 0 {
            if t < half {
                own[t] *= own[t + half];
            }
            block::sync();
            half /= 2;
        }
        y[row * 16 + t] = own[0] * own[15 - t];
    }
});

kernel_agrees!(sums_that_threads_share_in_a_loop, noise(21, 20), |x, y, n| {
    #[block_dim(8)]
    for i in 0..n {
        let t = block::thread_idx();
        let mut bins = SharedArray::<f64>::new([3]);
        let mut own = x[i];
        for round in 0..n / 5 {
            bins[(t + round) % 3] += own * 0.3;
            block::sync();
            own = (own + bins[t % 3] * bins[(t + 1) % 3]).sin();
            block::sync();
        }
        y[i] = own;
    }
});

kernel_agrees!(collectives_of_a_block, noise(22, 75), |x, y, n| {
    #[block_dim(40)]
    for i in 0..n {
        let own = x[i];
        let extremes = block::max(own * own) * block::min(DVec2::new(own, -own)).element_sum();
        let scans = block::scan(own) * block::exclusive_scan(own.cos());
        let mut carried = block::broadcast(own);
        for _ in 0..n / 25 {
            carried = (0.05 * block::sum(carried * own)).cos();
        }
        y[i] = extremes + 0.1 * scans + carried;
    }
});

kernel_agrees!(collectives_of_a_subgroup, noise(23, 70), |x, y, n| {
    #[block_dim(64)]
    for i in 0..n {
        let own = x[i];
        let moved = subgroup::shuffle_xor(own, 1) * subgroup::shuffle_down(own, 3) + subgroup::broadcast(own, 2);
        y[i] = moved * subgroup::sum(own) + subgroup::max(own) * own;
    }
});

kernel_agrees!(a_result_that_every_thread_stores, noise(24, 16), |x, y, n| {
    #[block_dim(8)]
    for [row, t] in ndrange([n / 8, 8]) {
        y[row] = block::sum(x[row * 8 + t].exp());
    }
});

kernel_agrees!(a_cholesky_factorisation_that_updates_its_tile_in_place, noise(26, 32), |x, y, n| {
    #[block_dim(4)]
    for [env, t] in ndrange([n / 16, 4]) {
        let size = n / 8;
        let mut a = SharedArray::<f64, 2>::new([4, 4]);
        for col in 0..size {
            a[[t, col]] = x[env * 16 + t * 4 + col] + if t == col { 4.0 } else { 0.0 };
        }
        for k in 0..size {
            block::sync();
            let pivot = a[[k, k]].sqrt();
            block::sync();
            for row in (k + t..size).step_by(4) {
                a[[row, k]] /= pivot;
            }
            block::sync();
            for cell in (t..size * size).step_by(4) {
                let (row, col) = (cell / size, cell % size);
                if k < col && col <= row {
                    a[[row, col]] -= a[[row, k]] * a[[col, k]];
                }
            }
        }
        block::sync();
        for col in 0..=t {
            y[env * 16 + t * 4 + col] = a[[t, col]];
        }
    }
});

kernel_agrees!(tiles, noise(25, 50), |x, y, n| {
    #[block_dim(8)]
    for [env, t] in ndrange([n / 25, 8]) {
        let size = n / 10;
        let mut a = SharedArray::<f64, 2>::new([5, 5]);
        let mut b = SharedArray::<f64>::new([5]);
        tile::fill(&mut a, [size, size], |[row, col]| x[env * 25 + row * 5 + col] + if row == col { 5.0 } else { 0.0 });
        tile::load_vector(&mut b, x.slice(env * 25..env * 25 + size));
        assert!(tile::cholesky(&mut a, size));
        tile::solve(&a, tile::Factor::Both, &mut b, size);
        let mut product = SharedArray::<f64, 2>::new([5, 2]);
        tile::multiply_with(
            &mut product,
            |at| x[env * 25 + at[0] + at[1]],
            |at| b[at[0]],
            tile::Product::new(size, 2, 3),
        );
        tile::solve_columns(&a, tile::Factor::Upper, &mut product, [size, 2]);
        if t < size {
            y[env * 25 + t] = b[t] * a[[0, t]] + product[[t, 1]];
        }
    }
});
