//! Parses calls, and makes rustc say which function each one calls.
//!
//! A free function has a type of its own, so its path passes through a slot. A method or an associated function has no
//! such path, so the checked copy calls its shadow method instead: `s.area()` becomes `s.area_in_kernel()`, whose
//! result type names the callee. `resolution.rs` then confirms that the real call would reach the method that the
//! shadow method belongs to.

use quadrille_syntax::{self as tree, ExprKind};
use quote::quote_spanned;
use syn::ext::IdentExt;
use syn::{Error, Expr, Result};

use super::paths::{is_method, shadow_path};
use super::promotion::promote;
use super::record::{last_name, of_option};
use super::witness::{apart, precede, statement, unreached};
use super::{Parser, is_library, is_of_numbers, wrap};

/// The end of a shadow method's name. `missing.rs` keeps it out of the first line of rustc's errors.
const METHOD_SUFFIX: &str = "_in_kernel";

/// The most parameters that a function called from a kernel can have, counting a kernel's launcher.
const ARITY: usize = 32;

/// The types that are refused by name. A simulator may well have a `Box` or an `Arc` of its own, so rustc is left to
/// refuse std's.
pub(super) const HEAP_TYPES: [&str; 6] = ["Vec", "String", "HashMap", "HashSet", "BTreeMap", "VecDeque"];
pub(super) const NO_HEAP: &str = "a kernel has no heap: use `[x; N]`, a `LocalArray`, a `SharedArray` or an `Array`";

/// Returns the name of the shadow method of the method `name`.
pub(crate) fn shadow_name(name: &syn::Ident) -> syn::Ident {
    syn::Ident::new(&format!("{}{METHOD_SUFFIX}", name.unraw()), name.span())
}

fn callee_path(callee: &mut Expr) -> Option<&mut syn::ExprPath> {
    match callee {
        Expr::Path(path) => Some(path),
        Expr::Group(syn::ExprGroup { expr, .. }) | Expr::Paren(syn::ExprParen { expr, .. }) => callee_path(expr),
        _ => None,
    }
}

/// Returns whether a call without arguments is one that the host makes, such as `size_of::<T>()`. The kernel gets its
/// result as a constant.
fn is_constant(path: &syn::ExprPath) -> bool {
    let mut segments = path.path.segments.iter().rev();
    match (segments.next(), segments.next()) {
        (Some(last), Some(owner)) if last.ident == "default" => owner.ident == "Default",
        (Some(last), _) => (last.ident == "size_of" || last.ident == "align_of") && !last.arguments.is_none(),
        _ => false,
    }
}

impl Parser {
    /// Parses `receiver.name(args)`.
    pub(super) fn method_call(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        let Expr::MethodCall(call) = expr else { unreachable!("the expression is a method call") };
        let name = call.method.clone();
        if name == "expect" && call.args.len() == 1 && is_text(&call.args[0]) {
            // A kernel holds no text, so `option.expect("text")` becomes a `match` that panics. The shadow method of
            // `expect` takes no argument, and gives the `Option` itself.
            let text = call.args.pop().map(syn::punctuated::Pair::into_value);
            let some = of_option("Some", name.span());
            let arms = quote_spanned!(name.span()=> #some(__some) => __some, _ => ::std::panic!("{}", #text));
            *expr = syn::parse_quote_spanned!(name.span()=> (match (#call) { #arms }));
            return self.expr(expr);
        }
        let args = self.exprs(std::iter::once(&mut *call.receiver).chain(&mut call.args))?;
        if matches!(
            args[0].kind,
            ExprKind::Constant(_) | ExprKind::Array(_) | ExprKind::Field(..) | ExprKind::Index(..)
        ) {
            promote(&mut call.receiver, &args[0], name.span());
        }
        self.note_called(&name);
        call.method = shadow_name(&name);
        let callee = self.slot(if name == "map" { "read_map" } else { "read_method" }, name.span());
        let before = if is_library() { Vec::new() } else { self.confirm_uninferred(&mut call.receiver, &name) };
        let witness = (!is_library()).then(|| self.confirm_method(call, &name, &callee));
        tie_shadow(expr, &callee.1, witness);
        precede(expr, before, name.span());
        Ok(self.call_node(&name, callee.0, true, args))
    }

    /// Parses `callee(args)`, where the callee is a closure, a free function, a constructor or an associated function.
    pub(super) fn call(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        let Expr::Call(call) = expr else { unreachable!("the expression is a call") };
        let has_arguments = !call.args.is_empty();
        let is_value = |path: &syn::ExprPath| match path.path.get_ident().filter(|_| path.qself.is_none()) {
            Some(name) => self.is_variable(name),
            None => has_arguments && self.may_stand_back(path),
        };
        let named = callee_path(&mut call.func).filter(|path| !is_value(path));
        let Some(path) = named else {
            let mut callee = self.expr(&mut call.func)?;
            // A call through `FnOnce` uses up a copy of the closure. Putting the variable in a block makes that copy.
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
        if name == "take" && owner.is_some_and(|owner| owner == "mem") && call.args.len() == 1 {
            let witness = unreached(&quote_spanned!(name.span()=> __q::alike(#real::<u8>, ::core::mem::take::<u8>)));
            *call.func = syn::parse_quote_spanned!(name.span()=> ::core::mem::replace);
            call.args.push(syn::parse_quote_spanned!(name.span()=> ::core::default::Default::default()));
            self.pending.push(statement(witness));
            return self.call(expr);
        }
        if !is_method(&real) {
            let callee = self.free_callee(call, name, owner)?;
            let args = self.exprs(&mut call.args)?;
            return Ok(self.call_node(name, callee, false, args));
        }
        if real.qself.is_none() {
            self.note_called(name);
        }
        *call.func = self.shadow_of_number(&real).unwrap_or_else(|| shadow_path(&real));
        let args = self.exprs(&mut call.args)?;
        let (callee, slot) = self.slot("read_method", name.span());
        let witness = self.may_be_hidden(name, owner).then(|| self.confirm_path(call, &real, callee));
        tie_shadow(expr, &slot, witness);
        Ok(self.call_node(name, callee, false, args))
    }

    /// Returns whether the shadow method of `path` may take other arguments than it does. `numbers.rs` says why.
    fn may_stand_back(&self, path: &syn::ExprPath) -> bool {
        !is_library()
            && is_method(path)
            && is_of_numbers(last_name(&path.path))
            && self.shadow_of_number(path).is_none()
    }

    /// Notes that the checked copy calls the shadow method of `name`.
    pub(super) fn note_called(&mut self, name: &syn::Ident) {
        if !is_library() {
            self.called.add(name);
        }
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

    /// Returns whether `owner::name` could be another function than the one whose shadow method rustc finds.
    ///
    /// A type parameter has only the functions of its bounds. Those can hide only the functions that every value has,
    /// such as `from`.
    fn may_be_hidden(&self, name: &syn::Ident, owner: Option<&syn::Ident>) -> bool {
        let mut params = self.own_params.iter().chain(&self.role.outer_params);
        let is_param = owner.is_some_and(|owner| params.any(|param| owner == param));
        // The shadow method of `Box::new` only reports that a kernel has no heap. A witness would repeat that error
        // twice.
        let allocates = name == "new" && owner.is_some_and(|owner| owner == "Box");
        !is_library()
            && !allocates
            && (!is_param || ["from", "into", "clone", "default"].iter().any(|common| name == common))
    }

    /// Passes the path of a free function or a constructor through a slot, and returns the slot's number.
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
        let makes_array = name == "from_fn" && owner.is_none_or(|owner| owner != "iter");
        let reader = match (is_some, makes_array, constructs(name)) {
            (true, ..) => "read_some",
            (_, true, _) => "read_from_fn",
            (.., true) => "read_maker",
            _ => "read_function",
        };
        let slot = self.pass_through_apart(&mut call.func, "see", reader, span);
        if !constructs(name) && arity < ARITY {
            // The syntax does not show whether the callee is a kernel, which is called without its launcher. `Target`
            // lets rustc decide.
            let callee = &call.func;
            let adapter = quote::format_ident!("with_{}", arity, span = span);
            *call.func = Expr::Verbatim(quote_spanned!(span=> __q::Target::of(#callee).#adapter()));
        }
        Ok(slot)
    }
}

/// Returns whether Rust's conventions make `name` a variant or a tuple struct.
fn constructs(name: &syn::Ident) -> bool {
    name.to_string().starts_with(char::is_uppercase)
}

/// Replaces the call of a shadow method by `call(slot, shadow_call, witness).result()`, which has the type of the real
/// call.
fn tie_shadow(expr: &mut Expr, slot: &syn::Ident, witness: Option<Expr>) {
    wrap(expr, "call", apart(slot), slot.span());
    if let Expr::Call(tie) = expr {
        tie.args.push(witness.unwrap_or_else(|| syn::parse_quote!(())));
    }
    let mut result: syn::ExprMethodCall = syn::parse_quote_spanned!(slot.span()=> tie.result());
    *result.receiver = std::mem::replace(expr, Expr::PLACEHOLDER);
    *expr = result.into();
}

fn is_text(expr: &Expr) -> bool {
    matches!(super::literal::as_literal(expr), Some((syn::Lit::Str(_), _)))
}
