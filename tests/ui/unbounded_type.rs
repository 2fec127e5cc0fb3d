use quadrille::prelude::*;

#[kernel]
fn f<T: Copy>(x: T) {
    let _ = x;
}

fn main() {}
