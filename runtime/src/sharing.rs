//! Arrays that graphs refer to. A replay borrows none, so for these the rule that Rust's borrows keep, of many
//! readers or one writer, is kept at run time: each use first claims its arrays.

use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, PoisonError};

use crate::gpu::Usage;
use crate::lock;

/// What is known of an array's memory, also to a graph that outlives it.
#[derive(Default)]
pub(crate) struct Tracker {
    pub usage: Mutex<Usage>,
    /// Its readers, or -1 for a writer. It changes only under the lock of [`Claims`].
    holders: AtomicIsize,
    /// It is set, and read, under a claim.
    pub is_freed: AtomicBool,
}

impl Tracker {
    pub fn new(usage: Usage) -> Self {
        Self { usage: Mutex::new(usage), ..Self::default() }
    }
}

/// Some arrays, each with whether it may be written.
pub(crate) trait Arrays {
    fn each(&self, visit: &mut dyn FnMut(&Tracker, bool));
}

impl Arrays for (&Tracker, bool) {
    fn each(&self, visit: &mut dyn FnMut(&Tracker, bool)) {
        visit(self.0, self.1);
    }
}

impl Arrays for &dyn Arrays {
    fn each(&self, visit: &mut dyn FnMut(&Tracker, bool)) {
        (**self).each(visit);
    }
}

impl<A: Arrays> Arrays for Option<A> {
    fn each(&self, visit: &mut dyn FnMut(&Tracker, bool)) {
        self.iter().for_each(|arrays| arrays.each(visit));
    }
}

impl<A: Arrays, B: Arrays> Arrays for (A, B) {
    fn each(&self, visit: &mut dyn FnMut(&Tracker, bool)) {
        self.0.each(visit);
        self.1.each(visit);
    }
}

/// One for each device.
#[derive(Default)]
pub(crate) struct Claims {
    /// How many threads wait for a claim to end.
    waiting: Mutex<usize>,
    ended: Condvar,
}

pub(crate) struct Claim<'a> {
    claims: &'a Claims,
    arrays: &'a dyn Arrays,
}

impl Claims {
    /// Takes all at once, so that two claims cannot each wait for the other. None that is written may be there twice.
    pub fn claim<'a>(&'a self, arrays: &'a dyn Arrays) -> Claim<'a> {
        let mut waiting = lock(&self.waiting);
        loop {
            let mut is_free = true;
            arrays.each(&mut |array, writes| {
                is_free &= if writes { array.holders.load(Relaxed) == 0 } else { array.holders.load(Relaxed) >= 0 }
            });
            if is_free {
                arrays.each(&mut |array, writes| _ = array.holders.fetch_add(if writes { -1 } else { 1 }, Relaxed));
                return Claim { claims: self, arrays };
            }
            *waiting += 1;
            waiting = self.ended.wait(waiting).unwrap_or_else(PoisonError::into_inner);
            *waiting -= 1;
        }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let waiting = lock(&self.claims.waiting);
        self.arrays.each(&mut |array, writes| _ = array.holders.fetch_sub(if writes { -1 } else { 1 }, Relaxed));
        if *waiting > 0 {
            self.claims.ended.notify_all();
        }
    }
}
