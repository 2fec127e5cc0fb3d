//! The arguments of one call of a kernel.

use std::cell::Cell;
use std::mem::{ManuallyDrop, transmute};

use quadrille_ir::lower::Options;
use quadrille_ir::source::Argument;
use quadrille_ir::{Const, Record, Register, Type};

use crate::array::{Form, Storage};
use crate::backend::Memory;
use crate::build::Request;
use crate::{Device, Kernel, KernelArg, KernelValue};

/// An argument, or a part of one. Its own parts follow it.
#[derive(Clone, Copy)]
pub(crate) enum Item<'a> {
    Value(fn() -> Type),
    /// Its scalars are in the key, from this position.
    Constant(fn() -> Type, usize),
    Array(fn() -> Type, &'a Form),
    Ref,
    Record(&'static Record),
    List(usize),
    Absent,
}

/// What the arguments of a call are gathered in.
#[derive(Default)]
pub(crate) struct Lists<'a> {
    /// Tells apart every specialisation. Functions at one address have the same code, so an
    /// address identifies a type or a tree, though one of those may have several.
    pub key: Vec<u64>,
    pub registers: Vec<u64>,
    items: Vec<Item<'a>>,
    pub written: Vec<&'a mut Memory>,
}

thread_local! {
    /// Empty lists from this thread's last call, so that the next need not allocate.
    static SPARE: Cell<Option<Box<Lists<'static>>>> = const { Cell::new(None) };
}

/// The arguments of one call.
pub struct Arguments<'a> {
    pub(crate) lists: ManuallyDrop<Box<Lists<'a>>>,
    /// The device of the first array, and whether another is on a different one.
    device: Option<&'a Device>,
    mixed: bool,
    /// Whether the call is too large for 32-bit indices.
    large: bool,
}

impl Drop for Arguments<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the lists are not used again.
        let mut lists = unsafe { ManuallyDrop::take(&mut self.lists) };
        lists.key.clear();
        lists.registers.clear();
        lists.items.clear();
        lists.written.clear();
        // SAFETY: the types differ only in a lifetime, and the lists now borrow nothing.
        let lists = unsafe { transmute::<Box<Lists<'_>>, Box<Lists<'static>>>(lists) };
        let _ = SPARE.try_with(|spare| spare.set(Some(lists)));
    }
}

impl<'a> Arguments<'a> {
    /// None yet, for a call of `kernel`.
    #[inline]
    pub fn new(kernel: &Kernel) -> Self {
        let Options { fast_math, unchecked, .. } = kernel.options;
        let mut lists: Box<Lists<'a>> = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        lists
            .key
            .extend_from_slice(&[kernel.describe as usize as u64, u64::from(fast_math) | u64::from(unchecked) << 1]);
        lists.registers.extend_from_slice(&[0; Register::ARGUMENTS.index()]);
        Self { lists: ManuallyDrop::new(lists), device: None, mixed: false, large: false }
    }

    #[inline]
    pub(crate) fn add_item(&mut self, item: Item<'a>) {
        self.lists.key.push(match item {
            Item::Value(ty) | Item::Constant(ty, _) | Item::Array(ty, ..) => ty as usize as u64,
            Item::Record(record) => std::ptr::from_ref(record) as u64,
            Item::Ref => 0,
            Item::Absent => 1,
            Item::List(len) => 2 + len as u64,
        });
        self.lists.items.push(item);
    }

    /// Adds an argument.
    #[inline]
    pub fn add<Kind>(&mut self, argument: impl KernelArg<'a, Kind>) {
        argument.add_to(self);
    }

    pub(crate) fn add_value<T: KernelValue>(&mut self, value: &T) {
        self.add_item(Item::Value(T::kernel_type));
        value.to_scalars(&mut |bits| self.lists.registers.push(bits));
    }

    /// Adds a `#[comptime]` argument or field.
    pub fn add_constant<T: KernelValue>(&mut self, value: T) {
        self.add_item(Item::Constant(T::kernel_type, self.lists.key.len() + 1));
        value.to_scalars(&mut |bits| self.lists.key.push(bits));
    }

    /// Begins a struct, whose fields must follow.
    pub fn add_record(&mut self, record: &'static Record) {
        self.add_item(Item::Record(record));
    }

    #[inline(always)]
    pub(crate) fn add_array(&mut self, ty: fn() -> Type, storage: &'a Storage, shape: &[usize]) {
        self.add_grid(ty, &storage.form, storage.memory.address, shape);
    }

    #[inline(always)]
    pub(crate) fn add_written_array(&mut self, ty: fn() -> Type, storage: &'a mut Storage, shape: &[usize]) {
        self.add_grid(ty, &storage.form, storage.memory.address, shape);
        self.lists.written.push(&mut storage.memory);
    }

    #[inline(always)]
    fn add_grid(&mut self, ty: fn() -> Type, form: &'a Form, address: u64, shape: &[usize]) {
        self.lists.items.push(Item::Array(ty, form));
        self.mixed |= !self.device.get_or_insert(&form.device).is(&form.device);
        self.large |= form.large;
        self.lists.key.extend_from_slice(&[ty as usize as u64, form.code]);
        self.lists.registers.push(address);
        shape.iter().for_each(|&extent| self.lists.registers.push(extent as u64));
    }

    /// Whether all its arrays are on `device`.
    #[inline]
    pub(crate) fn is_on(&self, device: &Device) -> bool {
        !self.mixed && self.device.is_none_or(|own| own.is(device))
    }

    /// Makes it a call with 64-bit indices, whatever its arrays are.
    pub(crate) fn enlarge(&mut self) {
        self.large = true;
    }

    /// Its key, which is complete once all the arguments are added.
    #[inline]
    pub(crate) fn key(&mut self) -> &[u64] {
        self.lists.key[1] |= u64::from(self.large) << 2;
        &self.lists.key
    }

    /// The first array whose device passes `test`: its path, and that device.
    pub(crate) fn find_array(&self, kernel: &Kernel, test: impl Fn(&Device) -> bool) -> Option<(String, &'a Device)> {
        let (position, device) = self.lists.items.iter().enumerate().find_map(|(position, item)| match *item {
            Item::Array(_, Form { device, .. }) if test(device) => Some((position, device)),
            _ => None,
        })?;
        // The paths of the items still to come, with the next one last.
        let mut paths: Vec<String> = kernel.params.iter().rev().map(|&name| name.to_owned()).collect();
        for item in &self.lists.items[..position] {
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
        let mut items = self.lists.items.iter();
        let arguments = std::iter::from_fn(|| self.argument(&mut items)).collect();
        Request { kernel: *kernel, arguments, large: self.large }
    }

    fn argument(&self, items: &mut std::slice::Iter<'_, Item<'a>>) -> Option<Argument> {
        let item = *items.next()?;
        let mut parts = |count: usize| (0..count).map(|_| self.argument(items)).collect::<Option<Vec<_>>>();
        Some(match item {
            Item::Value(ty) => Argument::Value(ty()),
            Item::Constant(ty, first) => {
                let scalars = ty().scalars().into_iter().zip(&self.lists.key[first..]);
                Argument::Constant(ty(), scalars.map(|((scalar, _), &bits)| Const::from_bits(scalar, bits)).collect())
            }
            Item::Array(ty, form) => Argument::Array(ty(), form.layout.clone()),
            Item::Ref => Argument::Ref(parts(1)?.pop()?.into()),
            Item::Record(record) => Argument::Record(record, parts(record.field_count())?),
            Item::List(len) => Argument::List(parts(len)?),
            Item::Absent => Argument::Absent,
        })
    }
}
