//! Writes the files that `QUADRILLE_DUMP` asks for. The files of one compilation share a stem, such as
//! `saxpy-sm_86-1a2b3c4d`, whose hash tells the specialisations of a kernel apart.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::PathBuf;

use quadrille_ir::backend::Compiled;
use quadrille_ir::passes::PASSES;
use quadrille_ir::schedule::Schedule;
use quadrille_ir::{Form, KernelIr};

use crate::base::environment::{dump_folder, dumped_passes};
use crate::base::{Error, Result};

/// The steps of the compiler that make IR, besides the passes.
const OTHER_STEPS: [&str; 2] = ["lower", "schedule"];

/// The dump of one compilation.
pub(super) struct Dump {
    folder: PathBuf,
    stem: String,
    /// The steps after which the IR is written.
    steps: Vec<&'static str>,
    /// How many steps have been seen. The files are numbered by this, so that they sort in order.
    seen: usize,
    /// The text of the kernel's tasks.
    tasks: String,
    /// The first file that could not be written.
    written: Result<()>,
}

impl Dump {
    /// Starts a dump, if dumps are on. `identity` must differ between the specialisations of a kernel.
    pub fn start(kernel: &str, target: &str, identity: impl Hash) -> Result<Option<Self>> {
        let Some(folder) = dump_folder() else { return Ok(None) };
        let mut known = OTHER_STEPS.to_vec();
        known.extend(PASSES.iter().map(|pass| pass.name));
        known.sort_unstable();
        known.dedup();
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(identity) as u32;
        let stem = format!("{kernel}-{target}-{hash:08x}");
        Ok(Some(Self { folder, stem, steps: dumped_passes(&known)?, seen: 0, tasks: String::new(), written: Ok(()) }))
    }

    /// Takes note of the IR after one step. It is written at once, so that it is there even if a later step fails.
    pub fn observe(&mut self, step: &str, kernel: &KernelIr) {
        if kernel.form == Form::Tasks {
            self.tasks = kernel.text();
        }
        if self.steps.contains(&step) {
            self.write(&format!("{:02}-{step}.qir", self.seen), kernel.text().as_bytes());
        }
        self.seen += 1;
    }

    /// Writes the IR of the tasks and the stages, and the back end's own files.
    pub fn finish(mut self, schedule: &Schedule, compiled: &Compiled) -> Result<()> {
        let mut ir = std::mem::take(&mut self.tasks);
        for (stage, interface) in schedule.stages().iter().zip(&compiled.stages) {
            ir +=
                &format!("\n// stage {}: {}\n{}", interface.symbol, stage.mapping, schedule.module().text(&stage.body));
        }
        self.write("ir", ir.as_bytes());
        for (extension, bytes) in compiled.listing.iter().flat_map(|listing| &listing.files) {
            self.write(extension, bytes);
        }
        self.written
    }

    fn write(&mut self, extension: &str, bytes: &[u8]) {
        let path = self.folder.join(format!("{}.{extension}", self.stem));
        if self.written.is_ok() {
            self.written =
                std::fs::create_dir_all(&self.folder).and_then(|()| std::fs::write(path, bytes)).map_err(|error| {
                    Error::system(format!("writing to `{}`, which QUADRILLE_DUMP names,", self.folder.display()), error)
                });
        }
    }
}
