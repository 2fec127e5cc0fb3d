//! Hides facts from two drivers, which give wrong results when they know them. Every other driver folds the disguises away.
//!
//! - If all lanes load from one address, lavapipe does so even when none is active, as after a failed bounds check.
//! - Lavapipe turns the early exits of a loop that runs once into nested branches, and ignores the conditions of those that lie
//!   more than 80 deep.
//! - NVIDIA's driver 580 recognises idioms in arithmetic on 8, 16 and 64 bits, and compiles several of them wrongly. Among those
//!   are a saturating difference, a swap of bytes and a signed remainder. So it may not see where any such integer comes from.

use quadrille_ir::{Pure, Scalar};
use quadrille_targets::{Disguises, Shader};

use super::memory::TABLES;
use super::threads::lane;
use super::{Emitter, pushed};
use crate::builder::{Builder, V};

/// Zeros that one driver cannot see through.
#[derive(Clone, Copy)]
pub(super) struct Zeros {
    uniform: V,
    varying: V,
    for_nvidia: V,
}

/// Returns whether the driver needs these disguises, as a condition that it folds to a constant.
pub(super) fn needs(b: &mut Builder, disguises: Disguises) -> V {
    let switch = b.specialised(Shader::DISGUISES);
    b.with(Pure::Eq, switch, disguises as u32)
}

impl Emitter<'_> {
    fn zeros(&mut self) -> Zeros {
        let Self { b, push_constants, .. } = self;
        *self.zeros.get_or_insert_with(|| {
            b.at_entry(|b| {
                let even = pushed(b, *push_constants, TABLES);
                let [for_lavapipe, for_nvidia] = [Disguises::Lavapipe, Disguises::Nvidia].map(|disguises| {
                    let is_needed = needs(b, disguises);
                    let bit = b.cast(is_needed, Scalar::U64);
                    b.pure(Pure::And, &[even, bit])
                });
                let uniform = b.cast(for_lavapipe, Scalar::U32);
                let lane = lane(b);
                let varying = b.pure(Pure::And, &[uniform, lane]);
                // No bit of this one is known.
                let mask = b.pure(Pure::Neg, &[for_nvidia]);
                let grid = pushed(b, *push_constants, 0);
                Zeros { uniform, varying: b.cast(varying, Scalar::U64), for_nvidia: b.pure(Pure::And, &[mask, grid]) }
            })
        })
    }

    /// Returns an address as one that may differ between lanes.
    pub(super) fn disguise_as_varying(&mut self, address: V) -> V {
        let zero = self.zeros().varying;
        self.b.pure(Pure::Add, &[address, zero])
    }

    /// Returns a condition that always holds.
    pub(super) fn disguised_truth(&mut self) -> V {
        let zero = self.zeros().uniform;
        self.b.with(Pure::Eq, zero, 0)
    }

    /// Returns a value, of which nothing is known if it is an integer of other than 32 bits.
    pub(super) fn disguise_integer(&mut self, value: V) -> V {
        if value.ty.is_float() || matches!(value.ty.bits(), 1 | 32) {
            return value;
        }
        let zero = self.zeros().for_nvidia;
        let zero = self.b.cast(zero, value.ty);
        self.b.pure(Pure::Xor, &[value, zero])
    }
}
