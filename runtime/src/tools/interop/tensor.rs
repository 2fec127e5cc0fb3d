//! Describes an array as other libraries see it: as a tensor of scalars of one type, in which the components of an
//! element are further axes.

use std::any::type_name;

use quadrille_ir::{Components, Scalar, Type};

use crate::base::{Error, Result};
use crate::types::{KernelValue, Layout};

/// The scalar type and the axes of a tensor.
pub(super) struct Tensor {
    pub scalar: Scalar,
    /// The extent of each axis, and its stride in scalars.
    pub axes: Vec<(usize, usize)>,
}

/// The kinds of scalar that DLPack tells apart, besides their sizes.
#[cfg(feature = "dlpack")]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Signed,
    Unsigned,
    Float,
    Bool,
}

impl Tensor {
    /// Returns the tensor of one element, or `None` unless its scalars have one type and form a grid.
    fn of_element(ty: &Type) -> Option<Self> {
        let repeated = |item: &Type, len: usize| {
            let mut inner = Self::of_element(item)?;
            inner.axes.insert(0, (len, item.scalar_count() as usize));
            Some(inner)
        };
        match ty {
            &Type::Scalar(scalar) => Some(Self { scalar, axes: Vec::new() }),
            Type::Array(item, len) => repeated(item, *len as usize),
            Type::Tuple(_, Some(record)) if record.is_enum => None,
            // A matrix is stored by columns, but other libraries index it by row first.
            Type::Tuple(fields, Some(record)) if record.components == Some(Components::Columns) => {
                Self::of_element(&fields[0]).map(|mut matrix| {
                    matrix.axes.swap(0, 1);
                    matrix
                })
            }
            Type::Tuple(fields, _) => match &fields[..] {
                [only] => Self::of_element(only),
                [first, rest @ ..] if rest.iter().all(|field| field == first) => repeated(first, fields.len()),
                _ => None,
            },
        }
    }

    fn of_type<T: KernelValue>() -> Result<Self> {
        Self::of_element(&T::kernel_type()).ok_or_else(|| {
            Error::invalid(format!(
                "an array of {} is no tensor: its elements must be numbers, or vectors, matrices, arrays or structs \
                 whose parts are all alike",
                type_name::<T>()
            ))
        })
    }

    /// Returns the tensor of an array. The array's size must not overflow.
    pub fn new<T: KernelValue, const N: usize>(shape: [usize; N], layout: Layout<N>) -> Result<Self> {
        let element = Self::of_type::<T>()?;
        let layout = layout.checked()?;
        let mut axes = shape.map(|extent| (extent, 0));
        let mut stride = if layout.planar { 1 } else { T::kernel_type().scalar_count() as usize };
        for &axis in layout.order.iter().rev() {
            axes[usize::from(axis)].1 = stride;
            stride = stride.saturating_mul(shape[usize::from(axis)]);
        }
        let plane = if layout.planar { layout.room(stride as u64) as usize } else { 1 };
        let components = element.axes.into_iter().map(|(extent, stride)| (extent, stride * plane));
        Ok(Self { scalar: element.scalar, axes: axes.into_iter().chain(components).collect() })
    }

    #[cfg(feature = "dlpack")]
    pub fn kind(&self) -> Kind {
        match self.scalar {
            Scalar::Bool => Kind::Bool,
            scalar if scalar.is_float() => Kind::Float,
            scalar if scalar.is_signed() => Kind::Signed,
            _ => Kind::Unsigned,
        }
    }

    /// Returns the shape of the `Array<T, N>` that matches another library's tensor, or says why none does. `name` is
    /// that library's name for the tensor's scalar type.
    #[cfg(feature = "dlpack")]
    pub fn array_shape<T: KernelValue, const N: usize>(
        kind: Option<Kind>,
        bytes: u64,
        name: &str,
        shape: &[usize],
    ) -> Result<[usize; N]> {
        let element = Self::of_type::<T>()?;
        let wanted = Self::array_name::<T, N>();
        if (kind, bytes) != (Some(element.kind()), element.scalar.bytes()) {
            return Err(Error::invalid(format!("its type is {name}, and {wanted} needs `{}`", element.scalar)));
        }
        Self::own_shape::<T, N>(shape)
    }

    /// Returns the array's type as messages name it.
    pub fn array_name<T: KernelValue, const N: usize>() -> String {
        format!("an `Array<{}, {N}>`", type_name::<T>())
    }

    /// Returns a tensor's `shape` without its last axes, which must be those of the components of `T`.
    pub fn own_shape<T: KernelValue, const N: usize>(shape: &[usize]) -> Result<[usize; N]> {
        let element = Self::of_type::<T>()?;
        let wanted = Self::array_name::<T, N>();
        let components = || element.axes.iter().map(|axis| axis.0);
        match shape.split_first_chunk() {
            Some((own, rest)) if components().eq(rest.iter().copied()) => Ok(*own),
            _ => {
                let needed: Vec<String> =
                    std::iter::repeat_n("_".to_owned(), N).chain(components().map(|it| it.to_string())).collect();
                let found = shape.len();
                let rank = needed.len();
                Err(Error::invalid(format!(
                    "its shape is {shape:?}, of rank {found}, and {wanted} needs [{}], of rank {rank}",
                    needed.join(", ")
                )))
            }
        }
    }
}
