//! Collects the arguments of one call of a kernel.
//!
//! The arguments are split into two lists. The *key* holds what the code is specialised on: types, layouts and
//! constants. The launch parameters hold what may change from call to call: values, addresses and shapes. This runs at
//! every launch, so each thread reuses its lists, and a warm launch allocates nothing.

use std::cell::Cell;
use std::mem::{ManuallyDrop, transmute};
use std::panic::Location;
use std::sync::Arc;

use quadrille_ir::lower::{Lowered, Options};
use quadrille_ir::source::Argument;
use quadrille_ir::{Const, Fit, LaunchParam, Outlook, Record, Type};

use crate::base::{Caller, Error, Result};
use crate::compile::{Kernel, Request, Variants};
use crate::launch::array::ArrayStorage;
use crate::launch::changes::{Expected, LentValue};
use crate::launch::{Device, KernelArg};
use crate::memory::{ArrayUses, Tracker};
use crate::types::KernelValue;

/// The bit of a key's second word that stands for 64-bit indices.
const LARGE: u64 = 4;
/// The bit of that word that stands for a kernel whose proofs assume nothing about its arguments.
const CAUTIOUS: u64 = 8;
/// The bit of that word that stands for an array whose address does not allow wide accesses.
const UNALIGNED: u64 = 16;

/// An argument, or a part of one. The items of a struct's fields or a list's elements follow the item of the whole.
#[derive(Clone, Copy)]
pub(crate) enum Item<'a> {
    /// A value that is passed at run time.
    Value(fn() -> Type),
    /// Such a value that the kernel may change.
    Field(fn() -> Type),
    /// A `#[comptime]` value. Its scalars are in the key, starting at this position.
    Constant(fn() -> Type, usize),
    /// An array, with whether the kernel may write it.
    Array(fn() -> Type, &'a ArrayStorage, bool),
    /// A reference to the next item.
    Ref,
    /// A struct or an enum.
    Record(&'static Record),
    /// A Rust array of so many items.
    List(usize),
    /// The contents of an `Option` that is `None`.
    Absent,
}

/// The lists that the arguments of a call are collected in.
#[derive(Default)]
pub(crate) struct ArgumentLists<'a> {
    /// The words that tell one specialisation of a kernel from every other. A type or a syntax tree is represented by
    /// the address of the function that produces it. One type can have several such addresses, but two different types
    /// never share one.
    pub key: Vec<u64>,
    /// The launch parameters.
    pub launch_params: Vec<u64>,
    pub items: Items<'a>,
    /// The value of each [`Item::Field`].
    pub lent: Vec<LentValue>,
}

/// The items of a call.
#[derive(Default)]
pub(crate) struct Items<'a> {
    /// Each item, after the number of [`Item::Ref`]s that lead to it. References are counted instead of listed, which
    /// halves the work of a call.
    list: Vec<(u8, Item<'a>)>,
    /// The trackers of the arrays that are no items, each with whether the kernel may write it. Those are the array in
    /// which it leaves the values that it has changed, or all the arrays of a derived kernel.
    pub others: Vec<(Arc<Tracker>, bool)>,
}

impl ArrayUses for Items<'_> {
    fn each(&self, visit: &mut dyn FnMut(&Arc<Tracker>, bool)) {
        for (_, item) in &self.list {
            if let Item::Array(_, storage, writes) = *item {
                visit(&storage.memory.tracker, writes);
            }
        }
        self.others.iter().for_each(|(tracker, writes)| visit(tracker, *writes));
    }
}

thread_local! {
    /// The emptied lists of this thread's last call, kept so that the next call need not allocate.
    static SPARE: Cell<Option<Box<ArgumentLists<'static>>>> = const { Cell::new(None) };
}

/// The arguments of one call of a kernel.
pub struct Arguments<'a> {
    pub(crate) lists: ManuallyDrop<Box<ArgumentLists<'a>>>,
    /// The device of the first array.
    device: Option<&'a Device>,
    /// Whether some other array is on a different device.
    mixed: bool,
    /// Whether some array has memory that another library has too.
    has_foreign: bool,
    /// What the call allows its kernel to expect.
    pub(crate) outlook: Outlook,
    /// Whether some array is known to a tape, which has to hear of the launch.
    pub(crate) is_watched: bool,
    derived: Option<&'a Arc<Lowered>>,
    /// Where the measures start in the key, once the call is known to need another variant than the first.
    measures_start: Option<usize>,
    /// The number of references that lead to the next item.
    refs: u8,
    pub(crate) caller: Caller,
    pub(super) expected: Option<Box<Expected>>,
}

impl Drop for Arguments<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the lists are not used again.
        let mut lists = unsafe { ManuallyDrop::take(&mut self.lists) };
        lists.key.clear();
        lists.launch_params.clear();
        lists.items.list.clear();
        lists.items.others.clear();
        lists.lent.clear();
        // SAFETY: the types differ only in a lifetime, and the lists now borrow nothing.
        let lists = unsafe { transmute::<Box<ArgumentLists<'_>>, Box<ArgumentLists<'static>>>(lists) };
        let _ = SPARE.try_with(|spare| spare.set(Some(lists)));
    }
}

impl<'a> Arguments<'a> {
    /// Starts an empty list of arguments for a call of `kernel`.
    #[inline]
    #[track_caller]
    pub fn new(kernel: &Kernel) -> Self {
        let Options { fast_math, unchecked, .. } = kernel.options;
        let mut lists: Box<ArgumentLists<'a>> = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        lists.key.extend_from_slice(&[
            kernel.identity.unwrap_or(kernel.describe as usize) as u64,
            u64::from(fast_math) | u64::from(unchecked) << 1,
        ]);
        lists.launch_params.extend_from_slice(&[0; LaunchParam::ARGUMENTS.index()]);
        Self {
            lists: ManuallyDrop::new(lists),
            device: None,
            mixed: false,
            has_foreign: false,
            outlook: Outlook { is_small: true, is_aligned: true, ..Outlook::default() },
            is_watched: false,
            derived: None,
            measures_start: None,
            refs: 0,
            caller: Location::caller(),
            expected: None,
        }
    }

    /// Starts a call of code that has been derived from `kernel`. `name` must tell that code from any other, and the
    /// caller adds the launch parameters and the trackers.
    pub(crate) fn derived(kernel: &Kernel, code: &'a Arc<Lowered>, name: [u64; 2], caller: Caller) -> Self {
        let mut this = Self::new(kernel);
        // No kernel has this address.
        this.lists.key[0] = u64::MAX;
        this.lists.key.extend(name);
        this.lists.launch_params.clear();
        (this.derived, this.caller) = (Some(code), caller);
        this
    }

    /// Returns the arrays among the items, each with whether the kernel may write it.
    pub(crate) fn arrays(&self) -> impl Iterator<Item = (&'a ArrayStorage, bool)> {
        let list = self.lists.items.list.iter();
        list.filter_map(
            |(_, item)| if let Item::Array(_, storage, writes) = *item { Some((storage, writes)) } else { None },
        )
    }

    /// Appends an item to the list of items, and returns its word for the key.
    #[inline(always)]
    fn list(&mut self, item: Item<'a>) -> u64 {
        let refs = std::mem::take(&mut self.refs);
        self.lists.items.list.push((refs, item));
        let word = match item {
            Item::Value(ty) | Item::Field(ty) | Item::Constant(ty, _) | Item::Array(ty, ..) => ty as usize as u64,
            Item::Record(record) => std::ptr::from_ref(record) as u64,
            Item::Ref => 0,
            Item::Absent => 1,
            Item::List(len) => 2 + len as u64,
        };
        word | u64::from(refs) << 56
    }

    /// Appends an item to both the list of items and the key.
    #[inline(always)]
    pub(crate) fn add_item(&mut self, item: Item<'a>) {
        if matches!(item, Item::Ref) && self.refs < u8::MAX {
            return self.refs += 1;
        }
        let word = self.list(item);
        self.lists.key.push(word);
    }

    /// Returns the items in order, with their references spelled out.
    fn items(&self) -> impl Iterator<Item = Item<'a>> {
        self.lists.items.list.iter().flat_map(|&(refs, item)| std::iter::repeat_n(Item::Ref, refs.into()).chain([item]))
    }

    /// Adds an argument.
    #[inline]
    pub fn add<Kind>(&mut self, argument: impl KernelArg<'a, Kind>) {
        argument.add_to(self);
    }

    pub(crate) fn add_value<T: KernelValue>(&mut self, value: &T) {
        self.add_item(Item::Value(T::kernel_type));
        value.to_scalars(&mut |bits| self.lists.launch_params.push(bits));
    }

    /// Adds a value that the kernel may change.
    pub(crate) fn add_field<T: KernelValue>(&mut self, value: &'a mut T) {
        let first = LaunchParam(self.lists.launch_params.len() as u32);
        self.add_item(Item::Field(T::kernel_type));
        value.to_scalars(&mut |bits| self.lists.launch_params.push(bits));
        self.lists.lent.push(LentValue::new(value, first));
    }

    /// Adds a `#[comptime]` argument or field.
    pub fn add_constant<T: KernelValue>(&mut self, value: T) {
        self.add_item(Item::Constant(T::kernel_type, self.lists.key.len() + 1));
        value.to_scalars(&mut |bits| self.lists.key.push(bits));
    }

    /// Begins a struct. The caller must add its fields next.
    pub fn add_record(&mut self, record: &'static Record) {
        self.add_item(Item::Record(record));
    }

    /// Adds an array. Its type and layout go in the key, and its address and shape in the launch parameters.
    #[inline(always)]
    pub(crate) fn add_array<const N: usize>(
        &mut self,
        ty: fn() -> Type,
        storage: &'a ArrayStorage,
        shape: [usize; N],
        writes: bool,
    ) {
        let layout_id = storage.layout_id;
        let address = storage.memory.address;
        self.mixed |= !self.device.get_or_insert(&storage.device).is(&storage.device);
        self.outlook.is_small &= !storage.large;
        self.outlook.is_aligned &= storage.is_aligned;
        self.is_watched |= storage.is_watched();
        self.has_foreign |= storage.is_foreign();
        let word = self.list(Item::Array(ty, storage, writes));
        self.lists.key.extend_from_slice(&[word, layout_id]);
        self.lists.launch_params.extend((0..N + 1).map(|k| if k == 0 { address } else { shape[k - 1] as u64 }));
    }

    /// Refuses a call whose arrays are not all on `device`.
    #[inline]
    pub(crate) fn check_device(&self, kernel: &Kernel, device: &Device) -> Result<()> {
        let is_plain = !self.mixed && self.device.is_none_or(|own| own.is(device));
        if is_plain { Ok(()) } else { self.check_each_device(kernel, device) }
    }

    #[cold]
    fn check_each_device(&self, kernel: &Kernel, device: &Device) -> Result<()> {
        self.named(kernel).try_for_each(|(name, item)| match item {
            Item::Array(_, ArrayStorage { device: owner, .. }, _) if !owner.is(device) => Err(Error::invalid(format!(
                "kernel `{}` was launched on {device}, but its array `{name}` is on another device, {owner}\n\
                 help: each `Device::open` gives a separate device; clone one to share it",
                kernel.name
            ))),
            _ => Ok(()),
        })
    }

    /// Refuses a call that can write memory which it also reaches through another array. Rust's borrows rule that out, except
    /// for the memory of other libraries.
    #[inline]
    pub(crate) fn check_overlap(&self, kernel: &Kernel) -> Result<()> {
        if self.has_foreign { self.check_foreign(kernel) } else { Ok(()) }
    }

    #[cold]
    fn check_foreign(&self, kernel: &Kernel) -> Result<()> {
        let arrays = || self.arrays().enumerate();
        for (first, (own, writes)) in arrays().filter(|array| array.1.0.is_foreign()) {
            let conflicts = |&(second, (other, also_writes)): &(usize, (&ArrayStorage, bool))| {
                second != first && (writes || also_writes) && own.device.is(&other.device) && own.overlaps(other)
            };
            let Some((second, _)) = arrays().find(conflicts) else { continue };
            let names: Vec<_> = self.named(kernel).filter(|own| matches!(own.1, Item::Array(..))).collect();
            return Err(Error::invalid(format!(
                "kernel `{}` was given the same memory as `{}` and as `{}`, and can write it\nhelp: pass a copy as one of them",
                kernel.name, names[first].0, names[second].0
            )));
        }
        Ok(())
    }

    /// Marks the call as needing another kernel than the one that it did not fit.
    pub(crate) fn note_misfit(&mut self, fit: Fit) {
        self.outlook.is_small &= fit != Fit::TooLarge;
        self.outlook.is_cautious |= fit == Fit::Unexpected;
    }

    /// Marks the call as needing another of the kernel's `variants` than the first.
    pub(crate) fn note_other_sizes(&mut self, variants: &Variants) {
        let ArgumentLists { key, launch_params, .. } = &mut **self.lists;
        self.measures_start = Some(key.len());
        variants.extend_key(launch_params, key);
    }

    /// Returns the call's key, which is complete once all the arguments are added.
    #[inline]
    pub(crate) fn key(&mut self) -> &[u64] {
        let Outlook { is_small, is_cautious, is_aligned, .. } = self.outlook;
        if !is_small || is_cautious || !is_aligned {
            self.lists.key[1] |= if is_small { 0 } else { LARGE } | if is_cautious { CAUTIOUS } else { 0 };
            self.lists.key[1] |= if is_aligned { 0 } else { UNALIGNED };
        }
        &self.lists.key
    }

    /// Returns each item with its path, such as `state.positions`, for error messages.
    pub(crate) fn named(&self, kernel: &Kernel) -> impl Iterator<Item = (String, Item<'a>)> {
        // The paths of the items still to come, with the next one last.
        let mut paths: Vec<String> = kernel.params.iter().rev().map(|&name| name.to_owned()).collect();
        self.items().map(move |item| {
            let path = paths.pop().unwrap_or_default();
            match item {
                Item::Ref => paths.push(path.clone()),
                Item::Record(record) if record.is_enum => paths.extend([path.clone(), path.clone()]),
                Item::Record(record) => {
                    paths.extend(record.variants[0].fields.iter().rev().map(|field| format!("{path}.{field}")));
                }
                Item::List(len) => paths.extend((0..len).rev().map(|k| format!("{path}[{k}]"))),
                _ => {}
            }
            (path, item)
        })
    }

    /// Returns the request that compiles `kernel` for these arguments.
    pub(crate) fn request(&mut self, kernel: &Kernel) -> Request {
        let key = self.key().to_vec();
        let mut items = self.items();
        let arguments = std::iter::from_fn(|| self.argument(&mut items)).collect();
        let measured = self.measures_start.map(|start| key[start..].to_vec());
        let launch_params = self.lists.launch_params.clone();
        Request {
            kernel: *kernel,
            arguments,
            derived: self.derived.cloned(),
            outlook: self.outlook,
            key,
            launch_params,
            measured,
        }
    }

    /// Takes the next item and its parts from `items`, and returns them as an argument for the compiler.
    fn argument(&self, items: &mut impl Iterator<Item = Item<'a>>) -> Option<Argument> {
        let item = items.next()?;
        let mut parts = |count: usize| (0..count).map(|_| self.argument(items)).collect::<Option<Vec<_>>>();
        Some(match item {
            Item::Value(ty) => Argument::Value(ty()),
            Item::Field(ty) => Argument::Field(ty()),
            Item::Constant(ty, first) => {
                let scalars = ty().scalars().into_iter().zip(&self.lists.key[first..]);
                Argument::Constant(ty(), scalars.map(|((scalar, _), &bits)| Const::from_bits(scalar, bits)).collect())
            }
            Item::Array(ty, storage, _) => Argument::Array(ty(), storage.layout.clone()),
            Item::Ref => Argument::Ref(parts(1)?.pop()?.into()),
            Item::Record(record) => Argument::Record(record, parts(record.field_count())?),
            Item::List(len) => Argument::List(parts(len)?),
            Item::Absent => Argument::Absent,
        })
    }
}
