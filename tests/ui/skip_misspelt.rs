use quadrille::prelude::*;

#[derive(KernelArgs)]
pub struct State {
    #[kernel_args(skipped)]
    pub name: String,
}

fn main() {}
