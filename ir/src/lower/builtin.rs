//! The built-in functions, and the methods of everything but numbers and iterators.

use std::rc::Rc;

use super::parallel::Blocks;
use super::value::{Grid, Memory, Place, Val};
use super::{Flow, Lowerer};
use crate::{Op, Pure, Rmw, Scalar, SharedItem, Storage, Type, Value, limits};

impl Lowerer<'_> {
    pub(super) fn builtin(&mut self, name: &str, args: &[Val]) -> Flow<Val> {
        let referent = |k: usize| Place::Value(args[k].clone()).auto_deref();
        match (name, args) {
            ("ndrange", [extents]) => self.scalars(extents.clone()).and_then(|extents| self.ndrange(extents)),
            ("block::thread_idx", []) => Ok(self.blocks("`block::thread_idx()`")?.thread.into()),
            ("block::idx", []) => Ok(self.blocks("`block::idx()`")?.block.into()),
            ("block::dim", []) => {
                let dim = self.blocks("`block::dim()`")?.dim;
                Ok(self.b.constant(dim).into())
            }
            ("block::sync", []) => {
                self.blocks("`block::sync()`")?;
                self.b.effect(Op::Barrier, &[]);
                Ok(Val::unit())
            }
            ("block::broadcast", [value]) => self.broadcast(value),
            ("mem::swap", [_, _]) => self.swap(&referent(0), &referent(1)),
            ("mem::replace", [_, new]) => {
                let old = self.read(&referent(0))?;
                self.write(&referent(0), new).map(|()| old)
            }
            ("cmp::min" | "cmp::max", [Val::Scalar(a), Val::Scalar(b)]) if self.b.ty(*a).is_int() => {
                Ok(self.b.pure(if name == "cmp::min" { Pure::Min } else { Pure::Max }, &[*a, *b]).into())
            }
            (_, [_, operands @ ..]) if name.starts_with("atomic::") => {
                let operands = operands.iter().map(|operand| self.scalar(operand.clone())).collect::<Flow<Vec<_>>>()?;
                self.change(&referent(0), &|this, memory| this.atomic(name, memory, &operands).map(Val::from))
            }
            _ => Err(self.unsupported(&format!("`{name}` of such arguments"))),
        }
    }

    /// A built-in method or associated function, or `None` if there is no such thing.
    pub(super) fn method(
        &mut self,
        name: &str,
        args: &[Val],
        subject: &Type,
        subject_name: &'static str,
    ) -> Flow<Option<Val>> {
        let Some((first, rest)) = args.split_first() else {
            return Ok((name == "default").then(|| self.constant(subject, &[])));
        };
        let place = Place::Value(first.clone()).auto_deref();
        Ok(Some(match (name, subject, &place) {
            ("new", ..) => {
                let shape = self.scalars(first.clone())?;
                let shape = shape
                    .iter()
                    .map(|&extent| self.known(extent, "the shape of a `SharedArray`"))
                    .collect::<Flow<_>>()?;
                Val::Grid(self.shared_array(shape, subject, subject_name)?)
            }
            ("from" | "into" | "from_f64" | "from_i64" | "to_f64" | "from_bits", &Type::Scalar(to), _) => {
                let value = self.scalar(first.clone())?;
                Val::from(if name == "from_bits" {
                    self.b.pure(Pure::Bitcast(to), &[value])
                } else {
                    self.convert(value, to)
                })
            }
            (_, _, Place::Value(Val::Iter(iter))) => return self.iter_method(name, iter, rest),
            ("clone", ..) => self.read(&place)?,
            _ if place.array_len().is_some() => return self.array_method(name, first, &place, rest),
            _ => match self.grid_shape(&place) {
                Some(shape) => return Ok(self.grid_method(name, shape)),
                None => return self.number_method(name, args),
            },
        }))
    }

    fn number_method(&mut self, name: &str, args: &[Val]) -> Flow<Option<Val>> {
        let args = args.iter().map(|arg| self.scalar(arg.clone())).collect::<Flow<Vec<_>>>()?;
        match (name, &args[..]) {
            ("min", &[a, b]) => Ok(Some(self.b.min(a, b).into())),
            ("max", &[a, b]) => Ok(Some(self.b.max(a, b).into())),
            ("clamp", &[x, low, high]) => {
                let ordered = self.b.le(low, high);
                self.require(ordered, "the bounds of `clamp` are reversed, or NaN")?;
                let (under, over) = (self.b.lt(x, low), self.b.lt(high, x));
                let raised = self.b.select(under, low, x);
                Ok(Some(self.b.select(over, high, raised).into()))
            }
            _ if self.b.ty(args[0]).is_float() => Ok(self.float_method(name, &args).map(Val::from)),
            _ => self.int_method(name, &args),
        }
    }

    fn grid_method(&mut self, name: &str, shape: Vec<Value>) -> Option<Val> {
        let one = self.b.constant(1u64);
        let len = shape.iter().fold(one, |len, &extent| self.b.mul(len, extent));
        match name {
            "shape" => Some(Val::array(shape.into_iter().map(Val::from))),
            "len" => Some(len.into()),
            "is_empty" => Some(self.b.with(Pure::Eq, len, 0).into()),
            _ => None,
        }
    }

    fn array_method(&mut self, name: &str, receiver: &Val, array: &Place, args: &[Val]) -> Flow<Option<Val>> {
        let len = array.array_len().unwrap_or(0);
        Ok(Some(match (name, args) {
            ("len", []) => self.b.constant(len).into(),
            ("is_empty", []) => self.b.constant(len == 0).into(),
            ("iter" | "iter_mut" | "into_iter", []) => Val::Iter(self.iterator(receiver.clone())?),
            ("fill", [item]) => self.change(array, &|this, memory| this.fill(memory, item).map(|()| Val::unit()))?,
            ("swap", [Val::Scalar(i), Val::Scalar(j)]) => {
                let (first, second) = (self.index(array, &[*i], "array")?, self.index(array, &[*j], "array")?);
                self.swap(&first, &second)?
            }
            _ => return Ok(None),
        }))
    }

    fn swap(&mut self, first: &Place, second: &Place) -> Flow<Val> {
        let (a, b) = (self.read(first)?, self.read(second)?);
        self.write(first, &b)?;
        self.write(second, &a).map(|()| Val::unit())
    }

    fn atomic(&mut self, name: &str, memory: &Memory, operands: &[Value]) -> Flow<Value> {
        let buffer = self.cell(memory, operands[0])?;
        self.forbid_outer_write(buffer)?;
        let (ty, contended, index) = (self.b.ty(operands[0]), self.is_contended(buffer), &memory.index[..]);
        let (op, operand) = match (name, operands) {
            (_, &[expected, new]) if !contended => return Ok(self.b.exchange(buffer, index, expected, new)),
            (_, &[_, _]) => return Ok(self.b.value(Op::CompareExchange(buffer), &[operands, index].concat(), ty)),
            ("atomic::add", _) => (Rmw::Add, operands[0]),
            ("atomic::sub", _) => (Rmw::Add, self.b.pure(Pure::Neg, operands)),
            ("atomic::min", _) => (Rmw::Min, operands[0]),
            ("atomic::max", _) => (Rmw::Max, operands[0]),
            ("atomic::and", _) => (Rmw::And, operands[0]),
            ("atomic::or", _) => (Rmw::Or, operands[0]),
            ("atomic::xor", _) => (Rmw::Xor, operands[0]),
            _ => (Rmw::Swap, operands[0]),
        };
        Ok(match contended {
            true => self.b.value(Op::Atomic(buffer, op), &[&[operand], index].concat(), ty),
            false => self.b.modify(buffer, index, op, operand),
        })
    }

    /// The blocks that `user` needs.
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

    fn shared_array(&mut self, shape: Vec<u64>, ty: &Type, element_name: &'static str) -> Flow<Rc<Grid>> {
        if shape.len() > limits::RANK {
            return Err(self.refuse(format!("a `SharedArray` has at most {} axes", limits::RANK)).into());
        }
        let element = self.buffers_for("", ty, &shape);
        element.buffers.iter().for_each(|&buffer| self.b.buffer_mut(buffer).storage = Storage::Shared(0));
        let (buffers, location) = (element.buffers.clone(), self.location());
        let extents = shape.iter().map(|&extent| self.b.constant(extent)).collect();
        let grid = Rc::new(Grid { name: Default::default(), shape: extents, element });
        let item = SharedItem { name: String::new(), shape, element: ty.clone(), element_name, location, buffers };
        self.blocks("`SharedArray`")?.shared.push((grid.clone(), item));
        Ok(grid)
    }

    /// Passes thread 0's value through one shared word, a scalar at a time.
    fn broadcast(&mut self, value: &Val) -> Flow<Val> {
        let &mut Blocks { thread, scratch, .. } = self.blocks("`block::broadcast`")?;
        let scalar = match value {
            Val::Scalar(scalar) => *scalar,
            Val::Tuple(fields) => {
                return Ok(Val::Tuple(fields.iter().map(|field| self.broadcast(field)).collect::<Flow<_>>()?));
            }
            Val::Array(items, _) => {
                return Ok(Val::array(items.iter().map(|item| self.broadcast(item)).collect::<Flow<Vec<_>>>()?));
            }
            _ => {
                return Err(self
                    .refuse("this value is too large for `block::broadcast`")
                    .help("pass it through a `SharedArray`")
                    .into());
            }
        };
        let word = match scratch {
            Some(word) => word,
            None => {
                let grid = self.shared_array(vec![1], &Type::Scalar(Scalar::U64), "u64")?;
                grid.name.get_or_init(|| "scratch for block::broadcast".to_owned());
                *self.blocks("")?.scratch.insert(grid.element.buffers[0])
            }
        };
        let (ty, zero) = (self.b.ty(scalar), self.b.constant(0u64));
        let bits = if ty == Scalar::Bool { scalar } else { self.b.pure(Pure::Bitcast(ty.unsigned()), &[scalar]) };
        let (bits, first) = (self.b.cast(bits, Scalar::U64), self.b.eq(thread, zero));
        self.b.when(first, |b| b.store(word, &[zero], bits));
        self.b.effect(Op::Barrier, &[]);
        let bits = self.b.load(word, &[zero]);
        self.b.effect(Op::Barrier, &[]);
        let bits = self.b.cast(bits, ty.unsigned());
        Ok(Val::from(if ty == Scalar::Bool {
            self.b.with(Pure::Ne, bits, 0)
        } else {
            self.b.pure(Pure::Bitcast(ty), &[bits])
        }))
    }
}
