//! Keeps the cache to files that no other user can change, because its entries are code that this process runs.
//!
//! A checksum cannot ensure that, since anyone can compute one. So the folder and each entry must belong to this user
//! or to root, and be writable by the owner alone. The path to the folder is checked too: whoever can rename a parent,
//! or owns a link, can make the same path lead somewhere else.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

const ROOT: u32 = 0;
const GROUP_WRITES: u32 = 0o020;
const OTHERS_WRITE: u32 = 0o002;
/// In a folder with this bit, such as `/tmp`, a user can rename or remove only the user's own files.
const STICKY: u32 = 0o1000;
/// The most links that one path may follow, as on Linux.
const MAX_LINKS: u32 = 40;

fn user() -> u32 {
    // SAFETY: the call takes nothing and cannot fail.
    unsafe { libc::geteuid() }
}

/// Fails if the file belongs to another user than this one or root, or has one of the `forbidden` bits in its mode.
fn check(path: &Path, found: &Metadata, forbidden: u32) -> io::Result<()> {
    let problem = if ![ROOT, user()].contains(&found.uid()) {
        format!("belongs to user {}", found.uid())
    } else if found.mode() & forbidden != 0 {
        format!("has mode {:o}", found.mode() & 0o7777)
    } else {
        return Ok(());
    };
    let message = format!("`{}` {problem}, so another user could put code in the cache", path.display());
    Err(io::Error::new(io::ErrorKind::PermissionDenied, message))
}

/// Returns the bits of a parent folder's mode that would let another user replace what it holds.
fn forbidden_in_parent(found: &Metadata) -> u32 {
    // Many systems give each user a group, and a umask that lets that group write every new folder.
    // SAFETY: the call takes nothing and cannot fail.
    let has_own_group = user() != ROOT && found.gid() == unsafe { libc::getegid() };
    match (found.mode() & STICKY != 0, has_own_group) {
        (true, _) => 0,
        (false, true) => OTHERS_WRITE,
        (false, false) => GROUP_WRITES | OTHERS_WRITE,
    }
}

/// Checks each folder and link on an absolute path, from the top down.
fn check_way(path: &Path, links_left: &mut u32) -> io::Result<()> {
    // Whoever can replace the home folder controls the account already.
    let home = std::env::home_dir();
    let is_above_home =
        |step: &Path| home.as_ref().is_some_and(|home| path.starts_with(home) && !step.starts_with(home));
    let steps: Vec<&Path> = path.ancestors().take_while(|step| !is_above_home(step)).collect();
    for step in steps.into_iter().rev() {
        // A trailing slash would make the system follow a link.
        let step = step.components().as_path();
        let found = fs::symlink_metadata(step)?;
        if found.is_symlink() {
            check(step, &found, 0)?;
            *links_left = links_left.checked_sub(1).ok_or_else(|| io::Error::from_raw_os_error(libc::ELOOP))?;
            check_way(&step.with_file_name(fs::read_link(step)?), links_left)?;
        } else {
            check(step, &found, forbidden_in_parent(&found))?;
        }
    }
    Ok(())
}

/// Fails unless `folder`, which is an absolute path, exists and no other user can change or replace it.
pub(super) fn check_folder(folder: &Path) -> io::Result<()> {
    let mut links_left = MAX_LINKS;
    check_way(folder, &mut links_left)?;
    check(folder, &fs::metadata(folder)?, GROUP_WRITES | OTHERS_WRITE)
}

/// Makes `folder` if it is missing, and checks it. Nothing is made inside a folder that fails the check.
pub(super) fn make_folder(folder: &Path) -> io::Result<()> {
    match check_folder(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            check_folder(folder)
        }
        outcome => outcome,
    }
}

/// Opens a plain file of this user's or root's, without following a link. A new file is for this user alone.
pub(super) fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    // Opening a pipe would otherwise wait for its other end.
    let file = options.mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    let found = file.metadata()?;
    check(path, &found, 0)?;
    if found.is_file() { Ok(file) } else { Err(io::Error::other(format!("`{}` is not a plain file", path.display()))) }
}

/// Opens a file to read code from. The open file is checked, so no change of the path can come between.
pub(super) fn open_entry(path: &Path) -> io::Result<File> {
    let file = open(path, OpenOptions::new().read(true))?;
    check(path, &file.metadata()?, GROUP_WRITES | OTHERS_WRITE)?;
    Ok(file)
}
