//! Formats a profile as the tables that people read.

use std::fmt;
use std::time::Duration;

use super::{KernelProfile, Profile};

/// Formats a duration in the unit that suits it.
fn time(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds @ 1.0.. => format!("{seconds:.2} s"),
        seconds @ 1e-3.. => format!("{:.2} ms", 1e3 * seconds),
        seconds => format!("{:.2} µs", 1e6 * seconds),
    }
}

/// Returns the cells that start every row: the name, the calls, the total time and the mean time.
fn cells(name: String, calls: u64, total: Duration) -> Vec<String> {
    match calls {
        0 => vec![name, String::new(), String::new(), String::new()],
        _ => vec![name, calls.to_string(), time(total), time(total.div_f64(calls as f64))],
    }
}

/// Returns a row for a kernel, followed by a row for each of its loops and one for its serial code.
fn kernel_rows(kernel: &KernelProfile) -> impl Iterator<Item = Vec<String>> {
    let mut head = cells(kernel.name.clone(), kernel.calls, kernel.device_time);
    head.push(format!("{}{}", if kernel.from_cache { "cached, " } else { "" }, time(kernel.compile_time)));
    let serial =
        (!kernel.serial_time.is_zero()).then(|| cells("  serial code".to_owned(), kernel.calls, kernel.serial_time));
    let loops = kernel.loops.iter().map(|each| {
        let mut row = cells(format!("  {}:{}", each.file, each.line), each.calls, each.device_time);
        row.extend([String::new(), each.shared_bytes.to_string()]);
        row.extend(each.registers.map(|registers| registers.to_string()));
        row.extend(each.occupancy.map(|occupancy| format!("{:.0}%", 100.0 * occupancy)));
        row
    });
    std::iter::once(head).chain(loops).chain(serial)
}

/// Writes a table, with the first column aligned left and the others right. A column that no row reaches is left out.
fn table(f: &mut fmt::Formatter<'_>, heads: &[&str], rows: impl Iterator<Item = Vec<String>>) -> fmt::Result {
    let mut rows: Vec<Vec<String>> = rows.collect();
    let Some(columns) = rows.iter().map(Vec::len).max() else { return Ok(()) };
    rows.insert(0, heads[..columns].iter().map(|&head| head.to_owned()).collect());
    let width = |column| rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count()).max();
    let widths: Vec<usize> = (0..columns).filter_map(width).collect();
    writeln!(f)?;
    rows.iter().try_for_each(|row| {
        write!(f, "\n{:1$}", row[0], widths[0])?;
        row.iter().zip(&widths).skip(1).try_for_each(|(cell, width)| write!(f, "  {cell:>width$}"))
    })
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let launches: u64 = self.kernels.iter().map(|it| it.calls).sum();
        let waits: u64 = self.waits.iter().map(|it| it.calls).sum();
        write!(f, "profile of {} over {}: launches {launches}, waits {waits}, ", self.device, time(self.duration))?;
        write!(
            f,
            "peak bytes {} in arrays and {} reserved",
            self.counters.peak_bytes_in_use, self.counters.peak_bytes_reserved
        )?;
        let heads =
            ["kernel and loops", "calls", "device time", "mean", "compile", "shared bytes", "registers", "occupancy"];
        table(f, &heads, self.kernels.iter().flat_map(kernel_rows))?;
        let transfers = self
            .transfers
            .iter()
            .map(|it| [cells(it.kind.to_string(), it.calls, it.time), vec![it.bytes.to_string()]].concat());
        table(f, &["transfer", "calls", "time", "mean", "bytes"], transfers)?;
        let waits =
            self.waits.iter().map(|it| cells(format!("{} at {}:{}", it.call, it.file, it.line), it.calls, it.time));
        table(f, &["wait", "calls", "time", "mean"], waits)?;
        self.warnings.iter().take(1).try_for_each(|_| writeln!(f))?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\nwarning: {warning}"))
    }
}
