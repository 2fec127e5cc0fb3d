//! Takes one piece through the steps that make its kernels.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Derivative, Extra, Pass, PieceKernels};
use crate::autodiff::activity::Flows;
use crate::autodiff::context::{Context, twin_name};
use crate::autodiff::extremes::Extreme;
use crate::autodiff::partials::Arithmetic;
use crate::autodiff::promote::promote_own_elements;
use crate::autodiff::sharing::{Sharing, serialise};
use crate::autodiff::split::{Piece, Split, array_of};
use crate::autodiff::structure::make_exact;
use crate::autodiff::{Direction, reverse, tangent};
use crate::builder::Builder;
use crate::passes::run_early;
use crate::{
    Buffer, CompileError, KernelIr, LaunchParam, Module, Op, Outlook, ParallelLoop, Pure, Region, Rmw, Scalar, Stmt,
    Storage, Trust,
};

/// A pass whose launch parameters are not all known yet.
pub(super) struct Draft {
    pub name: &'static str,
    pub body: Region,
    pub measures: bool,
    pub is_primal: bool,
}

impl Draft {
    pub(super) fn new(name: &'static str, body: Region) -> Self {
        Self { name, body, measures: false, is_primal: false }
    }
}

/// The state of making the kernels of one piece.
pub(super) struct PieceBuilder<'a> {
    pub split: &'a Split,
    direction: Direction,
    /// The module, and the primal as far as it has been prepared.
    pub code: KernelIr,
    pub context: Context,
    pub extras: Extras,
    /// The buffer of [`Extra::Scalars`], which is its own twin.
    pub scalars: Option<Buffer>,
    /// The columns of the log, if the runtime provides it.
    pub log_columns: Vec<Buffer>,
    pub drafts: Vec<Draft>,
}

/// The launch parameters that have been added.
pub(super) struct Extras {
    list: Vec<(Extra, LaunchParam)>,
    next: LaunchParam,
}

impl Extras {
    pub(super) fn add(&mut self, extra: Extra, words: usize) -> LaunchParam {
        self.list.push((extra, self.next));
        self.next.0 += words as u32;
        LaunchParam(self.next.0 - words as u32)
    }

    /// Returns the first launch parameter of `extra`, which is added unless it is there already.
    pub(super) fn get(&mut self, extra: Extra, words: usize) -> LaunchParam {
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

pub(super) fn parallel_of(piece: &Region) -> Option<(&Stmt, &Arc<ParallelLoop>)> {
    piece.stmts.last().and_then(|last| if let Op::Parallel(info) = &last.op { Some((last, info)) } else { None })
}

impl<'a> PieceBuilder<'a> {
    pub(super) fn new(split: &'a Split, direction: Direction) -> Self {
        let options = split.kernel.options;
        Self {
            split,
            direction,
            code: KernelIr::new(split.kernel.clone(), Outlook { is_cautious: true, ..Outlook::default() }),
            context: Context::new(Arithmetic { is_fast: options.fast_math, is_inner: false }, options),
            extras: Extras { list: Vec::new(), next: split.kernel.first_free },
            scalars: None,
            log_columns: Vec::new(),
            drafts: Vec::new(),
        }
    }

    /// Returns `piece` with each of the `scalars` following a load from [`Extra::Scalars`], so that it counts as active.
    pub(super) fn with_scalars(&mut self, piece: &Region, scalars: &[(LaunchParam, Scalar)]) -> Region {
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

    pub(super) fn build(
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
}
