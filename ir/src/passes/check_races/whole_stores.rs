//! Keeps two stores of one element from mixing. `v[k] = vec3(..)` is three stores of scalars, and with no care `v[k]`
//! could get its `x` from one iteration and its `y` from another.
//!
//! The scalars that one run stores in one element are a *part*. The first iteration to get to a part wins it, and the
//! others skip their stores, as if the winner had overwritten them. That is right because the winner stores every
//! scalar of the part.
//!
//! One part can lie within another, as `body.position` lies within `body`. The winner of the larger then competes for
//! the smaller too.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::claims::Claims;
use super::runs::{Runs, Suspect};
use crate::analysis::{Dependence, Loops, Meetings};
use crate::builder::Builder;
use crate::{Buffer, LaunchParam, Module, Op, Stmt, Value};

/// The scalars of an element that one statement stores. An axis is `None` if a serial loop runs through all of it.
type Scalars = (Buffer, Vec<Option<u64>>);
type Part = BTreeSet<Scalars>;

/// What one store must win.
struct Contest {
    /// A number that is the same for the stores of one part in one region.
    group: usize,
    /// The columns of the parts that it belongs to, from the largest to the smallest.
    columns: Vec<u64>,
}

/// The stores of one loop that could mix.
#[derive(Default)]
pub(super) struct WholeStores {
    /// For each array, one of its buffers and the number of its parts. Each part has a column of the shadow.
    pub arrays: BTreeMap<LaunchParam, (Buffer, u64)>,
    contests: FxHashMap<*const Stmt, Contest>,
    /// Whether each column has been won, once the code has been built that finds out.
    outcomes: FxHashMap<(usize, u64), Value>,
}

fn includes(outer: &Scalars, inner: &Scalars) -> bool {
    outer.0 == inner.0 && outer.1.iter().zip(&inner.1).all(|(outer, inner)| outer.is_none() || outer == inner)
}

fn holds(part: &Part, scalars: &Scalars) -> bool {
    part.contains(scalars) || part.iter().any(|own| includes(own, scalars))
}

fn size(module: &Module, part: &Part) -> u64 {
    let count = |(buffer, axes): &Scalars| -> u64 {
        axes.iter().zip(&module.buffer(*buffer).dims).map(|(at, &dim)| at.map_or(dim, |_| 1)).product()
    };
    part.iter().map(count).sum()
}

/// Returns the scalars that a store writes in one element, while the serial loops of its run go through their counts.
fn scalars_of(module: &Module, loops: &Loops, store: &Suspect) -> Option<Scalars> {
    let (element, _) = module.element_of(store.stmt);
    let within = &store.stmt.index()[element.len()..];
    let element_level = element.iter().map(|&at| loops.level(at)).max().unwrap_or(0);
    let axis = |(&at, &dim): (&Value, &u64)| {
        let is_whole = store.swept.contains(&at)
            && loops.bound(at).and_then(|count| module.as_bits(count)) == Some(dim)
            && loops.level(at) > element_level
            && within.iter().filter(|&&own| own == at).count() == 1;
        module.as_bits(at).map(Some).or(is_whole.then_some(None))
    };
    Some((store.buffer, within.iter().zip(&module.buffer(store.buffer).dims).map(axis).collect::<Option<_>>()?))
}

impl WholeStores {
    pub fn new(
        module: &Module,
        parallel: &Stmt,
        dependence: &Dependence,
        mixtures: &Meetings,
        claims: &Claims,
    ) -> Self {
        let mut this = Self::default();
        if mixtures.is_empty() {
            return this;
        }
        let loops = Loops::of_loop(parallel, &[]);
        let is_certain =
            |stmt: &Stmt| matches!(stmt.op, Op::For if module.as_bits(stmt.args[0]).is_some_and(|count| count > 0));
        let wide = Runs::new(module, parallel, mixtures, is_certain);
        let narrow = Runs::new(module, parallel, mixtures, |_| false);
        let mut parts: BTreeMap<_, Part> = BTreeMap::new();
        let mut stores = Vec::new();
        for (store, own_run) in wide.suspects.iter().zip(narrow.suspects.iter().map(|store| store.run)) {
            let Some(scalars) = scalars_of(module, &loops, store) else { continue };
            let key = (store.array, store.run, dependence.numbering().of_all(module.element_of(store.stmt).0));
            parts.entry(key.clone()).or_default().insert(scalars.clone());
            stores.extend((!claims.excludes_stores(store.stmt)).then_some((store, own_run, key, scalars)));
        }
        let mut columns: BTreeMap<LaunchParam, Vec<&Part>> = BTreeMap::new();
        for (_, _, key, _) in stores.iter().filter(|store| size(module, &parts[&store.2]) > 1) {
            let known = columns.entry(key.0).or_default();
            if !known.contains(&&parts[key]) {
                known.push(&parts[key]);
            }
        }
        columns.values_mut().for_each(|parts| parts.sort_by_cached_key(|part| std::cmp::Reverse(size(module, part))));
        let mut groups = FxHashMap::default();
        for (store, own_run, key, scalars) in &stores {
            let own = &parts[key];
            let Some(known) = columns.get(&store.array).filter(|_| size(module, own) > 1) else { continue };
            let is_contested = |part: &Part| holds(part, scalars) && part.iter().all(|inner| holds(own, inner));
            let columns = (0..).zip(known).filter(|(_, part)| is_contested(part)).map(|(column, _)| column).collect();
            let next = groups.len();
            let group = *groups.entry((own_run, key)).or_insert(next);
            this.contests.insert(store.stmt, Contest { group, columns });
            this.arrays.insert(store.array, (store.buffer, known.len() as u64));
        }
        this
    }

    /// Returns whether the store `stmt` takes effect, or `None` if it always does. `win` competes for a column.
    pub fn wins(&mut self, b: &mut Builder, stmt: &Stmt, win: impl Fn(&mut Builder, u64) -> Value) -> Option<Value> {
        let Contest { group, columns } = self.contests.get(&std::ptr::from_ref(stmt))?;
        let no = b.constant(false);
        let mut wins = b.constant(true);
        for &column in columns {
            let compete = |b: &mut Builder, competes| vec![if competes { win(b, column) } else { no }];
            wins = *self.outcomes.entry((*group, column)).or_insert_with(|| b.branch(wins, &[b.ty(no)], compete)[0]);
        }
        Some(wins)
    }
}
