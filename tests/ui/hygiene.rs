use quadrille::prelude::*;

#[func]
fn scale(x: i32) -> i32 {
    100 * x
}

macro_rules! define {
    ($value:expr) => {
        #[kernel]
        fn subject(x: &mut Array<i32>) {
            let scale = |x: i32| x + 1;
            x[0] = scale($value);
        }
    };
}

define!(scale(3));

fn main() {}
