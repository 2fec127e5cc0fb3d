//! The checking device. It interprets kernels on the host under a GPU's limits, and compiles each
//! for that GPU too, so that it refuses and dumps what the GPU would.

use quadrille_ir::Print;
use quadrille_ir::interpret::{Arrays, Interpreter};
use quadrille_ir::lower::Options;

use crate::backend::{Backend, Executable, Launched, Memory};
use crate::build::Request;
use crate::cpu::OnHost;
use crate::limits::Profile;
use crate::spec::Spec;
use crate::{Error, Result, log};

/// A common GPU, whose shared memory most others can match.
const DEFAULT_TARGET: &str = "sm_86";

pub(crate) fn open(spec: &Spec) -> Result<(Profile, Box<dyn Backend>)> {
    let target = spec.selector.as_deref().unwrap_or(DEFAULT_TARGET);
    let profile = Profile { name: format!("check:{target}"), ..Profile::named_gpu(target, "", spec)? };
    let stop_at_nan = spec.nan.unwrap_or(false);
    let compile = move |request: &Request, profile: &Profile| -> Result<Box<dyn Executable>> {
        request.build(profile, false)?;
        let options = Options { overflow_checks: true, ..Options::default() };
        let (prints, interpreter) = request.isolated(|| {
            let lowered = request.lower(profile, options)?;
            Ok((lowered.module.prints.clone(), Interpreter::new(lowered, stop_at_nan)))
        })?;
        Ok(Box::new(Checked { name: request.kernel.name, prints, interpreter }))
    };
    Ok((profile, Box::new(OnHost(compile))))
}

struct Checked {
    name: &'static str,
    prints: Vec<Print>,
    interpreter: Interpreter,
}

/// The arrays of a launch. Only [`Checked::launch`] makes one.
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
    fn registers(&self) -> usize {
        self.interpreter.registers()
    }

    unsafe fn launch(&self, registers: &mut [u64], _: &mut [&mut Memory]) -> Result<Launched> {
        log::on_host(&self.prints, registers, |registers| {
            self.interpreter
                .run(registers, &mut Borrowed)
                .map_err(|finding| Error::fault_at(self.name, finding.message, &finding.location))
        })
        .map(|()| Launched::Yes)
    }
}
