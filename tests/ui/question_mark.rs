use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<u32>) {
    x[0] = x[0].checked_add(1)?;
}

fn main() {}
