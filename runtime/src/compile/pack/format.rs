//! The bytes of a pack: a [`Header`], and then the entries one after another. An entry is a [`Label`] and a body, in
//! postcard's encoding. The body of a kernel is its `Product`.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use quadrille_ir::Outlook;
use serde::{Deserialize, Serialize};

use super::signature::Signature;
use crate::compile::cache::Key;

const MAGIC: [u8; 16] = *b"Quadrille pack\n\0";
const DAMAGED: &str = "it is damaged or incomplete\nhelp: copy it again, or delete it and make it anew";

/// The start of a pack.
#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    magic: [u8; 16],
    /// It changes with the compiler, and with the way that Rust hashes the IR.
    version: [u8; 32],
    /// The bytes of the entries.
    #[serde(with = "postcard::fixint::le")]
    pub len: u64,
    checksum: [u8; 32],
}

/// What an entry is the code of.
#[derive(Serialize, Deserialize)]
pub(super) struct Label {
    /// The hash of the target and the lowered kernel. Its entries differ in their `outlook` or their `measures`.
    pub key: [u8; 32],
    pub outlook: Outlook,
    pub measures: Vec<u64>,
    /// The rest is for messages.
    pub target: String,
    pub kernel: String,
    pub signature: Signature,
}

fn version() -> [u8; 32] {
    Key::new(("text", [1u8].as_slice(), Some(2usize))).bytes()
}

/// Reads a file, but no more than its start if it is no pack.
pub(super) fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let mut bytes = Vec::new();
    (&mut file).take(MAGIC.len() as u64).read_to_end(&mut bytes)?;
    if bytes == MAGIC {
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("the length of every list is known")
}

impl Header {
    pub const BYTES: usize = 88;

    /// Returns the header for the entries that `hasher` has seen.
    pub fn of(hasher: &blake3::Hasher) -> Self {
        Self { magic: MAGIC, version: version(), len: hasher.count(), checksum: hasher.finalize().into() }
    }

    /// Returns the header at the start of `bytes`, and the rest.
    pub fn parse(bytes: &[u8]) -> Result<(Self, &[u8]), &'static str> {
        if !bytes.starts_with(&MAGIC) {
            return Err("it is not a pack of kernels");
        }
        let (header, rest) = postcard::take_from_bytes::<Self>(bytes).map_err(|_| DAMAGED)?;
        if header.version != version() {
            return Err(
                "it is stale, as it was made with another version of Quadrille\nhelp: delete it, and make it anew",
            );
        }
        Ok((header, rest))
    }

    /// Checks and splits the last entries of the pack. `hasher` has seen those before them, and now sees these.
    pub fn entries<'a>(
        &self,
        mut bytes: &'a [u8],
        hasher: &mut blake3::Hasher,
    ) -> Result<Vec<(Label, &'a [u8])>, &'static str> {
        if hasher.update(bytes).finalize() != self.checksum || hasher.count() != self.len {
            return Err(DAMAGED);
        }
        let mut entries = Vec::new();
        while !bytes.is_empty() {
            let entry;
            (entry, bytes) = postcard::take_from_bytes(bytes).map_err(|_| DAMAGED)?;
            entries.push(entry);
        }
        Ok(entries)
    }
}
