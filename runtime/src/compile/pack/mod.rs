//! Packs, which hold kernels that were compiled ahead of time. A program that runs from a pack needs no LLVM.
//!
//! Such a program still lowers each kernel, as that checks the device's limits and gives faults their lines. As in the disk
//! cache, a hash of the lowered IR then finds the code. So a pack can never give a kernel the code of an older source.
//!
//! `packer.rs` writes a pack, `format.rs` defines its bytes, and `lookup.rs` finds a kernel in it.

mod format;
mod lookup;
mod packer;
mod signature;

use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use quadrille_targets::Target;
use rustc_hash::FxHashMap;

use self::format::{Header, Label};
pub(super) use self::lookup::find;
pub(crate) use self::packer::Packer;
use crate::base::environment::{pack_file, pack_target};
use crate::base::{Error, Result, lock};

/// The pack that the program has chosen.
static CHOSEN: Mutex<Option<Arc<Pack>>> = Mutex::new(None);

/// A pack that has been read and checked.
pub(crate) struct Pack {
    /// What messages call it.
    name: String,
    /// The entries that have each key.
    entries: FxHashMap<[u8; 32], Vec<Entry>>,
}

/// A label, and the body that it describes.
type Entry = (Label, Cow<'static, [u8]>);

fn refused(name: &str, problem: impl fmt::Display) -> Error {
    Error::BadPack { name: name.to_owned(), reason: problem.to_string() }
}

impl Pack {
    /// Checks the `bytes` of a pack. `keep` makes a part of them last.
    fn new<'a>(name: String, bytes: &'a [u8], keep: impl Fn(&'a [u8]) -> Cow<'static, [u8]>) -> Result<Self> {
        let mut entries = FxHashMap::<_, Vec<_>>::default();
        let parsed = Header::parse(bytes).and_then(|(header, rest)| header.entries(rest, &mut Default::default()));
        for (label, body) in parsed.map_err(|problem| refused(&name, problem))? {
            entries.entry(label.key).or_default().push((label, keep(body)));
        }
        Ok(Self { name, entries })
    }

    fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let bytes = format::read_file(path).map_err(|error| refused(&name, error))?;
        Self::new(name, &bytes, |body| body.to_vec().into())
    }

    /// Returns the pack that a device which opens now is to run from, if there is one.
    pub fn current() -> Result<Option<Arc<Self>>> {
        match (pack_file(), pack_target()) {
            (_, Some(_)) => Ok(None),
            (Some(path), None) => Self::read(&path).map(|pack| Some(pack.into())),
            (None, None) => Ok(lock(&CHOSEN).clone()),
        }
    }

    fn labels(&self) -> impl Iterator<Item = &Label> {
        self.entries.values().flatten().map(|entry| &entry.0)
    }

    /// Returns the targets that it has code for, with the best of each family last.
    pub fn targets(&self) -> Vec<Target> {
        Target::portable().filter(|target| self.labels().any(|label| label.target == target.name())).collect()
    }

    /// Says that it has nothing for the processor that `target` stands for.
    pub fn lacks(&self, target: Target) -> String {
        let names: Vec<&str> = self.targets().into_iter().map(Target::name).collect();
        let own = if names.is_empty() { "nothing".to_owned() } else { names.join(", ") };
        format!("the pack `{}` has code for {own}, but none that runs on {}", self.name, target.name())
    }
}

/// Says how to add what is missing to a pack.
pub(crate) fn how_to_add(target: Target) -> String {
    format!(
        "help: build the program with the feature `jit`, and run it once with `QUADRILLE_PACK=FILE QUADRILLE_PACK_FOR={}`, \
         where FILE is the pack's path",
        target.name()
    )
}

/// Makes the devices that are opened from now on run from the pack in a file. It does nothing if the feature `jit` is on,
/// so the same source builds both ways. `QUADRILLE_PACK` overrides it.
///
/// A pack is machine code, so trust it as you would trust a program.
///
/// # Errors
/// If the file cannot be read, is damaged, or was made by another version of Quadrille.
pub fn load_pack(path: impl AsRef<Path>) -> Result<()> {
    choose(|| Pack::read(path.as_ref()))
}

/// Does what [`load_pack`] does, for the `bytes` of the file that was called `name`.
///
/// # Errors
/// As [`load_pack`].
pub fn embed_pack(name: &str, bytes: &'static [u8]) -> Result<()> {
    choose(|| Pack::new(name.to_owned(), bytes, Cow::Borrowed))
}

fn choose(pack: impl FnOnce() -> Result<Pack>) -> Result<()> {
    if !cfg!(feature = "jit") && pack_file().is_none() {
        *lock(&CHOSEN) = Some(pack()?.into());
    }
    Ok(())
}
