use quadrille::prelude::*;

#[derive(Clone, Copy, KernelValue)]
pub struct Metres(f32);

#[func]
impl std::ops::Deref for Metres {
    type Target = f32;

    fn deref(&self) -> &f32 {
        &self.0
    }
}

fn main() {}
