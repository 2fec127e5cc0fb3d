//! Implements `QUADRILLE_PROFILE`, which profiles every device with no change to the program. A profile is reported
//! when its device is dropped, or else when the process exits.

use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::backend::Backend;
use crate::base::{Result, environment, lock};
use crate::statistics::{Statistics, Subscription};

/// A profile that is being recorded.
struct Running {
    number: usize,
    subscription: Subscription,
    folder: PathBuf,
    backend: Arc<dyn Backend>,
}

/// The profiles of all devices. The list is global, so that they can be reported at exit.
static RUNNING: Mutex<Vec<Running>> = Mutex::new(Vec::new());

/// A device's handle of its profile, which reports the profile when it is dropped.
pub(crate) struct AutoProfile(usize);

impl AutoProfile {
    /// Starts to profile a device, if `QUADRILLE_PROFILE` is on.
    pub fn from_env(statistics: &Arc<Statistics>, backend: &Arc<dyn Backend>) -> Result<Option<Self>> {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let Some(folder) = environment::profile_folder() else { return Ok(None) };
        let number = STARTED.fetch_add(1, Relaxed);
        backend.settle_profile()?;
        let subscription = Subscription::new(statistics);
        lock(&RUNNING).push(Running { number, subscription, folder, backend: backend.clone() });
        // Exit handlers run in reverse order, so each device adds one that runs before those that its driver has
        // added.
        #[cfg(unix)]
        // SAFETY: the function takes nothing, and does not unwind.
        unsafe {
            libc::atexit(report_all)
        };
        Ok(Some(Self(number)))
    }
}

impl Drop for AutoProfile {
    fn drop(&mut self) {
        let own = lock(&RUNNING).extract_if(.., |running| running.number == self.0).next();
        own.into_iter().for_each(Running::report);
    }
}

#[cfg(unix)]
extern "C" fn report_all() {
    let all = std::mem::take(&mut *lock(&RUNNING));
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| all.into_iter().for_each(Running::report)));
}

impl Running {
    /// Writes the trace to a file, and prints the table to stderr.
    fn report(self) {
        let path = self.folder.join(format!("quadrille-trace-{}-{}.json", std::process::id(), self.number));
        let text = match self.backend.settle_profile().map(|()| self.subscription.finish()) {
            Ok(profile) if profile.is_empty() => return,
            Ok(profile) => {
                let _ = std::fs::create_dir_all(&self.folder);
                let written = profile.write_trace(&path).map(|()| format!("trace: {}", path.display()));
                format!("{profile}\n\n{}", written.unwrap_or_else(|error| error.to_string()))
            }
            Err(error) => format!("QUADRILLE_PROFILE: {error}"),
        };
        // `eprintln` would panic if stderr is closed.
        let _ = writeln!(std::io::stderr(), "{text}");
    }
}
