use quadrille::prelude::*;

#[derive(KernelArgs)]
pub struct State {
    pub heights: Array<f32>,
    pub names: Vec<String>,
}

fn main() {}
