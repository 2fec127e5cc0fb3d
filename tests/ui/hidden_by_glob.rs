use quadrille::prelude::*;

mod helpers {
    #[quadrille::func]
    pub fn scale(x: i32) -> i32 {
        100 * x
    }
}

#[kernel]
fn subject(x: &mut Array<i32>) {
    let scale = |x: i32| x + 1;
    x[0] = {
        use helpers::*;
        scale(3)
    };
}

fn main() {}
