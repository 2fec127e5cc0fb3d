//! Hides two facts from lavapipe, which gives wrong results when it knows them. Every other driver folds the disguises away.
//!
//! - If all lanes load from one address, lavapipe does so even when none is active, as after a failed bounds check.
//! - It turns the early exits of a loop that runs once into nested branches, and ignores the conditions of those that lie more
//!   than 80 deep.

use quadrille_ir::{Pure, Scalar};
use quadrille_targets::Shader;
use rspirv::spirv::{Decoration, Op};

use super::memory::TABLES;
use super::threads::lane;
use super::{Emitter, pushed};
use crate::builder::V;

/// Two zeros, which the driver cannot see through if [`Shader::DISGUISES`] is 1.
#[derive(Clone, Copy)]
pub(super) struct Zeros {
    uniform: V,
    varying: V,
}

impl Emitter<'_> {
    fn zeros(&mut self) -> Zeros {
        let Self { b, push_constants, .. } = self;
        *self.zeros.get_or_insert_with(|| {
            let ty = b.ty(Scalar::U32);
            let switch = V { id: b.declare(Op::SpecConstant, Some(ty), vec![0u32.into()]), ty: Scalar::U32 };
            b.decorate(switch.id, Decoration::SpecId, Some(Shader::DISGUISES.into()));
            b.at_entry(|b| {
                let even = pushed(b, *push_constants, TABLES);
                let even = b.cast(even, Scalar::U32);
                let uniform = b.pure(Pure::And, &[even, switch]);
                let lane = lane(b);
                let varying = b.pure(Pure::And, &[uniform, lane]);
                Zeros { uniform, varying: b.cast(varying, Scalar::U64) }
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
}
