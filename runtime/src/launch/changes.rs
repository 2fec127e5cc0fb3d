//! Gives the host's values what a kernel has changed them to, as in `self.time += dt`.
//!
//! The compiler decides whether the host can compute the new values itself. If not, the kernel gets one more argument,
//! which is an array for them, and the launch is followed by a read of that array.

use std::ptr::NonNull;
use std::sync::Arc;

use quadrille_ir::{Changes, LaunchParam};

use crate::base::{Result, waits};
use crate::launch::{Arguments, Array, ArrayStorage, Device};
use crate::types::KernelValue;

/// What messages and profiles call the wait.
const CALL: &str = "a kernel that changes a value of the host's, depending on arrays or on a long loop";

/// A value that a call borrows exclusively.
#[derive(Clone, Copy)]
pub(crate) struct LentValue {
    /// Its first launch parameter.
    first: LaunchParam,
    address: NonNull<()>,
    /// Replaces the value at the address by the one whose scalars begin the slice.
    assign: unsafe fn(NonNull<()>, &[u64]),
}

impl LentValue {
    /// Notes a value. The result must not outlive the borrow.
    #[inline]
    pub fn new<T: KernelValue>(value: &mut T, first: LaunchParam) -> Self {
        unsafe fn assign<T: KernelValue>(address: NonNull<()>, words: &[u64]) {
            let mut words = words.iter().copied();
            // SAFETY: the caller passes the address of a `T` that it may write.
            unsafe { address.cast().write(T::from_scalars(&mut || words.next().unwrap_or(0))) };
        }
        Self { first, address: NonNull::from(value).cast(), assign: assign::<T> }
    }
}

/// The changes that a launch is going to make.
pub(crate) struct Expected {
    changes: Arc<Changes>,
    /// The array in which the device leaves the new values, unless the host computes them.
    words: Option<Array<u64>>,
}

impl Arguments<'_> {
    /// Readies a call whose kernel makes `changes`.
    #[cold]
    pub(crate) fn expect(&mut self, changes: &Arc<Changes>, device: &Device) -> Result<()> {
        let len = changes.words.index();
        let mut words = None;
        if changes.are_on_device() {
            // A call that may not wait must not run the kernel either.
            waits::allowed(CALL, self.caller)?;
            let array = words.insert(Array::<u64>::zeros(device, [len])?);
            self.lists.launch_params.truncate(len);
            self.lists.launch_params.extend([array.storage.memory.address, len as u64]);
        }
        self.lists.items.others.clear();
        self.lists.items.others.extend(words.as_ref().map(|array| (array.storage.memory.tracker.clone(), true)));
        self.expected = Some(Box::new(Expected { changes: changes.clone(), words }));
        Ok(())
    }

    /// Returns the array in which the device leaves the new values, once [`Arguments::expect`] has made one.
    pub(crate) fn changed_words(&self) -> Option<&ArrayStorage> {
        self.expected.as_ref()?.words.as_ref().map(|array| &array.storage)
    }

    /// Changes the host's values, if the kernel that has been launched does so.
    #[inline]
    pub(crate) fn apply_changes(&mut self) -> Result<()> {
        self.expected.take().map_or(Ok(()), |expected| self.apply(&expected))
    }

    #[cold]
    fn apply(&mut self, Expected { changes, words }: &Expected) -> Result<()> {
        let words = match words {
            Some(array) => Some(super::result::read(array, CALL, self.caller)?),
            None => changes.on_host(&self.lists.launch_params),
        };
        // The kernel meets the same fault as the host has, and reports it.
        let Some(words) = words else { return Ok(()) };
        for value in self.lists.lent.iter().filter(|value| changes.values.contains(&value.first)) {
            // SAFETY: the call still borrows the value exclusively, and `assign` is for its type.
            unsafe { (value.assign)(value.address, &words[value.first.index()..]) };
        }
        Ok(())
    }
}
