//! Lets Python's other threads run while this one launches or waits.

/// Calls `work`. If this thread holds Python's global interpreter lock, it releases that meanwhile.
///
/// Taking the lock back can block. So only a public function may call this, and before it has locked anything.
#[inline(always)]
pub(crate) fn without_gil<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(feature = "python")]
    {
        let mut work = Some(work);
        let mut result = None;
        detached(&mut || result = work.take().map(|work| work()));
        result.expect("the work has run")
    }
    #[cfg(not(feature = "python"))]
    work()
}

#[cfg(feature = "python")]
fn detached(work: &mut dyn FnMut()) {
    unsafe extern "C" {
        // PyO3 leaves this out for the stable ABI, but every CPython has it.
        fn PyGILState_Check() -> std::ffi::c_int;
    }

    struct OnThisThread<'a>(&'a mut dyn FnMut());
    // SAFETY: `detach` calls its closure on this thread. It asks for `Send` to keep out Python's objects, of which the runtime
    // uses none.
    unsafe impl Send for OnThisThread<'_> {}

    // SAFETY: any thread may call these two at any time.
    if unsafe { pyo3::ffi::Py_IsInitialized() == 0 || PyGILState_Check() == 0 } {
        return work();
    }
    let work = OnThisThread(work);
    // SAFETY: this thread has just been found to hold the lock.
    unsafe { pyo3::Python::assume_attached() }.detach(move || {
        let work = work;
        (work.0)();
    });
}
