//! Lays out the shadow, and builds the code that claims its words.
//!
//! The shadow is never cleared between launches, as that would cost more than a short loop does. Instead each loop
//! takes a range of numbers, its *tickets*, that is above every earlier range. A claim is the start of that range plus
//! the fields of a [`ClaimLayout`]. So a word that is below the start has not been claimed in this loop.
//!
//! The first word of the shadow holds the last ticket that was taken. When the tickets run out, they start again and
//! the shadow is cleared. A kernel can clear only the part that it uses, so the second word says where the clearing has
//! got to, unless it is 0.
//!
//! A device that has no 64-bit atomics *splits* each claim into two words, and uses only their low halves. The first holds one more
//! than the number of the owner, and is written once. The second holds the other fields, and every conflict is found there. Neither
//! has room for a ticket, so each loop clears its words first.

use std::collections::BTreeMap;

use super::claims::{Claim, Claims, Column};
use super::whole_stores::WholeStores;
use crate::builder::Builder;
use crate::host::HostBuilder;
use crate::race::Modes;
use crate::{
    Buffer, ClaimLayout, CompileError, FaultKind, FaultSite, HostProgram, LaunchParam, Mode, Module, Op, ParallelLoop,
    Pure, RaceSite, Rmw, Scalar, Site, Stmt, Storage, Value,
};

/// The words before the first claim. They fill a cache line.
const HEADER: u64 = 8;
/// The greatest ticket.
const LAST_TICKET: u64 = 1 << 63;
/// The widest number of a claim. Any later claim on an array is reported with the lines of the last that fits.
const MAX_CLAIM_BITS: u32 = 10;

/// The shadow of one kernel. Its loops take turns to use the same words.
#[derive(Default)]
pub(super) struct Shadow {
    /// The most words that a loop needs.
    len: Option<Value>,
}

/// The words of one array.
struct Table {
    /// The offset of its first word in the shadow.
    start: Value,
    columns: u64,
    /// The first column of [`WholeStores`]. The columns of [`Claims`] come before it.
    first_part: u64,
    /// Every mode in which it is claimed.
    modes: Modes,
    site: Site,
}

/// How one loop uses the shadow.
pub(super) struct Tickets {
    shadow: Buffer,
    tables: BTreeMap<LaunchParam, Table>,
    layout: ClaimLayout,
    /// The old values of the loop's indices, and of its block if it has blocks.
    indices: Vec<Value>,
    block: Option<Value>,
    has_barrier: bool,
    /// The loop that clears the words and the number of those, if claims are split.
    clearing: Option<(ParallelLoop, Value)>,
    /// The new values of the loop's extents, and of its first ticket. [`Tickets::take`] sets them.
    extents: Vec<Value>,
    first: Value,
}

impl Shadow {
    /// Makes room for the words of one loop, and returns `None` if it needs none.
    pub fn reserve(
        &mut self,
        module: &mut Module,
        host: &mut HostProgram,
        parallel: &Stmt,
        claims: &Claims,
        whole_stores: &WholeStores,
    ) -> Result<Option<Tickets>, CompileError> {
        let Op::Parallel(info) = &parallel.op else { return Ok(None) };
        let claimed = claims.arrays.iter().map(|(&array, claims)| (array, claims.buffer));
        let arrays: BTreeMap<_, _> =
            claimed.chain(whole_stores.arrays.iter().map(|(&array, own)| (array, own.0))).collect();
        if arrays.is_empty() {
            return Ok(None);
        }
        let is_split = host.has_narrow_atomics;
        let shadow = module.shadow.unwrap_or_else(|| HostBuilder::new(host, module).lent_array("shadow"));
        module.shadow = Some(shadow);
        let most_claims = claims.arrays.values().map(|array| array.accesses.len()).max().unwrap_or(0);
        let layout = ClaimLayout { claim_bits: most_claims.next_power_of_two().ilog2().min(MAX_CLAIM_BITS) };
        let mut tables = BTreeMap::new();
        let mut end = module.constant(HEADER);
        for (array, buffer) in arrays {
            let shape = module.shape(buffer);
            let own = claims.arrays.get(&array);
            let race = RaceSite {
                array: module.buffer(buffer).name.clone(),
                rank: shape.len(),
                loop_number: info.number,
                by_blocks: info.block_dim.is_some(),
                layout,
                claims: own.iter().flat_map(|own| &own.accesses).take(1 << layout.claim_bits).cloned().collect(),
            };
            let site = module.add_site(FaultSite { kind: FaultKind::Race(race), location: module.location(info.loc) });
            let first_part = own.map_or(0, |own| own.columns);
            let columns = first_part + whole_stores.arrays.get(&array).map_or(0, |own| own.1);
            let modes = own.map(|own| own.modes).unwrap_or_default();
            if is_split && modes.has(Mode::AtomicRead) {
                let name = &module.buffer(buffer).name;
                let message = format!(
                    "checking the atomic loads of `{name}` for races needs 64-bit atomics, which the device lacks"
                );
                let help = format!("write `{name}` only through atomics, or mark the loop `#[independent]`");
                return Err(CompileError::refused(message, module.location(info.loc)).help(help));
            }
            tables.insert(array, Table { start: end, columns, first_part, modes, site });
            let mut host = HostBuilder::new(host, module);
            let words = host.product(&shape, columns << u32::from(is_split));
            end = host.compute(Pure::Add, &[words, end]);
        }
        self.len = Some(self.len.map_or(end, |len| HostBuilder::new(host, module).compute(Pure::Max, &[len, end])));
        let (indices, ids) = parallel.regions[0].params.split_at(info.extents.len());
        let has_barrier = parallel.any(&|stmt| stmt.op.gathers_block());
        let block = ids.first().copied();
        Ok(Some(Tickets {
            shadow,
            tables,
            layout,
            indices: indices.to_vec(),
            block,
            has_barrier,
            clearing: is_split.then(|| (info.helper(), end)),
            extents: Vec::new(),
            first: end,
        }))
    }

    /// Has the host work out the length of the shadow.
    pub fn finish(self, module: &mut Module, host: &mut HostProgram) {
        if let Some((shadow, len)) = module.shadow.zip(self.len) {
            HostBuilder::new(host, module).set_length(shadow, len);
        }
    }
}

impl Tickets {
    /// Builds the serial code that takes the loop's tickets. `args` are the loop's count and its extents.
    pub fn take(&mut self, b: &mut Builder, args: &[Value]) {
        self.extents = args[1..].to_vec();
        let shift = self.layout.owner();
        let most = if self.clearing.is_some() { u32::MAX.into() } else { LAST_TICKET >> shift };
        let can_be_numbered = b.with(Pure::Le, args[0], most);
        self.tables.values().take(1).for_each(|table| b.check(can_be_numbered, table.site, &[b.zero; 2]));
        if let Some((info, len)) = self.clearing.clone() {
            let at = b.open(&[Scalar::U64])[0];
            b.store(self.shadow, &[at], b.zero);
            let region = b.close(&[]);
            b.add_stmt(Op::Parallel(info.into()), &[len; 2], vec![region], &[]);
            return;
        }
        let needed = b.with(Pure::Shl, args[0], shift);
        let [at_last, at_cleared, header, greatest] = [0, 1, HEADER, LAST_TICKET].map(|number| b.constant(number));
        let last = b.load(self.shadow, &[at_last]);
        let left = b.sub(greatest, last);
        let starts_again = b.lt(left, needed);
        let last = b.select(starts_again, b.zero, last);
        let taken = b.add(last, needed);
        b.store(self.shadow, &[at_last], taken);
        self.first = b.with(Pure::Add, last, 1);

        let cleared = b.load(self.shadow, &[at_cleared]);
        let cleared = b.select(starts_again, header, cleared);
        let len = b.shape(self.shadow)[0];
        let has_started_again = b.with(Pure::Ne, cleared, 0);
        let is_behind = b.lt(cleared, len);
        let must_clear = b.and(has_started_again, is_behind);
        b.store(self.shadow, &[at_cleared], cleared);
        b.when(must_clear, |b| {
            b.effect(Op::Cold, &[]);
            let count = b.sub(len, cleared);
            b.for_each(count, |b, k| {
                let at = b.add(cleared, k);
                b.store(self.shadow, &[at], b.zero);
            });
            b.store(self.shadow, &[at_cleared], len);
        });
    }

    /// Returns the field of a word that names the current iteration, or with `by_blocks` its block.
    fn owner(&self, b: &mut Builder, by_blocks: bool) -> Value {
        let number = match self.block.filter(|_| by_blocks) {
            Some(block) => b.new_value(block),
            None => b.row_major(b.new_values(&self.indices).into_iter().zip(self.extents.iter().copied())),
        };
        b.with(Pure::Shl, number, self.layout.owner())
    }

    /// Returns the table of the array that `buffer` is in, the axes of `index` that choose an element, and the offset
    /// of a column of that element.
    fn word<'i>(
        &self,
        b: &mut Builder,
        buffer: Buffer,
        index: &'i [Value],
        column: Column,
    ) -> (&Table, &'i [Value], Value) {
        let data = b.buffer(buffer).clone();
        let Storage::Array { base, layout, .. } = &data.storage else { unreachable!("only an array is claimed") };
        let table = &self.tables[base];
        let (element, within) = index.split_at(layout.order.len());
        let shape = b.shape(buffer);
        let position =
            b.row_major(layout.order.iter().map(|&axis| usize::from(axis)).map(|axis| (element[axis], shape[axis])));
        let first = b.with(Pure::Mul, position, table.columns);
        let column = match column {
            Column::Fixed(column) => b.constant(column),
            Column::From(first) => {
                let dims: Vec<Value> = data.dims.iter().map(|&dim| b.constant(dim)).collect();
                let offset = b.row_major(within.iter().copied().zip(dims));
                b.with(Pure::Add, offset, first)
            }
        };
        let in_table = b.add(first, column);
        let in_table = b.with(Pure::Shl, in_table, u32::from(self.clearing.is_some()));
        (table, element, b.add(table.start, in_table))
    }

    /// Builds a claim of `buffer[index]`, which faults if it conflicts with another iteration's.
    pub fn claim(&self, b: &mut Builder, buffer: Buffer, index: &[Value], claim: &Claim) {
        let (table, element, at) = self.word(b, buffer, index, claim.column);
        let number = claim.number.min(self.layout.last_claim());
        let owner = self.owner(b, true);
        let own = b.with(Pure::Or, owner, number << ClaimLayout::OWNER_CLAIM | u64::from(claim.modes.0));
        let check = |b: &mut Builder, ok, found| b.check(ok, table.site, &[&[found, own], element].concat());
        let first_owner = self.clearing.is_some().then(|| self.first_owner(b, at, owner));
        if first_owner.is_none() && claim.modes.conflicting().includes(table.modes) {
            return self.claim_alone(b, at, own, check);
        }
        let at = b.with(Pure::Add, at, u32::from(first_owner.is_some()));
        let first_seen = b.value(Op::AtomicLoad(self.shadow), &[at], Scalar::U64);
        let done = b.begin_block();
        b.forever(&[first_seen], |b, seen| {
            let found = first_owner.map(|owner| b.or(owner, seen[0])).unwrap_or_else(|| {
                let is_claimed = b.le(self.first, seen[0]);
                let found = b.sub(seen[0], self.first);
                b.select(is_claimed, found, own)
            });
            let (ok, merged) = self.merge(b, [found, own], claim.modes, number, table.modes);
            check(b, ok, found);
            let word = match first_owner {
                Some(owner) => b.xor(merged, owner),
                None => b.add(self.first, merged),
            };
            let is_noted = b.eq(word, seen[0]);
            b.when(is_noted, |b| b.break_to(done.label, &[]));
            let before = b.value(Op::CompareExchange(self.shadow), &[seen[0], word, at], Scalar::U64);
            let is_stored = b.eq(before, seen[0]);
            b.when(is_stored, |b| b.break_to(done.label, &[]));
            vec![before]
        });
        b.end_block(done, &[]);
    }

    /// Offers `owner` for the split claim at `at`, and returns the one that was offered first.
    fn first_owner(&self, b: &mut Builder, at: Value, owner: Value) -> Value {
        let number = b.with(Pure::Shr, owner, self.layout.owner());
        let offer = b.with(Pure::Add, number, 1);
        let earlier = b.value(Op::CompareExchange(self.shadow), &[b.zero, offer, at], Scalar::U64);
        let is_first = b.with(Pure::Eq, earlier, 0);
        let earlier = b.with(Pure::Sub, earlier, 1);
        let earlier = b.with(Pure::Shl, earlier, self.layout.owner());
        b.select(is_first, owner, earlier)
    }

    /// Builds a claim that conflicts with every claim of another iteration. It has nothing to keep of the old word.
    fn claim_alone(&self, b: &mut Builder, at: Value, own: Value, check: impl Fn(&mut Builder, Value, Value)) {
        let word = b.add(self.first, own);
        let old = b.value(Op::Atomic(self.shadow, Rmw::Swap), &[word, at], Scalar::U64);
        let is_free = b.lt(old, self.first);
        let found = b.sub(old, self.first);
        let difference = b.xor(found, own);
        let others = u64::MAX << self.layout.owner() | u64::from(Modes::ALL.0) << ClaimLayout::OTHER_MODES;
        let of_others = b.with(Pure::And, difference, others);
        let is_own = b.with(Pure::Eq, of_others, 0);
        let ok = b.or(is_free, is_own);
        check(b, ok, found);
    }

    /// Returns whether the claim `own` agrees with what is `found`, and the fields that stand for both.
    fn merge(
        &self,
        b: &mut Builder,
        [found, own]: [Value; 2],
        modes: Modes,
        number: u64,
        all: Modes,
    ) -> (Value, Value) {
        let layout = self.layout;
        let bits = |modes: Modes, at: u32| u64::from(modes.0) << at;
        let difference = b.xor(found, own);
        let is_owner = b.with(Pure::Lt, difference, 1u64 << layout.owner());
        let of_others = bits(modes.conflicting(), ClaimLayout::OTHER_MODES);
        let [as_owner, as_other] = [of_others, of_others | bits(modes.conflicting(), 0)].map(|mask| b.constant(mask));
        let forbidden = b.select(is_owner, as_owner, as_other);
        let conflicts = b.and(found, forbidden);
        let ok = b.with(Pure::Eq, conflicts, 0);

        let noted = [(0, ClaimLayout::OWNER_CLAIM), (ClaimLayout::OTHER_MODES, layout.other_claim())];
        let [as_owner, as_other] = noted.map(|(modes_at, number_at)| {
            let present = b.with(Pure::And, found, bits(modes, modes_at));
            let is_old = b.with(Pure::Eq, present, bits(modes, modes_at));
            let kept = b.with(Pure::And, found, !(layout.last_claim() << number_at));
            let added = b.with(Pure::Or, kept, bits(modes, modes_at) | number << number_at);
            b.select(is_old, found, added)
        });
        let atomic_read = Modes::from(Mode::AtomicRead);
        if !all.has(Mode::AtomicRead) || modes == atomic_read {
            return (ok, b.select(is_owner, as_owner, as_other));
        }
        // An owner that only loads atomically gives way. Otherwise this iteration's modes would count as those of
        // several others, and it could no longer both read and update the scalar.
        let owners_modes = b.with(Pure::And, found, bits(Modes::ALL, 0));
        let gives_way = b.with(Pure::Eq, owners_modes, bits(atomic_read, 0));
        let owners_claim = b.with(Pure::And, found, layout.last_claim() << ClaimLayout::OWNER_CLAIM);
        let moved = b.with(Pure::Shl, owners_claim, layout.claim_bits);
        let taken_over = b.or(own, moved);
        let taken_over = b.with(Pure::Or, taken_over, bits(atomic_read, ClaimLayout::OTHER_MODES));
        let as_other = b.select(gives_way, taken_over, as_other);
        (ok, b.select(is_owner, as_owner, as_other))
    }

    /// Builds the contest for one part of the element `buffer[index]`, and returns whether this iteration has won it.
    ///
    /// A barrier orders the stores of a block, so that the later must win. Such a block competes as one.
    pub fn win(&self, b: &mut Builder, buffer: Buffer, index: &[Value], part: u64) -> Value {
        let first_part = b.buffer(buffer).base().map_or(0, |array| self.tables[&array].first_part);
        let (_, _, at) = self.word(b, buffer, index, Column::Fixed(first_part + part));
        let owner = self.owner(b, self.has_barrier);
        if self.clearing.is_some() {
            let winner = self.first_owner(b, at, owner);
            return b.eq(winner, owner);
        }
        let own = b.add(self.first, owner);
        let seen = b.value(Op::AtomicLoad(self.shadow), &[at], Scalar::U64);
        let is_free = b.lt(seen, self.first);
        let winner = b.branch(is_free, &[Scalar::U64], |b, is_free| {
            if !is_free {
                return vec![seen];
            }
            let before = b.value(Op::CompareExchange(self.shadow), &[seen, own, at], Scalar::U64);
            let is_first = b.eq(before, seen);
            vec![b.select(is_first, own, before)]
        });
        b.eq(winner[0], own)
    }
}
