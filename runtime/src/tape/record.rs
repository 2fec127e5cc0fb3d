//! Reverse mode on the way there: runs each call, and lists it with the versions of the arrays that it has used.
//!
//! With checkpoints, the list is cut into *segments*. Only the versions that a segment takes from outside are saved, and
//! the way back runs the segment again for the rest. A segment ends when what it would have had to save exceeds all that
//! has been saved so far. Segment `k` is then about `k` steps long, so both amounts grow as the root of the steps.

use quadrille_ir::autodiff::Direction;
use rustc_hash::{FxHashMap, FxHashSet};

use super::call::{Arrays, Call};
use super::check::Checker;
use super::foreign::Doubt;
use super::history::{History, Version};
use super::session::{Event, Mode, Slot, Whole};
use super::target::{Contents, Elements, Target, total_bytes};
use crate::base::{Caller, Error, Result};
use crate::launch::{Rule, Span};

/// One thing that has happened.
#[derive(Clone)]
pub(super) enum Entry {
    /// A piece has run. The list has the version of each array that it uses, before the run and after it.
    Call(Call, Vec<[Version; 2]>),
    /// A piece that has [`Rule::Linear`] was called, with the same list and the positions of its input and output.
    Solve(Call, Vec<[Version; 2]>, [usize; 2]),
    /// These bytes of an array, or else all, do not depend on anything before this.
    Constant(Slot, Option<Vec<Span>>),
    /// An array has become zeros of this many bytes, as this version.
    Zeros(Slot, usize, Version),
    /// The first array has become a copy of the second. Each is given with its version afterwards.
    Copy([(Slot, Version); 2], Elements),
    /// What an array holds has an unknown derivative.
    Unknown(Slot, Error),
    /// Another library may have written an array here.
    Doubted(Slot, Doubt),
    /// The gradient of an array is wanted here.
    Watch(Watch),
}

#[derive(Clone)]
pub(super) struct Watch {
    pub slot: Slot,
    pub identity: u64,
    pub bytes: usize,
    /// Whether anything before this needs the array's adjoint too.
    pub was_active: bool,
    /// If the array holds enums, the version that has their tags.
    pub variants: Option<(Version, Elements)>,
}

/// The segments of a tape that takes checkpoints.
#[derive(Default)]
pub(super) struct Checkpoints {
    /// The first entry of each segment but the first.
    pub starts: Vec<usize>,
    /// The versions that the last segment can make again.
    made: FxHashSet<Version>,
    /// Those of them that an adjoint needs, and the bytes of those that have been overwritten.
    wanted: FxHashSet<Version>,
    wanted_bytes: usize,
}

/// What a tape has recorded.
#[derive(Default)]
pub(super) struct Recording {
    pub history: History,
    pub entries: Vec<Entry>,
    pub checkpoints: Option<Checkpoints>,
    pub checker: Option<Checker>,
    slots: usize,
}

impl Recording {
    pub fn new(checkpoints: Option<Checkpoints>, checker: Option<Checker>) -> Self {
        Self { checkpoints, checker, ..Self::default() }
    }

    /// Notes that an entry uses an array, and whether its adjoint needs what the array holds. Returns its version.
    fn note_use(&mut self, slot: Slot, is_needed: bool) -> Version {
        let version = self.history.version(slot);
        match &mut self.checkpoints {
            Some(own) if own.made.contains(&version) => own.wanted.extend(is_needed.then_some(version)),
            None if !is_needed => {}
            _ => _ = self.history.need(slot),
        }
        version
    }

    /// Starts a new version of an array, and returns it. `is_repeatable` says whether the segment can make it again.
    fn overwrite(
        &mut self,
        on: &Target,
        slot: Slot,
        spans: &dyn Fn() -> Option<Vec<Span>>,
        is_repeatable: bool,
        caller: Caller,
    ) -> Result<Version> {
        let old = self.history.version(slot);
        self.history.overwrite(on, slot, spans, caller)?;
        let new = self.history.version(slot);
        if let Some(own) = &mut self.checkpoints {
            if own.wanted.remove(&old) {
                own.wanted_bytes += spans().map_or(self.history.contents(slot).bytes, |spans| total_bytes(&spans));
            }
            own.made.remove(&old);
            own.made.extend(is_repeatable.then_some(new));
        }
        Ok(new)
    }

    /// Notes the arrays that a call uses, and saves those that it overwrites if it `runs`. `needs` lists those that its
    /// adjoint needs. Returns their versions, and their memory.
    pub fn before_call(
        &mut self,
        on: &Target,
        call: &Call,
        needs: &[usize],
        runs: bool,
    ) -> Result<(Vec<[Version; 2]>, Arrays)> {
        let mut arrays = call.no_arrays();
        let mut versions = Vec::new();
        for &array in &call.piece().used {
            let slot = call.launch.slots[array];
            let before = self.note_use(slot, needs.contains(&array));
            if runs && call.writes(array) {
                self.overwrite(
                    on,
                    slot,
                    &|| call.written_spans(array),
                    call.kernels().is_repeatable,
                    call.launch.caller,
                )?;
            }
            versions.push([before, self.history.version(slot)]);
            arrays[array] = Some(self.history.contents(slot).clone());
        }
        Ok((versions, arrays))
    }

    /// Runs a segment of another recording again, and returns the recording of that, which has no checkpoints. `read`
    /// gives the versions that the segment takes from outside.
    pub fn repeat(
        on: &Target,
        segment: &[Entry],
        read: &mut dyn FnMut(Version) -> Result<Contents>,
        caller: Caller,
    ) -> Result<Self> {
        let mut own = Self::default();
        // The version of the other recording that each array holds now.
        let mut held: FxHashMap<Slot, Version> = FxHashMap::default();
        let mut load =
            |own: &mut Self, held: &mut FxHashMap<Slot, Version>, slot: Slot, version: Version| -> Result<()> {
                if held.insert(slot, version) != Some(version) {
                    own.history.assign(slot, read(version)?, true);
                }
                Ok(())
            };
        for entry in segment {
            let mut entry = entry.clone();
            let is_solve = matches!(entry, Entry::Solve(..));
            match &mut entry {
                Entry::Call(call, versions) | Entry::Solve(call, versions, _) => {
                    let slots = || call.piece().used.iter().map(|&array| call.launch.slots[array]);
                    slots()
                        .zip(&*versions)
                        .try_for_each(|(slot, version)| load(&mut own, &mut held, slot, version[0]))?;
                    let runs = !is_solve && call.kernels().is_repeatable;
                    held.extend(slots().zip(versions.iter().map(|version| version[usize::from(runs)])));
                    let (repeated, arrays) =
                        own.before_call(on, call, if is_solve { &call.piece().used } else { needs(call) }, runs)?;
                    *versions = repeated;
                    if runs {
                        call.run(on, &arrays)?;
                    }
                }
                &mut Entry::Zeros(slot, bytes, version) => {
                    own.history.assign(slot, on.zeros(bytes, caller)?, false);
                    held.insert(slot, version);
                }
                &mut Entry::Copy([to, from], _) => {
                    load(&mut own, &mut held, from.0, from.1)?;
                    own.history.assign(to.0, on.copy(own.history.contents(from.0), caller)?, false);
                    held.insert(to.0, to.1);
                }
                Entry::Watch(Watch { slot, variants: Some((version, _)), .. }) => {
                    load(&mut own, &mut held, *slot, *version)?;
                    *version = own.history.need(*slot);
                }
                _ => {}
            }
            own.entries.push(entry);
        }
        Ok(own)
    }
}

/// Returns the arrays that the adjoint of a call needs.
fn needs(call: &Call) -> &[usize] {
    call.kernels().derivative.as_ref().map_or(&[], |derivative| &derivative.needs)
}

impl Mode for Recording {
    const DIRECTION: Direction = Direction::Reverse;

    fn wants_all(&self) -> bool {
        self.checkpoints.is_some()
    }

    fn meet(&mut self, contents: Contents) {
        self.history.assign(self.slots, contents, false);
        self.slots += 1;
    }

    fn contents(&self, slot: Slot) -> &Contents {
        self.history.contents(slot)
    }

    fn event(&mut self, on: &Target, slot: Slot, event: Event, caller: Caller) -> Result<()> {
        let spans = if let Event::Constants(spans) = event { spans.map(<[Span]>::to_vec) } else { None };
        let source = if let Event::Copy(source, _) = event { self.note_use(source, false) } else { 0 };
        let version = match event {
            Event::Detached | Event::Doubted(_) => 0,
            _ => {
                self.overwrite(on, slot, &|| spans.clone(), matches!(event, Event::Zeros | Event::Copy(..)), caller)?
            }
        };
        self.entries.push(match event {
            Event::Touched => return Ok(()),
            Event::Detached | Event::Constants(_) => Entry::Constant(slot, spans),
            Event::Zeros => Entry::Zeros(slot, self.history.contents(slot).bytes, version),
            Event::Copy(from, elements) => Entry::Copy([(slot, version), (from, source)], elements.clone()),
            Event::Unknown(error) => Entry::Unknown(slot, error),
            Event::Doubted(doubt) => Entry::Doubted(slot, doubt),
        });
        Ok(())
    }

    fn call(&mut self, on: &Target, call: Call, scalars: usize, rule: Option<Rule>, whole: Whole) -> Result<()> {
        if let Some(own) = self.checkpoints.as_mut().filter(|own| own.wanted_bytes > self.history.saved_bytes) {
            *own = Checkpoints { starts: std::mem::take(&mut own.starts), ..Checkpoints::default() };
            own.starts.push(self.entries.len());
        }
        let (versions, arrays) = self.before_call(on, &call, needs(&call), true)?;
        if let Some(checker) = self.checker.as_mut().filter(|_| rule.is_none()) {
            checker.check(on, &call, &arrays, scalars)?;
        }
        whole.map_or_else(|| call.run(on, &arrays), |whole| whole())?;
        if self.checkpoints.is_some() || call.kernels().derivative.is_some() {
            self.entries.push(Entry::Call(call, versions));
        }
        Ok(())
    }

    fn solve(&mut self, on: &Target, call: Call, ends: [usize; 2]) -> Result<()> {
        let (versions, _) = self.before_call(on, &call, &solve_needs(&call, ends), false)?;
        self.entries.push(Entry::Solve(call, versions, ends));
        Ok(())
    }

    fn dropped(&mut self, slot: Slot, keep: &dyn Fn() -> Result<Contents>) -> Result<()> {
        let version = self.history.version(slot);
        if let Some(own) = self.checkpoints.as_mut().filter(|own| own.wanted.contains(&version)) {
            own.wanted_bytes += self.history.contents(slot).bytes;
        }
        self.history.end(slot, keep)
    }
}

/// Returns the arrays that the adjoint of a linear call needs, given the positions of its input and its output.
pub(super) fn solve_needs(call: &Call, [from, _]: [usize; 2]) -> Vec<usize> {
    call.piece().used.iter().copied().filter(|&array| array != from && !call.writes(array)).collect()
}
