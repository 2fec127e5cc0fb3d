//! Switches the thread's current GPU.
//!
//! CUDA and HIP keep one current GPU for each thread, and every library in the process shares that setting. So Quadrille
//! makes its GPU current only during its own calls, and then restores the previous one.

use std::ffi::c_int;

use super::{Driver, Handle, Table, VendorDevice};
use crate::base::Result;

/// Keeps a GPU current on this thread until it is dropped.
pub(in crate::devices::gpu) struct Current<'d> {
    driver: &'d Table,
    /// The context or the device to restore, or `None` if there is nothing to restore.
    previous: Option<usize>,
}

impl Driver {
    /// Makes the GPU current until the guard is dropped. Every driver call does this for itself. A caller needs it only
    /// to avoid switching in each of many calls, or for code that calls the driver directly.
    #[inline]
    pub fn make_current(&self) -> Result<Option<Current<'_>>> {
        self.table().map(Table::make_current).transpose()
    }
}

impl Table {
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

    /// Returns the thread's current CUDA context or HIP device.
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
