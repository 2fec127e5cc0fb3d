//! Finds the variable that a name means, as rustc does.
//!
//! The nearest variable of that name is not always the right one. An item in a block, such as a `const` or a `use`,
//! hides the variables from outside that block. A variable of one `macro_rules!` expansion is invisible to another.
//! Where the syntax cannot settle either case, a witness makes rustc confirm the choice.

use proc_macro2::Literal;
use quadrille_syntax as tree;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Ident, Item, Stmt, UseTree};

use super::witness::{statement, unreached};
use super::{Binding, Parser, SELF};

/// A name, or a set of names, that is in scope.
pub(super) enum Entry {
    Variable(Ident, tree::Variable),
    /// A function, a constant or the like.
    Item(Ident),
    /// Items whose names are not written, such as those of `use module::*`. The list has the outer variables that have
    /// been used in their scope, which they might hide.
    Unnamed(Vec<Ident>),
}

/// Returns whether two identifiers come from the same `macro_rules!` expansion. Stable Rust shows the expansion only as
/// the `#N` at the start of a span's debug form.
pub(super) fn same_expansion(a: &Ident, b: &Ident) -> bool {
    let context = |ident: &Ident| format!("{:?}", ident.span()).split(' ').next().map(str::to_owned);
    context(a) == context(b)
}

/// Adds an entry for each name that a `use` imports.
fn imported(tree: &UseTree, entries: &mut Vec<Entry>) {
    match tree {
        UseTree::Path(path) => imported(&path.tree, entries),
        UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { rename: ident, .. }) => {
            entries.push(Entry::Item(ident.unraw()))
        }
        UseTree::Glob(_) => entries.push(Entry::Unnamed(Vec::new())),
        UseTree::Group(group) => group.items.iter().for_each(|item| imported(item, entries)),
    }
}

impl Parser {
    /// Runs `parse` in a scope of its own.
    pub(super) fn scoped<T>(&mut self, parse: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.len();
        let result = parse(self);
        self.scope.truncate(outer);
        result
    }

    /// Brings the items of a block into scope. They are visible in all of it, also before they are written.
    pub(super) fn declare_items(&mut self, stmts: &[Stmt]) {
        for stmt in stmts {
            match stmt {
                Stmt::Item(Item::Struct(syn::ItemStruct { fields: syn::Fields::Named(_), .. })) => {}
                Stmt::Item(
                    Item::Fn(syn::ItemFn { sig: syn::Signature { ident, .. }, .. })
                    | Item::Const(syn::ItemConst { ident, .. })
                    | Item::Static(syn::ItemStatic { ident, .. })
                    | Item::Struct(syn::ItemStruct { ident, .. }),
                ) => self.scope.push(Entry::Item(ident.unraw())),
                Stmt::Item(Item::Use(import)) => imported(&import.tree, &mut self.scope),
                Stmt::Item(Item::ForeignMod(_) | Item::Verbatim(_)) => self.scope.push(Entry::Unnamed(Vec::new())),
                _ => {}
            }
        }
    }

    /// Returns a witness for the start of the block whose scope begins at `first`. The witness fails to compile if an
    /// unnamed item of the block hides a variable that the block uses, because only a variable can be both assigned and
    /// shadowed.
    pub(super) fn confirm_unhidden(&self, first: usize) -> Option<Stmt> {
        let used = self.scope[first..].iter().filter_map(|entry| match entry {
            Entry::Unnamed(used) => Some(used),
            _ => None,
        });
        let code: Vec<_> = used
            .flatten()
            .map(|name| quote_spanned!(name.span()=> { #name = __q::hidden_by_an_import(); let #name @ _ = (); }))
            .collect();
        (!code.is_empty()).then(|| statement(unreached(&quote!(#(#code)*))))
    }

    /// Declares a variable, and returns its number. A later alternative of a `|` gets the variable of the first
    /// alternative.
    pub(super) fn declare(&mut self, name: &Ident, mutable: bool) -> tree::Variable {
        let key = name.unraw();
        let firsts = self.alternative.iter().flatten().filter(|(first, _)| first.unraw() == key);
        if let Some((_, variable)) = firsts.max_by_key(|(first, _)| same_expansion(first, name)) {
            return *variable;
        }
        let variable = tree::Variable(self.variables.len() as u32);
        let text = if name == SELF { "self".to_owned() } else { key.to_string() };
        self.variables.push(Binding { name: text, mutable, primitive: false, is_typed: false });
        self.scope.push(Entry::Variable(name.clone(), variable));
        variable
    }

    /// Returns the variables that have been declared since the scope had `first` entries.
    pub(super) fn declared_since(&self, first: usize) -> Vec<(Ident, tree::Variable)> {
        let variables = self.scope[first..].iter().filter_map(|entry| match entry {
            Entry::Variable(name, variable) => Some((name.clone(), *variable)),
            _ => None,
        });
        variables.collect()
    }

    /// Returns the variables of this name that no item hides, nearest first, each with its position in the scope.
    fn candidates(&self, name: &Ident) -> Vec<(usize, &Ident, tree::Variable)> {
        let key = name.unraw();
        let entries = self.scope.iter().enumerate().rev();
        let visible = entries.take_while(|(_, entry)| !matches!(entry, Entry::Item(item) if *item == key));
        let variables = visible.filter_map(|(position, entry)| match entry {
            Entry::Variable(declared, variable) if declared.unraw() == key => Some((position, declared, *variable)),
            _ => None,
        });
        variables.collect()
    }

    /// Returns whether `name` means a variable here.
    pub(super) fn is_variable(&self, name: &Ident) -> bool {
        !self.candidates(&in_checked_copy(name)).is_empty()
    }

    /// Returns the variable that `name` means, if it means a variable. It records the use, for closures and for
    /// witnesses.
    pub(super) fn use_variable(&mut self, name: &Ident) -> Option<tree::Variable> {
        let candidates = self.candidates(name);
        // The tokens of a procedural macro can see the variables of other expansions.
        let own = candidates.iter().position(|(_, declared, _)| same_expansion(declared, name));
        let chosen = own.unwrap_or(0);
        let &(position, _, variable) = candidates.get(chosen)?;
        if own != Some(0) {
            let declarations = candidates.iter().enumerate().rev().map(|(number, (_, declared, _))| {
                let number = Literal::usize_unsuffixed(number);
                quote!(let #declared = __q::VariableOfThatName::<#number>;)
            });
            let chosen = Literal::usize_unsuffixed(chosen);
            let code = quote!(#(#declarations)* let _: __q::VariableOfThatName<#chosen> = #name;);
            self.pending.push(statement(unreached(&code)));
        }
        for entry in &mut self.scope[position..] {
            if let Entry::Unnamed(used) = entry
                && !used.iter().any(|known| known == name && same_expansion(known, name))
            {
                used.push(name.clone());
            }
        }
        self.closures.note_use(name, variable);
        Some(variable)
    }
}

/// Returns the name of a variable in the checked copy, which differs only for `self`.
pub(super) fn in_checked_copy(name: &Ident) -> Ident {
    if name == "self" { Ident::new(SELF, name.span()) } else { name.clone() }
}
