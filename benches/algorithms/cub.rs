//! Calls the library that is built from `cub.cu`. A failed call panics.

use std::ffi::{CString, c_char, c_int};
use std::path::Path;

use libloading::{Library, Symbol};

pub struct Cub(Library);

impl Cub {
    pub fn load(file: &Path) -> Self {
        // SAFETY: loading the library runs only the initialisers of CUDA's runtime.
        Self(unsafe { Library::new(file) }.expect("CUB's library loads"))
    }

    /// Returns a function of the library. `F` must be the type that `cub.cu` gives it.
    unsafe fn function<F>(&self, name: &str) -> Symbol<'_, F> {
        // SAFETY: as the caller promises.
        unsafe { self.0.get(name) }.expect("CUB's library has the function")
    }

    /// Uploads the inputs, which have one length.
    pub fn prepare(&self, words: &[u32], floats: &[f32], flags: &[bool]) {
        type Prepare = unsafe extern "C" fn(*const u32, *const f32, *const bool, c_int) -> c_int;
        let len = words.len().min(floats.len()).min(flags.len()).try_into().unwrap();
        // SAFETY: each slice has that many elements.
        let status =
            unsafe { self.function::<Prepare>("prepare")(words.as_ptr(), floats.as_ptr(), flags.as_ptr(), len) };
        assert_eq!(status, 0);
    }

    /// Returns the seconds that the algorithm of this name takes.
    pub fn seconds(&self, name: &str) -> quadrille::Result<f64> {
        let name = CString::new(name).unwrap();
        let succeeds = |status: c_int| {
            assert_eq!(status, 0);
            Ok(())
        };
        // SAFETY: these are their types, and the name ends in a NUL.
        unsafe {
            let enqueue = self.function::<unsafe extern "C" fn(*const c_char) -> c_int>("enqueue");
            let finish = self.function::<unsafe extern "C" fn() -> c_int>("finish");
            crate::timing::seconds(|| succeeds(enqueue(name.as_ptr())), || succeeds(finish()))
        }
    }

    /// Returns the first `len` words of the latest result.
    pub fn result(&self, len: usize) -> Vec<u32> {
        type Read = unsafe extern "C" fn(*mut u32, c_int) -> c_int;
        let mut words = vec![0; len];
        // SAFETY: the vector has room, and CUDA refuses to read past the result.
        assert_eq!(unsafe { self.function::<Read>("result")(words.as_mut_ptr(), len.try_into().unwrap()) }, 0);
        words
    }
}
