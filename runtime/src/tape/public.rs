//! Defines [`Tape`], [`Gradients`], [`Tangents`] and [`check_gradients`].

use std::any::{Any, type_name};
use std::fmt;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use quadrille_ir::autodiff::{Direction, Elementwise};
use quadrille_ir::{Const, Scalar, Type};
use rustc_hash::FxHashMap;

use super::check::Checker;
use super::forward::{Forward, Tangent};
use super::record::{Checkpoints, Entry, Recording, Watch};
use super::scalars::{Key, Scalars, Watched, bits_of, key_of, scalar_types};
use super::session::{Mode, Session, Slot, State};
use super::sweep::Sweep;
use super::target::{Contents, Elements, Target};
use crate::base::{Caller, Error, Result, lock, without_gil};
use crate::compile::Kernel;
use crate::launch::{
    self, Arguments, Array, ArrayStorage, Device, Field, Fields, KernelArgs, Launcher, Mirror, Reflection, Rule,
    Stream, sealed,
};
use crate::types::KernelValue;

/// A launcher that records its kernels, so that it can compute gradients afterwards. This is reverse mode.
///
/// Kernels run at once, as they would on the device, and can update their arrays in place. The tape saves an array just
/// before it is overwritten, if the backward pass will need it. A kernel whose gradient would be wrong is refused.
pub struct Tape(Arc<Session<Recording>>);

/// The memory that a [`Tape`] holds: saved arrays, and the adjoints and gradients of its backward passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TapeMemory {
    /// The bytes that it holds now.
    pub bytes: usize,
    /// The most that it has held.
    pub peak_bytes: usize,
}

fn fields_of<A: KernelArgs>(arguments: &A) -> Vec<Field<'_>> {
    let mut fields = Fields::default();
    arguments.list_fields(&mut fields);
    fields.list
}

/// Returns what messages call a field.
fn describe(field: &Field) -> String {
    if field.path.is_empty() { format!("the array of {}", field.type_name) } else { format!("`{}`", field.path) }
}

fn elements_of(field: &Field) -> Elements {
    Elements { ty: field.ty.clone(), is_planar: field.layout.planar, len: field.shape.iter().product::<usize>() as u64 }
}

/// Returns the storage of a field that is an array, which must be on the target's device.
fn array_of<'a>(on: &Target, field: &Field<'a>) -> Result<Option<&'a ArrayStorage>> {
    let launch::Contents::Array(storage, _) = field.contents else { return Ok(None) };
    if storage.device.is(&on.device) {
        return Ok(Some(storage));
    }
    Err(Error::invalid(format!(
        "the tape is on {}, but {} is on another device, {}",
        on.device,
        describe(field),
        storage.device
    )))
}

/// Returns the fields of two values side by side, which must be alike. Messages call the second `what`.
fn pairs_of<'a, A: KernelArgs>(first: &'a A, second: &'a A, what: &str) -> Result<(Vec<Field<'a>>, Vec<Field<'a>>)> {
    let [first, second] = [first, second].map(fields_of);
    if !first.iter().map(|field| &field.path).eq(second.iter().map(|field| &field.path)) {
        return Err(Error::invalid(format!("{what} has other fields than the value that it belongs to")));
    }
    match first.iter().zip(&second).find(|(own, other)| (&own.shape, &own.layout) != (&other.shape, &other.layout)) {
        Some((own, other)) if own.shape != other.shape => Err(Error::invalid(format!(
            "{} has the shape {:?}, but {what} has {:?}",
            describe(own),
            own.shape,
            other.shape
        ))),
        Some((own, _)) => Err(Error::invalid(format!("{} has another layout than {what}", describe(own)))),
        None => Ok((first, second)),
    }
}

fn require_floats(fields: &[Field], call: &str) -> Result<()> {
    if fields.iter().any(|field| field.ty.has_floats()) {
        return Ok(());
    }
    Err(Error::invalid(format!("`{call}` was given nothing that holds floats, and only floats have derivatives")))
}

impl<M: Mode> Session<M> {
    fn direction(&self) -> Direction {
        M::DIRECTION
    }

    fn detach(&self, arrays: &impl KernelArgs, caller: Caller) -> Result<()> {
        let mut state = self.state();
        for field in fields_of(arrays) {
            if let Some(slot) = array_of(&self.on, &field)?.and_then(|array| state.known(array)) {
                state.detach(&self.on, slot, caller)?;
            }
        }
        Ok(())
    }
}

impl<M: Mode> State<M> {
    fn require_complete(&self) -> Result<()> {
        let Some(failure) = &self.failure else { return Ok(()) };
        Err(Error::invalid(format!(
            "there is no derivative, because a launch has failed part of the way through: {failure}"
        )))
    }
}

impl Tape {
    /// Makes an empty tape whose kernels run on a [`Device`] or on a [`Stream`].
    ///
    /// # Errors
    /// If `on` is another kind of launcher, such as a [`Plan`](crate::Plan).
    pub fn new(on: &impl Launcher) -> Result<Self> {
        Ok(Self(Session::new(Target::new(on, "a tape")?, Recording::default())))
    }

    /// Makes a tape for a long rollout, whose memory grows as the square root of the number of steps. It saves only a
    /// few states, and its backward pass runs the kernels once more for the rest.
    ///
    /// # Errors
    /// As [`Tape::new`].
    pub fn with_checkpoints(on: &impl Launcher) -> Result<Self> {
        Ok(Self(Session::new(Target::new(on, "a tape")?, Recording::new(Some(Checkpoints::default()), None))))
    }

    /// Asks for the gradient with respect to what an array holds now, or to the arrays and the floats of a
    /// [`KernelArgs`] struct. It borrows nothing. An array is known by its memory, so it can be moved or swapped.
    ///
    /// # Errors
    /// If there are no floats in it, or an array is on another device.
    #[track_caller]
    pub fn watch(&self, inputs: &impl KernelArgs) -> Result<()> {
        let on = &self.0.on;
        let fields = fields_of(inputs);
        require_floats(&fields, "watch")?;
        if !fields.iter().any(|field| matches!(field.contents, launch::Contents::Array(..))) {
            return Err(Error::invalid(
                "`watch` was given a struct that has no arrays\nhelp: name each number in `watch_parameter`",
            ));
        }
        let mut state = self.0.state();
        for field in &fields {
            let Some(array) = array_of(on, field)? else {
                key_of(field, &fields)
                    .into_iter()
                    .for_each(|key| _ = state.scalars.watch(key, Some(scalar_types(&field.ty))));
                continue;
            };
            let slot = state.slot(array);
            let was_active = state.is_active(slot);
            state.before_use(on, array, Location::caller())?;
            if field.ty.has_floats() {
                state.activate(on, slot, || elements_of(field), Location::caller())?;
            }
            let variants = field.ty.has_enum().then(|| (state.mode.history.need(slot), elements_of(field)));
            let watch = Watch { slot, identity: array.identity(), bytes: array.memory.bytes, was_active, variants };
            state.mode.entries.push(Entry::Watch(watch));
            state.after_use(on, array, None, Location::caller())?;
        }
        Ok(())
    }

    /// Asks for the gradient with respect to the value that later launches take as the parameter `name`, such as `"dt"`
    /// or `"model.gravity"`. The gradient is the sum over all those launches.
    pub fn watch_parameter(&self, name: &str) {
        self.0.state().scalars.watch(Key::Parameter(name.to_owned()), None);
    }

    /// Makes what an array holds now, or the arrays of a struct, count as constant. No gradient passes through it to
    /// what came before.
    ///
    /// # Errors
    /// If an array is on another device.
    #[track_caller]
    pub fn detach(&self, arrays: &impl KernelArgs) -> Result<()> {
        self.0.detach(arrays, Location::caller())
    }

    /// Computes the gradients of `loss`, which is an array of one float. The tape stays as it is, so it can give the
    /// gradients of other outputs too.
    ///
    /// # Errors
    /// If no kernel on the tape has used `loss`, if it depends on a write that the tape could not follow, or if an
    /// adjoint kernel is refused or faults.
    #[track_caller]
    pub fn backward<T: KernelValue, const N: usize>(&self, loss: &Array<T, N>) -> Result<Gradients> {
        let caller = Location::caller();
        let field = &fields_of(loss)[0];
        without_gil(|| {
            let state = self.0.state();
            let slot = self.output(&state, field)?;
            self.of_one_float(&state, slot, &elements_of(field), loss.storage.memory.bytes, "the loss", caller)
        })
    }

    /// Computes the gradients of the float that a kernel on the tape has last returned.
    ///
    /// # Errors
    /// If no kernel has returned a value, or as [`Tape::backward`].
    #[track_caller]
    pub fn backward_from_result(&self) -> Result<Gradients> {
        let caller = Location::caller();
        without_gil(|| {
            let state = self.0.state();
            let (slot, elements) =
                state.returned.as_ref().ok_or_else(|| Error::invalid("no kernel on the tape has returned a value"))?;
            self.of_one_float(&state, *slot, elements, elements.ty.size() as usize, "the result", caller)
        })
    }

    /// Computes the gradients of a loss whose gradients with respect to `outputs` are `adjoints`. Both are arrays, or
    /// structs or lists of arrays, such as `[&x, &v]`.
    ///
    /// # Errors
    /// If the two differ in their shapes or layouts, or as [`Tape::backward`].
    #[track_caller]
    pub fn backward_from<A: KernelArgs>(&self, outputs: &A, adjoints: &A) -> Result<Gradients> {
        let caller = Location::caller();
        let (outputs, adjoints) = pairs_of(outputs, adjoints, "its adjoint")?;
        without_gil(|| self.of_outputs(&outputs, &adjoints, caller))
    }

    fn of_outputs(&self, outputs: &[Field], adjoints: &[Field], caller: Caller) -> Result<Gradients> {
        let on = &self.0.on;
        let state = self.0.state();
        let mut seeds = Vec::new();
        for (output, adjoint) in outputs.iter().zip(adjoints).filter(|pair| pair.0.ty.has_floats()) {
            if let Some((array, adjoint)) = array_of(on, output)?.zip(array_of(on, adjoint)?)
                && let Some(slot) = state.known(array)
            {
                seeds.push((slot, on.copy(&adjoint.memory, caller)?, elements_of(output)));
            }
        }
        if seeds.is_empty() {
            return Err(Error::invalid(
                "no kernel on the tape has used the outputs\nhelp: launch the kernels that compute them on the tape",
            ));
        }
        self.sweep(&state, seeds, caller)
    }

    /// Returns the memory that the tape holds. It counts towards the device's `memory=`.
    pub fn memory(&self) -> TapeMemory {
        let usage = &self.0.on.usage;
        TapeMemory { bytes: usage.bytes.load(Relaxed), peak_bytes: usage.peak.load(Relaxed) }
    }

    fn output(&self, state: &State<Recording>, field: &Field) -> Result<Slot> {
        let slot = array_of(&self.0.on, field)?.and_then(|array| state.known(array));
        slot.ok_or_else(|| {
            Error::invalid(
                "no kernel on the tape has used the loss\nhelp: launch the kernel that computes it on the tape",
            )
        })
    }

    fn of_one_float(
        &self,
        state: &State<Recording>,
        slot: Slot,
        elements: &Elements,
        bytes: usize,
        what: &str,
        caller: Caller,
    ) -> Result<Gradients> {
        let (Type::Scalar(ty @ (Scalar::F16 | Scalar::F32 | Scalar::F64)), 1) = (&elements.ty, elements.len) else {
            let found = if elements.len == 1 {
                "is of another type".to_owned()
            } else {
                format!("has {} elements", elements.len)
            };
            return Err(Error::invalid(format!(
                "{what} must be one float, but it {found}\nhelp: sum it in a kernel, or give its adjoint to `backward_from`"
            )));
        };
        let mut one = Const::float(*ty, 1.0).bits().to_le_bytes().to_vec();
        one.resize(bytes, 0);
        self.sweep(state, vec![(slot, self.0.on.upload(&one, caller)?, elements.clone())], caller)
    }

    fn sweep(
        &self,
        state: &State<Recording>,
        seeds: Vec<(Slot, Contents, Elements)>,
        caller: Caller,
    ) -> Result<Gradients> {
        state.require_complete()?;
        let on = &self.0.on;
        let scalars =
            (state.scalars.len > 0).then(|| on.zeros(state.scalars.len * size_of::<f64>(), caller)).transpose()?;
        let mut sweep = Sweep { on, caller, adjoints: FxHashMap::default(), scalars, gradients: FxHashMap::default() };
        for (slot, adjoint, elements) in seeds.into_iter().filter(|seed| state.is_active(seed.0)) {
            sweep.add(slot, adjoint, &elements)?;
        }
        sweep.run(&state.mode)?;
        let Sweep { gradients: arrays, scalars: sums, .. } = sweep;
        Ok(Gradients { mirrors: Mutex::default(), on: on.share(), arrays, scalars: state.scalars.clone(), sums })
    }
}

/// The gradients that a backward pass has computed. They do not borrow the tape.
pub struct Gradients {
    /// The values that [`Gradients::of`] has lent. Their arrays use the memory of `arrays`, so they are dropped first.
    mirrors: Mutex<Vec<Box<dyn Any + Send + Sync>>>,
    on: Target,
    arrays: FxHashMap<u64, Contents>,
    scalars: Scalars,
    sums: Option<Contents>,
}

impl Gradients {
    /// Returns the gradient with respect to what a watched array or struct held when it was watched.
    ///
    /// It has the same type, shape and layout. An enum has the variant that was watched. In a struct, a field that is a
    /// float holds its gradient, which takes a wait for the device. Any other value there is a copy.
    ///
    /// # Errors
    /// If it has not been watched.
    #[track_caller]
    pub fn of<A: KernelArgs + Send + Sync + 'static>(&self, inputs: &A) -> Result<&A> {
        let caller = Location::caller();
        let fields = fields_of(inputs);
        let unwatched = |field: &Field| {
            Error::invalid(format!(
                "{} has no gradient, because the tape has not watched it\nhelp: call `watch` before the kernels that use it\n\
                 note: an array is known by its memory, so after a swap its gradient belongs to the other variable",
                describe(field)
            ))
        };
        let mut sums = None;
        let mut reflect = |field: &Field| match (&field.contents, key_of(field, &fields)) {
            (launch::Contents::Array(array, _), _) => {
                let gradient = self.arrays.get(&array.known_identity()).ok_or_else(|| unwatched(field))?;
                Ok(Reflection::Array(crate::memory::Allocation::clone(gradient)))
            }
            (launch::Contents::Value(bytes, _), None) => Ok(Reflection::Value(bits_of(&field.ty, bytes))),
            (launch::Contents::Value(bytes, _), Some(key)) => {
                let watched =
                    self.scalars.watched.iter().find(|own| own.key.is_like(&key)).ok_or_else(|| unwatched(field))?;
                let sums = sums.get_or_insert_with(|| self.read_sums(caller)).as_ref().map_err(Error::clone)?;
                Ok(Reflection::Value(with_gradients(watched, sums, &bits_of(&field.ty, bytes))))
            }
        };
        let reflections: Vec<Reflection> = fields.iter().map(&mut reflect).collect::<Result<_>>()?;
        let mirror = Box::new(inputs.mirror(&mut Mirror(reflections.into_iter()))?);
        let mut mirrors = lock(&self.mirrors);
        mirrors.push(mirror);
        let kept: *const A = mirrors.last().and_then(|own| own.downcast_ref()).expect("it has just been added");
        // SAFETY: a box of the list is neither changed nor dropped while `self` is borrowed.
        Ok(unsafe { &*kept })
    }

    /// Waits for the gradient with respect to a parameter that [`Tape::watch_parameter`] has named. `T` is its type.
    ///
    /// # Errors
    /// If it was not watched, if no launch has taken it, or if it has another type.
    #[track_caller]
    pub fn of_parameter<T: KernelValue>(&self, name: &str) -> Result<T> {
        let key = Key::Parameter(name.to_owned());
        let problem = match self.scalars.watched.iter().find(|own| own.key == key) {
            None => "the tape has not watched it\nhelp: call `watch_parameter` before the launches".to_owned(),
            Some(Watched { place: None, .. }) => {
                "no launch on the tape has taken a value of that name which holds floats".to_owned()
            }
            Some(Watched { spoiled_by: Some(kernel), .. }) => {
                format!(
                    "kernel `{kernel}` has changed a value of the host's with it\nhelp: keep that value in an array"
                )
            }
            Some(watched @ Watched { place: Some((types, _)), .. }) if *types == scalar_types(&T::kernel_type()) => {
                let mut bits =
                    with_gradients(watched, &self.read_sums(Location::caller())?, &vec![0; types.len()]).into_iter();
                return Ok(T::from_scalars(&mut || bits.next().unwrap_or(0)));
            }
            Some(_) => format!("its type is not `{}`", type_name::<T>()),
        };
        Err(Error::invalid(format!("there is no gradient of the parameter `{name}`, because {problem}")))
    }

    fn read_sums(&self, caller: Caller) -> Result<Vec<f64>> {
        let read = |sums: &Contents| self.on.download(sums, Some("the gradient of a number"), caller);
        let bytes = self.sums.as_ref().map_or(Ok(Vec::new()), read)?;
        Ok(bytes.as_chunks().0.iter().map(|&own| f64::from_le_bytes(own)).collect())
    }
}

/// Returns the `bits` of a watched value's scalars, with its gradient in place of each float. An unknown one is NaN.
fn with_gradients(watched: &Watched, sums: &[f64], bits: &[u64]) -> Vec<u64> {
    let Some((types, first)) = &watched.place else { return bits.to_vec() };
    let sums = sums[*first..].iter().map(|&sum| if watched.spoiled_by.is_some() { f64::NAN } else { sum });
    let scalar =
        |((&ty, &bits), sum): ((&Scalar, &u64), f64)| if ty.is_float() { Const::float(ty, sum).bits() } else { bits };
    types.iter().zip(bits).zip(sums).map(scalar).collect()
}

/// A launcher that carries derivatives along one direction through its kernels. This is forward mode.
///
/// It keeps one tangent for each array, and saves nothing else. So it suits few inputs and many outputs.
pub struct Tangents(Arc<Session<Forward>>);

impl Tangents {
    /// Makes a launcher whose kernels run on a [`Device`] or on a [`Stream`]. Every tangent is zero so far.
    ///
    /// # Errors
    /// As [`Tape::new`].
    pub fn new(on: &impl Launcher) -> Result<Self> {
        Ok(Self(Session::new(Target::new(on, "forward mode")?, Forward::default())))
    }

    /// Sets the tangent of an array to a copy of `direction`, or those of the arrays and the floats of a struct.
    ///
    /// # Errors
    /// If the two differ in their shapes or layouts, or as [`Tape::watch`].
    #[track_caller]
    pub fn seed<A: KernelArgs>(&self, inputs: &A, direction: &A) -> Result<()> {
        let on = &self.0.on;
        let caller = Location::caller();
        let (inputs, directions) = pairs_of(inputs, direction, "its direction")?;
        require_floats(&inputs, "seed")?;
        let mut state = self.0.state();
        for (input, direction) in inputs.iter().zip(&directions).filter(|pair| pair.0.ty.has_floats()) {
            if let Some((array, direction)) = array_of(on, input)?.zip(array_of(on, direction)?) {
                let slot = state.slot(array);
                state.activate(on, slot, || elements_of(input), caller)?;
                state.mode.tangents[slot] = Tangent::Known(on.copy(&direction.memory, caller)?);
                state.after_use(on, array, None, caller)?;
            } else if let (Some(key), launch::Contents::Value(bytes, _)) = (key_of(input, &inputs), &direction.contents)
            {
                state.seed(key, &input.ty, bits_of(&input.ty, bytes));
            }
        }
        Ok(())
    }

    /// Sets the tangent of the value that later launches take as the parameter `name`, as for [`Tape::watch_parameter`].
    pub fn seed_parameter<T: KernelValue>(&self, name: &str, direction: T) {
        let mut bits = Vec::new();
        direction.to_scalars(&mut |own| bits.push(own));
        self.0.state().seed(Key::Parameter(name.to_owned()), &T::kernel_type(), bits);
    }

    /// Sets the tangent of an array, or those of the arrays of a struct, to zero.
    ///
    /// # Errors
    /// If an array is on another device.
    #[track_caller]
    pub fn detach(&self, arrays: &impl KernelArgs) -> Result<()> {
        self.0.detach(arrays, Location::caller())
    }

    /// Returns a copy of the tangent of what an array holds now. An enum has the variant that it has in the array.
    ///
    /// # Errors
    /// If it depends on a write that could not be followed, or on a parameter that no launch has taken.
    #[track_caller]
    pub fn of<T: KernelValue, const N: usize>(&self, array: &Array<T, N>) -> Result<Array<T, N>> {
        let on = &self.0.on;
        let caller = Location::caller();
        let field = &fields_of(array)[0];
        let copy = Array::zeros_with_layout(&on.device, array.shape(), array.layout())?;
        let state = self.0.state();
        state.require_complete()?;
        for Watched { key, is_taken, spoiled_by, .. } in &state.scalars.watched {
            if let (Key::Parameter(name), false) = (key, is_taken) {
                return Err(Error::invalid(format!(
                    "`{name}` has a tangent, but no launch has taken a value of that name"
                )));
            }
            if let Some(kernel) = spoiled_by {
                let problem =
                    format!("kernel `{kernel}` has changed a value of the host's with a number that has a tangent");
                return Err(Error::invalid(problem + "\nhelp: keep that value in an array"));
            }
        }
        match array_of(on, field)?.and_then(|array| state.known(array)).map(|slot| &state.mode.tangents[slot]) {
            Some(Tangent::Known(tangent)) => on.copy_over(&copy.storage.memory, tangent, caller)?,
            Some(Tangent::Unknown(error)) => return Err(error.clone()),
            Some(Tangent::Zero) | None => {}
        }
        if field.ty.has_enum() {
            on.apply(Elementwise::CopyRest, &elements_of(field), &copy.storage.memory, &array.storage.memory, caller)?;
        }
        Ok(copy)
    }
}

impl State<Forward> {
    /// Watches a value of type `ty`, whose tangent has scalars with these `bits`.
    fn seed(&mut self, key: Key, ty: &Type, bits: Vec<u64>) {
        let types = scalar_types(ty);
        let first = self.scalars.watch(key, Some(types.clone())).expect("the types are known");
        let tangent =
            |(ty, bits): (Scalar, u64)| if ty.is_float() { Const::from_bits(ty, bits).as_float() } else { 0.0 };
        self.mode.seed(first, types.into_iter().zip(bits).map(tangent));
    }
}

macro_rules! launchers {
    ($($name:ident)*) => {$(
        impl Launcher for $name {}

        impl sealed::Launch for $name {
            fn launch(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()> {
                self.0.launch(kernel, arguments)
            }

            fn is_gpu(&self) -> bool {
                self.0.on.device.platform().is_gpu()
            }

            fn destination(&self) -> Option<(&Device, Option<&Stream>)> {
                Some((&self.0.on.device, self.0.on.stream.as_ref()))
            }

            fn set_rule(&self, rule: Option<Rule>) {
                self.0.state().rule = rule;
            }

            fn direction(&self) -> Option<Direction> {
                Some(self.0.direction())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({})", stringify!($name), self.0.on.device)
            }
        }
    )*};
}

launchers!(Tape Tangents);

impl fmt::Debug for Gradients {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gradients({} arrays on {})", self.arrays.len(), self.on.device)
    }
}

/// Calls `simulate` with a tape that compares the gradient of each loop with finite differences, as it runs that loop.
///
/// `simulate` watches its inputs and launches its kernels, as it would on any tape. Each loop is run up to 30 more times
/// for each of its inputs, on copies of its arrays, so keep the case small. `f64` finds smaller errors than `f32`.
///
/// # Errors
/// [`Error::WrongGradient`] for the first kernel that disagrees, or what `simulate` returns. It also fails if there was
/// nothing to compare.
pub fn check_gradients(on: &impl Launcher, simulate: impl FnOnce(&Tape) -> Result<()>) -> Result<()> {
    let tape =
        Tape(Session::new(Target::new(on, "`check_gradients`")?, Recording::new(None, Some(Checker::default()))));
    simulate(&tape)?;
    if tape.0.state().mode.checker.as_ref().is_some_and(|checker| checker.agreed > 0) {
        return Ok(());
    }
    Err(Error::invalid(
        "`check_gradients` had nothing to compare\nhelp: `watch` an input, and launch the kernels on the tape",
    ))
}
