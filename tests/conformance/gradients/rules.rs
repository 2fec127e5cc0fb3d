//! The maths functions and the factorisations have rules, which also hold where their code has special cases.

use quadrille::autodiff::{detach, with_rule};
use quadrille::prelude::*;
use quadrille::{Tape, check_gradients};

use super::noise;
use crate::harness::{array, assert_says};

kernel_agrees!(maths_functions, noise(40, 9), |x, y, n| {
    for i in 0..n {
        let (a, b) = (0.9 * x[i], 1.5 + x[(i + 1) % n]);
        let (sin, cos) = a.sin_cos();
        let circular =
            a.sin() + 2.0 * a.cos() + a.tan() * sin + cos * a.asin() + 3.0 * a.acos() + a.atan() + a.atan2(b);
        let growing =
            a.exp() + a.exp2() + a.exp_m1() + a.sinh() + a.cosh() + a.tanh() + b.powf(a) + a.powi(5) + b.powi(-2);
        let slow =
            b.ln() + a.ln_1p() + b.log2() + b.log10() + b.log(b + 2.0) + a.asinh() + (b + 1.0).acosh() + a.atanh();
        let rough =
            (7.0 * a) % b + (5.0 * a).rem_euclid(b) + (3.0 * a).fract() + a.copysign(b - 1.5) + a.clamp(-0.5, b - 1.0);
        y[i] =
            circular + growing + slow + rough + b.cbrt() + a.hypot(b) + a.mul_add(b, a).recip() * 0.01 + a.midpoint(b);
    }
});

#[func]
fn matrix<const N: usize>(x: &Array<f64>) -> Matrix<f64, N, N> {
    Matrix::from_fn(|row, col| x[row * N + col])
}

/// Returns a number that depends on every entry.
#[func]
fn mixed<const N: usize>(m: Matrix<f64, N, N>) -> f64 {
    m.dot(Matrix::from_fn(|row, col| 1.0 + (row * 3 + col * col) as f64 * 0.3))
}

/// Returns numbers that do not depend on the signs, or on the choice, of the vectors of the factorisations.
#[func]
fn factorised<const N: usize>(m: Matrix<f64, N, N>) -> [f64; 4] {
    let (u, sigma, v) = m.svd_signed();
    let (values, vectors) = m.sym_eig();
    let (r, s) = m.polar();
    let stress = u.mul_diagonal_scale(sigma.map(|own| own * own * own - own)) * v.transpose();
    let power = vectors.mul_diagonal_scale(values.map(|own| own.exp())) * vectors.transpose();
    [mixed(stress), mixed(power), mixed(r) + 2.0 * mixed(s), m.determinant()]
}

#[func]
fn solved<const N: usize>(m: Matrix<f64, N, N>) -> f64 {
    let b = m.row(0);
    let shifted = m + Matrix::IDENTITY * 5.0;
    let factor = shifted.cholesky().unwrap();
    mixed(m.inverse()) + m.try_solve(b * b).unwrap().element_product() + mixed(factor.l()) + factor.solve(b).length()
}

kernel_agrees!(factorisations, noise(41, 16), |x, y, _| {
    y[..4].copy_from_slice(&factorised::<2>(matrix(x)));
    y[4..8].copy_from_slice(&factorised::<3>(matrix(x)));
    y[8] = solved::<3>(matrix(x));
});

kernel_agrees!(factorisations_of_larger_matrices, noise(42, 49), |x, y, _| {
    y[..4].copy_from_slice(&factorised::<7>(matrix(x)));
});

kernel_agrees!(factorisations_at_repeated_values, [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0], |x, y, _| {
    y[..4].copy_from_slice(&factorised::<3>(matrix(x)));
});

// Elimination meets an entry that cancels exactly, and the determinant is that of a singular matrix.
kernel_agrees!(eliminations_at_special_matrices, [2.0, 1.0, 1.0, 4.0, 2.0, 3.0, 1.0, 5.0, 1.0], |x, y, _| {
    y[0] = matrix::<3>(x).solve(DVec3::ONE).element_sum();
    y[1] = Matrix::<f64, 4, 4>::from_fn(|row, col| if col == 0 { x[row] - x[row].round() } else { x[row + col] })
        .determinant();
});

kernel_agrees!(rotations_by_no_angle, [0.0; 3], |x, y, _| {
    let turn = DQuat::from_scaled_axis(DVec3::new(x[0], x[1], x[2]));
    let both = turn * DVec3::new(1.0, 2.0, 3.0) + turn.slerp(DQuat::IDENTITY, 0.25).to_scaled_axis();
    y.copy_from_slice(&both.to_array());
});

cases! {
    fn the_check_leaves_out_what_jumps(device) {
        #[kernel]
        fn speeds(nodes: &mut Array<Vec2>) {
            for node in nodes {
                node.x = if node.y > 0.0 { node.x / node.y } else { node.x.signum() };
            }
        }

        let mut nodes = array(device, &[vec2(3.0, 2.0), Vec2::ZERO, Vec2::ZERO]);
        quadrille::check_gradients(device, |tape| tape.watch(&nodes).and_then(|()| speeds(tape, &mut nodes)))?;
    }

    fn a_rule_replaces_the_derivative_of_its_code(device) {
        #[kernel]
        fn subject(x: &Array<f32>, loss: &mut Array<f32>) {
            for i in 0..x.len() { // steered
                let rounded = with_rule(x[i], |x| x.round(), |_, _, dx| dx);
                loss[0] += rounded * rounded + x[i] * detach(x[i]);
            }
        }

        let x = array(device, &[2.25]);
        let mut loss = Array::zeros(device, [1])?;
        let tape = Tape::new(device)?;
        tape.watch(&x)?;
        subject(&tape, &x, &mut loss)?;
        assert_eq!(tape.backward(&loss)?.of(&x)?.to_vec()?, [6.25]);

        #[kernel]
        fn before(x: &Array<f32>, scale: f32, y: &mut Array<f32>) {
            for i in 0..x.len() {
                y[i] = x[i].sin() * scale;
            }
        }

        let mut y = x.try_clone()?;
        let mut check = |is_steered: bool| check_gradients(device, |tape| {
            tape.watch(&x)?;
            tape.watch_parameter("scale");
            before(tape, &x, 3.0, &mut y)?;
            if is_steered { subject(tape, &y, &mut loss) } else { Ok(()) }
        });
        check(false)?;
        assert_says(check(true), &["kernel `subject` with respect to `x` disagrees", "@steered"]);
        assert_says(check_gradients(device, |_| Ok(())), &["nothing to compare"]);
    }

    fn what_has_no_derivative_is_refused(device) {
        #[kernel]
        fn subject(x: &Array<f32>, loss: &mut Array<f32>, bits: &mut Array<u32>, #[comptime] case: u8) {
            let own = x[0];
            loss[0] = match case {
                0 => f32::from_bits(own.to_bits() >> 1), // from bits
                1 => with_rule(2.0 * own, |y| y * own, |_, _, dy| dy), // captures
                2 => {
                    bits[0] = own.to_bits(); // stores bits
                    own
                }
                _ => f32::from_bits(detach(own).to_bits()) * own + own.total_cmp(&1.0) as i32 as f32,
            };
        }

        let x = array(device, &[3.0]);
        let mut loss = Array::zeros(device, [1])?;
        let mut bits = Array::zeros(device, [1])?;
        let tape = Tape::new(device)?;
        tape.watch(&x)?;
        assert_says(subject(&tape, &x, &mut loss, &mut bits, 0), &["made from the bits", "@from bits", "detach"]);
        assert_says(subject(&tape, &x, &mut loss, &mut bits, 1), &["captures a value", "@captures"]);
        assert_says(subject(&tape, &x, &mut loss, &mut bits, 2), &["`bits` gets the bits", "@stores bits"]);
        subject(&tape, &x, &mut loss, &mut bits, 3)?;
        assert_eq!(tape.backward(&loss)?.of(&x)?.to_vec()?, [3.0]);
    }
}
