use quadrille::prelude::*;

#[func]
fn half(x: u32) -> Result<u32, ()> {
    if x > 1 { Ok(x / 2) } else { Err(()) }
}

fn main() {}
