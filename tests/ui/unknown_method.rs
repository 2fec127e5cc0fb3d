use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<u32>) {
    x[0] = x[1].to_be();
}

fn main() {}
