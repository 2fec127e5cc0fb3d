//! Finds what a free function is from its type: a `#[func]`, a built-in, or neither.

use std::any::{TypeId, type_name};
use std::cell::Cell;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, Mutex, PoisonError};

use quadrille_ir::source::{Describe, Fact};
use quadrille_runtime::{Blank, Inspector};
use quadrille_syntax::builtin::{Builtin, GeneralFn};

use super::overload::Key;

/// What `#[func]` records of a free function or an operator, and `#[kernel]` of a kernel.
pub enum Registration {
    /// Its type, and its tree.
    Plain(fn() -> TypeId, Describe),
    /// The name of a type that is declared directly inside it. Each instantiation has a tree of its
    /// own, which only its own code can reach.
    Generic(fn() -> &'static str),
    /// The same, of a method in an `impl` of the trait of std that has this name.
    Overload(fn() -> &'static str, &'static str),
}

/// Every free `#[func]` in the program. Its name is that of a linker section, so is global.
#[linkme::distributed_slice]
pub static QUADRILLE_FUNCS: [Registration];

/// The type of a function, which no other function shares.
pub fn type_id_of<F>(_: F) -> TypeId {
    typeid::of::<F>()
}

/// A path without its generic arguments.
pub(super) fn without_generics(name: &str) -> String {
    let mut depth = 0;
    let outside = |letter: &char| {
        depth += i32::from(*letter == '<') - i32::from(*letter == '>');
        depth == 0 && *letter != '>'
    };
    name.chars().filter(outside).collect()
}

/// The path of the function in which the type of this name is declared.
fn function_around(marker: &str) -> Option<String> {
    Some(without_generics(marker.rsplit_once("::")?.0))
}

/// The functions that are recognised by their path. The value is the built-in, or `None` for a generic `#[func]`.
static NAMED: LazyLock<HashMap<String, Option<Builtin>>> = LazyLock::new(|| {
    let builtins = {
        use std::*;

        use crate::{atomic, block, ndrange, subgroup};
        quadrille_syntax::builtin_function_paths!()
    };
    let generic = QUADRILLE_FUNCS.iter().filter_map(|registration| match registration {
        Registration::Generic(marker) => Some((function_around(marker())?, None)),
        _ => None,
    });
    builtins.into_iter().map(|(path, builtin)| (without_generics(path), Some(builtin))).chain(generic).collect()
});

/// Every plain `#[func]`, and the instantiations of generic ones that have been asked.
static TREES: LazyLock<Mutex<HashMap<TypeId, Describe>>> = LazyLock::new(|| {
    let plain = QUADRILLE_FUNCS.iter().filter_map(|registration| match registration {
        Registration::Plain(id, describe) => Some((id(), *describe)),
        _ => None,
    });
    Mutex::new(plain.collect())
});

/// A tree that was handed over during a call, and whose it is.
#[derive(Clone, Copy)]
pub(super) struct Answer {
    pub tree: Describe,
    /// The operator that it implements.
    pub key: Option<Key>,
    /// The name of a type that is declared directly inside a generic function.
    marker: Option<&'static str>,
}

thread_local! {
    static PROBING: Cell<bool> = const { Cell::new(false) };
    static ANSWER: Cell<Option<Answer>> = const { Cell::new(None) };
}

/// Whether a generic `#[func]` is being asked for its tree, rather than run.
#[inline]
pub fn is_probing() -> bool {
    PROBING.get()
}

/// Hands over the tree of the function in which `Marker` is declared, and gives something for it to return.
#[cold]
pub fn answer_probe<Marker, R: Blank>(tree: Describe) -> R {
    ANSWER.set(ANSWER.take().or(Some(Answer { tree, key: None, marker: Some(type_name::<Marker>()) })));
    R::blank()
}

/// Hands over the tree of an operator, which `key` describes.
pub(super) fn answer_with<R: Blank>(tree: Describe, key: Key) -> R {
    ANSWER.set(ANSWER.take().or(Some(Answer { tree, key: Some(key), marker: None })));
    R::blank()
}

/// Makes a call, and gives the first tree that is handed over during it. What is not a `#[func]` runs
/// as it is, and may panic.
pub(super) fn probe(call: &dyn Fn()) -> Option<Answer> {
    PROBING.set(true);
    let outcome = catch_unwind(AssertUnwindSafe(call));
    PROBING.set(false);
    let kernel = Inspector::take().map(|tree| Answer { tree, key: None, marker: None });
    ANSWER.take().or(kernel).filter(|_| outcome.is_ok())
}

/// The tree of the function or the operator that has this `id`, which `find` is asked for once.
pub(super) fn remembered(id: TypeId, find: impl FnOnce() -> Option<Describe>) -> Option<Describe> {
    let trees = || TREES.lock().unwrap_or_else(PoisonError::into_inner);
    let known = trees().get(&id).copied();
    known.or_else(|| find().map(|describe| *trees().entry(id).or_insert(describe)))
}

/// What a function is. `call` runs only if it is a generic `#[func]` or a kernel, and fails if it cannot make an argument.
pub(super) fn identify(id: TypeId, name: &str, call: &dyn Fn() -> Option<()>) -> Fact {
    if let Some(describe) = remembered(id, || None) {
        return Fact::Func(describe);
    }
    let path = without_generics(name);
    let is_callable = Cell::new(true);
    let answer = match NAMED.get(&path) {
        // Lowering keeps no reference to a reference, so it would exchange what the two refer to.
        Some(Some(Builtin::General(GeneralFn::Swap))) if name.contains("swap<&") => {
            return Fact::HostOnly("a kernel cannot swap two references: choose one of each with `if`".to_owned());
        }
        Some(Some(builtin)) => return Fact::Builtin(builtin.name()),
        Some(None) => remembered(id, || {
            // Two blocks of one function can each hold a function of this name, and only one may be a `#[func]`.
            let answer = probe(&|| is_callable.set(call().is_some()))?;
            let is_own =
                answer.key.is_none() && answer.marker.is_none_or(|own| function_around(own).as_ref() == Some(&path));
            is_own.then_some(answer.tree)
        }),
        None => None,
    };
    let problem = || {
        match is_callable.get() {
        true if path.ends_with("{{constructor}}") => {
            "a kernel can only call a variant or a tuple struct by its own path: write a closure, or `Enum::Variant(..)`".to_owned()
        }
        true => format!("`{}` is not a `#[func]`: put `#[func]` on it, or call it on the host and pass the result", path.replace("::::", "::")),
        false => format!("`{path}` is given a closure from a function that is not a `#[func]`, or a function pointer"),
    }
    };
    answer.map_or_else(|| Fact::HostOnly(problem()), Fact::Func)
}
