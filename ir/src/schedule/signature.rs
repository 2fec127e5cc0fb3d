//! Works out the signature of a GPU stage: the launch parameters that it needs, and what it does with each.

use std::collections::BTreeMap;

use crate::analysis::{Interval, Ranges};
use crate::{KernelIr, LaunchParam, Op};

/// How a stage takes one launch parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    /// The low 32 bits, which hold all of the value.
    Narrow,
    /// All 64 bits.
    Wide,
    /// The address of device memory.
    Address {
        /// Whether the stage only loads from that memory.
        read_only: bool,
        /// Whether the address is a multiple of [`WIDE_BYTES`](crate::limits::WIDE_BYTES).
        aligned: bool,
    },
}

/// Returns the launch parameters that `stage` uses.
pub(super) fn of(stage: &KernelIr) -> BTreeMap<LaunchParam, Passing> {
    let module = &stage.module;
    let ranges = Ranges::of_inputs(stage);
    let mut signature = BTreeMap::new();
    for value in stage.body.used_values() {
        let is_wide = module.ty(value).bits() == 64 && !ranges.of(value).within(Interval::U32);
        let passing = if is_wide { Passing::Wide } else { Passing::Narrow };
        signature.extend(module.as_input(value).map(|launch_param| (launch_param, passing)));
    }
    stage.body.walk(&mut |stmt| {
        let Some((buffer, _)) = stmt.op.access() else { return };
        let Some(base) = module.buffer(buffer).base() else { return };
        let was_written = matches!(signature.get(&base), Some(Passing::Address { read_only: false, .. }));
        let aligned = stage.is_aligned(buffer);
        signature.insert(base, Passing::Address { read_only: !was_written && matches!(stmt.op, Op::Load(_)), aligned });
    });
    signature
}
