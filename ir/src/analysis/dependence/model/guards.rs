//! Turns the loops and the conditions around an access into constraints on its atoms.

use super::super::ITERATION_BITS;
use super::super::magnitudes::Magnitude;
use super::super::polynomial::{Atom, Polynomial};
use super::super::symbols::Context;
use super::{DEPTH, Modeller, WORD_LIMIT, limit_of};
use crate::{Def, Op, Pure, Scalar, Stmt, Value};

impl Modeller<'_> {
    /// Learns the bounds of the parallel loop's indices, and how they make up the numbers of the block and the thread.
    pub(super) fn learn_ids(&mut self, parallel: &Stmt) {
        let Op::Parallel(info) = &parallel.op else { return };
        let most = Magnitude::at_most(1 << ITERATION_BITS);
        let ids: Vec<Atom> = parallel.regions[0].params.iter().map(|&id| self.opaque(id)).collect();
        ids.iter().for_each(|&id| self.model.magnitudes.limit(id, most.clone()));
        self.model.ids = ids.iter().map(|&id| id.into()).collect();
        let mut position = Some(Polynomial::default());
        for (&id, &extent) in ids.iter().zip(&parallel.args[1..]) {
            self.learn_nonzero(extent);
            let congruent = self.congruent(extent);
            if let Some(atom) = congruent.as_atom().filter(|atom| self.natural_atoms.contains(atom)) {
                self.model.magnitudes.limit(atom, most.clone());
            }
            // An extent that had wrapped below 0 would make a loop that never ends.
            let extent = if self.fits(&congruent, WORD_LIMIT) { congruent } else { self.exact(extent) };
            self.note_below(id.into(), &extent, true);
            position = position.and_then(|position| position.times(&extent)?.plus(&id.into()));
        }
        if let (Some(dim), &[block, thread]) = (info.block_dim, &ids[info.extents.len()..]) {
            self.note_below(thread.into(), &i128::from(dim).into(), true);
            let Some(position) = position else { return };
            self.model.magnitudes.limit(block, self.model.magnitudes.of(&position));
            let within = position.combined(1, -i128::from(dim), &block.into());
            self.model.system.zero.extend(within.and_then(|within| within.minus(&thread.into())));
        }
    }

    pub(super) fn learn_counter(&mut self, counter: Value, count: Value) {
        let atom = self.opaque(counter);
        self.model.magnitudes.limit(atom, Magnitude::at_most(1 << ITERATION_BITS));
        self.learn_nonzero(count);
        self.learn_order(counter, count, true);
    }

    /// Learns that the count of a loop is not 0. The count of `a..b` is `if a < b { b - a } else { 0 }`, so `a < b`.
    fn learn_nonzero(&mut self, count: Value) {
        if let Def::Pure(Pure::Select, args) = self.context.module.def(count)
            && self.context.module.as_bits(args[2]) == Some(0)
        {
            self.learn(args[0], true);
        }
    }

    /// Learns a condition on the path. One that is the same in every iteration is seldom needed, so it is not worth an
    /// assumption.
    pub(super) fn learn_guard(&mut self, condition: Value, truth: bool) {
        let may_assume = self.may_assume;
        self.may_assume &= !self.context.survey.sources(condition).is_empty();
        let polynomials = (!self.may_assume).then(|| self.polynomials.clone());
        self.learn(condition, truth);
        // What has become an atom for want of an assumption can still be taken apart later.
        self.polynomials = polynomials.unwrap_or_else(|| std::mem::take(&mut self.polynomials));
        self.may_assume = may_assume;
    }

    /// Learns those parts of a condition that pass `is_relevant`, as `i % 2 == 0` does in `i % 2 == 0 && is_open[i]`.
    pub(super) fn learn_relevant(
        &mut self,
        condition: Value,
        truth: bool,
        is_relevant: &dyn Fn(Value) -> bool,
        depth: u32,
    ) {
        if is_relevant(condition) {
            return self.learn_guard(condition, truth);
        }
        let Some(depth) = depth.checked_sub(1) else { return };
        for (part, truth) in self.parts(condition, truth) {
            self.learn_relevant(part, truth, is_relevant, depth);
        }
    }

    /// Returns the conditions that follow from a compound one, each with its value.
    fn parts(&self, condition: Value, truth: bool) -> Vec<(Value, bool)> {
        let Context { module, survey, .. } = self.context;
        match (module.def(condition), truth) {
            (Def::Pure(Pure::Not, args), _) => vec![(args[0], !truth)],
            (Def::Pure(Pure::And, args), true) | (Def::Pure(Pure::Or, args), false) => {
                args.iter().map(|&part| (part, truth)).collect()
            }
            // `a && b` is `if a { b } else { false }`, so it is true only by its first option.
            _ if let Some([test, first, second]) = survey.choice(module, condition) => {
                let ways = [(true, first, second), (false, second, first)].into_iter();
                let only = ways.filter(|&(.., other)| module.as_bits(other) == Some((!truth).into()));
                only.flat_map(|(taken, option, _)| [(test, taken), (option, truth)]).collect()
            }
            _ => Vec::new(),
        }
    }

    fn learn(&mut self, condition: Value, truth: bool) {
        let Context { module, numbering, .. } = self.context;
        if self.depth == DEPTH || self.truths.insert(numbering.of(condition), truth).is_some() {
            return;
        }
        self.depth += 1;
        match module.def(condition) {
            Def::Pure(_, args) if module.ty(args[0]).is_float() => {}
            Def::Pure(op @ (Pure::Lt | Pure::Le), args) if module.ty(args[0]).is_int() => {
                let (less, greater) = if truth { (args[0], args[1]) } else { (args[1], args[0]) };
                self.learn_order(less, greater, (*op == Pure::Lt) == truth);
            }
            Def::Pure(op @ (Pure::Eq | Pure::Ne | Pure::Xor), args) => {
                self.learn_equality(args[0], args[1], (*op == Pure::Eq) == truth);
            }
            _ => self.parts(condition, truth).into_iter().for_each(|(part, truth)| self.learn(part, truth)),
        }
        self.depth -= 1;
    }

    /// Learns that `a < b`, or that `a <= b` unless `strict`.
    pub(super) fn learn_order(&mut self, a: Value, b: Value, strict: bool) {
        let ty = self.context.module.ty(a);
        let greater = self.exact(b);
        let less = self.congruent(a);
        // An unsigned value that had wrapped below 0 would be too large to be below `b`.
        let half = limit_of(ty.signed());
        let is_doubtful = ty.is_unsigned() && less.as_constant().is_none() && !self.is_known_natural(&less);
        if is_doubtful && self.attempt(|this| this.fits(&less, half) && this.fits(&greater, half)) {
            self.note_natural(less.clone());
            self.note_below(less, &greater, strict);
        } else {
            let less = self.exact(a);
            self.note_below(less, &greater, strict);
        }
    }

    fn learn_equality(&mut self, a: Value, b: Value, are_equal: bool) {
        let ty = self.context.module.ty(a);
        if ty == Scalar::Bool {
            let [first, second] = [a, b].map(|condition| self.indicator(condition));
            let equation =
                if are_equal { first.minus(&second) } else { first.plus(&second).map(|sum| sum.shifted(-1)) };
            return self.model.system.zero.extend(equation);
        }
        let Some(difference) = self.congruent(a).minus(&self.congruent(b)) else { return };
        if !are_equal {
            let sign = [difference.clone(), difference.negated()].into_iter().find(|own| self.is_known_natural(own));
            match sign {
                Some(positive) => self.note_natural(positive.shifted(-1)),
                None => self.model.system.nonzero.push(difference),
            }
        } else if self.fits(&difference, limit_of(ty.unsigned())) {
            self.model.system.zero.push(difference);
        } else {
            let difference = self.exact(a).minus(&self.exact(b));
            self.model.system.zero.extend(difference);
        }
    }
}
