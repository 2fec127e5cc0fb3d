//! The sizes that a CPU schedule is chosen for.
//!
//! The best schedule of a loop over environments depends on sizes that only a launch knows. One environment should not
//! pay for lanes, and rows can be [copied](super::rows) only if their length is known. So a program lists the
//! [`Measures`] that its schedule depends on, and the runtime takes them from the arguments of a launch. A later launch
//! whose measures differ gets a kernel of its own.
//!
//! Most kernels have no measures, as only two kinds of loop have any. A heavy loop with one axis measures its count and
//! its rows. A loop with several axes measures whether one of them is very short.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::rows::Row;
use crate::analysis::Interval;
use crate::host::{Operand, Step};
use crate::schedule::LoopTask;
use crate::{Const, Count, HostProgram, KernelIr, LaunchParam, Module, Op, OwnRow, Program, Pure, Value};

/// A loop has few iterations if each thread would run at most this many.
const FEW: u64 = 4;
/// The greatest extent of a short axis, and the least count of a loop in which such an axis matters.
const SHORT: u64 = 6;
const LONG: u64 = 4_096;
/// The extent that stands for any, where a choice must not depend on a launch.
const NOMINAL: u64 = 16;
/// An index that may be this large is taken to come from the data, and not from constants.
const MOST_REACHED: i64 = (1 << 16) - 1;
/// How many operations deep an index is followed.
const DEPTH: u32 = 6;

/// One number that a schedule depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Measure {
    /// An extent of an array.
    Extent(LaunchParam),
    /// The extent of an axis of a loop, if the axis is short and the loop is long.
    ShortAxis { extent: LaunchParam, count: LaunchParam },
    /// How many of a loop's iterations each thread would run, if they are few. It is 0 for a single iteration.
    Rounds(Count),
    /// Whether an array with this `extent` along an axis has `len` indices there for each iteration of a loop.
    Covers { extent: LaunchParam, len: u64, count: Count },
}

/// The numbers that a program's schedule depends on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Measures(Vec<Measure>);

impl Measures {
    /// The value of a measure about which nothing is known. A kernel that is compiled for it suits every launch.
    pub const UNKNOWN: u64 = u64::MAX;

    /// Lists the measures of a program that is to be scheduled for the CPU.
    pub fn of(program: &Program) -> Self {
        let loops = program.tasks.iter().filter_map(LoopTask::new);
        let mut all = Vec::new();
        for measure in loops.flat_map(|task| measures_of(&program.kernel.module, &task)) {
            all.extend((!all.contains(&measure)).then_some(measure));
        }
        Self(all)
    }

    /// Returns whether there are none, so that one schedule suits every launch.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the value of each measure, for a launch on so many `threads`. The host program must have run.
    #[inline]
    pub fn take<'a>(&'a self, launch_params: &'a [u64], threads: u64) -> impl Iterator<Item = u64> + 'a {
        let count_of = |count: Count| count.on_host(launch_params).unwrap_or(u64::MAX);
        self.0.iter().map(move |measure| {
            let value = match *measure {
                // An empty array is likely to stand in for the real one, as in a `Plan`.
                Measure::Extent(extent) => Some(launch_params[extent.index()]).filter(|&extent| extent > 0),
                Measure::ShortAxis { extent, count } => Some(launch_params[extent.index()])
                    .filter(|&extent| extent <= SHORT && launch_params[count.index()] >= LONG),
                Measure::Rounds(count) => match count_of(count) {
                    0 => None,
                    1 => Some(0),
                    count => Some(count.div_ceil(threads)).filter(|&rounds| rounds <= FEW),
                },
                Measure::Covers { extent, len, count } => {
                    (count_of(count).saturating_mul(len) <= launch_params[extent.index()]).then_some(1)
                }
            };
            value.unwrap_or(Self::UNKNOWN)
        })
    }

    /// Returns these `values` of the measures, without those that depend on the number of threads.
    pub fn for_any_threads(&self, values: &[u64]) -> Vec<u64> {
        let kept =
            |(measure, &value): (&Measure, _)| if let Measure::Rounds(_) = measure { Self::UNKNOWN } else { value };
        self.0.iter().zip(values).map(kept).collect()
    }

    /// Returns the sizes at which the measures have these `values`.
    pub fn with_values(&self, values: &[u64]) -> Sizes {
        Sizes(self.0.iter().copied().zip(values.iter().copied()).filter(|pair| pair.1 != Self::UNKNOWN).collect())
    }
}

/// What is known of the measures of the launches that a kernel is compiled for. By default nothing is.
#[derive(Clone, Debug, Default)]
pub struct Sizes(FxHashMap<Measure, u64>);

/// What is known of the sizes of one loop.
#[derive(Default)]
pub(super) struct LoopSizes {
    /// The launch parameters that are known, and what the host computes from them alone.
    constants: FxHashMap<LaunchParam, Const>,
    /// See [`Measure::Rounds`].
    pub rounds: Option<u64>,
    /// Those of the loop's own rows that exist in every iteration.
    pub rows: Vec<Row>,
}

impl LoopSizes {
    /// Returns what `sizes` say of a loop, or `None` if the loop has no measures.
    pub fn new(kernel: &KernelIr, task: &LoopTask, sizes: &Sizes) -> Option<Self> {
        Self::with(kernel, task, |measure| sizes.0.get(&measure).copied())
    }

    /// Returns sizes that are like those of a usual launch, but depend on no launch.
    pub fn nominal(kernel: &KernelIr, task: &LoopTask) -> Option<Self> {
        let reached = reached_extents(&kernel.module, task);
        Self::with(kernel, task, |measure| match measure {
            Measure::Extent(extent) => Some(reached.get(&extent).map_or(NOMINAL, |&own| own.max(NOMINAL))),
            Measure::Covers { .. } => Some(1),
            Measure::ShortAxis { .. } | Measure::Rounds(_) => None,
        })
    }

    fn with(kernel: &KernelIr, task: &LoopTask, value_of: impl Fn(Measure) -> Option<u64>) -> Option<Self> {
        let module = &kernel.module;
        let measures = measures_of(module, task);
        let mut this = Self::default();
        for (measure, value) in measures.iter().filter_map(|&measure| Some((measure, value_of(measure)?))) {
            match measure {
                Measure::Extent(extent) | Measure::ShortAxis { extent, .. } => {
                    this.constants.insert(extent, value.into());
                }
                Measure::Rounds(_) => this.rounds = Some(value),
                Measure::Covers { .. } => {}
            }
        }
        this.fold(&kernel.host);
        let row = |&own: &OwnRow| {
            value_of(row_measures(module, task, own)?.0)?;
            Row::new(module, task, own, |extent| value_of(Measure::Extent(extent)))
        };
        this.rows = task.info.own_rows.iter().filter(|_| !measures.is_empty()).filter_map(row).collect();
        (!measures.is_empty()).then_some(this)
    }

    /// Adds the results of the host's steps whose operands are all known.
    fn fold(&mut self, host: &HostProgram) {
        for step in &host.steps {
            let Step::Compute(result, op, operands) = step else { continue };
            let known = operands.iter().map(|operand| match *operand {
                Operand::Const(constant) => Some(constant),
                Operand::LaunchParam(ty, own) => self.constants.get(&own).copied().filter(|known| known.ty() == ty),
            });
            if let Some(known) = known.collect::<Option<Vec<Const>>>() {
                self.constants.insert(*result, op.eval(&known));
            }
        }
    }

    /// Returns each input that is known, with its value.
    pub fn constants(&self) -> impl Iterator<Item = (LaunchParam, Const)> {
        self.constants.iter().map(|(&launch_param, &constant)| (launch_param, constant))
    }

    /// Returns the bits of `value`, if it is a constant or an input that is known.
    pub fn bits(&self, module: &Module, value: Value) -> Option<u64> {
        module.as_bits(value).or_else(|| Some(self.constants.get(&module.as_input(value)?)?.bits()))
    }
}

/// Returns the extents that a loop's constants say how far it reaches along, as `for k in 0..18 { x[[env, k]] }` does. At any
/// smaller size the loop would be certain to fault, and its estimates would mean nothing.
fn reached_extents(module: &Module, task: &LoopTask) -> FxHashMap<LaunchParam, u64> {
    let mut counters = FxHashMap::default();
    let mut reached = FxHashMap::default();
    task.body().walk(&mut |stmt| {
        let interval = |value| {
            Interval::of_value(module, value, DEPTH, &|own, _| counters.get(&own).copied().unwrap_or(Interval::ANY))
        };
        match stmt.op {
            Op::For if let Interval(0.., most @ 1..) = interval(stmt.args[0]) => {
                counters.insert(stmt.regions[0].params[0], Interval(0, most - 1));
            }
            Op::Check(_)
                if let Some((index, extent)) = module.operands(Pure::Lt, stmt.args[0])
                    && let Some(extent) = module.as_input(extent)
                    && let Interval(0.., last @ ..MOST_REACHED) = interval(index) =>
            {
                let own: &mut u64 = reached.entry(extent).or_default();
                *own = (last.unsigned_abs() + 1).max(*own);
            }
            _ => {}
        }
    });
    reached
}

/// Returns the measures of one loop.
fn measures_of(module: &Module, task: &LoopTask) -> Vec<Measure> {
    let count = task.stmt.args[0];
    let extents = &task.stmt.args[1..];
    match extents {
        _ if task.info.block_dim.is_some() => Vec::new(),
        [_] if task.info.own_rows.is_empty() && !task.body().is_heavy(module) => Vec::new(),
        [_] => {
            let rows = task.info.own_rows.iter().filter_map(|&own| row_measures(module, task, own));
            let rounds = host_count(module, task).map(Measure::Rounds);
            rows.flat_map(|(covers, inner)| inner.into_iter().chain([covers])).chain(rounds).collect()
        }
        _ if super::choice::rounds_by_order(module, task) => Vec::new(),
        _ => {
            let short =
                |&extent| Some(Measure::ShortAxis { extent: module.as_input(extent)?, count: module.as_input(count)? });
            extents.iter().filter_map(short).collect()
        }
    }
}

/// Returns where the host finds the extent of a loop with one axis. Unlike the count, it stays if the loop is skipped.
fn host_count(module: &Module, task: &LoopTask) -> Option<Count> {
    crate::program::on_host(module, task.stmt.args[1])
}

/// Returns the measure of whether an array has a row for each iteration, and the measures of the extents of a row.
fn row_measures(
    module: &Module,
    task: &LoopTask,
    OwnRow { buffer, axis, len }: OwnRow,
) -> Option<(Measure, Vec<Measure>)> {
    let mut extents: Vec<LaunchParam> = module.buffer(buffer).shape_params().collect();
    let covers = Measure::Covers { extent: extents.remove(axis.into()), len, count: host_count(module, task)? };
    Some((covers, extents.into_iter().map(Measure::Extent).collect()))
}
