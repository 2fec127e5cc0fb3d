//! Statements, and blocks with their items.

use super::{Generator, Meaning, NAMES, Type, VARIANTS};

impl Generator {
    /// Statements that mix every variable into the trace.
    pub(super) fn digests(&self) -> String {
        let digest = |name: &super::Name| match name.meaning {
            Meaning::Closure(false) if name.changeable => Some(format!("{}(1)", name.text)),
            Meaning::Closure(true) if name.changeable => Some(format!("({}.0)(1)", name.text)),
            _ => name.place().map(|(place, _)| format!("digest({place})")),
        };
        self.scope.names.iter().filter_map(digest).map(|value| format!("tick(&mut t, {value}); ")).collect()
    }

    /// A block that gives a value. Its items come anywhere among its statements, and apply to all of them.
    pub(super) fn block(&mut self, ty: &Type) -> String {
        self.scoped(|this| {
            let item = this.item();
            let mut statements: Vec<_> = (0..1 + this.below(2)).map(|_| this.statement()).collect();
            statements.insert(this.below(statements.len() + 1), item);
            format!("({{ {} {} }})", statements.join(" "), this.value(ty))
        })
    }

    fn item(&mut self) -> String {
        let name = self.pick(&NAMES);
        match self.below(6) {
            0 => {
                self.define(name, Meaning::Function, false);
                format!("#[func] fn {name}(v: i64) -> i64 {{ v * {} % 1000 }}", 2 + self.below(9))
            }
            1 => {
                self.define(name, Meaning::Function, false);
                format!("use helpers::{} as {name};", self.pick(&["negated", "halved"]))
            }
            2 | 3 => {
                // Only variants of one form exchange names, so that a mix-up still compiles.
                let mut names = VARIANTS;
                names.chunks_mut(2).for_each(|pair| self.random.shuffle(pair));
                self.scope.variants = Some(names);
                let exchanged = self.random.bool();
                self.scope.sides = Some(exchanged);
                let imports: Vec<_> = VARIANTS.iter().zip(names).map(|(own, new)| format!("{own} as {new}")).collect();
                let sides = if exchanged { "{Left as Right, Right as Left}" } else { "{Left, Right}" };
                format!("use Shape::{{{}}}; use Either::{sides};", imports.join(", "))
            }
            4 => "use helpers::*;".to_owned(),
            _ => String::new(),
        }
    }

    pub(super) fn statement(&mut self) -> String {
        let name = self.pick(&NAMES);
        match self.below(14) {
            0..=2 => {
                let ty = self.any_type(2);
                let value = self.value(&ty);
                self.define(name, Meaning::Value(ty.clone()), true);
                format!("let mut {name}: {ty} = {value};")
            }
            3 | 4 => {
                let other = self.any_name(|name| matches!(name.meaning, Meaning::Closure(_)));
                let closure = match other.filter(|_| self.random.bool()) {
                    Some(other) if other.meaning == Meaning::Closure(true) => format!("{}.0", other.text),
                    Some(other) => other.text.to_owned(),
                    None => self.move_closure(),
                };
                let in_tuple = self.random.bool();
                self.define(name, Meaning::Closure(in_tuple), true);
                if in_tuple {
                    format!("let mut {name} = ({closure}, 0i64);")
                } else {
                    format!("let mut {name} = {closure};")
                }
            }
            5..=8 => self.assignment(),
            9 if self.spend() => self.for_loop(),
            10 if self.scope.in_loop => {
                format!("if {} {{ {}; }}", self.condition(), self.pick(&["break 'each", "continue 'each"]))
            }
            10 | 11 => {
                let value = self.block(&Type::Int);
                self.define(name, Meaning::Value(Type::Int), true);
                format!("let mut {name} = {value};")
            }
            _ => {
                let value = self.int();
                self.define(name, Meaning::Value(Type::Int), true);
                format!("let mut {name} = {value} % 1000;")
            }
        }
    }

    fn for_loop(&mut self) -> String {
        self.scoped(|this| {
            this.scope.in_loop = false;
            let items = this.iterator();
            let name = this.pick(&NAMES);
            this.define(name, Meaning::Value(Type::Int), false);
            this.scope.in_loop = true;
            format!("'each: for {name} in {items} {{ {} {} {}}}", this.statement(), this.statement(), this.digests())
        })
    }

    fn assignment(&mut self) -> String {
        let Some(name) = self.any_name(|name| name.changeable && name.place().is_some()) else {
            return format!("let _ = {};", self.temporary(&Type::Int));
        };
        let (root, ty) = name.place().expect("it is a variable");
        self.scoped(|this| {
            // Rust lets the right side of a plain assignment change the variable, and an index read it.
            let changing = this.small();
            this.freeze(name.text);
            let place = match ty {
                Type::Int => root,
                Type::Point if this.random.bool() => return format!("{root} += {};", this.temporary(ty)),
                Type::Point => format!("{root}.{}", this.pick(&["x", "y"])),
                Type::Array(item) if **item == Type::Int => format!("{root}[slot({})]", this.int()),
                _ => return format!("{root} = {};", this.value(ty)),
            };
            let op = this.pick(&["+=", "-=", "^="]);
            match this.below(6) {
                0 => format!("{place} = {changing};"),
                1 | 2 => format!("{place} {op} {changing};"),
                3 => format!("{place} {op} &{};", this.small()),
                4 => format!("({place}, _) = ({changing}, {});", this.small()),
                _ if *ty == Type::Array(Type::Int.into()) => {
                    format!("add_at(&mut {}, &mut t);", name.place().expect("it is a variable").0)
                }
                _ => format!("{place} = {place}.max({});", this.small()),
            }
        })
    }
}
