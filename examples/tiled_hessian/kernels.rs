//! Block kernels to learn from: one block works on one environment. They are the same on every device.

use quadrille::hessian::Status;
use quadrille::prelude::*;

/// The threads of a block that factors.
const THREADS: usize = 64;
/// The side of the square of `H` that one thread accumulates in registers.
const CELL: usize = 3;
/// The most cells along the side of a panel of `H`, which has a thread for each.
const MAX_CELLS: usize = 20;
/// The rows of `J` that are staged at a time.
const STAGED: usize = 32;
/// The columns that [`factor_blocked`] factors at a time.
const PANEL: usize = 16;

/// Forms the lower triangle of `H = M + Jᵀ diag(D) J`, a square panel at a time. Its shared memory
/// does not grow past a panel's, whatever `n` is.
#[kernel(fast_math)]
pub fn assemble<T: Float>(
    mass: &Array<T, 3>,
    jacobian: &Array<T, 3>,
    weights: &Array<T, 2>,
    hessian: &mut Array<T, 3>,
    #[comptime] n: usize,
) {
    let [envs, constraints, _] = jacobian.shape();
    let panels = n.div_ceil(CELL * MAX_CELLS);
    let cells = n.div_ceil(CELL * panels);
    let width = cells * CELL;
    #[block_dim(cells * cells)]
    for [env, tid] in ndrange([envs, cells * cells]) {
        let mut left = SharedArray::<T, 2>::new([STAGED, width]);
        let mut right = SharedArray::<T, 2>::new([STAGED, width]);
        let row = tid / cells * CELL;
        let col = tid % cells * CELL;
        for top in (0..n).step_by(width) {
            for side in (0..=top).step_by(width) {
                let needed = top + row < n && side + col <= top + row;
                let mut sum = [[T::ZERO; CELL]; CELL];
                for first in (0..constraints).step_by(STAGED) {
                    let count = STAGED.min(constraints - first);
                    for k in (tid..count * width).step_by(cells * cells) {
                        let c = k / width;
                        let at = k % width;
                        // Columns past the last repeat it. What they give is never stored.
                        let own = jacobian[[env, first + c, (top + at).min(n - 1)]];
                        left[[c, at]] = own * weights[[env, first + c]];
                        right[[c, at]] = if side == top { own } else { jacobian[[env, first + c, side + at]] };
                    }
                    block::sync();
                    if needed {
                        for c in 0..count {
                            for [i, j] in ndrange([CELL, CELL]) {
                                sum[i][j] += left[[c, row + i]] * right[[c, col + j]];
                            }
                        }
                    }
                    block::sync();
                }
                for [i, j] in ndrange([CELL, CELL]) {
                    let r = top + row + i;
                    let c = side + col + j;
                    if r < n && c <= r {
                        hessian[[env, r, c]] = mass[[env, r, c]] + sum[i][j];
                    }
                }
            }
        }
    }
}

/// Factors `H = L Lᵀ` and solves `H x = b`, all in one shared tile. Its last column holds `b`,
/// and also keeps the rows of a power-of-two `n` out of each other's memory banks.
#[kernel(fast_math)]
pub fn factor<T: Float>(hessian: &Array<T, 3>, b: &Array<T, 2>, x: &mut Array<T, 2>, #[comptime] n: usize) {
    let [envs, _] = b.shape();
    #[block_dim(THREADS)]
    for [env, tid] in ndrange([envs, THREADS]) {
        let mut h = SharedArray::<T, 2>::new([n, n + 1]);
        for row in 0..n {
            for col in (tid..row + 1).step_by(THREADS) {
                h[[row, col]] = hessian[[env, row, col]];
            }
        }
        for row in (tid..n).step_by(THREADS) {
            h[[row, n]] = b[[env, row]];
        }
        block::sync();
        factor_tile(&mut h, n);
        for done in (0..n).rev() {
            let solved = h[[done, n]] * h[[done, done]];
            for row in (tid..done).step_by(THREADS) {
                h[[row, n]] = h[[row, n]] - h[[done, row]] * solved;
            }
            block::sync();
        }
        for row in (tid..n).step_by(THREADS) {
            x[[env, row]] = h[[row, n]] * h[[row, row]];
        }
    }
}

/// Turns the first `n` rows of a tile from `H` and `b` into `L` and `L⁻¹ b`. The diagonal gets the
/// reciprocals of `L`'s. An `H` that is not positive definite gives NaNs.
///
/// Each row has one owner, so updates are written `a = a - b`, which is never atomic.
#[func]
fn factor_tile<T: Float>(h: &mut SharedArray<T, 2>, n: usize) {
    let tid = block::thread_idx();
    let last = h.shape()[1] - 1;
    for col in 0..n {
        for row in (col + tid..n).step_by(THREADS) {
            let mut rest = h[[row, col]];
            for k in 0..col {
                rest -= h[[row, k]] * h[[col, k]];
            }
            h[[row, col]] = rest;
        }
        block::sync();
        let scale = h[[col, col]].sqrt().recip();
        let solved = h[[col, last]] * scale;
        for row in (col + 1 + tid..n).step_by(THREADS) {
            let entry = h[[row, col]] * scale;
            h[[row, col]] = entry;
            h[[row, last]] = h[[row, last]] - entry * solved;
        }
        block::sync();
    }
    for row in (tid..n).step_by(THREADS) {
        h[[row, row]] = h[[row, row]].sqrt().recip();
        h[[row, last]] = h[[row, last]] * h[[row, row]];
    }
    block::sync();
}

/// Does what [`factor`] does with a tile of fixed size, by factoring `H` in place in global memory,
/// a panel of columns at a time.
#[kernel(fast_math)]
pub fn factor_blocked<T: Float>(h: &mut Array<T, 3>, b: &Array<T, 2>, x: &mut Array<T, 2>) {
    let [envs, n] = b.shape();
    #[block_dim(THREADS)]
    for [env, tid] in ndrange([envs, THREADS]) {
        let mut tile = SharedArray::<T, 2>::new([PANEL, PANEL + 1]);
        for row in (tid..n).step_by(THREADS) {
            x[[env, row]] = b[[env, row]];
        }
        for first in (0..n).step_by(PANEL) {
            let width = PANEL.min(n - first);
            for earlier in (0..first).step_by(PANEL) {
                subtract_panel(h, &mut tile, env, first, earlier);
            }
            block::sync();
            for row in (tid..width).step_by(THREADS) {
                for col in 0..=row {
                    tile[[row, col]] = h[[env, first + row, first + col]];
                }
                tile[[row, PANEL]] = x[[env, first + row]];
            }
            block::sync();
            factor_tile(&mut tile, width);
            finish_panel(h, x, &tile, env, first);
            block::sync();
        }
        for done in (0..n).rev() {
            let solved = x[[env, done]] * h[[env, done, done]];
            for row in (tid..done).step_by(THREADS) {
                x[[env, row]] = x[[env, row]] - h[[env, done, row]] * solved;
            }
            block::sync();
        }
        for row in (tid..n).step_by(THREADS) {
            x[[env, row]] = x[[env, row]] * h[[env, row, row]];
        }
    }
}

/// Takes what the factored panel at `earlier` contributes out of the panel at `first`.
#[func]
fn subtract_panel<T: Float>(
    h: &mut Array<T, 3>,
    tile: &mut SharedArray<T, 2>,
    env: usize,
    first: usize,
    earlier: usize,
) {
    let tid = block::thread_idx();
    let [_, n, _] = h.shape();
    for k in (tid..PANEL.min(n - first) * PANEL).step_by(THREADS) {
        tile[[k / PANEL, k % PANEL]] = h[[env, first + k / PANEL, earlier + k % PANEL]];
    }
    block::sync();
    for row in (first + tid..n).step_by(THREADS) {
        let mut own = [T::ZERO; PANEL];
        for k in 0..PANEL {
            own[k] = h[[env, row, earlier + k]];
        }
        for col in 0..PANEL.min(row + 1 - first) {
            let mut rest = h[[env, row, first + col]];
            for k in 0..PANEL {
                rest -= own[k] * tile[[col, k]];
            }
            h[[env, row, first + col]] = rest;
        }
    }
    block::sync();
}

/// Stores the factored top of the panel at `first`, and solves for the rows below it.
#[func]
fn finish_panel<T: Float>(
    h: &mut Array<T, 3>,
    x: &mut Array<T, 2>,
    tile: &SharedArray<T, 2>,
    env: usize,
    first: usize,
) {
    let [_, n] = x.shape();
    for row in (first + block::thread_idx()..n).step_by(THREADS) {
        if row < first + PANEL {
            for col in 0..=row - first {
                h[[env, row, first + col]] = tile[[row - first, col]];
            }
            x[[env, row]] = tile[[row - first, PANEL]];
            continue;
        }
        let mut own = [T::ZERO; PANEL];
        let mut rest = x[[env, row]];
        for col in 0..PANEL {
            let mut entry = h[[env, row, first + col]];
            for k in 0..col {
                entry -= own[k] * tile[[col, k]];
            }
            own[col] = entry * tile[[col, col]];
            h[[env, row, first + col]] = own[col];
            rest -= own[col] * tile[[col, PANEL]];
        }
        x[[env, row]] = rest;
    }
}

/// Does what [`assemble`] and [`factor`] do, with the `tile` library, and without `H` ever leaving
/// shared memory. An environment whose `H` is not positive definite is reported, and gets a zero `x`.
#[kernel(fast_math)]
pub fn solve_with_library<T: Float>(
    mass: &Array<T, 3>,
    jacobian: &Array<T, 3>,
    weights: &Array<T, 2>,
    b: &Array<T, 2>,
    x: &mut Array<T, 2>,
    status: &mut Array<Status>,
    #[comptime] n: usize,
) {
    let [envs, constraints, _] = jacobian.shape();
    let threads = n.next_multiple_of(subgroup::size()).min(256);
    #[block_dim(threads)]
    for [env, tid] in ndrange([envs, threads]) {
        // A GPU loads four of an aligned row at once, and a column of odd rows has no bank conflict.
        let mut rows = SharedArray::<T, 2>::new([STAGED, n.next_multiple_of(4)]);
        let mut h = SharedArray::<T, 2>::new([n, n | 1]);
        let mut scales = SharedArray::<T>::new([STAGED]);
        let mut solution = SharedArray::<T>::new([n]);
        tile::load_upper(&mut h, mass.row(env));
        for first in (0..constraints).step_by(STAGED) {
            let count = STAGED.min(constraints - first);
            tile::fill(&mut rows, [count, n], |[c, j]| jacobian[[env, first + c, j]]);
            tile::load_vector(&mut scales, weights.row(env).slice(first..first + count));
            let product = tile::Product::new(n, n, count).transpose_a().accumulate().upper();
            tile::multiply_with(&mut h, |at| rows[at], |[c, j]| scales[c] * rows[[c, j]], product);
        }
        let factored = tile::cholesky(&mut h, n);
        tile::load_vector(&mut solution, b.row(env));
        tile::solve(&h, tile::Factor::Both, &mut solution, n);
        for row in (tid..n).step_by(threads) {
            x[[env, row]] = if factored { solution[row] } else { T::ZERO };
        }
        if tid == 0 {
            status[env] = if factored { Status::Solved } else { Status::NotPositiveDefinite };
        }
    }
}
