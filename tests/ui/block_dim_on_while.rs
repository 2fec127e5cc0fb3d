use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<u32>) {
    #[block_dim(32)]
    while x[0] > 0 {}
}

fn main() {}
