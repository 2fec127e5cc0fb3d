//! Replaces a file whole, or else leaves it as it was, even if the process is killed.
//!
//! The new contents go to a *draft* in the same folder, which is renamed over the file once it is on the disk. On Linux
//! a draft has no name until it is complete, so a kill leaves nothing behind. Where the file system cannot do that, a
//! draft is a hidden file from the start. Its name depends on the file's, and its writer keeps it locked, so the next
//! save of that file can tell that it was abandoned, and removes it.

use std::fs::{self, File, Metadata, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use crate::base::environment::largest_file;

/// The most links that one path may follow, as on Linux.
const MAX_LINKS: usize = 40;
/// The most drafts that one file can have at once.
const MAX_DRAFTS: usize = 4096;

/// Replaces or creates the file that `path` leads to, with the `bytes` that `write` gives. The old file's permissions
/// are kept, and so are its owner and group where the system allows that.
pub(super) fn replace(path: &Path, bytes: u64, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let old = writable(path)?;
    if bytes > largest_file() {
        return Err(io::Error::other(format!("it needs {bytes} bytes, and `ulimit -f` allows {}", largest_file())));
    }
    let target = std::path::absolute(follow_links(path))?;
    let mut draft = Draft::new(&target, if old.is_some() { 0o600 } else { 0o666 }).map_err(|error| {
        io::Error::other(format!("no file can be made in `{}`: {error}", folder_of(&target).display()))
    })?;
    write(&mut draft.file)?;
    if let Some(old) = old {
        let _ = fchown(&draft.file, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(&draft.file, None, Some(old.gid())));
        draft.file.set_permissions(old.permissions())?;
    }
    draft.file.sync_all()?;
    draft.publish(&target)
}

/// Returns the metadata of the file at `path`, if there is one. It fails if that file must not be overwritten, which a
/// rename alone would not notice.
fn writable(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
        Ok(old) if !old.is_file() => Err(io::Error::other("it is not a plain file")),
        Ok(old) if old.permissions().readonly() => Err(io::Error::other("Permission denied, as the file is read-only")),
        Ok(old) => OpenOptions::new().write(true).open(path).map(|_| Some(old)),
    }
}

/// Returns where a chain of links ends, whether or not a file is there.
fn follow_links(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| Some(link.with_file_name(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS + 1).last().unwrap_or_default()
}

fn folder_of(target: &Path) -> &Path {
    target.parent().unwrap_or(target)
}

/// A new file that is locked, and is removed unless it is published.
struct Draft {
    file: File,
    name: Option<PathBuf>,
}

impl Draft {
    /// Creates a draft of `target`, without a name if the file system allows that.
    fn new(target: &Path, mode: u32) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if let Ok(file) = unnamed::create(folder_of(target), mode) {
            let _ = file.try_lock();
            return Ok(Self { file, name: None });
        }
        Self::named(target, mode)
    }

    fn named(target: &Path, mode: u32) -> io::Result<Self> {
        let (name, file) = claim_name(target, |name| {
            let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(name)?;
            // Until it is locked, another save can take it for abandoned.
            let is_lost = matches!(file.try_lock(), Err(TryLockError::WouldBlock)) || !is_at(&file, name);
            if is_lost { Err(ErrorKind::AlreadyExists.into()) } else { Ok(file) }
        })?;
        Ok(Self { file, name: Some(name) })
    }

    /// Renames the draft over `target`.
    fn publish(mut self, target: &Path) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        if self.name.is_none() {
            self.name = Some(claim_name(target, |name| unnamed::link(&self.file, name))?.0);
        }
        // A file system that several machines share may keep each machine's locks apart.
        let name = self.name.as_ref().filter(|name| is_at(&self.file, name));
        fs::rename(name.ok_or_else(|| io::Error::other("another process is saving the same file"))?, target)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(name) = self.name.as_ref().filter(|name| is_at(&self.file, name)) {
            let _ = fs::remove_file(name);
        }
    }
}

/// Returns whether `name` is still a name of `file`.
fn is_at(file: &File, name: &Path) -> bool {
    let identity = |found: io::Result<Metadata>| found.ok().map(|found| (found.dev(), found.ino()));
    identity(file.metadata()).is_some_and(|own| identity(fs::symlink_metadata(name)) == Some(own))
}

/// Calls `create` with each name for a draft of `target`, until one is free.
fn claim_name<T>(target: &Path, create: impl Fn(&Path) -> io::Result<T>) -> io::Result<(PathBuf, T)> {
    // The target's own name may be as long as a name can be.
    let hash = blake3::hash(target.file_name().unwrap_or_default().as_encoded_bytes()).to_hex();
    for number in 0..MAX_DRAFTS {
        let name = folder_of(target).join(format!(".quadrille-{}-{number}.part", &hash[..16]));
        remove_if_abandoned(&name);
        match create(&name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            outcome => return outcome.map(|created| (name, created)),
        }
    }
    Err(io::Error::other("too many saves of it are under way"))
}

fn remove_if_abandoned(name: &Path) {
    let opened = OpenOptions::new().write(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(name);
    if let Ok(file) = opened
        && file.try_lock().is_ok()
        && is_at(&file, name)
    {
        let _ = fs::remove_file(name);
    }
}

/// Files that have no name, and so vanish with the process.
#[cfg(target_os = "linux")]
mod unnamed {
    use std::ffi::CString;
    use std::os::fd::AsRawFd;

    use super::{File, OpenOptions, OpenOptionsExt, Path, fs, io};

    fn handle(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }

    pub fn create(folder: &Path, mode: u32) -> io::Result<File> {
        let file = OpenOptions::new().write(true).mode(mode).custom_flags(libc::O_TMPFILE).open(folder)?;
        // Without `/proc` the file could never get a name.
        fs::metadata(handle(&file)).map(|_| file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        let from = CString::new(handle(file))?;
        let to = CString::new(name.as_os_str().as_encoded_bytes())?;
        // SAFETY: both pointers are to live C strings.
        let status = unsafe {
            libc::linkat(libc::AT_FDCWD, from.as_ptr(), libc::AT_FDCWD, to.as_ptr(), libc::AT_SYMLINK_FOLLOW)
        };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn named_drafts_replace_abandoned_ones_and_spare_live_ones() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let target = folder.path().join("x.npy");
        let files = || fs::read_dir(&folder).unwrap().count();
        let mut live = Draft::named(&target, 0o600)?;
        live.file.write_all(b"live")?;
        for _ in 0..3 {
            // A killed process closes its draft and does not remove it.
            Draft::named(&target, 0o600)?.name = None;
            assert_eq!(files(), 2);
        }
        Draft::named(&target, 0o600)?.publish(&target)?;
        live.publish(&target)?;
        assert_eq!((files(), fs::read(&target)?), (1, b"live".to_vec()));
        Ok(())
    }
}
