use quadrille::prelude::*;

#[derive(Clone, Copy, KernelValue)]
pub struct Metres(f32);

#[func]
impl AsRef<f32> for Metres {
    fn as_ref(&self) -> &f32 {
        &self.0
    }
}

fn main() {}
