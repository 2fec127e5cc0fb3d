use quadrille::prelude::*;

#[derive(KernelValue)]
pub struct Point {
    pub x: f32,
}

fn main() {}
