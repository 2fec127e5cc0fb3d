use rustc_hash::{FxHashMap, FxHashSet};

use super::Outcome;
use crate::builder::{Builder, Rewrite, rewrite};
use crate::{KernelIr, Op, Pure, Region, Stmt, Value};

/// The most statements from the first exit of a group to its last. It bounds how long values stay live.
const WINDOW: usize = 96;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let KernelIr { module, body, .. } = kernel;
    let mut pass = Merge::default();
    pass.find(body);
    Ok((!pass.groups.is_empty()).then(|| rewrite(module, body, &mut pass)))
}

fn is_exit(stmt: &Stmt) -> bool {
    let (Op::If, [then, otherwise]) = (&stmt.op, &stmt.regions[..]) else { return false };
    let falls_through = otherwise.stmts.is_empty() && otherwise.exit.yielded().is_some_and(<[Value]>::is_empty);
    falls_through && then.is_cold() && then.exit.yielded().is_none()
}

/// Exits that become one.
struct Group<'k> {
    exits: Vec<&'k Stmt>,
    /// The arithmetic between them that they need.
    needed: Vec<&'k Stmt>,
}

impl<'k> Group<'k> {
    /// Returns the group that `stmts` start with, and how many of the statements it spans.
    fn at_start_of(stmts: &'k [Stmt]) -> (Self, usize) {
        // A bound may be promised only because of an earlier exit, so it cannot move either.
        let mut fixed = FxHashSet::<Value>::default();
        let mut span = 0;
        for (at, stmt) in stmts.iter().take(WINDOW).enumerate() {
            let mut can_move = true;
            if stmt.regions.is_empty() || is_exit(stmt) {
                stmt.uses(&mut |value| can_move &= !fixed.contains(&value));
            }
            match stmt.op {
                Op::If if can_move && is_exit(stmt) => span = at + 1,
                Op::Pure(op) if can_move && op != Pure::AtMost => {}
                Op::Pure(_) | Op::Load(_) => fixed.extend(&stmt.results),
                _ => break,
            }
        }
        let mut used = FxHashSet::default();
        let mut members = Vec::new();
        for stmt in stmts[..span].iter().rev() {
            if is_exit(stmt) || stmt.results.iter().any(|result| used.contains(result)) {
                stmt.uses(&mut |value| _ = used.insert(value));
                members.push(stmt);
            }
        }
        let (exits, needed) = members.into_iter().rev().partition(|stmt| is_exit(stmt));
        (Self { exits, needed }, span)
    }
}

#[derive(Default)]
struct Merge<'k> {
    /// Each group, by its first exit.
    groups: FxHashMap<*const Stmt, Group<'k>>,
    /// The exits that have been built with their groups.
    merged: FxHashSet<*const Stmt>,
}

impl<'k> Merge<'k> {
    fn find(&mut self, region: &'k Region) {
        let mut rest = &region.stmts[..];
        while let Some(first) = rest.first() {
            if !is_exit(first) {
                first.regions.iter().for_each(|inner| self.find(inner));
                rest = &rest[1..];
                continue;
            }
            let (group, span) = Group::at_start_of(rest);
            rest = &rest[span..];
            self.groups.extend((group.exits.len() > 1).then_some((std::ptr::from_ref(first), group)));
        }
    }
}

impl Rewrite for Merge<'_> {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if self.merged.contains(&std::ptr::from_ref(stmt)) {
            return Vec::new();
        }
        let Some(Group { exits, needed }) = self.groups.remove(&std::ptr::from_ref(stmt)) else {
            return b.copy_stmt(self, stmt, args);
        };
        needed.iter().for_each(|own| b.inline_stmts(&mut (), std::slice::from_ref(own)));
        b.loc = stmt.loc;
        let leaves = exits.iter().fold(b.constant(false), |leaves, exit| b.or(leaves, b.new_value(exit.args[0])));
        let (last, others) = exits.split_last().expect("a group has exits");
        b.when(leaves, |b| {
            b.effect(Op::Cold, &[]);
            others.iter().for_each(|exit| b.inline_stmts(&mut (), std::slice::from_ref(exit)));
            b.inline(&mut (), &last.regions[0], &[]);
        });
        self.merged.extend(exits.into_iter().map(std::ptr::from_ref));
        Vec::new()
    }
}
