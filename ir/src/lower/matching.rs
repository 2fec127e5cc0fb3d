//! Lowers `let`, `let .. else`, `if let` and `match`.
//!
//! Each of them tests a pattern, branches on the result, and binds the pattern's variables where it matched. A `match`
//! is a chain of such branches, one for each arm. `pattern.rs` does the testing and the binding.

use quadrille_syntax::{Arm, Expr, ExprKind, Passing, Pattern, Span};

use super::value::{Memory, Place, Val};
use super::{Flow, Lowerer, Stop};
use crate::{Value, limits};

/// Returns `Mutable` if one of the patterns has a `ref mut`, so that the matched place has to be in memory.
fn passing_for<'p>(patterns: impl IntoIterator<Item = &'p Pattern>) -> Passing {
    let changes = patterns.into_iter().flat_map(Pattern::bindings).any(|(.., passing)| passing == Passing::Mutable);
    if changes { Passing::Mutable } else { Passing::Shared }
}

impl Lowerer<'_> {
    /// Lowers `let pattern = source`, where the pattern always matches.
    pub(super) fn let_binding(&mut self, pattern: &Pattern, source: &Expr) -> Flow<()> {
        let place = self.place_for(source, passing_for([pattern]))?;
        if let (Pattern::Bind { variable, mutable: true, inner, .. }, Place::Value(Val::Stored(memory))) =
            (pattern, &place)
            && matches!((&source.kind, &**inner), (ExprKind::Repeat(..), Pattern::Any))
        {
            // Nothing else refers to a large `[x; N]`, so the variable takes over its memory.
            let name = self.variable_name(*variable);
            memory.buffers.iter().for_each(|&buffer| self.b.buffer_mut(buffer).name.clone_from(&name));
            self.define(*variable, Place::Memory(Memory { frozen: false, ..(**memory).clone() }));
            return Ok(());
        }
        self.bind(pattern, &place, Passing::Value)
    }

    /// Lowers `let pattern = source else { otherwise }`.
    pub(super) fn let_else(&mut self, pattern: &Pattern, [source, otherwise]: [&Expr; 2], span: Span) -> Flow<()> {
        let place = self.place_for(source, passing_for([pattern]))?;
        let matched = self.test(pattern, &place)?;
        self.at(span);
        self.branch(matched, |this, truth| if truth { Ok(Val::unit()) } else { this.value(otherwise) })?;
        self.bind(pattern, &place, Passing::Value)
    }

    /// Lowers `if condition { then } else { otherwise }`, and returns its result. The condition may be a `let`.
    pub(super) fn conditional(&mut self, [condition, then, otherwise]: [&Expr; 3], span: Span) -> Flow<Val> {
        let ExprKind::Let(pattern, source) = &condition.kind else {
            let condition = self.scalar_of(condition)?;
            self.at(span);
            return self.branch(condition, |this, truth| this.value(if truth { then } else { otherwise }));
        };
        let place = self.place_for(source, passing_for([pattern]))?;
        let matched = self.test(pattern, &place)?;
        self.at(span);
        self.branch(matched, |this, truth| match truth {
            true => this.bind(pattern, &place, Passing::Value).and_then(|()| this.value(then)),
            false => this.value(otherwise),
        })
    }

    /// Binds a pattern that always matches to `value`.
    pub(super) fn bind_value(&mut self, pattern: &Pattern, value: Val) -> Flow<()> {
        let changes = passing_for([pattern]) == Passing::Mutable;
        let place = if changes { self.mutable("temporary", value)? } else { Place::Value(value) };
        self.bind(pattern, &place, Passing::Value)
    }

    /// Lowers a `match`, and returns its result.
    pub(super) fn match_on(&mut self, scrutinee: &Expr, arms: &[Arm], span: Span) -> Flow<Val> {
        let place = self.place_for(scrutinee, passing_for(arms.iter().map(|arm| &arm.pattern)))?;
        self.at(span);
        // Rust tries a guard once for each alternative of a `|` that matches, and the body needs the variables of the
        // alternative that passed. So alternatives that bind variables each become a case of their own.
        let alternatives = arms.iter().map(|arm| self.guarded_alternatives(arm)).collect::<Flow<Vec<_>>>()?;
        let mut cases = Vec::new();
        for (arm, alternatives) in arms.iter().zip(&alternatives) {
            if arm.guard.is_some() && arm.pattern.binds_alternatives() {
                cases.extend(alternatives.chunks(1).map(|one| Case { arm, pattern: &one[0], alternatives: one }));
            } else {
                cases.push(Case { arm, pattern: &arm.pattern, alternatives });
            }
        }
        self.match_cases(&place, &cases, span)
    }

    /// Returns the patterns without `|` that an arm's guard has to be tried with. An arm without a guard has none.
    fn guarded_alternatives(&self, arm: &Arm) -> Flow<Vec<Pattern>> {
        if arm.guard.is_none() {
            return Ok(Vec::new());
        }
        let count = arm.pattern.alternative_count();
        let limit = limits::GUARDED_ALTERNATIVES;
        if count > limit {
            let error = self.refuse(format!("a guard's pattern has {count} alternatives, and the limit is {limit}"));
            return Err(error.help("test the guard with an `if` inside the arm").into());
        }
        Ok(arm.pattern.alternatives())
    }

    /// Lowers the first case, with the other cases in its `else`.
    fn match_cases(&mut self, place: &Place, cases: &[Case], span: Span) -> Flow<Val> {
        let Some((case, rest)) = cases.split_first() else {
            self.b.stop();
            return Err(Stop::Diverged);
        };
        let mut matched = match &case.arm.guard {
            Some(guard) => self.passes_guard(place, case.alternatives, guard)?,
            None => self.test(case.pattern, place)?,
        };
        // rustc has shown that some arm matches, so the last one is taken unless it never can be.
        if rest.is_empty() && self.b.as_const(matched).is_none() {
            matched = self.b.constant(true);
        }
        self.at(span);
        self.branch(matched, |this, truth| match truth {
            true => this.bind(case.pattern, place, Passing::Value).and_then(|()| this.value(&case.arm.body)),
            false => this.match_cases(place, rest, span),
        })
    }

    /// Returns whether any of the alternatives matches and passes the guard. None is tried after the first that does.
    fn passes_guard(&mut self, place: &Place, alternatives: &[Pattern], guard: &Expr) -> Flow<Value> {
        let mut passed = self.b.constant(false);
        for alternative in alternatives {
            let matched = self.test(alternative, place)?;
            let undecided = self.b.not(passed);
            let tried = self.b.and(matched, undecided);
            let result = self.branch(tried, |this, truth| match truth {
                true => this.bind(alternative, place, Passing::Value).and_then(|()| this.value(guard)),
                false => Ok(passed.into()),
            })?;
            passed = self.scalar(result)?;
        }
        Ok(passed)
    }
}

/// An arm of a `match`, or one alternative of an arm.
struct Case<'a> {
    arm: &'a Arm,
    /// The pattern that binds the variables of the body.
    pattern: &'a Pattern,
    /// The patterns that the guard is tried with.
    alternatives: &'a [Pattern],
}
