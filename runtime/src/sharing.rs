//! What a back end is told of the arrays that some work uses.

use std::sync::{Arc, Mutex};

use crate::gpu::Usage;

/// What is known of an array's memory, also to work that outlives the array.
#[derive(Default)]
pub(crate) struct Tracker {
    pub usage: Mutex<Usage>,
}

impl Tracker {
    pub fn new(usage: Usage) -> Self {
        Self { usage: Mutex::new(usage) }
    }
}

/// Some arrays, each with whether it may be written.
pub(crate) trait Arrays {
    fn each(&self, visit: &mut dyn FnMut(&Arc<Tracker>, bool));
}

impl Arrays for (&Arc<Tracker>, bool) {
    fn each(&self, visit: &mut dyn FnMut(&Arc<Tracker>, bool)) {
        visit(self.0, self.1);
    }
}

impl Arrays for () {
    fn each(&self, _: &mut dyn FnMut(&Arc<Tracker>, bool)) {}
}

impl Arrays for &dyn Arrays {
    fn each(&self, visit: &mut dyn FnMut(&Arc<Tracker>, bool)) {
        (**self).each(visit);
    }
}

impl<A: Arrays> Arrays for Option<A> {
    fn each(&self, visit: &mut dyn FnMut(&Arc<Tracker>, bool)) {
        self.iter().for_each(|arrays| arrays.each(visit));
    }
}

impl<A: Arrays, B: Arrays> Arrays for (A, B) {
    fn each(&self, visit: &mut dyn FnMut(&Arc<Tracker>, bool)) {
        self.0.each(visit);
        self.1.each(visit);
    }
}
