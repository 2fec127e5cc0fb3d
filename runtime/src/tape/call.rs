//! Launches one piece of a kernel, or the passes of its derivative.

use std::sync::Arc;

use quadrille_ir::autodiff::{Derivative, Extra, LogShape, Piece, PieceKernels};
use quadrille_ir::limits::SMALL_COUNT;
use quadrille_ir::{LaunchParam, Outlook};

use super::session::Slot;
use super::target::{Contents, Target, note_array};
use crate::base::{Caller, Error, Result};
use crate::compile::{Code, Outline};
use crate::launch::{Arguments, Span};

/// The size that the log of one batch is meant to have, on the CPU and then on a GPU.
const BATCH_BYTES: [u64; 2] = [32 << 20, 256 << 20];
/// A bound on the log is used in place of measuring it if the log of a whole launch then takes at most so many batches.
const BOUNDED_BATCHES: [u64; 2] = [1, 16];

/// What the calls of one launch have in common.
pub(super) struct Launch {
    pub outline: Arc<Outline>,
    pub code: Arc<Code>,
    /// The slot of each array, with the frame last.
    pub slots: Vec<Slot>,
    /// The position of each active scalar among the twins of all the scalars.
    pub positions: Vec<(LaunchParam, u64)>,
    pub outlook: Outlook,
    pub caller: Caller,
}

/// One run of a piece.
#[derive(Clone)]
pub(super) struct Call {
    pub launch: Arc<Launch>,
    pub number: usize,
    pub params: Vec<u64>,
}

/// The memory of each array of a launch, where the call uses it.
pub(super) type Arrays = Vec<Option<Contents>>;

/// What a derivative works on.
pub(super) struct Operands<'a> {
    /// The arrays as they were before the piece.
    pub primal: &'a Arrays,
    /// For each of those, whether a pass may write it and then restore it.
    pub is_writable: &'a dyn Fn(usize) -> bool,
    pub twins: &'a Arrays,
    pub scalars: Option<&'a Contents>,
}

/// A log that has been allocated.
struct Log {
    memory: Contents,
    rows: u64,
    entries: u64,
    batches: u64,
}

impl Call {
    pub fn piece(&self) -> &Piece {
        &self.launch.outline.split.pieces[self.number]
    }

    pub fn kernels(&self) -> &PieceKernels {
        &self.launch.code.pieces[self.number]
    }

    pub fn writes(&self, array: usize) -> bool {
        self.piece().written.iter().any(|written| written.0 == array)
    }

    pub fn no_arrays(&self) -> Arrays {
        vec![None; self.launch.slots.len()]
    }

    pub fn shape(&self, array: usize) -> &[u64] {
        let form = self.launch.outline.arrays.get(array);
        form.map_or(&[], |form| &self.params[form.base.index() + 1..][..form.layout.order.len()])
    }

    /// Returns the size of an array.
    pub fn bytes(&self, array: usize) -> usize {
        let Outline { arrays, split, .. } = &*self.launch.outline;
        let len = self.shape(array).iter().fold(1, |len: u64, &extent| len.saturating_mul(extent));
        arrays.get(array).map_or(split.frame_bytes, |form| form.layout.room(len) * form.ty.size()) as usize
    }

    /// Returns the bytes of an array that the piece may write, if those are at most half of it.
    pub fn written_spans(&self, array: usize) -> Option<Vec<Span>> {
        let slab = self.piece().written.iter().find(|written| written.0 == array)?.1.as_ref()?;
        let form = &self.launch.outline.arrays[array];
        let shape = self.shape(array);
        let extent = shape[slab.axis];
        let range = slab.range(&self.params, extent);
        if (range.end - range.start) * 2 > extent || shape.contains(&0) {
            return None;
        }
        let len: u64 = shape.iter().product();
        let slower = form.layout.order.iter().map(|&axis| usize::from(axis)).take_while(|&axis| axis != slab.axis);
        let count: u64 = slower.map(|axis| shape[axis]).product();
        let run = len / count / extent;
        let span = |start: u64, size: u64| Span {
            start: (start + range.start * run * size) as usize,
            count: count as usize,
            bytes: ((range.end - range.start) * run * size) as usize,
            stride: (extent * run * size) as usize,
        };
        if !form.layout.planar {
            return Some(vec![span(0, form.ty.size())]);
        }
        Some(
            form.ty
                .scalars()
                .into_iter()
                .map(|(ty, offset)| span(offset * form.layout.room(len), ty.bytes()))
                .collect(),
        )
    }

    /// Adds the launch parameters of the piece, with the addresses of `arrays`.
    fn fill(&self, arguments: &mut Arguments, arrays: &Arrays, writes: impl Fn(usize) -> bool) {
        arguments.outlook = self.launch.outlook;
        arguments.lists.launch_params.extend(&self.params);
        for (array, contents) in arrays.iter().enumerate() {
            let Some(contents) = contents else { continue };
            arguments.lists.launch_params[self.launch.outline.split.arrays[array].index()] = contents.address;
            note_array(arguments, contents, writes(array));
        }
    }

    fn name(&self, kernel: usize) -> [u64; 2] {
        [self.launch.code.number, (self.number as u64) << 8 | kernel as u64]
    }

    /// Runs the piece on `arrays`.
    pub fn run(&self, on: &Target, arrays: &Arrays) -> Result<()> {
        let fill = |arguments: &mut Arguments| self.fill(arguments, arrays, |array| self.writes(array));
        on.launch(&self.kernels().primal, self.name(0), self.launch.caller, fill)
    }

    /// Runs a piece that has [`Rule::Linear`](crate::Rule::Linear) on `input`, and returns its output. `arrays` has
    /// what else it reads.
    pub fn solve(&self, on: &Target, mut arrays: Arrays, [from, to]: [usize; 2], input: &Contents) -> Result<Contents> {
        for &(array, _) in &self.piece().written {
            arrays[array] = Some(on.zeros(self.bytes(array), self.launch.caller)?);
        }
        arrays[from] = Some(input.clone());
        self.run(on, &arrays)?;
        Ok(arrays[to].take().expect("the piece writes its output"))
    }

    /// Runs the passes of the piece's derivative.
    pub fn differentiate(&self, on: &Target, derivative: &Derivative, operands: &Operands) -> Result<()> {
        let caller = self.launch.caller;
        let bound = derivative.log.as_ref().and_then(|shape| self.bounded_log(on, shape));
        let spare = |extra: &Extra| match *extra {
            Extra::Spare(array) => {
                on.zeros(operands.twins[array].as_ref().map_or(0, |twin| twin.bytes), caller).map(Some)
            }
            Extra::Sizes if bound.is_none() => on.zeros(2 * size_of::<u64>(), caller).map(Some),
            _ => Ok(None),
        };
        let spares: Arrays = derivative.extras.iter().map(spare).collect::<Result<_>>()?;
        let mut sizes = bound;
        for (k, pass) in derivative.passes.iter().enumerate().filter(|(_, pass)| !pass.measures || bound.is_none()) {
            let mut arrays = operands.primal.clone();
            let mut restored = Vec::new();
            for &array in &pass.spoils {
                let contents = arrays[array].as_mut().expect("a pass needs what it spoils");
                match self.written_spans(array).filter(|_| (operands.is_writable)(array)) {
                    Some(spans) => restored.push((contents.clone(), on.save(contents, &spans, caller)?)),
                    None => *contents = on.copy(contents, caller)?,
                }
            }
            let log = derivative.log.as_ref().zip(sizes).filter(|_| pass.logs);
            let log = log.map(|(shape, sizes)| self.allocate_log(on, shape, sizes)).transpose()?;
            for batch in 0..log.as_ref().map_or(1, |log| log.batches) {
                on.launch(&pass.kernel, self.name(k + 1), caller, |arguments| {
                    self.fill(arguments, &arrays, |array| {
                        pass.spoils.contains(&array) || (pass.is_primal && self.writes(array))
                    });
                    for (extra, spare) in derivative.extras.iter().zip(&spares) {
                        self.add_extra(
                            arguments,
                            *extra,
                            spare.as_ref(),
                            operands,
                            log.as_ref().map(|log| (log, batch)),
                        );
                    }
                })?;
            }
            restored.iter().try_for_each(|(contents, part)| on.restore(contents, part, caller))?;
            if pass.measures {
                let own = derivative
                    .extras
                    .iter()
                    .position(|&extra| extra == Extra::Sizes)
                    .and_then(|at| spares[at].as_ref());
                let what = "the adjoint of a loop that overwrites an array as often as its data say";
                let bytes = on.download(own.expect("a pass that measures has room for that"), Some(what), caller)?;
                sizes = Some([0, 1].map(|k| u64::from_le_bytes(bytes.as_chunks().0[k])));
            }
        }
        Ok(())
    }

    fn add_extra(
        &self,
        arguments: &mut Arguments,
        extra: Extra,
        spare: Option<&Contents>,
        operands: &Operands,
        log: Option<(&Log, u64)>,
    ) {
        let mut add = |memory: Option<&Contents>, words: &[u64]| {
            arguments.lists.launch_params.push(memory.map_or(0, |memory| memory.address));
            arguments.lists.launch_params.extend(words);
            arguments.outlook.is_small &= words.iter().all(|&word| word <= SMALL_COUNT);
            memory.into_iter().for_each(|memory| note_array(arguments, memory, true));
        };
        match (extra, log) {
            (Extra::Twin(array), _) => add(operands.twins[array].as_ref(), self.shape(array)),
            (Extra::Spare(array), _) => add(spare, self.shape(array)),
            (Extra::Scalars, _) => {
                add(operands.scalars, &[operands.scalars.map_or(0, |own| own.bytes / size_of::<f64>()) as u64])
            }
            (Extra::Sizes, _) => add(spare, &[2]),
            (Extra::Log, Some((log, batch))) => add(Some(&log.memory), &[log.rows, log.entries, batch, log.batches]),
            (Extra::Log, None) => add(None, &[0; 4]),
            (Extra::Position(scalar), _) => {
                let found = self.launch.positions.iter().find(|own| own.0 == scalar);
                arguments.lists.launch_params.push(found.expect("an active scalar has a position").1);
            }
        }
    }

    /// Returns a bound on the entries of an iteration, and the number of iterations, if that bound is tight enough.
    fn bounded_log(&self, on: &Target, shape: &LogShape) -> Option<[u64; 2]> {
        let kind = usize::from(on.device.platform().is_gpu());
        let [entries, count] = shape.sizes.as_ref()?.each_ref().map(|size| size.eval(&self.params));
        let bytes = entries.saturating_mul(shape.entry_bytes);
        let fits = bytes.saturating_mul(count.min(shape.group)) <= BATCH_BYTES[kind];
        (fits && bytes.saturating_mul(count) <= BATCH_BYTES[kind] * BOUNDED_BATCHES[kind]).then_some([entries, count])
    }

    fn allocate_log(&self, on: &Target, shape: &LogShape, [entries, count]: [u64; 2]) -> Result<Log> {
        let platform = on.device.platform();
        let entries = entries.max(1);
        let groups = count.div_ceil(shape.group).max(1);
        let group_bytes = entries.saturating_mul(shape.entry_bytes * shape.group);
        // Each of the CPU's threads gets a group, however large that is.
        let at_once = (BATCH_BYTES[usize::from(platform.is_gpu())] / group_bytes).max(platform.threads as u64);
        let batches = groups.div_ceil(at_once);
        let rows = (groups.div_ceil(batches) * shape.group).min(count.max(1));
        let bytes = shape.layout.room(rows.saturating_mul(entries)).saturating_mul(shape.entry_bytes);
        if bytes > isize::MAX as u64 / 2 {
            return Err(Error::out_of_memory(&platform.name, bytes as usize));
        }
        Ok(Log { memory: on.room(bytes as usize, self.launch.caller)?, rows, entries, batches })
    }
}
