use quadrille::prelude::*;

#[kernel]
fn f(_name: char) {}

fn main() {}
