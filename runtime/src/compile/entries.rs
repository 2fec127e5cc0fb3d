//! What the disk cache holds for a kernel.
//!
//! Most kernels have one entry, with their code. If the code depends on sizes, the kernel's own entry holds only its
//! [`Ruler`], and the code of each variant is under a key that also has the measures.

use quadrille_ir::backend::StageInterface;
use quadrille_ir::schedule::LaunchPlan;
use serde::{Deserialize, Serialize};

use crate::compile::cache::{Cache, Key};
use crate::compile::variants::Ruler;

/// What an entry holds ahead of the code.
pub(super) type Head = (LaunchPlan, Vec<StageInterface>);

/// All that the compiler makes of a lowered kernel.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Product {
    /// What measures a launch, if the code depends on sizes.
    pub ruler: Option<Ruler>,
    pub head: Head,
    pub code: Vec<u8>,
}

impl Product {
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// The entries of one kernel.
pub(super) struct Entries<'a> {
    pub cache: &'a Cache,
    pub key: Key,
}

impl Entries<'_> {
    /// Returns the compiled kernel. `measure` says which variant is wanted.
    pub fn load(&self, measure: impl Fn(&Ruler) -> Vec<u64>) -> Option<Product> {
        let own = self.cache.load(&self.key)?;
        let (ruler, rest) = postcard::take_from_bytes::<Option<Ruler>>(&own).ok()?;
        let variant = match &ruler {
            Some(ruler) => Some(self.cache.load(&self.key.with(measure(ruler)))?),
            None => None,
        };
        let (head, code) = postcard::take_from_bytes(variant.as_deref().unwrap_or(rest)).ok()?;
        Some(Product { ruler, head, code: code.to_vec() })
    }

    /// Stores a compiled kernel. If it is a variant, its ruler and its measures are given.
    pub fn store(&self, variant: Option<(&Ruler, Vec<u64>)>, head: &Head, code: &[u8]) {
        let ruler = postcard::to_allocvec(&variant.as_ref().map(|variant| variant.0));
        let (Ok(ruler), Ok(head)) = (ruler, postcard::to_allocvec(head)) else { return };
        match variant {
            None => self.cache.store(&self.key, &[&ruler[..], &head, code].concat()),
            Some((_, measures)) => {
                self.cache.store(&self.key.with(measures), &[&head[..], code].concat());
                self.cache.store(&self.key, &ruler);
            }
        }
    }
}
