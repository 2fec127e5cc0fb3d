//! Finds out from its type whether a free function is a `#[func]`, a built-in, or neither.
//!
//! Each `#[func]` adds a [`Registration`] to a list that the linker gathers. A function that is not generic is found
//! there by its type. A built-in is recognised by its path.
//!
//! A generic function has a different type and different facts for each instantiation, and only its own code can name
//! them. So the list gives just its path, and its tree is fetched by a *reflection call*: [`reflect`] sets a
//! thread-local flag, and calls the function with placeholder arguments. The macro has added a first line that sees the
//! flag, stores the tree and returns. That test of the flag is all that a generic `#[func]` costs on the host.

use std::any::{TypeId, type_name};
use std::cell::Cell;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, Mutex, PoisonError};

use quadrille_ir::source::{Describe, Fact};
use quadrille_runtime::{Inspector, Placeholder};
use quadrille_syntax::builtin::{Builtin, GeneralFn};

use super::overload::Key;

/// The entry that `#[func]` makes for a free function or an operator, and that `#[kernel]` makes for a kernel.
pub enum Registration {
    /// A function that is not generic, given by its type and its tree.
    Plain(fn() -> TypeId, Describe),
    /// A generic function or a kernel. It is given by the name of a marker type that is declared directly inside it,
    /// which begins with the function's path.
    Generic(fn() -> &'static str),
    /// A method in an `impl` of one of std's traits. It is given by such a marker's name, and by the name of the trait.
    Overload(fn() -> &'static str, &'static str),
}

/// The registrations of the whole program. The name is also that of a linker section, so it must be unique among all
/// crates.
#[linkme::distributed_slice]
pub static QUADRILLE_FUNCS: [Registration];

/// Returns the id of a function's type, which no other function shares.
pub fn type_id_of<F>(_: F) -> TypeId {
    typeid::of::<F>()
}

/// Returns a path without its generic arguments.
pub(super) fn without_generics(name: &str) -> String {
    let mut depth = 0;
    let outside = |letter: &char| {
        depth += i32::from(*letter == '<') - i32::from(*letter == '>');
        depth == 0 && *letter != '>'
    };
    name.replace("->", "").chars().filter(outside).collect()
}

/// Returns the path of the function in which the type named `marker` is declared.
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

/// The tree of every `#[func]` that is not generic, and of each instantiation that a reflection call has found so far.
static TREES: LazyLock<Mutex<HashMap<TypeId, Describe>>> = LazyLock::new(|| {
    let plain = QUADRILLE_FUNCS.iter().filter_map(|registration| match registration {
        Registration::Plain(id, describe) => Some((id(), *describe)),
        _ => None,
    });
    Mutex::new(plain.collect())
});

/// The tree that a function handed over during a reflection call, with what identifies that function.
#[derive(Clone, Copy)]
pub(super) struct Answer {
    pub tree: Describe,
    /// The `impl` that the function belongs to, if it is an operator.
    pub key: Option<Key>,
    /// The name of the marker type inside the function, if it is a generic function.
    marker: Option<&'static str>,
}

thread_local! {
    static REFLECTING: Cell<bool> = const { Cell::new(false) };
    static ANSWER: Cell<Option<Answer>> = const { Cell::new(None) };
}

/// Returns whether this thread is making a reflection call, so that a `#[func]` must hand over its tree instead of
/// running.
#[inline]
pub fn is_reflecting() -> bool {
    REFLECTING.get()
}

/// Hands over the tree of the function in which `Marker` is declared. Returns a placeholder value for that function to
/// return.
#[cold]
pub fn answer_reflection<Marker, R: Placeholder>(tree: Describe) -> R {
    ANSWER.set(ANSWER.take().or(Some(Answer { tree, key: None, marker: Some(type_name::<Marker>()) })));
    // SAFETY: a reflection call drops its result.
    unsafe { R::hollow() }.unwrap_or_else(R::placeholder)
}

/// Hands over the tree of the operator that `key` describes. Returns a placeholder value for the operator to return.
pub(super) fn answer_with<R: Placeholder>(tree: Describe, key: Key) -> R {
    ANSWER.set(ANSWER.take().or(Some(Answer { tree, key: Some(key), marker: None })));
    R::placeholder()
}

/// Runs `call` as a reflection call, and returns the first tree that is handed over during it. Code that is not a
/// `#[func]` runs as usual, and if it panics there is no answer.
pub(super) fn reflect(call: &dyn Fn()) -> Option<Answer> {
    REFLECTING.set(true);
    let outcome = catch_unwind(AssertUnwindSafe(call));
    REFLECTING.set(false);
    let kernel = Inspector::take().map(|tree| Answer { tree, key: None, marker: None });
    ANSWER.take().or(kernel).filter(|_| outcome.is_ok())
}

/// Returns the tree of the function or the operator that has this `id`. It calls `find` only if the tree is not known
/// yet.
pub(super) fn remembered(id: TypeId, find: impl FnOnce() -> Option<Describe>) -> Option<Describe> {
    let trees = || TREES.lock().unwrap_or_else(PoisonError::into_inner);
    let known = trees().get(&id).copied();
    known.or_else(|| find().map(|describe| *trees().entry(id).or_insert(describe)))
}

/// Returns the fact for a call of the function that has this type `id` and this type `name`.
///
/// `call` calls the function with placeholder arguments, and returns `None` if it cannot make them. It runs only if the
/// function is a generic `#[func]` or a kernel.
pub(super) fn identify(id: TypeId, name: &str, call: &dyn Fn() -> Option<()>) -> Fact {
    if let Some(describe) = remembered(id, || None) {
        return Fact::Func(describe);
    }
    let path = without_generics(name);
    match NAMED.get(&path) {
        // Lowering keeps no reference to a reference, so a plain swap would exchange what the two refer to.
        Some(Some(Builtin::General(GeneralFn::Swap))) if name.contains("swap<&") => {
            Fact::Builtin(Builtin::SwapReferences.name())
        }
        Some(Some(builtin)) => Fact::Builtin(builtin.name()),
        Some(None) => identify_generic(id, &path, call),
        None => super::standard::function(&path).unwrap_or_else(|| not_a_func(&path)),
    }
}

/// Makes the reflection call of a function whose `path` is registered, and returns the fact for a call of it.
fn identify_generic(id: TypeId, path: &str, call: &dyn Fn() -> Option<()>) -> Fact {
    let is_callable = Cell::new(true);
    let tree = remembered(id, || {
        let answer = reflect(&|| is_callable.set(call().is_some()))?;
        // Two blocks of one function can each hold a function of this name, of which only one is a `#[func]`. So the
        // answer may have come from some other function that this one calls.
        let has_this_path = |marker| function_around(marker).is_some_and(|own| own == path);
        (answer.key.is_none() && answer.marker.is_none_or(has_this_path)).then_some(answer.tree)
    });
    match tree {
        Some(tree) => Fact::Func(tree),
        None if is_callable.get() => not_a_func(path),
        None => Fact::HostOnly(format!(
            "`{path}` is given a closure from a function that is not a `#[func]`, or a function pointer, or a \
             struct by value whose skipped field has no `Default`"
        )),
    }
}

/// Returns the refusal of a call of the function at `path`, which has no tree.
fn not_a_func(path: &str) -> Fact {
    if path.ends_with("{{constructor}}") {
        let problem = "a kernel cannot use this variant or tuple struct as a function";
        return Fact::HostOnly(format!("{problem}: write a closure, and derive `KernelValue`"));
    }
    // The path of a function inside a kernel goes through the code that the macros have made.
    let is_users = |segment: &&str| !["", "_", "{{closure}}", "__describe"].contains(segment);
    let path = path.split("::").filter(is_users).collect::<Vec<_>>().join("::").replace("_in_kernel", "");
    Fact::HostOnly(format!(
        "`{path}` is not a `#[func]`: put `#[func]` on it, or call it on the host and pass the result"
    ))
}
