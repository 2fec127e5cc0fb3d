//! Lowers what the threads of a block do together: shared arrays, barriers, and the functions of the modules `block`
//! and `subgroup`.
//!
//! Nearly all of these need a parallel loop that has `#[block_dim]`. `exchange.rs` lowers the collectives, which are
//! the functions that pass values between threads.

mod exchange;

use std::rc::Rc;

use quadrille_syntax::builtin::{BlockFn, Builtin, SubgroupFn};

pub(super) use self::exchange::Scratch;
use self::exchange::Source;
use super::parallel::Blocks;
use super::value::{Grid, Val};
use super::{Flow, Lowerer};
use crate::{CollectiveKind as Kind, Op, Rmw, SharedItem, Storage, Type, limits};

impl Lowerer<'_> {
    /// Lowers a call of a function of the module `block`, and returns its result.
    pub(super) fn block_function(&mut self, function: BlockFn, args: &[Val]) -> Flow<Val> {
        let builtin = Builtin::Block(function);
        let user = format!("`{}()`", builtin.name());
        let collective = |this: &mut Self, kind| this.collective(builtin, kind, &args[0], None);
        match function {
            BlockFn::ThreadIdx => {
                self.forbid_in_uniform_call(builtin.name())?;
                Ok(self.blocks(&user)?.thread.into())
            }
            BlockFn::Idx => Ok(self.blocks(&user)?.block.into()),
            BlockFn::Dim => {
                let dim = self.blocks(&user)?.dim;
                Ok(self.b.constant(dim).into())
            }
            BlockFn::ThreadCount => {
                let &mut Blocks { dim, block, count, .. } = self.blocks(&user)?;
                let dim = self.b.constant(dim);
                Ok(Val::from(count.map_or(dim, |count| {
                    let first = self.b.mul(block, dim);
                    let left = self.b.sub(count, first);
                    self.b.min(left, dim)
                })))
            }
            BlockFn::Sync => {
                self.blocks(&user)?;
                self.b.effect(Op::Barrier, &[]);
                Ok(Val::unit())
            }
            BlockFn::Broadcast => collective(self, Kind::First),
            BlockFn::Sum => collective(self, Kind::Reduce(Rmw::Add)),
            BlockFn::Min => collective(self, Kind::Reduce(Rmw::Min)),
            BlockFn::Max => collective(self, Kind::Reduce(Rmw::Max)),
            BlockFn::Scan => collective(self, Kind::Scan { inclusive: true }),
            BlockFn::ExclusiveScan => collective(self, Kind::Scan { inclusive: false }),
        }
    }

    /// Lowers a call of a function of the module `subgroup`, and returns its result.
    pub(super) fn subgroup_function(&mut self, function: SubgroupFn, args: &[Val]) -> Flow<Val> {
        let builtin = Builtin::Subgroup(function);
        let collective = |this: &mut Self, kind| this.collective(builtin, kind, &args[0], None);
        let shuffle =
            |this: &mut Self, source| this.collective(builtin, Kind::Shuffle, &args[0], Some((source, &args[1])));
        match function {
            SubgroupFn::Size => Ok(self.b.constant(u64::from(self.options.subgroup)).into()),
            SubgroupFn::Lane => {
                self.forbid_in_uniform_call(builtin.name())?;
                self.lane(builtin.name()).map(Val::from)
            }
            SubgroupFn::Shuffle | SubgroupFn::Broadcast => shuffle(self, Source::Lane),
            SubgroupFn::ShuffleDown => shuffle(self, Source::Down),
            SubgroupFn::ShuffleXor => shuffle(self, Source::Xor),
            SubgroupFn::Ballot => collective(self, Kind::Ballot),
            SubgroupFn::Sum => collective(self, Kind::Reduce(Rmw::Add)),
            SubgroupFn::Min | SubgroupFn::All => collective(self, Kind::Reduce(Rmw::Min)),
            SubgroupFn::Max | SubgroupFn::Any => collective(self, Kind::Reduce(Rmw::Max)),
        }
    }

    /// Returns the blocks of the current parallel loop. If there are none, it refuses the kernel, and names `user` as
    /// the feature that needs them.
    fn blocks(&mut self, user: &str) -> Flow<&mut Blocks> {
        let location = self.location();
        self.parallel.as_mut().and_then(|state| state.blocks.as_mut()).ok_or_else(|| {
            let error = crate::CompileError::refused(
                format!("{user} can be used only inside a parallel loop that has blocks"),
                location,
            );
            error.help("put `#[block_dim(n)]` on the kernel's outermost `for`").into()
        })
    }

    /// Declares a `SharedArray` whose elements start as zeros, and returns it.
    pub(super) fn shared_array(&mut self, shape: Vec<u64>, ty: &Type, element_name: &'static str) -> Flow<Rc<Grid>> {
        let grid = self.reserve_shared(shape, ty, element_name)?;
        grid.element.buffers.iter().for_each(|&buffer| self.b.effect(Op::DeclareShared(buffer), &[]));
        Ok(grid)
    }

    /// Adds an array to the loop's shared memory, and leaves its contents unspecified.
    fn reserve_shared(&mut self, shape: Vec<u64>, ty: &Type, element_name: &'static str) -> Flow<Rc<Grid>> {
        if shape.len() > limits::RANK {
            return Err(self.refuse(format!("a `SharedArray` has at most {} axes", limits::RANK)).into());
        }
        let element = self.buffers_for("", ty, &shape);
        element.buffers.iter().for_each(|&buffer| self.b.buffer_mut(buffer).storage = Storage::Shared(None));
        let buffers = element.buffers.clone();
        let location = self.location();
        let extents = shape.iter().map(|&extent| self.b.constant(extent)).collect();
        let grid = Rc::new(Grid::new(extents, element));
        let item = SharedItem { name: String::new(), shape, element_bytes: ty.size(), element_name, location, buffers };
        self.blocks("`SharedArray`")?.shared.push((grid.clone(), item));
        Ok(grid)
    }
}
