//! Makes every shared array start as zeros, at no cost where nothing can see that it does.
//!
//! Lowering puts an [`Op::DeclareShared`] at each declaration. This pass replaces it by an [`Op::Clear`], or by nothing
//! if every read of the array follows a write of the same element, as here:
//!
//! ```text
//! let mut tile = SharedArray::<f32>::new([64]);
//! tile[t] = x[[row, t]];
//! block::sync();
//! y[[row, t]] = tile[63 - t];
//! ```
//!
//! There are two proofs. [`simulation`] runs the index arithmetic of a block, and suits constant sizes. [`prefix`]
//! suits a fill whose length is known only at run time. If a proof holds for whole blocks alone, a partial last block
//! still clears the array.
//!
//! A clearing that stays is work for the whole block, with a barrier after it. So it moves up to a place that every
//! thread reaches. An array that is declared again, as in a loop, also gets a barrier ahead of its new life, since
//! slower threads may still be reading the old one.

mod prefix;
mod simulation;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Outcome;
use crate::analysis::Divergence;
use crate::builder::{Builder, Rewrite, rewrite};
use crate::{Buffer, CompileError, KernelIr, Loc, Module, Op, ParallelLoop, Pure, Region, Stmt, Storage, Value};

/// Runs the pass. It refuses an array that needs clearing in a loop whose iterations only some threads of a block run.
pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let KernelIr { module, body, .. } = kernel;
    let mut loops = Vec::new();
    body.walk(&mut |stmt| {
        if let Op::Parallel(info) = &stmt.op
            && let Some(dim) = info.block_dim.filter(|_| stmt.any(&|inner| matches!(inner.op, Op::DeclareShared(_))))
        {
            loops.push((stmt, info, dim));
        }
    });
    if loops.is_empty() {
        return Ok(None);
    }
    let mut pass = Place::default();
    for (stmt, info, dim) in loops {
        let block = Block::new(module, stmt, info, dim);
        let arrays = block.arrays(module);
        let planner = Planner { module, block: &block, arrays: &arrays };
        planner.region(block.body, &mut pass.groups)?;
    }
    Ok(Some(rewrite(module, body, &mut pass)))
}

/// Which blocks must clear an array.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    None,
    PartialBlocks,
    AllBlocks,
}

/// What the declarations of one shared buffer need.
#[derive(Clone, Copy)]
struct Array {
    need: Need,
    /// Whether a block can reach its declaration more than once.
    renewed: bool,
}

/// The body of a parallel loop, as one block runs it.
struct Block<'r> {
    body: &'r Region,
    info: &'r ParallelLoop,
    dim: u64,
    divergence: Divergence,
    /// The values that are the thread's number.
    threads: Vec<Value>,
    /// The values that are the number of threads which the block has.
    sizes: Vec<Value>,
}

impl<'r> Block<'r> {
    fn new(module: &mut Module, parallel: &'r Stmt, info: &'r ParallelLoop, dim: u64) -> Self {
        let body = &parallel.regions[0];
        let rank = info.extents.len();
        let mut threads = vec![body.params[rank + 1]];
        threads.extend((info.extents[rank - 1] == Some(dim)).then_some(body.params[rank - 1]));
        let whole = module.constant(dim);
        let mut sizes = Vec::from_iter(info.whole_blocks.then_some(whole));
        // The count of a loop that may be skipped is a select between the real count and 0.
        let count = module.guarded_count(parallel.args[0]).map_or(parallel.args[0], |(_, count)| count);
        // The number of threads in a block is `min(count - block * dim, dim)`.
        let is_size = |value| {
            let (left, _) = module.operands(Pure::Min, value).filter(|&(_, most)| most == whole)?;
            let (_, first) =
                module.operands(Pure::Sub, left).filter(|&(all, _)| [count, parallel.args[0]].contains(&all))?;
            (module.operands(Pure::Mul, first)? == (body.params[rank], whole)).then_some(value)
        };
        body.walk(&mut |stmt| sizes.extend(stmt.results.iter().copied().filter_map(is_size)));
        Self { body, info, dim, divergence: Divergence::in_blocks_of(module, body, info), threads, sizes }
    }

    /// Finds out what each shared buffer needs.
    fn arrays(&self, module: &mut Module) -> FxHashMap<Buffer, Array> {
        let mut renewed = FxHashMap::default();
        find_declarations(self.body, false, &mut renewed);
        let filled = prefix::read_only_where_filled(module, self);
        let array = |(buffer, renewed)| {
            let need = if filled.contains(&buffer) { Need::None } else { simulation::need(module, self, buffer) };
            (buffer, Array { need, renewed })
        };
        renewed.into_iter().map(array).collect()
    }
}

/// Notes each shared buffer that a region declares, and whether it can do so more than once.
fn find_declarations(region: &Region, in_loop: bool, renewed: &mut FxHashMap<Buffer, bool>) {
    for stmt in &region.stmts {
        if let Op::DeclareShared(buffer) = stmt.op {
            renewed.entry(buffer).and_modify(|again| *again = true).or_insert(in_loop);
        }
        stmt.regions.iter().for_each(|inner| find_declarations(inner, in_loop || stmt.op.is_loop(), renewed));
    }
}

/// The arrays whose lives start just before each statement. They share their barriers.
type Groups = FxHashMap<*const Stmt, Vec<(Buffer, Array)>>;

/// Finds a place for each declaration that every thread of the block reaches.
struct Planner<'a> {
    module: &'a Module,
    block: &'a Block<'a>,
    arrays: &'a FxHashMap<Buffer, Array>,
}

impl Planner<'_> {
    /// Adds the declarations of a region to `groups`, and returns those that must go ahead of the region.
    fn region(&self, region: &Region, groups: &mut Groups) -> Result<Vec<(Buffer, Loc)>, CompileError> {
        let mut unplaced = Vec::new();
        let mut place: Option<&Stmt> = None;
        // The shared buffers that have been accessed since that place, or since the region began.
        let mut accessed = FxHashSet::default();
        let mut follows_branch = false;
        for stmt in &region.stmts {
            // An earlier place could part the load and the store of an update, so it is kept only to share a barrier.
            let has_barrier = place.is_some_and(|place| groups.contains_key(&std::ptr::from_ref(place)));
            if self.block.divergence.is_reached_by_all(stmt) && (!has_barrier || follows_branch || !accessed.is_empty())
            {
                place = Some(stmt);
                accessed.clear();
            }
            let mut declared =
                Vec::from_iter(if let Op::DeclareShared(buffer) = stmt.op { Some((buffer, stmt.loc)) } else { None });
            for inner in &stmt.regions {
                declared.extend(self.region(inner, groups)?);
            }
            for (buffer, loc) in declared {
                let array = self.arrays[&buffer];
                match place {
                    _ if stmt.op.is_loop() || accessed.contains(&buffer) => self.cannot_place(buffer, array, loc)?,
                    Some(place) => groups.entry(place).or_default().push((buffer, array)),
                    None => unplaced.push((buffer, loc)),
                }
            }
            follows_branch = !stmt.regions.is_empty();
            stmt.walk(&mut |inner| {
                let buffer = inner.op.access().map(|access| access.0);
                accessed
                    .extend(buffer.filter(|&buffer| matches!(self.module.buffer(buffer).storage, Storage::Shared(_))));
            });
        }
        Ok(unplaced)
    }

    /// Refuses a declaration that has no place, unless it needs no clearing.
    fn cannot_place(&self, buffer: Buffer, array: Array, loc: Loc) -> Result<(), CompileError> {
        if array.need == Need::None {
            return Ok(());
        }
        let name = &self.module.buffer(buffer).name;
        let message =
            format!("the shared array `{name}` is declared in a loop that some threads of a block could leave early");
        Err(CompileError::refused(message, self.module.location(loc))
            .note("it starts as zeros in each iteration, and it takes the whole block to clear it")
            .help("declare it before the loop, or use a local array if each thread keeps to its own part"))
    }
}

/// The rewrite that emits the barriers and the clearing for each of the [`Groups`], and drops the declarations.
#[derive(Default)]
struct Place {
    groups: Groups,
    /// The count of the current parallel loop, the size of its blocks, and the old number of the block.
    blocks: Option<(Value, u64, Value)>,
}

impl Place {
    /// Emits the barriers and the clearing that the arrays of `group` need before they are used.
    fn start_lives(&self, b: &mut Builder, group: &[(Buffer, Array)]) {
        if group.iter().any(|(_, array)| array.renewed) {
            b.effect(Op::Barrier, &[]);
        }
        let needs = |need| group.iter().filter(move |(_, array)| array.need == need).map(|&(buffer, _)| buffer);
        let clear = |b: &mut Builder, need| {
            needs(need).for_each(|buffer| b.effect(Op::Clear(buffer), &[]));
            b.effect(Op::Barrier, &[]);
        };
        if let Some((count, dim, block)) = self.blocks.filter(|_| needs(Need::PartialBlocks).next().is_some()) {
            let first = b.with(Pure::Mul, b.new_value(block), dim);
            let left = b.sub(count, first);
            let is_partial = b.with(Pure::Lt, left, dim);
            b.when(is_partial, |b| clear(b, Need::PartialBlocks));
        }
        if needs(Need::AllBlocks).next().is_some() {
            clear(b, Need::AllBlocks);
        }
    }
}

impl Rewrite for Place {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if let Some(group) = self.groups.get(&std::ptr::from_ref(stmt)) {
            self.start_lives(b, group);
        }
        match &stmt.op {
            Op::DeclareShared(_) => return Vec::new(),
            Op::Parallel(info) => {
                self.blocks = info.block_dim.map(|dim| (args[0], dim, stmt.regions[0].params[info.extents.len()]));
            }
            _ => {}
        }
        b.copy_stmt(self, stmt, args)
    }
}
