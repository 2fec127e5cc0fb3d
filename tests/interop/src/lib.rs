//! What `test_numpy.py` calls. Each function gives null, or the text of an error.

pub mod state;

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{NonNull, null};

use quadrille::prelude::*;
use quadrille::{DlpackAbi, Layout, Result};

use self::state::State;

fn report(work: impl FnOnce(&Device) -> Result<()>) -> *const c_char {
    let outcome = Device::open("cpu").and_then(|device| work(&device));
    outcome
        .map_or_else(|error| CString::new(error.to_string()).unwrap_or_default().into_raw().cast_const(), |()| null())
}

fn abi(versioned: bool) -> DlpackAbi {
    if versioned { DlpackAbi::Versioned } else { DlpackAbi::Legacy }
}

/// Adds `10 * row + column` to each entry.
#[kernel]
pub fn add_indices(x: &mut Array<f32, 2>) {
    for [i, j] in ndrange(x.shape()) {
        x[[i, j]] += (10 * i + j) as f32;
    }
}

/// Launches [`add_indices`] on a tensor.
///
/// # Safety
/// As [`Array::from_dlpack`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn add_in_place(tensor: NonNull<c_void>, versioned: bool) -> *const c_char {
    // SAFETY: as the caller promises.
    report(|device| add_indices(device, &mut unsafe { Array::from_dlpack(device, tensor, abi(versioned)) }?))
}

/// Gives 2 x 3 matrices in an array of 4 x 5, each entry of which spells its four indices.
#[unsafe(no_mangle)]
pub extern "C" fn make_matrices(tensor: &mut Option<NonNull<c_void>>, versioned: bool, planar: bool) -> *const c_char {
    report(|device| {
        let layout = if planar { Layout::column_major().planar() } else { Layout::row_major() };
        let matrix = |k: usize| {
            Matrix::<f32, 2, 3>::from_fn(|row, column| (k / 5 * 1000 + k % 5 * 100 + row * 10 + column) as f32)
        };
        let mut array = Array::zeros_with_layout(device, [4, 5], layout)?;
        array.copy_from_slice(&Vec::from_iter((0..20).map(matrix)))?;
        *tensor = Some(array.into_dlpack(abi(versioned)).map_err(|failed| failed.0)?);
        Ok(())
    })
}

/// Loads a file as the array that `kind` names, and saves it again.
///
/// # Safety
/// All three are C strings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn copy_file(kind: *const c_char, from: *const c_char, to: *const c_char) -> *const c_char {
    // SAFETY: as the caller promises.
    let [kind, from, to] = [kind, from, to].map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy());
    macro_rules! kinds {
        ($device:ident: $($ty:ident $rank:literal),*) => {
            match &*kind {
                $(concat!(stringify!($ty), " ", $rank) => Array::<$ty, $rank>::load_npy($device, &*from)?.save_npy(&*to),)*
                _ => unreachable!("the test names a kind that is listed"),
            }
        };
    }
    report(
        |device| kinds!(device: bool 3, u8 3, i16 3, i32 3, u64 3, f16 3, f32 3, f64 3, f64 0, f32 1, f32 2, f64 1, f16 1, usize 1, i32 1, bool 1, Vec3 1, Mat3 1),
    )
}

/// Saves [`State::example`], or with `from` the state that loads from that file.
///
/// # Safety
/// `to` is a C string, and so is `from` unless it is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn copy_state(from: *const c_char, to: *const c_char) -> *const c_char {
    // SAFETY: as the caller promises.
    let path = |text| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned();
    report(|device| {
        if from.is_null() {
            return State::example(device)?.save_npz(path(to));
        }
        let mut state = State::blank(device, Layout::column_major().planar())?;
        state.load_npz(path(from))?;
        state.save_npz(path(to))
    })
}
