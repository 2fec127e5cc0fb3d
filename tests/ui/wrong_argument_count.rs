use quadrille::prelude::*;

#[func]
fn add(a: u32, b: u32) -> u32 {
    a + b
}

#[kernel]
fn f(x: &mut Array<u32>) {
    x[0] = add(x[1]);
}

fn main() {}
