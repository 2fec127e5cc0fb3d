//! Describes a struct, an enum or a tuple as one of NumPy's structured types, and matches a file's type with it.
//!
//! | Rust | Fields in the file |
//! |---|---|
//! | `struct Body { mass: f32, position: Vec3 }` | `mass`, and `position` of shape `(3,)` |
//! | `(u8, f32)` | `0` and `1` |
//! | `Option<f32>` | `is_some` and `value` |
//! | `enum Shape { Point, Square { side: f32 } }` | `tag`, which counts the variants from 0, and `Square`, which has `side` |
//! | `[(u8, f32); 4]` | `items` of shape `(4,)` |
//!
//! A scalar's *number* is its position among the scalars of the whole element, in the order of declaration.

use quadrille_ir::{Record, Scalar, Type};

use super::super::tensor::Tensor;
use super::Problem;
use super::header::Dtype;
use super::source::Stored;
use super::walk::Walk;

/// The most bytes that an item of a file can have, beyond [`MAX_BYTES_PER_SCALAR`]. Padding could otherwise claim any
/// amount of memory.
const MAX_PADDING: usize = 4096;
const MAX_BYTES_PER_SCALAR: usize = 64;

/// The type of a field, without its axes.
pub(super) enum Item {
    Scalar(Scalar),
    /// The tag of an enum that has so many variants.
    Tag(Scalar, usize),
    Struct(Vec<Member>),
}

/// A field of a struct.
pub(super) struct Member {
    name: String,
    /// The number of its first scalar, counted from the struct's first.
    first: usize,
    /// The extent of each axis, and its stride in numbers.
    axes: Vec<(usize, usize)>,
    item: Item,
}

/// One scalar of every item of a file.
pub(super) struct Column {
    pub stored: Stored,
    /// Its first byte in an item of the file.
    pub offset: usize,
    pub number: usize,
    /// The path of its field, such as `pose.angle`.
    pub path: String,
    /// The number of variants, if it is the tag of an enum.
    pub variants: Option<usize>,
}

/// The columns of a file, in the file's order.
#[derive(Default)]
pub(super) struct Columns {
    pub list: Vec<Column>,
    /// The size of an item, with its padding.
    pub item_bytes: usize,
}

/// Returns whether `ty` has a struct with named fields in it. The library's vectors, matrices and rotations count as
/// plain numbers.
pub(super) fn has_names(ty: &Type) -> bool {
    let is_named = |record: &Record| {
        !record.module.starts_with("quadrille::linalg")
            && record.variants[0].fields.first().is_some_and(|it| *it != "0")
    };
    match ty {
        Type::Scalar(_) => false,
        Type::Array(item, _) => has_names(item),
        Type::Tuple(fields, record) => record.is_some_and(is_named) || fields.iter().any(has_names),
    }
}

impl Member {
    fn new(name: &str, first: usize, ty: &Type) -> Self {
        let member = |axes, item| Self { name: name.to_owned(), first, axes, item };
        match (Tensor::of_element(ty).filter(|_| !has_names(ty)), ty) {
            (Some(tensor), _) => member(tensor.axes, Item::Scalar(tensor.scalar)),
            (None, Type::Array(item, len)) => {
                let mut inner = Self::new(name, first, item);
                inner.axes.insert(0, (*len as usize, item.scalar_count() as usize));
                inner
            }
            (None, _) => member(Vec::new(), Item::of(ty)),
        }
    }

    /// Returns the members for fields of these names and types, without those that hold nothing.
    fn all<'a>(
        names: impl IntoIterator<Item = impl AsRef<str>>,
        types: impl IntoIterator<Item = &'a Type>,
    ) -> Vec<Self> {
        let mut members = Vec::new();
        let mut first = 0;
        for (name, ty) in names.into_iter().zip(types).filter(|(_, ty)| ty.scalar_count() > 0) {
            members.push(Self::new(name.as_ref(), first, ty));
            first += ty.scalar_count() as usize;
        }
        members
    }

    fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.0).collect()
    }

    /// Returns the number of the first scalar of each of its items, in C order.
    fn starts(&self) -> impl Iterator<Item = usize> {
        let mut walk = Walk::new(self.axes.iter().copied(), 1);
        walk.offsets(walk.len()).into_iter().map(|offset| self.first + offset)
    }
}

impl Item {
    /// Returns the struct that stands for `ty`.
    pub fn of(ty: &Type) -> Self {
        Self::Struct(match ty {
            Type::Tuple(fields, None) => Member::all((0..).map(|k: usize| k.to_string()), fields),
            Type::Tuple(fields, Some(record)) if *record == Record::OPTION => Member::all(["is_some", "value"], fields),
            Type::Tuple(fields, Some(record)) if record.is_enum => Self::variants(fields, record),
            Type::Tuple(fields, Some(record)) => Member::all(record.variants[0].fields, fields),
            _ => Member::all(["items"], [ty]),
        })
    }

    /// Returns the tag of an enum, and a struct for each variant that holds anything.
    fn variants(fields: &[Type], record: &Record) -> Vec<Member> {
        let member = |name: &str, first, item| Member { name: name.to_owned(), first, axes: Vec::new(), item };
        let mut members = vec![member("tag", 0, Self::Tag(record.tag(), record.variants.len()))];
        for (k, variant) in record.variants.iter().enumerate() {
            let positions = record.fields(k);
            let first = fields[..positions.start].iter().map(Type::scalar_count).sum::<u64>() as usize;
            let own = Member::all(variant.fields, &fields[positions]);
            members.extend((!own.is_empty()).then(|| member(variant.name, first, Self::Struct(own))));
        }
        members
    }

    /// Returns the numbers of the scalars, in the order that a file gets them.
    pub fn numbers(&self) -> Vec<usize> {
        let Self::Struct(members) = self else { return vec![0] };
        let mut numbers = Vec::new();
        for member in members {
            let inner = member.item.numbers();
            member.starts().for_each(|start| numbers.extend(inner.iter().map(|number| start + number)));
        }
        numbers
    }

    /// Returns the type that a file gets.
    pub fn dtype(&self) -> Dtype {
        match self {
            &(Self::Scalar(scalar) | Self::Tag(scalar, _)) => Dtype::of(scalar),
            Self::Struct(members) => {
                Dtype::Structured(members.iter().map(|it| (it.name.clone(), it.item.dtype(), it.shape())).collect())
            }
        }
    }
}

impl Columns {
    /// Matches the fields of a file's type with those of `item` by their names. Their order can differ.
    pub fn new(item: &Item, dtype: &Dtype) -> Result<Self, Problem> {
        let mut columns = Self::default();
        columns.add(item, dtype, 0, "")?;
        Ok(columns)
    }

    /// Adds the columns of the field at `path`, whose first scalar has this `number`.
    fn add(&mut self, item: &Item, dtype: &Dtype, number: usize, path: &str) -> Result<(), Problem> {
        let (scalar, variants) = match (item, dtype) {
            (&Item::Scalar(scalar), _) => (scalar, None),
            (&Item::Tag(scalar, variants), _) => (scalar, Some(variants)),
            (Item::Struct(members), Dtype::Structured(fields)) => {
                return self.add_struct(members, fields, number, path);
            }
            (Item::Struct(_), Dtype::Plain(code)) => {
                let whose = if path.is_empty() { "its elements are".to_owned() } else { format!("its `{path}` is") };
                let found = code.escape_debug();
                return Err(format!("{whose} of type `{found}`, and must have the fields {}", item.dtype()).into());
            }
        };
        let stored = Stored::new(dtype, scalar, &format!("the type of its `{path}`"), "the element")?;
        let offset = self.item_bytes;
        self.item_bytes += stored.size();
        self.list.push(Column { stored, offset, number, path: path.to_owned(), variants });
        Ok(())
    }

    fn add_struct(
        &mut self,
        members: &[Member],
        fields: &[(String, Dtype, Vec<usize>)],
        number: usize,
        path: &str,
    ) -> Result<(), Problem> {
        let path_of = |name: &str| format!("{path}{}{}", if path.is_empty() { "" } else { "." }, name.escape_debug());
        for Member { name, .. } in members {
            match fields.iter().filter(|field| field.0 == *name).count() {
                1 => {}
                0 => return Err(format!("its elements lack the field `{}`", path_of(name)).into()),
                _ => return Err(format!("its elements have the field `{}` twice", path_of(name)).into()),
            }
        }
        for (name, dtype, shape) in fields {
            if name.is_empty() && shape.is_empty() {
                self.add_padding(dtype)?;
                continue;
            }
            let path = path_of(name);
            let member = members.iter().find(|member| member.name == *name);
            let member =
                member.ok_or_else(|| format!("its elements have a field `{path}`, which the Rust type lacks"))?;
            if *shape != member.shape() {
                return Err(format!("its `{path}` has the shape {shape:?}, and needs {:?}", member.shape()).into());
            }
            for start in member.starts() {
                self.add(&member.item, dtype, number + start, &path)?;
            }
        }
        Ok(())
    }

    fn add_padding(&mut self, dtype: &Dtype) -> Result<(), Problem> {
        let code = if let Dtype::Plain(code) = dtype { code.strip_prefix("|V") } else { None };
        let end = code.and_then(|bytes| self.item_bytes.checked_add(bytes.parse().ok()?));
        let most = MAX_PADDING + MAX_BYTES_PER_SCALAR * self.list.len();
        self.item_bytes = end.filter(|&end| end <= most).ok_or("its type has padding that is damaged or too long")?;
        Ok(())
    }
}
