//! A kernel can take derivatives of its own helpers and closures.

use quadrille::autodiff::{derivative, gradient, hessian, value_and_gradient};
use quadrille::prelude::*;

use super::{assert_near, noise};
use crate::harness::{array, assert_says};

#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
struct Spring {
    ends: [Vec2; 2],
    links: u32,
}

#[func]
fn spring_energy(spring: Spring) -> f32 {
    let stretch = spring.ends[0].distance(spring.ends[1]) - 1.0;
    0.5 * spring.links as f32 * stretch * stretch
}

/// An energy that has a loop, a local array that is overwritten, and a factorisation.
#[func]
fn energy(x: DVec4, rounds: usize) -> f64 {
    let f = DMat2::from_cols(x.xy(), x.zw());
    let mut own = [0.3; 170];
    for k in 1..20 {
        own[k] = (own[k - 1] * x.x + own[k / 2] * x.w).sin();
    }
    let chain = (0..rounds).fold(own[19], |p, _| (p * x.y + x.z).cos());
    let (_, sigma, _) = f.svd();
    chain + sigma.map(|own| own.ln() * own.ln()).element_sum() + (f - f.polar().0).norm().powi(4) + x.length()
}

cases! {
    fn forces_come_from_an_energy(device) {
        #[kernel]
        fn subject(springs: &Array<Spring>, found: &mut Array<(f32, Spring, Vec2)>) {
            for i in 0..springs.len() {
                let (energy, slopes) = value_and_gradient(spring_energy, springs[i]);
                found[i] = (energy, slopes, derivative(|x: f32| vec2(x * x, energy * x), 3.0, 2.0));
            }
        }

        let springs = array(device, &[Spring { ends: [Vec2::ZERO, vec2(0.0, 3.0)], links: 2 }]);
        let mut found = Array::zeros(device, [1])?;
        subject(device, &springs, &mut found)?;
        assert_eq!(found.to_vec()?, [(4.0, Spring { ends: [vec2(0.0, -4.0), vec2(0.0, 4.0)], links: 2 }, vec2(12.0, 8.0))]);
    }

    fn a_hessian_is_the_derivative_of_the_gradient(device) {
        #[kernel]
        fn subject(x: &Array<DVec4>, rounds: usize, found: &mut Array<(DVec4, DMat4)>) {
            for i in 0..x.len() {
                found[i] = (gradient(|x| energy(x, rounds), x[i]), hessian(|x| energy(x, rounds), x[i]));
            }
        }

        // The second point has equal singular values, and is the minimum of one term.
        for centre in [DVec4::new(1.2, 0.3, -0.1, 0.7), DVec4::new(1.0, 0.0, 0.0, 1.0)] {
            let around = (0..8).map(|k| centre + DVec4::AXES[k / 2] * [1e-5, -1e-5][k % 2]);
            let points: Vec<DVec4> = around.chain([centre]).collect();
            let mut found = Array::zeros(device, [9])?;
            subject(device, &array(device, &points), 5, &mut found)?;
            let found = found.to_vec()?;
            let slopes: Vec<f64> = points[..8].chunks(2).map(|pair| (energy(pair[0], 5) - energy(pair[1], 5)) / 2e-5).collect();
            assert_near(&found[8].0.to_array(), &slopes, 1e-6);
            let curvatures: Vec<f64> = found[..8].chunks(2).flat_map(|pair| ((pair[0].0 - pair[1].0) / 2e-5).to_array()).collect();
            assert_near(&found[8].1.to_cols_array(), &curvatures, 1e-6);
        }
    }

    fn a_hessian_is_right_where_the_gradient_is_zero(device) {
        #[kernel]
        fn subject(x: Vec2) -> Mat2 {
            hessian(|x: Vec2| (x.x * 3.0 - x.y * x.y).powi(2), x)
        }

        assert_eq!(subject(device, vec2(3.0, 3.0))?.to_rows(), [[18.0, -36.0], [-36.0, 72.0]]);
    }

    fn a_gradient_that_needs_a_log_of_any_length_is_refused(device) {
        #[kernel]
        fn subject(x: f32, rounds: usize) -> f32 {
            let chain = |x: f32| {
                let mut own = [x; 200];
                for k in 1..rounds {
                    own[k % 200] = own[(k - 1) % 200] * own[k % 200]; // overwrites
                }
                own[7]
            };
            gradient(chain, x)
        }

        assert_says(subject(device, 1.0, 9).map(drop), &["overwrites in `own`", "@overwrites"]);
    }
}

kernel_agrees!(a_launch_that_takes_gradients_has_a_derivative, noise(50, 8), |x, y, n| {
    for i in 0..n / 4 {
        let own = DVec4::new(1.0, 0.0, 0.0, 1.0) + 0.4 * DVec4::from_slice(&x[4 * i..4 * i + 4]);
        let stiffness = x[0];
        gradient(|x| stiffness * energy(x, n), own).write_to_slice(&mut y[4 * i..4 * i + 4]);
    }
});
