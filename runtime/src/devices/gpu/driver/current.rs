//! The thread's current GPU. A driver keeps one for each thread, and every library in the process shares that.
//! So the GPU is made current only for as long as it is called, and the one before is then put back.

use std::ffi::c_int;

use super::{Driver, Handle, VendorDevice};
use crate::base::Result;

/// Keeps a GPU current on this thread until it is dropped.
pub(in crate::devices::gpu) struct Current<'d> {
    driver: &'d Driver,
    /// The context or the device that was current before, unless that was the same.
    previous: Option<usize>,
}

impl Driver {
    /// Makes the GPU current. Every call does so for itself, so a caller needs this only to save many calls that
    /// switch, or for code that calls the driver itself.
    pub fn make_current(&self) -> Result<Current<'_>> {
        let own = match &self.vendor {
            VendorDevice::Cuda(context) => context.handle.0,
            &VendorDevice::Hip(device) => device as usize,
        };
        let previous = self.current();
        if previous == Some(own) {
            return Ok(Current { driver: self, previous: None });
        }
        match self.set_current(own) {
            Some(0) | None => Ok(Current { driver: self, previous }),
            Some(status) => Err(self.failure("making the GPU current", status)),
        }
    }

    fn current(&self) -> Option<usize> {
        let mut context = Handle::default();
        let mut device = 0;
        // SAFETY: each pointer is to a live value of the function's type.
        unsafe {
            match self.vendor {
                VendorDevice::Cuda(_) => (self.api.cuda_get_context.1?(&raw mut context) == 0).then_some(context.0),
                VendorDevice::Hip(_) => (self.api.hip_get_device.1?(&raw mut device) == 0).then_some(device as usize),
            }
        }
    }

    fn set_current(&self, which: usize) -> Option<c_int> {
        // SAFETY: the driver checks the handle or the number.
        unsafe {
            match self.vendor {
                VendorDevice::Cuda(_) => Some(self.api.cuda_set_context.1?(Handle(which))),
                VendorDevice::Hip(_) => Some(self.api.hip_set_device.1?(which as c_int)),
            }
        }
    }
}

impl Drop for Current<'_> {
    fn drop(&mut self) {
        if let Some(previous) = self.previous {
            self.driver.set_current(previous);
        }
    }
}
