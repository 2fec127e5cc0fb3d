use quadrille::prelude::*;

fn _first(x: &Array<f32>) -> f32 {
    x[0]
}

fn main() {}
