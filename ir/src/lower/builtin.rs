//! The built-in functions, and the methods of everything but numbers and iterators.

use super::value::{Memory, Place, Val};
use super::{Flow, Lowerer};
use crate::{Op, Pure, Rmw, Type, Value};

impl Lowerer<'_> {
    pub(super) fn builtin(&mut self, name: &str, args: &[Val]) -> Flow<Val> {
        let referent = |k: usize| Place::Value(args[k].clone()).auto_deref();
        match (name, args) {
            ("ndrange", [extents]) => self.scalars(extents.clone()).and_then(|extents| self.ndrange(extents)),
            _ if name.starts_with("block::") || name.starts_with("subgroup::") => self.block_builtin(name, args),
            ("hint::cold_path", []) => {
                self.b.effect(Op::Cold, &[]);
                Ok(Val::unit())
            }
            ("identity", [value]) => self.data(value.clone()),
            ("Some", [value]) => Ok(self.option(true, value.clone())),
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
        let Some((first, rest)) = args.split_first() else { return Ok(None) };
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
            ("full", ..) => self.local_array(first, subject, &rest[0])?,
            ("from_fn", ..) => self.generate(subject, |this, k| this.apply(first, vec![k.into()]))?,
            ("expect", ..) => first.clone(),
            ("as_ref" | "as_mut", ..) => self.borrow_payload(&place)?,
            ("row" | "row_mut", ..) => {
                let index = self.scalar(rest[0].clone())?;
                Val::reference(self.row(&place, index)?)
            }
            ("slice" | "slice_mut", ..) => Val::reference(self.range_index(&place, &rest[0], "array")?),
            ("from" | "into", Type::Tuple(_, Some(record)), _) => {
                return Err(self.needs_func_for("From", Some(record)));
            }
            ("from" | "into", ..) if place.record().is_some() => return Err(self.needs_func("From", &[place])),
            (
                "from" | "into" | "from_f64" | "from_i64" | "from_number" | "to_f64" | "to_i64" | "from_bits",
                &Type::Scalar(to),
                _,
            ) => {
                let value = self.scalar(first.clone())?;
                Val::from(if name == "from_bits" {
                    self.b.pure(Pure::Bitcast(to), &[value])
                } else {
                    self.convert(value, to)
                })
            }
            (_, _, Place::Value(Val::Iter(_)))
                if matches!(first, Val::Ref(_)) && !["clone", "contains"].contains(&name) =>
            {
                return Err(self.iterator_has_no_position("behind a reference"));
            }
            (_, _, Place::Value(Val::Iter(iter))) => match self.iter_method(name, iter, rest)? {
                Some(adapted) => adapted,
                None => return self.consume(name, iter, rest, subject),
            },
            ("clone", ..) => self.read(&place)?,
            _ => match (
                self.grid_shape(&place).and_then(|shape| self.grid_method(name, shape)),
                self.first_extent(&place),
            ) {
                (Some(result), _) => result,
                (None, Some(len)) => return self.slice_method(name, args, len, subject),
                (None, None) => match place.record() {
                    Some(record) if record.derefs => return Err(self.no_deref(record)),
                    _ => return self.number_method(name, args),
                },
            },
        }))
    }

    fn number_method(&mut self, name: &str, args: &[Val]) -> Flow<Option<Val>> {
        let args = args.iter().map(|arg| self.scalar(arg.clone())).collect::<Flow<Vec<_>>>()?;
        match (name, &args[..]) {
            ("min", &[a, b]) => Ok(Some(self.extreme(Rmw::Min, a, b).into())),
            ("max", &[a, b]) => Ok(Some(self.extreme(Rmw::Max, a, b).into())),
            ("clamp", &[x, low, high]) => {
                let ordered = self.b.le(low, high);
                self.require(ordered, "the bounds of `clamp` are reversed, or NaN")?;
                let under = self.b.lt(x, low);
                let over = self.b.lt(high, x);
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

    pub(super) fn swap(&mut self, first: &Place, second: &Place) -> Flow<Val> {
        let a = self.read(first)?;
        let b = self.read(second)?;
        self.write(first, &b)?;
        self.write(second, &a).map(|()| Val::unit())
    }

    fn atomic(&mut self, name: &str, memory: &Memory, operands: &[Value]) -> Flow<Value> {
        let buffer = self.cell(memory, operands[0])?;
        self.forbid_outer_write(buffer)?;
        let ty = self.b.ty(operands[0]);
        let contended = self.is_contended(buffer);
        let index = &memory.index[..];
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
}
