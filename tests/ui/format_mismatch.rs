use quadrille::prelude::*;

#[kernel]
fn f(x: &Array<f32>) {
    println!("{} and {}", x[0]);
}

fn main() {}
