use quadrille::prelude::*;

#[kernel]
fn f<T>(x: T) {
    let _ = x;
}

fn main() {}
