//! Calls, and how rustc is made to say what each one calls.
//!
//! A free function is known by its type. A method or an associated function has no path to take a
//! type from, so the checked copy calls its companion, whose result names the callee. `resolution.rs` then
//! confirms that the real call would reach the function that the companion belongs to.

use quadrille_syntax::{self as tree, ExprKind};
use quote::quote_spanned;
use syn::ext::IdentExt;
use syn::{Error, Expr, Result};

use super::record::{last_name, of_option};
use super::types::is_type;
use super::witness::{apart, precede};
use super::{Parser, is_library, wrap};

/// Chosen so that rustc's "no method named `f_in_kernel`" explains itself.
const METHOD_SUFFIX: &str = "_in_kernel";

/// The most parameters of a function that a kernel calls, a launcher included.
const ARITY: usize = 32;

/// A simulator may well have a `Box` or an `Arc` of its own, so rustc is left to refuse std's.
pub(super) const HEAP_TYPES: [&str; 6] = ["Vec", "String", "HashMap", "HashSet", "BTreeMap", "VecDeque"];
pub(super) const NO_HEAP: &str = "a kernel has no heap: use `[x; N]`, a `LocalArray`, a `SharedArray` or an `Array`";

pub(crate) fn companion(name: &syn::Ident) -> syn::Ident {
    syn::Ident::new(&format!("{}{METHOD_SUFFIX}", name.unraw()), name.span())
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
    pub(super) fn method_call(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        let Expr::MethodCall(call) = expr else { unreachable!("the expression is a method call") };
        let name = call.method.clone();
        if name == "expect" && call.args.len() == 1 && is_text(&call.args[0]) {
            // The companion of `expect` takes no text, and gives the `Option` itself.
            let text = call.args.pop().map(syn::punctuated::Pair::into_value);
            let some = of_option("Some", name.span());
            let arms = quote_spanned!(name.span()=> #some(__some) => __some, _ => ::std::panic!("{}", #text));
            *expr = syn::parse_quote_spanned!(name.span()=> (match (#call) { #arms }));
            return self.expr(expr);
        }
        let args = self.exprs(std::iter::once(&mut *call.receiver).chain(&mut call.args))?;
        call.method = companion(&name);
        let callee = self.slot("read_method", name.span());
        let before = if is_library() { Vec::new() } else { self.confirm_uninferred(&mut call.receiver, &name) };
        let witness = (!is_library()).then(|| self.confirm_method(call, &name, &callee));
        tie_companion(expr, &callee.1, witness);
        precede(expr, before, name.span());
        Ok(self.call_node(&name, callee.0, true, args))
    }

    pub(super) fn call(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        let Expr::Call(call) = expr else { unreachable!("the expression is a call") };
        let named =
            callee_path(&mut call.func).filter(|path| path.path.get_ident().is_none_or(|name| !self.is_variable(name)));
        let Some(path) = named else {
            let mut callee = self.expr(&mut call.func)?;
            // A call by `FnOnce` uses up a copy of the closure, and a block gives a copy.
            if let ExprKind::Variable(variable) = callee.kind
                && self.takes_fn_once
                && !self.variables[variable.0 as usize].mutable
            {
                callee = tree::Expr { span: callee.span, kind: ExprKind::Sequence(vec![callee]) };
            }
            let kind = ExprKind::Apply(callee.into(), self.exprs(&mut call.args)?);
            return Ok(self.node(call.paren_token.span.open(), kind));
        };
        if call.args.is_empty() && is_constant(path) {
            return Ok(self.constant(expr));
        }
        let real = path.clone();
        let name = last_name(&real.path);
        let owner = real.path.segments.iter().nth_back(1).map(|owner| &owner.ident);
        if owner.is_some_and(|owner| HEAP_TYPES.iter().any(|heap| owner == heap)) {
            return Err(Error::new_spanned(path, NO_HEAP));
        }
        if owner.is_none() && (name == "Ok" || name == "Err") {
            return Err(Error::new_spanned(path, "`Result` is not supported in a kernel: use `Option`, or an enum"));
        }
        if constructs(name) || (real.qself.is_none() && !owner.is_some_and(is_type)) {
            let callee = self.free_callee(call, name, owner)?;
            let args = self.exprs(&mut call.args)?;
            return Ok(self.call_node(name, callee, false, args));
        }
        path.path.segments.last_mut().expect("a path has a segment").ident = companion(name);
        let args = self.exprs(&mut call.args)?;
        let (callee, slot) = self.slot("read_method", name.span());
        let witness = self.may_be_hidden(name, owner).then(|| self.confirm_path(call, &real, callee));
        tie_companion(expr, &slot, witness);
        Ok(self.call_node(name, callee, false, args))
    }

    fn call_node(
        &mut self,
        name: &syn::Ident,
        callee: tree::SlotIndex,
        method: bool,
        args: Vec<tree::Expr>,
    ) -> tree::Expr {
        self.node(name.span(), ExprKind::Call(tree::Call { callee, name: name.unraw().to_string(), method, args }))
    }

    /// Whether `owner::name` could be another function than its companion's. A type parameter has only the functions of
    /// its bounds, which come before those that every value has.
    fn may_be_hidden(&self, name: &syn::Ident, owner: Option<&syn::Ident>) -> bool {
        let mut params = self.own_params.iter().chain(&self.role.outer_params);
        let is_param = owner.is_some_and(|owner| params.any(|param| owner == param));
        // The companion of this only says that a kernel has no heap, which a witness would say twice more.
        let allocates = name == "new" && owner.is_some_and(|owner| owner == "Box");
        !is_library()
            && !allocates
            && (!is_param || ["from", "into", "clone", "default"].iter().any(|common| name == common))
    }

    /// The slot of a free function or a constructor.
    fn free_callee(
        &mut self,
        call: &mut syn::ExprCall,
        name: &syn::Ident,
        owner: Option<&syn::Ident>,
    ) -> Result<tree::SlotIndex> {
        let span = name.span();
        let arity = call.args.len();
        if arity > ARITY {
            let problem = format!(
                "`{name}` is called with {arity} arguments, and the limit in a kernel is {ARITY}: gather some in a struct"
            );
            return Err(Error::new(span, problem));
        }
        let is_some = name == "Some" && owner.is_none_or(|owner| owner == "Option");
        let reader = if (constructs(name) && !is_some) || name == "from_fn" { "read_maker" } else { "read_function" };
        let slot = self.pass_through_apart(&mut call.func, "see", reader, span);
        if !constructs(name) && arity < ARITY {
            // Syntax cannot tell a kernel, which is called without its launcher, from a helper.
            let callee = &call.func;
            let adapter = quote::format_ident!("with_{}", arity, span = span);
            *call.func = Expr::Verbatim(quote_spanned!(span=> __q::Target::of(#callee).#adapter()));
        }
        Ok(slot)
    }
}

/// Whether Rust's conventions make it the name of a variant or a tuple struct.
fn constructs(name: &syn::Ident) -> bool {
    name.to_string().starts_with(char::is_uppercase)
}

/// Replaces the call of a companion by `call(slot, companion_call, witness)`, which has the type of the real call.
fn tie_companion(expr: &mut Expr, slot: &syn::Ident, witness: Option<Expr>) {
    wrap(expr, "call", apart(slot), slot.span());
    if let Expr::Call(tie) = expr {
        tie.args.push(witness.unwrap_or_else(|| syn::parse_quote!(())));
    }
}

fn is_text(expr: &Expr) -> bool {
    matches!(super::literal::as_literal(expr), Some((syn::Lit::Str(_), _)))
}
