//! Parses blocks, statements, branches and loops.
//!
//! The tree has fewer forms than Rust, so that lowering has fewer to handle. `return`, `continue` and `break` all
//! become a break out of a labelled expression. `while c { .. }` becomes a `loop` around `if c { .. } else { break }`,
//! and a chain of `let`s and `&&`s becomes nested `if`s.

use proc_macro2::Span;
use quadrille_syntax::builtin::{Builtin, GeneralFn};
use quadrille_syntax::{self as tree, ExprKind};
use syn::{Error, Expr, Result, Stmt};

use super::attributes::{LoopOptions, attributes, is_loop_option};
use super::pattern::defer_alternatives;
use super::scope::same_expansion;
use super::witness::{PatternWitness, precede};
use super::{Breakable, Parser, RETURN, forbid_cfg};

/// Returns the operands of a chain of `&&`.
fn conjuncts(condition: &mut Expr) -> Vec<&mut Expr> {
    match condition {
        Expr::Binary(syn::ExprBinary { op: syn::BinOp::And(_), .. }) => {
            let Expr::Binary(both) = condition else { unreachable!("it was just matched") };
            conjuncts(&mut both.left).into_iter().chain([&mut *both.right]).collect()
        }
        _ => vec![condition],
    }
}

fn and(left: Expr, right: Expr) -> Expr {
    let op = syn::BinOp::And(Default::default());
    syn::ExprBinary { attrs: Vec::new(), left: left.into(), op, right: right.into() }.into()
}

/// Puts `#[func]` on a function inside a kernel's code, since only that code can call it. It leaves alone a function
/// that may be for a constant, or that has an attribute that may be `#[func]` under another name.
fn mark_as_func(function: &mut syn::ItemFn) {
    let is_inert = |attribute: &syn::Attribute| {
        ["doc", "inline", "allow", "expect", "must_use", "track_caller"]
            .iter()
            .any(|name| attribute.path().is_ident(name))
    };
    if function.sig.constness.is_none() && function.attrs.iter().all(is_inert) {
        function.attrs.insert(0, syn::parse_quote!(#[__q::func]));
    }
}

impl Parser {
    /// Parses a block. `cast` says that its last expression is under an `as`, as in [`Self::operand`].
    pub(super) fn block(&mut self, block: &mut syn::Block, cast: bool) -> Result<tree::Expr> {
        let outer = std::mem::take(&mut self.pending);
        let span = block.brace_token.span.open();
        let count = block.stmts.len();
        let mut steps = Vec::new();
        let before_outer = self.before_statement;
        self.scoped(|this| {
            let first = this.scope.len();
            this.declare_items(&block.stmts);
            for (position, mut stmt) in std::mem::take(&mut block.stmts).into_iter().enumerate() {
                this.before_statement = this.variables.len();
                if let Stmt::Macro(call) = stmt {
                    stmt =
                        Stmt::Expr(Expr::Macro(syn::ExprMacro { attrs: call.attrs, mac: call.mac }), call.semi_token);
                }
                let is_tail = position + 1 == count && matches!(stmt, Stmt::Expr(_, None));
                match &mut stmt {
                    Stmt::Local(local) => steps.push(this.local(local)?),
                    Stmt::Expr(expr, _) => steps.push(this.operand(expr, cast && is_tail)?),
                    Stmt::Item(syn::Item::Fn(function)) => mark_as_func(function),
                    _ => {}
                }
                steps.extend((position + 1 == count && !is_tail).then(|| this.unit(span)));
                block.stmts.append(&mut this.pending);
                block.stmts.push(stmt);
            }
            block.stmts.splice(..0, this.confirm_unhidden(first));
            Ok::<(), Error>(())
        })?;
        self.pending = outer;
        self.before_statement = before_outer;
        Ok(self.node(span, ExprKind::Sequence(steps)))
    }

    /// Parses a `let` statement.
    fn local(&mut self, local: &mut syn::Local) -> Result<tree::Expr> {
        forbid_cfg(&local.attrs)?;
        let span = local.let_token.span;
        let Some(init) = &mut local.init else { return self.declaration(local) };
        let value = self.boxed(&mut init.expr)?;
        let otherwise = init.diverge.as_mut().map(|(_, otherwise)| self.boxed(otherwise)).transpose()?;
        let mut witnesses = Vec::new();
        let pattern = self.pattern(&mut local.pat, otherwise.is_some(), &mut witnesses)?;
        let before = self.confirm_patterns(&mut init.expr, witnesses);
        self.pending.extend(before);
        self.note_primitive(&pattern, self.is_primitive(&value));
        self.note_typed(&pattern, self.is_typed(&value));
        let kind = match otherwise {
            Some(otherwise) => ExprKind::LetElse(pattern, value, otherwise),
            None => ExprKind::Let(pattern, value),
        };
        Ok(self.node(span, kind))
    }

    /// Parses `let x;`. Only rustc can tell the variable's type, so the checked copy assigns to it through a slot. That
    /// assignment is in a branch that never ends, so it does not count as the initialisation.
    fn declaration(&mut self, local: &mut syn::Local) -> Result<tree::Expr> {
        let first = self.scope.len();
        let span = local.let_token.span;
        if let Some(stmt) = defer_alternatives(&mut local.pat.clone(), 0) {
            return Err(Error::new_spanned(stmt, "a `let` with a `|` needs a value in a kernel"));
        }
        self.irrefutable(&mut local.pat)?;
        let mut steps = Vec::new();
        let mut ties = Vec::new();
        for (name, variable) in self.declared_since(first) {
            let (slot, slot_name) = self.slot("read_declared", name.span());
            steps.push(self.node(span, ExprKind::Declare(variable, slot)));
            ties.push(quote::quote!(#name = __q::see(#slot_name, __q::never());));
        }
        // New statements can only be added before the current one. So the `let` goes there, and the assignments take
        // its place.
        self.pending.push(Stmt::Local(local.clone()));
        *local = match syn::parse_quote!(#[allow(unused)] let () = if __q::never() { #(#ties)* loop {} };) {
            Stmt::Local(ties) => ties,
            _ => unreachable!("that is a `let`"),
        };
        Ok(self.node(span, ExprKind::Sequence(steps)))
    }

    /// Parses an expression that is a block, a branch, a loop or a jump, and refuses any other.
    pub(super) fn control(&mut self, expr: &mut Expr, cast: bool) -> Result<tree::Expr> {
        let mut before = Vec::new();
        let (span, kind) = match expr {
            Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_) => return self.any_loop(expr),
            _ if attributes(expr).iter().any(is_loop_option) => {
                return Err(Error::new_spanned(&attributes(expr)[0], "this attribute goes on a loop"));
            }
            Expr::Block(syn::ExprBlock { label: None, block, .. }) => return self.block(block, cast),
            // The keyword `unsafe` is dropped, so that rustc refuses a `static mut`, whose value a kernel would read
            // only once.
            Expr::Unsafe(syn::ExprUnsafe { attrs, block, .. }) => {
                *expr = syn::ExprBlock { attrs: std::mem::take(attrs), label: None, block: block.clone() }.into();
                return self.control(expr, cast);
            }
            Expr::Block(syn::ExprBlock { label: Some(label), block, .. }) => {
                let exit = self.label();
                self.breakables.push(Breakable { name: Some(label.name.clone()), exit, next: None });
                let body = self.block(block, cast)?;
                self.breakables.pop();
                (label.name.span(), ExprKind::Labelled(exit, body.into()))
            }
            Expr::If(branch) => {
                let span = branch.if_token.span;
                let (conditions, then) = self.scoped(|this| {
                    let conditions = this.conditions(&mut branch.cond, &mut before)?;
                    Ok::<_, Error>((conditions, this.block(&mut branch.then_branch, false)?))
                })?;
                let otherwise = self.optional(branch.else_branch.as_mut().map(|(_, otherwise)| otherwise), span)?;
                (span, self.conditional(conditions, then, otherwise, span))
            }
            Expr::Match(choice) => {
                let scrutinee = self.boxed(&mut choice.expr)?;
                let mut witnesses = Vec::new();
                let arms = choice.arms.iter_mut().map(|arm| self.arm(arm, &mut witnesses)).collect::<Result<_>>()?;
                before = self.confirm_patterns(&mut choice.expr, witnesses);
                (choice.match_token.span, ExprKind::Match(scrutinee, arms))
            }
            Expr::Return(exit) => (
                exit.return_token.span,
                ExprKind::Break(RETURN, self.optional(exit.expr.as_mut(), exit.return_token.span)?.into()),
            ),
            Expr::Break(exit) => {
                let span = exit.break_token.span;
                (
                    span,
                    ExprKind::Break(
                        self.target(exit.label.as_ref(), span)?.exit,
                        self.optional(exit.expr.as_mut(), span)?.into(),
                    ),
                )
            }
            Expr::Continue(exit) => {
                let span = exit.continue_token.span;
                let next = self
                    .target(exit.label.as_ref(), span)?
                    .next
                    .ok_or_else(|| Error::new(span, "`continue` needs the label of a loop"))?;
                (span, ExprKind::Break(next, self.unit(span).into()))
            }
            _ => return Err(Error::new_spanned(expr, "this expression is not supported in a kernel")),
        };
        precede(expr, before, span);
        Ok(self.node(span, kind))
    }

    /// Parses an expression that may be missing, in which case it is `()`.
    fn optional(&mut self, expr: Option<&mut Box<Expr>>, span: Span) -> Result<tree::Expr> {
        match expr {
            Some(expr) => self.expr(expr),
            None => Ok(self.unit(span)),
        }
    }

    /// Returns the loop or the block that a `break` or a `continue` with this label refers to.
    fn target(&self, label: Option<&syn::Lifetime>, span: Span) -> Result<&Breakable> {
        let mut around = self.breakables.iter().rev();
        let found = match label {
            None => around.find(|breakable| breakable.next.is_some()),
            Some(label) => {
                let mut named = around.filter(|breakable| breakable.name.as_ref() == Some(label));
                let nearest = named.clone().next();
                named
                    .find(|breakable| {
                        breakable.name.as_ref().is_some_and(|name| same_expansion(&name.ident, &label.ident))
                    })
                    .or(nearest)
            }
        };
        found.ok_or_else(|| Error::new(span, "there is no such loop around this"))
    }

    /// Parses the condition of an `if` or a `while`, and leaves its variables in scope. A condition that has a `let`
    /// gives a tree for each operand of its `&&`s, and any other gives one tree. Witnesses that have to stand before
    /// the whole condition are added to `before`.
    fn conditions(&mut self, condition: &mut Expr, before: &mut Vec<Stmt>) -> Result<Vec<tree::Expr>> {
        if !conjuncts(condition).iter().any(|part| matches!(part, Expr::Let(_))) {
            return Ok(vec![self.expr(condition)?]);
        }
        let mut parsed = Vec::new();
        let mut checked = Vec::new();
        for part in conjuncts(condition) {
            if let Expr::Let(test) = part {
                let value = self.boxed(&mut test.expr)?;
                let mut witnesses = Vec::new();
                let pattern = self.pattern(&mut test.pat, true, &mut witnesses)?;
                let earlier = self.confirm_patterns(&mut test.expr, witnesses);
                if checked.is_empty() {
                    before.extend(earlier);
                } else if !earlier.is_empty() {
                    checked.push(syn::parse_quote!(({ #(#earlier)* true })));
                }
                parsed.push(self.node(test.let_token.span, ExprKind::Let(pattern, value)));
            } else {
                parsed.push(self.expr(part)?);
            }
            checked.push(std::mem::replace(part, Expr::PLACEHOLDER));
        }
        *condition = checked.into_iter().reduce(and).expect("a condition has an operand");
        Ok(parsed)
    }

    /// Returns the tree that gives `then` if all the conditions hold, and `otherwise` if not.
    fn conditional(
        &mut self,
        mut conditions: Vec<tree::Expr>,
        then: tree::Expr,
        otherwise: tree::Expr,
        span: Span,
    ) -> ExprKind {
        if conditions.len() == 1 {
            return ExprKind::If(conditions.remove(0).into(), then.into(), otherwise.into());
        }
        let done = self.label();
        let taken =
            conditions.into_iter().rfold(self.node(span, ExprKind::Break(done, then.into())), |inner, condition| {
                let nothing = self.unit(span).into();
                self.node(span, ExprKind::If(condition.into(), inner.into(), nothing))
            });
        ExprKind::Labelled(done, self.node(span, ExprKind::Sequence(vec![taken, otherwise])).into())
    }

    fn arm(&mut self, arm: &mut syn::Arm, witnesses: &mut Vec<PatternWitness>) -> Result<tree::Arm> {
        forbid_cfg(&arm.attrs)?;
        arm.comma.get_or_insert_default();
        self.scoped(|this| {
            let pattern = this.pattern(&mut arm.pat, true, witnesses)?;
            let guard = arm.guard.as_mut().map(|(_, guard)| this.expr(guard)).transpose()?;
            Ok(tree::Arm { pattern, guard, body: this.expr(&mut arm.body)? })
        })
    }

    /// Parses a `for`, a `while` or a `loop`, with its attributes.
    fn any_loop(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        let mut options = LoopOptions::take(expr)?;
        let serial = options.serial.as_mut().map(|condition| self.expr(condition)).transpose()?;
        let block_dim = options.block_dim.as_mut().map(|dim| self.expr(dim)).transpose()?;
        let exit = self.label();
        let mut before = Vec::new();
        let (span, kind) = self.scoped(|this| {
            Ok::<_, Error>(match expr {
                Expr::ForLoop(each) => {
                    let items = this.expr(&mut each.expr)?;
                    let hides_passing =
                        matches!(items.kind, ExprKind::Variable(_) | ExprKind::Field(..)) && !super::is_library();
                    let passing = hides_passing
                        .then(|| this.pass_through_apart(&mut each.expr, "see", "read_passing", each.in_token.span));
                    if let Some(deferred) = defer_alternatives(&mut each.pat, 0) {
                        let body = syn::ExprBlock { attrs: Vec::new(), label: None, block: each.body.clone() };
                        each.body.stmts = vec![deferred, Stmt::Expr(body.into(), None)];
                    }
                    let pattern = this.irrefutable(&mut each.pat)?;
                    let counts = match &items.kind {
                        ExprKind::Call(call) => call.name == Builtin::General(GeneralFn::NdRange).name(),
                        kind => matches!(kind, ExprKind::Range(..)),
                    };
                    this.note_primitive(&pattern, counts);
                    this.note_typed(&pattern, this.is_typed(&items));
                    this.for_loops += 1;
                    let before = this.for_loops;
                    let first_slot = this.slots.len() as u32;
                    let body = this.loop_body(each.label.as_ref(), exit, &mut each.body)?;
                    let slots = first_slot..this.slots.len() as u32;
                    let repeat = options.repeat.is_some();
                    let independent = options.independent.is_some();
                    let holds_for = this.for_loops > before;
                    let unroll = options.unroll.is_some();
                    let parsed = tree::For {
                        pattern,
                        items,
                        passing,
                        body,
                        holds_for,
                        slots,
                        repeat,
                        independent,
                        unroll,
                        serial,
                        block_dim,
                    };
                    (each.for_token.span, ExprKind::For(parsed.into()))
                }
                Expr::While(each) => {
                    let span = each.while_token.span;
                    // The loop's label is in scope in its condition.
                    let name = each.label.as_ref().map(|label| label.name.clone());
                    this.breakables.push(Breakable { name, exit, next: None });
                    let conditions = this.conditions(&mut each.cond, &mut before)?;
                    this.breakables.pop();
                    let body = this.loop_body(each.label.as_ref(), exit, &mut each.body)?;
                    let nothing = this.unit(span);
                    let stop = this.node(span, ExprKind::Break(exit, nothing.into()));
                    let step = this.conditional(conditions, body, stop, span);
                    (span, ExprKind::Loop(this.node(span, step).into(), serial.map(Box::new)))
                }
                Expr::Loop(each) => (
                    each.loop_token.span,
                    ExprKind::Loop(
                        this.loop_body(each.label.as_ref(), exit, &mut each.body)?.into(),
                        serial.map(Box::new),
                    ),
                ),
                _ => unreachable!("the expression is a loop"),
            })
        })?;
        options.restate(expr);
        precede(expr, before, span);
        let inner = self.node(span, kind);
        Ok(self.node(span, ExprKind::Labelled(exit, inner.into())))
    }

    /// Parses the body of a loop, as a labelled expression that `continue` breaks out of.
    fn loop_body(
        &mut self,
        label: Option<&syn::Label>,
        exit: tree::Label,
        body: &mut syn::Block,
    ) -> Result<tree::Expr> {
        let next = self.label();
        self.breakables.push(Breakable { name: label.map(|label| label.name.clone()), exit, next: Some(next) });
        let parsed = self.block(body, false)?;
        self.breakables.pop();
        Ok(tree::Expr { span: parsed.span, kind: ExprKind::Labelled(next, parsed.into()) })
    }
}
