//! Lowers collectives, such as `block::sum` and `subgroup::shuffle`, on values of any type.
//!
//! The IR's collective takes only scalars, so a value is taken apart, passed through one collective and put together
//! again. A block's collectives pass values through a small shared array, the scratch, which this file sizes.

use quadrille_syntax::builtin::Builtin;

use crate::lower::memory::TAKEN_APART;
use crate::lower::value::Val;
use crate::lower::{Flow, Lowerer};
use crate::{Buffer, Collective, CollectiveKind as Kind, Op, Pure, Rmw, Scalar, Scope, Type, Value};

/// How a shuffle finds the lane that it reads from its second argument.
#[derive(Clone, Copy)]
pub(super) enum Source {
    /// The argument is the lane.
    Lane,
    /// The argument is added to the thread's own lane.
    Down,
    /// The argument is a mask, whose bits are flipped in the thread's own lane.
    Xor,
}

/// The most scalars for which the scratch has room between one pair of barriers.
const BATCH: u64 = 4;

/// The shared memory that a loop's block collectives go through.
#[derive(Clone, Default)]
pub(in crate::lower) struct Scratch {
    /// The position of the scratch among the loop's shared arrays, once a collective needs it.
    item: Option<usize>,
    /// The names of the collectives that use it, for the report of shared memory.
    users: Vec<&'static str>,
}

impl Lowerer<'_> {
    /// Returns the number of this thread in its subgroup. A refusal names `user` as the function that needs blocks.
    pub(super) fn lane(&mut self, user: &str) -> Flow<Value> {
        let thread = self.blocks(&format!("`{user}`"))?.thread;
        Ok(self.b.with(Pure::Rem, thread, self.options.subgroup))
    }

    /// Lowers the collective `builtin` of `value`, and returns its result. Only a shuffle has a `source`.
    pub(super) fn collective(
        &mut self,
        builtin: Builtin,
        kind: Kind,
        value: &Val,
        source: Option<(Source, &Val)>,
    ) -> Flow<Val> {
        let name = builtin.name();
        self.blocks(&format!("`{name}`"))?;
        let Some(ty) = value.ty(&self.b) else { return Err(self.unsupported(&format!("`{name}` of a reference"))) };
        self.check_operand(name, kind, &ty)?;
        let scope = match matches!(builtin, Builtin::Block(_)) {
            true => Scope::Block(self.scratch(name, kind, &ty)?),
            false => Scope::Subgroup(self.options.subgroup),
        };
        let collective = Collective { name, kind, scope };
        if kind == Kind::Ballot {
            let condition = self.scalar(value.clone())?;
            return Ok(self.b.value(Op::Collective(collective), &[condition], Scalar::U64).into());
        }
        let lane = source.map(|(source, operand)| self.source_lane(name, source, operand)).transpose()?;
        self.exchange(collective, value, &ty, lane)
    }

    /// Refuses a type whose scalars the collective cannot combine.
    fn check_operand(&self, name: &str, kind: Kind, ty: &Type) -> Flow<()> {
        if matches!(kind, Kind::Reduce(_) | Kind::Scan { .. })
            && let Some(found) = enum_in(ty)
        {
            let error = self.refuse(format!("`{name}` combines numbers, and this value holds the enum `{found}`"));
            return Err(error.help("take the numbers out of it first").into());
        }
        let adds = matches!(kind, Kind::Reduce(Rmw::Add) | Kind::Scan { .. });
        if adds && ty.channels().iter().any(|channel| channel.ty == Scalar::Bool) {
            let error = self.refuse(format!("`{name}` adds numbers, and this value holds a `bool`"));
            return Err(error.help("count with `as u32`").into());
        }
        Ok(())
    }

    /// Returns the lane that a shuffle reads. If that lane is past the end of the subgroup, the thread reads its own.
    fn source_lane(&mut self, name: &str, source: Source, operand: &Val) -> Flow<Value> {
        let operand = self.scalar(operand.clone())?;
        let own = self.lane(name)?;
        let width = self.options.subgroup;
        let source = match source {
            Source::Lane => operand,
            Source::Xor => self.b.xor(own, operand),
            Source::Down => {
                let delta = self.b.with(Pure::Min, operand, width);
                self.b.add(own, delta)
            }
        };
        let exists = self.b.with(Pure::Lt, source, width);
        let source = self.b.select(exists, source, own);
        Ok(self.b.cast(source, Scalar::U32))
    }

    /// Returns the loop's scratch, after growing it to what this collective needs.
    fn scratch(&mut self, name: &'static str, kind: Kind, ty: &Type) -> Flow<Buffer> {
        if self.blocks(name)?.scratch.item.is_none() {
            self.reserve_shared(vec![1], &Type::Scalar(Scalar::U64), "u64")?;
        }
        let options = self.options;
        let blocks = self.blocks(name)?;
        let position = *blocks.scratch.item.get_or_insert(blocks.shared.len() - 1);
        let (_, item) = &mut blocks.shared[position];
        if !blocks.scratch.users.contains(&name) {
            blocks.scratch.users.push(name);
        }
        if kind != Kind::First {
            let lengths = ty.channels().into_iter().map(|own| own.axes.iter().map(|axis| axis.0).product::<u64>());
            let words = lengths.sum::<u64>().min(BATCH) * options.scratch_words(blocks.dim);
            item.shape[0] = item.shape[0].max(words);
        }
        item.name = format!("scratch for {}", blocks.scratch.users.join(", "));
        let buffer = item.buffers[0];
        let shape = item.shape.clone();
        self.b.buffer_mut(buffer).dims = shape;
        Ok(buffer)
    }

    /// Applies a collective to every scalar of `value`, and returns the results as a value of the same type.
    ///
    /// The value is stored in local buffers, where it is a plain list of scalars, and a later pass removes those
    /// buffers. One collective takes all the scalars, except that a long array gets a loop.
    fn exchange(&mut self, collective: Collective, value: &Val, ty: &Type, lane: Option<Value>) -> Flow<Val> {
        let given = self.allocate(collective.name, ty)?;
        let found = self.allocate(collective.name, ty)?;
        self.store(&given, value)?;
        let thread = self.blocks(collective.name)?.thread;
        let apply = |b: &mut crate::builder::Builder, cells: &[(Buffer, Buffer, Vec<Value>)]| {
            let mut args: Vec<Value> = cells.iter().map(|(given, _, index)| b.load(*given, index)).collect();
            let types = b.types(&args);
            args.extend(lane);
            let results = b.add_stmt(Op::Collective(collective), &args, Vec::new(), &types);
            for ((_, found, index), mut result) in cells.iter().zip(results) {
                if collective.kind == (Kind::Scan { inclusive: false }) {
                    // Thread 0 gets the identity of addition, which for floats is -0. The user is promised +0.
                    let first = b.with(Pure::Eq, thread, 0);
                    let ty = b.ty(result);
                    let zero = b.int(ty, 0);
                    result = b.select(first, zero, result);
                }
                b.store(*found, index, result);
            }
        };
        let mut batch = Vec::new();
        for (&given, &found) in given.buffers.iter().zip(&found.buffers) {
            let data = self.b.buffer(given).clone();
            let dims: Vec<Value> = data.dims.iter().map(|&dim| self.b.constant(dim)).collect();
            if data.scalar_count() > TAKEN_APART {
                let count = self.b.constant(data.scalar_count());
                self.b.for_each(count, |b, k| {
                    let index = b.unflatten(k, &dims);
                    apply(b, &[(given, found, index)]);
                });
                continue;
            }
            for k in 0..data.scalar_count() {
                let k = self.b.constant(k);
                batch.push((given, found, self.b.unflatten(k, &dims)));
            }
        }
        apply(&mut self.b, &batch);
        self.load(&found)
    }
}

/// Returns the name of an enum that is a part of `ty`, if there is such an enum.
fn enum_in(ty: &Type) -> Option<&'static str> {
    match ty {
        Type::Scalar(_) => None,
        Type::Tuple(_, Some(record)) if record.is_enum => Some(record.name),
        Type::Tuple(fields, _) => fields.iter().find_map(enum_in),
        Type::Array(item, _) => enum_in(item),
    }
}
