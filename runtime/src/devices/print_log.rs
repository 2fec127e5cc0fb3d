//! Shows what kernels have printed, from the entries that they left in a log.

use std::cell::Cell;

use quadrille_ir::{Print, Register, log};

use crate::base::{Result, try_filled};

/// The length of a log: 8 MiB.
pub(crate) const WORDS: usize = 1 << 20;

/// Tells a launch all of the log but its address. `earlier` prints are numbered before the kernel's own.
#[inline]
pub(crate) fn describe(registers: &mut [u64], earlier: usize) {
    registers[Register::LOG_WORDS.index()] = WORDS as u64;
    registers[Register::FIRST_PRINT.index()] = earlier as u64 + 1;
}

/// How many words of a log with this cursor may have been written.
pub(crate) fn used(cursor: u64) -> usize {
    (cursor as usize).saturating_add(log::ENTRIES).min(WORDS)
}

/// Prints the used part of a log, through std's macros so that tests capture it.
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
    /// All zeros between launches.
    static SPARE: Cell<Vec<u64>> = const { Cell::new(Vec::new()) };
}

/// Runs a launch that ends before `run` returns, and shows what it printed, even if it faults.
#[inline]
pub(crate) fn on_host<T>(
    prints: &[Print],
    registers: &mut [u64],
    run: impl FnOnce(&mut [u64]) -> Result<T>,
) -> Result<T> {
    if prints.is_empty() {
        return run(registers);
    }
    let mut words = SPARE.try_with(Cell::take).unwrap_or_default();
    if words.is_empty() {
        words = try_filled(0, WORDS)?;
    }
    registers[Register::LOG.index()] = words.as_mut_ptr().expose_provenance() as u64;
    let outcome = run(registers);
    let used = used(words[log::CURSOR]);
    show(&words[..used], prints);
    words[..used].fill(0);
    let _ = SPARE.try_with(|spare| spare.set(words));
    outcome
}
