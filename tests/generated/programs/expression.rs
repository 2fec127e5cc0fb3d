//! Expressions.

use super::{Generator, Meaning, NAMES, Type};

impl Generator {
    /// Whether another expression may have operands.
    pub(super) fn spend(&mut self) -> bool {
        self.fuel.checked_sub(1).map(|left| self.fuel = left).is_some()
    }

    /// An `i64` that is less than 1,000 in size.
    pub(super) fn small(&mut self) -> String {
        format!("({} % 1000i64)", self.int())
    }

    pub(super) fn int(&mut self) -> String {
        if !self.spend() {
            return self.leaf();
        }
        match self.below(17) {
            0 => format!("({} {} {})", self.int(), self.pick(&["+", "-", "^"]), self.int()),
            1 => format!("({} * {} % 1000)", self.small(), self.small()),
            2 => format!("(if {} {{ {} }} else {{ {} }})", self.condition(), self.int(), self.int()),
            3 | 4 => self.block(&Type::Int),
            5..=7 => self.choice(),
            8 => self.consumer(),
            9 | 10 => self.call(),
            11 | 12 => self.method_call(),
            13 => {
                let ty = self.any_type(1);
                format!("digest::<{ty}>({})", self.value(&ty))
            }
            14 => format!("({})[slot({})]", self.temporary(&Type::Array(Type::Int.into())), self.int()),
            15 => format!("{}.{}({})", self.small(), self.pick(&["min", "max", "wrapping_sub"]), self.int()),
            _ => {
                let before = self.int();
                let some = self.value(&Type::Option(Type::Int.into()));
                let none = self.int();
                format!("({before} + {some}.{}({none}))", self.pick(&["unwrap_or", "or_twice"]))
            }
        }
    }

    fn leaf(&mut self) -> String {
        let variable = self.any_name(|name| name.place().is_some()).filter(|_| self.random.u8(..5) > 0);
        let text = match variable.as_ref().and_then(|name| name.place()) {
            Some((place, Type::Int)) => place,
            Some((place, Type::Point)) => format!("{place}.{}", self.pick(&["x", "y"])),
            Some((place, _)) => format!("digest({place})"),
            None => format!("{}i64", self.below(5)),
        };
        if self.scope.has_trace && self.random.bool() { format!("tick(&mut t, {text})") } else { text }
    }

    /// A value that is not a place, so that what is evaluated after it may change any variable.
    pub(super) fn temporary(&mut self, ty: &Type) -> String {
        format!("same::<{ty}>({})", self.value(ty))
    }

    pub(super) fn value(&mut self, ty: &Type) -> String {
        let variable = self.any_name(|name| name.place().is_some_and(|(_, own)| own == ty));
        if let Some((place, _)) = variable.as_ref().and_then(|name| name.place()).filter(|_| self.random.bool()) {
            return place;
        }
        if *ty != Type::Int && self.random.u8(..4) == 0 {
            return format!("make::<{ty}>({})", self.int());
        }
        match ty {
            // Small numbers often match the literals of patterns.
            Type::Int => format!("({} % 4)", self.int()),
            Type::Point => self.point(),
            Type::Shape => {
                let number = self.below(6);
                let path = self.variant(number);
                match number / 2 {
                    0 => path,
                    1 => format!("{path}({}, {})", self.value(&Type::Int), self.value(&Type::Int)),
                    _ => format!("({path} {{ h: {}, w: {} }})", self.value(&Type::Int), self.value(&Type::Int)),
                }
            }
            Type::Option(inner) if self.random.u8(..4) == 0 => format!("None::<{inner}>"),
            Type::Option(inner) => format!("Some({})", self.value(inner)),
            Type::Either(left, right) => {
                let is_left = self.random.bool();
                format!("same::<{ty}>({}({}))", self.side(is_left), self.value(if is_left { left } else { right }))
            }
            Type::Pair(first, second) => format!("({}, {})", self.value(first), self.value(second)),
            Type::Array(item) if self.random.bool() => format!("[{}; 3]", self.value(item)),
            Type::Array(item) => format!("[{}, {}, {}]", self.value(item), self.value(item), self.value(item)),
        }
    }

    fn point(&mut self) -> String {
        let point = |this: &mut Self| this.temporary(&Type::Point);
        match if self.spend() { self.below(6) } else { 0 } {
            0 => format!("(Point {{ y: {}, x: {} }})", self.value(&Type::Int), self.value(&Type::Int)),
            1 => format!("(Point {{ y: {}, ..{} }})", self.value(&Type::Int), self.value(&Type::Point)),
            2 => format!("({} + {})", self.value(&Type::Point), self.value(&Type::Point)),
            3 => format!("(-{})", point(self)),
            4 => format!("Point::from({})", self.small()),
            _ => format!("same::<Point>({}.into())", self.small()),
        }
    }

    pub(super) fn condition(&mut self) -> String {
        let comparison = self.pick(&["==", "!=", "<", "<=", ">", ">="]);
        match if self.spend() { self.below(6) } else { 0 } {
            0 | 1 => format!("({} % 3 {comparison} {} % 3)", self.int(), self.int()),
            2 => format!("({} {} {})", self.condition(), self.pick(&["&&", "||", "&", "^"]), self.condition()),
            3 => {
                let ty = self.any_type(1);
                format!("({} {comparison} {})", self.temporary(&ty), self.temporary(&ty))
            }
            4 => self.search(),
            _ => self.matches(),
        }
    }

    /// `move |v: i64| ..`, which may change its own copies of variables.
    pub(super) fn move_closure(&mut self) -> String {
        self.scoped(|this| {
            let exclusive: Vec<_> =
                this.scope.names.iter().filter(|name| matches!(name.meaning, Meaning::Reference(_))).collect();
            exclusive.iter().map(|name| name.text).collect::<Vec<_>>().into_iter().for_each(|text| this.hide(text));
            format!("move {}", this.closure())
        })
    }

    /// `|v: i64| ..`, which may change the variables that it borrows.
    pub(super) fn closure(&mut self) -> String {
        self.scoped(|this| {
            let param = this.pick(&NAMES);
            this.scope.in_loop = false;
            this.define(param, Meaning::Value(Type::Int), false);
            let state = this.any_name(|name| name.changeable && name.meaning == Meaning::Value(Type::Int));
            let (change, read) = state.map_or_else(Default::default, |state| {
                (format!("{} += 1 + {param} % 7;", state.text), format!(" + {}", state.text))
            });
            format!("|{param}: i64| {{ {change} ({}{read}) % 1000 }}", this.int())
        })
    }

    /// A call of a closure or a function.
    fn call(&mut self) -> String {
        let callable = |name: &super::Name| {
            name.meaning == Meaning::Function || (name.changeable && matches!(name.meaning, Meaning::Closure(_)))
        };
        let Some(name) = self.any_name(callable) else {
            let first = self.small();
            let closure = if self.random.bool() { self.closure() } else { self.move_closure() };
            return format!("twice({first}, {closure})");
        };
        let argument = self.scoped(|this| {
            if name.meaning != Meaning::Function {
                this.hide(name.text);
            }
            this.small()
        });
        let callee =
            if name.meaning == Meaning::Closure(true) { format!("({}.0)", name.text) } else { name.text.to_owned() };
        match self.below(6) {
            0 => format!("twice({argument}, {callee})"),
            1 if name.meaning != Meaning::Function => format!("twice({argument}, &mut {callee})"),
            2 => format!("copies({argument}, {callee})"),
            _ => format!("{callee}({argument})"),
        }
    }

    /// A call that rustc has to choose a method for.
    fn method_call(&mut self) -> String {
        let point = self.temporary(&Type::Point);
        let receiver = format!("({}{point})", self.pick(&["", "&", "&mut ", "&&"]));
        match self.below(11) {
            0 | 1 => format!("{receiver}.area()"),
            2 => format!("{}::area(&{point})", self.pick(&["Point", "Measure", "<Point as Measure>"])),
            3 => format!("{receiver}.scaled({})", self.small()),
            4 => format!("area_of(&{point})"),
            5 | 6 => format!("{receiver}.tag()"),
            7 => format!("{}.{}", self.temporary(&Type::Shape), self.pick(&["area()", "scaled(2)"])),
            8 => format!("{point}[{} % 2 == 0]", self.int()),
            9 => format!("Counter({}).clone().0", self.int()),
            _ => format!("{receiver}.through({})", self.closure()),
        }
    }
}
