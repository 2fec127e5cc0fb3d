use quadrille::prelude::*;

#[func]
fn total(n: usize) -> usize {
    let items = Vec::<usize>::with_capacity(n);
    items.len()
}

#[kernel]
fn f(x: &mut Array<usize>) {
    x[0] = total(3);
}

fn main() {}
