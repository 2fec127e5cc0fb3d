//! Launches a kernel that returns a value, and brings the value to the host.
//!
//! The kernel gets one more argument than it declares: an array with no axes, in which lowering stores the value. The
//! launch is followed by a read of that array, so streams, graphs and faults treat the two as they always do.

use crate::base::{Caller, Result, waits, without_gil};
use crate::compile::Kernel;
use crate::launch::array::Elements;
use crate::launch::{Arguments, Array, Launcher, launch};
use crate::types::{KernelValue, Placeholder};

/// What messages and profiles call the wait.
const CALL: &str = "a kernel that returns a value";

/// Calls a kernel that returns a `T`, and waits for that. A launcher that runs nothing gives a `T` of zeros.
///
/// # Errors
/// If the kernel is refused or faults, or if waits are forbidden.
#[track_caller]
pub fn launch_for_value<T: KernelValue>(on: &impl Launcher, kernel: &Kernel, arguments: Arguments<'_>) -> Result<T> {
    let caller = arguments.caller;
    let Some((device, _)) = on.destination() else {
        return launch_into(&Array::<T, 0>::placeholder(), on, kernel, arguments).map(|()| T::zeros());
    };
    // A call that may not wait must not run the kernel either.
    waits::allowed(CALL, caller)?;
    let result = Array::<T, 0>::zeros(device, [])?;
    launch_into(&result, on, kernel, arguments)?;
    Ok(without_gil(|| read(&result, CALL, caller))?[0])
}

/// Waits for the elements of an array that a launch has been given besides its declared arguments.
pub(super) fn read<T: KernelValue, const N: usize>(
    array: &Array<T, N>,
    call: &'static str,
    caller: Caller,
) -> Result<Vec<T>> {
    let device = &array.storage.device;
    let elements = Elements::<T, N>::new(array.layout(), array.shape);
    // SAFETY: the memory is the back end's, and is borrowed.
    device.statistics().wait(call, caller, || unsafe { elements.download(device.backend(), &array.storage.memory) })
}

fn launch_into<'a, T: KernelValue>(
    result: &'a Array<T, 0>,
    on: &impl Launcher,
    kernel: &Kernel,
    mut arguments: Arguments<'a>,
) -> Result<()> {
    arguments.add_array(T::kernel_type, &result.storage, [], true);
    launch(on, kernel, &mut arguments)
}
