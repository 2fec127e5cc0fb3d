//! From a function's syntax to its tree, and to the copy of its body that rustc checks.

mod call;
mod control;
mod expr;
mod literal;
mod macro_call;
mod message;
mod pattern;
mod spelling;

use proc_macro2::{Span, TokenStream};
use quadrille_syntax::{self as tree, ExprKind, Passing};
use quote::{format_ident, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, Result};

pub(crate) use self::call::{METHOD_SUFFIX, companion};
pub(crate) use self::control::LoopOptions;

/// What `self` is called in the checked copy, which is a closure.
const SELF: &str = "self_";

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

#[derive(Default)]
struct Parser {
    slots: Vec<(syn::Ident, TokenStream)>,
    variables: Vec<String>,
    files: Vec<String>,
    scope: Vec<(syn::Ident, tree::Variable)>,
    breakables: Vec<Breakable>,
    labels: u32,
    for_loops: usize,
    /// Statements for the checked copy, to stand before the current one.
    pending: Vec<syn::Stmt>,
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

pub(crate) fn function(signature: &syn::Signature, body: &syn::Block, exact: bool) -> Result<Parsed> {
    if let Some(token) = &signature.asyncness {
        return Err(Error::new(token.span, "a kernel cannot be `async`, nor can what it calls"));
    }
    let (mut parser, mut checked) = (Parser::default(), body.clone());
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
        params.push(tree::Param { name, pattern: parser.pattern(&mut pattern, false)?, comptime });
        let lints = attributes.iter().filter(|attribute| !is_comptime(attribute));
        let unused = matches!(input, syn::FnArg::Receiver(_)).then(|| quote::quote!(#[allow(unused_variables)]));
        declarations.push(syn::parse_quote!(#(#lints)* #unused let #pattern: #ty = __q::never();));
    }
    let (span, body) = (parser.span(signature.ident.span()), parser.block(&mut checked, false)?);
    let (brace_token, block) = (checked.brace_token, syn::ExprBlock { attrs: Vec::new(), label: None, block: checked });
    declarations.push(syn::Stmt::Expr(block.into(), None));
    let checked = syn::Block { brace_token, stmts: declarations };
    let (name, body) =
        (signature.ident.unraw().to_string(), tree::Expr { kind: ExprKind::Labelled(RETURN, body.into()), span });
    let Parser { variables, files, slots, .. } = parser;
    let tree = tree::Function { name, span, receiver, exact, params, body, variables, files };
    Ok(Parsed { tree, checked, slots })
}

fn passing(mutable: bool) -> Passing {
    if mutable { Passing::Mutable } else { Passing::Shared }
}

fn check_type(ty: &syn::Type) -> Result<()> {
    let syn::Type::Reference(reference) = ty else { return Ok(()) };
    match &*reference.elem {
        syn::Type::Reference(_) => {
            Err(Error::new_spanned(ty, "a reference to a reference is not supported in a kernel: take one `&`"))
        }
        syn::Type::TraitObject(_) => {
            Err(Error::new_spanned(ty, "`dyn` is not supported in a kernel: use a type parameter"))
        }
        _ => Ok(()),
    }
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

    fn declare(&mut self, name: &syn::Ident) -> tree::Variable {
        let variable = tree::Variable(self.variables.len() as u32);
        self.variables.push(if name == SELF { "self".to_owned() } else { name.unraw().to_string() });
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
        let ((slot, name), wrapper) = (self.slot(reader, span), syn::Ident::new(wrapper, span));
        let mut call: syn::ExprCall = syn::parse_quote_spanned!(span=> __q::#wrapper(#name));
        call.args.push(std::mem::replace(expr, syn::Expr::PLACEHOLDER));
        *expr = call.into();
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
