use quadrille::prelude::*;

#[kernel]
fn f(x: &mut Array<u32>) {
    #[cfg(any())]
    {
        x[0] = 1;
    }
}

fn main() {}
