use quadrille::prelude::*;

#[derive(KernelArgs)]
struct State {
    heights: Array<f32>,
}

#[kernel]
fn f(state: State) {
    let _ = state.heights[0];
}

fn main() {}
