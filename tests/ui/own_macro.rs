use quadrille::prelude::*;

macro_rules! matches {
    ($($anything:tt)*) => {
        true
    };
}

#[kernel]
fn subject(x: &mut Array<bool>) {
    x[0] = matches!(1, 2);
}

fn main() {}
