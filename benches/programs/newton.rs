//! Newton's method for soft contacts, with a different number of rows in each environment.
//!
//! It minimises `½ aᵀ M a - aᵀ force + Σ ½ max(0, target - J a)²`, and works in arrays that the host has made.

use quadrille::prelude::*;
use quadrille::{Layout, Result};
use rayon::prelude::*;

use crate::{Program, signed};

const DOFS: usize = 18;
const MAX_ROWS: usize = 48;
const MAX_ITERATIONS: usize = 8;
const TOLERANCE: f32 = 1e-6;

#[derive(KernelArgs)]
struct Batch {
    mass: Array<f32, 3>,
    force: Array<f32, 2>,
    rows: Array<u32>,
    jacobian: Array<f32, 3>,
    target: Array<f32, 2>,
    hessian: Array<f32, 3>,
    step: Array<f32, 2>,
    a: Array<f32, 2>,
}

#[kernel]
fn solve(b: &mut Batch) {
    let [envs, n] = b.a.shape();
    for env in 0..envs {
        b.a.row_mut(env).fill(0.0);
        for _ in 0..MAX_ITERATIONS {
            for i in 0..n {
                let mut unbalanced = b.force[[env, i]];
                for j in 0..n {
                    unbalanced -= b.mass[[env, i, j]] * b.a[[env, j]];
                    b.hessian[[env, i, j]] = b.mass[[env, i, j]];
                }
                b.step[[env, i]] = unbalanced;
            }
            for r in 0..b.rows[env] as usize {
                let reached: f32 = (0..n).map(|j| b.jacobian[[env, r, j]] * b.a[[env, j]]).sum();
                let shortfall = b.target[[env, r]] - reached;
                if shortfall > 0.0 {
                    for i in 0..n {
                        let own = b.jacobian[[env, r, i]];
                        b.step[[env, i]] += own * shortfall;
                        for j in 0..=i {
                            b.hessian[[env, i, j]] += own * b.jacobian[[env, r, j]];
                        }
                    }
                }
            }
            if b.step.row(env).iter().map(|x| x * x).sum::<f32>() < TOLERANCE {
                break;
            }
            for i in 0..n {
                for j in 0..=i {
                    let known: f32 = (0..j).map(|k| b.hessian[[env, i, k]] * b.hessian[[env, j, k]]).sum();
                    let rest = b.hessian[[env, i, j]] - known;
                    b.hessian[[env, i, j]] = if i == j { rest.sqrt() } else { rest / b.hessian[[env, j, j]] };
                }
                let known: f32 = (0..i).map(|k| b.hessian[[env, i, k]] * b.step[[env, k]]).sum();
                b.step[[env, i]] = (b.step[[env, i]] - known) / b.hessian[[env, i, i]];
            }
            for i in (0..n).rev() {
                let own = b.step[[env, i]] / b.hessian[[env, i, i]];
                b.a[[env, i]] += own;
                for k in 0..i {
                    b.step[[env, k]] -= b.hessian[[env, i, k]] * own;
                }
            }
        }
    }
}

/// One environment of the twin. Its matrices are row-major.
struct Environment {
    mass: Vec<f32>,
    force: Vec<f32>,
    rows: usize,
    jacobian: Vec<f32>,
    target: Vec<f32>,
    hessian: Vec<f32>,
    step: Vec<f32>,
    a: Vec<f32>,
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add_scaled(sum: &mut [f32], factor: f32, terms: &[f32]) {
    sum.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

impl Environment {
    fn new(env: usize) -> Self {
        let random = |seed, len| (0..len).map(move |k| signed(seed, env * len + k));
        let coupling: Vec<f32> = random(1, DOFS).collect();
        let mass = |k: usize| coupling[k / DOFS] * coupling[k % DOFS] + if k / DOFS == k % DOFS { 2.0 } else { 0.0 };
        Self {
            mass: (0..DOFS * DOFS).map(mass).collect(),
            force: random(2, DOFS).collect(),
            rows: (26.5 + 22.0 * signed(3, env)) as usize,
            jacobian: random(4, MAX_ROWS * DOFS).collect(),
            target: random(5, MAX_ROWS).collect(),
            hessian: vec![0.0; DOFS * DOFS],
            step: vec![0.0; DOFS],
            a: vec![0.0; DOFS],
        }
    }

    fn solve(&mut self) {
        let Self { mass, force, rows, jacobian, target, hessian, step, a } = self;
        let n = a.len();
        a.fill(0.0);
        for _ in 0..MAX_ITERATIONS {
            hessian.copy_from_slice(mass);
            for ((step, force), row) in step.iter_mut().zip(&*force).zip(mass.chunks(n)) {
                *step = force - dot(row, a);
            }
            for (row, target) in jacobian.chunks(n).zip(&*target).take(*rows) {
                let shortfall = target - dot(row, a);
                if shortfall > 0.0 {
                    add_scaled(step, shortfall, row);
                    (0..n).for_each(|i| add_scaled(&mut hessian[i * n..][..=i], row[i], row));
                }
            }
            if dot(step, step) < TOLERANCE {
                break;
            }
            for i in 0..n {
                for j in 0..=i {
                    let rest = hessian[i * n + j] - dot(&hessian[i * n..][..j], &hessian[j * n..][..j]);
                    hessian[i * n + j] = if i == j { rest.sqrt() } else { rest / hessian[j * n + j] };
                }
                step[i] = (step[i] - dot(&hessian[i * n..][..i], step)) / hessian[i * n + i];
            }
            for i in (0..n).rev() {
                let own = step[i] / hessian[i * n + i];
                a[i] += own;
                add_scaled(&mut step[..i], -own, &hessian[i * n..]);
            }
        }
    }
}

pub struct Newton {
    batch: Batch,
    environments: Vec<Environment>,
}

impl Newton {
    /// If `is_mixed`, the environment is the fastest axis of every array but the Hessian.
    pub fn new(device: &Device, envs: usize, is_mixed: bool) -> Result<Self> {
        fn array<const N: usize>(on: &Device, shape: [usize; N], is_mixed: bool, all: &[f32]) -> Result<Array<f32, N>> {
            let layout = if is_mixed { Layout::column_major() } else { Layout::row_major() };
            Array::from_slice_with_layout(on, shape, layout, all)
        }
        let environments: Vec<Environment> = (0..envs).map(Environment::new).collect();
        let all = |part: fn(&Environment) -> &[f32]| environments.iter().flat_map(part).copied().collect::<Vec<_>>();
        let rows: Vec<u32> = environments.iter().map(|own| own.rows as u32).collect();
        let batch = Batch {
            mass: array(device, [envs, DOFS, DOFS], is_mixed, &all(|own| &own.mass))?,
            force: array(device, [envs, DOFS], is_mixed, &all(|own| &own.force))?,
            rows: Array::from_slice(device, [envs], &rows)?,
            jacobian: array(device, [envs, MAX_ROWS, DOFS], is_mixed, &all(|own| &own.jacobian))?,
            target: array(device, [envs, MAX_ROWS], is_mixed, &all(|own| &own.target))?,
            hessian: Array::zeros(device, [envs, DOFS, DOFS])?,
            step: array(device, [envs, DOFS], is_mixed, &all(|own| &own.step))?,
            a: array(device, [envs, DOFS], is_mixed, &all(|own| &own.a))?,
        };
        Ok(Self { batch, environments })
    }
}

impl Program for Newton {
    fn step(&mut self, on: &impl Launcher) -> Result<()> {
        solve(on, &mut self.batch)
    }

    fn output(&self) -> Result<Vec<f32>> {
        self.batch.a.to_vec()
    }

    fn twin_step(&mut self) {
        self.environments.par_iter_mut().for_each(Environment::solve);
    }

    fn twin_output(&self) -> Vec<f32> {
        self.environments.iter().flat_map(|own| own.a.iter().copied()).collect()
    }
}
