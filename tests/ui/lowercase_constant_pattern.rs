use quadrille::prelude::*;

#[allow(non_upper_case_globals)]
const limit: u32 = 3;

#[kernel]
#[allow(unreachable_patterns)]
fn f(x: &mut Array<u32>) {
    x[0] = match x[1] {
        limit => limit,
        _ => 0,
    };
}

fn main() {}
