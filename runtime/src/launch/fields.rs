//! Lists the arrays and the values of a [`KernelArgs`](crate::KernelArgs) struct by their paths, such as
//! `levels[0].heat`, so that a file can save and restore them, and a tape can watch them.

#![cfg_attr(not(feature = "npy"), expect(dead_code, reason = "only files read all of the list"))]

use std::any::type_name;

use quadrille_ir::{ArrayLayout, Type};

use crate::launch::Array;
use crate::launch::array::{ArrayStorage, Elements};
use crate::types::{KernelValue, Layout};

/// An array, or a value. A value is described as an array with no axes.
pub(crate) struct Field<'a> {
    pub path: String,
    /// The type of an element.
    pub ty: Type,
    /// The name of that type in Rust.
    pub type_name: &'static str,
    pub shape: Vec<usize>,
    pub layout: ArrayLayout,
    pub contents: Contents<'a>,
}

/// Where the bytes of a field are.
pub(crate) enum Contents<'a> {
    /// They are on a device. The flag says whether the array is borrowed exclusively.
    Array(&'a ArrayStorage, bool),
    /// They are these, which lie as they would on a device. The value itself is present if it is borrowed exclusively.
    Value(Vec<u8>, Option<&'a mut dyn Assign>),
}

/// A value that can be set from the bytes that it would have on a device.
pub(crate) trait Assign {
    fn assign(&mut self, bytes: &[u8]);
}

impl<T: KernelValue> Assign for T {
    fn assign(&mut self, bytes: &[u8]) {
        Layout::row_major().for_each::<T>([], |scalars| *self = T::from_scalars(&mut || scalars.read(bytes)));
    }
}

/// The fields that have been listed so far.
#[derive(Default)]
pub struct Fields<'a> {
    pub(crate) list: Vec<Field<'a>>,
    /// The path of what is being listed.
    path: String,
}

impl<'a> Fields<'a> {
    /// Calls `list` to list what lies in the field `name` of a struct.
    pub(crate) fn in_field(&mut self, name: &str, list: impl FnOnce(&mut Self)) {
        self.within(&format!("{}{name}", if self.path.is_empty() { "" } else { "." }), list);
    }

    /// Calls `list` with each of `items`, to list what lies in it.
    pub(crate) fn in_items<A>(&mut self, items: impl IntoIterator<Item = A>, list: impl Fn(A, &mut Self)) {
        for (k, item) in items.into_iter().enumerate() {
            self.within(&format!("[{k}]"), |fields| list(item, fields));
        }
    }

    fn within(&mut self, step: &str, list: impl FnOnce(&mut Self)) {
        let len = self.path.len();
        self.path.push_str(step);
        list(self);
        self.path.truncate(len);
    }

    pub(crate) fn add_array<T: KernelValue, const N: usize>(&mut self, array: &'a Array<T, N>, is_exclusive: bool) {
        self.add::<T>(&array.shape, array.storage.layout.clone(), Contents::Array(&array.storage, is_exclusive));
    }

    /// Adds `value`. With a `place`, a file can replace it.
    pub(crate) fn add_value<T: KernelValue>(&mut self, value: T, place: Option<&'a mut T>) {
        let mut bytes = vec![0; T::kernel_type().size() as usize];
        Elements::new(Layout::row_major(), []).encode(|| value, &mut bytes);
        let layout = ArrayLayout { order: Default::default(), planar: false };
        self.add::<T>(&[], layout, Contents::Value(bytes, place.map(|place| place as _)));
    }

    fn add<T: KernelValue>(&mut self, shape: &[usize], layout: ArrayLayout, contents: Contents<'a>) {
        let path = self.path.clone();
        let shape = shape.to_vec();
        self.list.push(Field { path, ty: T::kernel_type(), type_name: type_name::<T>(), shape, layout, contents });
    }
}
