//! The profiler.

mod automatic;
mod profile;
mod session;
mod table;
mod timeline;
mod trace;

use std::fmt;
use std::panic::Location;

pub(crate) use self::automatic::Automatic;
pub use self::profile::{KernelProfile, LoopProfile, Profile, TransferKind, TransferProfile, WaitProfile};
use self::timeline::Subscription;
pub(crate) use self::timeline::{Activity, KernelFacts, StageFacts, Timeline, Track};
use crate::{Device, Result};

/// Times what a device does, from [`Profiler::start`] to [`Profiler::finish`]. `QUADRILLE_PROFILE=1` does the same
/// for a whole program, with no change to it.
///
/// It adds no waits in between. On a GPU it puts events around each loop, which slows short ones, and a graph
/// runs launch by launch.
#[must_use = "a profiler reports through `finish`"]
pub struct Profiler {
    subscription: Subscription,
    device: Device,
}

impl Profiler {
    /// Waits for the device, and starts.
    ///
    /// # Errors
    /// If the driver fails. A pending fault stays pending.
    #[track_caller]
    pub fn start(device: &Device) -> Result<Self> {
        let subscription = device
            .books()
            .wait("`Profiler::start`", Location::caller(), || Subscription::new(device.books(), device.backend()))?;
        Ok(Self { subscription, device: device.clone() })
    }

    /// Waits for the device, and reports.
    ///
    /// # Errors
    /// As [`Profiler::start`].
    #[track_caller]
    pub fn finish(self) -> Result<Profile> {
        let Self { subscription, device } = self;
        device.books().wait("`Profiler::finish`", Location::caller(), || subscription.finish(device.backend()))
    }
}

impl fmt::Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Profiler({})", self.device)
    }
}
