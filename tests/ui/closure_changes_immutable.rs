use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<u32>) {
    let count = 0;
    let mut bump = || count += 1;
    bump();
    x[0] = count;
}

fn main() {}
