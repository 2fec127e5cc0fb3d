use quadrille::prelude::*;

trait Search {
    fn any(&self, test: impl Fn(usize) -> bool) -> bool;
}

impl Search for std::ops::Range<usize> {
    fn any(&self, _: impl Fn(usize) -> bool) -> bool {
        true
    }
}

#[kernel]
fn subject(x: &mut Array<bool>) {
    x[0] = (0..x.len()).any(|k| k > 100);
}

fn main() {}
