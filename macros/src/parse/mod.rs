//! From a function's syntax to its tree, and to the copy of its body that rustc checks.

mod attributes;
mod call;
mod closure;
mod control;
mod destructuring;
mod expr;
mod literal;
mod macro_call;
mod message;
mod operator;
mod pattern;
mod record;
mod resolution;
mod scope;
mod spelling;
mod types;
mod witness;

use proc_macro2::{Span, TokenStream};
use quadrille_syntax::{self as tree, ExprKind, Passing};
use quote::{ToTokens, format_ident, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, Result};

pub(crate) use self::attributes::LoopOptions;
pub(crate) use self::call::companion;
pub(crate) use self::closure::is_closure;
pub(crate) use self::destructuring::Destructuring;
pub(crate) use self::spelling::spell;
pub(crate) use self::types::type_name;
use self::types::{check_type, is_primitive_type};
use crate::generate::mentions;

/// What `self` is called in the checked copy, which is a closure.
const SELF: &str = "__self";

/// What a function's signature does not say about it.
#[derive(Clone, Default)]
pub(crate) struct Role {
    pub kernel: bool,
    pub exact: bool,
    pub uniform: bool,
    pub componentwise: bool,
    pub track_caller: bool,
    /// The name of `Self`.
    pub owner: Option<String>,
    /// The type parameters of the `impl` or the trait around it.
    pub outer_params: Vec<String>,
}

pub(crate) struct Parsed {
    pub tree: tree::Function,
    /// The copy for rustc, which begins by declaring the parameters.
    pub checked: syn::Block,
    /// The variable of each slot, and the expression that reads it.
    pub slots: Vec<(syn::Ident, TokenStream)>,
    /// The slots of witnesses, which those expressions read too.
    pub confirmations: Vec<syn::Ident>,
    /// The items that witnesses use.
    pub decoys: Option<TokenStream>,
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
    role: Role,
    /// The function's own type parameters.
    own_params: Vec<String>,
    /// Whether one of them is bounded by `FnOnce`.
    takes_fn_once: bool,
    slots: Vec<(syn::Ident, TokenStream)>,
    confirmations: Vec<syn::Ident>,
    /// The slots that are not read.
    links: Vec<syn::Ident>,
    methods: resolution::Methods,
    variables: Vec<Binding>,
    /// While a later alternative of a `|` is parsed, the variables of the first.
    alternative: Option<Vec<(syn::Ident, tree::Variable)>>,
    closures: closure::Closures,
    files: Vec<String>,
    scope: Vec<scope::Entry>,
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
    let own_params = signature.generics.type_params().map(|param| param.ident.to_string()).collect();
    let takes_fn_once = mentions(signature, &["FnOnce"]);
    let mut parser = Parser { role: role.clone(), own_params, takes_fn_once, ..Parser::default() };
    let mut checked = body.clone();
    let mut deferred = Vec::new();
    let mut params = Vec::new();
    let mut declarations = Vec::new();
    let mut receiver = None;
    for (position, input) in signature.inputs.iter().enumerate() {
        let (mut pattern, ty, attributes): (syn::Pat, _, _) = match input {
            syn::FnArg::Typed(typed) => ((*typed.pat).clone(), &typed.ty, &typed.attrs),
            syn::FnArg::Receiver(own) => {
                receiver = Some(if let syn::Type::Reference(reference) = &*own.ty {
                    passing(reference.mutability.is_some())
                } else {
                    Passing::Value
                });
                let mutable = own.mutability.filter(|_| own.reference.is_none());
                let name = syn::Ident::new(SELF, own.self_token.span);
                (syn::parse_quote!(#mutable #name), &own.ty, &own.attrs)
            }
        };
        check_type(ty)?;
        forbid_cfg(attributes)?;
        let name = param_name(position, &pattern);
        let comptime = attributes.iter().any(is_comptime);
        // rustc also dereferences a receiver that is taken by value.
        let referents = match input {
            syn::FnArg::Receiver(_) => parser.referents(&syn::parse_quote!(&Self)),
            syn::FnArg::Typed(_) => parser.referents(ty),
        };
        deferred.extend(pattern::defer_alternatives(&mut pattern, position));
        let bound = parser.irrefutable(&mut pattern)?;
        parser.note_primitive(&bound, is_primitive_type(ty));
        params.push(tree::Param { name, pattern: bound, comptime, referents });
        let lints = attributes.iter().filter(|attribute| !is_comptime(attribute));
        let unused = matches!(input, syn::FnArg::Receiver(_)).then(|| quote::quote!(#[allow(unused_variables)]));
        declarations.push(syn::parse_quote!(#(#lints)* #unused let #pattern: #ty = __q::never();));
    }
    if !deferred.is_empty() {
        let brace_token = checked.brace_token;
        deferred.push(syn::Stmt::Expr(syn::ExprBlock { attrs: Vec::new(), label: None, block: checked }.into(), None));
        checked = syn::Block { brace_token, stmts: deferred };
    }
    let span = parser.span(signature.ident.span());
    let body = tree::Expr { kind: ExprKind::Labelled(RETURN, parser.block(&mut checked, false)?.into()), span };
    let brace_token = checked.brace_token;
    declarations.splice(..0, parser.links.iter().map(|link| syn::parse_quote!(let #link = __q::slot();)));
    declarations.push(syn::Stmt::Expr(syn::ExprBlock { attrs: Vec::new(), label: None, block: checked }.into(), None));
    let tree = tree::Function {
        name: signature.ident.unraw().to_string(),
        span,
        receiver,
        kernel: role.kernel,
        track_caller: role.track_caller,
        exact: role.exact,
        library: is_library(),
        uniform: role.uniform,
        componentwise: role.componentwise,
        referents: parser.result_referents(&signature.output),
        referents_in_bounds: parser.referents_in_bounds(&signature.generics),
        params,
        body,
        closures: parser.closures.parsed,
        variables: parser.variables.into_iter().map(|variable| variable.name).collect(),
        files: parser.files,
    };
    Ok(Parsed {
        tree,
        checked: syn::Block { brace_token, stmts: declarations },
        slots: parser.slots,
        confirmations: parser.confirmations,
        decoys: parser.methods.decoys(),
    })
}

/// Whether Quadrille's own library is being compiled. No name there means something else, so it needs few witnesses.
pub(crate) fn is_library() -> bool {
    std::env::var_os("CARGO_CRATE_NAME").is_some_and(|name| name == "quadrille")
}

fn passing(mutable: bool) -> Passing {
    if mutable { Passing::Mutable } else { Passing::Shared }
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
        let span = span.unwrap();
        let known = self.files.len();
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

    fn result_referents(&self, output: &syn::ReturnType) -> tree::Referents {
        if let syn::ReturnType::Type(_, ty) = output { self.referents(ty) } else { None }
    }

    /// A slot that the method `reader` reads. An error about its type points at `span`.
    fn slot(&mut self, reader: &str, span: Span) -> (tree::SlotIndex, syn::Ident) {
        let name = format_ident!("__slot{}", self.slots.len(), span = span);
        let reader = syn::Ident::new(reader, span);
        self.slots.push((name.clone(), quote_spanned!(span=> #name.#reader())));
        (tree::SlotIndex(self.slots.len() as u32 - 1), name)
    }

    /// Replaces `expr` by `wrapper(slot, expr)`.
    fn pass_through(&mut self, expr: &mut syn::Expr, wrapper: &str, reader: &str, span: Span) -> tree::SlotIndex {
        let (slot, name) = self.slot(reader, span);
        wrap(expr, wrapper, &name, span);
        slot
    }

    /// The same, for a type that may hold a lifetime that cannot shrink. The slot gets the type from code
    /// that cannot be reached, which the borrow checker ignores.
    fn pass_through_apart(&mut self, expr: &mut syn::Expr, wrapper: &str, reader: &str, span: Span) -> tree::SlotIndex {
        let (slot, name) = self.slot(reader, span);
        wrap(expr, wrapper, witness::apart(&name), span);
        slot
    }

    fn type_of(&mut self, expr: &mut syn::Expr, span: Span) -> tree::SlotIndex {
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
