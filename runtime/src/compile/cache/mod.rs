//! The disk cache of compiled kernels, which saves a program from compiling them again in each run. Any failure of the
//! cache only causes a miss.
//!
//! An entry is a file that is named after its key. It holds a checksum of the key and the contents, followed by the
//! contents. It is written under another name and then renamed, so a reader never sees half an entry.
//!
//! A tally file grows by one byte for each 4 KiB that is written. From its length any process can tell that the cache
//! is full, without listing the folder. That process then removes the least recently used entries.

mod private;

use std::fs::{self, OpenOptions};
use std::hash::{Hash, Hasher};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use crate::base::Result;
use crate::base::environment::{cache_bytes, cache_folder, largest_file};

/// The name of the tally file.
const TALLY: &str = "quadrille.tally";
/// The bytes that one byte of the tally stands for.
const UNIT: u64 = 4096;
/// An entry's time of last use is updated only if it is older than this, so that most hits write nothing.
const FRESH: Duration = Duration::from_secs(3600);

/// A cache folder, and the most bytes that it may hold.
pub(crate) struct Cache {
    folder: PathBuf,
    limit: u64,
}

/// The hash that names an entry.
pub(crate) struct Key(blake3::Hash);

/// A hasher that only collects its bytes, because BLAKE3 is faster when it gets them all at once.
#[derive(Default)]
struct Bytes(Vec<u8>);

impl Hasher for Bytes {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

impl Key {
    /// Returns the key of `subject`. The key also depends on the compiler's version and sources.
    pub fn new(subject: impl Hash) -> Self {
        let mut bytes = Bytes::default();
        (env!("CARGO_PKG_VERSION"), env!("QUADRILLE_SOURCES"), subject).hash(&mut bytes);
        Self(blake3::hash(&bytes.0))
    }

    /// Returns the key of something that also depends on `more`.
    pub fn with(&self, more: impl Hash) -> Self {
        Self::new((self.0.as_bytes(), more))
    }

    pub fn bytes(&self) -> [u8; 32] {
        self.0.into()
    }

    fn checksum(&self, contents: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(self.0.as_bytes(), contents)
    }
}

impl Cache {
    /// Returns the cache that `QUADRILLE_CACHE` and `QUADRILLE_CACHE_SIZE` describe, or `None` if it is off. The folder
    /// is not read or made yet.
    pub fn from_env() -> Result<Option<Self>> {
        let limit = cache_bytes()?;
        Ok(cache_folder().filter(|_| limit > 0).map(|folder| Self { folder, limit }))
    }

    fn path(&self, key: &Key) -> PathBuf {
        self.folder.join(format!("{}.kernel", key.0))
    }

    /// Returns the contents of an entry, or `None` if the entry is missing or cannot be used.
    pub fn load(&self, key: &Key) -> Option<Vec<u8>> {
        let outcome = self.read(key);
        if let Err(error) = &outcome
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!("the cache's entry {} is not used: {error}", self.path(key).display());
        }
        outcome.ok()
    }

    fn read(&self, key: &Key) -> io::Result<Vec<u8>> {
        private::check_folder(&self.folder)?;
        let file = private::open_entry(&self.path(key))?;
        let mut checksum = Vec::new();
        (&file).take(self.limit).read_to_end(&mut checksum)?;
        let contents = checksum.split_off(blake3::OUT_LEN.min(checksum.len()));
        if key.checksum(&contents) != checksum[..] {
            return Err(io::Error::other("it is damaged"));
        }
        if file.metadata()?.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > FRESH)) {
            let _ = file.set_modified(SystemTime::now());
        }
        Ok(contents)
    }

    /// Stores an entry. A failure is only logged.
    pub fn store(&self, key: &Key, contents: &[u8]) {
        if let Err(error) = self.write(key, contents) {
            tracing::warn!("a kernel could not be kept in {}: {error}", self.folder.display());
        }
    }

    fn write(&self, key: &Key, contents: &[u8]) -> io::Result<()> {
        static WRITES: AtomicU64 = AtomicU64::new(0);
        let entry = [key.checksum(contents).as_bytes(), contents].concat();
        let units = (entry.len() as u64).div_ceil(UNIT);
        if units * UNIT > self.limit || (entry.len() as u64).max(self.limit / UNIT + units) > largest_file() {
            return Err(io::Error::other("it is larger than the cache, or than this process may write"));
        }
        private::make_folder(&self.folder)?;
        self.make_room(units)?;
        let temporary = self.folder.join(format!("{}.{}-{}", key.0, std::process::id(), WRITES.fetch_add(1, Relaxed)));
        let created = private::open(&temporary, OpenOptions::new().write(true).create_new(true));
        let written = created.and_then(|mut file| file.write_all(&entry));
        written.and_then(|()| fs::rename(&temporary, self.path(key))).inspect_err(|_| _ = fs::remove_file(&temporary))
    }

    /// Adds an entry to the tally, and removes old entries if the cache is full. The entry is counted before it is
    /// written, so that what a killed process leaves behind is counted too.
    fn make_room(&self, units: u64) -> io::Result<()> {
        let mut tally = private::open(&self.folder.join(TALLY), OpenOptions::new().create(true).append(true))?;
        let used = tally.metadata()?.len();
        let limit = self.limit / UNIT;
        if used == 0 || used + units > limit {
            tally.set_len(self.remove_oldest((limit - limit / 4).saturating_sub(units))?)?;
        }
        tally.write_all(&vec![0; units as usize])
    }

    /// Returns the time of last use, the size in units and the path of each entry. Files with other names are left out.
    fn entries(&self) -> io::Result<Vec<(SystemTime, u64, PathBuf)>> {
        let is_entry = |name: &str| {
            name.split_once('.').is_some_and(|(key, rest)| {
                blake3::Hash::from_hex(key).is_ok()
                    && (rest == "kernel" || rest.bytes().all(|letter| b"0123456789-".contains(&letter)))
            })
        };
        let entries =
            fs::read_dir(&self.folder)?.flatten().filter(|entry| entry.file_name().to_str().is_some_and(is_entry));
        let describe = |entry: fs::DirEntry| {
            let found = entry.metadata().ok()?;
            Some((found.modified().ok()?, found.len().div_ceil(UNIT), entry.path()))
        };
        Ok(entries.filter_map(describe).collect())
    }

    /// Removes the least recently used entries until at most `most` units are left. Returns how many are left.
    fn remove_oldest(&self, most: u64) -> io::Result<u64> {
        let mut entries = self.entries()?;
        entries.sort();
        let mut used = entries.iter().map(|entry| entry.1).sum();
        for (_, units, path) in entries {
            if used > most && (fs::remove_file(&path).is_ok() || !path.exists()) {
                used -= units;
            }
        }
        Ok(used)
    }
}

/// Returns a line for people to read that says where the cache is and how full it is.
///
/// # Errors
/// If a variable that sets it is wrong.
pub fn describe_cache() -> Result<String> {
    let Some(cache) = Cache::from_env()? else { return Ok("off".to_owned()) };
    let mib = |bytes: u64| bytes as f64 / f64::from(1 << 20);
    let contents = match private::check_folder(&cache.folder).and_then(|()| cache.entries()) {
        Ok(entries) => {
            format!("{} kernels in {:.1} MiB", entries.len(), mib(UNIT * entries.iter().map(|it| it.1).sum::<u64>()))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => "not made yet".to_owned(),
        Err(error) => format!("unusable ({error})"),
    };
    Ok(format!("{}: {contents}, with a limit of {:.1} MiB", cache.folder.display(), mib(cache.limit)))
}
