use quadrille::prelude::*;

#[kernel]
fn f(_name: String) {}

fn main() {}
