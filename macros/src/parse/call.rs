//! Calls, and how rustc is made to say what each one calls.
//!
//! A free function is known by its type. A method or an associated function has no path to take a
//! type from, so the checked copy calls its companion, whose result names the callee.

use quadrille_syntax::{self as tree, ExprKind};
use quote::quote_spanned;
use syn::ext::IdentExt;
use syn::{Error, Expr, Result};

use super::record::last_name;
use super::{PRIMITIVES, Parser};

/// Chosen so that rustc's "no method named `f_in_kernel`" explains itself.
pub(crate) const METHOD_SUFFIX: &str = "_in_kernel";

/// The most parameters of a function that a kernel calls, a launcher included.
const ARITY: usize = 32;

/// A simulator may well have a `Box` or an `Arc` of its own, so rustc is left to refuse std's.
pub(super) const HEAP_TYPES: [&str; 6] = ["Vec", "String", "HashMap", "HashSet", "BTreeMap", "VecDeque"];
pub(super) const NO_HEAP: &str = "a kernel has no heap: use `[x; N]`, a `LocalArray`, a `SharedArray` or an `Array`";

pub(crate) fn companion(name: &syn::Ident) -> syn::Ident {
    syn::Ident::new(&format!("{}{METHOD_SUFFIX}", name.unraw()), name.span())
}

fn is_type(name: &syn::Ident) -> bool {
    let name = name.to_string();
    name.starts_with(char::is_uppercase) || PRIMITIVES.contains(&name.as_str())
}

fn callee_path(callee: &mut Expr) -> Option<&mut syn::ExprPath> {
    match callee {
        Expr::Path(path) => Some(path),
        Expr::Group(syn::ExprGroup { expr, .. }) | Expr::Paren(syn::ExprParen { expr, .. }) => callee_path(expr),
        _ => None,
    }
}

/// Whether the host can make the call, and give the kernel its result as a constant.
fn is_constant(path: &syn::ExprPath) -> bool {
    let mut segments = path.path.segments.iter().rev();
    match (segments.next(), segments.next()) {
        (Some(last), Some(owner)) if last.ident == "default" => owner.ident == "Default",
        (Some(last), _) => (last.ident == "size_of" || last.ident == "align_of") && !last.arguments.is_none(),
        _ => false,
    }
}

impl Parser {
    pub(super) fn call(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        let (name, args, method, callee) = match expr {
            Expr::MethodCall(call) if call.method == "expect" && call.args.len() == 1 && is_text(&call.args[0]) => {
                let (span, option, text) = (call.method.span(), &call.receiver, &call.args[0]);
                let arms = quote_spanned!(span=> Some(__some) => __some, None => panic!("{}", #text));
                *expr = syn::parse_quote_spanned!(span=> (match (#option) { #arms }));
                return self.expr(expr);
            }
            Expr::MethodCall(call) => {
                let args = self.exprs(std::iter::once(&mut *call.receiver).chain(&mut call.args))?;
                let renamed = companion(&call.method);
                (std::mem::replace(&mut call.method, renamed), args, true, None)
            }
            Expr::Call(call) => {
                let named = callee_path(&mut call.func)
                    .filter(|path| path.path.get_ident().is_none_or(|name| self.variable(name).is_none()));
                match named {
                    Some(path) if call.args.is_empty() && is_constant(path) => return Ok(self.constant(expr)),
                    Some(_) => {
                        let (name, callee) = self.callee(&mut call.func, call.args.len())?;
                        (name, self.exprs(&mut call.args)?, false, callee)
                    }
                    None => {
                        let kind = ExprKind::Apply(self.boxed(&mut call.func)?, self.exprs(&mut call.args)?);
                        return Ok(self.node(call.paren_token.span.open(), kind));
                    }
                }
            }
            _ => unreachable!("the expression is a call"),
        };
        let callee = callee.unwrap_or_else(|| self.pass_through_apart(expr, "call", "read_method", name.span()));
        Ok(self.node(name.span(), ExprKind::Call(tree::Call { callee, name: name.unraw().to_string(), method, args })))
    }

    /// The name that a path calls, and its slot unless it is an associated function.
    fn callee(&mut self, callee: &mut Expr, arity: usize) -> Result<(syn::Ident, Option<tree::Slot>)> {
        let path = callee_path(callee).expect("the callee is a path");
        let (name, owner) = (last_name(&path.path).clone(), path.path.segments.iter().nth_back(1));
        if owner.is_some_and(|owner| HEAP_TYPES.iter().any(|heap| owner.ident == heap)) {
            return Err(Error::new_spanned(path, NO_HEAP));
        }
        if owner.is_none() && (name == "Ok" || name == "Err") {
            return Err(Error::new_spanned(path, "`Result` is not supported in a kernel: use `Option`, or an enum"));
        }
        let (span, constructs) = (name.span(), name.to_string().starts_with(char::is_uppercase));
        if !constructs && (path.qself.is_some() || owner.is_some_and(|owner| is_type(&owner.ident))) {
            path.path.segments.last_mut().expect("a path has a segment").ident = companion(&name);
            return Ok((name, None));
        }
        let makes_value = (constructs && name != "Some") || name == "from_fn";
        let slot =
            self.pass_through_apart(callee, "see", if makes_value { "read_maker" } else { "read_function" }, span);
        if !constructs && arity < ARITY {
            // Syntax cannot tell a kernel, which is called without its launcher, from a helper.
            let adapter = quote::format_ident!("with_{}", arity, span = span);
            *callee = Expr::Verbatim(quote_spanned!(span=> __q::Target::of(#callee).#adapter()));
        }
        Ok((name, Some(slot)))
    }
}

fn is_text(expr: &Expr) -> bool {
    matches!(super::literal::as_literal(expr), Some((syn::Lit::Str(_), _)))
}
