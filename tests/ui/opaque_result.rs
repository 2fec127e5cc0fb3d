use quadrille::prelude::*;

pub struct Unit;

#[func]
impl Unit {
    pub fn one() -> impl Copy {
        1
    }
}

fn main() {}
