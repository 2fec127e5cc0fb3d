//! Takes an integer value apart into a polynomial. What cannot be taken apart becomes an atom.

use super::super::ITERATION_BITS;
use super::super::magnitudes::Magnitude;
use super::super::polynomial::{Atom, Level, Polynomial};
use super::super::symbols::{Context, Symbol};
use super::{DEPTH, Modeller, congruent_constant, limit_of};
use crate::{Const, Def, Pure, Scalar, Value};

impl Modeller<'_> {
    /// Returns a polynomial that is 1 if a `bool` is true, and otherwise 0.
    pub(super) fn indicator(&mut self, condition: Value) -> Polynomial {
        let module = self.context.module;
        if let Some(bits) = module.as_bits(condition) {
            return i128::from(bits).into();
        }
        if let Def::Pure(op @ (Pure::Eq | Pure::Ne), args) = module.def(condition)
            && let (true, Some(constant @ (0 | 1))) = (module.ty(args[0]).is_int(), module.as_bits(args[1]))
            && let bit = self.congruent(args[0])
            && self.is_known_natural(&bit)
            && self.is_known_natural(&bit.negated().shifted(1))
        {
            return if (constant == 1) == (*op == Pure::Eq) { bit } else { bit.negated().shifted(1) };
        }
        self.opaque(condition).into()
    }

    pub(super) fn exact(&mut self, value: Value) -> Polynomial {
        let module = self.context.module;
        if let Some(constant) = module.as_const(value) {
            return constant.as_int().into();
        }
        let ty = module.ty(value);
        let polynomial = self.congruent(value);
        let own_type = polynomial.as_atom().and_then(|atom| self.symbols.ty(module, atom));
        if own_type.is_some_and(|own| ty.min_value() <= own.min_value() && own.max_value() <= ty.max_value())
            || self.attempt(|this| {
                this.fits(&polynomial, limit_of(ty)) && (ty.is_signed() || this.is_natural(&polynomial))
            })
        {
            return polynomial;
        }
        let atom = Polynomial::from(self.opaque(value));
        self.polynomials.insert(self.context.numbering.of(value), atom.clone());
        atom
    }

    pub(super) fn congruent(&mut self, value: Value) -> Polynomial {
        if let Some(constant) = self.context.module.as_const(value) {
            return congruent_constant(constant).into();
        }
        let number = self.context.numbering.of(value);
        if let Some(known) = self.polynomials.get(&number) {
            return known.clone();
        }
        self.depth += 1;
        let polynomial = if self.depth <= DEPTH { self.take_apart(value) } else { None };
        self.depth -= 1;
        let polynomial = polynomial.unwrap_or_else(|| self.opaque(value).into());
        self.polynomials.insert(number, polynomial.clone());
        polynomial
    }

    /// Returns a congruent polynomial in the operands of `value`, if its operation has one.
    fn take_apart(&mut self, value: Value) -> Option<Polynomial> {
        let Context { module, numbering, survey } = self.context;
        if let Some([condition, first, second]) = survey.choice(module, value) {
            return match self.truths.get(&numbering.of(condition)) {
                Some(&truth) => Some(self.congruent(if truth { first } else { second })),
                None => self.either(value, None, [first, second]),
            };
        }
        let Def::Pure(op, args) = module.def(value) else { return self.induction(value) };
        let ty = module.ty(value);
        let a = args[0];
        let b = args[args.len() - 1];
        let constant = module.as_const(b).map(Const::as_int);
        let power = constant.map(|shift| Polynomial::from(1 << shift.rem_euclid(ty.bits().into())));
        match op {
            Pure::Add => self.congruent(a).plus(&self.congruent(b)),
            Pure::Sub => self.congruent(a).minus(&self.congruent(b)),
            Pure::Mul => self.product(a, b),
            Pure::Neg => Some(self.congruent(a).negated()),
            Pure::Shl => self.congruent(a).times(&power?),
            Pure::AtMost => {
                self.learn_order(a, b, false);
                Some(self.congruent(a))
            }
            Pure::Cast(_) | Pure::Bitcast(_) => match module.ty(a) {
                Scalar::Bool => Some(self.indicator(a)),
                from if from.is_float() => None,
                from if from.bits() >= ty.bits() => Some(self.congruent(a)),
                _ => Some(self.exact(a)),
            },
            Pure::Min | Pure::Max => self.either(value, Some(*op), [a, b]),
            Pure::And => {
                let size = u128::try_from(constant? + 1).ok().filter(|size| size.is_power_of_two())?;
                Some(self.low_bits(value, a, size.cast_signed()))
            }
            Pure::Xor if constant == Some(1) => {
                let bit = self.low_bits(value, a, 2);
                self.congruent(a).combined(1, -2, &bit).map(|rest| rest.shifted(1))
            }
            Pure::Rem if ty.is_unsigned() && constant.is_some_and(|size| size.cast_unsigned().is_power_of_two()) => {
                Some(self.low_bits(value, a, constant?))
            }
            Pure::Div | Pure::Rem | Pure::Shr => {
                let divisor = if *op == Pure::Shr { power? } else { self.exact(b) };
                let [quotient, remainder] = self.divide(a, divisor)?;
                Some(self.also_on_host(value, if *op == Pure::Rem { remainder } else { quotient }))
            }
            _ => None,
        }
    }

    /// Returns the polynomial of `a * b`, and notes a factor that is a stride.
    fn product(&mut self, a: Value, b: Value) -> Option<Polynomial> {
        let factors = [a, b].map(|factor| self.congruent(factor));
        let is_stride = |factor: &&Polynomial| factor.as_constant().is_none() && !factor.atoms().any(Atom::varies);
        self.model.strides.extend(factors.iter().filter(is_stride).cloned());
        factors[0].times(&factors[1])
    }

    /// Returns the polynomial of a carried value that grows by the same amount in each iteration.
    fn induction(&mut self, value: Value) -> Option<Polynomial> {
        let induction = self.context.survey.inductions.get(&value)?;
        let trips = self.atom(induction.counter.map_or(Symbol::Trips(value), Symbol::Value));
        self.model.magnitudes.limit(trips, Magnitude::at_most(1 << ITERATION_BITS));
        let mut step = Polynomial::default();
        for &(term, factor) in &induction.step {
            step = step.combined(1, factor.into(), &self.congruent(term))?;
        }
        self.congruent(induction.initial).plus(&step.times(&trips.into())?)
    }

    /// Returns the atom of a value that is one of two options. `extreme` says that it is the lesser or the greater.
    fn either(&mut self, value: Value, extreme: Option<Pure>, options: [Value; 2]) -> Option<Polynomial> {
        let atom = self.opaque(value);
        let [first, second] = match extreme {
            Some(_) => options.map(|option| self.exact(option)),
            // An option that is not taken may well have wrapped, so it is worth no assumption.
            None => options.map(|option| self.congruent(option)),
        };
        let magnitude = self.model.magnitudes.of(&first).plus(&self.model.magnitudes.of(&second));
        let are_natural = self.is_known_natural(&first) && self.is_known_natural(&second);
        let is_exact =
            extreme.is_some() || (are_natural && magnitude.always <= limit_of(self.context.module.ty(value)) as f64);
        if is_exact && are_natural {
            self.note_natural(atom.into());
        }
        for option in [first, second] {
            match extreme {
                Some(Pure::Min) => self.note_below(atom.into(), &option, false),
                Some(_) => self.note_below(option, &atom.into(), false),
                None => {}
            }
        }
        self.model.magnitudes.limit(atom, if is_exact { magnitude } else { Magnitude::UNKNOWN });
        Some(atom.into())
    }

    /// Returns the remainder of `dividend` by `size`, which is a power of two. Wrapping does not change that remainder.
    fn low_bits(&mut self, result: Value, dividend: Value, size: i128) -> Polynomial {
        let Context { module, numbering, .. } = self.context;
        let remainder = self.atom(Symbol::Remainder(numbering.of(dividend), size.into()));
        self.note_natural(remainder.into());
        self.note_below(remainder.into(), &size.into(), true);
        self.model.magnitudes.limit(remainder, Magnitude::at_most(size - 1));
        let whole = match module.operands(Pure::Xor, dividend).filter(|_| size == 2) {
            // The lowest bit of `a ^ b` is that of `a + b`.
            Some((a, b)) => self.congruent(a).plus(&self.congruent(b)),
            None => Some(self.congruent(dividend)),
        };
        let multiple = self.atom(Symbol::Multiple(result));
        let equation = whole.and_then(|whole| whole.combined(1, -size, &multiple.into())?.minus(&remainder.into()));
        self.model.system.zero.extend(equation);
        remainder.into()
    }

    /// Returns the quotient and the remainder of a division, if neither operand is negative and the divisor is not 0.
    fn divide(&mut self, dividend: Value, divisor: Polynomial) -> Option<[Atom; 2]> {
        let whole = self.exact(dividend);
        if !self.is_natural(&whole) || !self.is_natural(&divisor.clone().shifted(-1)) {
            return None;
        }
        let number = self.context.numbering.of(dividend);
        let quotient = self.atom(Symbol::Quotient(number, divisor.clone()));
        let remainder = self.atom(Symbol::Remainder(number, divisor.clone()));
        self.note_natural(quotient.into());
        self.note_natural(remainder.into());
        self.note_below(remainder.into(), &divisor, true);
        self.model.magnitudes.limit(quotient, self.model.magnitudes.of(&whole));
        // If `k < n * m`, then `k / m < n`.
        let ends =
            self.model.system.natural.iter().filter_map(|gap| gap.plus(&whole)?.shifted(1).exactly_divided(&divisor));
        ends.collect::<Vec<_>>().iter().for_each(|end| self.note_below(quotient.into(), end, true));
        let equation = divisor.times(&quotient.into()).and_then(|most| whole.minus(&most)?.minus(&remainder.into()));
        self.model.system.zero.extend(equation);
        Some([quotient, remainder])
    }

    /// Returns the polynomial of `value`, which equals `atom`. If the host knows the value, assumptions can mention it.
    fn also_on_host(&mut self, value: Value, atom: Atom) -> Polynomial {
        let own = self.symbols.atom(self.context, Symbol::Value(self.context.numbering.of(value)));
        if own.level != Level::Host {
            return atom.into();
        }
        let own = self.opaque(value);
        self.note_natural(own.into());
        self.model.magnitudes.limit(own, self.model.magnitudes.of(&atom.into()));
        self.model.system.zero.extend(Polynomial::from(own).minus(&atom.into()));
        own.into()
    }
}
