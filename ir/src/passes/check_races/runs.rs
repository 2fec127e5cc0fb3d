//! Cuts the body of a parallel loop into *runs*. If one statement of a run is executed, so are all the others, unless
//! something faults. A run ends at a statement that can break out, and each nested region starts a run of its own.

use crate::analysis::Meetings;
use crate::{Buffer, LaunchParam, Module, Region, Stmt, Value};

/// An access that may meet another iteration's.
pub(super) struct Suspect<'a> {
    pub stmt: &'a Stmt,
    pub buffer: Buffer,
    /// The launch parameter of its array's address.
    pub array: LaunchParam,
    /// The number of its run.
    pub run: usize,
    /// The counters of the serial loops around it that belong to its run.
    pub swept: Vec<Value>,
}

/// The runs of one loop.
pub(super) struct Runs<'a> {
    /// The accesses that may meet, in order.
    pub suspects: Vec<Suspect<'a>>,
    /// For each run, the run that control has been in just before.
    pub parents: Vec<Option<usize>>,
}

impl<'a> Runs<'a> {
    /// Finds the runs. The body of a counted loop that passes `is_certain` belongs to the run around it.
    pub fn new(module: &Module, parallel: &'a Stmt, meetings: &Meetings, is_certain: impl Fn(&Stmt) -> bool) -> Self {
        let mut this = Self { suspects: Vec::new(), parents: vec![None] };
        this.visit(&parallel.regions[0], 0, &[], &is_certain, &|stmt, run, swept| {
            let (buffer, _) = stmt.op.access().filter(|_| meetings.has(stmt))?;
            Some(Suspect { stmt, buffer, array: module.buffer(buffer).base()?, run, swept: swept.to_vec() })
        });
        this
    }

    fn after(&mut self, run: usize) -> usize {
        self.parents.push(Some(run));
        self.parents.len() - 1
    }

    fn visit(
        &mut self,
        region: &'a Region,
        mut run: usize,
        mut swept: &[Value],
        is_certain: &impl Fn(&Stmt) -> bool,
        suspect: &impl Fn(&'a Stmt, usize, &[Value]) -> Option<Suspect<'a>>,
    ) {
        for stmt in &region.stmts {
            self.suspects.extend(suspect(stmt, run, swept));
            let escapes = !stmt.regions.is_empty() && !stmt.escapes().is_empty();
            for inner in &stmt.regions {
                if !escapes && is_certain(stmt) {
                    self.visit(inner, run, &[swept, &inner.params[..1]].concat(), is_certain, suspect);
                } else {
                    let inside = self.after(run);
                    self.visit(inner, inside, &[], is_certain, suspect);
                }
            }
            if escapes {
                run = self.after(run);
                swept = &[];
            }
        }
    }
}
