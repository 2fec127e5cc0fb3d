//! Lets a back end track the work that uses each allocation, so that it can order launches that share an array.

use std::any::Any;
use std::sync::{Arc, OnceLock};

/// A back end's own record of the work on one allocation. It is shared, because the work can outlive the array.
///
/// Only the back end knows the record's type. The CPU and the checker keep no record, as they finish their work
/// before each call returns.
#[derive(Default)]
pub(crate) struct Tracker(OnceLock<Box<dyn Any + Send + Sync>>);

impl Tracker {
    /// Returns the record, which the first call creates. Every call must ask for the same type.
    #[inline]
    pub fn record<T: Any + Default + Send + Sync>(&self) -> &T {
        let record = self.0.get_or_init(|| Box::new(T::default()));
        record.downcast_ref().expect("an allocation belongs to one back end")
    }
}

/// The arrays that some work uses. It is a visitor instead of a list, so that a launch need not allocate.
pub(crate) trait ArrayUses {
    /// Calls `visit` with the tracker of each array, and with whether the work may write the array.
    fn each(&self, visit: &mut dyn FnMut(&Arc<Tracker>, bool));
}

impl ArrayUses for (&Arc<Tracker>, bool) {
    fn each(&self, visit: &mut dyn FnMut(&Arc<Tracker>, bool)) {
        visit(self.0, self.1);
    }
}

impl ArrayUses for () {
    fn each(&self, _: &mut dyn FnMut(&Arc<Tracker>, bool)) {}
}

impl ArrayUses for &dyn ArrayUses {
    fn each(&self, visit: &mut dyn FnMut(&Arc<Tracker>, bool)) {
        (**self).each(visit);
    }
}

impl<A: ArrayUses> ArrayUses for Option<A> {
    fn each(&self, visit: &mut dyn FnMut(&Arc<Tracker>, bool)) {
        self.iter().for_each(|arrays| arrays.each(visit));
    }
}

impl<A: ArrayUses, B: ArrayUses> ArrayUses for (A, B) {
    fn each(&self, visit: &mut dyn FnMut(&Arc<Tracker>, bool)) {
        self.0.each(visit);
        self.1.each(visit);
    }
}
