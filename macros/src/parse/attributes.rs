//! Reads the attributes of expressions, and parses those that loops take, such as `#[unroll]` and `#[block_dim]`.
//!
//! rustc does not know those, so they are removed from every copy of the body that it sees.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, Result, Stmt};

const LOOP_OPTIONS: [&str; 5] = ["unroll", "serial", "repeat", "independent", "block_dim"];

pub(super) fn is_loop_option(attribute: &Attribute) -> bool {
    LOOP_OPTIONS.iter().any(|name| attribute.path().is_ident(name))
}

/// Returns the attributes of an expression.
pub(super) fn attributes(expr: &Expr) -> &[Attribute] {
    macro_rules! of {
        ($($kind:ident)*) => { match expr { $(Expr::$kind(inner) => &inner.attrs,)* _ => &[] } };
    }
    of! {
        Array Assign Binary Block Break Call Cast Closure Const Continue Field ForLoop Group If Index Infer Let Lit Loop
        Macro Match MethodCall Paren Path Range Reference Repeat Return Struct Try Tuple Unary Unsafe While
    }
}

/// The attributes of one loop.
#[derive(Default)]
pub(crate) struct LoopOptions {
    pub(super) unroll: Option<Span>,
    pub(super) repeat: Option<Span>,
    pub(super) independent: Option<Span>,
    pub(super) serial: Option<Expr>,
    pub(super) block_dim: Option<Expr>,
}

impl LoopOptions {
    /// Removes these attributes from `expr`, and returns them. An expression that is not a loop has none.
    pub fn take(expr: &mut Expr) -> Result<Self> {
        let mut options = Self::default();
        let is_for = matches!(expr, Expr::ForLoop(_));
        let (Expr::ForLoop(syn::ExprForLoop { attrs, .. })
        | Expr::While(syn::ExprWhile { attrs, .. })
        | Expr::Loop(syn::ExprLoop { attrs, .. })) = expr
        else {
            return Ok(options);
        };
        for attribute in attrs.extract_if(.., |attribute| is_loop_option(attribute)).collect::<Vec<_>>() {
            let span = attribute.path().span();
            let name = attribute.path().require_ident()?.to_string();
            let repeated = match (name.as_str(), &attribute.meta) {
                ("serial", syn::Meta::Path(_)) => {
                    options.serial.replace(syn::parse_quote_spanned!(span=> true)).is_some()
                }
                ("serial", _) => options.serial.replace(attribute.parse_args()?).is_some(),
                _ if !is_for => return Err(Error::new_spanned(attribute, format!("`#[{name}]` goes on a `for` loop"))),
                ("unroll", meta) => options.unroll.replace(meta.require_path_only()?.span()).is_some(),
                ("repeat", meta) => options.repeat.replace(meta.require_path_only()?.span()).is_some(),
                ("independent", meta) => options.independent.replace(meta.require_path_only()?.span()).is_some(),
                _ => options.block_dim.replace(attribute.parse_args()?).is_some(),
            };
            if repeated {
                return Err(Error::new_spanned(attribute, format!("this loop has `#[{name}]` twice")));
            }
        }
        let has_others =
            options.unroll.or(options.independent).is_some() || options.serial.is_some() || options.block_dim.is_some();
        if let Some(span) = options.repeat.filter(|_| has_others) {
            return Err(Error::new(span, "a loop with `#[repeat]` takes no other attribute: put it on a loop inside"));
        }
        Ok(options)
    }

    /// Puts the attributes' arguments in `let`s before the loop, so that rustc checks their types.
    pub fn restate(self, expr: &mut Expr) {
        let serial = self.serial.into_iter();
        let block_dim = self.block_dim.into_iter();
        let mut block: syn::ExprBlock =
            syn::parse_quote!({ #(let _: bool = #serial;)* #(let _: usize = #block_dim;)* });
        if !block.block.stmts.is_empty() {
            block.block.stmts.push(Stmt::Expr(std::mem::replace(expr, Expr::PLACEHOLDER), None));
            *expr = block.into();
        }
    }
}
