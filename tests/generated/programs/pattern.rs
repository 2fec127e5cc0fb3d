//! Patterns, and the expressions that match them.

use super::{Generator, Meaning, NAMES, Type};

/// What a pattern may bind.
enum Binding<'a> {
    Nothing,
    /// Any names that are not in the list yet, to which they are added.
    Any(&'a mut Vec<(&'static str, Type)>),
    /// Just this name, to an `i64`.
    Only(&'static str),
}

/// How a value is matched.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Value,
    Shared,
    Exclusive,
}

impl Generator {
    fn pattern(&mut self, ty: &Type, binding: &mut Binding) -> String {
        let unused = |bound: &[(&str, Type)]| {
            NAMES.into_iter().filter(|name| bound.iter().all(|own| own.0 != *name)).collect::<Vec<_>>()
        };
        match (self.below(10), &mut *binding) {
            (0, Binding::Nothing | Binding::Any(_)) => "_".to_owned(),
            (1 | 2, Binding::Any(bound)) if bound.len() < 3 => {
                let name = self.pick(&unused(bound));
                bound.push((name, ty.clone()));
                name.to_owned()
            }
            (3, Binding::Any(bound)) if bound.len() < 3 => {
                let name = self.pick(&unused(bound));
                bound.push((name, Type::Int));
                format!(
                    "({} | {})",
                    self.pattern(ty, &mut Binding::Only(name)),
                    self.pattern(ty, &mut Binding::Only(name))
                )
            }
            (4, Binding::Nothing | Binding::Any(_)) => {
                format!("({} | {})", self.parts(ty, &mut Binding::Nothing), self.parts(ty, &mut Binding::Nothing))
            }
            _ => self.parts(ty, binding),
        }
    }

    /// The patterns of several parts. A name that has to be bound goes to one of them.
    fn each(&mut self, types: &[&Type], binding: &mut Binding) -> Vec<String> {
        let chosen = self.below(types.len());
        let part = |(k, ty): (usize, &&Type)| match binding {
            Binding::Only(_) if k != chosen => self.pattern(ty, &mut Binding::Nothing),
            _ => self.pattern(ty, binding),
        };
        types.iter().enumerate().map(part).collect()
    }

    /// A pattern that looks into a value.
    fn parts(&mut self, ty: &Type, binding: &mut Binding) -> String {
        let must_bind = matches!(binding, Binding::Only(_));
        match ty {
            Type::Int => {
                let test = self.pick(&["0", "1", "-1", "TWO", "Three", "(0..=2)", "(..1)", "(1..)", "(-2..TWO)", "_"]);
                if let Binding::Only(name) = binding { format!("{name} @ {test}") } else { test.to_owned() }
            }
            Type::Point if !must_bind && self.random.u8(..5) == 0 => "ORIGIN".to_owned(),
            Type::Point => format!("Point {{ {} }}", self.fields(["y", "x"], binding)),
            Type::Shape if !must_bind && self.random.u8(..8) == 0 => "Diagonal".to_owned(),
            Type::Shape => {
                let number = self.random.usize(if must_bind { 2 } else { 0 }..6);
                let path = self.variant(number);
                match number / 2 {
                    0 => path,
                    1 => format!("{path}({})", self.sequence(&[&Type::Int; 2], binding)),
                    _ => format!("{path} {{ {} }}", self.fields(["h", "w"], binding)),
                }
            }
            Type::Option(_) if !must_bind && self.random.u8(..3) == 0 => "None".to_owned(),
            Type::Option(inner) => format!("Some({})", self.pattern(inner, binding)),
            Type::Either(left, right) => {
                let is_left = self.random.bool();
                format!("{}({})", self.side(is_left), self.pattern(if is_left { left } else { right }, binding))
            }
            Type::Pair(first, second) => format!("({})", self.each(&[first, second], binding).join(", ")),
            Type::Array(item) => format!("[{}]", self.sequence(&[&**item; 3], binding)),
        }
    }

    fn fields(&mut self, names: [&str; 2], binding: &mut Binding) -> String {
        if self.random.bool() {
            return format!("{}: {}, ..", self.pick(&names), self.pattern(&Type::Int, binding));
        }
        let parts = self.each(&[&Type::Int; 2], binding);
        format!("{}: {}, {}: {}", names[0], parts[0], names[1], parts[1])
    }

    /// Parts of one type, with a `..` in the place of some.
    fn sequence(&mut self, types: &[&Type], binding: &mut Binding) -> String {
        let count = self.random.usize(1..=types.len());
        let mut parts = self.each(&types[..count], binding);
        if count < types.len() || self.random.u8(..4) == 0 {
            parts.insert(self.below(count + 1), "..".to_owned());
        }
        parts.join(", ")
    }

    /// Something to match, and a way to make patterns for it. A variable stays borrowed until the scope ends.
    fn scrutinee(&mut self) -> (String, Subject) {
        let variable = self.any_name(|name| name.place().is_some_and(|(_, ty)| *ty != Type::Int));
        let Some(name) = variable.filter(|_| self.random.bool()) else {
            if self.random.u8(..5) == 0 {
                let array = self.temporary(&Type::Array(Type::Int.into()));
                let text = if self.random.bool() {
                    format!("&{array}[slot({})..]", self.int())
                } else {
                    format!("as_slice(&{array})")
                };
                return (text, Subject { ty: None, mode: Mode::Shared });
            }
            let ty = self.any_type(2);
            return (self.temporary(&ty), Subject { ty: Some(ty), mode: Mode::Value });
        };
        let (place, ty) = name.place().expect("it is a variable");
        let mode = self.pick(&[Mode::Value, Mode::Shared, if name.changeable { Mode::Exclusive } else { Mode::Value }]);
        if mode == Mode::Exclusive {
            self.hide(name.text)
        } else {
            self.freeze(name.text)
        }
        let borrow = ["", "&", "&mut "][mode as usize];
        (format!("{borrow}{place}"), Subject { ty: Some(ty.clone()), mode })
    }

    /// A pattern, whose variables it defines. They cannot change until [`Generator::release`], as in a guard.
    fn arm_pattern(&mut self, subject: &Subject) -> (String, Vec<&'static str>) {
        let mut bound = Vec::new();
        let text = match &subject.ty {
            Some(ty) if self.random.u8(..4) == 0 => {
                let name = self.pick(&NAMES);
                bound.push((name, Type::Int));
                format!("({} | {})", self.parts(ty, &mut Binding::Only(name)), self.parts(ty, &mut Binding::Only(name)))
            }
            Some(ty) => match self.parts(ty, &mut Binding::Any(&mut bound)) {
                // A constant does not match through a reference.
                text if subject.mode != Mode::Value && ["ORIGIN", "Diagonal"].contains(&text.as_str()) => {
                    "_".to_owned()
                }
                text => text,
            },
            None => {
                let count = self.random.usize(1..=4);
                format!("[{}]", self.sequence(&[&Type::Int; 4][..count], &mut Binding::Any(&mut bound)))
            }
        };
        for (name, ty) in &bound {
            let meaning = if subject.mode == Mode::Value { Meaning::Value } else { Meaning::Reference };
            self.define(name, meaning(ty.clone()), false);
        }
        (text, bound.into_iter().map(|(name, _)| name).collect())
    }

    /// Lets the variables that are `&mut` change.
    fn release(&mut self, subject: &Subject, bound: &[&str]) {
        let own = self.scope.names.iter_mut().filter(|name| bound.contains(&name.text));
        own.for_each(|name| name.changeable = subject.mode == Mode::Exclusive);
    }

    /// What an arm gives. It depends on each variable, and changes those that it can.
    fn arm_body(&mut self, bound: &[&str]) -> String {
        let mut text = String::new();
        let mut total = format!("{}i64", self.below(100));
        for name in self.scope.names.iter().filter(|name| bound.contains(&name.text)) {
            let (place, ty) = name.place().expect("it is a variable");
            if name.changeable && *ty == Type::Int {
                text += &format!("{place} += 1; ");
            }
            total = format!("({total} * 7 + digest({place})) % 1000");
        }
        format!("{{ {text}{total} + {} }}", self.int())
    }

    fn guard(&mut self) -> String {
        let in_loop = std::mem::take(&mut self.scope.in_loop);
        let guard = if self.random.bool() { format!(" if {}", self.condition()) } else { String::new() };
        self.scope.in_loop = in_loop;
        guard
    }

    /// An `i64` that `match`, `if let` or `let .. else` chooses.
    pub(super) fn choice(&mut self) -> String {
        self.scoped(|this| {
            let (scrutinee, subject) = this.scrutinee();
            let arm = |this: &mut Self, guarded: bool| {
                this.scoped(|this| {
                    let (pattern, bound) = this.arm_pattern(&subject);
                    let guard = if guarded { this.guard() } else { String::new() };
                    this.release(&subject, &bound);
                    (pattern, guard, this.arm_body(&bound))
                })
            };
            match this.below(6) {
                0 => {
                    let (pattern, guard, body) = arm(this, true);
                    let chain = guard.replacen(" if", " &&", 1);
                    format!("(if let {pattern} = {scrutinee}{chain} {body} else {{ {} }})", this.leaf_literal())
                }
                1 if subject.ty.is_some() => {
                    let (pattern, _, body) = arm(this, false);
                    format!("('found: {{ let {pattern} = {scrutinee} else {{ break 'found -1 }}; {body} }})")
                        .replace("'found", &format!("'found{}", this.random.u32(..)))
                }
                _ => {
                    let arms = (0..1 + this.below(3)).map(|_| {
                        let (pattern, guard, body) = arm(this, true);
                        format!("{pattern}{guard} => {body}, ")
                    });
                    format!("(match {scrutinee} {{ {}_ => {} }})", arms.collect::<String>(), this.leaf_literal())
                }
            }
        })
    }

    fn leaf_literal(&mut self) -> String {
        format!("{}i64", self.below(100))
    }

    pub(super) fn matches(&mut self) -> String {
        self.scoped(|this| {
            let (scrutinee, subject) = this.scrutinee();
            let (pattern, _) = this.arm_pattern(&subject);
            format!("matches!({scrutinee}, {pattern}{})", this.guard())
        })
    }
}

/// What patterns are made for.
struct Subject {
    /// `None` for a slice of `i64`.
    ty: Option<Type>,
    mode: Mode,
}
