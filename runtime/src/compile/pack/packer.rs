//! Adds the kernels that a program calls to a pack, as `QUADRILLE_PACK_FOR` asks.
//!
//! Which kernels a program calls depends on the device's limits, and on its own results. So the program runs on a device that
//! has the limits of the target. Each kernel is compiled twice: for the target, and for this machine's CPU, which runs it.
//!
//! A later launch can have other sizes, more threads or unaligned arrays. So besides the code that is tuned to this launch, the
//! pack gets code for any sizes, and code that assumes nothing at all. All of them give the same bits.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

use quadrille_ir::Outlook;
use quadrille_ir::lower::Lowered;
use quadrille_ir::schedule::Measures;
use quadrille_targets::Target;
use rustc_hash::FxHashSet;

use super::format::{Header, Label, encode};
use super::lookup::{any_launch, key_of, key_of_builtins};
use super::refused;
use super::signature::Signature;
use crate::base::environment::{pack_file, pack_target};
use crate::base::{Error, Result, Spec, lock, try_filled};
use crate::compile::{Built, Cache, Platform, Request};

/// The compiler of a device that stands in for a target.
pub(crate) struct Packer {
    /// The CPU that runs the kernels.
    pub runner: Platform,
    name: String,
    writer: Mutex<Writer>,
}

/// An open pack. Other devices and processes can add to it meanwhile.
struct Writer {
    file: File,
    /// It has seen the entries that are `known`.
    hasher: blake3::Hasher,
    known: FxHashSet<([u8; 32], Outlook, Vec<u64>)>,
}

impl Writer {
    fn locked(&mut self, work: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        self.file.lock()?;
        work(self).and(self.file.unlock())
    }

    /// Adds an entry, unless the pack has it. The header is written last, so the next run drops half an entry.
    fn add(&mut self, label: &Label, body: &[u8]) -> io::Result<()> {
        self.catch_up()?;
        if !self.known.contains(&(label.key, label.outlook, label.measures.clone())) {
            let entry = encode(&(label, body));
            self.file.write_all_at(&entry, Header::BYTES as u64 + self.hasher.count())?;
            self.file.write_all_at(&encode(&Header::of(self.hasher.clone().update(&entry))), 0)?;
        }
        Ok(())
    }

    /// Reads the entries that it has not seen yet.
    fn catch_up(&mut self) -> io::Result<()> {
        if self.file.metadata()?.len() == 0 {
            self.file.write_all_at(&encode(&Header::of(&blake3::Hasher::new())), 0)?;
        }
        let len = self.file.metadata()?.len();
        let read = |start: u64, end: u64| {
            let mut bytes = try_filled(0, end.min(len).saturating_sub(start) as usize).map_err(io::Error::other)?;
            self.file.read_exact_at(&mut bytes, start).map(|()| bytes)
        };
        let first = Header::BYTES as u64;
        let (header, _) = Header::parse(&read(0, first)?).map_err(io::Error::other)?;
        let new = read(first + self.hasher.count(), first.saturating_add(header.len))?;
        let entries = header.entries(&new, &mut self.hasher).map_err(io::Error::other)?;
        self.known.extend(entries.into_iter().map(|(label, _)| (label.key, label.outlook, label.measures)));
        self.file.set_len(first + header.len)
    }
}

impl Packer {
    /// Returns the target that `QUADRILLE_PACK_FOR` names, if it is set.
    pub fn target() -> Result<Option<Target>> {
        let named = |name: String| {
            Target::portable().find(|target| target.name() == name).ok_or_else(|| {
                let choices = Target::portable().map(Target::name).collect::<Vec<_>>().join(", ");
                Error::invalid(format!("QUADRILLE_PACK_FOR needs one target, not `{name}`: the choices are {choices}"))
            })
        };
        pack_target().map(named).transpose()
    }

    /// Opens or makes the pack. Returns the platform of `target` too, with the options of `spec`.
    pub fn open(target: Target, spec: &Spec) -> Result<(Self, Platform)> {
        let platform = match target {
            Target::Cpu(_) => Platform::cpu(spec)?.for_target(target),
            Target::Gpu(gpu) => {
                let name = format!("{} ({}, on the CPU)", spec.name, gpu.name);
                Platform::gpu(name, gpu).with_options(spec, gpu.shared_bytes)?
            }
        };
        platform.compiler("QUADRILLE_PACK_FOR")?;
        let path =
            pack_file().ok_or_else(|| Error::invalid("QUADRILLE_PACK_FOR needs QUADRILLE_PACK to name a file"))?;
        let name = path.display().to_string();
        let file = OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path);
        let file = file.map_err(|error| refused(&name, error))?;
        let mut writer = Writer { file, hasher: blake3::Hasher::new(), known: FxHashSet::default() };
        writer.locked(Writer::catch_up).map_err(|error| refused(&name, error))?;

        let runner = Platform { limits: platform.limits, ..Platform::cpu(&Spec { selector: None, ..spec.clone() })? };
        let this = Self { runner, name, writer: Mutex::new(writer) };
        if let Target::Gpu(gpu) = target {
            let label = Label {
                key: key_of_builtins(gpu),
                outlook: Outlook::default(),
                measures: Vec::new(),
                target: gpu.name.to_owned(),
                kernel: String::new(),
                signature: Signature::default(),
            };
            this.add(label, &platform.builtins()?)?;
        }
        Ok((this, platform))
    }

    fn add(&self, label: Label, body: &[u8]) -> Result<()> {
        lock(&self.writer).locked(|writer| writer.add(&label, body)).map_err(|error| refused(&self.name, error))
    }

    /// Adds a kernel to the pack, and returns it as compiled for the runner.
    pub fn build(&self, request: &Request, platform: &Platform, cache: Option<&Cache>) -> Result<Built> {
        let lowered = request.isolated(|| {
            let lowered = request.lower(platform, request.kernel.options)?;
            self.pack(request, &lowered, platform, cache)?;
            // The GPU's exact sums are a way to repeat results, which the CPU has no need of.
            Ok(lowered.with_usual_sums())
        })?;
        Request { derived: Some(Arc::new(lowered)), ..request.clone() }.build(&self.runner, cache)
    }

    fn pack(&self, request: &Request, lowered: &Lowered, platform: &Platform, cache: Option<&Cache>) -> Result<()> {
        let key = key_of(lowered, platform);
        let signature = Signature::of(request, platform);
        let add = |request: &Request, is_tuned: bool| {
            let (mut product, _) = request.compile_or_load(lowered.clone(), platform, cache)?;
            product.ruler = product.ruler.filter(|_| is_tuned);
            let label = Label {
                key,
                outlook: request.outlook(platform),
                measures: product.ruler.as_ref().map_or_else(Vec::new, |ruler| request.measure(ruler, platform)),
                target: platform.target.name().to_owned(),
                kernel: lowered.name.clone(),
                signature: signature.clone(),
            };
            self.add(label, &encode(&product)).map(|()| product.ruler)
        };
        if let Some(ruler) = add(request, true)? {
            let measured = request.measure(&ruler, platform);
            for measured in [ruler.measures.for_any_threads(&measured), vec![Measures::UNKNOWN; measured.len()]] {
                add(&Request { measured: Some(measured), ..request.clone() }, true)?;
            }
        }
        let general = Request { outlook: any_launch(platform), measured: Some(Vec::new()), ..request.clone() };
        match add(&general, false) {
            // The JIT would refuse such a launch too.
            Ok(_) | Err(Error::Refused { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
