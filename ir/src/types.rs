//! The types of the language's values, and how they lie in memory.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Record, Scalar, limits};

/// The type of a value in a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// A number or a `bool`.
    Scalar(Scalar),
    /// A tuple, a struct or an enum. In memory its fields lie in order of descending alignment.
    Tuple(Vec<Type>, Option<&'static Record>),
    /// `[T; N]`
    Array(Box<Type>, u64),
}

/// The scalars of a type that differ only by array indices: `[(f32, i32); 4]` has two channels.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Channel {
    /// The type of each scalar.
    pub ty: Scalar,
    /// The byte offset of the first scalar.
    pub offset: u64,
    /// The length and the byte stride of each array around the scalars, outermost first.
    pub axes: Vec<(u64, u64)>,
}

impl Type {
    /// `()`
    pub const UNIT: Self = Self::Tuple(Vec::new(), None);

    /// Returns the size in bytes.
    pub fn size(&self) -> u64 {
        match self {
            Self::Scalar(ty) => ty.bytes(),
            Self::Tuple(fields, _) => fields.iter().map(Self::size).sum::<u64>().next_multiple_of(self.align()),
            Self::Array(item, len) => item.size() * len,
        }
    }

    /// Returns the alignment in bytes.
    pub fn align(&self) -> u64 {
        match self {
            Self::Scalar(ty) => ty.bytes(),
            Self::Tuple(fields, _) => fields.iter().map(Self::align).max().unwrap_or(1),
            Self::Array(item, _) => item.align(),
        }
    }

    /// Returns how many scalars a value of this type holds.
    pub fn scalar_count(&self) -> u64 {
        match self {
            Self::Scalar(_) => 1,
            Self::Tuple(fields, _) => fields.iter().map(Self::scalar_count).sum(),
            Self::Array(item, len) => item.scalar_count() * len,
        }
    }

    /// Returns the length of [`Type::channels`].
    pub fn channel_count(&self) -> usize {
        match self {
            Self::Scalar(_) => 1,
            Self::Tuple(fields, _) => fields.iter().map(Self::channel_count).sum(),
            Self::Array(item, _) => item.channel_count(),
        }
    }

    /// Returns whether it is an enum, or has one in it.
    pub fn has_enum(&self) -> bool {
        match self {
            Self::Scalar(_) => false,
            Self::Tuple(fields, record) => {
                record.is_some_and(|record| record.is_enum) || fields.iter().any(Self::has_enum)
            }
            Self::Array(item, _) => item.has_enum(),
        }
    }

    /// Returns whether any of its scalars is a float.
    pub fn has_floats(&self) -> bool {
        self.channels().iter().any(|channel| channel.ty.is_float())
    }

    /// Returns the type's channels, in the order of declaration.
    pub fn channels(&self) -> Vec<Channel> {
        let mut channels = Vec::new();
        self.walk(0, &mut Vec::new(), false, &mut |ty, offset, axes| {
            channels.push(Channel { ty, offset, axes: axes.to_vec() });
        });
        channels
    }

    /// Returns the type and byte offset of each scalar, in the order of declaration.
    pub fn scalars(&self) -> Vec<(Scalar, u64)> {
        let mut scalars = Vec::new();
        self.walk(0, &mut Vec::new(), true, &mut |ty, offset, _| scalars.push((ty, offset)));
        scalars
    }

    /// Calls `visit` with the type, the byte offset and the enclosing axes of each scalar. Without `every_item`, it
    /// visits only the first item of each array.
    fn walk(
        &self,
        offset: u64,
        axes: &mut Vec<(u64, u64)>,
        every_item: bool,
        visit: &mut impl FnMut(Scalar, u64, &[(u64, u64)]),
    ) {
        match self {
            Self::Scalar(ty) => visit(*ty, offset, axes),
            Self::Tuple(fields, _) => {
                let mut order: Vec<usize> = (0..fields.len()).collect();
                let mut offsets = vec![0; fields.len()];
                order.sort_by_cached_key(|&k| std::cmp::Reverse(fields[k].align()));
                order.into_iter().fold(offset, |next, k| {
                    offsets[k] = next;
                    next + fields[k].size()
                });
                fields.iter().zip(offsets).for_each(|(field, offset)| field.walk(offset, axes, every_item, visit));
            }
            Self::Array(item, len) => {
                let stride = item.size();
                axes.push((*len, stride));
                for k in 0..if every_item { *len } else { 1 } {
                    item.walk(offset + k * stride, axes, every_item, visit);
                }
                axes.pop();
            }
        }
    }
}

/// How the elements of a device array lie in memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ArrayLayout {
    /// The axes, from the slowest in memory to the fastest.
    pub order: SmallVec<[u8; limits::RANK]>,
    /// Whether each scalar of the element type has a plane of its own. The plane of the scalar at
    /// byte `k` of an element starts at byte `k * room(len)`.
    pub planar: bool,
}

impl ArrayLayout {
    /// A plane has room for an odd multiple of this many scalars. Otherwise planes whose size is a power of two, which
    /// a loop streams through side by side, would all fall in one set of each cache.
    pub(crate) const PLANE_STEP: u64 = 16;

    /// Returns how many elements an array of `len` elements has room for. The result saturates.
    pub fn room(&self, len: u64) -> u64 {
        if self.planar { (len.div_ceil(Self::PLANE_STEP) | 1).saturating_mul(Self::PLANE_STEP) } else { len }
    }
}
