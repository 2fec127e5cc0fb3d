//! Tells the runtime what the compiler makes of each access, for a `Plan` and for the checking device.

use rustc_hash::FxHashMap;

use super::{are_stores, conflicts};
use crate::analysis::{Between, Dependence, Question};
use crate::passes::PASSES;
use crate::passes::select_atomics::questions;
use crate::{CompileError, KernelIr, Location, Mode, Op, Trust};

/// Why an access to an array that its loop writes does not race.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// It is proved to meet no write of another iteration, or if it writes, no access at all.
    Independent,
    /// It is an update or an atomic, and may meet only others of those.
    Update,
    /// It is a store, and may meet only other stores.
    Store,
    /// It is checked at run time.
    Checked,
    /// It would be checked, but the user has vouched for it.
    Trusted,
}

/// One access, with its [`Class`].
#[derive(Clone, Debug)]
pub struct Classified {
    /// The position of its loop among the kernel's parallel loops.
    pub loop_number: usize,
    /// Its line.
    pub location: Location,
    /// The name of its array.
    pub array: String,
    /// Its class.
    pub class: Class,
}

/// Runs the passes that come before this one.
fn prepare(kernel: &mut KernelIr) -> Result<(), CompileError> {
    PASSES.iter().take_while(|pass| pass.name != "check-races").try_for_each(|pass| pass.run(kernel))
}

/// Returns the accesses of a lowered kernel's parallel loops to the arrays that they write.
///
/// # Errors
/// If a pass refuses the kernel.
pub fn classify(mut kernel: KernelIr) -> Result<Vec<Classified>, CompileError> {
    prepare(&mut kernel)?;
    let KernelIr { module, host, body, .. } = &kernel;
    let mut found = Vec::new();
    body.walk(&mut |stmt| {
        let Op::Parallel(info) = &stmt.op else { return };
        let dependence = Dependence::new(module, stmt);
        let conflicts = conflicts(&dependence, host);
        let question = Question { between: Between::Iterations, matters: are_stores, speculates: true };
        let stores = dependence.meetings(dependence.written_arrays(), question, host);
        let updates = questions(&dependence).map(|(buffers, own)| dependence.meetings(buffers.into_iter(), own, host));
        for buffer in dependence.written_arrays() {
            found.extend(dependence.accesses(buffer).iter().map(|access| Classified {
                loop_number: info.number,
                location: module.location(access.loc),
                array: module.buffer(buffer).name.clone(),
                class: match Mode::of(&access.op) {
                    _ if conflicts.has(access) && info.trust == Trust::Nothing => Class::Checked,
                    _ if conflicts.has(access) => Class::Trusted,
                    Mode::Write if stores.has(access) => Class::Store,
                    Mode::Update | Mode::AtomicRead if updates.iter().any(|own| own.has(access)) => Class::Update,
                    _ => Class::Independent,
                },
            }));
        }
    });
    Ok(found)
}

/// Returns the mode in which the compiler makes each access of a lowered kernel, by its [`Loc::access`].
///
/// The store of `a[k] = a[k] + 1` may have become an update. Its load is then missing, as is any load that nothing
/// uses.
///
/// # Errors
/// If a pass refuses the kernel.
///
/// [`Loc::access`]: crate::Loc::access
pub fn modes_of_accesses(mut kernel: KernelIr) -> Result<FxHashMap<u32, Mode>, CompileError> {
    prepare(&mut kernel)?;
    let mut modes = FxHashMap::default();
    kernel.body.walk(&mut |stmt| {
        if stmt.op.access().is_some() {
            // Of the statements that one access has become, the strictest counts.
            let mode = Mode::of(&stmt.op);
            modes.entry(stmt.loc.access()).and_modify(|known| *known = mode.min(*known)).or_insert(mode);
        }
    });
    Ok(modes)
}
