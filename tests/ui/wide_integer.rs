use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<u64>) {
    x[0] = (x[1] as u128 >> 64) as u64;
}

fn main() {}
