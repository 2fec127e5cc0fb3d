//! Assembles the kernels of each piece: one that runs it, and the *passes* that compute its derivative.
//!
//! Most derivatives are one pass. A loop that gathers minima or products has further passes, as `extremes.rs` explains.
//! An adjoint whose log has no bound that the host knows gets a pass that measures the log.
//!
//! A pass takes the launch parameters of its piece, followed by those of its [`Extra`]s.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::activity::Flows;
use super::context::{Context, Iteration, shared_item, twin_name};
use super::extremes::Extreme;
use super::formula::Formula;
use super::partials::Arithmetic;
use super::promote::promote_own_elements;
use super::reverse::{self, Hook, Reverser, check_bounds, most_entries};
use super::sharing::{Sharing, serialise};
use super::split::{Piece, Split, array_of};
use super::structure::make_exact;
use super::{Direction, elementwise, markers, tangent};
use crate::builder::{Builder, Rewrite, rewrite};
use crate::lower::Lowered;
use crate::passes::{dead_code, run_early};
use crate::{
    ArrayLayout, Buffer, CompileError, KernelIr, LaunchParam, Module, Op, Outlook, ParallelLoop, Pure, Region, Rmw,
    Scalar, Stmt, Storage, Trust, Type, Value,
};

/// The most entries of a log that is kept in the thread's own memory.
const LOCAL_ENTRIES: u64 = 256;
/// The iterations that stay together when a loop without blocks is run in batches.
const GROUP: u64 = 64;

/// The kernels of one piece.
pub struct PieceKernels {
    /// The kernel that runs the piece.
    pub primal: Arc<Lowered>,
    /// Whether that kernel runs a parallel loop in order, as the derivative does.
    pub is_in_order: bool,
    /// Whether running it again on the same arrays gives the same results, but for rounding, and prints nothing.
    pub is_repeatable: bool,
    /// The derivative, unless the piece writes nothing that is active.
    pub derivative: Option<Derivative>,
}

/// The derivative of one piece.
pub struct Derivative {
    /// The kernels to launch, in order.
    pub passes: Vec<Pass>,
    /// What their further launch parameters stand for, in order.
    pub extras: Vec<Extra>,
    /// The arrays whose values from before the piece are read by any pass.
    pub needs: Vec<usize>,
    /// The log that the runtime has to provide.
    pub log: Option<LogShape>,
}

/// One kernel of a derivative.
pub struct Pass {
    /// Its code.
    pub kernel: Arc<Lowered>,
    /// The arrays that it scribbles on. The piece's later passes and earlier adjoints need them as they were.
    pub spoils: Vec<usize>,
    /// Whether it leaves the most entries of any iteration in [`Extra::Sizes`], and then the number of iterations.
    pub measures: bool,
    /// Whether it uses the log, and so runs once for each batch.
    pub logs: bool,
    /// Whether it also does the work of the piece's own kernel.
    pub is_primal: bool,
}

/// Something that a pass takes besides the arguments of its piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extra {
    /// The address and the shape of the twin of this array.
    Twin(usize),
    /// The same for a spare array like this one, which starts as zeros.
    Spare(usize),
    /// The address and the length of the `f64`s that are the twins of all the active scalars.
    Scalars,
    /// The position among those of the twin of this launch parameter.
    Position(LaunchParam),
    /// The log's address, its rows, the entries of a row, the number of the batch, and the number of batches.
    Log,
    /// The address and the length of two `u64`s.
    Sizes,
}

/// What the runtime needs to make room for a log.
///
/// The log has a row for each iteration of a *batch*. Batch `k` of `n` has every `n`th group of iterations from group `k`.
pub struct LogShape {
    /// The size of an entry.
    pub entry_bytes: u64,
    /// How the entries lie in memory.
    pub layout: ArrayLayout,
    /// The iterations of a group.
    pub group: u64,
    /// A bound on the entries of an iteration, and the number of iterations, if the host can compute those.
    pub sizes: Option<[Formula; 2]>,
}

impl Split {
    fn float_buffers(&self, is_active: &[bool]) -> Vec<Buffer> {
        let module = &self.kernel.module;
        let floats = module.buffers().filter(|(_, data)| data.ty.is_float()).map(|(buffer, _)| buffer);
        floats.filter(|&buffer| array_of(module, &self.arrays, buffer).is_some_and(|array| is_active[array])).collect()
    }

    /// Marks each array that comes to depend on the active arrays, or on the active `scalars`. Returns whether the
    /// values that the device hands back to the host do.
    pub fn spread(&self, is_active: &mut [bool], scalars: &[(LaunchParam, Scalar)]) -> bool {
        let mut builder = PieceBuilder::new(self, Direction::Reverse);
        let bodies: Vec<Region> = self.pieces.iter().map(|piece| builder.with_scalars(&piece.body, scalars)).collect();
        let module = &builder.code.module;
        let flows = Flows::new(module, &bodies, 0);
        let words = self.kernel.changes.as_ref().map(|changes| changes.words);
        loop {
            let mut changed = false;
            let mut hands_back = false;
            for buffer in flows.varied_buffers(self.float_buffers(is_active).into_iter().chain(builder.scalars)) {
                hands_back |= words.is_some() && module.buffer(buffer).base() == words;
                if let Some(array) =
                    array_of(module, &self.arrays, buffer).filter(|_| module.buffer(buffer).ty.is_float())
                {
                    changed |= !std::mem::replace(&mut is_active[array], true);
                }
            }
            if !changed {
                return hands_back;
            }
        }
    }

    /// Makes the kernels of each piece. `is_active` must be as [`Split::spread`] has left it.
    ///
    /// # Errors
    /// If a derivative is refused.
    pub fn differentiate(
        &self,
        is_active: &[bool],
        scalars: &[(LaunchParam, Scalar)],
        direction: Direction,
    ) -> Result<Vec<PieceKernels>, CompileError> {
        let active = self.float_buffers(is_active);
        self.pieces.iter().map(|piece| PieceBuilder::new(self, direction).build(piece, &active, scalars)).collect()
    }
}

/// A pass whose launch parameters are not all known yet.
struct Draft {
    name: &'static str,
    body: Region,
    measures: bool,
    is_primal: bool,
}

impl Draft {
    fn new(name: &'static str, body: Region) -> Self {
        Self { name, body, measures: false, is_primal: false }
    }
}

/// The state of making the kernels of one piece.
struct PieceBuilder<'a> {
    split: &'a Split,
    direction: Direction,
    /// The module, and the primal as far as it has been prepared.
    code: KernelIr,
    context: Context,
    extras: Extras,
    /// The buffer of [`Extra::Scalars`], which is its own twin.
    scalars: Option<Buffer>,
    /// The columns of the log, if the runtime provides it.
    log_columns: Vec<Buffer>,
    drafts: Vec<Draft>,
}

/// The launch parameters that have been added.
struct Extras {
    list: Vec<(Extra, LaunchParam)>,
    next: LaunchParam,
}

impl Extras {
    fn add(&mut self, extra: Extra, words: usize) -> LaunchParam {
        self.list.push((extra, self.next));
        self.next.0 += words as u32;
        LaunchParam(self.next.0 - words as u32)
    }

    /// Returns the first launch parameter of `extra`, which is added unless it is there already.
    fn get(&mut self, extra: Extra, words: usize) -> LaunchParam {
        self.list.iter().find(|own| own.0 == extra).map(|own| own.1).unwrap_or_else(|| self.add(extra, words))
    }
}

/// Adds a buffer that lies as `like` does, but in the array at `address`, and has scalars of type `ty`.
fn buffer_like(module: &mut Module, like: Buffer, name: &str, ty: Scalar, address: LaunchParam) -> Buffer {
    let mut data = module.buffer(like).clone();
    if let Storage::Array { base, channel, .. } = &mut data.storage {
        (*base, channel.ty) = (address, ty);
    }
    module.add_buffer(name, ty, &data.dims, data.storage)
}

fn parallel_of(piece: &Region) -> Option<(&Stmt, &Arc<ParallelLoop>)> {
    piece.stmts.last().and_then(|last| if let Op::Parallel(info) = &last.op { Some((last, info)) } else { None })
}

/// Builds the code around the body of `primal`. `body` gets the statements before a parallel loop, those of one
/// iteration or of the serial code, and the arguments of the loop.
fn around(
    b: &mut Builder,
    reverser: &mut Reverser,
    primal: &Region,
    body: impl FnOnce(&mut Builder, &mut Reverser, &[Stmt], &[Stmt]),
) {
    let Some((parallel, info)) = parallel_of(primal) else { return body(b, reverser, &[], &primal.stmts) };
    let before = &primal.stmts[..primal.stmts.len() - 1];
    reverser.replay_only(b, before, None);
    b.loc = parallel.loc;
    let args = b.new_values(&parallel.args);
    let region = &parallel.regions[0];
    let params = b.open(&b.types(&region.params));
    b.replace(&region.params, &params);
    reverser.context.iteration = Some(Iteration::new(b, info, &args, &params));
    body(b, reverser, before, &region.stmts);
    let region = b.close(&[]);
    b.loc = parallel.loc;
    b.add_stmt(parallel.op.clone(), &args, vec![region], &[]);
}

impl<'a> PieceBuilder<'a> {
    fn new(split: &'a Split, direction: Direction) -> Self {
        let options = split.kernel.options;
        Self {
            split,
            direction,
            code: KernelIr::new(split.kernel.clone(), Outlook { is_cautious: true, ..Outlook::default() }),
            context: Context::new(Arithmetic { is_fast: options.fast_math, is_inner: false }, options.is_gpu),
            extras: Extras { list: Vec::new(), next: split.kernel.first_free },
            scalars: None,
            log_columns: Vec::new(),
            drafts: Vec::new(),
        }
    }

    /// Returns `piece` with each of the `scalars` following a load from [`Extra::Scalars`], so that it counts as active.
    fn with_scalars(&mut self, piece: &Region, scalars: &[(LaunchParam, Scalar)]) -> Region {
        let used = piece.used_values();
        let mut b =
            Builder::new(&mut self.code.module, piece.stmts.first().map_or(Default::default(), |first| first.loc));
        for &(launch_param, ty) in scalars {
            let input = b.input(ty, launch_param);
            if !used.contains(&input) {
                continue;
            }
            let twins = *self.scalars.get_or_insert_with(|| {
                let words = b.add_words("scalars", self.extras.add(Extra::Scalars, 2));
                let base = b.buffer(words).base().expect("the words are in an array");
                buffer_like(&mut b, words, "derivatives of scalars", Scalar::F64, base)
            });
            let position = b.input(Scalar::U64, self.extras.get(Extra::Position(launch_param), 1));
            let twin = b.load(twins, &[position]);
            let operands = [input, b.cast(twin, ty), b.int(ty, 0)];
            let followed = b.pure(Pure::Follow, &operands);
            b.replace(&[input], &[followed]);
        }
        b.inline(&mut (), piece, &[]);
        b.finish()
    }

    fn build(
        mut self,
        piece: &Piece,
        active: &[Buffer],
        scalars: &[(LaunchParam, Scalar)],
    ) -> Result<PieceKernels, CompileError> {
        let mut own = piece.body.clone();
        self.code.body = self.with_scalars(&own, scalars);
        let is_accessed = |&&buffer: &&Buffer| own.stmts.iter().any(|stmt| stmt.accesses(buffer));
        let mut active: Vec<Buffer> = active.iter().filter(is_accessed).copied().collect();
        let is_passive = !own.any(&|stmt| stmt.op.written().is_some_and(|buffer| active.contains(&buffer)));
        active.extend(self.scalars);
        self.find_activity(&active)?;

        let KernelIr { module, host, body, .. } = &mut self.code;
        let activity = &self.context.activity;
        let written = if is_passive { &[] } else { &active[..] };
        let mut sharing = Sharing::of(module, host, body, written, &|buffer| activity.of_buffer(module, buffer));
        let is_in_order = sharing.in_order.is_some();
        if let Some(refusal) = sharing.in_order.take() {
            if parallel_of(body).is_some_and(|(_, info)| info.block_dim.is_some()) {
                return Err(refusal);
            }
            own = serialise(module, &own);
            *body = serialise(module, body);
            sharing = Sharing::default();
        }
        *body = sharing.with_plain_updates(module, body);
        // What comes before the loop is differentiated inside it, where all the iterations have it in common.
        let before = &body.stmts[..if parallel_of(body).is_some() { body.stmts.len() - 1 } else { 0 }];
        sharing.common.extend(before.iter().filter_map(|stmt| stmt.op.access()).map(|(buffer, _)| buffer));
        let is_repeatable = !sharing.is_erratic && !own.stmts.iter().any(|stmt| module.can_print(stmt));
        self.context.sharing = sharing;

        let derivative = if is_passive { None } else { Some(self.derivative(&active)?) };
        let primal = self.finish(&own, self.split.kernel.name.clone(), self.split.kernel.first_free, None);
        Ok(PieceKernels { primal, is_in_order, is_repeatable, derivative })
    }

    fn find_activity(&mut self, active: &[Buffer]) -> Result<(), CompileError> {
        let KernelIr { module, body, .. } = &self.code;
        self.context.activity = Flows::new(module, [body], 0).activity(active, active);
        // The runtime deals with the values that go back to the host.
        let words = self.split.kernel.changes.as_ref().map(|changes| changes.words);
        self.context
            .activity
            .check(module, body, &|buffer| module.is_users_array(buffer) && module.buffer(buffer).base() != words)
    }

    fn add_twins(&mut self, active: &[Buffer]) {
        let module = &mut self.code.module;
        for &buffer in active {
            let data = module.buffer(buffer).clone();
            let words = 1 + data.shape_params().count();
            let Some(array) = array_of(module, &self.split.arrays, buffer) else {
                self.context.twins.insert(buffer, buffer);
                continue;
            };
            let address = self.extras.get(Extra::Twin(array), words);
            self.context.twins.insert(buffer, buffer_like(module, buffer, &twin_name(&data.name), data.ty, address));
            if self.context.sharing.extreme.contains(&buffer) {
                let [result, tally] = [data.ty, data.ty.unsigned()]
                    .map(|ty| buffer_like(module, buffer, &data.name, ty, self.extras.add(Extra::Spare(array), words)));
                let multiplies = |stmt: &Stmt| matches!(stmt.op, Op::Update(own, Rmw::Mul | Rmw::Div) | Op::Atomic(own, Rmw::Mul | Rmw::Div) if own == buffer);
                let is_product = self.code.body.any(&multiplies);
                self.context.extremes.insert(buffer, Extreme { buffer, is_product, result, tally });
            }
        }
    }

    fn derivative(&mut self, active: &[Buffer]) -> Result<Derivative, CompileError> {
        self.add_twins(active);
        // Every pass has to find the same minimum.
        if self.context.extremes.values().any(|extreme| !extreme.is_product) {
            self.code.body = make_exact(&mut self.code.module, &self.code.body);
        }
        let whole = self.code.body.clone();
        self.code.body = promote_own_elements(&mut self.code.module, &self.code.body);
        run_early("unroll", &mut self.code)?;
        reverse::prepare(&mut self.code, active)?;
        self.find_activity(active)?;
        let trust = self.trust();
        self.find_extremes()?;

        let mut log = None;
        if self.direction == Direction::Reverse {
            log = self.adjoint()?;
            self.scale_products();
        } else {
            self.scale_products();
            self.code.body = whole;
            self.find_activity(active)?;
            let module = &mut self.code.module;
            // A probe makes the primal differ from the piece's own.
            let is_primal = !self.code.body.any(&|stmt| self.context.activity.is_probed(module, stmt));
            let body = tangent::with_tangents(module, &mut self.context, &self.code.body);
            self.drafts.push(Draft { is_primal, ..Draft::new("tangent", body) });
        }

        let mut needs = BTreeSet::new();
        let mut passes = Vec::new();
        for Draft { name, body, measures, is_primal } in std::mem::take(&mut self.drafts) {
            // The race check has not seen the primal of a tangent yet.
            let trust = if name == "tangent" && trust != Trust::Nothing { None } else { Some(trust) };
            let kernel = self.finish(&body, format!("{} ({name})", self.split.kernel.name), self.extras.next, trust);
            let mut spoils = BTreeSet::new();
            kernel.body.walk(&mut |stmt| {
                let array =
                    stmt.op.access().and_then(|(buffer, _)| array_of(&kernel.module, &self.split.arrays, buffer));
                needs.extend(array);
                spoils.extend(array.filter(|_| stmt.op.written().is_some() && !is_primal));
            });
            let logs = self
                .log_columns
                .first()
                .is_some_and(|&words| kernel.body.stmts.iter().any(|stmt| stmt.accesses(words)));
            passes.push(Pass { kernel, spoils: spoils.into_iter().collect(), measures, logs, is_primal });
        }
        let log = log.filter(|_| passes.iter().any(|pass| pass.logs));
        passes.retain(|pass| !pass.measures || log.is_some());
        let extras = self.extras.list.iter().map(|extra| extra.0).collect();
        Ok(Derivative { passes, extras, needs: needs.into_iter().collect(), log })
    }

    /// Returns what can be promised about the loops of the passes, given that the piece's own loop does not race.
    fn trust(&self) -> Trust {
        let Context { sharing, activity, .. } = &self.context;
        let module = &self.code.module;
        let may_lose = |stmt: &Stmt| {
            matches!(stmt.op, Op::Store(buffer) if sharing.colliding.contains(&buffer))
                && activity.of(module, stmt.args[0])
        };
        if sharing.needs_check || self.code.body.any(&may_lose) {
            Trust::Nothing
        } else if sharing.colliding.is_empty() && sharing.colliding_in_block.is_empty() {
            Trust::Independent
        } else {
            Trust::Unchecked
        }
    }

    /// Returns `body` with bounds checks. The buffers from `first_own` on need none, unless they are twins or the log.
    fn checked(&mut self, body: &Region, first_own: Buffer) -> Region {
        let Context { twins, extremes, .. } = &self.context;
        let mut shapes: rustc_hash::FxHashMap<Buffer, Buffer> = twins.iter().map(|(&own, &twin)| (twin, own)).collect();
        shapes.extend(extremes.values().flat_map(|own| [(own.result, own.buffer), (own.tally, own.buffer)]));
        let is_checked = !self.split.kernel.options.unchecked;
        check_bounds(&mut self.code.module, body, &|buffer| match self.log_columns.contains(&buffer) {
            true => Some(self.log_columns[0]),
            false => shapes.get(&buffer).copied().or((buffer < first_own).then_some(buffer)).filter(|_| is_checked),
        })
    }

    /// Returns a replay of the primal in which only the buffers `kept` matter. `hook` makes what writes them.
    fn replay_for(
        &mut self,
        kept: &[Buffer],
        mut hook: impl FnMut(&mut Builder) -> (Hook, Finish),
    ) -> Result<Region, CompileError> {
        let KernelIr { module, body: primal, .. } = &mut self.code;
        let first_own = module.next_buffer();
        let (body, _) = reverse::settle(module, &mut self.context, primal, kept, |b, reverser| {
            around(b, reverser, primal, |b, reverser, _, stmts| {
                let (hook, finish) = hook(b);
                reverser.replay_only(b, stmts, Some(hook));
                finish(b, reverser.context);
            });
            Ok(())
        })?;
        Ok(self.checked(&body, first_own))
    }

    /// Adds the passes that tell each iteration its share of a minimum, a maximum or a product.
    fn find_extremes(&mut self) -> Result<(), CompileError> {
        let extremes: Vec<Extreme> = self.context.extremes.values().copied().collect();
        if extremes.is_empty() {
            return Ok(());
        }
        let kept: Vec<Buffer> = extremes.iter().flat_map(|extreme| [extreme.result, extreme.tally]).collect();
        let for_updates = |is_first: bool| -> Hook {
            Box::new(move |b, context, stmt, args, _| {
                let (Op::Update(buffer, op) | Op::Atomic(buffer, op)) = stmt.op else { return };
                match context.extremes.get(&buffer).zip(context.iteration) {
                    Some((extreme, _)) if is_first => extreme.gather(b, op, args),
                    Some((extreme, iteration)) if !extreme.is_product => extreme.elect(b, iteration, args),
                    _ => {}
                }
            })
        };
        let mut first = self.for_elements(&extremes, |b, extreme, index| extreme.start(b, index));
        first.stmts.extend(self.replay_for(&kept, |_| (for_updates(true), Box::new(|_, _| {})))?.stmts);
        self.drafts.push(Draft::new("extremes", first));
        if extremes.iter().any(|extreme| !extreme.is_product) {
            let second = self.replay_for(&kept, |_| (for_updates(false), Box::new(|_, _| {})))?;
            self.drafts.push(Draft::new("winners", second));
        }
        Ok(())
    }

    fn for_elements(&mut self, extremes: &[Extreme], body: impl Fn(&mut Builder, Extreme, &[Value])) -> Region {
        let loc = self.code.body.stmts.last().map_or(Default::default(), |last| last.loc);
        let mut b = Builder::new(&mut self.code.module, loc);
        for &extreme in extremes {
            let dims = b.buffer(extreme.buffer).dims.clone();
            let shape = b.shape(extreme.buffer);
            elementwise::each_element(&mut b, &shape, |b, element| {
                b.each_index(&dims, element, &mut |b, index| body(b, extreme, index));
            });
        }
        b.finish()
    }

    /// Adds the pass that multiplies the twin of each product's old value by the other factors.
    fn scale_products(&mut self) {
        let products: Vec<Extreme> = self.context.extremes.values().copied().filter(|own| own.is_product).collect();
        let Context { arithmetic, ref twins, .. } = self.context;
        let twins = twins.clone();
        let body = self.for_elements(&products, |b, product, index| {
            let old = b.load(product.buffer, index);
            let partial = product.partial(b, Rmw::Mul, &[&[old], index].concat());
            let d = b.load(twins[&product.buffer], index);
            let scaled = arithmetic.times(b, d, partial);
            b.store(twins[&product.buffer], index, scaled);
        });
        self.drafts.extend((!products.is_empty()).then(|| Draft::new("products", body)));
    }

    /// Adds the adjoint, after a pass that measures its log if that is in the runtime's memory.
    fn adjoint(&mut self) -> Result<Option<LogShape>, CompileError> {
        let KernelIr { module, body: primal, .. } = &mut self.code;
        let first_own = module.next_buffer();
        let mut kept: Vec<Buffer> = self.context.twins.values().copied().collect();
        kept.retain(|&twin| matches!(module.buffer(twin).storage, Storage::Array { .. }));
        let group = parallel_of(primal).map_or(1, |(_, info)| info.block_dim.unwrap_or(GROUP));
        let order = if self.context.is_gpu { [1, 0] } else { [0, 1] };
        let layout = ArrayLayout { order: order.into_iter().collect(), planar: true };
        let mut shape = None;
        let (body, plan) = reverse::settle(module, &mut self.context, primal, &kept, |b, reverser| {
            let types = reverser.log_columns(b, primal);
            let most = types.as_ref().and_then(|_| most_entries(b, reverser.plan, primal));
            let local_entries = most.and_then(|most| b.as_bits(most)).filter(|&most| most <= LOCAL_ENTRIES);
            around(b, reverser, primal, |b, reverser, before, stmts| {
                let mut runs = b.constant(true);
                match (types, local_entries) {
                    (None, _) => {}
                    (Some(types), Some(entries)) => {
                        self.log_columns = types.into_iter().map(|ty| b.local("log", ty, &[entries.max(1)])).collect();
                        reverser.start_log(b, primal, self.log_columns.clone(), None);
                        shape = None;
                    }
                    (Some(types), None) => {
                        let base = self.extras.get(Extra::Log, 5);
                        let entry = Type::Tuple(types.into_iter().map(Type::Scalar).collect(), None);
                        self.log_columns = elementwise::array_buffers(b, "log", &entry, &layout, base);
                        let row;
                        (row, runs) = batched(b, reverser.context.iteration, group, LaunchParam(base.0 + 3));
                        reverser.start_log(b, primal, self.log_columns.clone(), Some(row));
                        let count = parallel_of(primal).map_or(b.constant(1u64), |(parallel, _)| parallel.args[0]);
                        let sizes = most.and_then(|most| Some([Formula::of(b, most)?, Formula::of(b, count)?]));
                        shape = Some(LogShape { entry_bytes: entry.size(), layout: layout.clone(), group, sizes });
                    }
                }
                b.when(runs, |b| {
                    let mut adjoints = reverser.reverse(b, stmts, Default::default());
                    before.iter().rev().for_each(|stmt| reverser.adjoint(b, stmt, &mut adjoints));
                });
            });
            Ok(())
        })?;
        let body = self.checked(&body, first_own);
        if shape.is_none() {
            self.log_columns.clear();
        } else {
            let measuring = self.measure(Arc::new(plan))?;
            self.drafts.push(Draft { measures: true, ..Draft::new("size of the log", measuring) });
        }
        self.drafts.push(Draft::new("adjoint", body));
        Ok(shape)
    }

    /// Returns the pass that counts the entries which `plan` adds to the log.
    fn measure(&mut self, plan: Arc<reverse::Plan>) -> Result<Region, CompileError> {
        let sizes = self.code.module.add_words("sizes", self.extras.add(Extra::Sizes, 2));
        self.replay_for(&[sizes], |b| {
            let entries = b.local("entries", Scalar::U64, &[]);
            b.store(entries, &[], b.zero);
            let one = b.constant(1u64);
            let plan = plan.clone();
            let count: Hook = Box::new(move |b, _, stmt, _, is_in_loop| {
                if is_in_loop && plan.logs(stmt) {
                    b.modify(entries, &[], Rmw::Add, one);
                }
            });
            let finish: Finish = Box::new(move |b, context| {
                let entries = b.load(entries, &[]);
                let iterations = context.iteration.map_or(one, |iteration| b.add(iteration.number, one));
                for (at, value) in [(b.zero, entries), (one, iterations)] {
                    match context.iteration {
                        Some(_) => b.effect(Op::Update(sizes, Rmw::Max), &[value, at]),
                        None => b.store(sizes, &[at], value),
                    }
                }
            });
            (count, finish)
        })
    }

    /// Returns `body` as a kernel of its own. With `trust`, that is what is promised about its loops.
    fn finish(&mut self, body: &Region, name: String, first_free: LaunchParam, trust: Option<Trust>) -> Arc<Lowered> {
        // The kernel that runs the piece has none of the extras, so it must not have their buffers either.
        let mut module = self.code.module.clone();
        for (buffer, data) in self.code.module.buffers() {
            if data.base().is_some_and(|base| base >= first_free) {
                module.buffer_mut(buffer).storage = Storage::Local;
            }
        }
        let body = markers::remove(&mut module, body, 0);
        let mut body = rewrite(&mut module, &body, &mut WithoutPeeks);
        dead_code::remove(&module, &mut body);
        let mut loops = Vec::new();
        for stmt in &mut body.stmts {
            let Op::Parallel(info) = &stmt.op else { continue };
            let mut info = ParallelLoop { number: loops.len(), trust: trust.unwrap_or(info.trust), ..(**info).clone() };
            let mut shared = BTreeSet::new();
            stmt.walk(&mut |inner| shared.extend(shared_buffer(&module, &inner.op)));
            info.shared.items.retain(|item| item.buffers.iter().any(|buffer| shared.contains(buffer)));
            shared.retain(|buffer| !info.shared.items.iter().any(|item| item.buffers.contains(buffer)));
            info.shared
                .items
                .extend(shared.into_iter().map(|buffer| shared_item(&module, buffer, module.location(info.loc))));
            loops.push(Arc::new(info));
            stmt.op = Op::Parallel(loops[loops.len() - 1].clone());
        }
        body.walk_mut(&mut |stmt| stmt.loc.access = 0);
        module.number_accesses(&mut body);
        let Lowered { location, options, .. } = &self.split.kernel;
        Arc::new(Lowered {
            name,
            location: location.clone(),
            options: *options,
            module,
            body,
            loops,
            first_free,
            changes: None,
        })
    }
}

/// What ends an iteration of a replay.
type Finish = Box<dyn FnOnce(&mut Builder, &Context)>;

/// Returns the row of the log that an iteration has, and whether it belongs to the batch. The launch parameter `batch`
/// has the number of the batch, and the next one has the number of batches.
fn batched(b: &mut Builder, iteration: Option<Iteration>, group: u64, batch: LaunchParam) -> (Value, Value) {
    let Some(iteration) = iteration else { return (b.zero, b.constant(true)) };
    let batches = b.input(Scalar::U64, LaunchParam(batch.0 + 1));
    let batch = b.input(Scalar::U64, batch);
    let group = b.constant(group);
    let (number, within) = match iteration.block {
        Some(block) => (block.number, block.thread),
        None => (b.div(iteration.number, group), b.rem(iteration.number, group)),
    };
    let own_batch = b.rem(number, batches);
    let earlier = b.div(number, batches);
    let first = b.mul(earlier, group);
    (b.add(first, within), b.eq(own_batch, batch))
}

fn shared_buffer(module: &Module, op: &Op) -> Option<Buffer> {
    match *op {
        Op::DeclareShared(buffer) | Op::Collective(crate::Collective { scope: crate::Scope::Block(buffer), .. }) => {
            Some(buffer)
        }
        _ => op.access().map(|own| own.0).filter(|&buffer| matches!(module.buffer(buffer).storage, Storage::Shared(_))),
    }
}

/// The rewrite that turns each peek into an atomic load, since lowered code has no peeks.
struct WithoutPeeks;

impl Rewrite for WithoutPeeks {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        match stmt.op {
            Op::Peek(buffer) => vec![b.value(Op::AtomicLoad(buffer), args, b.buffer(buffer).ty)],
            _ => b.copy_stmt(self, stmt, args),
        }
    }
}
