//! Reads the settings of the process: the `QUADRILLE_*` variables that turn a feature on or off, and the limit on the
//! size of files. All the variables accept the same words for on and off.

use std::path::PathBuf;

use crate::base::{Error, Result, spec};

const DEFAULT_CACHE_BYTES: u64 = 1 << 30;

/// The value of a variable that may also be a word for on or for off.
enum Setting {
    /// The variable is unset, or holds only white space.
    Unset,
    Off,
    On,
    Other(PathBuf),
}

impl Setting {
    /// Reads a variable.
    fn of(variable: &str) -> Self {
        let value = std::env::var_os(variable).unwrap_or_default();
        match spec::plain(&value.to_string_lossy()).as_str() {
            "" => Self::Unset,
            "0" | "off" | "false" | "no" | "none" | "disabled" => Self::Off,
            "1" | "on" | "true" | "yes" | "enabled" => Self::On,
            _ => Self::Other(value.into()),
        }
    }

    /// Returns the path of a feature that is off by default. A word for on means `usual`.
    fn optional_path(self, usual: &str) -> Option<PathBuf> {
        match self {
            Self::Unset | Self::Off => None,
            Self::On => Some(usual.into()),
            Self::Other(folder) => Some(folder),
        }
    }
}

/// Returns the folder that `QUADRILLE_DUMP` names, unless dumps are off.
pub(crate) fn dump_folder() -> Option<PathBuf> {
    Setting::of("QUADRILLE_DUMP").optional_path("quadrille-dump")
}

/// Returns those of the `known` passes that `QUADRILLE_DUMP_PASSES` names. A word for on means all of them.
pub(crate) fn dumped_passes(known: &[&'static str]) -> Result<Vec<&'static str>> {
    const VARIABLE: &str = "QUADRILLE_DUMP_PASSES";
    let list = match Setting::of(VARIABLE) {
        Setting::Unset | Setting::Off => return Ok(Vec::new()),
        Setting::On => return Ok(known.to_vec()),
        Setting::Other(list) => spec::plain(&list.to_string_lossy()),
    };
    let mut passes = Vec::new();
    for name in list.split(',').filter(|name| !name.is_empty()) {
        match known.iter().find(|&&pass| pass == name.replace('_', "-")) {
            Some(pass) => passes.push(*pass),
            None if name == "all" => passes.extend(known),
            None => {
                let choices = known.join(", ");
                return Err(Error::invalid(format!(
                    "{VARIABLE} names `{name}`, which is no pass: the choices are all, {choices}"
                )));
            }
        }
    }
    Ok(passes)
}

/// Returns the folder that `QUADRILLE_PROFILE` names for traces, unless profiling is off.
pub(crate) fn profile_folder() -> Option<PathBuf> {
    Setting::of("QUADRILLE_PROFILE").optional_path("")
}

/// Returns the file that `QUADRILLE_PACK` names.
pub(crate) fn pack_file() -> Option<PathBuf> {
    Setting::of("QUADRILLE_PACK").optional_path("kernels.qpack")
}

/// Returns the name of the target that `QUADRILLE_PACK_FOR` asks to compile for.
pub(crate) fn pack_target() -> Option<String> {
    Setting::of("QUADRILLE_PACK_FOR").optional_path("on").map(|name| spec::plain(&name.to_string_lossy()))
}

/// Returns the absolute path of the disk cache, unless `QUADRILLE_CACHE` turns the cache off.
pub(crate) fn cache_folder() -> Option<PathBuf> {
    let folder = match Setting::of("QUADRILLE_CACHE") {
        Setting::Off => return None,
        Setting::Unset | Setting::On => users_caches()?.join("quadrille"),
        Setting::Other(folder) => folder,
    };
    std::path::absolute(folder).ok()
}

/// Returns the folder in which the user's programs keep their caches.
fn users_caches() -> Option<PathBuf> {
    let in_home = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    named.filter(|folder| folder.is_absolute()).or_else(|| Some(std::env::home_dir()?.join(in_home)))
}

/// Returns the size that `QUADRILLE_CACHE_SIZE` allows the disk cache. A word for off means 0 bytes.
pub(crate) fn cache_bytes() -> Result<u64> {
    const VARIABLE: &str = "QUADRILLE_CACHE_SIZE";
    let text = std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().into_owned();
    match (spec::size(&spec::plain(&text)), Setting::of(VARIABLE)) {
        (Some(bytes), _) => Ok(bytes as u64),
        (None, Setting::Unset | Setting::On) => Ok(DEFAULT_CACHE_BYTES),
        (None, Setting::Off) => Ok(0),
        (None, Setting::Other(_)) => Err(Error::invalid(format!("{VARIABLE} needs {}, not `{text}`", spec::A_SIZE))),
    }
}

/// Returns the most bytes that this process may write to a file. A write past that would end it with a signal.
pub(crate) fn largest_file() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the pointer is to a live struct.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
    limit.rlim_cur
}
