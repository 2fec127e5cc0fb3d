//! Finds which accesses of a block's threads no barrier keeps apart.
//!
//! A *phase* is the code that can run after one barrier, or after the start, before any other barrier. All the threads
//! pass the same barriers, so two accesses can happen at the same time only if one phase has them both.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::{Exit, Label, Op, Region, Stmt};

/// The numbers of some phases.
type Current = BTreeSet<usize>;

#[derive(Default)]
pub(super) struct Phases {
    /// The number of the phase that each barrier starts.
    numbers: FxHashMap<*const Stmt, usize>,
    /// The phases that each access is in.
    of_access: FxHashMap<*const Stmt, Current>,
    /// The phases in which a break leaves each block.
    breaks: FxHashMap<Label, Current>,
}

impl Phases {
    /// Analyses the body of a parallel loop.
    pub fn new(body: &Region) -> Self {
        let mut phases = Self::default();
        phases.region(body, Current::from([0]));
        phases
    }

    /// Sorts some `accesses` into a list for each phase. An access can be in several.
    pub fn lists<'a>(&self, accesses: &[&'a Stmt]) -> Vec<Vec<&'a Stmt>> {
        let mut lists: BTreeMap<usize, Vec<&Stmt>> = BTreeMap::new();
        for &access in accesses {
            self.of_access[&std::ptr::from_ref(access)]
                .iter()
                .for_each(|&own| lists.entry(own).or_default().push(access));
        }
        lists.into_values().collect()
    }

    /// Goes through a region that starts in the `current` phases, and returns those in which it yields.
    fn region(&mut self, region: &Region, current: Current) -> Current {
        let last = region.stmts.iter().fold(current, |current, stmt| self.stmt(stmt, current));
        match region.exit {
            Exit::Yield(_) => return last,
            Exit::Break(label, _) => self.breaks.entry(label).or_default().extend(last),
            Exit::Stop => {}
        }
        Current::new()
    }

    fn stmt(&mut self, stmt: &Stmt, mut current: Current) -> Current {
        match stmt.op {
            Op::If => &self.region(&stmt.regions[0], current.clone()) | &self.region(&stmt.regions[1], current),
            Op::Block(label) => &self.region(&stmt.regions[0], current) | self.breaks.entry(label).or_default(),
            Op::For | Op::Loop => loop {
                let after = self.region(&stmt.regions[0], current.clone());
                if after.is_subset(&current) {
                    return current;
                }
                current.extend(after);
            },
            _ if matches!(stmt.op, Op::Barrier) || matches!(stmt.op, Op::Collective(own) if own.is_barrier()) => {
                let next = self.numbers.len() + 1;
                Current::from([*self.numbers.entry(stmt).or_insert(next)])
            }
            _ => {
                if stmt.op.access().is_some() {
                    self.of_access.entry(stmt).or_default().extend(&current);
                }
                current
            }
        }
    }
}
