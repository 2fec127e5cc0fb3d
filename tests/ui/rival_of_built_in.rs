use quadrille::prelude::*;

trait Count {
    fn len(&self) -> usize;
}

impl Count for [usize; 3] {
    fn len(&self) -> usize {
        7
    }
}

#[kernel]
fn subject(x: &mut Array<[usize; 3]>) {
    x[0][0] = x[1].len();
}

fn main() {}
