//! Decides how the lanes of a CPU vector carry out each load and store, and records that as an [`Access`].
//!
//! | In a loop over `i` | Kind |
//! |---|---|
//! | `x[k]` | [`AccessKind::Scalar`] |
//! | `x[i]` | [`AccessKind::Contiguous`] |
//! | `x[(i + 1) % n]` | [`AccessKind::LikelyContiguous`] |
//! | a load of `x[2 * i]` | [`AccessKind::Strided`] |
//! | `x[3 * i]`, `x[3 * i + 1]` and `x[3 * i + 2]` | [`AccessKind::Interleaved`] |
//! | `x[k[i]]` | [`AccessKind::PerLane`] |
//!
//! A wide access touches the scalars of every lane, so each access gets a second kind for when there is a mask. A wide load
//! from an array keeps its kind, as the back end can test that it lies in the array.
//!
//! The pass also moves the members of each interleaved access group together. [`groups`] says why that is right.

mod groups;

use std::cell::OnceCell;

use rustc_hash::{FxHashMap, FxHashSet};

use self::groups::Group;
use super::Outcome;
use crate::analysis::affine::{Congruence, displaced};
use crate::analysis::{Divergence, Interval, Ranges, Variation};
use crate::{Access, AccessKind, Buffer, KernelIr, LaunchParam, Module, Op, Region, Stmt, Storage, Value};

/// The greatest stride at which one wide load and a shuffle beat a gather.
const MAX_STRIDE: i64 = 4;
/// The least bytes in a scalar that an instruction can mask or transpose.
const LEAST_BYTES: u64 = 4;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let mut selector = Selector { kernel, ranges: OnceCell::new(), plans: Vec::new(), written: FxHashSet::default() };
    selector.region(&kernel.body, None, false);
    let mut plans = selector.plans.into_iter();
    apply(&mut kernel.body, &mut plans);
    Ok(None)
}

/// What has been decided for the statements of one region.
#[derive(Default)]
struct RegionPlan {
    /// The access at each position.
    accesses: Vec<(usize, Access)>,
    groups: Vec<Group>,
}

struct Selector<'k> {
    kernel: &'k KernelIr,
    ranges: OnceCell<Ranges<'k>>,
    /// A plan for each region. A region's plan comes after the plans of the regions inside it.
    plans: Vec<RegionPlan>,
    /// The arrays that the current lanes may have written so far.
    written: FxHashSet<Option<LaunchParam>>,
}

impl Selector<'_> {
    /// Plans a region. `lanes` is given inside a lanes loop, and `masked` says whether the region starts under a mask.
    fn region(&mut self, region: &Region, lanes: Option<&Divergence>, mut masked: bool) {
        let module = &self.kernel.module;
        let groups = self.groups(region, lanes);
        let members = groups.iter().flat_map(|group| group.members.iter().map(move |member| (member.0, group)));
        let grouped: FxHashMap<usize, &Group> = members.collect();
        let mut accesses = Vec::new();
        for (position, stmt) in region.stmts.iter().enumerate() {
            match stmt.op {
                Op::Load(buffer) | Op::Store(buffer) | Op::Scatter(buffer, ..) => {
                    let group = grouped.get(&position);
                    let [full, under_mask] = match (group, lanes) {
                        (Some(group), _) => self.group_kinds(&region.stmts[group.members[0].0], group.span(), lanes),
                        (None, _) if matches!(stmt.op, Op::Scatter(..)) => [AccessKind::PerLane(1); 2],
                        (None, Some(lanes)) => self.single_kinds(stmt, buffer, lanes),
                        (None, None) => continue,
                    };
                    let group = group.map_or(1, |group| group.members.len() as u32);
                    accesses.push((position, Access { full, masked: under_mask, always_masked: masked, group }));
                    self.note_write(stmt);
                }
                Op::Lanes(tail) => {
                    let body = &stmt.regions[0];
                    self.written.clear();
                    let copies = stmt.lanes_copies(module, tail, self.kernel.grid.width);
                    self.region(body, Some(&Divergence::in_lanes(module, body)), !copies.whole);
                }
                _ if stmt.regions.is_empty() => {}
                _ => {
                    if lanes.is_some() && stmt.op.is_loop() {
                        stmt.walk(&mut |inner| self.note_write(inner));
                    }
                    let loses_lanes = lanes.is_some_and(|lanes| lanes.has_divergent_exit(stmt));
                    let splits = lanes.is_some_and(|lanes| lanes.has_divergent_entry(stmt));
                    let inside = masked || splits || (loses_lanes && stmt.op.is_loop());
                    stmt.regions.iter().for_each(|inner| self.region(inner, lanes, inside));
                    masked |= loses_lanes;
                }
            }
        }
        self.plans.push(RegionPlan { accesses, groups });
    }

    fn note_write(&mut self, stmt: &Stmt) {
        self.written.extend(stmt.op.written().map(|buffer| self.kernel.module.buffer(buffer).base()));
    }

    /// Returns whether a wide load stays wide under a mask. A core stalls if such a load overlaps narrower stores that it has
    /// just made.
    fn stays_wide(&self, buffer: Buffer) -> bool {
        let module = &self.kernel.module;
        module.is_users_array(buffer) && !self.written.contains(&module.buffer(buffer).base())
    }

    fn groups(&self, region: &Region, lanes: Option<&Divergence>) -> Vec<Group> {
        let module = &self.kernel.module;
        // A group is transposed in squares, so a vector needs at least as many lanes as a group can have scalars.
        if lanes.is_some() && (self.kernel.grid.width as usize) < Access::MAX_SPAN {
            return Vec::new();
        }
        groups::find(module, region, |stmt, buffer| {
            let is_spread = |lanes: &Divergence| {
                !lanes.is_uniform(stmt.index()[0]) && !lanes.counts_up(module, stmt.index()[0], self.kernel.grid.width)
            };
            (matches!(stmt.op, Op::Scatter(..)) || lanes.is_some_and(is_spread))
                && module.buffer(buffer).ty.bytes() >= LEAST_BYTES
                && !is_private(module, buffer, lanes)
        })
    }

    /// Returns the kinds, without a mask and with one, of a load or a store that is in no group.
    fn single_kinds(&self, stmt: &Stmt, buffer: Buffer, lanes: &Divergence) -> [AccessKind; 2] {
        use AccessKind::*;
        let module = &self.kernel.module;
        let loads = matches!(stmt.op, Op::Load(_));
        let masked_load = |stride| if self.stays_wide(buffer) { Strided(stride) } else { PerLane(1) };
        match (lanes.of(stmt.index()[0]), lanes.is_private(module, buffer)) {
            (Variation::Uniform, true) => [Contiguous; 2],
            (_, true) => [PerLane(1); 2],
            (Variation::Uniform | Variation::Affine(Some(0)), _) => [Scalar; 2],
            (Variation::Affine(Some(1)), _) if module.buffer(buffer).ty.bytes() >= LEAST_BYTES => [Contiguous; 2],
            (Variation::Affine(Some(1)), _) => [Contiguous, if loads { masked_load(1) } else { Interleaved }],
            (Variation::Affine(Some(stride @ -1..=MAX_STRIDE)), _) if loads => {
                [Strided(stride as i8), masked_load(stride as i8)]
            }
            _ if lanes.counts_up(module, stmt.index()[0], self.kernel.grid.width) => [LikelyContiguous; 2],
            _ => [PerLane(1); 2],
        }
    }

    /// Returns the kinds, without a mask and with one, of the group that starts with `first` and covers `span` scalars.
    fn group_kinds(&self, first: &Stmt, span: usize, lanes: Option<&Divergence>) -> [AccessKind; 2] {
        let (root, at) = displaced(&self.kernel.module, first.index()[0]);
        let has_no_gaps = lanes.is_some_and(|lanes| lanes.of(root) == Variation::Affine(Some(span as i64)));
        let is_dense = has_no_gaps && span < Access::MAX_SPAN;
        match first.op {
            Op::Load(buffer) => {
                let padded = span == 3 && self.can_read_four(buffer, root, at);
                let per_lane = AccessKind::PerLane(if padded { 4 } else { span as u8 });
                let full = if is_dense { AccessKind::Interleaved } else { per_lane };
                [full, if self.stays_wide(buffer) { full } else { per_lane }]
            }
            // A store under a mask first asks whether the mask is full, which it mostly is.
            Op::Store(_) if is_dense => [AccessKind::Interleaved; 2],
            _ => [AccessKind::PerLane(span as u8); 2],
        }
    }

    /// Returns whether the four scalars from the offset `root + at` lie in one element, so that one load may read them.
    fn can_read_four(&self, buffer: Buffer, root: Value, at: i64) -> bool {
        let data = self.kernel.module.buffer(buffer);
        let Storage::Array { layout, element, .. } = &data.storage else { return false };
        let scalars = element / data.ty.bytes();
        let congruence = Congruence::of(&self.kernel.module, root);
        let cannot_wrap = || self.ranges.get_or_init(|| Ranges::new(self.kernel)).of(root) != Interval::ANY;
        !layout.planar
            && at.rem_euclid(scalars.cast_signed()).cast_unsigned() + 4 <= scalars
            && (congruence.wrapping().is_multiple_of(scalars) || (congruence.is_multiple_of(scalars) && cannot_wrap()))
    }
}

/// Returns whether each lane has its own copy of a buffer. The copies are interleaved, a scalar at a time.
fn is_private(module: &Module, buffer: Buffer, lanes: Option<&Divergence>) -> bool {
    lanes.is_some_and(|lanes| lanes.is_private(module, buffer))
}

/// Carries out the plans of a region and of those inside it.
fn apply(region: &mut Region, plans: &mut impl Iterator<Item = RegionPlan>) {
    region.stmts.iter_mut().flat_map(|stmt| &mut stmt.regions).for_each(|inner| apply(inner, plans));
    let RegionPlan { accesses, groups } = plans.next().unwrap_or_default();
    accesses.into_iter().for_each(|(position, access)| region.stmts[position].attributes.access = Some(access));
    if !groups.is_empty() {
        gather_members(region, &groups);
    }
}

/// Moves the members of each group to the group's place.
fn gather_members(region: &mut Region, groups: &[Group]) {
    let at: FxHashMap<usize, &Group> = groups.iter().map(|group| (group.position, group)).collect();
    let members: FxHashSet<usize> = groups.iter().flat_map(|group| &group.members).map(|member| member.0).collect();
    let pure = region.stmts.iter().enumerate().filter(|(_, stmt)| matches!(stmt.op, Op::Pure(_)));
    let definitions: FxHashMap<Value, usize> = pure.map(|(position, stmt)| (stmt.results[0], position)).collect();
    let mut old: Vec<Option<Stmt>> = std::mem::take(&mut region.stmts).into_iter().map(Some).collect();
    for position in 0..old.len() {
        if let Some(group) = at.get(&position) {
            let accesses: Vec<Stmt> = group.members.iter().filter_map(|member| old[member.0].take()).collect();
            // A load that moves up takes the addition of its constant with it.
            let offsets = accesses.iter().filter_map(|access| definitions.get(&access.index()[0]));
            region.stmts.extend(offsets.filter_map(|&definition| old[definition].take()));
            region.stmts.extend(accesses);
        } else if !members.contains(&position) {
            region.stmts.extend(old[position].take());
        }
    }
}
