//! Parses a function into its tree, and edits a copy of its body into the checked copy.
//!
//! Both happen in one walk. Each method of [`Parser`] takes a `&mut` piece of syn's syntax, returns the tree for it,
//! and edits that piece in place so that it passes through the slots that the tree refers to. The crate's documentation
//! explains the checked copy and slots.
//!
//! Start with `expr.rs`, which dispatches on the form of an expression. `witness.rs` explains how the checked copy
//! makes rustc confirm what a macro can only guess.

mod attributes;
mod call;
mod closure;
mod control;
mod destructuring;
mod expr;
mod inference;
mod literal;
mod macro_call;
mod message;
mod missing;
mod numbers;
mod operator;
mod paths;
mod pattern;
mod promotion;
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
pub(crate) use self::call::shadow_name;
pub(crate) use self::closure::is_closure;
pub(crate) use self::destructuring::Destructuring;
pub(crate) use self::inference::{infer_index, wrap_if_needed};
pub(crate) use self::numbers::is_of_numbers;
pub(crate) use self::paths::OPERATORS;
pub(crate) use self::spelling::spell;
use self::types::{check_type, is_primitive_type};
pub(crate) use self::types::{referent_name, type_name};
use crate::generate::mentions;

/// The name of `self` in the checked copy, which is a closure and so cannot declare `self`.
const SELF: &str = "__self";

/// What the attributes and the surroundings of a function say about it. The flags are those of [`tree::Function`].
#[derive(Clone, Default)]
pub(crate) struct Role {
    pub kernel: bool,
    pub exact: bool,
    pub uniform: bool,
    pub track_caller: bool,
    /// Whether it is a kernel that returns a value.
    pub has_result: bool,
    /// The name of the type `Self`, if the function is in an `impl` block.
    pub owner: Option<String>,
    /// The type parameters of the `impl` or the trait around it.
    pub outer_params: Vec<String>,
    /// The positions of the parameters whose types have no name, and so come from the slots of [`type_slot`].
    pub unnamed: Vec<usize>,
    /// Whether it is a method of a trait.
    pub is_of_trait: bool,
}

/// The result of parsing a function.
pub(crate) struct Parsed {
    pub tree: tree::Function,
    /// The checked copy of the body, which begins by declaring the parameters.
    pub checked: syn::Block,
    /// The variable of each slot, and the expression that reads it.
    pub slots: Vec<(syn::Ident, TokenStream)>,
    /// The slots of witnesses, which the expressions in `slots` read too.
    pub confirmations: Vec<syn::Ident>,
    /// The items that the witnesses of method calls use, and those that explain a missing method.
    pub decoys: TokenStream,
    /// Whether a type in the function may be known only by its bounds.
    pub is_generic: bool,
    /// The names of the variables whose types may wait for that of an integer literal.
    pub untyped: Vec<String>,
}

/// A loop or a labelled block around the expression that is being parsed.
struct Breakable {
    name: Option<syn::Lifetime>,
    exit: tree::Label,
    /// The label that `continue` breaks out of, if this is a loop.
    next: Option<tree::Label>,
}

/// What is known about a variable.
#[derive(Clone)]
struct Binding {
    name: String,
    mutable: bool,
    /// Whether the syntax shows that it holds a number or a `bool`.
    primitive: bool,
    /// Whether the syntax shows that its type does not wait for the type of an integer literal.
    is_typed: bool,
}

/// The state of parsing one function.
#[derive(Default)]
struct Parser {
    role: Role,
    /// The function's own type parameters.
    own_params: Vec<String>,
    /// Whether the signature mentions `FnOnce`.
    takes_fn_once: bool,
    /// Whether the function returns an `Option`, by that name.
    gives_option: bool,
    /// The variable of each slot, and the expression that reads it.
    slots: Vec<(syn::Ident, TokenStream)>,
    confirmations: Vec<syn::Ident>,
    /// The slots that only carry a type from one part of the checked copy to another, and are never read.
    links: Vec<syn::Ident>,
    methods: resolution::Methods,
    called: missing::Called,
    variables: Vec<Binding>,
    /// While a later alternative of a `|` is parsed, the variables of the first.
    alternative: Option<Vec<(syn::Ident, tree::Variable)>>,
    closures: closure::Closures,
    files: Vec<String>,
    /// The variables and the items that are in scope, outermost first.
    scope: Vec<scope::Entry>,
    breakables: Vec<Breakable>,
    /// The number of labels so far.
    labels: u32,
    /// The number of `for` loops so far.
    for_loops: usize,
    /// Statements that the checked copy needs before the current statement.
    pending: Vec<syn::Stmt>,
    /// How many variables were declared before the current statement.
    before_statement: usize,
}

/// The label that `return` breaks out of.
const RETURN: tree::Label = tree::Label(0);

pub(crate) fn is_comptime(attribute: &syn::Attribute) -> bool {
    attribute.path().is_ident("comptime")
}

/// Returns the name that errors use for a parameter.
pub(crate) fn param_name(position: usize, pattern: &syn::Pat) -> String {
    match pattern {
        syn::Pat::Ident(binding) => binding.ident.unraw().to_string(),
        _ => format!("argument_{position}"),
    }
}

/// Returns the variable of the slot that has the type of the parameter at `position`.
pub(crate) fn type_slot(position: usize) -> syn::Ident {
    format_ident!("__type{position}")
}

/// Parses a function, and returns its tree and its checked copy.
pub(crate) fn function(signature: &syn::Signature, body: &syn::Block, role: &Role) -> Result<Parsed> {
    if let Some(token) = &signature.asyncness {
        return Err(Error::new(token.span, "a kernel cannot be `async`, nor can what it calls"));
    }
    let own_params = signature.generics.type_params().map(|param| param.ident.to_string()).collect();
    let takes_fn_once = mentions(signature, &["FnOnce"]);
    let gives_option =
        matches!(&signature.output, syn::ReturnType::Type(_, ty) if type_name(ty).is_some_and(|name| name == "Option"));
    let mut parser = Parser { role: role.clone(), own_params, takes_fn_once, gives_option, ..Parser::default() };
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
            syn::FnArg::Receiver(_) if receiver == Some(Passing::Mutable) => {
                parser.referents(&syn::parse_quote!(&mut Self))
            }
            syn::FnArg::Receiver(_) => parser.referents(&syn::parse_quote!(&Self)),
            syn::FnArg::Typed(_) => parser.referents(ty),
        };
        deferred.extend(pattern::defer_alternatives(&mut pattern, position));
        let bound = parser.irrefutable(&mut pattern)?;
        parser.note_primitive(&bound, is_primitive_type(ty));
        parser.note_typed(&bound, true);
        params.push(tree::Param { name, pattern: bound, comptime, referents });
        let lints = attributes.iter().filter(|attribute| !is_comptime(attribute));
        let unused = matches!(input, syn::FnArg::Receiver(_)).then(|| quote::quote!(#[allow(unused_variables)]));
        let slot = role.unnamed.contains(&position).then(|| type_slot(position));
        let value = slot.map_or(quote::quote!(: #ty = __q::never()), |slot| quote::quote!(= __q::value_of(#slot)));
        declarations.push(syn::parse_quote!(#(#lints)* #unused let #pattern #value;));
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
    let untyped = parser.variables.iter().filter(|own| !own.is_typed).map(|own| own.name.clone()).collect();
    let is_generic = parser.is_generic();
    let tree = tree::Function {
        name: signature.ident.unraw().to_string(),
        span,
        receiver,
        kernel: role.kernel,
        track_caller: role.track_caller,
        exact: role.exact,
        library: is_library(),
        uniform: role.uniform,
        referents: parser.result_referents(&signature.output),
        referents_in_bounds: parser.referents_in_bounds(&signature.generics),
        params,
        body,
        closures: parser.closures.parsed,
        variables: parser.variables.into_iter().map(|variable| variable.name).collect(),
        files: parser.files,
    };
    Ok(Parsed {
        is_generic,
        tree,
        checked: syn::Block { brace_token, stmts: declarations },
        slots: parser.slots,
        confirmations: parser.confirmations,
        decoys: parser.methods.decoys().into_iter().chain([parser.called.last_candidates()]).collect(),
        untyped,
    })
}

/// Returns whether Quadrille's own library is being compiled. Its names mean what they seem to, so it needs few
/// witnesses.
pub(crate) fn is_library() -> bool {
    std::env::var_os("CARGO_CRATE_NAME").is_some_and(|name| name == "quadrille")
}

fn passing(mutable: bool) -> Passing {
    if mutable { Passing::Mutable } else { Passing::Shared }
}

/// Refuses `#[cfg]` inside a body. A macro sees the code that `#[cfg]` would remove, and cannot tell whether it is
/// removed.
fn forbid_cfg(attributes: &[syn::Attribute]) -> Result<()> {
    match attributes.iter().find(|attribute| attribute.path().is_ident("cfg") || attribute.path().is_ident("cfg_attr"))
    {
        Some(attribute) => {
            Err(Error::new_spanned(attribute, "`#[cfg]` is not supported inside a kernel: write `if cfg!(..)`"))
        }
        None => Ok(()),
    }
}

/// Replaces `expr` by `__q::wrapper(slot, expr)`. The call is built by hand, because `parse_quote!` would parse all of
/// `expr` again.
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
    /// Converts a span to a line of the tree, and records its file.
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

    /// Returns the tree of `()`.
    fn unit(&mut self, span: Span) -> tree::Expr {
        self.node(span, ExprKind::Sequence(Vec::new()))
    }

    /// Returns a new label.
    fn label(&mut self) -> tree::Label {
        self.labels += 1;
        tree::Label(self.labels)
    }

    fn result_referents(&self, output: &syn::ReturnType) -> tree::Referents {
        if let syn::ReturnType::Type(_, ty) = output { self.referents(ty) } else { None }
    }

    /// Makes a slot that the method `reader` reads, and returns its number and its variable. An error about its type
    /// points at `span`.
    fn slot(&mut self, reader: &str, span: Span) -> (tree::SlotIndex, syn::Ident) {
        let name = format_ident!("__slot{}", self.slots.len(), span = span);
        let reader = syn::Ident::new(reader, span);
        self.slots.push((name.clone(), quote_spanned!(span=> #name.#reader())));
        (tree::SlotIndex(self.slots.len() as u32 - 1), name)
    }

    /// Makes a slot that `reader` reads, replaces `expr` by `wrapper(slot, expr)`, and returns the slot's number.
    fn pass_through(&mut self, expr: &mut syn::Expr, wrapper: &str, reader: &str, span: Span) -> tree::SlotIndex {
        let (slot, name) = self.slot(reader, span);
        wrap(expr, wrapper, &name, span);
        slot
    }

    /// Does what [`Self::pass_through`] does, for a type that may hold a lifetime that cannot shrink. The slot gets its
    /// type from unreachable code, which the borrow checker ignores.
    fn pass_through_apart(&mut self, expr: &mut syn::Expr, wrapper: &str, reader: &str, span: Span) -> tree::SlotIndex {
        let (slot, name) = self.slot(reader, span);
        wrap(expr, wrapper, witness::apart(&name), span);
        slot
    }

    /// Passes `expr` through a slot that gives its type, and returns the slot's number.
    fn type_of(&mut self, expr: &mut syn::Expr, span: Span) -> tree::SlotIndex {
        self.pass_through(expr, "see", "read_type", span)
    }

    /// Returns the tree of an expression that the host evaluates, such as a `const`.
    ///
    /// The expression goes in a closure that captures nothing. The slot carries that closure's type out of the checked
    /// copy, and its reader calls the closure to get the value.
    fn constant(&mut self, expr: &mut syn::Expr) -> tree::Expr {
        self.constant_read_by(expr, "read_constant")
    }

    fn constant_read_by(&mut self, expr: &mut syn::Expr, reader: &str) -> tree::Expr {
        let span = expr.span();
        *expr = syn::Expr::Verbatim(quote_spanned!(span=> || #expr));
        let slot = self.pass_through(expr, "constant", reader, span);
        self.node(span, ExprKind::Constant(slot))
    }
}
