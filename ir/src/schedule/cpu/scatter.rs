//! Avoids the atomics that only accumulate, such as those of a histogram or of a transfer from particles to a grid.
//!
//! The launching thread updates the array with plain loads and stores. Each other thread updates a copy of its own,
//! which a later stage merges. If the copies would cost more than they save, the launch makes none. Updates of
//! floats then go to each thread's [`journal`], so that they keep their order, and other updates are atomic.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::journal;
use crate::analysis::Dependence;
use crate::builder::Builder;
use crate::passes::linearize::room;
use crate::schedule::threads::in_lanes;
use crate::schedule::{Launch, Stage};
use crate::{
    ArrayLayout, Buffer, Const, Grid, KernelIr, LaunchParam, Loc, Module, Op, Pure, Region, Rmw, Scalar, Stmt, Storage,
    TailStrategy,
};

/// The iterations assumed of a loop whose count is not known. A guess that is too high wastes more time.
const FEW_TRIPS: u64 = 4;

/// An array that a loop accumulates into.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scatter {
    /// The launch parameter that holds the array's address.
    pub array: LaunchParam,
    /// The launch parameter that holds the address at which a thread accumulates, or 0 if it has none. For
    /// the merge, it holds the address of a copy.
    pub target: LaunchParam,
    /// The value that each scalar of a copy starts as. The merge resets the copy to this value.
    pub identity: Const,
    /// About how many scalars one iteration updates.
    pub updates: u64,
    pub(super) op: Rmw,
    /// One of the buffers that are updated.
    pub(super) buffer: Buffer,
    shape: Vec<LaunchParam>,
    layout: ArrayLayout,
    per_element: u64,
}

impl Scatter {
    /// The number of scalars that one group merges.
    pub const MERGED: u64 = 1 << 14;

    /// Returns whether the result depends on the order of the updates.
    #[inline]
    pub fn rounds(&self) -> bool {
        self.op.rounds(self.identity.ty())
    }

    /// Returns the number of scalars in the array, and so in a copy.
    pub fn scalars(&self, launch_params: &[u64]) -> u64 {
        let len = self.shape.iter().fold(1, |len: u64, extent| len.wrapping_mul(launch_params[extent.index()]));
        self.layout.room(len) * self.per_element
    }

    /// Builds the stage that merges one copy into the array, and resets the copy.
    fn merge(&self, module: &mut Module, loc: Loc, vector_bits: u32) -> Stage {
        let mut builder = Builder::new(module, loc);
        let ty = self.identity.ty();
        let b = &mut builder;
        let mut storage = b.buffer(self.buffer).storage.clone();
        if let Storage::Array { base, .. } = &mut storage {
            *base = self.target;
        }
        let copy = b.add_buffer("copy", ty, &[], storage);
        let identity = b.constant(self.identity);
        let elements = room(b, self.buffer);
        let scalars = b.with(Pure::Mul, elements, self.per_element);
        let group = b.value(Op::Group, &[], Scalar::U64);
        let start = b.with(Pure::Mul, group, Self::MERGED);
        let end = b.with(Pure::Add, start, Self::MERGED);
        let end = b.min(end, scalars);
        in_lanes(b, TailStrategy::Epilogue, start, end, |b, at| {
            let total = b.load(copy, &[at]);
            let [found, untouched] = [total, identity].map(|value| b.pure(Pure::Bitcast(ty.unsigned()), &[value]));
            let touched = b.ne(found, untouched);
            b.when(touched, |b| {
                b.modify(self.buffer, &[at], self.op, total);
                b.store(copy, &[at], identity);
            });
        });
        let launch = Launch::Merge(self.clone());
        let width = vector_bits / ty.bits().max(32);
        Stage {
            launch,
            grid: Grid { max_groups: u64::MAX / Self::MERGED, width, ..Grid::SERIAL },
            ..Stage::once(builder.finish(), 1)
        }
    }
}

/// The arrays that one loop accumulates into.
pub(super) struct Scatters {
    arrays: Vec<Scatter>,
    targets: BTreeMap<Buffer, LaunchParam>,
}

impl Scatters {
    pub fn new(kernel: &mut KernelIr, parallel: &Stmt) -> Self {
        let body = &parallel.regions[0];
        let module = &kernel.module;
        let mut arrays: Vec<Scatter> = Vec::new();
        let mut targets = BTreeMap::new();
        for (buffer, op) in Dependence::new(module, parallel).accumulated_buffers() {
            let data = module.buffer(buffer);
            let (Storage::Array { base: array, element, layout, .. }, false) = (&data.storage, data.ty == Scalar::Bool)
            else {
                continue;
            };
            // A copy is merged as if it held nothing but scalars of one kind. Only updates that round are worth a
            // second copy of an array.
            let is_alike =
                |scatter: &Scatter| (scatter.array, scatter.op, scatter.identity.ty()) == (*array, op, data.ty);
            if !arrays.iter().any(is_alike)
                && (op.rounds(data.ty) || arrays.iter().all(|scatter| scatter.array != *array))
            {
                arrays.push(Scatter {
                    array: *array,
                    target: kernel.host.add_launch_param(),
                    identity: op.identity(data.ty),
                    updates: 0,
                    op,
                    buffer,
                    shape: data.shape_params().collect(),
                    layout: layout.clone(),
                    per_element: element / data.ty.bytes(),
                });
            }
            if let Some(scatter) = arrays.iter_mut().find(|scatter| is_alike(scatter)) {
                scatter.updates = scatter.updates.saturating_add(updates(module, body, buffer));
                targets.insert(buffer, scatter.target);
            }
        }
        Self { arrays, targets }
    }

    /// Returns the [`Scatter::target`] of `buffer`, if the loop only accumulates into it.
    pub fn target(&self, buffer: Buffer) -> Option<LaunchParam> {
        self.targets.get(&buffer).copied()
    }

    /// Returns the stage that merges a copy of each array, and then the stage that replays a journal, if any is needed.
    pub fn followers(&self, module: &mut Module, loc: Loc, vector_bits: u32) -> Vec<Stage> {
        let mut stages: Vec<Stage> =
            self.arrays.iter().map(|scatter| scatter.merge(module, loc, vector_bits)).collect();
        let rounding: Vec<&Scatter> = self.arrays.iter().filter(|scatter| scatter.rounds()).collect();
        stages.extend((!rounding.is_empty()).then(|| journal::replay(module, &rounding, loc)));
        stages
    }
}

/// Estimates how many times one execution of `region` updates `buffer`.
fn updates(module: &Module, region: &Region, buffer: Buffer) -> u64 {
    let each = region.stmts.iter().map(|stmt| {
        let inside = stmt.regions.iter().map(|inner| updates(module, inner, buffer)).max().unwrap_or(0);
        match stmt.op {
            Op::For => inside.saturating_mul(module.as_bits(stmt.args[0]).unwrap_or(FEW_TRIPS)),
            Op::Loop => inside.saturating_mul(FEW_TRIPS),
            _ => inside.saturating_add(u64::from(stmt.op.written() == Some(buffer))),
        }
    });
    each.fold(0, u64::saturating_add)
}
