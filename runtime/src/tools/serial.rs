//! Finds the serial code of a kernel, for a [`Plan`](super::Plan) to report.

use std::fmt;

use quadrille_ir::lower::Lowered;
use quadrille_ir::{Module, Op, Region, Stmt, Storage};

/// The fewest iterations that make a serial loop long.
const LONG: u64 = 1024;

/// A stretch of a kernel's code that one thread runs, outside its parallel loops.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SerialReport {
    /// The kernel's name.
    pub kernel: String,
    /// The file that the code stands in.
    pub file: String,
    /// The line of its long loop, or else of its first loop or its first access to an array.
    pub line: u32,
    /// Whether it has a loop that may have 1,024 iterations or more.
    pub has_long_loop: bool,
    /// How many of the plan's parallel loops come before it.
    pub(super) position: usize,
}

/// Returns the most iterations that the innermost loop of `stmt` has in all. That is 1 if `stmt` has no loop.
fn iterations(module: &Module, stmt: &Stmt) -> u64 {
    let own = match stmt.op {
        Op::For => module.as_const(stmt.args[0]).map_or(u64::MAX, |count| count.bits()),
        Op::Loop => u64::MAX,
        _ => 1,
    };
    let inner = stmt.regions.iter().flat_map(|region| &region.stmts).map(|inner| iterations(module, inner));
    own.saturating_mul(inner.max().unwrap_or(1))
}

/// Returns the reports of a kernel's serial code.
pub(super) fn serial_code(kernel: &Lowered) -> Vec<SerialReport> {
    let mut reports = Vec::new();
    gather(kernel, &kernel.body, &mut 0, &mut reports);
    reports
}

fn gather(kernel: &Lowered, region: &Region, position: &mut usize, reports: &mut Vec<SerialReport>) {
    let module = &kernel.module;
    for stmt in &region.stmts {
        let is_loop = matches!(stmt.op, Op::For | Op::Loop);
        let is_repeat = stmt.regions.iter().any(|inner| inner.any(&|own| matches!(own.op, Op::Parallel(_))));
        let is_access =
            stmt.op.access().is_some_and(|(buffer, _)| matches!(module.buffer(buffer).storage, Storage::Array { .. }));
        if let Op::Parallel(_) = stmt.op {
            *position += 1;
        } else if is_access || (is_loop && !is_repeat) {
            let location = module.location(stmt.loc);
            let report = SerialReport {
                kernel: kernel.name.clone(),
                file: location.file.to_string(),
                line: location.line,
                has_long_loop: iterations(module, stmt) >= LONG,
                position: *position,
            };
            match reports.last_mut().filter(|last| last.position == *position) {
                Some(last) if report.has_long_loop && !last.has_long_loop => *last = report,
                Some(_) if !report.has_long_loop => {}
                _ => reports.push(report),
            }
        } else {
            stmt.regions.iter().for_each(|inner| gather(kernel, inner, position, reports));
        }
    }
}

impl fmt::Display for SerialReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kernel, file, line, .. } = self;
        write!(f, "`{kernel}` at {file}:{line}: serial code, on one thread")?;
        if self.has_long_loop {
            write!(f, ", with a loop that may be long; if its iterations are independent, make it an outermost `for`")?;
        }
        Ok(())
    }
}
