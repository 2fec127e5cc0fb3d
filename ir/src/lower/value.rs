//! Defines what expressions evaluate to during lowering.
//!
//! The IR has only scalars and buffers of scalars. Everything else that Rust has, such as tuples, references, iterators
//! and closures, exists only here, as a [`Val`] whose leaves are values of the IR. A [`Place`] says where a value is,
//! so that it can be read, written or borrowed.

use std::cell::OnceCell;
use std::rc::Rc;

use super::cell::Cell;
use super::closure::Callable;
use super::iter::Iter;
use super::stream::Stream;
use super::{Flow, Lowerer};
use crate::{Buffer, Module, Record, Scalar, Type, Value};

/// The value of an expression.
#[derive(Clone)]
pub(super) enum Val {
    /// A number or a `bool`.
    Scalar(Value),
    /// A tuple, a struct, an enum or a range.
    Tuple(Rc<[Val]>, Option<&'static Record>),
    /// An array that is held as its items. It may also have a copy in memory, for indices that are not constants.
    Array(Rc<[Val]>, Option<Rc<Memory>>),
    /// An array that is too large to hold as its items. It is in memory that never changes.
    Stored(Rc<Memory>),
    /// A field of a struct that the host lends, which can change although the struct itself is in no memory.
    Field(Rc<Memory>),
    /// A reference, which may be shared or mutable.
    Ref(Rc<Place>),
    /// An array whose shape is not a part of its Rust type.
    Grid(Rc<Grid>),
    /// An iterator whose items can be counted, and computed in any order.
    Iter(Rc<Iter>),
    /// An iterator that gives its items one after another.
    Stream(Rc<Stream>),
    /// A closure or a function.
    Callable(Rc<Callable>),
    /// The payload of a `None` whose `Some` would hold something that memory cannot, such as a reference.
    Absent,
}

/// An `Array`, a `SharedArray`, a `LocalArray`, or a row or a sub-range of any array.
#[derive(Clone)]
pub(super) struct Grid {
    /// The name of the first variable that held it, which faults use.
    pub name: OnceCell<String>,
    /// The extent of each axis.
    pub shape: Vec<Value>,
    /// The memory of an element, to which the element's indices have yet to be added.
    pub element: Memory,
    /// For a sub-range, the index at which it starts on the first axis, and the whole array's extent on that axis.
    pub first: Option<[Value; 2]>,
    /// The indices that `index_axis` has fixed on later axes. Each has the number of the view's own axes before it.
    pub fixed: Vec<(usize, Value)>,
    /// Whether the view has a type `[T; N]`, so that it is read and written whole.
    pub is_value: bool,
}

impl Grid {
    /// Returns a whole array, which has no name yet.
    pub fn new(shape: Vec<Value>, element: Memory) -> Self {
        Self { name: OnceCell::new(), shape, element, first: None, fixed: Vec::new(), is_value: false }
    }

    pub fn name(&self) -> &str {
        self.name.get().map_or("array", String::as_str)
    }
}

/// The location of a value.
#[derive(Clone)]
pub(super) enum Place {
    /// An immutable variable or a temporary, which is just its value.
    Value(Val),
    /// A mutable variable, an element of an array, or a part of either.
    Memory(Memory),
    /// The first place if the condition holds, and otherwise the second.
    Choice(Value, Rc<[Place; 2]>),
    /// A mutable variable that holds more than plain data, or a part of such a variable.
    Cell(Rc<Cell>),
}

/// A value in memory.
#[derive(Clone, PartialEq)]
pub(super) struct Memory {
    pub ty: Type,
    /// A buffer for each channel of the type.
    pub buffers: Vec<Buffer>,
    /// The leading indices into every buffer, such as those of an array's element.
    pub index: Vec<Value>,
    /// Whether nothing writes to it any more.
    pub frozen: bool,
}

impl Memory {
    pub fn new(ty: Type, buffers: Vec<Buffer>) -> Self {
        Self { ty, buffers, index: Vec::new(), frozen: false }
    }

    /// Returns the memory of field `k`, or `None` if this is not a tuple that has such a field.
    pub fn field(&self, k: usize) -> Option<Self> {
        let Type::Tuple(fields, _) = &self.ty else { return None };
        let ty = fields.get(k)?;
        let first = fields[..k].iter().map(Type::channel_count).sum();
        let buffers = self.buffers[first..first + ty.channel_count()].to_vec();
        Some(Self { ty: ty.clone(), buffers, index: self.index.clone(), frozen: self.frozen })
    }

    /// Returns the memory at `index`, which has type `ty`. For an item of a Rust array, `ty` is the item's type. For an
    /// element of a [`Grid`], it is this memory's own type.
    pub fn item(&self, ty: &Type, index: &[Value]) -> Self {
        Self {
            ty: ty.clone(),
            buffers: self.buffers.clone(),
            index: [&self.index, index].concat(),
            frozen: self.frozen,
        }
    }
}

impl Val {
    pub fn unit() -> Self {
        Self::tuple([])
    }

    pub fn tuple(fields: impl IntoIterator<Item = Val>) -> Self {
        Self::Tuple(fields.into_iter().collect(), None)
    }

    /// Returns a reference to `place`. A reference to a reference collapses into one reference, as a coercion would
    /// make it.
    pub fn reference(place: Place) -> Self {
        Self::Ref(Rc::new(place.auto_deref()))
    }

    /// Returns the place that the value leads to through any references. A value that is no reference is its own place.
    pub fn auto_deref(&self) -> Place {
        Place::Value(self.clone()).auto_deref()
    }

    /// Returns whether the value is a [`Val::Field`], or a struct of nothing else.
    pub fn is_field(&self) -> bool {
        if let Self::Tuple(fields, _) = self {
            fields.iter().all(Self::is_field)
        } else {
            matches!(self, Self::Field(_))
        }
    }

    /// Returns the place of a value that is a part of an immutable one.
    pub fn place(self) -> Place {
        if let Self::Field(memory) = self { Place::Memory((*memory).clone()) } else { Place::Value(self) }
    }

    pub fn array(items: impl IntoIterator<Item = Val>) -> Self {
        Self::Array(items.into_iter().collect(), None)
    }

    /// Returns a value of `ty` whose scalars are drawn from `next`, in the order of declaration.
    pub fn assemble(ty: &Type, next: &mut impl FnMut(Scalar) -> Value) -> Self {
        match ty {
            Type::Scalar(scalar) => Self::Scalar(next(*scalar)),
            Type::Tuple(fields, record) => {
                Self::Tuple(fields.iter().map(|field| Self::assemble(field, next)).collect(), *record)
            }
            Type::Array(item, len) => Self::array((0..*len).map(|_| Self::assemble(item, next))),
        }
    }

    /// Returns the value's type if it is plain data, which is what memory can hold.
    pub fn ty(&self, module: &Module) -> Option<Type> {
        match self {
            Self::Scalar(value) => Some(Type::Scalar(module.ty(*value))),
            Self::Tuple(fields, record) => {
                Some(Type::Tuple(fields.iter().map(|field| field.ty(module)).collect::<Option<_>>()?, *record))
            }
            Self::Array(items, _) => {
                let item = items.first().map_or(Some(Type::UNIT), |item| item.ty(module))?;
                Some(Type::Array(Box::new(item), items.len() as u64))
            }
            Self::Stored(memory) => Some(memory.ty.clone()),
            Self::Field(_) | Self::Ref(_) | Self::Grid(_) | Self::Iter(_) | Self::Stream(_) => None,
            Self::Callable(_) | Self::Absent => None,
        }
    }

    /// Returns the values that this value is made of, or `None` if it is not made of others.
    pub fn parts(&self) -> Option<Rc<[Val]>> {
        match self {
            Self::Tuple(parts, _) | Self::Array(parts, _) => Some(parts.clone()),
            Self::Iter(iter) => Some(iter.parts()),
            Self::Stream(stream) => Some(Rc::new([stream.state.clone()])),
            _ => None,
        }
    }

    /// Returns a value like this one, which has other [parts](Self::parts).
    pub fn with_parts(&self, parts: Rc<[Val]>) -> Self {
        match self {
            Self::Tuple(_, record) => Self::Tuple(parts, *record),
            Self::Array(..) => Self::Array(parts, None),
            Self::Iter(iter) => Self::Iter(Rc::new(iter.with_parts(&parts))),
            Self::Stream(stream) => Self::Stream(Rc::new(Stream { state: parts[0].clone(), ..(**stream).clone() })),
            other => other.clone(),
        }
    }

    /// Returns whether the value is known while the kernel is compiled.
    pub fn is_constant(&self, module: &Module) -> bool {
        match self {
            Self::Scalar(value) => module.as_const(*value).is_some(),
            Self::Tuple(parts, _) | Self::Array(parts, _) => parts.iter().all(|part| part.is_constant(module)),
            Self::Ref(place) => matches!(&**place, Place::Value(value) if value.is_constant(module)),
            Self::Absent => true,
            _ => false,
        }
    }
}

impl From<Value> for Val {
    fn from(value: Value) -> Self {
        Self::Scalar(value)
    }
}

impl Place {
    /// Returns the choice between two places. The payload of a `None` and the item of an empty list are never used, so
    /// such an option is left out.
    pub fn either(condition: Value, options: [Self; 2]) -> Self {
        match options {
            [Self::Value(Val::Absent), other] | [other, Self::Value(Val::Absent)] => other,
            options => Self::Choice(condition, Rc::new(options)),
        }
    }

    /// Returns the place that the reference in this place refers to, or `None` if this place holds no reference.
    pub fn referent(&self) -> Option<Place> {
        match self {
            Self::Value(Val::Ref(place)) => Some((**place).clone()),
            Self::Choice(condition, options) => {
                Some(Self::Choice(*condition, Rc::new([options[0].referent()?, options[1].referent()?])))
            }
            _ => None,
        }
    }

    /// Follows all references, as `.` and `[]` do, and returns the place at their end.
    pub fn auto_deref(self) -> Place {
        self.referent().map_or(self, Self::auto_deref)
    }

    /// Returns the first option of a choice, or the place itself. All the options have one type, so any of them shows
    /// it.
    pub fn any_option(&self) -> &Place {
        match self {
            Self::Choice(_, options) => options[0].any_option(),
            place => place,
        }
    }

    /// Returns the length of the Rust array in this place, if it holds such an array.
    pub fn array_len(&self) -> Option<u64> {
        let of = |memory: &Memory| if let Type::Array(_, len) = memory.ty { Some(len) } else { None };
        match self {
            Self::Value(Val::Array(items, _)) => Some(items.len() as u64),
            Self::Value(Val::Stored(memory)) => of(memory),
            Self::Memory(memory) => of(memory),
            Self::Choice(_, options) => options[0].array_len().filter(|&len| options[1].array_len() == Some(len)),
            Self::Value(_) | Self::Cell(_) => None,
        }
    }

    /// Returns the number of fields of the tuple, the struct or the enum in this place.
    pub fn field_count(&self) -> Option<usize> {
        match self.any_option() {
            Self::Value(Val::Tuple(fields, _)) => Some(fields.len()),
            Self::Memory(Memory { ty: Type::Tuple(fields, _), .. }) => Some(fields.len()),
            Self::Cell(cell) => cell.example().field_count(),
            _ => None,
        }
    }

    /// Returns the description of the struct or the enum in this place.
    pub fn record(&self) -> Option<&'static Record> {
        match self.any_option() {
            Self::Value(Val::Tuple(_, record)) | Self::Memory(Memory { ty: Type::Tuple(_, record), .. }) => *record,
            Self::Cell(cell) => cell.example().record(),
            _ => None,
        }
    }
}

impl Lowerer<'_> {
    /// Returns the value behind any references, as operators and built-in functions see it.
    pub(super) fn data(&mut self, value: Val) -> Flow<Val> {
        match value {
            Val::Ref(_) => self.read(&Place::Value(value).auto_deref()),
            _ => Ok(value),
        }
    }

    /// Returns the number or the `bool` that `value` is or refers to. Any other value is refused.
    pub(super) fn scalar(&mut self, value: Val) -> Flow<Value> {
        match self.data(value)? {
            Val::Scalar(value) => Ok(value),
            _ => Err(self.unsupported("this operation on a value that is not a number")),
        }
    }

    /// Returns the number that each of `values` is or refers to.
    pub(super) fn each_scalar(&mut self, values: &[Val]) -> Flow<Vec<Value>> {
        values.iter().map(|value| self.scalar(value.clone())).collect()
    }

    /// Returns the scalars of an index or a shape, which is `i`, `[i, j, ..]` or a vector.
    pub(super) fn scalars(&mut self, value: Val) -> Flow<Vec<Value>> {
        match self.data(value)? {
            Val::Array(items, _) => self.each_scalar(&items),
            Val::Tuple(fields, Some(Record { components: Some(_), .. })) => self.scalars(fields[0].clone()),
            value => Ok(vec![self.scalar(value)?]),
        }
    }
}
