//! Loads a driver's shared library. It tells a driver that is not installed from one that is installed but broken,
//! because a program falls back to the CPU only in the first case.

use std::error::Error;
use std::path::Path;

use libloading::Library;

use super::OpenError;

/// Loads the first of `names` that the process already has, or else the first that loads. It is never unloaded.
///
/// `what` names the driver in messages.
pub(super) fn load(what: &str, names: &[&str]) -> Result<&'static Library, OpenError> {
    let keep = |library| &*Box::leak(Box::new(library));
    // A second copy of a driver would share no memory and no streams with the library that loaded the first.
    if let Some(library) = names.iter().find_map(|name| already_loaded(name)) {
        return Ok(keep(library));
    }
    let mut problem = None;
    for name in names {
        // SAFETY: loading a driver runs only its own initialisers.
        let error = match unsafe { Library::new(*name) } {
            Ok(library) => return Ok(keep(library)),
            Err(error) => error,
        };
        let message = error.source().unwrap_or(&error).to_string();
        if is_installed(name, &message) {
            problem.get_or_insert(message);
        }
    }
    Err(match problem {
        Some(message) => OpenError::broken(format!("{what} is installed, but does not load: {message}")),
        None => OpenError::absent(format!("{what} is not installed")),
    })
}

/// Returns the address of a library's function.
pub(super) fn symbol(library: &'static Library, name: &str) -> Option<*const ()> {
    // SAFETY: only the address is read, and the library is never unloaded.
    unsafe { library.get::<*const ()>(name) }.ok().map(|symbol| *symbol)
}

#[cfg(unix)]
fn already_loaded(name: &str) -> Option<Library> {
    // SAFETY: with this flag nothing is loaded, so no code runs.
    unsafe { libloading::os::unix::Library::open(Some(name), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.ok().map(Into::into)
}

#[cfg(not(unix))]
fn already_loaded(_: &str) -> Option<Library> {
    None
}

/// Returns whether the library that failed to load with `message` is on this machine.
///
/// glibc's message begins with the name that was asked for if no file was found. Otherwise it begins with the path
/// of the file, or with the name of another library that the file needs.
fn is_installed(name: &str, message: &str) -> bool {
    if Path::new(name).is_absolute() {
        return Path::new(name).exists();
    }
    let was_found = !message.starts_with(&format!("{name}: ")) || message.ends_with("Permission denied");
    cfg!(target_env = "gnu") && cfg!(target_os = "linux") && was_found
}
