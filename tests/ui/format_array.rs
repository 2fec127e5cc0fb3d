use quadrille::prelude::*;

#[kernel]
fn f(x: &Array<f32>) {
    println!("{:?}", x);
}

fn main() {}
