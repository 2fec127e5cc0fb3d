//! Follows which arrays are active, through the launches of one tape and through the writes that bypass it.
//!
//! A write from the host makes what it overwrites constant, and a copy passes derivatives on. What any other launcher
//! computes from an active array, or writes to one, is *unknown*. That is an error only if a derivative comes to depend
//! on it.

use std::sync::{Arc, Mutex, MutexGuard};

use quadrille_ir::autodiff::{Direction, Rounds, Step};
use quadrille_ir::{LaunchParam, Repeat, Scalar};
use rustc_hash::FxHashMap;

use super::call::{Call, Launch};
use super::foreign::{Doubt, Seen};
use super::scalars::{Results, Scalars, scalar_types};
use super::target::{Contents, Elements, Target};
use crate::base::{Caller, Error, Result, lock};
use crate::compile::{ArrayForm, Kernel, Outline, Spread, ValueForm};
use crate::launch::{Arguments, ArrayStorage, Item, OwnedMemory, Rule, Span, Stream, Watcher, Write};

/// The number by which a session knows an array.
pub(super) type Slot = usize;

/// What is about to happen to an array, besides the calls of pieces.
pub(super) enum Event<'a> {
    /// It may change, but its derivative stays as it is.
    Touched,
    /// Its derivative is zero, and it does not change.
    Detached,
    /// It becomes zeros.
    Zeros,
    /// These bytes, or else all, become constants.
    Constants(Option<&'a [Span]>),
    /// It becomes a copy of an active array.
    Copy(Slot, &'a Elements),
    /// Its derivative becomes unknown. This is the error if that matters.
    Unknown(Error),
    /// Nothing does, but another library may have written it since its last use.
    Doubted(Doubt),
}

/// What runs the piece of a call on the user's arrays, if the call is the whole of its kernel.
pub(super) type Whole<'a> = Option<&'a mut dyn FnMut() -> Result<()>>;

/// One direction of differentiation.
pub(super) trait Mode: Default + Send + 'static {
    const DIRECTION: Direction;

    /// Returns whether a kernel that has no derivative has to go through [`Mode::call`] all the same.
    fn wants_all(&self) -> bool;
    /// Hears of an array, which gets the next slot.
    fn meet(&mut self, contents: Contents);
    /// Returns the memory of an array that has not been dropped.
    fn contents(&self, slot: Slot) -> &Contents;
    fn event(&mut self, on: &Target, slot: Slot, event: Event, caller: Caller) -> Result<()>;
    /// Runs a call. `scalars` is the number of positions of scalars so far.
    fn call(&mut self, on: &Target, call: Call, scalars: usize, rule: Option<Rule>, whole: Whole) -> Result<()>;
    /// Deals with a call that has [`Rule::Linear`], given the positions of its input and its output.
    fn solve(&mut self, on: &Target, call: Call, ends: [usize; 2]) -> Result<()>;
    /// Hears that an array is gone. `keep` returns what it held, in memory that lasts.
    fn dropped(&mut self, slot: Slot, keep: &dyn Fn() -> Result<Contents>) -> Result<()>;
}

/// The part of a tape that both directions share.
pub(super) struct Session<M> {
    pub on: Target,
    state: Mutex<State<M>>,
}

#[derive(Default)]
pub(super) struct State<M> {
    pub mode: M,
    /// The slot of each array that has been met and still exists, by its identity.
    slots: FxHashMap<u64, Slot>,
    /// For each slot, its elements if it is active.
    active: Vec<Option<Arc<Elements>>>,
    /// What each active array that another library can write held after its last use.
    pub seen: FxHashMap<Slot, Seen>,
    pub scalars: Scalars,
    results: Results,
    /// The array in which a kernel has last returned a value, with its elements.
    pub returned: Option<(Slot, Elements)>,
    pub rule: Option<Rule>,
    /// The error that has left the tape incomplete, if one has.
    pub failure: Option<Error>,
}

/// A launch whose arguments have been looked at.
struct Prepared {
    outline: Arc<Outline>,
    slots: Vec<Slot>,
    scalars: Vec<(LaunchParam, Scalar)>,
    positions: Vec<(LaunchParam, u64)>,
    spread: Arc<Spread>,
}

impl Prepared {
    /// Returns the arrays that any piece writes, apart from the frame.
    fn written(&self) -> impl Iterator<Item = usize> {
        let is_written = |array: &usize| {
            self.outline.split.pieces.iter().any(|piece| piece.written.iter().any(|own| own.0 == *array))
        };
        (0..self.slots.len()).filter(is_written)
    }

    fn elements(&self, array: usize, params: &[u64]) -> Elements {
        let ArrayForm { base, ty, layout, .. } = &self.outline.arrays[array];
        Elements {
            ty: ty.clone(),
            is_planar: layout.planar,
            len: params[base.index() + 1..][..layout.order.len()].iter().product(),
        }
    }
}

/// Returns the outline of a launch's kernel. If it `is_whole`, that has the kernel as one piece.
fn outline(on: &Target, kernel: &Kernel, arguments: &mut Arguments<'_>, is_whole: bool) -> Result<Arc<Outline>> {
    on.device.derivatives().outline([arguments.key(), &[is_whole.into()]].concat(), || {
        let mut next = LaunchParam::ARGUMENTS;
        let mut arrays = Vec::new();
        let mut values = Vec::new();
        for (path, item) in arguments.named(kernel) {
            let first = next;
            match item {
                Item::Array(ty, storage, _) => {
                    next.0 += 1 + storage.layout.order.len() as u32;
                    arrays.push(ArrayForm { path, base: first, ty: ty(), layout: storage.layout.clone() });
                }
                Item::Value(ty) | Item::Field(ty) => {
                    let scalars = scalar_types(&ty());
                    next.0 += scalars.len() as u32;
                    values.extend(scalars.iter().any(|own| own.is_float()).then_some(ValueForm {
                        path,
                        first,
                        scalars,
                    }));
                }
                _ => {}
            }
        }
        Outline::new(arguments.request(kernel), on.device.platform(), arrays, values, is_whole)
    })
}

/// Returns the error for a derivative that depends on what `cause`, at `caller`, has done to `array`.
fn unknown(array: &str, cause: &str, caller: Caller, help: &str) -> Error {
    Error::invalid(format!(
        "the derivative depends on {array}, which {cause}\n  --> {}:{}\nhelp: {help}\n\
         help: if the array is meant to count as a constant, `detach` it after that call",
        caller.file(),
        caller.line()
    ))
}

impl<M: Mode> State<M> {
    fn add_slot(&mut self, contents: Contents) -> Slot {
        self.mode.meet(contents);
        self.active.push(None);
        self.active.len() - 1
    }

    /// Returns the slot of an array, which gets one if it has none.
    pub fn slot(&mut self, array: &ArrayStorage) -> Slot {
        self.known(array).unwrap_or_else(|| {
            let slot = self.add_slot(Contents::of_user(&array.memory));
            self.slots.insert(array.identity(), slot);
            slot
        })
    }

    pub fn known(&self, array: &ArrayStorage) -> Option<Slot> {
        self.slots.get(&array.known_identity()).copied()
    }

    pub fn is_active(&self, slot: Slot) -> bool {
        self.active[slot].is_some()
    }

    /// Returns the elements of an array, if it is active.
    pub fn elements(&self, slot: Slot) -> Option<Arc<Elements>> {
        self.active[slot].clone()
    }

    /// Makes an array active. If it was not, its derivative so far is zero.
    pub fn activate(
        &mut self,
        on: &Target,
        slot: Slot,
        elements: impl FnOnce() -> Elements,
        caller: Caller,
    ) -> Result<()> {
        if self.is_active(slot) {
            return Ok(());
        }
        self.active[slot] = Some(elements().into());
        self.mode.event(on, slot, Event::Detached, caller)
    }

    pub fn detach(&mut self, on: &Target, slot: Slot, caller: Caller) -> Result<()> {
        self.active[slot] = None;
        self.seen.remove(&slot);
        self.mode.event(on, slot, Event::Detached, caller)
    }

    /// Notes the error of `outcome`, if it has one, as leaving the tape incomplete.
    fn noted(&mut self, outcome: Result<()>) -> Result<()> {
        outcome.inspect_err(|error| _ = self.failure.get_or_insert_with(|| error.clone()))
    }

    fn prepare(&mut self, on: &Target, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<Prepared> {
        let outline = outline(on, kernel, arguments, matches!(self.rule, Some(Rule::Linear { .. })))?;
        let slots: Vec<Slot> = arguments.arrays().map(|(array, _)| self.slot(array)).collect();
        let identities: Vec<u64> = arguments.arrays().map(|(array, _)| array.identity()).collect();
        let active = self.scalars.active(&outline, &arguments.lists.launch_params, &identities).map_err(|name| {
            Error::invalid(format!(
                "`{name}` is watched, but kernel `{}` takes it as another type than before",
                kernel.name
            ))
        })?;
        let (scalars, positions): (Vec<_>, Vec<_>) =
            active.into_iter().map(|(param, ty, at)| ((param, ty), (param, at))).unzip();
        let mut is_active: Vec<bool> = slots.iter().map(|&slot| self.is_active(slot)).collect();
        is_active.resize(outline.split.arrays.len(), false);
        let spread = outline.spread(is_active, &scalars)?;
        Ok(Prepared { outline, slots, scalars, positions, spread })
    }

    /// Notes the writes of a launch that has no derivative here. `error` is asked about each array that the launch
    /// writes, with whether that is active afterwards, and returns the error if its derivative is unknown.
    fn bypass(
        &mut self,
        on: &Target,
        launch: &Prepared,
        arguments: &Arguments<'_>,
        error: impl Fn(&ArrayForm, bool) -> Option<Error>,
    ) -> Result<()> {
        for array in launch.written() {
            let slot = launch.slots[array];
            self.seen.remove(&slot);
            let event = error(&launch.outline.arrays[array], launch.spread.is_active[array]).map(Event::Unknown);
            if event.is_some() {
                self.activate(on, slot, || launch.elements(array, &arguments.lists.launch_params), arguments.caller)?;
            }
            self.mode.event(on, slot, event.unwrap_or(Event::Touched), arguments.caller)?;
        }
        Ok(())
    }

    fn launch(&mut self, on: &Target, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()> {
        let caller = arguments.caller;
        let mut launch = self.prepare(on, kernel, arguments)?;
        let outline = launch.outline.clone();
        let stream_key = on.stream.as_ref().map(Stream::stream_key);
        let is_passive = !launch.spread.hands_back && !launch.written().any(|array| launch.spread.is_active[array]);
        let suspect = self.results.suspect(&outline, &arguments.lists.launch_params).filter(|_| self.rule.is_none());
        if let Some((name, (source, _))) = suspect.zip(self.results.first) {
            let cause = format!(
                "kernel `{}` has written with a `{name}` that may come from the result of kernel `{source}`",
                kernel.name
            );
            let help = format!(
                "a derivative cannot pass through the host, so keep the result in an array, or call `{source}` from a kernel; to only look at the result, launch `{source}` on the device"
            );
            self.bypass(on, &launch, arguments, |array, _| {
                array.ty.has_floats().then(|| unknown(&format!("`{}`", array.path), &cause, caller, &help))
            })?;
            return self.noted(on.device.launch_on(stream_key, kernel, arguments));
        }
        let is_linear = matches!(self.rule, Some(Rule::Linear { .. }));
        if self.rule == Some(Rule::Constant) || (is_passive && !is_linear && !self.mode.wants_all()) {
            self.bypass(on, &launch, arguments, |_, _| None)?;
            launch.written().try_for_each(|array| self.detach(on, launch.slots[array], caller))?;
            return self.noted(on.device.launch_on(stream_key, kernel, arguments));
        }

        let inactive = vec![false; launch.spread.is_active.len()];
        let (is_active, scalars) =
            if is_linear { (&inactive, &[][..]) } else { (&launch.spread.is_active, &launch.scalars[..]) };
        let code = outline.code(is_active, scalars, M::DIRECTION)?;
        if let Some(changes) = &outline.split.kernel().changes {
            arguments.expect(changes, &on.device)?;
        }
        let mut params = arguments.lists.launch_params.clone();
        params.resize(outline.split.launch_params(), 0);
        for array in (0..launch.slots.len()).filter(|&array| is_active[array]) {
            self.activate(on, launch.slots[array], || launch.elements(array, &params), caller)?;
        }
        let result = outline.arrays.iter().position(|array| array.path.is_empty());
        self.returned =
            result.map(|array| (launch.slots[array], launch.elements(array, &params))).or(self.returned.take());
        if launch.spread.hands_back || result.is_some_and(|array| is_active[array]) {
            self.results.first.get_or_insert((kernel.name, caller));
        }
        launch.slots.extend(arguments.changed_words().map(|words| self.slot(words)));
        let frame = (outline.split.frame_bytes > 0)
            .then(|| on.zeros(outline.split.frame_bytes as usize, caller))
            .transpose()?;
        let frame = frame.map(|frame| (self.add_slot(frame.clone()), frame));
        if let Some((slot, _)) = frame {
            launch.slots.push(slot);
            self.mode.event(on, slot, Event::Detached, caller)?;
        }

        let Prepared { slots, positions, .. } = launch;
        let launch = Arc::new(Launch { outline, code, slots, positions, outlook: arguments.outlook, caller });
        let outcome = match (&launch.outline.split.steps[..], self.rule) {
            (_, Some(Rule::Linear { from, to })) => self.solve(on, Call { launch, number: 0, params }, [from, to]),
            ([Step::Run(0)], rule) if frame.is_none() && launch.outline.split.kernel().changes.is_none() => {
                let mut whole = || on.device.launch_on(stream_key, kernel, arguments);
                let whole: Whole = if launch.code.pieces[0].is_in_order { None } else { Some(&mut whole) };
                self.mode.call(on, Call { launch, number: 0, params }, self.scalars.len, rule, whole)
            }
            (steps, _) => self.run(on, &launch, steps, &mut params),
        };
        let dropped = frame.map_or(Ok(()), |(slot, frame)| self.mode.dropped(slot, &|| Ok(frame.clone())));
        self.noted(outcome.and(dropped))
    }

    fn solve(&mut self, on: &Target, call: Call, paths: [&str; 2]) -> Result<()> {
        let Launch { outline, slots, caller, .. } = &*call.launch;
        let ends = paths
            .map(|path| outline.arrays.iter().position(|array| array.path == path).expect("the kernel has the array"));
        let Some(elements) = self.active[slots[ends[0]]].clone() else { return Ok(()) };
        self.activate(on, slots[ends[1]], || Elements::clone(&elements), caller)?;
        self.mode.solve(on, call, ends)
    }

    fn run(&mut self, on: &Target, launch: &Arc<Launch>, steps: &[Step], params: &mut [u64]) -> Result<()> {
        for step in steps {
            let Rounds { round, most, flag, body } = match step {
                Step::Repeat(rounds) => rounds,
                &Step::Run(number) => {
                    let call = Call { launch: launch.clone(), number, params: params.to_vec() };
                    self.mode.call(on, call, self.scalars.len, self.rule, None)?;
                    continue;
                }
            };
            let most = most.as_ref().map_or(u64::MAX, |most| most.eval(params));
            // A GPU's pieces look at the flag themselves, so a bounded number of them can be enqueued with no wait.
            let flag = flag.filter(|_| !on.device.platform().is_gpu() || most > Repeat::MOST_IN_ADVANCE);
            for number in 0..most {
                if let Some(at) = flag.map(|at| at as usize) {
                    let frame = self.mode.contents(*launch.slots.last().expect("a flag is in the frame"));
                    let what = on.device.platform().present_gpu.map(|_| "a `while` around parallel loops, on a tape");
                    if on.download(&frame.part(at..at + 1), what, launch.caller)? == [0] {
                        break;
                    }
                }
                params[round.index()] = number;
                self.run(on, launch, body, params)?;
            }
        }
        Ok(())
    }

    fn write(&mut self, on: &Target, array: &ArrayStorage, write: &Write, caller: Caller) -> Result<()> {
        [array].into_iter().chain(write.source()).try_for_each(|array| self.before_use(on, array, caller))?;
        let source = write.source().and_then(|source| self.known(source));
        let source = source.and_then(|slot| Some((slot, self.active[slot].clone()?)));
        let Some(slot) = source.as_ref().map(|_| self.slot(array)).or(self.known(array)) else { return Ok(()) };
        if let Some((_, elements)) = &source {
            self.activate(on, slot, || Elements::clone(elements), caller)?;
        }
        let event = match (*write, &source) {
            (Write::Copy(_), Some((source, elements))) => Event::Copy(*source, elements),
            (Write::Unknown(call, _), _) if self.is_active(slot) => Event::Unknown(unknown(
                "an array",
                &format!("{call} has written"),
                caller,
                "if a kernel can do that work, launch it on the tape instead",
            )),
            (Write::Constants(spans @ Some(_)), _) => Event::Constants(spans),
            _ => {
                self.active[slot] = None;
                if let Write::Zeros = write { Event::Zeros } else { Event::Constants(None) }
            }
        };
        self.mode.event(on, slot, event, caller)?;
        self.after_use(on, array, Some(write), caller)?;
        write.source().map_or(Ok(()), |source| self.after_use(on, source, None, caller))
    }
}

impl<M: Mode> Session<M> {
    pub fn new(on: Target, mode: M) -> Arc<Self> {
        let session = Arc::new(Self { on, state: Mutex::new(State { mode, ..State::default() }) });
        session.on.device.watchers().add(Arc::<Self>::downgrade(&session));
        session
    }

    pub fn state(&self) -> MutexGuard<'_, State<M>> {
        lock(&self.state)
    }

    pub fn launch(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()> {
        arguments.check_device(kernel, &self.on.device)?;
        self.on.device.watchers().before_launch(Some(self), kernel, arguments)?;
        let mut state = self.state();
        arguments.arrays().try_for_each(|own| state.before_use(&self.on, own.0, arguments.caller))?;
        state.launch(&self.on, kernel, arguments)?;
        let touched = arguments.arrays().try_for_each(|own| state.after_use(&self.on, own.0, None, arguments.caller));
        state.noted(touched)
    }
}

impl<M: Mode> Watcher for Session<M> {
    fn before_launch(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()> {
        let mut state = self.state();
        let matters = |(array, writes): (&ArrayStorage, bool)| {
            state.known(array).is_some_and(|slot| writes || state.is_active(slot))
        };
        if !arguments.arrays().any(|own| own.1) || !arguments.arrays().any(matters) {
            return Ok(());
        }
        // Only a launch on the tape itself can spoil a watched number.
        let scalars = std::mem::take(&mut state.scalars);
        let launch = state.prepare(&self.on, kernel, arguments);
        state.scalars = scalars;
        let cause = || format!("kernel `{}` has written without the tape", kernel.name);
        state.bypass(&self.on, &launch?, arguments, |array, is_active| {
            is_active.then(|| {
                unknown(&format!("`{}`", array.path), &cause(), arguments.caller, "launch the kernel on the tape")
            })
        })
    }

    fn before_write(&self, array: &ArrayStorage, write: &Write, caller: Caller) -> Result<()> {
        self.state().write(&self.on, array, write, caller)
    }

    fn dropped(&self, array: &ArrayStorage, memory: Option<&Arc<OwnedMemory>>) {
        let mut state = self.state();
        let Some(slot) = state.slots.remove(&array.known_identity()) else { return };
        state.seen.remove(&slot);
        let keep = || {
            memory.map_or_else(
                || self.on.copy(&array.memory, std::panic::Location::caller()),
                |memory| Ok(self.on.adopt(memory.clone())),
            )
        };
        let outcome = state.mode.dropped(slot, &keep);
        let _ = state.noted(outcome);
    }
}
