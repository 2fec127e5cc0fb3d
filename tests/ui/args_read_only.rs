use quadrille::prelude::*;

#[derive(KernelArgs)]
struct State {
    heights: Array<f32>,
}

#[kernel]
fn f(state: &State) {
    state.heights[0] += 1.0;
}

fn main() {}
