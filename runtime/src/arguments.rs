//! The arguments of one call of a kernel.

use quadrille_ir::lower::Options;
use quadrille_ir::source::Argument;
use quadrille_ir::{ArrayLayout, Const, Record, Register, Type};
use smallvec::{SmallVec, smallvec};

use crate::array::Storage;
use crate::backend::Memory;
use crate::build::Request;
use crate::{Device, Kernel, KernelArg, KernelValue};

/// An argument, or a part of one. Its own parts follow it.
#[derive(Clone, Copy)]
pub(crate) enum Item<'a> {
    Value(fn() -> Type),
    /// Its scalars are in the key, from this position.
    Constant(fn() -> Type, usize),
    Array(fn() -> Type, &'a Device, &'a ArrayLayout),
    Ref,
    Record(&'static Record),
    List(usize),
    Absent,
}

/// The arguments of one call. Few enough need no allocation.
pub struct Arguments<'a> {
    /// Tells apart every specialisation. Functions at one address have the same code, so an
    /// address identifies a type or a tree, though one of those may have several.
    pub(crate) key: SmallVec<[u64; 64]>,
    pub(crate) registers: SmallVec<[u64; 96]>,
    items: SmallVec<[Item<'a>; 16]>,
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

    #[inline]
    pub(crate) fn add_item(&mut self, item: Item<'a>) {
        self.key.push(match item {
            Item::Value(ty) | Item::Constant(ty, _) | Item::Array(ty, ..) => ty as usize as u64,
            Item::Record(record) => std::ptr::from_ref(record) as u64,
            Item::Ref => 0,
            Item::Absent => 1,
            Item::List(len) => 2 + len as u64,
        });
        self.items.push(item);
    }

    /// Adds an argument.
    #[inline]
    pub fn add<Kind>(&mut self, argument: impl KernelArg<'a, Kind>) {
        argument.add_to(self);
    }

    pub(crate) fn add_value<T: KernelValue>(&mut self, value: &T) {
        self.add_item(Item::Value(T::kernel_type));
        value.to_scalars(&mut |bits| self.registers.push(bits));
    }

    /// Adds a `#[comptime]` argument or field.
    pub fn add_constant<T: KernelValue>(&mut self, value: T) {
        self.add_item(Item::Constant(T::kernel_type, self.key.len() + 1));
        value.to_scalars(&mut |bits| self.key.push(bits));
    }

    /// Begins a struct, whose fields must follow.
    pub fn add_record(&mut self, record: &'static Record) {
        self.add_item(Item::Record(record));
    }

    pub(crate) fn add_array(&mut self, ty: fn() -> Type, storage: &'a Storage, shape: &[usize]) {
        self.add_grid(ty, &storage.device, &storage.layout, storage.memory.address, shape);
    }

    pub(crate) fn add_written_array(&mut self, ty: fn() -> Type, storage: &'a mut Storage, shape: &[usize]) {
        self.add_grid(ty, &storage.device, &storage.layout, storage.memory.address, shape);
        self.written.push(&mut storage.memory);
    }

    fn add_grid(&mut self, ty: fn() -> Type, on: &'a Device, layout: &'a ArrayLayout, address: u64, shape: &[usize]) {
        self.add_item(Item::Array(ty, on, layout));
        self.key
            .push(layout.order.iter().fold(2 | u64::from(layout.planar), |code, &axis| code << 4 | u64::from(axis)));
        self.registers.push(address);
        self.registers.extend(shape.iter().map(|&extent| extent as u64));
    }

    /// The first array whose device passes `test`: its path, and that device.
    pub(crate) fn find_array(&self, kernel: &Kernel, test: impl Fn(&Device) -> bool) -> Option<(String, &'a Device)> {
        let (position, device) = self.items.iter().enumerate().find_map(|(position, item)| match *item {
            Item::Array(_, device, _) if test(device) => Some((position, device)),
            _ => None,
        })?;
        // The paths of the items still to come, with the next one last.
        let mut paths: Vec<String> = kernel.params.iter().rev().map(|&name| name.to_owned()).collect();
        for item in &self.items[..position] {
            let path = paths.pop().unwrap_or_default();
            match *item {
                Item::Ref => paths.push(path),
                Item::Record(record) if record.is_enum => paths.extend([path.clone(), path]),
                Item::Record(record) => {
                    paths.extend(record.variants[0].fields.iter().rev().map(|field| format!("{path}.{field}")));
                }
                Item::List(len) => paths.extend((0..len).rev().map(|k| format!("{path}[{k}]"))),
                _ => {}
            }
        }
        Some((paths.pop().unwrap_or_default(), device))
    }

    pub(crate) fn request(&self, kernel: &Kernel) -> Request {
        let mut items = self.items.iter();
        Request { kernel: *kernel, arguments: std::iter::from_fn(|| self.argument(&mut items)).collect() }
    }

    fn argument(&self, items: &mut std::slice::Iter<'_, Item<'a>>) -> Option<Argument> {
        let item = *items.next()?;
        let mut parts = |count: usize| (0..count).map(|_| self.argument(items)).collect::<Option<Vec<_>>>();
        Some(match item {
            Item::Value(ty) => Argument::Value(ty()),
            Item::Constant(ty, first) => {
                let scalars = ty().scalars().into_iter().zip(&self.key[first..]);
                Argument::Constant(ty(), scalars.map(|((scalar, _), &bits)| Const::from_bits(scalar, bits)).collect())
            }
            Item::Array(ty, _, layout) => Argument::Array(ty(), layout.clone()),
            Item::Ref => Argument::Ref(parts(1)?.pop()?.into()),
            Item::Record(record) => Argument::Record(record, parts(record.field_count())?),
            Item::List(len) => Argument::List(parts(len)?),
            Item::Absent => Argument::Absent,
        })
    }
}
