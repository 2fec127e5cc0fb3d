//! Finds the accesses that may meet an access of another iteration.
//!
//! The accesses to the parts of one element, such as the `x`, `y` and `z` of `v[i]`, are at one *place*. The proofs are
//! about places, so a struct costs no more than a number.

use rustc_hash::{FxHashMap, FxHashSet};

use super::injectivity::Injectivity;
use super::pairs::{Indexed, Prover};
use super::{Between, Dependence};
use crate::analysis::Numbers;
use crate::host::Assumption;
use crate::race::Modes;
use crate::{Buffer, HostProgram, Mode, Stmt, Value};

/// The most places of one buffer that are compared in pairs. If it has more, any two may meet.
const MAX_PLACES: usize = 1024;

/// What a pass wants to know.
#[derive(Clone, Copy)]
pub(crate) struct Question {
    pub between: Between,
    /// Whether it matters if accesses in these two modes meet. It must not depend on their order.
    pub matters: fn(Mode, Mode) -> bool,
    /// Whether a launch in which they meet is probably a mistake. A proof may then assume that the arguments are right.
    pub speculates: bool,
}

/// The answer to a [`Question`].
#[derive(Default)]
pub(crate) struct Meetings {
    accesses: FxHashSet<*const Stmt>,
    /// What the host must confirm at each launch, for the answer to hold.
    pub assumptions: Vec<Assumption>,
}

impl Meetings {
    pub fn is_empty(&self) -> bool {
        self.accesses.is_empty()
    }

    /// Returns whether `access` may meet an access that matters.
    pub fn has(&self, access: &Stmt) -> bool {
        self.accesses.contains(&std::ptr::from_ref(access))
    }
}

/// Accesses to one buffer that have the same index and the same path, apart from a constant part of the element.
struct Place<'a> {
    /// The number of the place. Places in different buffers of one array can have the same number.
    number: usize,
    /// Each access, with the offset of its scalar in the element if that is a constant.
    members: Vec<(&'a Stmt, Option<u64>)>,
    /// The modes of the members that have each offset.
    modes: FxHashMap<Option<u64>, Modes>,
    all_modes: Modes,
}

impl Place<'_> {
    /// Returns the modes of the members that may access the scalar at `offset` of an element.
    fn modes_at(&self, offset: Option<u64>) -> Modes {
        let of = |offset| self.modes.get(&offset).copied().unwrap_or_default();
        if offset.is_some() { of(offset) | of(None) } else { self.all_modes }
    }
}

/// The state of answering one question.
struct Inquiry<'d, 'a> {
    dependence: &'d Dependence<'a>,
    question: Question,
    host: &'d HostProgram,
    injectivity: Injectivity<'d>,
    prover: Option<Prover<'d>>,
    /// The number of each place, by its index and its scope.
    numbers: FxHashMap<(Numbers, Option<usize>), usize>,
    /// The first access at each place.
    firsts: Vec<Indexed<'a>>,
    may_meet: FxHashMap<(usize, usize), bool>,
    meetings: Meetings,
}

impl<'a> Dependence<'a> {
    /// Answers `question` for the accesses to `buffers`.
    pub fn meetings(&self, buffers: impl Iterator<Item = Buffer>, question: Question, host: &HostProgram) -> Meetings {
        self.meetings_among(buffers.map(|buffer| self.accesses(buffer)), question, host)
    }

    /// Answers `question` within each of `lists`, which has accesses to one buffer.
    pub fn meetings_among<'l>(
        &self,
        lists: impl Iterator<Item = &'l [&'a Stmt]>,
        question: Question,
        host: &HostProgram,
    ) -> Meetings
    where
        'a: 'l,
    {
        let mut inquiry = None;
        let mut unproved = Vec::new();
        for all in lists {
            let modes: Modes = all.iter().map(|access| Mode::of(&access.op)).collect();
            let matters = |access: &&Stmt| modes.iter().any(|other| (question.matters)(Mode::of(&access.op), other));
            let accesses: Vec<&Stmt> = all.iter().copied().filter(matters).collect();
            let indices: Vec<&[Value]> = accesses.iter().map(|access| access.index()).collect();
            if !accesses.is_empty()
                && !inquiry.get_or_insert_with(|| Inquiry::new(self, question, host)).tells_apart(&indices)
            {
                unproved.push(accesses);
            }
        }
        inquiry.map(|inquiry| inquiry.compare_all(&unproved)).unwrap_or_default()
    }
}

impl<'d, 'a> Inquiry<'d, 'a> {
    fn new(dependence: &'d Dependence<'a>, question: Question, host: &'d HostProgram) -> Self {
        let info = dependence.info();
        let (indices, ids) = dependence.parallel.regions[0].params.split_at(info.extents.len());
        let uniform = match question.between {
            Between::Threads => [&indices[..info.uniform_axes().map_or(0, |axes| axes.0)], &ids[..1]].concat(),
            Between::Iterations | Between::Blocks => Vec::new(),
        };
        let Dependence { module, parallel, .. } = *dependence;
        Self {
            dependence,
            question,
            host,
            injectivity: Injectivity::new(module, parallel, dependence.numbering(), &uniform, host.is_small()),
            prover: None,
            numbers: FxHashMap::default(),
            firsts: Vec::new(),
            may_meet: FxHashMap::default(),
            meetings: Meetings::default(),
        }
    }

    /// Returns whether the element tells the two iterations apart, whichever of `accessed` is its index.
    fn tells_apart(&mut self, accessed: &[&[Value]]) -> bool {
        let info = self.dependence.info();
        let (indices, ids) = self.dependence.parallel.regions[0].params.split_at(info.extents.len());
        let last = &indices[indices.len() - 1..];
        // Each of these lists has values that cannot all be equal in the two iterations.
        let lists: [&[Value]; 3] = match (self.question.between, info.block_dim, info.uniform_axes()) {
            // The last index tells threads apart, unless it can start again from 0 within a block.
            (Between::Threads, Some(dim), _) => {
                let is_long = indices.len() == 1 || info.extents[indices.len() - 1].is_some_and(|extent| extent >= dim);
                [&ids[1..], if is_long { last } else { &[] }, &[]]
            }
            (Between::Blocks, Some(_), Some((axes, 1))) => [&indices[..axes], &ids[..1], indices],
            (Between::Blocks, Some(_), _) => [&ids[..1], indices, &[]],
            _ => [indices, ids, &[]],
        };
        let tells = |ids: &[Value]| !ids.is_empty() && ids.iter().all(|&id| self.injectivity.determines(accessed, id));
        let is_told = lists.into_iter().any(tells);
        let small = self.injectivity.take_assumptions().into_iter().filter(|_| is_told);
        self.meetings.assumptions.extend(small.map(Assumption::Small));
        is_told
    }

    /// Compares the accesses of each list in pairs.
    fn compare_all(mut self, lists: &[Vec<&'a Stmt>]) -> Meetings {
        let each_buffer: Vec<Vec<Place>> = lists.iter().map(|accesses| self.places(accesses)).collect();
        for places in each_buffer {
            for place in &places {
                if places.len() > MAX_PLACES {
                    self.meetings.accesses.extend(place.members.iter().map(|own| std::ptr::from_ref(own.0)));
                } else {
                    // An access that meets another is most likely to meet itself.
                    std::iter::once(place).chain(&places).for_each(|other| self.compare(place, other));
                }
            }
        }
        self.meetings
    }

    /// Notes the members of `place` that may meet a member of `other`.
    fn compare(&mut self, place: &Place, other: &Place) {
        for &(access, offset) in &place.members {
            let mode = Mode::of(&access.op);
            let matters = other.modes_at(offset).iter().any(|own| (self.question.matters)(mode, own));
            if matters && !self.meetings.has(access) && self.may_meet(place.number, other.number) {
                self.meetings.accesses.insert(access);
            }
        }
    }

    fn may_meet(&mut self, first: usize, second: usize) -> bool {
        let key = (first.min(second), first.max(second));
        if let Some(&known) = self.may_meet.get(&key) {
            return known;
        }
        let pair = [self.firsts[key.0], self.firsts[key.1]];
        let axes = pair[0].1.len().min(pair[1].1.len());
        let meets = !self.tells_apart(&pair.map(|(_, index)| &index[..axes])) && {
            let Question { between, speculates, .. } = self.question;
            let dependence = self.dependence;
            let prover =
                self.prover.get_or_insert_with(|| Prover::new(dependence.context(), dependence.parallel, self.host));
            prover
                .prove_apart(pair, between, speculates)
                .map(|needed| self.meetings.assumptions.extend(needed))
                .is_none()
        };
        self.may_meet.insert(key, meets);
        meets
    }

    /// Sorts the accesses to one buffer into places.
    fn places(&mut self, accesses: &[&'a Stmt]) -> Vec<Place<'a>> {
        let context = self.dependence.context();
        let mut places: Vec<Place> = Vec::new();
        let mut positions = FxHashMap::default();
        for &access in accesses {
            let (index, offset) = match context.module.element_of(access) {
                (element, offset @ Some(_)) => (element, offset),
                _ => (access.index(), None),
            };
            let position = context.survey.positions[&std::ptr::from_ref(access)];
            let number =
                *self.numbers.entry((context.numbering.of_all(index), position.scope)).or_insert(self.firsts.len());
            // The model of a place is that of its first access, whose checks have all passed at the later ones.
            match self.firsts.get_mut(number) {
                None => self.firsts.push((access, index)),
                Some(first) if position.is_before(context.survey.positions[&std::ptr::from_ref(first.0)]) => {
                    *first = (access, index)
                }
                Some(_) => {}
            }
            let at = *positions.entry(number).or_insert(places.len());
            if at == places.len() {
                places.push(Place {
                    number,
                    members: Vec::new(),
                    modes: FxHashMap::default(),
                    all_modes: Modes::default(),
                });
            }
            let place = &mut places[at];
            let mode = Modes::from(Mode::of(&access.op));
            place.members.push((access, offset));
            place.modes.insert(offset, place.modes.get(&offset).map_or(mode, |&modes| modes | mode));
            place.all_modes = place.all_modes | mode;
        }
        places
    }
}
