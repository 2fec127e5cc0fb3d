//! Shows what kernels have printed.
//!
//! A kernel cannot format text. Each `print!` appends its number and its values to a log in memory, and the host
//! formats the entries afterwards.

use std::cell::Cell;

use quadrille_ir::{LaunchParam, Print, log};

use crate::base::{Result, try_filled};

/// The length of a log in 64-bit words, which is 8 MiB.
pub(crate) const WORDS: usize = 1 << 20;

/// Sets the launch parameters that describe the log, apart from its address. `earlier` is the number of prints of other
/// kernels that are numbered before this kernel's.
#[inline]
pub(crate) fn describe(launch_params: &mut [u64], earlier: usize) {
    launch_params[LaunchParam::LOG_WORDS.index()] = WORDS as u64;
    launch_params[LaunchParam::FIRST_PRINT.index()] = earlier as u64 + 1;
}

/// Returns how many words of a log may have been written, given the value of its cursor.
pub(crate) fn used(cursor: u64) -> usize {
    (cursor as usize).saturating_add(log::ENTRIES).min(WORDS)
}

/// Prints the entries in `words`, the used part of a log. It uses std's macros, so that tests capture the output.
pub(crate) fn show(words: &[u64], prints: &[Print]) {
    let mut rest = &words[log::ENTRIES..];
    while let [number, after @ ..] = rest
        && let Some(print) = (*number as usize).checked_sub(1).and_then(|number| prints.get(number))
        && let Some((scalars, after)) = after.split_at_checked(print.message.scalars)
    {
        let text = print.message.text(scalars);
        if print.to_stderr {
            eprint!("{text}")
        } else {
            print!("{text}")
        }
        rest = after;
    }
    if let dropped @ 1.. = words[log::DROPPED] {
        let lines = if dropped == 1 { "line was" } else { "lines were" };
        let size = WORDS >> 17;
        eprintln!("quadrille: {dropped} {lines} dropped, as kernels filled the {size} MiB buffer of prints");
    }
}

thread_local! {
    /// This thread's log for launches on the host. It is all zeros between launches.
    static SPARE: Cell<Vec<u64>> = const { Cell::new(Vec::new()) };
}

/// Calls `run` with a log for a launch on the host. Afterwards it shows what the launch printed, even if that faulted.
#[inline]
pub(crate) fn on_host<T>(
    prints: &[Print],
    launch_params: &mut [u64],
    run: impl FnOnce(&mut [u64]) -> Result<T>,
) -> Result<T> {
    if prints.is_empty() {
        return run(launch_params);
    }
    let mut words = SPARE.try_with(Cell::take).unwrap_or_default();
    if words.is_empty() {
        words = try_filled(0, WORDS)?;
    }
    launch_params[LaunchParam::LOG.index()] = words.as_mut_ptr().expose_provenance() as u64;
    let outcome = run(launch_params);
    let used = used(words[log::CURSOR]);
    show(&words[..used], prints);
    words[..used].fill(0);
    let _ = SPARE.try_with(|spare| spare.set(words));
    outcome
}
