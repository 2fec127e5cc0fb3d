//! From a function's syntax to its tree, and to the copy of its body that rustc checks.

mod attributes;
mod call;
mod closure;
mod control;
mod expr;
mod literal;
mod macro_call;
mod message;
mod operator;
mod pattern;
mod record;
mod spelling;

use proc_macro2::{Span, TokenStream};
use quadrille_syntax::{self as tree, ExprKind, Passing};
use quote::{ToTokens, format_ident, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, Result};

pub(crate) use self::attributes::LoopOptions;
pub(crate) use self::call::{METHOD_SUFFIX, companion};
pub(crate) use self::spelling::spell;
use crate::generate::mentions;

/// What `self` is called in the checked copy, which is a closure.
const SELF: &str = "self_";

pub(crate) const PRIMITIVES: [&str; 14] =
    ["bool", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize", "f16", "f32", "f64"];

/// What a function's signature does not say about it.
#[derive(Clone, Default)]
pub(crate) struct Role {
    pub kernel: bool,
    pub exact: bool,
    pub track_caller: bool,
    /// The name of `Self`.
    pub owner: Option<String>,
}

pub(crate) struct Parsed {
    pub tree: tree::Function,
    /// The copy for rustc, which begins by declaring the parameters.
    pub checked: syn::Block,
    /// The variable of each slot, and the expression that reads it.
    pub slots: Vec<(syn::Ident, TokenStream)>,
}

/// A loop or a labelled block around the expression that is being parsed.
struct Breakable {
    name: Option<syn::Lifetime>,
    exit: tree::Label,
    /// Where `continue` goes, if this is a loop.
    next: Option<tree::Label>,
}

/// What is known about a variable.
#[derive(Clone)]
struct Binding {
    name: String,
    mutable: bool,
    /// Whether it can be seen to hold a number or a `bool`.
    primitive: bool,
}

#[derive(Default)]
struct Parser {
    kernel: bool,
    slots: Vec<(syn::Ident, TokenStream)>,
    variables: Vec<Binding>,
    /// While a later alternative of a `|` is parsed, the variables of the first.
    alternative: Option<Vec<(syn::Ident, tree::Variable)>>,
    closures: closure::Closures,
    files: Vec<String>,
    scope: Vec<(syn::Ident, tree::Variable)>,
    breakables: Vec<Breakable>,
    labels: u32,
    for_loops: usize,
    /// Statements for the checked copy, to stand before the current one.
    pending: Vec<syn::Stmt>,
    /// How many variables were declared before the current statement.
    before_statement: usize,
}

/// The label that `return` breaks out of.
const RETURN: tree::Label = tree::Label(0);

pub(crate) fn is_comptime(attribute: &syn::Attribute) -> bool {
    attribute.path().is_ident("comptime")
}

/// What errors call a parameter.
pub(crate) fn param_name(position: usize, pattern: &syn::Pat) -> String {
    match pattern {
        syn::Pat::Ident(binding) => binding.ident.unraw().to_string(),
        _ => format!("argument_{position}"),
    }
}

pub(crate) fn function(signature: &syn::Signature, body: &syn::Block, role: &Role) -> Result<Parsed> {
    if let Some(token) = &signature.asyncness {
        return Err(Error::new(token.span, "a kernel cannot be `async`, nor can what it calls"));
    }
    let (mut parser, mut checked) = (Parser { kernel: role.kernel, ..Parser::default() }, body.clone());
    let (mut params, mut declarations, mut receiver) = (Vec::new(), Vec::new(), None);
    for (position, input) in signature.inputs.iter().enumerate() {
        let (mut pattern, ty, attributes): (syn::Pat, _, _) = match input {
            syn::FnArg::Typed(typed) => ((*typed.pat).clone(), &typed.ty, &typed.attrs),
            syn::FnArg::Receiver(own) => {
                receiver = Some(if let syn::Type::Reference(reference) = &*own.ty {
                    passing(reference.mutability.is_some())
                } else {
                    Passing::Value
                });
                let (mutable, name) =
                    (own.mutability.filter(|_| own.reference.is_none()), syn::Ident::new(SELF, own.self_token.span));
                (syn::parse_quote!(#mutable #name), &own.ty, &own.attrs)
            }
        };
        check_type(ty)?;
        forbid_cfg(attributes)?;
        let (name, comptime) = (param_name(position, &pattern), attributes.iter().any(is_comptime));
        let referent = referent(ty, matches!(input, syn::FnArg::Receiver(_)), &signature.generics, role);
        let bound = parser.pattern(&mut pattern, false)?;
        parser.note_primitive(&bound, is_primitive_type(ty));
        params.push(tree::Param { name, pattern: bound, comptime, referent });
        let lints = attributes.iter().filter(|attribute| !is_comptime(attribute));
        let unused = matches!(input, syn::FnArg::Receiver(_)).then(|| quote::quote!(#[allow(unused_variables)]));
        declarations.push(syn::parse_quote!(#(#lints)* #unused let #pattern: #ty = __q::never();));
    }
    let (span, body) = (parser.span(signature.ident.span()), parser.block(&mut checked, false)?);
    let (brace_token, block) = (checked.brace_token, syn::ExprBlock { attrs: Vec::new(), label: None, block: checked });
    declarations.splice(..0, parser.closures.declarations());
    declarations.push(syn::Stmt::Expr(block.into(), None));
    let checked = syn::Block { brace_token, stmts: declarations };
    let (name, body) =
        (signature.ident.unraw().to_string(), tree::Expr { kind: ExprKind::Labelled(RETURN, body.into()), span });
    let (Parser { variables, files, slots, closures, .. }, &Role { kernel, exact, track_caller, .. }) = (parser, role);
    let (variables, closures) = (variables.into_iter().map(|variable| variable.name).collect(), closures.parsed);
    let tree =
        tree::Function { name, span, receiver, kernel, track_caller, exact, params, body, closures, variables, files };
    Ok(Parsed { tree, checked, slots })
}

/// The last name of a type's path.
pub(crate) fn type_name(ty: &syn::Type) -> Option<String> {
    match ty {
        syn::Type::Group(syn::TypeGroup { elem, .. }) | syn::Type::Paren(syn::TypeParen { elem, .. }) => {
            type_name(elem)
        }
        syn::Type::Path(path) => Some(path.path.segments.last()?.ident.unraw().to_string()),
        _ => None,
    }
}

fn is_primitive_type(ty: &syn::Type) -> bool {
    type_name(ty).is_some_and(|name| PRIMITIVES.contains(&name.as_str()))
}

/// See [`tree::Param::referent`]. rustc infers a type parameter rather than dereference for it.
fn referent(ty: &syn::Type, is_receiver: bool, generics: &syn::Generics, role: &Role) -> Option<String> {
    let name = match ty {
        syn::Type::Reference(reference) => type_name(&reference.elem).unwrap_or_default(),
        _ if is_receiver => "Self".to_owned(),
        _ => return None,
    };
    let name = role.owner.clone().filter(|_| name == "Self").unwrap_or(name);
    generics.type_params().all(|param| param.ident != name).then_some(name)
}

fn passing(mutable: bool) -> Passing {
    if mutable { Passing::Mutable } else { Passing::Shared }
}

/// Refuses the types that rustc would complain of less clearly, or not at all.
fn check_type(ty: &syn::Type) -> Result<()> {
    let inner = if let syn::Type::Reference(reference) = ty { &*reference.elem } else { ty };
    let problem = match inner {
        syn::Type::Reference(_) => "a reference to a reference is not supported in a kernel: take one `&`",
        syn::Type::Path(_) | syn::Type::TraitObject(_) if mentions(inner, &["dyn"]) => {
            "`dyn` is not supported in a kernel: use a type parameter, or an enum"
        }
        syn::Type::Paren(inner) => return check_type(&inner.elem),
        syn::Type::Ptr(_) => "a raw pointer is not supported in a kernel: take a reference",
        _ if type_name(inner).is_some_and(|name| call::HEAP_TYPES.contains(&name.as_str())) => call::NO_HEAP,
        _ => return Ok(()),
    };
    Err(Error::new_spanned(ty, problem))
}

/// A macro sees what `#[cfg]` would remove, and cannot tell whether it does.
fn forbid_cfg(attributes: &[syn::Attribute]) -> Result<()> {
    match attributes.iter().find(|attribute| attribute.path().is_ident("cfg") || attribute.path().is_ident("cfg_attr"))
    {
        Some(attribute) => {
            Err(Error::new_spanned(attribute, "`#[cfg]` is not supported inside a kernel: write `if cfg!(..)`"))
        }
        None => Ok(()),
    }
}

/// Whether two identifiers come from the same `macro_rules!` expansion. Stable Rust shows that
/// only as the `#N` that begins a span's debug form.
fn same_expansion(a: &syn::Ident, b: &syn::Ident) -> bool {
    let context = |ident: &syn::Ident| format!("{:?}", ident.span()).split(' ').next().map(str::to_owned);
    context(a) == context(b)
}

/// Replaces `expr` by `wrapper(slot, expr)`. It is built, as parsing would take time for all of `expr`.
fn wrap(expr: &mut syn::Expr, wrapper: &str, slot: impl ToTokens, span: Span) {
    let segments =
        ["__q", wrapper].into_iter().map(|name| syn::PathSegment::from(syn::Ident::new(name, span))).collect();
    let path = syn::Path { leading_colon: None, segments };
    let func = Box::new(syn::ExprPath { attrs: Vec::new(), qself: None, path }.into());
    let args = [syn::Expr::Verbatim(slot.into_token_stream()), std::mem::replace(expr, syn::Expr::PLACEHOLDER)]
        .into_iter()
        .collect();
    *expr = syn::ExprCall { attrs: Vec::new(), func, paren_token: syn::token::Paren(span), args }.into();
}

impl Parser {
    fn span(&mut self, span: Span) -> tree::Span {
        let (span, known) = (span.unwrap(), self.files.len());
        let path = span.file();
        let file = self.files.iter().position(|file| *file == path).unwrap_or(known);
        self.files.extend((file == known).then_some(path));
        tree::Span { file: file as u16, line: span.line() as u32 }
    }

    fn node(&mut self, span: Span, kind: ExprKind) -> tree::Expr {
        tree::Expr { kind, span: self.span(span) }
    }

    fn unit(&mut self, span: Span) -> tree::Expr {
        self.node(span, ExprKind::Sequence(Vec::new()))
    }

    fn label(&mut self) -> tree::Label {
        self.labels += 1;
        tree::Label(self.labels)
    }

    fn declare(&mut self, name: &syn::Ident, mutable: bool) -> tree::Variable {
        if let Some((_, variable)) = self.alternative.iter().flatten().find(|(first, _)| *first == name.unraw()) {
            return *variable;
        }
        let variable = tree::Variable(self.variables.len() as u32);
        let text = if name == SELF { "self".to_owned() } else { name.unraw().to_string() };
        self.variables.push(Binding { name: text, mutable, primitive: false });
        self.scope.push((name.unraw(), variable));
        variable
    }

    fn variable(&self, name: &syn::Ident) -> Option<tree::Variable> {
        let name = name.unraw();
        let mut candidates = self.scope.iter().rev().filter(|(declared, _)| *declared == name);
        let nearest = candidates.clone().next()?;
        Some(candidates.find(|(declared, _)| same_expansion(declared, &name)).unwrap_or(nearest).1)
    }

    /// Runs `parse` in a scope of its own.
    fn scoped<T>(&mut self, parse: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.len();
        let result = parse(self);
        self.scope.truncate(outer);
        result
    }

    /// A slot that the method `reader` reads. An error about its type points at `span`.
    fn slot(&mut self, reader: &str, span: Span) -> (tree::Slot, syn::Ident) {
        let name = format_ident!("__slot{}", self.slots.len(), span = span);
        let reader = syn::Ident::new(reader, span);
        self.slots.push((name.clone(), quote_spanned!(span=> #name.#reader())));
        (tree::Slot(self.slots.len() as u32 - 1), name)
    }

    /// Replaces `expr` by `wrapper(slot, expr)`.
    fn pass_through(&mut self, expr: &mut syn::Expr, wrapper: &str, reader: &str, span: Span) -> tree::Slot {
        let (slot, name) = self.slot(reader, span);
        wrap(expr, wrapper, &name, span);
        slot
    }

    /// The same, for a type that may hold a lifetime that cannot shrink. The slot gets the type from code
    /// that cannot be reached, which the borrow checker ignores.
    fn pass_through_apart(&mut self, expr: &mut syn::Expr, wrapper: &str, reader: &str, span: Span) -> tree::Slot {
        let (slot, name) = self.slot(reader, span);
        wrap(
            expr,
            wrapper,
            quote::quote!('__slot: { break '__slot __q::slot(); #[allow(unreachable_code)] #name }),
            span,
        );
        slot
    }

    fn type_of(&mut self, expr: &mut syn::Expr, span: Span) -> tree::Slot {
        self.pass_through(expr, "see", "read_type", span)
    }

    /// The type of a closure can leave the checked copy, and gives the value when it is called.
    fn constant(&mut self, expr: &mut syn::Expr) -> tree::Expr {
        let span = expr.span();
        *expr = syn::Expr::Verbatim(quote_spanned!(span=> || #expr));
        let slot = self.pass_through(expr, "constant", "read_constant", span);
        self.node(span, ExprKind::Constant(slot))
    }
}
