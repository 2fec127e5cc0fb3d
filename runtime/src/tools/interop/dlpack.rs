//! Shares arrays with NumPy, PyTorch, JAX and others through DLPack, with no copy. Both DLPack's versioned struct and
//! its legacy struct are supported.

use std::ffi::c_void;
use std::fmt;
use std::panic::Location;
use std::ptr::NonNull;

use quadrille_targets::Vendor;

use super::raw::check_address;
use super::tensor::{Kind, Tensor};
use crate::base::{Error, Result};
use crate::launch::{Array, ArrayStorage, Device, Write};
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
/// The flags of a versioned tensor.
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;
/// DLPack's types of device. The last two are host memory that a GPU's driver has pinned.
const CPU: i32 = 1;
const CUDA: i32 = 2;
const VULKAN: i32 = 7;
const ROCM: i32 = 10;
const PINNED: [i32; 2] = [3, 11];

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
pub(super) struct Imported(NonNull<c_void>, Deleter);

impl Imported {
    /// # Safety
    /// The pointer is to a valid struct of that kind, which nothing else deletes. Every version begins with the number, the
    /// context and the deleter.
    pub unsafe fn new(managed: NonNull<c_void>, abi: DlpackAbi) -> Self {
        // SAFETY: as the caller promises.
        Self(managed, unsafe {
            match abi {
                DlpackAbi::Versioned => (*managed.cast::<Versioned>().as_ptr()).deleter,
                DlpackAbi::Legacy => (*managed.cast::<Legacy>().as_ptr()).deleter,
            }
        })
    }
}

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
pub(super) fn place(device: &Device) -> [i32; 2] {
    match device.platform().present_gpu {
        None => [CPU, 0],
        Some((Vendor::Nvidia(_), ordinal)) => [CUDA, ordinal as i32],
        Some((Vendor::Amd, ordinal)) => [ROCM, ordinal as i32],
        Some((Vendor::Vulkan(_), ordinal)) => [VULKAN, ordinal as i32],
    }
}

fn refuse(problem: impl fmt::Display) -> Error {
    Error::invalid(format!("a DLPack tensor cannot be an array: {problem}"))
}

/// Fails for Vulkan, whose addresses mean nothing to another library.
pub(super) fn check_shares(device: &Device) -> Result<()> {
    if place(device)[0] == VULKAN {
        return Err(Error::invalid(format!("{device} cannot share memory through DLPack, so copy the values")));
    }
    Ok(())
}

/// Fails unless a tensor on this type and number of device is in the memory of `device`.
pub(super) fn check_place([kind, number]: [i32; 2], device: &Device) -> Result<()> {
    check_shares(device)?;
    let own = place(device);
    let name = match kind {
        _ if own == [kind, number] || own[0] == CPU && (kind == CPU || PINNED.contains(&kind)) => return Ok(()),
        CPU => "the CPU".to_owned(),
        CUDA => format!("cuda:{number}"),
        ROCM => format!("hip:{number}"),
        _ => format!("device {number} of DLPack's type {kind}"),
    };
    Err(refuse(format!("it is on {name}, and the array's device is {device}")))
}

fn kind_of(tensor: &Tensor) -> (u8, Kind, &'static str) {
    KINDS.into_iter().find(|kind| kind.1 == tensor.kind()).expect("every kind is listed")
}

/// Returns Python's name for the type of a tensor's scalars, such as `float32`.
#[cfg(feature = "python")]
pub(super) fn scalar_name(tensor: &Tensor) -> String {
    let name = kind_of(tensor).2;
    if tensor.kind() == Kind::Bool { name.to_owned() } else { format!("{name}{}", 8 * tensor.scalar.bytes()) }
}

/// Returns a DLPack tensor over an array's `storage`. Its deleter drops `held`, which must keep that memory alive.
pub(super) fn export_tensor<A>(
    held: A,
    storage: &ArrayStorage,
    tensor: &Tensor,
    abi: DlpackAbi,
    is_copy: bool,
) -> NonNull<c_void> {
    let rank = tensor.axes.len();
    let axes = || tensor.axes.iter();
    let numbers: Vec<i64> = axes().map(|axis| axis.0 as i64).chain(axes().map(|axis| axis.1 as i64)).collect();
    let tensor = DlTensor {
        data: if storage.memory.bytes == 0 { 0 } else { storage.memory.address as usize },
        device: place(&storage.device),
        rank: rank as i32,
        code: kind_of(tensor).0,
        bits: 8 * tensor.scalar.bytes() as u8,
        lanes: 1,
        shape: numbers.as_ptr(),
        strides: numbers[rank..].as_ptr(),
        byte_offset: 0,
    };
    let context = std::ptr::null_mut();
    let flags = if is_copy { IS_COPIED } else { 0 };
    match abi {
        DlpackAbi::Versioned => {
            export((held, numbers), |deleter| Versioned { version: [1, 0], context, deleter, flags, tensor })
        }
        DlpackAbi::Legacy => export((held, numbers), |deleter| Legacy { tensor, context, deleter }),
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
    /// If `T` mixes types, the device is Vulkan's, or a fault is pending. The array comes back with the error.
    #[track_caller]
    #[expect(clippy::result_large_err, reason = "the array must not be lost")]
    pub fn into_dlpack(self, abi: DlpackAbi) -> Result<NonNull<c_void>, (Error, Self)> {
        let device = self.device();
        let caller = Location::caller();
        let settled =
            |tensor| device.statistics().wait("`into_dlpack`", caller, || device.backend().sync(None)).map(|()| tensor);
        let saved = check_shares(device)
            .and_then(|()| self.storage.before_write(Write::Unknown("`into_dlpack`", None), caller));
        let tensor = match saved.and_then(|()| Tensor::new::<T, N>(self.shape(), self.layout())).and_then(settled) {
            Ok(tensor) => tensor,
            Err(error) => return Err((error, self)),
        };
        device.backend().export(&self.storage.memory);
        let array = std::sync::Arc::new(self);
        Ok(export_tensor(array.clone(), &array.storage, &tensor, abi, false))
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
        // SAFETY: as the caller promises.
        unsafe { Self::import(device, managed, abi, true) }
    }

    /// Does what [`Array::from_dlpack`] does. Unless the caller `writes` the array, the tensor can be read-only.
    #[track_caller]
    pub(super) unsafe fn import(
        device: &Device,
        managed: NonNull<c_void>,
        abi: DlpackAbi,
        writes: bool,
    ) -> Result<Self> {
        // SAFETY: as the caller promises.
        let (owner, flags, tensor) = unsafe {
            let versioned = managed.cast::<Versioned>().as_ptr();
            let owner = Imported::new(managed, abi);
            match abi {
                DlpackAbi::Legacy => (owner, 0, &managed.cast::<Legacy>().as_ref().tensor),
                _ if (*versioned).version[0] == 1 => (owner, (*versioned).flags, &(*versioned).tensor),
                _ => return Err(refuse(format!("it is of version {}, and only 1 is known", (*versioned).version[0]))),
            }
        };
        if writes && flags & READ_ONLY != 0 {
            return Err(refuse("it is read-only"));
        }
        check_place(tensor.device, device)?;
        // SAFETY: as the caller promises.
        let (shape, layout) = unsafe { tensor.arrangement::<T, N>() }.map_err(refuse)?;
        let address = (tensor.data as u64).wrapping_add(tensor.byte_offset);
        if !shape.contains(&0) {
            check_address::<T>(address).map_err(refuse)?;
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
        let name = fmt::from_fn(|f| match (kind, self.code, self.lanes) {
            (Some((.., name)), ..) => write!(f, "{name}{}", self.bits),
            (None, 4, 1) => write!(f, "bfloat{}", self.bits),
            (None, 5, 1) => write!(f, "complex{}", self.bits),
            (None, code, lanes) => write!(f, "code {code}, of {lanes} x {} bits", self.bits),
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
            "with the shape {extents:?} and the strides {strides:?}, it has gaps or repeats, or the components of an element \
             are not side by side and in Quadrille's order\nhelp: pass a row-major copy, as `numpy.ascontiguousarray` or \
             PyTorch's `contiguous` makes\nhelp: a matrix is stored by columns, so its two axes must be swapped in memory"
        )))
    }
}
