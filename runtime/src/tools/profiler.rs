//! Defines [`Profiler`], with which a program profiles a part of its own run. The recording and the reports are in
//! `statistics`.

use std::fmt;
use std::panic::Location;

use crate::base::Result;
use crate::launch::Device;
use crate::statistics::{Profile, Subscription};

/// Times what a device does, from [`Profiler::start`] to [`Profiler::finish`]. `QUADRILLE_PROFILE=1` does the same
/// for a whole program, with no change to it.
///
/// The profiler adds no waits in between. On a GPU it puts events around each loop, which slows short loops, and a
/// graph runs launch by launch.
#[must_use = "a profiler reports through `finish`"]
pub struct Profiler {
    subscription: Subscription,
    device: Device,
}

impl Profiler {
    /// Waits for the device, and starts to record.
    ///
    /// # Errors
    /// If the driver fails. A pending fault stays pending.
    #[track_caller]
    pub fn start(device: &Device) -> Result<Self> {
        let start = || device.backend().settle_profile().map(|()| Subscription::new(device.statistics()));
        let subscription = device.statistics().wait("`Profiler::start`", Location::caller(), start)?;
        Ok(Self { subscription, device: device.clone() })
    }

    /// Waits for the device, and returns the profile.
    ///
    /// # Errors
    /// As [`Profiler::start`].
    #[track_caller]
    pub fn finish(self) -> Result<Profile> {
        let Self { subscription, device } = self;
        let finish = || device.backend().settle_profile().map(|()| subscription.finish());
        device.statistics().wait("`Profiler::finish`", Location::caller(), finish)
    }
}

impl fmt::Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Profiler({})", self.device)
    }
}
