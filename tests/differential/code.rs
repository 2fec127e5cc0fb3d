//! Builds a kernel's tree and its Rust source together, as the macros would pair them.

use quadrille_ir::source::{Describe, Fact};
use quadrille_ir::{Scalar, Type};
use quadrille_syntax::{
    Call, Expr, ExprKind, For, Function, Label, Number, Operator, Param, Passing, Pattern, SlotIndex, Span, Variable,
};

const SPAN: Span = Span { file: 0, line: 1 };

#[derive(Clone)]
pub struct Code {
    pub tree: Expr,
    pub text: String,
}

pub fn code(kind: ExprKind, text: String) -> Code {
    Code { tree: Expr { kind, span: SPAN }, text }
}

fn list(parts: &[Code], separator: &str) -> (Vec<Expr>, String) {
    (
        parts.iter().map(|part| part.tree.clone()).collect(),
        parts.iter().map(|part| part.text.as_str()).collect::<Vec<_>>().join(separator),
    )
}

pub fn binary(a: Code, symbol: &str, b: Code) -> Code {
    use Operator::*;
    let table = [
        ("+", Add),
        ("-", Sub),
        ("*", Mul),
        ("/", Div),
        ("%", Rem),
        ("&", BitAnd),
        ("|", BitOr),
        ("^", BitXor),
        ("==", Eq),
        ("<", Lt),
        ("<=", Le),
    ];
    let find = |symbol: &str| table.iter().find(|entry| entry.0 == symbol).map(|entry| entry.1);
    let text = format!("{} {symbol} {}", a.text, b.text);
    let left = Box::new(a.tree);
    let right = Box::new(b.tree);
    let truth = |truth| Box::new(code(ExprKind::Bool(truth), String::new()).tree);
    match (symbol, find(symbol)) {
        (_, Some(op)) => code(ExprKind::Binary(op, left, right, None), format!("({text})")),
        ("&&", _) => code(ExprKind::If(left, right, truth(false)), format!("({text})")),
        ("||", _) => code(ExprKind::If(left, truth(true), right), format!("({text})")),
        (".." | "..=", _) => code(ExprKind::Range(Some(left), Some(right), symbol == "..="), format!("({text})")),
        ("=", _) => code(ExprKind::Assign(left, right), text),
        _ => code(ExprKind::Update(find(&symbol[..1]).expect("an operator"), left, right, None), text),
    }
}

pub fn index(base: Code, at: Code) -> Code {
    code(ExprKind::Index(base.tree.into(), at.tree.into(), None), format!("{}[{}]", base.text, at.text))
}

pub fn array(items: &[Code]) -> Code {
    let (trees, text) = list(items, ", ");
    code(ExprKind::Array(trees), format!("[{text}]"))
}

pub fn borrow(place: Code) -> Code {
    code(ExprKind::Borrow(Passing::Mutable, place.tree.into()), format!("&mut {}", place.text))
}

/// A block of statements that gives `tail`, or nothing.
pub fn sequence(steps: &[Code], tail: Option<Code>) -> Code {
    let tail = tail.unwrap_or_else(|| code(ExprKind::Sequence(Vec::new()), String::new()));
    let (trees, text) = list(&[steps, &[tail]].concat(), ";\n");
    code(ExprKind::Sequence(trees), format!("{{\n{text}}}"))
}

pub fn branch(condition: Code, then: Code, otherwise: Code) -> Code {
    let text = format!("(if {} {{ {} }} else {{ {} }})", condition.text, then.text, otherwise.text);
    code(ExprKind::If(condition.tree.into(), then.tree.into(), otherwise.tree.into()), text)
}

pub fn labelled(label: Label, body: Code) -> Code {
    code(ExprKind::Labelled(label, body.tree.into()), format!("('l{}: {{ {} }})", label.0, body.text))
}

pub fn leave(label: Label, value: Code) -> Code {
    code(ExprKind::Break(label, value.tree.into()), format!("break 'l{} ({})", label.0, value.text))
}

pub fn endless(body: Code) -> Code {
    code(ExprKind::Loop(body.tree.into(), None), format!("loop {{ {} }}", body.text))
}

/// Marks a `for` as `#[serial]`.
pub fn serial(mut each: Code) -> Code {
    let ExprKind::For(own) = &mut each.tree.kind else { unreachable!("only a `for` is given") };
    own.serial = Some(code(ExprKind::Bool(true), String::new()).tree);
    Code { text: format!("#[serial] {}", each.text), ..each }
}

/// Returns the tree of a kernel that is called `generated`.
pub fn kernel_function(params: Vec<(Code, Pattern)>, body: Expr, variables: Vec<String>) -> Function {
    let param = |(code, pattern): (Code, Pattern)| Param { name: code.text, pattern, comptime: false, referents: None };
    Function {
        kernel: true,
        track_caller: false,
        exact: false,
        library: false,
        uniform: false,
        referents: None,
        referents_in_bounds: None,
        closures: Vec::new(),
        name: "generated".to_owned(),
        span: SPAN,
        receiver: None,
        params: params.into_iter().map(param).collect(),
        body,
        variables,
        files: vec!["generated.rs".to_owned()],
    }
}

/// The variables and the slots of the function that is being built.
#[derive(Default)]
pub struct Tables {
    pub variables: Vec<String>,
    pub slots: Vec<Fact>,
}

impl Tables {
    fn slot(&mut self, fact: Fact) -> SlotIndex {
        self.slots.push(fact);
        SlotIndex(self.slots.len() as u32 - 1)
    }

    /// A new variable, and the pattern that binds it.
    pub fn variable(&mut self, stem: &str, mutable: bool) -> (Code, Pattern) {
        let variable = Variable(self.variables.len() as u32);
        let name = format!("{stem}{}", self.variables.len());
        self.variables.push(name.clone());
        (
            code(ExprKind::Variable(variable), name),
            Pattern::Bind { variable, mutable, passing: Passing::Value, inner: Pattern::Any.into() },
        )
    }

    /// Adds a `let` to `steps`, and returns its variable.
    pub fn bind(&mut self, steps: &mut Vec<Code>, stem: &str, mutable: bool, value: Code) -> Code {
        let (variable, pattern) = self.variable(stem, mutable);
        let text = format!("let {}{} = {}", if mutable { "mut " } else { "" }, variable.text, value.text);
        steps.push(code(ExprKind::Let(pattern, value.tree.into()), text));
        variable
    }

    /// A whole number. In the source, `U64` is `usize`.
    pub fn number(&mut self, ty: Scalar, value: u64) -> Code {
        let number = if ty.is_float() { Number::Float(value as f32, value as f64) } else { Number::Int(value) };
        code(ExprKind::Number(number, Some(self.slot(Fact::Type(Type::Scalar(ty))))), format!("{value}{}", name(ty)))
    }

    /// A float that is not negative, and that `ty` holds exactly.
    pub fn float(&mut self, ty: Scalar, value: f64) -> Code {
        let slot = self.slot(Fact::Type(Type::Scalar(ty)));
        code(ExprKind::Number(Number::Float(value as f32, value), Some(slot)), format!("{value:e}{ty}"))
    }

    pub fn cast(&mut self, value: Code, to: Scalar) -> Code {
        code(
            ExprKind::Cast(value.tree.into(), self.slot(Fact::Type(Type::Scalar(to)))),
            format!("({} as {})", value.text, name(to)),
        )
    }

    /// An `f32`, rounded to the nearest `f16`.
    pub fn halve(&mut self, value: Code) -> Code {
        let text = format!("quadrille::f16::from_f32({}).to_f32()", value.text);
        let half = self.cast(value, Scalar::F16);
        Code { text, ..self.cast(half, Scalar::F32) }
    }

    fn call(&mut self, fact: Fact, name: &str, method: bool, args: Vec<Expr>, text: String) -> Code {
        code(ExprKind::Call(Call { callee: self.slot(fact), name: name.to_owned(), method, args }), text)
    }

    pub fn method(&mut self, name: &str, args: &[Code]) -> Code {
        let text = format!("{}.{name}({})", args[0].text, list(&args[1..], ", ").1);
        let fact = match quadrille_syntax::builtin::Methods::named(name).counted {
            Some(_) => Fact::OfIterator(
                || unreachable!("lowering counts the items of a range"),
                quadrille_syntax::Passing::Value,
            ),
            None => Fact::Method(Type::UNIT, "()"),
        };
        self.call(fact, name, true, list(args, "").0, text)
    }

    pub fn builtin(&mut self, name: &'static str, args: &[Code]) -> Code {
        let (trees, text) = list(args, ", ");
        self.call(Fact::Builtin(name), name, false, trees, format!("{name}({text})"))
    }

    /// A call of the `#[func]` that has this tree.
    pub fn function(&mut self, name: &str, tree: Describe, args: &[Code]) -> Code {
        let (trees, text) = list(args, ", ");
        self.call(Fact::Func(tree), name, false, trees, format!("{name}({text})"))
    }

    pub fn shared_array(&mut self, ty: Scalar, len: u64) -> Code {
        let shape = array(&[self.number(Scalar::U64, len)]);
        let text = format!("SharedArray::<{}>::new({})", name(ty), shape.text);
        self.call(Fact::Method(Type::Scalar(ty), "a number"), "new", false, vec![shape.tree], text)
    }

    pub fn each(
        &mut self,
        (variable, pattern): (&Code, Pattern),
        items: Code,
        body: Code,
        block_dim: Option<u64>,
    ) -> Code {
        let attribute = block_dim.map_or(String::new(), |dim| format!("#[block_dim({dim})] "));
        let text = format!("{attribute}for {} in {} {{ {} }}", variable.text, items.text, body.text);
        let block_dim = block_dim.map(|dim| self.number(Scalar::U64, dim).tree);
        code(
            ExprKind::For(
                For {
                    pattern,
                    items: items.tree,
                    passing: None,
                    body: body.tree,
                    holds_for: false,
                    slots: 0..0,
                    repeat: false,
                    independent: false,
                    unroll: false,
                    serial: None,
                    block_dim,
                }
                .into(),
            ),
            text,
        )
    }
}

fn name(ty: Scalar) -> String {
    if ty == Scalar::U64 { "usize".to_owned() } else { ty.to_string() }
}
