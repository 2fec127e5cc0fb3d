//! Describes an array as other libraries see it: as a tensor of scalars of one type, in which the components of an
//! element are further axes.

use std::any::type_name;
use std::fmt::Display;

use quadrille_ir::{ArrayLayout, Components, Scalar, Type};

#[cfg(feature = "dlpack")]
use crate::base::{Error, Result};
use crate::types::KernelValue;
#[cfg(feature = "dlpack")]
use crate::types::Layout;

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
    pub fn of_element(ty: &Type) -> Option<Self> {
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

    #[cfg(feature = "dlpack")]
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
    #[cfg(feature = "dlpack")]
    pub fn new<T: KernelValue, const N: usize>(shape: [usize; N], layout: Layout<N>) -> Result<Self> {
        Ok(Self::of_type::<T>()?.in_array(&shape, &layout.checked()?))
    }

    /// Returns the tensor of an array whose elements are each this tensor. The array's size must not overflow.
    pub fn in_array(&self, shape: &[usize], layout: &ArrayLayout) -> Self {
        let scalars = self.axes.iter().map(|axis| axis.0).product();
        let mut axes = strides(shape, layout, if layout.planar { 1 } else { scalars });
        let len = shape.iter().fold(1u64, |len, &extent| len.saturating_mul(extent as u64));
        let plane = if layout.planar { layout.room(len) as usize } else { 1 };
        axes.extend(self.axes.iter().map(|&(extent, stride)| (extent, stride * plane)));
        Self { scalar: self.scalar, axes }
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
        name: &dyn Display,
        shape: &[usize],
    ) -> Result<[usize; N]> {
        let element = Self::of_type::<T>()?;
        let wanted = std::fmt::from_fn(|f| f.write_str(&array_name::<T, N>()));
        if (kind, bytes) != (Some(element.kind()), element.scalar.bytes()) {
            let own = element.scalar;
            let theirs = match element.kind() {
                Kind::Bool => "bool".to_owned(),
                Kind::Signed => format!("int{}", 8 * own.bytes()),
                Kind::Unsigned => format!("uint{}", 8 * own.bytes()),
                Kind::Float => format!("float{}", 8 * own.bytes()),
            };
            return Err(Error::invalid(format!(
                "its type is {name}, and {wanted} needs `{own}`\nhelp: convert it to {theirs}"
            )));
        }
        let components: Vec<usize> = element.axes.iter().map(|axis| axis.0).collect();
        own_shape(shape, &components, &wanted).map_err(Error::invalid)
    }
}

/// Returns the extent and the stride of each axis of an array. `unit` is the stride of its fastest axis.
pub(super) fn strides(shape: &[usize], layout: &ArrayLayout, unit: usize) -> Vec<(usize, usize)> {
    let mut axes: Vec<_> = shape.iter().map(|&extent| (extent, 0)).collect();
    let mut stride = unit;
    for &axis in layout.order.iter().rev() {
        axes[usize::from(axis)].1 = stride;
        stride = stride.saturating_mul(shape[usize::from(axis)]);
    }
    axes
}

/// Returns the array's type as messages name it.
pub(super) fn array_name<T: KernelValue, const N: usize>() -> String {
    format!("an `Array<{}, {N}>`", type_name::<T>())
}

/// Returns a tensor's `shape` without its last axes, which must be the `components` of an element of the array that is
/// `wanted`.
pub(super) fn own_shape<const N: usize>(
    shape: &[usize],
    components: &[usize],
    wanted: &dyn Display,
) -> Result<[usize; N], String> {
    match shape.split_first_chunk() {
        Some((own, rest)) if rest == components => Ok(*own),
        _ => {
            let needed: Vec<String> =
                std::iter::repeat_n("_".to_owned(), N).chain(components.iter().map(|it| it.to_string())).collect();
            let found = shape.len();
            let rank = needed.len();
            Err(format!(
                "its shape is {shape:?}, of rank {found}, and {wanted} needs [{}], of rank {rank}",
                needed.join(", ")
            ))
        }
    }
}
