//! The functions that generated kernels call. Each is bounded and smooth almost everywhere, for any arguments.

use quadrille::__private::{QUADRILLE_FUNCS, Registration, type_id_of};
use quadrille::autodiff::{derivative, gradient, with_rule};
use quadrille::prelude::*;
use quadrille_ir::source::Describe;

#[derive(Clone, Copy, KernelValue)]
enum Contact {
    Apart,
    Touching { depth: f64, normal: DVec2 },
}

macro_rules! helpers {
    ($(fn $name:ident($x:ident, $y:ident) $body:block)*) => {
        $(
            #[func]
            fn $name($x: f64, $y: f64) -> f64 $body
        )*

        /// Returns the name and the tree of each helper.
        pub fn all() -> Vec<(&'static str, Describe)> {
            let tree = |wanted| {
                QUADRILLE_FUNCS.iter().find_map(|entry| match entry {
                    Registration::Plain(id, describe) if id() == wanted => Some(*describe),
                    _ => None,
                })
            };
            vec![$((stringify!($name), tree(type_id_of($name)).expect("it is a `#[func]`"))),*]
        }
    };
}

helpers! {
    fn wave(x, y) {
        (x + 0.5 * y).sin()
    }

    fn bump(x, y) {
        (-x * x).exp() * y.tanh()
    }

    fn angle(x, y) {
        x.atan2(1.5 + y * y) + (1.0 + x * x).ln() / (2.0 + x.hypot(y + 0.3))
    }

    fn direction(x, y) {
        DVec3::new(x, y, 0.7).normalize().cross(DVec3::new(0.2, 0.9, -0.4)).length()
    }

    fn solved(x, y) {
        let off = x / (1.0 + x * x);
        DMat2::from_cols(DVec2::new(2.0 + y * y, off), DVec2::new(-off, 3.0)).inverse()[[0, 1]]
    }

    fn contact(x, y) {
        let found = if x < y + 0.21 { Contact::Touching { depth: y - x, normal: DVec2::new(x, 0.6) } } else { Contact::Apart };
        let Contact::Touching { depth, normal } = found else { return y / (1.0 + y * y) };
        depth * normal.y / (1.0 + depth * depth + normal.length_squared())
    }

    fn series(x, y) {
        let ratio = x / (1.0 + x * x);
        (0..5).scan(1.0, |power, _| {
            *power *= ratio;
            Some(*power)
        }).filter(|&term| term > y - 0.37).sum()
    }

    fn slope(x, y) {
        gradient(|x: f64| (x * y / (1.0 + y * y)).sin(), x) + derivative(|y: f64| (1.0 + y * y).sqrt(), y, 0.5)
    }

    fn ruled(x, y) {
        with_rule(x - y, |z: f64| z / (1.0 + z * z).sqrt(), |z: f64, _: f64, dz: f64| dz * (1.0 + z * z).powf(-1.5))
    }
}
