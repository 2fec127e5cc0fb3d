//! What a call of a kernel hands to a launcher.

use quadrille_ir::lower::Options;
use quadrille_ir::source::{Argument, Describe};
use quadrille_ir::{ArrayLayout, Const, Register, Type};
use smallvec::{SmallVec, smallvec};

use crate::array::Storage;
use crate::backend::Memory;
use crate::build::Request;
use crate::{Array, Device, KernelValue, Result};

/// What a kernel can be called on: a [`Device`], which runs it, or a [`Plan`](crate::Plan), which
/// compiles it and reports. It is sealed.
pub trait Launcher: sealed::Launch {}

pub(crate) mod sealed {
    use super::{Arguments, Kernel, Result};

    pub trait Launch {
        fn launch(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()>;
    }
}

impl<L: Launcher> Launcher for &L {}

impl<L: Launcher> sealed::Launch for &L {
    fn launch(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()> {
        L::launch(self, kernel, arguments)
    }
}

/// What `#[kernel]` knows of a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    /// Its name.
    pub name: &'static str,
    /// The names of its parameters.
    pub params: &'static [&'static str],
    /// What its attribute asks for.
    pub options: Options,
    /// Produces its tree.
    pub describe: Describe,
}

/// Calls a kernel on a launcher.
///
/// # Errors
/// If the kernel is refused, or faults.
#[inline]
pub fn launch(on: &impl Launcher, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()> {
    on.launch(kernel, arguments)
}

/// An argument's type, or for an array that of its elements, and how it is passed.
type Item<'a> = (fn() -> Type, Kind<'a>);

pub(crate) enum Kind<'a> {
    Value,
    /// Its scalars are in the key, from this position.
    Constant(usize),
    Array(&'a Device, &'a ArrayLayout),
}

/// The arguments of one call. Few enough need no allocation.
pub struct Arguments<'a> {
    /// Tells apart every specialisation. Functions at one address have the same code, so an
    /// address identifies a type or a tree, though one of those may have several.
    pub(crate) key: SmallVec<[u64; 64]>,
    pub(crate) registers: SmallVec<[u64; 96]>,
    pub(crate) items: SmallVec<[Item<'a>; 16]>,
    pub(crate) written: SmallVec<[&'a mut Memory; 16]>,
}

impl<'a> Arguments<'a> {
    /// None yet, for a call of `kernel`.
    #[inline]
    pub fn new(kernel: &Kernel) -> Self {
        let Options { fast_math, unchecked, .. } = kernel.options;
        let key = smallvec![kernel.describe as usize as u64, u64::from(fast_math) | u64::from(unchecked) << 1];
        Self {
            key,
            registers: smallvec![0; Register::ARGUMENTS.index()],
            items: SmallVec::new(),
            written: SmallVec::new(),
        }
    }

    fn add_item(&mut self, ty: fn() -> Type, kind: Kind<'a>) {
        self.key.push(ty as usize as u64);
        self.items.push((ty, kind));
    }

    /// Adds an argument.
    #[inline]
    pub fn add(&mut self, argument: impl KernelArg<'a>) {
        argument.add_to(self);
    }

    /// Adds a `#[comptime]` argument.
    pub fn add_constant<T: KernelValue>(&mut self, value: T) {
        self.add_item(T::kernel_type, Kind::Constant(self.key.len() + 1));
        value.to_scalars(&mut |bits| self.key.push(bits));
    }

    fn add_array(
        &mut self,
        ty: fn() -> Type,
        device: &'a Device,
        layout: &'a ArrayLayout,
        address: u64,
        shape: &[usize],
    ) {
        self.add_item(ty, Kind::Array(device, layout));
        self.key
            .push(layout.order.iter().fold(2 | u64::from(layout.planar), |code, &axis| code << 4 | u64::from(axis)));
        self.registers.push(address);
        self.registers.extend(shape.iter().map(|&extent| extent as u64));
    }

    pub(crate) fn request(&self, kernel: &Kernel) -> Request {
        let argument = |(ty, kind): &Item| match *kind {
            Kind::Value => Argument::Value(ty()),
            Kind::Constant(first) => {
                let scalars = ty().scalars().into_iter().zip(&self.key[first..]);
                Argument::Constant(ty(), scalars.map(|((scalar, _), &bits)| Const::from_bits(scalar, bits)).collect())
            }
            Kind::Array(_, layout) => Argument::Array(ty(), layout.clone()),
        };
        Request { kernel: *kernel, arguments: self.items.iter().map(argument).collect() }
    }
}

/// What a kernel can take.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an argument of a kernel",
    note = "a kernel takes `&Array`, `&mut Array`, and values: `bool`, numbers, and tuples and arrays of these"
)]
pub trait KernelArg<'a> {
    /// Adds it to a call.
    fn add_to(self, arguments: &mut Arguments<'a>);
}

#[diagnostic::do_not_recommend]
impl<T: KernelValue> KernelArg<'_> for T {
    fn add_to(self, arguments: &mut Arguments<'_>) {
        arguments.add_item(T::kernel_type, Kind::Value);
        self.to_scalars(&mut |bits| arguments.registers.push(bits));
    }
}

#[diagnostic::do_not_recommend]
impl<'a, 'b: 'a, T: KernelValue, const N: usize> KernelArg<'a> for &'b Array<T, N> {
    fn add_to(self, arguments: &mut Arguments<'a>) {
        let Storage { device, memory, layout } = &self.storage;
        arguments.add_array(T::kernel_type, device, layout, memory.address, &self.shape);
    }
}

#[diagnostic::do_not_recommend]
impl<'a, 'b: 'a, T: KernelValue, const N: usize> KernelArg<'a> for &'b mut Array<T, N> {
    fn add_to(self, arguments: &mut Arguments<'a>) {
        let Storage { device, memory, layout } = &mut self.storage;
        arguments.add_array(T::kernel_type, device, layout, memory.address, &self.shape);
        arguments.written.push(memory);
    }
}
