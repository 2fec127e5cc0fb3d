//! Calls, and how rustc is made to say what each one calls.
//!
//! A free function is known by its type. A method or an associated function has no path to take a
//! type from, so the checked copy calls its companion, whose result names the callee.

use proc_macro2::Span;
use quadrille_syntax::{self as tree, ExprKind};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, Expr, Result};

use super::Parser;

/// Chosen so that rustc's "no method named `f_in_kernel`" explains itself.
pub(crate) const METHOD_SUFFIX: &str = "_in_kernel";

const PRIMITIVES: [&str; 13] =
    ["bool", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize", "f32", "f64"];
const HEAP_TYPES: [&str; 7] = ["Vec", "Box", "String", "Rc", "Arc", "HashMap", "VecDeque"];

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

impl Parser {
    pub(super) fn call(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        if let Expr::Call(call) = expr
            && call.args.is_empty()
            && let Some(last) = callee_path(&mut call.func).and_then(|path| path.path.segments.last())
            && (last.ident == "size_of" || last.ident == "align_of")
            && !last.arguments.is_none()
        {
            return Ok(self.constant(expr));
        }
        let (name, args, method, callee) = match expr {
            Expr::MethodCall(call) => {
                let args = self.exprs(std::iter::once(&mut *call.receiver).chain(&mut call.args))?;
                let renamed = companion(&call.method);
                (std::mem::replace(&mut call.method, renamed), args, true, None)
            }
            Expr::Call(call) => {
                let (name, callee) = self.callee(&mut call.func)?;
                (name, self.exprs(&mut call.args)?, false, callee)
            }
            _ => unreachable!("the expression is a call"),
        };
        let callee = callee.unwrap_or_else(|| self.pass_through(expr, "call", "read_method", name.span()));
        Ok(self.node(name.span(), ExprKind::Call(tree::Call { callee, name: name.unraw().to_string(), method, args })))
    }

    /// The name that is called, and its slot if it is a free function.
    fn callee(&mut self, callee: &mut Expr) -> Result<(syn::Ident, Option<tree::Slot>)> {
        let span: Span = callee.span();
        let Some(path) =
            callee_path(callee).filter(|path| path.path.get_ident().is_none_or(|name| self.variable(name).is_none()))
        else {
            return Err(Error::new(span, "a kernel can call a function only by its name"));
        };
        let mut names = path.path.segments.iter().rev().map(|segment| segment.ident.clone());
        let (name, owner) = (names.next().expect("a path has a segment"), names.next());
        if owner.as_ref().is_some_and(|owner| HEAP_TYPES.iter().any(|heap| owner == heap)) {
            return Err(Error::new_spanned(
                path,
                "a kernel has no heap: use `[x; N]`, a `SharedArray`, or an `Array` argument",
            ));
        }
        if ["Some", "Ok", "Err", "Self"].iter().any(|constructor| name == constructor) {
            return Err(super::expr::no_structs(path));
        }
        if path.qself.is_some() || owner.as_ref().is_some_and(is_type) {
            path.path.segments.last_mut().expect("a path has a segment").ident = companion(&name);
            return Ok((name, None));
        }
        let slot = self.pass_through(callee, "see", "read_function", name.span());
        Ok((name, Some(slot)))
    }
}
