//! The block-cooperative linear algebra, against nalgebra. Each kernel ends in a partial block, so
//! one compilation runs with many numbers of threads.

use nalgebra::DMatrix;
use quadrille::Result;
use quadrille::prelude::*;
use quadrille::tile::{Factor, Product};

use crate::harness::assert_says;
use crate::matrices::ours;

const THREADS: usize = 40;
/// The rows of a tile, which need panels of every height.
const MOST: usize = 23;

/// Repeatable numbers in `[-1, 1)`.
fn random(seed: usize, rows: usize, columns: usize) -> DMatrix<f64> {
    let mut source = fastrand::Rng::with_seed(seed as u64);
    DMatrix::from_fn(rows, columns, |_, _| f64::from(source.i16(..)) / 32768.0)
}

fn batch<T: Float>(device: &Device, matrices: &[DMatrix<f64>]) -> Result<Array<T, 3>> {
    let (rows, columns) = matrices[0].shape();
    Array::from_fn(device, [matrices.len(), rows, columns], |[env, i, j]| T::from_f64(matrices[env][(i, j)]))
}

fn matrices<T: Float>(batch: &Array<T, 3>) -> Result<Vec<DMatrix<f64>>> {
    let ([envs, rows, columns], all) = (batch.shape(), batch.to_vec()?);
    let matrix = |env: usize| DMatrix::from_fn(rows, columns, |i, j| all[(env * rows + i) * columns + j].to_f64());
    Ok((0..envs).map(matrix).collect())
}

#[track_caller]
fn assert_near(found: &DMatrix<f64>, expected: &DMatrix<f64>, tolerance: f64) {
    assert!((found - expected).norm() <= tolerance * expected.norm(), "found {found}expected {expected}");
}

#[kernel]
fn products(a: &Array<f32, 3>, b: &Array<f32, 3>, c: &mut Array<f32, 3>, product: Product, last_threads: usize) {
    #[block_dim(THREADS)]
    for k in 0..(c.shape()[0] - 1) * THREADS + last_threads {
        let env = k / THREADS;
        let mut left = SharedArray::<f32, 2>::new([40, 41]);
        let mut right = SharedArray::<f32, 2>::new([40, 41]);
        let mut result = SharedArray::<f32, 2>::new([MOST, 37]);
        tile::load(&mut left, a.row(env));
        tile::load(&mut right, b.row(env));
        tile::load(&mut result, c.row(env));
        tile::multiply(&mut result, &left, &right, product);
        tile::store(c.row_mut(env), &result);
    }
}

fn check_product(device: &Device, [rows, columns, depth]: [usize; 3], flags: usize, threads: usize) -> Result<()> {
    let options = [Product::transpose_a, Product::transpose_b, Product::negate, Product::accumulate, Product::upper];
    let has = |option: usize| flags >> option & 1 == 1;
    let product = (0..5).filter(|&k| has(k)).fold(Product::new(rows, columns, depth), |product, k| options[k](product));
    let two = |seed, rows, columns| [random(seed, rows, columns), random(seed + 1, rows, columns)];
    let (a, b, c) = (two(0, rows, depth), two(2, depth, columns), two(4, rows, columns));
    let stored =
        |both: &[DMatrix<f64>; 2], k| batch(device, &both.clone().map(|m| if has(k) { m.transpose() } else { m }));
    let mut found = batch(device, &c)?;
    products(device, &stored(&a, 0)?, &stored(&b, 1)?, &mut found, product, threads)?;
    for (env, found) in matrices(&found)?.iter().enumerate() {
        let whole = &a[env] * &b[env] * if has(2) { -1.0 } else { 1.0 } + &c[env] * f64::from(has(3));
        let expected = whole.map_with_location(|i, j, entry| if has(4) && j < i { c[env][(i, j)] } else { entry });
        assert_near(found, &expected, 1e-6);
    }
    Ok(())
}

/// Factors each of `a` in place, and solves for the columns of `many` and for the row of `one`.
#[kernel]
fn systems(
    a: &mut Array<f64, 3>,
    factor: Factor,
    many: &mut Array<f64, 3>,
    one: &mut Array<f64, 3>,
    definite: &mut Array<bool>,
    last_threads: usize,
) {
    let [envs, n, columns] = many.shape();
    #[block_dim(THREADS)]
    for k in 0..(envs - 1) * THREADS + last_threads {
        let env = k / THREADS;
        let mut u = SharedArray::<f64, 2>::new([MOST, MOST]);
        let mut x = SharedArray::<f64, 2>::new([MOST, 6]);
        let mut y = SharedArray::<f64>::new([MOST]);
        tile::load_upper(&mut u, a.row(env));
        let factored = tile::cholesky(&mut u, n);
        if block::thread_idx() == 0 {
            definite[env] = factored;
        }
        if !factored {
            continue;
        }
        tile::store_upper(a.row_mut(env), &u);
        tile::fill(&mut x, [n, columns], |[i, j]| 2.0 * many[[env, i, j]]);
        tile::solve_columns(&u, factor, &mut x, [n, columns]);
        tile::store(many.row_mut(env), &x);
        tile::load_vector(&mut y, one.row(env).row(0));
        tile::solve(&u, factor, &mut y, n);
        tile::store_vector(one.row_mut(env).row_mut(0), &y);
    }
}

fn positive_definite(seed: usize, n: usize) -> DMatrix<f64> {
    let root = random(seed, n, n);
    &root * root.transpose() + DMatrix::identity(n, n) / 8.0
}

/// Checks every result, and returns which matrices were found definite and the bits of all.
fn check_systems(
    device: &Device,
    given: &[DMatrix<f64>],
    factor: Factor,
    threads: usize,
) -> Result<(Vec<bool>, Vec<u64>)> {
    // What is below the diagonal must be neither read nor changed.
    let marked = |m: &DMatrix<f64>| m.map_with_location(|i, j, entry| if j < i { 99.0 } else { entry });
    let (envs, n) = (given.len(), given[0].nrows());
    let (many, one) = (random(1, n, 5), random(2, 1, n));
    let mut a = batch(device, &given.iter().map(marked).collect::<Vec<_>>())?;
    let (mut x, mut y) = (batch(device, &vec![many.clone(); envs])?, batch(device, &vec![one.clone(); envs])?);
    let mut definite = Array::zeros(device, [envs])?;
    systems(device, &mut a, factor, &mut x, &mut y, &mut definite, threads)?;
    let (definite, [a, x, y]) = (definite.to_vec()?, [matrices(&a)?, matrices(&x)?, matrices(&y)?]);
    for env in (0..envs).filter(|&env| definite[env]) {
        let u = given[env].clone().cholesky().expect("nalgebra finds it definite too").l().transpose();
        assert_near(&a[env], &marked(&u), 1e-13);
        let matrix = match factor {
            Factor::Upper => u,
            Factor::Transposed => u.transpose(),
            _ => given[env].clone(),
        };
        let inverse = matrix.try_inverse().unwrap();
        assert_near(&x[env], &(&inverse * &many * 2.0), 1e-11);
        assert_near(&y[env].transpose(), &(&inverse * one.transpose()), 1e-11);
    }
    Ok((definite, [a, x, y].iter().flatten().flatten().map(|entry| entry.to_bits()).collect()))
}

fn each_environment_reports_for_itself(device: &Device) -> Result<()> {
    let spoilt = |at, entry| {
        let mut matrix = positive_definite(3, 11);
        matrix[at] = entry;
        matrix
    };
    let given = [
        spoilt((10, 10), -1.0),
        positive_definite(4, 11),
        spoilt((0, 0), 0.0),
        spoilt((2, 9), f64::NAN),
        spoilt((8, 8), f64::NAN),
        positive_definite(5, 11) * 1e-30,
        spoilt((10, 10), f64::INFINITY),
        spoilt((1, 4), 1e3),
        DMatrix::from_element(11, 11, 1.0),
        positive_definite(6, 11),
    ];
    let (definite, _) = check_systems(device, &given, Factor::Both, 9)?;
    assert_eq!((0..10).filter(|&env| definite[env]).collect::<Vec<_>>(), [1, 5, 9]);
    Ok(())
}

/// Checks that singular matrices are refused, and that stiff and badly scaled ones are not, as `Matrix` does.
fn singular_matrices_are_found(device: &Device) -> Result<()> {
    fn check<const N: usize>(device: &Device, given: &[DMatrix<f64>], regular: bool) -> Result<()> {
        let mut definite = Array::zeros(device, [1])?;
        let [mut x, mut y] = [Array::zeros(device, [1, N, 0])?, Array::zeros(device, [1, 1, N])?];
        for m in given {
            let mut a = batch(device, std::slice::from_ref(m))?;
            systems(device, &mut a, Factor::Upper, &mut x, &mut y, &mut definite, 2)?;
            assert_eq!([definite.to_vec()?[0], ours::<f64, N, N>(m).cholesky().is_some()], [regular; 2], "{m}");
        }
        Ok(())
    }

    let spring = |k: f64, mass: f64| DMatrix::from_row_slice(2, 2, &[k + mass, -k, -k, k + mass]);
    check::<2>(device, &Vec::from_iter((1..=20).map(|k| spring(k.into(), 0.0))), false)?;
    check::<2>(device, &[spring(1e14, 1.0), spring(1e-200, 1e-210)], true)?;
    let gram = |seed| random(seed, 9, 8) * random(seed, 9, 8).transpose();
    check::<9>(device, &Vec::from_iter((0..8).map(gram)), false)?;
    let graded = positive_definite(8, 9).map_with_location(|i, j, entry| entry * 1e15_f64.powi((i + j) as i32 - 8));
    check::<9>(device, &[graded, gram(0) * 1e12 + DMatrix::identity(9, 9)], true)
}

/// Factors a tile, and stores all of it, so also what is below its diagonal.
#[kernel]
fn factor_whole(a: &mut Array<f32, 2>, threads: usize) {
    #[block_dim(4)]
    for _ in 0..threads {
        let mut u = SharedArray::<f32, 2>::new([3, 3]);
        tile::load(&mut u, a);
        tile::cholesky(&mut u, 3);
        tile::store(a, &u);
    }
}

#[kernel]
fn factor_nothing(n: usize) {
    #[block_dim(1)]
    for _ in 0..1 {
        tile::cholesky(&mut SharedArray::<f32, 2>::new([1, 1]), n); // past the tile
    }
}

cases! {
    fn products_of_every_form(device) {
        let sizes = [[MOST, 37, 3], [1, 1, 40], [15, 7, 9], [0, 3, 2], [6, 17, 0], [16, 16, 1], [3, 0, 1]];
        for flags in 0..32 {
            check_product(device, sizes[flags % 7], flags, [1, 5, 17, 32, 37][flags % 5])?;
        }
    }

    fn factors_and_solves_at_every_size(device) {
        for (k, n) in [MOST, 1, 15, 0, 22, 2, 8, 3, 9].into_iter().enumerate() {
            let (given, factor) = ([1, 2].map(|seed| positive_definite(seed, n)), [Factor::Upper, Factor::Transposed, Factor::Both][k % 3]);
            let (definite, _) = check_systems(device, &given, factor, [1, 3, 17, 35][k % 4])?;
            assert_eq!(definite, [true; 2]);
        }
        let given = vec![positive_definite(7, 13); 2];
        let [one, all] = [1, THREADS].map(|threads| check_systems(device, &given, Factor::Both, threads));
        assert_eq!(one?, all?, "the threads change the result");
        // These are part of this case so that the kernel is compiled once.
        each_environment_reports_for_itself(device)?;
        singular_matrices_are_found(device)?;
    }

    fn cholesky_keeps_the_lower_triangle(device) {
        for threads in [1, 4] {
            let mut a = Array::from_slice(device, [3, 3], &[4.0, 2.0, 2.0, 7.0, 2.0, 2.0, 8.0, 9.0, 6.0])?;
            factor_whole(device, &mut a, threads)?;
            assert_eq!(a.to_vec()?, [2.0, 1.0, 1.0, 7.0, 1.0, 1.0, 8.0, 9.0, 2.0]);
        }
    }

    fn a_size_past_the_array_is_a_fault(device) {
        assert_says(run!(device, factor_nothing(8)), &["8 by 8", "of 1 by 1", "@past the tile"]);
    }
}

/// Each thread is an environment of its own here, so whatever depends on `env` differs within the block.
#[kernel]
fn one_thread_for_each(x: &mut Array<f32, 2>, y: &Array<f32, 2>, #[comptime] case: usize) {
    #[block_dim(4)]
    for env in 0..4 {
        let mut row = SharedArray::<f32>::new([4]);
        let mut square = SharedArray::<f32, 2>::new([4, 4]);
        let mut scale = 1.0;
        scale += env as f32;
        match case {
            0 => tile::load_vector(&mut row, y.row(env)), // own row
            1 => tile::store_vector(x.row_mut(env), &row),
            2 => tile::load(&mut square, y.slice(0..env)),
            3 => tile::load_vector(&mut row, if env < 2 { x.row(0) } else { y.row(0) }),
            4 => tile::fill(&mut square, [4, 4], |[_, j]| y[[env, j]]),
            5 => tile::fill(&mut square, [4, 4], |_| scale),
            6 => tile::load_vector(square.row_mut(env), y.row(0)),
            7 => tile::fill(&mut square, [4, 4], |_| block::thread_idx() as f32),
            _ => {
                tile::load_vector(&mut row, y.row(block::broadcast(env + 2)));
                tile::store_vector(x.row_mut(block::idx()), &row);
            }
        }
    }
}

cases! {
    fn the_arguments_of_a_tile_call_must_be_uniform(device) {
        let mut x = Array::zeros(device, [4, 4])?;
        let y = Array::from_fn(device, [4, 4], |[i, j]| (4 * i + j) as f32)?;
        assert_says(one_thread_for_each(device, &mut x, &y, 0), &["`from` of `load_vector` could differ", "@own row"]);
        for case in 1..8 {
            assert_says(one_thread_for_each(device, &mut x, &y, case), &["could differ between the threads"]);
        }
        one_thread_for_each(device, &mut x, &y, 8)?;
        assert_eq!(x.to_vec()?[..5], [8.0, 9.0, 10.0, 11.0, 0.0]);
    }
}
