//! The checking device. It interprets kernels on the host under a GPU's limits, and compiles each
//! for that GPU too, so that it refuses and dumps what the GPU would.

use std::sync::Arc;

use quadrille_ir::Print;
use quadrille_ir::interpret::{Arrays, Interpreter};
use quadrille_ir::lower::Options;

use crate::backend::{Call, Executable, Opened};
use crate::books::Books;
use crate::build::{Built, Request};
use crate::host::{Engine, Host};
use crate::limits::Platform;
use crate::profiler::{Activity, KernelFacts};
use crate::spec::Spec;
use crate::{Error, Result, log};

/// A common GPU, whose shared memory most others can match.
const DEFAULT_TARGET: &str = "sm_86";

pub(crate) fn open(spec: &Spec) -> Result<Opened> {
    let target = spec.selector.as_deref().unwrap_or(DEFAULT_TARGET);
    let platform = Platform { name: format!("check:{target}"), ..Platform::named_gpu(target, "", spec)? };
    Host::open(platform, spec, |books| Checker { stop_at_nan: spec.nan.unwrap_or(false), books })
}

struct Checker {
    stop_at_nan: bool,
    books: Arc<Books>,
}

impl Engine for Checker {
    fn load(&self, request: &Request, platform: &Platform, built: Built) -> Result<Arc<dyn Executable>> {
        let options = Options { overflow_checks: true, ..Options::default() };
        let (prints, interpreter) = request.isolated(|| {
            let lowered = request.lower(platform, options)?;
            Ok((lowered.module.prints.clone(), Interpreter::new(lowered, self.stop_at_nan)))
        })?;
        Ok(Arc::new(Checked { facts: built.facts(1).into(), prints, interpreter, books: self.books.clone() }))
    }
}

struct Checked {
    facts: Arc<KernelFacts>,
    prints: Vec<Print>,
    interpreter: Interpreter,
    books: Arc<Books>,
}

/// The arrays of a launch. Only [`Checked::run`] makes one.
struct Borrowed;

impl Arrays for Borrowed {
    fn bytes(&mut self, address: u64, len: usize) -> &[u8] {
        // SAFETY: every index was checked, so the bytes are in an array that the launch borrows.
        unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(address as usize), len) }
    }

    fn bytes_mut(&mut self, address: u64, len: usize) -> &mut [u8] {
        // SAFETY: as above, and rustc lets a kernel write only an array that it borrows exclusively.
        unsafe { std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(address as usize), len) }
    }
}

impl Executable for Checked {
    fn facts(&self) -> &Arc<KernelFacts> {
        &self.facts
    }

    fn prepare(&self, registers: &mut Vec<u64>) -> Result<bool> {
        registers.resize(self.interpreter.registers(), 0);
        log::describe(registers, 0);
        Ok(true)
    }

    unsafe fn run(&self, registers: &mut [u64], _: &Call) -> Result<()> {
        log::on_host(&self.prints, registers, |registers| {
            let outcome = self
                .books
                .timed(|| Activity::Whole(self.facts.clone()), || self.interpreter.run(registers, &mut Borrowed));
            outcome.map_err(|finding| Error::fault_at(&self.facts.name, finding.message, &finding.location))
        })
    }
}
