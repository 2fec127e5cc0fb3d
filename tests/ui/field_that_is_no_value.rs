use quadrille::prelude::*;

#[derive(Clone, Copy, KernelValue)]
pub enum Joint {
    Fixed,
    Named(f32, &'static str),
}

fn main() {}
