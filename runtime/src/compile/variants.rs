//! Tells apart the *variants* of a CPU kernel, which are its compilations for different sizes.
//!
//! A kernel is first compiled for the sizes of its first launch, and is loaded under the plain key of its arguments. A
//! launch with other sizes finds that variant, sees that it does not fit, and looks again with its sizes added to the key.
//! After a few variants, further sizes share one that suits them all.

use std::sync::Mutex;

use quadrille_ir::HostProgram;
use quadrille_ir::schedule::{Measures, Sizes};
use serde::{Deserialize, Serialize};

use crate::base::lock;

/// The most variants for particular sizes, besides the first.
const MAX_OTHERS: usize = 5;

/// What it takes to measure a launch before the kernel is scheduled.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Ruler {
    pub host: HostProgram,
    pub measures: Measures,
}

impl Ruler {
    /// Returns the value of each measure, for a launch with these arguments. If the launch is to fail one of the host's
    /// checks, it measures nothing.
    pub fn measure(&self, arguments: &[u64], threads: usize) -> Vec<u64> {
        let mut launch_params = arguments.to_vec();
        launch_params.resize(self.host.launch_params(), 0);
        let is_valid = self.host.run(&mut launch_params).is_ok();
        let values = self.measures.take(&launch_params, threads as u64);
        values.map(|value| if is_valid { value } else { Measures::UNKNOWN }).collect()
    }

    pub fn sizes(&self, values: &[u64]) -> Sizes {
        self.measures.with_values(values)
    }
}

/// The sizes of a kernel's first variant, and those that have needed others.
#[derive(Debug)]
pub(crate) struct Variants {
    measures: Measures,
    threads: u64,
    first: Vec<u64>,
    others: Mutex<Vec<Vec<u64>>>,
}

impl Variants {
    pub fn new(measures: Measures, threads: usize, first: Vec<u64>) -> Self {
        Self { measures, threads: threads as u64, first, others: Mutex::default() }
    }

    /// Returns whether the first variant suits a launch, whose host program has run.
    #[inline]
    pub fn first_fits(&self, launch_params: &[u64]) -> bool {
        self.measures.take(launch_params, self.threads).eq(self.first.iter().copied())
    }

    /// Appends to `key` the measures of the variant that any other launch needs.
    pub fn extend_key(&self, launch_params: &[u64], key: &mut Vec<u64>) {
        let start = key.len();
        key.extend(self.measures.take(launch_params, self.threads));
        let own = &mut key[start..];
        let mut others = lock(&self.others);
        match others.iter().any(|other| other == own) {
            true => {}
            false if others.len() < MAX_OTHERS => others.push(own.to_vec()),
            false => own.fill(Measures::UNKNOWN),
        }
    }
}
