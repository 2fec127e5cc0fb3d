//! Hashes the compiler's sources for the keys of the disk cache and of packs, so that two commits of one version share
//! no entries. A published package has only its own, and its version stands for the rest.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

fn add(path: &Path, state: &mut DefaultHasher) -> io::Result<()> {
    if !path.is_dir() {
        return fs::read(path).map(|bytes| bytes.hash(state));
    }
    let mut paths = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    paths
        .iter()
        .filter(|path| path.is_dir() || path.extension() == Some("rs".as_ref()))
        .try_for_each(|path| add(path, state))
}

fn main() -> io::Result<()> {
    let mut state = DefaultHasher::new();
    for path in ["src/compile", "../ir/src", "../codegen/src", "../spirv/src", "../targets/src"]
        .map(Path::new)
        .into_iter()
        .filter(|path| path.exists())
    {
        println!("cargo::rerun-if-changed={}", path.display());
        add(path, &mut state)?;
    }
    println!("cargo::rustc-env=QUADRILLE_SOURCES={:016x}", state.finish());
    Ok(())
}
