use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<f32>) {
    let squares = x.iter().map(|x| x * x).collect::<Vec<_>>();
    x[0] = squares[0];
}

fn main() {}
