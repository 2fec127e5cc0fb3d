//! Shares arrays with NumPy, PyTorch, JAX and others through DLPack, with no copy. Both DLPack's versioned struct and
//! its legacy struct are supported.

use std::ffi::c_void;
use std::panic::Location;
use std::ptr::NonNull;

use super::raw::check_address;
use super::tensor::{Kind, Tensor};
use crate::base::{Error, Result};
use crate::launch::{Array, Device, Write};
use crate::types::{KernelValue, Layout};

/// Says which of DLPack's two structs a pointer points to. Needs the feature `dlpack`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DlpackAbi {
    /// `DLManagedTensorVersioned`, of version 1. Its Python capsule is named `dltensor_versioned`.
    Versioned,
    /// `DLManagedTensor`. Its capsule is named `dltensor`.
    Legacy,
}

/// DLPack's code and name for each kind of scalar.
const KINDS: [(u8, Kind, &str); 4] =
    [(0, Kind::Signed, "int"), (1, Kind::Unsigned, "uint"), (2, Kind::Float, "float"), (6, Kind::Bool, "bool")];
const READ_ONLY: u64 = 1;

/// DLPack's `DLTensor`.
#[repr(C)]
struct DlTensor {
    data: usize,
    /// The type of device, and its number.
    device: [i32; 2],
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// The strides, counted in scalars. Null stands for row-major order.
    strides: *const i64,
    byte_offset: u64,
}

type Deleter = Option<unsafe extern "C" fn(*mut c_void)>;

/// DLPack's `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Deleter,
    flags: u64,
    tensor: DlTensor,
}

/// DLPack's `DLManagedTensor`.
#[repr(C)]
struct Legacy {
    tensor: DlTensor,
    context: *mut c_void,
    deleter: Deleter,
}

/// The struct that a consumer is given a pointer to, followed by the array and the numbers that the struct points at.
#[repr(C)]
struct Exported<Head, A> {
    head: Head,
    _held: (A, Vec<i64>),
}

unsafe extern "C" fn delete<Head, A>(exported: *mut c_void) {
    // SAFETY: DLPack calls it once, with the pointer that `export` gave.
    drop(unsafe { Box::from_raw(exported.cast::<Exported<Head, A>>()) });
}

/// Moves an exported tensor to the heap, and returns the pointer that its deleter frees.
fn export<Head, A>(held: (A, Vec<i64>), head: impl FnOnce(Deleter) -> Head) -> NonNull<c_void> {
    NonNull::from(Box::leak(Box::new(Exported { head: head(Some(delete::<Head, A>)), _held: held }))).cast()
}

/// A producer's tensor, whose deleter is called when this value is dropped.
struct Imported(NonNull<c_void>, Deleter);

// SAFETY: DLPack lets any thread call the deleter, and nothing else is done with it.
unsafe impl Send for Imported {}
// SAFETY: as above.
unsafe impl Sync for Imported {}

impl Drop for Imported {
    fn drop(&mut self) {
        // SAFETY: the tensor is this value's own.
        self.1.into_iter().for_each(|delete| unsafe { delete(self.0.as_ptr()) });
    }
}

/// Returns DLPack's type of device, and the device's number.
fn place(device: &Device) -> [i32; 2] {
    match device.platform().present_gpu {
        None => [1, 0],
        Some((quadrille_codegen::Vendor::Nvidia(_), ordinal)) => [2, ordinal as i32],
        Some((quadrille_codegen::Vendor::Amd, ordinal)) => [10, ordinal as i32],
    }
}

impl<T: KernelValue, const N: usize> Array<T, N> {
    /// Waits for the device, and hands the array over as a DLPack tensor, with no copy. Its deleter drops the array.
    /// Needs the feature `dlpack`.
    ///
    /// The consumer may call the deleter with work still enqueued. So on a GPU the memory is reused only after the
    /// next sync or read, which then also waits for the streams of other libraries.
    ///
    /// The components of a vector, a matrix or the like are further axes.
    ///
    /// # Errors
    /// If `T` mixes types, or a fault is pending. The array comes back with the error.
    #[track_caller]
    #[expect(clippy::result_large_err, reason = "the array must not be lost")]
    pub fn into_dlpack(self, abi: DlpackAbi) -> Result<NonNull<c_void>, (Error, Self)> {
        let device = self.device();
        let caller = Location::caller();
        let settled =
            |tensor| device.statistics().wait("`into_dlpack`", caller, || device.backend().sync(None)).map(|()| tensor);
        let saved = self.storage.before_write(Write::Unknown("`into_dlpack`", None), caller);
        let tensor = match saved.and_then(|()| Tensor::new::<T, N>(self.shape(), self.layout())).and_then(settled) {
            Ok(tensor) => tensor,
            Err(error) => return Err((error, self)),
        };
        device.backend().export(&self.storage.memory);
        let rank = tensor.axes.len();
        let axes = || tensor.axes.iter();
        let numbers: Vec<i64> = axes().map(|axis| axis.0 as i64).chain(axes().map(|axis| axis.1 as i64)).collect();
        let tensor = DlTensor {
            data: if self.storage.memory.bytes == 0 { 0 } else { self.storage.memory.address as usize },
            device: place(device),
            rank: rank as i32,
            code: KINDS.into_iter().find(|kind| kind.1 == tensor.kind()).map_or(0, |kind| kind.0),
            bits: 8 * tensor.scalar.bytes() as u8,
            lanes: 1,
            shape: numbers.as_ptr(),
            strides: numbers[rank..].as_ptr(),
            byte_offset: 0,
        };
        let context = std::ptr::null_mut();
        Ok(match abi {
            DlpackAbi::Versioned => {
                export((self, numbers), |deleter| Versioned { version: [1, 0], context, deleter, flags: 0, tensor })
            }
            DlpackAbi::Legacy => export((self, numbers), |deleter| Legacy { tensor, context, deleter }),
        })
    }

    /// Makes an array over a DLPack tensor's memory, with no copy. Needs the feature `dlpack`.
    ///
    /// The array takes the tensor over. The deleter is called when [`Array::from_raw`] would drop an owner, or at once
    /// on an error.
    ///
    /// # Errors
    /// If its device, type or shape does not suit, it is read-only, or it has gaps. Its axes may be in any order.
    ///
    /// # Safety
    /// The pointer is to a valid struct of that kind, which is not used again. The rest is as for [`Array::from_raw`].
    #[track_caller]
    pub unsafe fn from_dlpack(device: &Device, managed: NonNull<c_void>, abi: DlpackAbi) -> Result<Self> {
        let refuse =
            |problem: &dyn std::fmt::Display| Error::invalid(format!("a DLPack tensor cannot be an array: {problem}"));
        // SAFETY: as the caller promises. Every version begins with the number, the context and the deleter.
        let (owner, flags, tensor) = unsafe {
            let versioned = managed.cast::<Versioned>().as_ptr();
            let legacy = managed.cast::<Legacy>().as_ptr();
            let owner =
                Imported(managed, if abi == DlpackAbi::Legacy { (*legacy).deleter } else { (*versioned).deleter });
            match abi {
                DlpackAbi::Legacy => (owner, 0, &(*legacy).tensor),
                _ if (*versioned).version[0] == 1 => (owner, (*versioned).flags, &(*versioned).tensor),
                _ => return Err(refuse(&format!("it is of version {}, and only 1 is known", (*versioned).version[0]))),
            }
        };
        if flags & READ_ONLY != 0 {
            return Err(refuse(&"it is read-only"));
        }
        if tensor.device != place(device) {
            let [kind, number] = tensor.device;
            let [own_kind, own] = place(device);
            return Err(refuse(&format!(
                "it is on device {number} of type {kind}, and {device} is device {own} of type {own_kind}"
            )));
        }
        // SAFETY: as the caller promises.
        let (shape, layout) = unsafe { tensor.arrangement::<T, N>() }.map_err(|error| refuse(&error))?;
        let address = (tensor.data as u64).wrapping_add(tensor.byte_offset);
        if !shape.contains(&0) {
            check_address::<T>(address).map_err(|error| refuse(&error))?;
        }
        // SAFETY: as the caller promises, and the tensor lies as the layout says.
        unsafe { Self::from_raw(device, address, shape, layout, owner) }
    }
}

impl DlTensor {
    /// Returns the shape and the layout of the array that the tensor describes. The tensor's pointers must be valid.
    unsafe fn arrangement<T: KernelValue, const N: usize>(&self) -> Result<([usize; N], Layout<N>)> {
        let list = |start: *const i64| match self.rank {
            // SAFETY: as the caller promises.
            1.. if !start.is_null() => Some(unsafe { std::slice::from_raw_parts(start, self.rank as usize) }),
            _ => None,
        };
        let extents: Vec<usize> = list(self.shape).unwrap_or_default().iter().map(|&extent| extent as usize).collect();
        let kind = KINDS.into_iter().find(|kind| (kind.0, 1) == (self.code, self.lanes) && self.bits.is_multiple_of(8));
        let name = kind.map_or(format!("code {}, of {} x {} bits", self.code, self.lanes, self.bits), |kind| {
            format!("{}{}", kind.2, self.bits)
        });
        let shape = Tensor::array_shape::<T, N>(kind.map(|kind| kind.1), u64::from(self.bits / 8), &name, &extents)?;
        let row_major =
            |axis: usize| extents[axis + 1..].iter().fold(1i64, |stride, &extent| stride.wrapping_mul(extent as i64));
        let strides = list(self.strides).map_or_else(|| (0..extents.len()).map(row_major).collect(), <[i64]>::to_vec);
        let mut order: [usize; N] = std::array::from_fn(|axis| axis);
        order.sort_by_key(|&axis| std::cmp::Reverse(strides[axis]));
        for layout in [Layout::row_major(), Layout::axis_order(order)] {
            let axes = Tensor::new::<T, N>(shape, layout)?.axes;
            if shape.contains(&0)
                || axes.iter().zip(&strides).all(|(own, &stride)| own.0 == 1 || own.1 as i64 == stride)
            {
                return Ok((shape, layout));
            }
        }
        Err(Error::invalid(format!(
            "with the shape {extents:?} and the strides {strides:?}, it has gaps or repeats, or its components are not \
             in Quadrille's order, which for a matrix is by columns\nhelp: pass a contiguous copy"
        )))
    }
}
