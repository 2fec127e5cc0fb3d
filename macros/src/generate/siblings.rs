//! Finds the other traits that a struct or an enum derives.
//!
//! A kernel may compare a type field by field only if its `PartialEq` is derived. rustc removes the `#[derive(..)]`
//! list before it calls a macro in that list, and no trait tells a derived `impl` from a written one. So this file
//! reads the list from the source file. Where that fails, such a comparison is refused.

use quote::ToTokens;

/// Returns the names in the `derive` lists of the item that is being derived for.
pub(super) fn derives(attrs: &[syn::Attribute]) -> Vec<String> {
    let span = proc_macro::Span::call_site();
    let source = span.local_file().and_then(|path| std::fs::read_to_string(path).ok());
    let source = source.unwrap_or_default();
    let around = attributes_around(&source, span.line(), span.column()).unwrap_or_default();
    let passed = attrs.iter().filter(|attribute| attribute.path().is_ident("derive"));
    let mut names = listed(&passed.fold(around, |text, attribute| text + &attribute.to_token_stream().to_string()));
    names.retain(|name| !name.starts_with("Partial") || !is_imported(&source, name));
    names
}

/// Returns whether a `use` in the file gives `name` to something other than std's item of that name.
fn is_imported(source: &str, name: &str) -> bool {
    let code: Vec<&str> = source.lines().map(without_comment).collect();
    let code = code.join(" ");
    code.split(';').filter_map(|statement| statement.rsplit_once("use ")).any(|(_, import)| {
        let words: Vec<&str> = import
            .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
            .filter(|word| !word.is_empty())
            .collect();
        let is_of_std = matches!(words.first(), Some(&("std" | "core")));
        let is_path = !import.contains(['(', '=']);
        is_path && words.windows(2).any(|pair| pair[1] == name && (pair[0] == "as" || !is_of_std))
    })
}

/// Returns the names in the `derive` lists of some attributes, leaving out paths into other crates than std.
fn listed(attributes: &str) -> Vec<String> {
    let text: String = attributes.split_whitespace().collect();
    let lists = text.split("#[derive(").skip(1).filter_map(|list| Some(list.split_once(')')?.0));
    // Another crate's derive of the same name may skip fields.
    let own_name = |path: &str| {
        let mut names = path.trim_start_matches("::").split("::");
        let first = names.next()?;
        let last = names.last();
        (last.is_none() || first == "std" || first == "core").then(|| last.unwrap_or(first).to_owned())
    };
    lists.flat_map(|list| list.split(',')).filter_map(own_name).collect()
}

/// Returns the text from the end of the previous item to this item's keyword, without comments. `line` and `column` are
/// the position of `KernelValue` in the list, counted from 1.
fn attributes_around(source: &str, line: usize, column: usize) -> Option<String> {
    let start: usize = source.split_inclusive('\n').take(line.checked_sub(1)?).map(str::len).sum();
    let (offset, _) = source[start..].char_indices().nth(column.checked_sub(1)?)?;
    let (before, after) = source.split_at(start + offset);
    after.split([',', ')']).next().filter(|own| own.trim_end().ends_with("KernelValue"))?;

    let mut earlier = Vec::new();
    for line in before.rsplit('\n').map(without_comment) {
        let last = line.rsplit([';', '{', '}', '/']).next().unwrap_or(line);
        earlier.push(last);
        if last.len() < line.len() {
            break;
        }
    }
    let mut text: String = earlier.into_iter().rev().collect();
    for line in after.lines().map(without_comment) {
        let first =
            ["struct ", "enum ", "/*"].into_iter().fold(line, |line, end| line.split(end).next().unwrap_or(line));
        text += first;
        if first.len() < line.len() {
            break;
        }
    }
    Some(text)
}

fn without_comment(line: &str) -> &str {
    line.split("//").next().unwrap_or(line)
}

#[cfg(test)]
mod tests {
    fn derives(source: &str) -> Option<Vec<String>> {
        let (before, _) = source.split_once("KernelValue")?;
        let line = before.split('\n').count();
        let column = before.rsplit('\n').next()?.chars().count() + 1;
        super::attributes_around(source, line, column).map(|text| super::listed(&text))
    }

    #[test]
    fn only_the_lists_of_this_item_count() {
        let source =
            "#[derive(Eq)] struct É; #[derive(A)]\n/// b; #[derive(B)]\n#[derive(\n  std::x::C, x::B, KernelValue, // D,\n  E)]
            #[repr(C)] #[derive(F)] pub struct G; #[derive(H)] enum I {}";
        assert_eq!(derives(source).unwrap(), ["A", "C", "KernelValue", "E", "F"]);
        assert_eq!(
            derives("/* #[derive(A)] */ #[derive(KernelValue)] /* #[derive(B)] */ enum C").unwrap(),
            ["KernelValue"]
        );
    }

    #[test]
    fn an_import_can_replace_a_derive() {
        for (import, replaces) in [
            ("use derive_more::{Add, PartialEq};", true),
            ("pub use std::fmt::Debug as PartialEq;", true),
            ("use std::cmp::{Ordering, PartialEq};", false),
            ("// use other::PartialEq;\nuse a::b; #[derive(PartialEq)] struct S;", false),
        ] {
            assert_eq!(super::is_imported(import, "PartialEq"), replaces, "{import}");
        }
    }

    #[test]
    fn a_position_that_is_not_our_name_gives_nothing() {
        assert_eq!(super::attributes_around("#[derive(PartialEq, KernelValue)] struct A;", 1, 10), None);
        assert_eq!(super::attributes_around("struct A;", 7, 1), None);
    }
}
