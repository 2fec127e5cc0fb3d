use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<u32>) {
    x[0] = x[1].to_le_bytes()[0].into();
}

fn main() {}
