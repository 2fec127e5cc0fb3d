//! What the workloads have in common: their inputs, their checksums, and the modes they compile in.

use quadrille::prelude::*;
use quadrille::{Layout, Result};

pub use super::hessian::problem::{hash, signed, unit};

/// The checksum of each output, by its name.
pub type Sums = Vec<(&'static str, f64)>;
pub type Checksums = Result<Sums>;

/// A workload that is set up.
pub trait Case {
    /// Restores the initial state.
    fn reset(&mut self) -> Result<()> {
        Ok(())
    }
    /// Launches iteration `t` of a sample.
    fn step(&mut self, on: On, t: usize) -> Result<()>;
    /// Waits for the iterations.
    fn finish(&self, device: &Device) -> Result<()> {
        device.sync()
    }
    fn checksums(&self) -> Checksums;
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Mode {
    /// Bounds checks and `fast_math`
    Fast,
    /// Bounds checks and strict IEEE
    Strict,
    /// `fast_math` alone
    Unchecked,
}

#[derive(Clone, Copy)]
pub enum On<'a> {
    Device(&'a Device, Mode),
    Plan(&'a Plan, Mode),
}

/// Defines a kernel in each [`Mode`], and a function of its name that launches one.
macro_rules! in_each_mode {
    ($(#[$doc:meta])* fn $name:ident($($(#[$attr:ident])? $param:ident: $ty:ty),* $(,)?) $body:block) => {
        $(#[$doc])*
        #[allow(clippy::too_many_arguments, reason = "the workload has that many arrays")]
        fn $name(on: $crate::On, $($param: $ty),*) -> quadrille::Result<()> {
            #[inline]
            fn launch(on: &impl Launcher, mode: $crate::Mode, $($param: $ty),*) -> quadrille::Result<()> {
                match mode {
                    $crate::Mode::Fast => {
                        #[kernel(fast_math)]
                        fn $name($($(#[$attr])? $param: $ty),*) $body
                        $name(on, $($param),*)
                    }
                    $crate::Mode::Strict => {
                        #[kernel]
                        fn $name($($(#[$attr])? $param: $ty),*) $body
                        $name(on, $($param),*)
                    }
                    $crate::Mode::Unchecked => {
                        #[kernel(fast_math, unchecked)]
                        unsafe fn $name($($(#[$attr])? $param: $ty),*) $body
                        // SAFETY: the other modes run the same kernel on the same inputs, with no fault.
                        unsafe { $name(on, $($param),*) }
                    }
                }
            }
            match on {
                $crate::On::Device(device, mode) => launch(device, mode, $($param),*),
                $crate::On::Plan(plan, mode) => launch(plan, mode, $($param),*),
            }
        }
    };
}

pub struct Setup {
    pub device: Device,
    pub scale: usize,
    pub default_layouts: bool,
}

impl Setup {
    /// An array of what `element` gives for each row-major position.
    pub fn array<T: KernelValue, const N: usize>(
        &self,
        shape: [usize; N],
        element: impl Fn(usize) -> T,
    ) -> Result<State<T, N>> {
        self.laid_out(Layout::row_major(), shape, element)
    }

    /// The same, with its first axis fastest and its components apart.
    pub fn batched<T: KernelValue, const N: usize>(
        &self,
        shape: [usize; N],
        element: impl Fn(usize) -> T,
    ) -> Result<State<T, N>> {
        let layout = if self.default_layouts { Layout::row_major() } else { Layout::column_major().planar() };
        self.laid_out(layout, shape, element)
    }

    fn laid_out<T: KernelValue, const N: usize>(
        &self,
        layout: Layout<N>,
        shape: [usize; N],
        element: impl Fn(usize) -> T,
    ) -> Result<State<T, N>> {
        let initial = (0..shape.iter().product()).map(element).collect();
        let mut state = State { now: Array::zeros_with_layout(&self.device, shape, layout)?, initial };
        state.reset().map(|()| state)
    }
}

/// An array, and what it starts as.
pub struct State<T: KernelValue, const N: usize = 1> {
    pub now: Array<T, N>,
    initial: Vec<T>,
}

impl<T: KernelValue, const N: usize> State<T, N> {
    pub fn reset(&mut self) -> Result<()> {
        self.now.copy_from_slice(&self.initial)
    }

    /// The checksum of the scalars that `parts` gives for each element.
    pub fn checksum<S: Into<f64>, const K: usize>(&self, parts: impl Fn(T) -> [S; K]) -> Result<f64> {
        Ok(checksum(self.now.to_vec()?.into_iter().flat_map(parts)))
    }
}

pub fn checksum(values: impl IntoIterator<Item = impl Into<f64>>) -> f64 {
    match &values.into_iter().map(Into::into).collect::<Vec<f64>>()[..] {
        &[only] => only,
        values => values.iter().enumerate().map(|(i, value)| signed(0, i) * value).sum(),
    }
}

/// Row `i` of a matrix of signed numbers.
pub fn signed_row<const N: usize>(seed: u32, i: usize) -> Vector<f64, N> {
    Vector::from_fn(|k| signed(seed, N * i + k))
}

/// A unit quaternion whose axis part leans as `lean` does.
pub fn orientation(lean: DVec3) -> DQuat {
    DQuat::from_vec4(lean.extend(1.0)).normalize()
}

pub const GRAVITY: f32 = 9.81;

/// The rate of change of an orientation, whose angular velocity in its own frame is `w`.
#[func]
pub fn spin(q: Quat, w: Vec3) -> Quat {
    Quat::from_vec4((q.xyz().cross(w) + w * q.w).extend(-q.xyz().dot(w))) * 0.5
}
